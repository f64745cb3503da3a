"""Sums of trees and ReLU networks, by each method that the portfolio chooses among."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from evenhand import solvers
from evenhand.ir.bounds import Bounds
from evenhand.ir.events import LEAF, Event, Tree
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import CPT
from evenhand.ir.scores import TreeSum, counting
from evenhand.solvers.ensembles import depth_first, frontier, portfolio, splitting
from evenhand.solvers.ensembles.depth_first import layout
from evenhand.solvers.ensembles.portfolio import as_scores
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.inference import enumeration
from evenhand.solvers.ssat import lowering, solver
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError
from tests.oracles import contains, value_by_definition
from tests.solvers.formulas import (
    random_clauses,
    random_constraint,
    random_events,
    random_network,
    random_relu,
    random_sum,
    truth,
)


def ordered_network(random):
    """Two long columns, which may share a bin, and two short ones."""
    network, leaves = random_network(random, hidden=3, leaves=2)
    for key in ("first", "second"):
        parent, size = int(random.integers(3)), int(random.integers(8, 11))
        bins = network[parent].size
        outcomes = np.r_[np.arange(size), random.integers(size, size=4)]
        contexts = np.r_[np.arange(size) * bins // size, random.integers(bins, size=4)]
        network[key] = CPT.tally({parent: bins}, size, contexts, outcomes)
    return network, [*leaves, "first", "second", "first", "second"]


def by_splitting(formula, goal):
    return splitting.bound_scores(as_scores(formula.matrix), formula.network, goal)


def by_search(formula, goal):
    return depth_first.bound_sums(as_scores(formula.matrix), formula.network, goal)


def by_listing(formula, goal):
    return enumeration.solve(formula, goal, 10**6)


def assert_closes_on(engine, formula, exact):
    for width in (0.3, 0.05, 0):
        bounds = engine(formula, SolverGoal(width))
        assert bounds & exact == exact
        assert bounds.width <= max(width, exact.width + Fraction(1, 10**10))


@pytest.mark.parametrize("seed", range(40))
def test_sums_close_on_their_value(seed):
    random = np.random.default_rng(seed)
    network, keys = ordered_network(random)
    # Large leaves that nearly cancel are beyond single precision.
    sums = [random_sum(random, network, keys, slack=seed % 3) for _ in range(1 + seed % 4 // 3)]
    if seed % 2:
        big = (np.where(sums[0].test == LEAF, random.integers(-1, 2, len(sums[0].test)), 0)) << 40
        sums[0] = replace(sums[0], low=sums[0].low + big, high=sums[0].high + big)
    formula = Formula(Matrix(scores=sums), (), network)
    exact = truth(formula)
    for engine in (by_listing, by_splitting, by_search, solvers.probability):
        assert_closes_on(engine, formula, exact)


@pytest.mark.parametrize("seed", range(24))
def test_the_search_agrees_with_listing(seed, monkeypatch):
    """With ranges, trees of several words, many passes, and a tested variable that has a child."""
    monkeypatch.setattr(depth_first, "_WORK_IN_A_ROUND", 10**5)
    monkeypatch.setattr(layout, "_MOST_STATES", 30 if seed % 4 == 0 else 2**20)
    random = np.random.default_rng(seed)
    network, keys = ordered_network(random)
    outcomes = (random.random(900) ** 3 * 300).astype(int)
    network["long"] = CPT.tally({0: network[0].size}, 300, outcomes % network[0].size, outcomes)
    keys += ["long", "long", *[1] * (seed % 3 == 0)]
    sums = [
        random_sum(random, network, keys, trees=70 if seed % 2 else 4, depth=3 if seed % 2 else 9)
        for _ in range(1 + seed % 4 // 2)
    ]
    formula = Formula(Matrix(scores=sums), (), network)
    assert_closes_on(by_search, formula, by_listing(formula, SolverGoal()))


def test_splitting_goes_on_where_few_tests_matter_among_many_columns(monkeypatch):
    """Each column has a parent of 16 outcomes, which the search would try one by one."""
    monkeypatch.setattr(portfolio, "_TRIAL", 0.02)
    network = {}
    for key in range(13):
        network["bin", key] = CPT.tally({}, 16, 0, np.arange(16))
        network[key] = CPT.tally({("bin", key): 16}, 2, np.arange(16), np.arange(16) % 2)
    score = replace(counting([Tree.any_of([Event(key, (1,))]) for key in range(13)]), bound=7)
    bounds = solvers.probability(Formula(Matrix(scores=[score]), (), network), SolverGoal())
    assert bounds.to_list() == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("seed", range(40))
def test_networks_close_on_their_value(seed):
    random = np.random.default_rng(seed)
    network, keys = random_network(random, hidden=2, leaves=3, most_outcomes=4)
    relu = random_relu(random, network, keys, error=0.2 * (seed % 4 == 0) + 1e-12)
    formula = Formula(Matrix(scores=[relu]), (), network)
    exact = truth(formula)
    assert by_listing(formula, SolverGoal()) & exact == exact
    assert_closes_on(by_splitting, formula, exact)


def test_scores_join_clauses_and_constraints():
    for seed in range(30):
        random = np.random.default_rng(seed)
        network, keys = random_network(random, hidden=2, leaves=3)
        events = random_events(random, network, keys)
        matrix = Matrix(
            random_clauses(random, list(events), 1),
            events,
            [random_constraint(random, network, keys, 5, slack=seed % 3 // 2)] * (seed % 2),
            scores=[random_sum(random, network, keys)],
        )
        exact = truth(formula := Formula(matrix, (), network))
        for engine in [by_splitting] if matrix.constraints else [by_splitting, by_search]:
            bounds = engine(formula, SolverGoal())
            assert bounds & exact == exact, seed
            assert bounds.is_exact or not all(each.is_exact for each in matrix.constraints), seed


def test_a_long_clause_is_a_sum_like_any_other():
    network = {key: CPT.tally({}, 2, 0, np.arange(2)) for key in range(6)}
    score = counting([Tree.any_of([Event(key, (1,)) for key in network])])
    formula = Formula(Matrix(scores=[score]), (), network)
    assert solver.solve(lowering.lower(formula), SolverGoal()).to_list() == pytest.approx(
        [63 / 64] * 2
    )
    for engine in (by_splitting, by_search):
        assert_closes_on(engine, formula, Bounds.exactly(Fraction(63, 64)))


@pytest.mark.parametrize("scale", [9, 2**40])
def test_a_sum_keeps_its_value_as_clauses(scale):
    for seed in range(12):
        random = np.random.default_rng(seed)
        network, keys = random_network(random, hidden=1, leaves=2)
        score = random_sum(random, network, keys, trees=3, depth=2, scale=scale)
        formula = Formula(Matrix(scores=[score]), (), network)
        coarse, _ = lowering.coarsened(formula)
        low, high = (
            solver.solve(lowering.lower(coarse, side), SolverGoal()) for side in ("low", "high")
        )
        assert contains(Bounds(low.lower, high.upper), value_by_definition(formula)), seed
        assert high.upper - low.lower < 1e-9, seed


def test_coarse_leaves_round_outward():
    one = np.zeros(1, dtype=np.int64)
    for value, bound in [(2**30 + 1, 2**30 + 1), (2**30 + 1, 2**30 + 2)]:
        score = TreeSum([], one + LEAF, one, one, one, one + value, one + value, bound)
        coarse, _ = lowering.coarsened(Formula(Matrix(scores=[score])))
        assert contains(truth(coarse), value >= bound)


def test_a_network_has_no_clauses():
    random = np.random.default_rng(0)
    network, keys = random_network(random, hidden=1, leaves=2)
    with pytest.raises(InputError, match="neural network"):
        lowering.lower(Formula(Matrix(scores=[random_relu(random, network, keys)]), (), network))


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(0)
    network = {key: CPT.tally({}, 9, 0, random.integers(9, size=60)) for key in range(6)}
    formula = Formula(Matrix(scores=[random_sum(random, network, range(6), trees=30)]), (), network)
    return formula, by_listing(formula, SolverGoal()).lower


def test_more_effort_gives_narrower_bounds(large):
    formula, value = large
    little, more, again = (
        solvers.probability(formula, SolverGoal(effort=e)) for e in (0.005, 0.02, 0.02)
    )
    assert contains(more, value)
    assert more & little == more == again
    assert 0 < more.width < little.width


def test_bounds_hold_when_time_or_memory_runs_out(large, monkeypatch):
    formula, value = large
    late = by_splitting(formula, SolverGoal(deadline=Deadline.after(0)))
    monkeypatch.setattr(frontier, "_MOST_BYTES", 4000)
    full = by_splitting(formula, SolverGoal())
    assert contains(late, value)
    assert contains(full, value)
    assert 0.001 < full.width < late.width


def test_the_search_declines_large_tables_and_ends_without_a_deadline(large, monkeypatch):
    formula, value = large
    monkeypatch.setattr(depth_first, "_MOST_WORK_WITHOUT_A_DEADLINE", 0)
    assert contains(bounds := by_search(formula, SolverGoal()), value)
    assert bounds.width > 0.001
    monkeypatch.setattr(depth_first, "_MOST_BYTES", 4000)
    assert by_search(formula, SolverGoal()) is None
    assert solvers.probability(formula, SolverGoal(0.2)).width <= 0.2


def test_threads_change_no_bound(large):
    assert by_search(large[0], SolverGoal(0.02, threads=3)) == by_search(large[0], SolverGoal(0.02))
