"""Sums with too many outcomes to list, against exact convolution or exact counting."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from evenhand.ir.events import PBConstraint
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import CPT
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.pseudo_boolean import fourier, pairs, threshold
from evenhand.solvers.pseudo_boolean.conjunctions import solve_constraints
from evenhand.solvers.pseudo_boolean.threshold import bound_threshold
from tests.oracles import contains


def bounds_for(columns, bound, width=0.005):
    """Each column is a list of equally likely weights, independent of the others."""
    network, weights = {}, {}
    for key, column in enumerate(columns):
        weights[key], outcomes = np.unique(np.asarray(column, dtype=np.int64), return_inverse=True)
        network[key] = CPT.tally({}, len(weights[key]), 0, outcomes)
    return bound_threshold(network, PBConstraint(weights, weights, bound), SolverGoal(width))


def counted(columns, bound):
    first, second, third = (np.asarray(column, dtype=np.int64) for column in columns)
    short = np.searchsorted(np.sort(third), bound - np.add.outer(first, second)).sum()
    return 1 - Fraction(int(short), len(first) * len(second) * len(third))


def smooth(random):
    return [random.normal(0, 1e9, 400) for _ in range(3)]


def heavy_tailed(random):
    return [sign * 1e6 * random.lognormal(0, 2.5, 400) for sign in (1, -1, 1)]


def outliers_on_both_sides(random):
    columns = [random.normal(0, 1e5, 300) for _ in range(3)]
    columns[0][:4], columns[1][:4] = 3e14, -2e14
    return columns


def mostly_zero(random):
    return [random.normal(0, 1e12, 400) * (random.random(400) < 0.3) for _ in range(3)]


@pytest.mark.parametrize("shape", [smooth, heavy_tailed, outliers_on_both_sides, mostly_zero])
@pytest.mark.parametrize("bound", [0, 1])
def test_hard_shapes_reach_the_width(shape, bound):
    for seed in range(2):
        columns = shape(np.random.default_rng(seed))
        bounds = bounds_for(columns, bound)
        assert contains(bounds, counted(columns, bound))
        assert bounds.width <= 0.005


def test_clipping_puts_no_mass_on_the_bound():
    random = np.random.default_rng(0)
    columns = [[0], random.lognormal(0, 1, 400) * 1e9, np.r_[[0] * 200, -random.gamma(2, 1e9, 200)]]
    network = {key: CPT.tally({}, len(c), 0, np.arange(len(c))) for key, c in enumerate(columns)}
    weights = {key: np.asarray(column, dtype=np.int64) for key, column in enumerate(columns)}
    assert (
        bound_threshold(network, PBConstraint(weights, weights, 10**9), SolverGoal(0.005)).width
        <= 0.005
    )


def test_a_narrower_width_is_honoured():
    columns = smooth(np.random.default_rng(0))
    bounds = bounds_for(columns, 10**9, width=1e-4)
    assert contains(bounds, counted(columns, 10**9))
    assert bounds.width <= 1e-4


@pytest.mark.parametrize("width", [0.3, 0.005])
def test_many_columns_with_trimmed_tails(width):
    random = np.random.default_rng(0)
    columns = [random.binomial(1, 0.2, 10) * random.integers(1, 30) for _ in range(80)]
    chances = np.ones(1)
    for column in columns:
        chances = np.convolve(chances, np.bincount(column) / len(column))
    for bound in range(0, 600, 20):
        bounds = bounds_for(columns, bound, width)
        assert bounds.lower - 1e-12 <= chances[bound:].sum() <= bounds.upper + 1e-12
        assert bounds.width <= width


@pytest.mark.parametrize("count", [1, 2, 7, 64])
def test_the_polynomials_enclose_the_step_at_every_point(count):
    gaps = []
    for position in np.linspace(0, 1, 1001, endpoint=False):
        coefficients = np.exp(2j * np.pi * position * np.arange(count))
        lower, upper = fourier.arc_mass(coefficients, np.zeros(count), 0.3, 0.75)
        assert lower <= (0.3 <= position <= 0.75) <= upper
        gaps.append(upper - lower)
    assert np.mean(gaps) == pytest.approx(2 / count, rel=1e-6)


@pytest.mark.parametrize("points", [20, 500])
def test_a_transform_stays_within_its_stated_error(points):
    positions = np.full(points, 2.37) + np.arange(points) * 1e-9
    found, errors = fourier.transform(
        positions, np.full(points, 1 / points), np.zeros(points, dtype=int), (1, 300), 1e-3
    )
    true = np.exp(2j * np.pi * np.outer(np.arange(300), positions)).mean(axis=1)
    assert (np.abs(found[0] - true) <= errors).all()
    assert errors.max() < 2e-3


def test_the_trimmed_range_leaves_out_no_more_than_it_says():
    weights = dict.fromkeys(range(100), np.array([0, 1]))
    network = dict.fromkeys(weights, CPT.tally({}, 2, 0, np.array([0, 1])))
    least, most, outside = threshold.FourierSum.of(
        network, PBConstraint(weights, weights, 50), SolverGoal(0.005)
    ).bulk
    assert 20 < least < most < 80
    assert binom.cdf(least, 100, 0.5) + binom.sf(most, 100, 0.5) <= outside


@pytest.mark.parametrize("tilt", [-0.9, 0, 0.9])
def test_two_constraints_reach_the_width(tilt):
    random = np.random.default_rng(0)
    network = dict.fromkeys("abc", CPT.tally({}, 120, 0, np.arange(120)))
    values = {key: random.normal(0, 1e9, (2, 120)) for key in network}
    weights = [
        {key: (mix @ own).astype(np.int64) for key, own in values.items()}
        for mix in np.array([[1, 0], [tilt, (1 - tilt**2) ** 0.5]])
    ]
    first, second = (PBConstraint(own, own, -(10**8)) for own in weights)
    holds = [sum(np.ix_(*own.values())) >= -(10**8) for own in weights]
    bounds = pairs.bound_pair(network, first, second, SolverGoal(0.005))
    assert contains(bounds, Fraction(int((holds[0] & holds[1]).sum()), 120**3))
    assert bounds.width <= 0.005


def test_two_steps_are_enclosed_at_every_point():
    network = {"a": CPT.tally({}, 3, 0, np.arange(3), np.array([1, 1000, 1]))}
    end = 10_000
    for u, v in product([-100, -1, 0, 100, 5000], repeat=2):
        first, second = (PBConstraint(*[{"a": np.array([-end, w, end])}] * 2, 0) for w in (u, v))
        truth = Fraction(1 + 1000 * (u >= 0 and v >= 0), 1002)
        sums = [
            threshold.FourierSum.of(network, each, SolverGoal(1e-6)) for each in (first, second)
        ]
        assert contains(pairs._bounds(sums, 96, 24)[0], truth)


@pytest.mark.parametrize("effort", [1, np.inf])
def test_many_rivals_get_an_upper_bound_alone(effort):
    random = np.random.default_rng(0)
    network = dict.fromkeys("abcd", CPT.tally({}, 20, 0, np.arange(20)))
    lifts = {key: random.integers(-500, 500, 20) for key in network}
    weights = [
        {key: own + random.integers(-1000, 1000, 20) for key, own in lifts.items()}
        for _ in range(15)
    ]
    holds = np.array([sum(np.ix_(*own.values())) >= -900 for own in weights]).reshape(15, -1)
    matrix = Matrix(constraints=[PBConstraint(own, own, -900) for own in weights])
    bounds = solve_constraints(Formula(matrix, (), network), SolverGoal(0.005, effort=effort))
    assert bounds.lower == 0 < holds.all(axis=0).mean() <= bounds.upper
    assert bounds.upper < holds.mean(axis=1).min() + (0.1 if effort == 1 else 0)
