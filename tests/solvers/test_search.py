"""The general search where its shortcuts, its memory and its arithmetic are under strain."""

import subprocess
import sys
import threading
from fractions import Fraction
from functools import cache
from itertools import combinations, product
from random import Random

import numpy as np
import pytest
from pysat.solvers import Solver

from evenhand import solvers
from evenhand.ir.bounds import Bounds
from evenhand.ir.formula import Formula, Matrix, Quantified, Quantifier
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.ssat import cdcl, layout, search, solver, trail
from evenhand.solvers.ssat.cnf import outer_assignment
from evenhand.solvers.ssat.preprocessing import preprocess, renumber
from evenhand.support.clock import NEVER, Deadline
from tests.oracles import contains
from tests.solvers.formulas import assert_true_of, random_formula, use_interpreter, value_of


def coins(variables, chance=Fraction(1, 2)):
    return [Quantified(Quantifier.RANDOM, variable, chance) for variable in variables]


def choices(variables):
    return [Quantified(Quantifier.EXISTS, variable) for variable in variables]


def three_cnf(seed, variables, count):
    random = Random(seed)
    picks = (random.sample(range(1, variables + 1), 3) for _ in range(count))
    return Matrix([[variable * random.choice([-1, 1]) for variable in each] for each in picks])


def checked(formula, searched):
    assert_true_of(formula, searched.bounds, outer_assignment(formula, searched.true_variables))
    return searched.bounds


def test_an_interrupted_search_keeps_true_bounds_and_an_assignment_within_them(monkeypatch):
    use_interpreter(monkeypatch, True)
    monkeypatch.setattr(solver, "_INTERPRETED_SLICE", 1)
    partly_known = 0
    for seed, work in product(range(80), [0, 400, 900, 2000]):
        formula = random_formula(seed)
        searched = solver.SearchRun(preprocess(formula, NEVER), seed % 2 == 0, 2**14)
        searched.search(NEVER, work)
        partly_known += 1e-9 < checked(formula, searched).width < 1
    assert partly_known > 20


@pytest.mark.parametrize("cache_bytes", [0, 2_000, 2**20])
def test_a_small_cache_and_colliding_hashes_cost_only_time(cache_bytes, monkeypatch):
    use_interpreter(monkeypatch, False)
    hits = 0
    for seed in range(30):
        prefix = [*choices(range(1, 7)), *coins(range(7, 15), Fraction(3, 7)), *choices([15, 16])]
        formula = Formula(three_cnf(seed, 16, 22), prefix)
        searched = solver.SearchRun(preprocess(formula, NEVER), False, cache_bytes)
        searched.memory[3].codes[:] &= 1
        assert searched.search(NEVER, 10**9)
        assert checked(formula, searched).width < 1e-13
        hits += searched.counters[trail.HITS]
    assert hits or not cache_bytes


def test_learning_restarting_and_forgetting_keep_the_value(monkeypatch):
    use_interpreter(monkeypatch, False)
    monkeypatch.setattr(layout, "_FIRST_MOST_LEARNED", 5)
    monkeypatch.setattr(layout, "_LEARNED_ROOM", 4_000)
    restarts, values = 0, set()
    for seed in range(15):
        formula = Formula(three_cnf(seed, 100, 400), [*coins(range(1, 7)), *choices(range(7, 101))])
        with Solver(bootstrap_with=formula.matrix.clauses) as oracle:
            count = sum(map(oracle.solve, product(*((v, -v) for v in range(1, 7)))))
        searched = solver.SearchRun(preprocess(formula, NEVER), False, 2**20)
        assert searched.search(NEVER, 10**9)
        assert searched.found == Bounds.exactly(Fraction(count, 64))
        restarts += searched.counters[trail.RESTARTS]
        values.add(count)
    assert restarts > 10
    assert len(values) > 5


def game(seed, turns=("eeerreeerreeeeee", "aaeeeerreeereeee", "eeereereereereee"), count=130):
    """Two players, or one and chance, take turns. About half of these can be won for sure."""
    random = Random(seed)
    prefix = [
        Quantified(Quantifier(turn), v, Fraction(1, 3) if turn == "r" else None)
        for v, turn in enumerate(random.choice(turns), start=1)
    ]
    own = [each.variable for each in prefix if each.quantifier == "e"]
    picks = [
        {*random.sample(own, 3), *random.sample(range(1, len(prefix) + 1), 2)} for _ in range(count)
    ]
    return Formula(Matrix([[v * random.choice([-1, 1]) for v in each] for each in picks]), prefix)


def is_won(formula, fixed=()):
    """By the truth table of a game."""
    table = np.ones((2,) * len(formula.prefix), bool)
    for clause in [*formula.matrix.clauses, *([literal] for literal in fixed)]:
        false = {abs(literal) - 1: int(literal < 0) for literal in clause}
        table[tuple(false.get(axis, slice(None)) for axis in range(table.ndim))] = False
    for each in reversed(formula.prefix):
        table = (np.logical_or if each.quantifier == "e" else np.logical_and)(*table.T).T
    return bool(table)


@pytest.mark.parametrize("is_strained", [False, True])
def test_the_qbf_is_true_just_if_the_value_is_one(is_strained, monkeypatch):
    use_interpreter(monkeypatch, True)
    if is_strained:
        monkeypatch.setattr(layout, "_FIRST_MOST_LEARNED", -40)
        monkeypatch.setattr(search, "_FIRST_ROUND_WORK", 2)
    won = 0
    for formula in map(game, range(40)):
        qbf = solver.SearchRun(renumber(formula, formula.matrix.clauses).as_qbf(), False, 2**14)
        assert qbf.search(NEVER, 10**7)
        assert (qbf.found.lower == 1) == is_won(formula)
        won += qbf.found.lower
        if qbf.found.lower and formula.prefix[0].quantifier == "e":
            assert is_won(formula, outer_assignment(formula, qbf.true_variables))
    assert 8 < won < 32


