"""What the certifiers share: the search for radii, and the hull of a condition."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from evenhand.ir.bias import Bias, Kind, Term
from evenhand.ir.certification import Task
from evenhand.ir.conditions import AllOf, AnyOf, Between, Not, OneOf
from evenhand.ir.schema import Column
from evenhand.verifiers.common.rows import search_radii
from evenhand.verifiers.common.targets import admitted_labels, admitted_range

TABLE = pd.DataFrame(product(range(6), range(3), range(3)), columns=["a", "b", "y"])


@pytest.mark.parametrize("from_zero", [False, True])
@pytest.mark.parametrize("total", [0, 1, 7])
def test_each_radius_is_the_largest_budget_that_is_proved(total, from_zero):
    task = Task(None, TABLE, TABLE, ("a",), "y", Bias((Term(Kind.FLIP, total),)))
    radii = list(range(-1, len(TABLE) + 1))

    def prove(probes):
        return {row for budget, rows in probes.items() for row in rows if budget <= radii[row]}

    assert (
        search_radii(task, [each >= total for each in radii], prove, from_zero=from_zero) == radii
    )


def condition(random, depth):
    kind, column = random.integers(5 if depth else 2), str(random.choice(TABLE.columns))
    if kind == 0:
        return OneOf(column, tuple(random.integers(6, size=2).tolist()))
    if kind == 1:
        return Between(column, *sorted(random.integers(6, size=2).tolist()))
    parts = tuple(condition(random, depth - 1) for _ in range(random.integers(1, 3)))
    return (Not(parts[0]), AllOf(parts), AnyOf(parts))[kind - 2]


def test_every_row_that_meets_a_target_lies_in_its_hull():
    random, classes, narrowed = np.random.default_rng(0), Column.of(TABLE.y), 0
    for _ in range(300):
        target = condition(random, 3)
        rows, (low, high) = TABLE[target.holds(TABLE)], admitted_range(target, "a")
        assert rows.a.between(low, high).all()
        assert admitted_labels(target, "y", classes)[rows.y].all()
        narrowed += high < np.inf
    assert narrowed > 30
