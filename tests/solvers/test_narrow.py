"""Dynamic programming along the prefix, against the definition."""

from fractions import Fraction

import pytest

from evenhand import solvers
from evenhand.ir.formula import Formula, Matrix, Quantified, Quantifier
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.ssat import narrow
from evenhand.solvers.ssat.cnf import outer_assignment
from evenhand.solvers.ssat.preprocessing import renumber
from evenhand.support.clock import Deadline
from tests.oracles import contains
from tests.solvers.formulas import assert_true_of, random_formula


def one_clause(count, chance):
    prefix = [Quantified(Quantifier.RANDOM, v, chance) for v in range(1, count + 1)]
    return Formula(Matrix([range(1, count + 1)]), prefix)


@pytest.mark.parametrize("exact", [True, False])
def test_the_value_and_the_assignment_are_right(exact, monkeypatch):
    monkeypatch.setattr(narrow, "_FEWEST_VARIABLES", 0)
    monkeypatch.setattr(narrow, "_MOST_EXACT_WORK", -1)
    inexact = 0
    for seed in range(300):
        formula = random_formula(seed)
        plain = renumber(formula, formula.matrix.clauses)
        found = narrow.solve_narrow(plain, SolverGoal(exact=exact))
        assert_true_of(formula, found.bounds, outer_assignment(formula, found.true_variables))
        assert found.bounds.width < 1e-24
        inexact += found.bounds.width > 0
    assert inexact == 0 if exact else inexact > 50


def test_a_long_clause_is_solved_far_below_the_range_of_floats(monkeypatch):
    monkeypatch.setattr(narrow, "_MOST_EXACT_WORK", 0)
    chance = Fraction(1, 3 * 10**400)
    found = solvers.optimize(one_clause(150, chance), SolverGoal())
    assert contains(found.bounds, 1 - (1 - chance) ** 150)
    assert 0 < found.bounds.width < found.value / 10**20


def test_it_keeps_to_its_memory_and_its_time():
    formula = one_clause(150, Fraction(1, 3))
    plain = renumber(formula, formula.matrix.clauses)
    assert narrow.solve_narrow(plain, SolverGoal(cache_mb=0)) is None
    assert solvers.optimize(formula, SolverGoal(deadline=Deadline(0))).value is None
