"""One suite for every engine in the registry: random queries against their definition.

An engine gets each kind of query that its row says it suits, so listing it is what tests it.
"""

from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest

from evenhand import solvers
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import Tree
from evenhand.ir.formula import Formula, Matrix, Quantifier
from evenhand.ir.network import CPT
from evenhand.ir.regions import Fork, Inequality, LinearRegion, Pieces
from evenhand.solvers.feasibility.constraints import Miter, ReluConstraint, SumConstraint
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.ssat.external import find_solver
from evenhand.support.clock import NEVER, Deadline, OutOfTime
from tests.oracles import contains, value_by_definition
from tests.solvers.formulas import (
    SHAPES,
    assert_true_of,
    random_clauses,
    random_constraint,
    random_events,
    random_formula,
    random_network,
    random_prefix,
    random_relu,
    random_sum,
    truth,
    use_interpreter,
)
from tests.solvers.stand_in import install

EXACT = Fraction(1, 10**10)


def formulas(clauses=0, constraints=0, scale=5, slack=0, score=None, prefix=0):
    def make(random):
        network, keys = random_network(random, hidden=2, leaves=1 if prefix else 3)
        keys = list(network) if prefix else keys
        events = random_events(random, network, keys, first=prefix + 1) if clauses else {}
        matrix = Matrix(
            random_clauses(random, range(1, prefix + 6), clauses),
            events,
            [random_constraint(random, network, keys, scale, slack) for _ in range(constraints)],
            scores=[score(random, network, keys)] if score else [],
        )
        return Formula(matrix, random_prefix(random, prefix), network)

    return make


def plain(random):
    return Formula(Matrix(random_clauses(random, range(1, 8), 7)), random_prefix(random, 7))


def triangle(random):
    """Two uniform draws sum to less than a bound of at most 1."""
    test = Inequality(((0, 1), (1, 1)), Fraction(int(random.integers(1, 21)), 20))
    draws = [Pieces([Fraction(0), Fraction(1)], [Fraction(1)])] * 2
    return Formula(Matrix(region=LinearRegion(draws, Fork(test, True, False))))


# For each kind of formula: how to draw one, how many, the width asked for, and that to be reached.
FORMULAS = {
    "clauses": (formulas(clauses=3), 60, 0, EXACT),
    "short weights": (formulas(constraints=1, scale=3), 25, 0.005, 0.005),
    "weights": (formulas(constraints=1, scale=1000), 25, 0.005, 0.005),
    "long weights": (formulas(constraints=1, scale=2**48), 25, 0.005, 0.005),
    "inexact weights": (formulas(constraints=1, scale=30, slack=2), 25, 0.6, 1),
    "two constraints": (formulas(constraints=2, scale=30, slack=2), 25, 0.6, 1),
    "three constraints": (formulas(constraints=3, scale=30, slack=2), 25, 0.6, 1),
    "clauses and a constraint": (formulas(clauses=2, constraints=1), 25, 0.005, 0.005),
    "sum of trees": (formulas(score=random_sum), 25, 0, EXACT),
    "network": (formulas(score=random_relu), 25, 0, EXACT),
    "all three": (formulas(clauses=1, constraints=1, score=random_sum), 25, 0, EXACT),
    "plain": (plain, 300, 0, 0),
    "prefix and network": (formulas(clauses=4, constraints=1, prefix=3), 40, 0, 0),
    "region": (triangle, 10, 0.001, 0.001),
}


@cache
def examples(kind):
    make, count, *_ = FORMULAS[kind]
    drawn = [make(np.random.default_rng(seed)) for seed in range(count)]
    if make is triangle:
        return [(each, Bounds.exactly(each.matrix.region.tree.test.bound**2 / 2)) for each in drawn]
    return [(each, truth(each)) for each in drawn]


def cases(entry, parts):
    """The entry itself with each kind of query, and each engine with those that it suits."""
    rows = [(getattr(solvers, entry), kind, entry) for kind in parts]
    for engine in solvers.ENGINES[entry]:
        suited = [kind for kind in parts if engine.suits(parts[kind])]
        assert suited, f"Add a kind of query that {engine.function} suits."
        rows += [(engine, kind, engine.function) for kind in suited]
    params = [pytest.param(solve, kind, id=f"{name}-{kind}") for solve, kind, name in rows]
    return pytest.mark.parametrize(("solve", "kind"), params)


@cases("probability", {k: row[0](np.random.default_rng(0)).parts for k, row in FORMULAS.items()})
def test_bounds_hold_the_value_and_reach_the_width(solve, kind):
    *_, asked, reached = FORMULAS[kind]
    for seed, (formula, exact) in enumerate(examples(kind)):
        bounds = solve(formula, SolverGoal(asked))
        assert bounds & exact == exact, seed
        assert bounds.width <= reached, seed
        late = solve(formula, SolverGoal(asked, Deadline(0))) if seed < 3 else ANY_PROBABILITY
        assert late & exact == exact, seed
    assert len({exact for _, exact in examples(kind)}) > len(examples(kind)) / 6


def test_no_time_means_no_claim():
    assert (
        solvers.probability(Formula(Matrix()), SolverGoal(0, Deadline.after(0))) == ANY_PROBABILITY
    )


def with_a_decision(random, part, quantifier):
    contexts = np.repeat(np.arange(3), 4)
    network = {k: CPT.tally({"d": 3}, 2, contexts, random.integers(2, size=12)) for k in "ab"}
    if part == "clauses":
        events = random_events(random, network, list(network))
        matrix = Matrix(random_clauses(random, list(events), 2), events)
    elif part == "constraints":
        matrix = Matrix(constraints=[random_constraint(random, network, network, 5)])
    else:
        matrix = Matrix(scores=[random_sum(random, network, "ab")])
    return Formula(matrix, (), network, {"d": 3}, quantifier)


