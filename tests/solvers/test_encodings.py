"""Constraints as clauses: helpers that collide, negative bounds, and encoders that stall."""

import numpy as np
import pytest

from evenhand import solvers
from evenhand.ir.bounds import ANY_PROBABILITY
from evenhand.ir.clock import Deadline
from evenhand.ir.events import AtLeast
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import Choice
from evenhand.solvers.goal import Goal
from evenhand.solvers.ssat import solver
from evenhand.solvers.ssat.lowering import lower
from tests.oracles import contains, value_by_definition


def formula_of(*constraints):
    network = dict.fromkeys(constraints[0][0], Choice.tally({}, 2, 0, np.arange(2)))
    return Formula(Matrix(constraints=[AtLeast(w, w, at) for w, at in constraints]), (), network)


def assert_clauses_give_its_value(formula):
    bounds = solver.solve(lower(formula), Goal())
    assert contains(bounds, value_by_definition(formula))
    assert bounds.upper - bounds.lower < 1e-9


@pytest.mark.parametrize("seed", range(8))
def test_the_helpers_of_several_constraints_do_not_collide(seed):
    random = np.random.default_rng(seed)
    each = [{key: np.array([0, random.integers(1, 30)]) for key in "abcde"} for _ in range(3)]
    formula = formula_of(*((own, int(sum(own.values())[1]) // 3) for own in each))
    assert 0 < value_by_definition(formula) < 1
    assert_clauses_give_its_value(formula)


@pytest.mark.parametrize("bound", [-100, -16, -15, -9, -1, 0, 3, 4])
def test_a_bound_may_be_negative(bound):
    weights = {"a": np.array([0, -5]), "b": np.array([-7, -1]), "c": np.array([4, -4])}
    assert_clauses_give_its_value(formula_of((weights, bound)))


def test_long_weights_cost_by_the_digit_and_no_time_means_no_claim():
    random = np.random.default_rng(0)
    weights = {key: np.array([0, random.integers(2**39, 2**40)]) for key in range(60)}
    formula = formula_of((weights, int(sum(weights.values())[1]) // 2))
    assert 60 * 40 < len(lower(formula).matrix.clauses) < 25 * 60 * 40
    assert solvers.probability(formula, Goal(deadline=Deadline.after(0))) == ANY_PROBABILITY
