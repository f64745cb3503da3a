"""Every stage of refinement must hold the truth, which closed forms or quadrature give."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import norm

from evenhand.ir.formula import Formula, Matrix, Quantified, Quantifier
from evenhand.ir.regions import Fork, Inequality, LinearRegion, NormalDraw, Pieces
from evenhand.solvers import probability
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.volumes import laws
from evenhand.solvers.volumes.polytopes import Polytope
from evenhand.solvers.volumes.slicing import Slicing

STANDARD = NormalDraw(Fraction(1))
UNIFORM = Pieces([Fraction(0), Fraction(1)], [Fraction(1)])
UNEVEN = Pieces(
    [Fraction(edge, 4) for edge in (-4, -3, 0, 1, 4)], [Fraction(m, 10) for m in (3, 0, 6, 1)]
)


def region(draws, rows):
    """Where each row of whole weights gives a sum below its bound."""
    tree = True
    for weights, bound in rows:
        scale = math.gcd(*weights) * (1 if next(filter(None, weights)) > 0 else -1)
        direction = tuple((at, weight // scale) for at, weight in enumerate(weights) if weight)
        sides = (tree, False) if scale > 0 else (False, tree)
        tree = Fork(Inequality(direction, Fraction(bound) / scale), *sides)
    return LinearRegion(draws, tree)


def check(area, truth, last_width):
    for width in np.geomspace(1, last_width, 8):
        bounds = probability(Formula(Matrix(region=area)), SolverGoal(width))
        assert bounds.lower - 1e-14 <= truth <= bounds.upper + 1e-14
        assert bounds.width <= width


@pytest.mark.parametrize("seed", range(25))
def test_normal_orthants(seed):
    random = np.random.default_rng(seed)
    size = int(random.integers(2, 6))
    weights = random.integers(-4, 5, (3, size))
    weights[~weights.any(axis=1), 0] = 1
    variances = random.integers(1, 9, size)
    unit = weights * np.sqrt(variances)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    angles = [
        2 * math.atan2(np.linalg.norm(a - b), np.linalg.norm(a + b))
        for a, b in pairwise([*unit, unit[0]])
    ]
    area = region(
        [NormalDraw(Fraction(int(v))) for v in variances], [(w, 0) for w in weights.tolist()]
    )
    check(area, (2 * math.pi - sum(angles)) / (4 * math.pi), 2e-3)


@pytest.mark.parametrize("count", [2, 3, 4, 12])
@pytest.mark.parametrize("sign", [1, -1])
def test_sums_of_uniforms(count, sign):
    bound = Fraction(count * 2, 5)
    terms = ((-1) ** k * math.comb(count, k) * (bound - k) ** count for k in range(int(bound) + 1))
    weights = [1] * (count - 1) + [sign]
    area = region([UNIFORM] * count, [(weights, bound - (sign < 0))])
    check(area, sum(terms) / math.factorial(count), 1e-4)


def test_boxes_forgotten_to_save_memory_still_count(monkeypatch):
    monkeypatch.setattr("evenhand.solvers.volumes.slicing._MOST_BYTES", 20_000)
    monkeypatch.setattr("evenhand.solvers.volumes._MOST_WORK", 2_000_000)
    area = region([STANDARD] * 3, [([1, 1, 0], 0), ([0, 1, 1], 0), ([1, 0, 1], 0)])
    bounds = probability(Formula(Matrix(region=area)), SolverGoal())
    assert bounds.lower < 1 / 4 < bounds.upper < bounds.lower + 0.01


def distribution(draw):
    if draw is STANDARD:
        return norm.cdf, norm.ppf
    edges, masses = np.array(draw.edges, float), np.cumsum([0, *map(float, draw.masses)])
    return lambda x: np.interp(x, edges, masses), lambda p: np.interp(p, masses, edges)


@pytest.mark.parametrize("seed", range(120))
def test_each_box_holds_its_own_mass(seed):
    """Errors of different boxes may cancel in a total, so each is held against quadrature."""
    random = np.random.default_rng(seed)
    draws = [(STANDARD, UNEVEN)[pick] for pick in random.integers(2, size=2)]
    kinds = tuple(laws.NORMAL if draw is STANDARD else laws.PiecesLaw(draw) for draw in draws)
    reach = np.array([9.0 if draw is STANDARD else 1.0 for draw in draws])
    low = np.where(random.random(2) < 0.5, -reach, random.uniform(-1, 0, 2))
    weights = random.normal(size=(random.integers(1, 4), 2))
    weights[0, 0] *= random.random() < 0.7
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    ends = np.array([(-np.inf, random.normal(0.4, 0.6)) for _ in weights])
    slicing = Slicing([Polytope(kinds, low, reach, weights, ends)], np.ones(1))
    (pivot_below, _), (below, quantile) = map(distribution, draws)
    for _ in range(5):
        start, stop = below(slicing.boxes.low[0]), below(slicing.boxes.high[0])
        shares = start + (stop - start) * (np.arange(4_000)[:, None] + 0.5) / 4_000
        other = quantile(shares.clip(1e-16, 1 - 1e-16))
        top, bottom = reach[0], low[0]
        for (lead, slope), (_, end) in zip(weights, ends, strict=True):
            room = end - slope * other
            if lead >= 0:
                top = np.minimum(top, room / lead if lead else np.sign(room) * 99)
            else:
                bottom = np.maximum(bottom, room / lead)
        inside = np.maximum(pivot_below(top) - pivot_below(bottom), 0)
        truth, error = inside.mean(axis=0) * (stop - start), (stop - start) / 3_000 + 1e-14
        assert (slicing.boxes.least - error <= truth).all()
        assert (truth <= slicing.boxes.most + error).all()
        slicing.refine()


def true_tail(point):
    """A series whose terms all have one sign, with digits to spare for the last subtraction."""
    with localcontext(prec=60 + int(point**2 / 4)) as context:
        a, b, t, power = Decimal(1), 1 / Decimal(2).sqrt(), Decimal(1) / 4, 1
        for _ in range(12):
            a, b, t, power = (a + b) / 2, (a * b).sqrt(), t - power * ((a - b) / 2) ** 2, 2 * power
        x = term = total = Decimal(point)
        order = 1
        while abs(term) > abs(total).scaleb(-context.prec):
            order += 2
            term *= x * x / order
            total += term
        return Fraction(Decimal("0.5") - total * (-x * x / 2).exp() / ((a + b) ** 2 / t / 2).sqrt())


def test_the_normal_tail_is_as_accurate_as_the_proofs_assume():
    random = np.random.default_rng(0)
    for point in [*random.uniform(-9, 9, 300).tolist(), *random.uniform(9, 37, 20).tolist()]:
        truth = true_tail(point)
        for low, high in (laws.normal_mass(point, laws.FAR), laws.normal_mass(-laws.FAR, -point)):
            assert low < truth <= high
            assert high - low < truth * 2e-11 + 1e-299
        assert abs(Fraction(laws.NORMAL.below(-point)) - truth) < laws.ROUNDING / 16


def test_a_region_can_be_joined_with_clauses():
    matrix = Matrix([[1]], region=region([UNIFORM], [([1], Fraction(1, 4))]))
    bounds = probability(
        Formula(matrix, [Quantified(Quantifier.RANDOM, 1, Fraction(1, 2))]), SolverGoal()
    )
    assert bounds.lower <= Fraction(1, 8) <= bounds.upper
    assert bounds.is_exact