# For each kind of query: the formula's parts, and how the solver runs.
OPTIMIZED = {
    **{how: {"prefix", "clauses"} for how in ("floats", "fractions", "compiled")},
    **{name: {"prefix", "clauses", "external"} for name in ("SharpSSAT", "abc")},
    **{part: {"decisions", part} for part in ("clauses", "constraints", "scores")},
}


@cases("optimize", OPTIMIZED)
def test_an_optimum_comes_with_decisions_that_attain_it(solve, kind, tmp_path, monkeypatch):
    if "decisions" in OPTIMIZED[kind]:
        for seed, quantifier in product(range(10), [Quantifier.EXISTS, Quantifier.FOR_ALL]):
            formula = with_a_decision(np.random.default_rng(seed), kind, quantifier)
            values = [value_by_definition(formula.given({"d": at})) for at in range(3)]
            found = solve(formula, SolverGoal(0.005 * (kind == "constraints")))
            assert contains(found.bounds, (max if quantifier == "e" else min)(values)), seed
            assert contains(found.bounds, values[found.decisions["d"]]), seed
            assert found.bounds.width <= (0.005 if kind == "constraints" else EXACT), seed
        return
    goal, shapes, count, width = SolverGoal(exact=kind == "fractions"), SHAPES, 150, 1e-13
    if "external" in OPTIMIZED[kind]:
        goal, count, width = replace(goal, solver=find_solver(install(tmp_path, kind))), 20, 1e-5
        shapes = ["r", "e", "re", "er", "ere"] if kind == "abc" else SHAPES
    use_interpreter(monkeypatch, kind != "compiled")
    values = set()
    for seed in range(count):
        found = solve(formula := random_formula(seed, shapes), goal)
        assert found.bounds.width <= width * (not goal.exact), seed
        assert_true_of(formula, found.bounds, found.assignment)
        assert contains(found.bounds, found.value), seed
        values.add(found.value)
    assert len(values) > count / 5


def sums(random, sizes, points):
    def box():
        keys = random.choice(list(sizes), random.integers(3), replace=False)
        return {k: sum(int(random.random() < 0.6) << at for at in range(sizes[k])) for k in keys}

    is_relation = random.random() < 0.3
    terms = [
        [(int(random.integers(-9, 9)), box()) for _ in range(4)] + [(-9, {})] * (not is_relation)
        for _ in range(random.integers(4))
    ]
    weights = {key: random.integers(-5, 5, sizes[key]) for key in sizes if random.random() < 0.5}
    bound = int(random.integers(-3, 12))

    def holds(point):
        values = [
            [value for value, box in term if all(mask >> point[k] & 1 for k, mask in box.items())]
            for term in terms
        ]
        weight = sum(own[point[key]] for key, own in weights.items())
        return all(values) and sum(map(max, values)) + weight >= bound

    return SumConstraint(terms, weights, bound, is_relation), list(map(holds, points))


def uniform(sizes):
    return {key: CPT.tally({}, size, 0, np.arange(size)) for key, size in sizes.items()}


def columns(points):
    return {key: np.array([point[key] for point in points]) for key in points[0]}, len(points)


def networks(random, sizes, points):
    network = random_relu(random, uniform(sizes), sizes)
    outputs = network.output(*columns(points))
    levels = np.unique(outputs.round(6))
    least = levels[len(levels) * 2 // 3] - 1e-6
    return ReluConstraint(network, network.inputs, least), outputs >= least


def miters(random, sizes, points):
    sides, decided = [], []
    for is_negated in random.random(2) < 0.5:
        tree = Tree.any_of([*random_events(random, uniform(sizes), list(sizes)).values()][:2])
        constraint = random_constraint(random, uniform(sizes), sizes, 5, slack=1)
        surely, possibly = tree.holds(*columns(points)) & constraint.holds(*columns(points))
        sides.append(([tree], [constraint], is_negated))
        decided.append((~possibly, surely) if is_negated else (surely, ~possibly))
    (yes, no), (other_yes, other_no) = decided
    return Miter(sides), (yes & other_no) | (no & other_yes)


# For each kind of constraint: how to draw one with its models, how many pairs, and one key's size.
CONSTRAINTS = {
    "SumConstraint": (sums, 60, 70),
    "ReluConstraint": (networks, 10, 9),
    "Miter": (miters, 6, 2),
}


@cases("find_model", {kind: {kind} for kind in CONSTRAINTS})
def test_a_search_lists_exactly_the_models(solve, kind):
    make, count, size = CONSTRAINTS[kind]
    sizes, counts = {"a": 3, "b": size, "c": 4}, set()
    points = [dict(zip(sizes, each, strict=True)) for each in product(*map(range, sizes.values()))]
    for seed in range(count):
        random = np.random.default_rng(seed)
        constraints, flags = zip(*(make(random, sizes, points) for _ in range(2)), strict=True)
        search = solve(sizes, constraints)
        search.require({"c": np.arange(4)}, seed % 2)
        found = iter(lambda search=search: search.find(NEVER), None)
        models = [points[at] for at in np.flatnonzero(np.all(flags, axis=0))]
        expected = [point for point in models if point["c"] >= seed % 2]
        assert sorted(found, key=lambda point: [*point.values()]) == expected, seed
        counts.add(len(expected))
    assert len(counts) > 2


def test_a_limit_is_not_an_answer():
    for limits in [(Deadline(0),), (NEVER, 1)]:
        with pytest.raises(OutOfTime):
            solvers.find_model({"a": 70}, [SumConstraint()]).find(*limits)
