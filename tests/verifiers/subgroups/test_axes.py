import math

import numpy as np
import pandas as pd
import pytest

from evenhand.ir.wording import to_query
from evenhand.verifiers.subgroups.axes import Categories, RangeAxis
from evenhand.verifiers.subgroups.grid import slots_of
from evenhand.verifiers.subgroups.space import choice_cost

TENTHS = np.arange(21) / 20


@pytest.mark.parametrize(
    "axis_of",
    [
        lambda column: RangeAxis.of(column(np.arange(17, 91)), 4),
        lambda column: RangeAxis.of(column(TENTHS, dtype="float32"), 10),
        lambda column: RangeAxis.of(column([*TENTHS, None], dtype="Float32"), 5),
        lambda column: RangeAxis.of(column([-math.inf, *TENTHS, math.inf, None]), 3),
        lambda column: RangeAxis.of(column([1, 2, 50, None], dtype="Int64"), 10),
        lambda column: RangeAxis.of(column([7, None]), 10),
        lambda column: RangeAxis.of(column([1, 2, 3, 98, 99]), [0, 2.5, 10, 20, 200]),
        lambda column: Categories.of(column(["a", "b", "c", "d", None, np.nan], dtype=object)),
        lambda column: Categories.of(column(["a", "b", "c", "d", None], dtype="string")),
        lambda column: Categories.of(column([True, False, None], dtype="boolean")),
        lambda column: Categories.of(column([1, "one", 2.5], dtype=object)),
        lambda column: Categories.of(column(pd.Categorical([3, 1, None], [1, 2, 3]))),
        lambda column: Categories.of(column(pd.cut([1, 5, 9, np.nan], [0, 3, 6, 9]))),
        lambda column: Categories.of(column(pd.to_datetime(["2020-01-01", "2021-01-01", None]))),
    ],
)
def test_each_rule_is_a_different_subgroup_that_its_query_selects(axis_of):
    table = pd.DataFrame()

    def column(values, **options):
        table["x"] = pd.Series(values, **options)
        return table["x"]

    axis = axis_of(column)
    subgroups = set()
    for rule in axis.rules:
        condition, rows = axis.condition(slots_of(rule)), list(np.flatnonzero(rule[axis.slots]))
        assert list(np.flatnonzero(condition.holds(table))) == rows
        assert list(table.query(to_query(condition)).index) == rows
        assert 0 < len(rows) < len(table)
        subgroups.add(tuple(rows))
    assert len(subgroups) == axis.rule_count
    assert np.exp(-axis.rule_costs).sum() == pytest.approx(1)
    assert axis.cost_range == pytest.approx((axis.rule_costs.min(), axis.rule_costs.max()))


@pytest.mark.parametrize(
    ("values", "bins", "edges"),
    [
        (range(17, 91), 10, range(20, 90, 10)),
        (np.arange(101) / 100, 10, np.arange(1, 10) / 10),
        (range(-7, 9), 4, [-5, 0, 5]),
        ([0, 1], 10, [1]),
    ],
)
def test_bins_have_an_equal_and_round_width(values, bins, edges):
    assert RangeAxis.of(pd.Series(values), bins).edges == tuple(edges)


def test_the_shares_of_all_choices_of_columns_add_up_to_one():
    shares = [math.comb(7, rules) * math.exp(-choice_cost(7, rules)) for rules in range(1, 8)]
    assert sum(shares) == pytest.approx(1)
