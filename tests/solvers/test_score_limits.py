"""Scores at the edges: rounding, rare outcomes, and what an engine must not leave out."""

from fractions import Fraction

import numpy as np
import pytest

from evenhand import solvers
from evenhand.ir.events import LEAF, Event, PBConstraint
from evenhand.ir.formula import Formula, Matrix, Quantifier
from evenhand.ir.network import CPT
from evenhand.ir.scores import ReluNetwork, TreeSum
from evenhand.solvers.ensembles import frontier, portfolio
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.inference import clause_trees
from evenhand.solvers.ssat import branch_and_bound, lowering
from tests.oracles import contains
from tests.solvers.test_scores import by_search, by_splitting


def stump(key, start, slack=0):
    """Holds from the outcome `start` on."""
    test, yes, no, low = np.array([[0, LEAF, LEAF], [1, 0, 0], [2, 0, 0], [0, 1, 0]])
    return TreeSum([Event(key, (start,))], test, yes, no, no[1:2], low, low + slack * (no == 0), 1)


def uniform(size):
    return CPT.tally({}, size, 0, np.arange(size))


@pytest.mark.parametrize("engine", [by_splitting, by_search])
def test_a_very_rare_outcome_counts(engine):
    network = {"x": CPT.tally({}, 2, 0, np.arange(2), np.array([2**42, 1]))}
    bounds = engine(Formula(Matrix(scores=[stump("x", 1)]), (), network), SolverGoal())
    assert contains(bounds, Fraction(1, 2**42 + 1))


def test_a_long_sum_of_masses_is_widened_by_its_rounding():
    formula = Formula(Matrix(scores=[stump("x", 1000)]), (), {"x": uniform(40_000)})
    assert contains(by_search(formula, SolverGoal()), Fraction(39, 40))


def test_the_errors_of_all_splits_add_up():
    def parts(boxes, accepted):
        masses = np.tile([0, 0.5, 0], (boxes, 1))
        return frontier.SplitResult(np.zeros((boxes, 1)), masses, accepted, 0.5 - accepted, 0.125)

    bounds = frontier.Frontier(parts(1, 0.5)).refine(
        lambda *_: parts(0, 0), SolverGoal(), lambda n, _: n
    )
    assert bounds.to_list() == pytest.approx([0.25, 0.75])


def test_a_networks_bounds_allow_for_their_own_rounding():
    inputs = {key: np.array([[value]]) for key, value in enumerate([1e16, -1e16, -0.125])}
    relu = ReluNetwork(inputs, [np.ones((3, 1))], [np.array([0.25])], 0.0)
    formula = Formula(Matrix(scores=[relu]), (), dict.fromkeys(inputs, uniform(1)))
    assert contains(by_splitting(formula, SolverGoal()), 1)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        ({"y": np.array([0, 0, 0, 1])}, {"y": np.array([0, 0, 1, 1])}, (1 / 8, 1 / 4)),
        ({}, {}, (0, 0)),
    ],
)
def test_a_constraint_beside_a_sum_is_kept(low, high, expected, monkeypatch):
    monkeypatch.setattr(portfolio.enumeration, "solve", lambda *_: None)
    matrix = Matrix(constraints=[PBConstraint(low, high, 1)], scores=[stump("x", 1)])
    bounds = solvers.probability(
        Formula(matrix, (), {"x": uniform(2), "y": uniform(4)}), SolverGoal()
    )
    assert all(contains(bounds, value) for value in expected)
    assert bounds.upper < 2 * max(expected) + 1e-9


def test_a_sum_that_is_not_exact_is_lowered_on_both_sides():
    formula = Formula(Matrix(scores=[stump("x", 1, slack=1)]), (), {"x": uniform(2)})
    assert lowering.sides(formula) == ("low", "high")


def test_several_scores_have_no_simple_opposite():
    assert clause_trees.negated(Matrix(scores=[stump("x", 1), stump("y", 1)])) is None


def test_decisions_that_were_never_tried_keep_the_bounds_open(monkeypatch):
    monkeypatch.setattr(branch_and_bound, "_MOST_SUM_BRANCHES", 3)
    network = {"x": CPT.tally({"pick": 9}, 2, np.arange(9), (np.arange(9) == 8) * 1)}
    formula = Formula(Matrix(scores=[stump("x", 1)]), (), network, {"pick": 9}, Quantifier.EXISTS)
    assert contains(solvers.optimize(formula, SolverGoal()).bounds, 1)
