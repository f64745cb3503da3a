"""One suite for every engine: random formulas against the definition of their value."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from evenhand import solvers
from evenhand.ir.bounds import ANY_PROBABILITY
from evenhand.ir.clock import Deadline
from evenhand.ir.events import AtLeast, Event
from evenhand.ir.formula import Formula, Matrix, Quantified, Quantifier
from evenhand.ir.network import Choice
from evenhand.solvers.goal import Goal
from evenhand.solvers.inference import boxes, enumeration
from evenhand.solvers.pseudo_boolean import conjunctions
from evenhand.solvers.ssat import solver
from evenhand.solvers.ssat.external import find_solver
from evenhand.solvers.ssat.lowering import lower
from tests.oracles import contains, value_by_definition
from tests.solvers.formulas import SHAPES, assert_true_of, random_formula, use_interpreter
from tests.solvers.stand_in import install

listing = partial(enumeration.solve, most=10**6)


def random_network(random, hidden, leaves, most_outcomes=3):
    """Any shape: parents in any order, shared parents, and entries left out."""
    network = {}
    for position in range(hidden + leaves):
        earlier = random.permutation(min(position, hidden))[: random.integers(0, 4)]
        parents = {int(key): network[key].size for key in earlier}
        size = int(random.integers(1, most_outcomes + 1))
        contexts = np.repeat(np.arange(np.prod([*parents.values()], dtype=int)), 2 * size)
        outcomes = random.integers(size, size=len(contexts))
        network[position] = Choice.tally(parents, size, contexts, outcomes)
    return network, range(hidden, hidden + leaves)


def random_clauses(random, variables, count):
    sizes = random.choice([1, 2, 3], count, p=[0.05, 0.3, 0.65])
    return [(random.choice(variables, n) * random.choice([-1, 1], n)).tolist() for n in sizes]


def random_events(random, network, keys, first=1):
    chosen = random.choice(keys, 5).tolist()
    return {
        variable: Event(key, tuple(np.flatnonzero(random.random(network[key].size) < 0.6).tolist()))
        for variable, key in enumerate(chosen, start=first)
    }


def random_constraint(random, network, keys, scale, slack=0):
    low = {key: random.integers(-scale, scale + 1, network[key].size) for key in keys}
    high = {key: each + random.integers(0, slack + 1, len(each)) for key, each in low.items()}
    return AtLeast(low, high, int(random.integers(-scale, scale + 1)))


def random_prefix(random, count):
    kinds = random.choice(list(Quantifier), count, p=[0.35, 0.1, 0.55])
    return [
        Quantified(kind, int(variable), Fraction(int(random.integers(0, 11)), 10))
        if kind is Quantifier.RANDOM
        else Quantified(kind, int(variable))
        for kind, variable in zip(
            map(Quantifier, kinds), random.permutation(count) + 1, strict=True
        )
    ]


@pytest.mark.parametrize("engine", [listing, boxes.solve, solver.solve, solvers.probability])
def test_clauses_over_events_are_exact(engine):
    for seed in range(60):
        random = np.random.default_rng(seed)
        network, leaves = random_network(random, hidden=3, leaves=3)
        events = random_events(random, network, leaves)
        formula = Formula(Matrix(random_clauses(random, list(events), 3), events), (), network)
        bounds = engine(formula, Goal())
        assert contains(bounds, value_by_definition(formula)), seed
        assert bounds.is_exact, seed


@pytest.mark.parametrize(
    "engine", [listing, conjunctions.solve_constraints, solver.solve, solvers.probability]
)
@pytest.mark.parametrize("scale", [3, 1000, 2**48])
def test_one_constraint_reaches_the_width(engine, scale):
    for seed in range(25):
        random = np.random.default_rng(seed)
        network, leaves = random_network(random, hidden=2, leaves=3)
        constraint = random_constraint(random, network, leaves, scale)
        formula = Formula(Matrix(constraints=[constraint]), (), network)
        bounds = engine(formula, Goal(0.005))
        assert contains(bounds, value_by_definition(formula)), seed
        assert bounds.width <= 0.005, seed


@pytest.mark.parametrize(
    "engine", [listing, conjunctions.solve_constraints, solver.solve, solvers.probability]
)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_bounds_cover_every_reading_of_inexact_weights(engine, count):
    for seed in range(25):
        random = np.random.default_rng(seed)
        network, leaves = random_network(random, hidden=1, leaves=3, most_outcomes=4)
        constraints = [random_constraint(random, network, leaves, 30, 2) for _ in range(count)]
        formula = Formula(Matrix(constraints=constraints), (), network)
        bounds = engine(formula, Goal(0.6))
        assert bounds.lower <= value_by_definition(formula, "low"), seed
        assert bounds.upper >= value_by_definition(formula, "high"), seed


def test_search_is_exact_on_any_prefix():
    values = set()
    for seed in range(300):
        random = np.random.default_rng(seed)
        formula = Formula(Matrix(random_clauses(random, range(1, 8), 7)), random_prefix(random, 7))
        bounds = solvers.probability(formula, Goal())
        assert bounds.lower == bounds.upper == value_by_definition(formula), seed
        values.add(bounds.lower)
    assert len(values) > 50


def test_a_prefix_may_stand_before_a_network():
    for seed in range(40):
        random = np.random.default_rng(seed)
        network, _ = random_network(random, hidden=2, leaves=1)
        events = random_events(random, network, list(network), first=4)
        constraint = random_constraint(random, network, network, 5)
        matrix = Matrix(random_clauses(random, range(1, 9), 4), events, [constraint])
        formula = Formula(matrix, random_prefix(random, 3), network)
        bounds = solvers.probability(formula, Goal())
        assert bounds.lower == bounds.upper == value_by_definition(formula), seed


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


def in_fractions(formula):
    return solver.solve_plain(formula, exact=True)


@pytest.fixture(params=["floats", "fractions", "compiled", "SharpSSAT", "abc"])
def plain_solver(request, tmp_path, monkeypatch):
    """A solver, the prefixes that it takes, how many formulas to give it, and its widest bounds."""
    if request.param in ("SharpSSAT", "abc"):
        shapes = ["r", "e", "re", "er", "ere"] if request.param == "abc" else SHAPES
        return find_solver(install(tmp_path, request.param)).solve, shapes, 40, 1e-5
    use_interpreter(monkeypatch, request.param != "compiled")
    if request.param == "fractions":
        return in_fractions, SHAPES, 150, 0
    return solver.solve_plain, SHAPES, 400 if request.param == "compiled" else 150, 1e-13


def test_every_solver_of_plain_formulas_gives_the_value_and_an_assignment(plain_solver):
    solve, shapes, count, width = plain_solver
    values = set()
    for seed in range(count):
        formula = random_formula(seed, shapes)
        solution = solve(formula)
        assert_true_of(formula, solution.bounds, solution.assignment)
        assert contains(solution.bounds, solution.value), seed
        assert solution.bounds.width <= width, seed
        values.add(solution.value)
    assert len(values) > count / 5


def test_no_time_means_no_claim():
    assert solvers.probability(Formula(Matrix()), Goal(0, Deadline.after(0))) == ANY_PROBABILITY


def test_search_depth_is_not_limited_by_recursion():
    count = 1100
    prefix = [Quantified(Quantifier.RANDOM, v, Fraction(1, 2)) for v in range(1, count + 1)]
    bounds = solvers.probability(Formula(Matrix([list(range(1, count + 1))]), prefix), Goal())
    assert bounds.lower == bounds.upper == 1 - Fraction(1, 2**count)