def test_searches_that_take_turns_give_the_value(monkeypatch):
    use_interpreter(monkeypatch, True)
    for name in ("_FIRST_WORK", "_FIRST_QBF_WORK", "_SECOND_WORK"):
        monkeypatch.setattr(solver, name, 1)
    monkeypatch.setattr(solver, "_TURN_WORK", 500)
    for formula in [game(seed, ["eereereee"], 45) for seed in range(20)]:
        found = solvers.optimize(formula, SolverGoal(cache_mb=1))
        assert_true_of(formula, found.bounds, found.assignment)
        assert found.bounds.width < 1e-13


def test_interpreted_and_compiled_searches_agree_to_the_last_bit(monkeypatch):
    prefix = [*choices(range(1, 8)), *coins(range(8, 19), Fraction(1, 3)), *choices(range(19, 27))]
    formula, outcomes = Formula(three_cnf(1, 26, 70), prefix), []
    for interpret in (True, False):
        use_interpreter(monkeypatch, interpret)
        searched = solver.SearchRun(preprocess(formula, NEVER), False, 2**20)
        searched.search(NEVER)
        outcomes.append((searched.found, searched.true_variables, searched.counters.tolist()))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0].lower > 0


def test_pigeons_do_not_fit_in_fewer_holes(monkeypatch):
    use_interpreter(monkeypatch, True)
    monkeypatch.setattr(cdcl, "_RESTART_CONFLICTS", 1)
    seats = [[4 * pigeon + hole + 1 for hole in range(4)] for pigeon in range(5)]
    apart = [[-a, -b] for hole in zip(*seats, strict=True) for a, b in combinations(hole, 2)]
    formula = Formula(Matrix(seats + apart), choices(range(1, 21)))
    assert solvers.optimize(formula, SolverGoal()).bounds == Bounds.exactly(0)


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        (
            Formula(Matrix([[v] for v in range(1, 2001)]), coins(range(1, 2001))),
            Fraction(1, 2**2000),
        ),
        (Formula(Matrix([[1]]), coins([1], Fraction(1, 10**400))), Fraction(1, 10**400)),
        (
            Formula(
                Matrix([[v, v + 1] for v in range(1, 80, 2)]),
                coins(range(1, 81), Fraction(1, 10**10)),
            ),
            (1 - (1 - Fraction(1, 10**10)) ** 2) ** 40,
        ),
    ],
    ids=["forced", "one chance", "many parts"],
)
def test_a_value_too_small_for_a_float_is_bounded_and_then_found(formula, value):
    searched = solver.SearchRun(preprocess(formula, NEVER), False, 2**20)
    assert searched.search(NEVER, 10**9)
    assert contains(searched.bounds, value)
    assert solvers.optimize(formula, SolverGoal()).bounds == Bounds.exactly(value)


def test_the_best_assignment_is_found_among_values_too_small_for_a_float():
    prefix = [*choices([1]), *coins([2], Fraction(1, 10**400)), *coins([3], Fraction(1, 10**401))]
    for sign in (1, -1):
        formula = Formula(Matrix([[-sign, 2], [sign, 3]]), prefix)
        assert solvers.optimize(formula, SolverGoal()).assignment == (sign,)


def test_an_unused_block_does_not_blur_the_outer_one():
    prefix = [*choices(range(1, 4)), *coins([99]), *choices(range(4, 8)), *coins(range(8, 13))]
    for seed in range(40):
        formula = Formula(three_cnf(seed, 12, 20), prefix)
        solution = solvers.optimize(formula, SolverGoal())
        assert_true_of(formula, solution.bounds, solution.assignment)


def test_a_large_formula_gets_narrow_bounds_in_floats(monkeypatch):
    monkeypatch.setattr(solver, "_SMALL_WORK", 0)
    formula = Formula(three_cnf(0, 14, 20), coins(range(1, 15), Fraction(123_457, 1_000_003)))
    bounds = solver.solve(formula, SolverGoal())
    assert contains(bounds, value_of(formula))
    assert 0 < bounds.width < 1e-13


def test_a_small_formula_loads_no_heavy_library():
    code = (
        "import sys, evenhand; evenhand.solve('p cnf 2 1\\nr 0.3 1 2 0\\n1 2 0');"
        "assert not {'numba', 'pandas', 'scipy', 'z3'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_time_limit_does_not_wait_for_the_compiler(monkeypatch):
    answered = threading.Event()
    monkeypatch.setattr(solver, "_SECONDS_BEFORE_COMPILING", 0)
    monkeypatch.setattr(solver, "load_compiled", cache(lambda: answered.wait(30)))
    formula = Formula(three_cnf(0, 14, 20), coins(range(1, 15)))
    solution = solvers.optimize(formula, SolverGoal(0, Deadline.after(0.1)))
    answered.set()
    assert solution.value is None
    assert contains(solution.bounds, value_of(formula))


def test_search_depth_is_not_limited_by_recursion():
    count = 1100
    prefix = [Quantified(Quantifier.RANDOM, v, Fraction(1, 2)) for v in range(1, count + 1)]
    bounds = solvers.probability(Formula(Matrix([list(range(1, count + 1))]), prefix), SolverGoal())
    assert bounds.lower == bounds.upper == 1 - Fraction(1, 2**count)
