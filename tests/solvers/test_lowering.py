"""Constraints as clauses: helpers that collide, negative bounds, and encoders that stall."""

import numpy as np
import pytest

from evenhand import solvers
from evenhand.ir.bounds import ANY_PROBABILITY
from evenhand.ir.events import PBConstraint
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import CPT
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.ssat import solver
from evenhand.solvers.ssat.lowering import coarsened, lower
from evenhand.support.clock import Deadline
from tests.oracles import contains, value_by_definition
from tests.solvers.formulas import random_constraint, random_network


def formula_of(*constraints):
    network = dict.fromkeys(constraints[0][0], CPT.tally({}, 2, 0, np.arange(2)))
    return Formula(
        Matrix(constraints=[PBConstraint(w, w, at) for w, at in constraints]), (), network
    )


def assert_clauses_give_its_value(formula):
    bounds = solver.solve(lower(formula), SolverGoal())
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
    assert solvers.probability(formula, SolverGoal(deadline=Deadline.after(0))) == ANY_PROBABILITY


def test_lowering_quantifies_every_variable_once_with_helpers_innermost():
    random = np.random.default_rng(1)
    network, leaves = random_network(random, hidden=2, leaves=4, most_outcomes=5)
    constraint = random_constraint(random, network, leaves, 50)
    plain = lower(Formula(Matrix(constraints=[constraint]), (), network))
    variables = [each.variable for each in plain.prefix]
    assert len(set(variables)) == len(variables)
    assert {abs(literal) for clause in plain.matrix.clauses for literal in clause} <= set(variables)
    kinds = "".join(each.quantifier for each in plain.prefix)
    assert set(kinds.lstrip("r")) == {"e"}
    assert not any([plain.network, plain.matrix.constraints, plain.matrix.events])


def test_shorter_weights_bound_the_value_from_both_sides():
    for seed in range(40):
        random = np.random.default_rng(seed)
        weights = {key: random.integers(-(2**40), 2**40, 4) for key in "abc"}
        network = dict.fromkeys(weights, CPT.tally({}, 4, 0, np.arange(4)))
        on_a_sum = sum(int(own[0]) for own in weights.values()) + seed % 2
        formula = Formula(
            Matrix(constraints=[PBConstraint(weights, weights, on_a_sum)]), (), network
        )
        coarse, _ = coarsened(formula)
        lower, upper = (value_by_definition(coarse, side) for side in ("low", "high"))
        assert lower <= value_by_definition(formula) <= upper <= lower + 0.05
        assert np.abs(coarse.matrix.constraints[0].low["a"]).max() < 2**18
