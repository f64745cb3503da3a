"""The sums that the search is given lose no pair of cells, however the scores round."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from evenhand.encoders.models import on_runs
from evenhand.ir.axes import Axis, ValueKind
from evenhand.ir.events import PBConstraint
from evenhand.ir.schema import Column
from evenhand.solvers import find_model
from evenhand.solvers.feasibility.constraints import total_of_margins
from evenhand.support.clock import NEVER
from evenhand.verifiers.common.cells import CellModel, Cells
from evenhand.verifiers.individuals.twins import TwinQuery
from tests.solvers.formulas import random_constraint, random_relu, random_sum

FIRST = {"u": np.array([0.0, 3, 4, 9, 10]), "s": np.arange(2.0), "v": np.arange(3.0)}
LAST = FIRST | {"u": np.array([2.0, 3, 8, 9, 14])}
CHOICES = {name: SimpleNamespace(size=len(own)) for name, own in FIRST.items()}
PROBLEM = SimpleNamespace(
    protected=["s"],
    tolerance={"u": 2},
    axes={"u": Axis(Column.of(pd.Series([0, 14])), ValueKind.WHOLE)},
    deadline=NEVER,
    tied=[],
)
# Each is a cell of u, s and v, and then the twin's cell of s and u.
PAIRS = np.array(list(product(range(5), range(2), range(3), range(2), range(5))))
OWN = dict(zip("usv", PAIRS.T, strict=False))
TWIN = OWN | {"s": PAIRS[:, 3], "u": PAIRS[:, 4]}
IS_NEAR = (
    np.maximum(*(FIRST["u"][a["u"]] - LAST["u"][b["u"]] for a, b in [(OWN, TWIN), (TWIN, OWN)]))
    <= 2
)


def found(sizes, cases):
    searches = [find_model(sizes, case) for case in cases]
    return {(*p.values(),) for each in searches for p in iter(lambda: each.find(NEVER), None)}  # noqa: B023


def leaves(score, cells):
    paths = [[] for _ in PAIRS]
    for going, nodes in score.walk(cells, len(PAIRS), score.roots):
        for pair, node in zip(going, nodes, strict=True):
            paths[pair].append(node)
    return paths


@pytest.mark.parametrize("kind", ["trees", "margin", "network"])
def test_every_pair_that_may_be_split_is_met(kind):
    count = 0
    for seed in range(3 if kind == "network" else 25):
        random, far = np.random.default_rng(seed), None
        may_differ = (OWN["s"] != TWIN["s"]) | (OWN["u"] != TWIN["u"])
        may_differ |= (FIRST["u"] < LAST["u"])[OWN["u"]]
        if kind == "trees":
            part = random_sum(random, CHOICES, "usv", trees=3, scale=4, slack=3)
            paths = zip(leaves(part, OWN), leaves(part, TWIN), strict=True)
            may_differ = np.array([own != other for own, other in paths])
        elif kind == "margin":
            part = random_constraint(random, CHOICES, "usv", 4, slack=3)
        else:
            part = random_relu(random, CHOICES, "usv", error=0.1)
            part = replace(
                part,
                biases=[
                    *part.biases[:-1],
                    part.biases[-1] - np.median(part.output(OWN, len(PAIRS))),
                ],
            )
            far = replace(part, inputs=part.inputs | {"u": part.inputs["u"] + 1})
        ends = [part, far or part]
        possibly = np.any([each.holds(OWN, len(PAIRS))[1] for each in ends], axis=0)
        surely = np.all([each.holds(TWIN, len(PAIRS))[0] for each in ends], axis=0)
        expected = set(map(tuple, PAIRS[IS_NEAR & may_differ & possibly & ~surely].tolist()))
        cells = Cells([CellModel([part], [far], False)], kind == "trees", FIRST, LAST, {})
        twins = TwinQuery(PROBLEM, 1, cells)
        assert expected <= found(twins.sizes, twins.cases()), seed
        count += len(expected)
    assert count > 50


def test_a_total_of_margins_holds_wherever_both_do():
    sizes = {name: len(own) for name, own in FIRST.items()}
    for seed in range(40):
        random = np.random.default_rng(seed)
        pair = [random_constraint(random, CHOICES, "usv", scale) for scale in (3, 7)]
        both = pair[0].holds(OWN, len(PAIRS))[1] & pair[1].holds(OWN, len(PAIRS))[1]
        assert set(map(tuple, PAIRS[both, :3].tolist())) <= found(
            sizes, [[total_of_margins(*pair)]]
        )


def test_a_margin_on_runs_brackets_every_value_of_a_run():
    weights = {"u": np.array([1, 5, 3, -2, 0])}
    coarse = on_runs(PBConstraint(weights, weights, 0), {"u": np.array([0, 3])})
    assert (coarse.low["u"].tolist(), coarse.high["u"].tolist()) == ([1, -2], [5, 0])
