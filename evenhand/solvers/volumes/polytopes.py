"""Inequalities that tie several draws together, restated in floating point and few dimensions.

Normal draws with no limits of their own can be rotated without changing their joint law, so only
as many are kept as there are sums. Each rounding moves a sum by a tiny share of its spread, and
`slack` bounds the probability that this changes the outcome.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from evenhand.ir.regions import Direction, Draw, Inequality, NormalDraw
from evenhand.ir.schema import Floats
from evenhand.solvers.volumes.laws import FAR, NORMAL, REACH, ROUNDING, Law, PiecesLaw, standardized

Slab = tuple[Direction, Inequality | None, Inequality | None]
"""A weighted sum of draws, with the inequalities whose bounds it lies above and below."""

_FIRST_STEPS_PER_TERM = 128


@dataclass(frozen=True, eq=False)
class Polytope:
    """Standard values between `low` and `high`, with `weights @ values` between the `ends`."""

    laws: tuple[Law, ...]
    low: Floats
    high: Floats
    weights: Floats
    """A row of length 1 for each sum."""
    ends: Floats
    """For each sum, its least and its greatest value, which may be infinite."""

    @property
    def slack(self) -> float:
        size, peak = len(self.laws), max(law.peak for law in self.laws)
        return 64 * ROUNDING * peak * size * (size + len(self.weights))


def restate(
    slabs: Sequence[Slab], draws: Sequence[Draw], laws: Mapping[int, PiecesLaw]
) -> Polytope:
    """The first coordinate is the one that best crosses the faces that matter."""
    sums = [slab for slab in slabs if len(slab[0]) > 1]
    own = {direction[0][0]: ends for direction, *ends in slabs if len(direction) == 1}
    involved = sorted({position for direction, _, _ in sums for position, _ in direction})
    rows = [_row(slab, draws, laws) for slab in sums]
    weights = np.array([[row.get(position, 0.0) for position in involved] for row, _ in rows])
    ends = np.array([pair for _, pair in rows])

    is_free = np.array([position not in own and position not in laws for position in involved])
    held = [position for position, free in zip(involved, is_free, strict=True) if not free]
    free = weights[:, is_free]
    if free.shape[1] > 1:
        left, sizes, _ = np.linalg.svd(free, full_matrices=False)
        free = left * sizes
    weights = np.hstack([weights[:, ~is_free], free])
    limits = [_limits(draws[p], laws.get(p), own.get(p, (None, None))) for p in held]
    low, high = np.array(limits + [(-REACH, REACH)] * free.shape[1], dtype=float).T
    kinds: list[Law] = [laws.get(position, NORMAL) for position in held]
    kinds += [NORMAL] * free.shape[1]

    importance = np.exp(-0.5 * ends**2).sum(axis=1) + 1e-9
    pivot = int(np.argmax(importance @ np.sqrt(np.abs(weights))))
    order = [pivot, *(at for at in range(len(kinds)) if at != pivot)]
    ordered = tuple(kinds[at] for at in order)
    return Polytope(ordered, low[order], high[order], weights[:, order], ends)


def _row(
    slab: Slab, draws: Sequence[Draw], laws: Mapping[int, PiecesLaw]
) -> tuple[dict[int, float], tuple[float, float]]:
    """Scaling is exact up to the last step, so no size of number overflows or cancels."""
    direction, low, high = slab
    squares = {}
    for position, weight in direction:
        draw = draws[position]
        spread = draw.variance if isinstance(draw, NormalDraw) else laws[position].scale ** 2
        squares[position] = spread * (weight * weight)
    total = sum(squares.values(), Fraction(0))
    center = sum(
        laws[position].center * weight for position, weight in direction if position in laws
    )
    row = {p: math.sqrt(squares[p] / total) * (1 if weight > 0 else -1) for p, weight in direction}
    far = FAR + len(direction)
    return row, (
        standardized(low.bound - center, total, far) if low else -math.inf,
        standardized(high.bound - center, total, far) if high else math.inf,
    )


def _limits(
    draw: Draw, law: PiecesLaw | None, ends: Sequence[Inequality | None]
) -> tuple[float, float]:
    def place(end: Inequality | None, side: int) -> float:
        if law:
            return law.standardized(end.bound) if end else side
        assert isinstance(draw, NormalDraw)
        point = standardized(end.bound, draw.variance) if end else side * REACH
        return min(max(point, -REACH), REACH)

    return place(ends[0], -1), place(ends[1], 1)


class Convolution:
    """Claim: bounds on the mass of a polytope with one sum, however many draws are in it.

    Each term is rounded down to a grid, and the terms' distributions are convolved. The true sum is
    at least the rounded one, and less than one step of the grid for each term above it.
    """

    def __init__(self, polytope: Polytope, importance: Floats) -> None:
        self.polytope, self.importance = polytope, importance
        self.steps = _FIRST_STEPS_PER_TERM * len(polytope.laws)
        self.least, self.most = 0.0, 1.0
        self.refine()

    def bounds(self) -> tuple[Floats, Floats]:
        return np.array([self.least]), np.array([self.most])

    def refine(self) -> int:
        """Halve the grid's step. Returns the work done."""
        polytope, count = self.polytope, len(self.polytope.laws)
        weights = polytope.weights[0]
        spans = np.abs(weights) * (polytope.high - polytope.low)
        step = max(spans.sum(), 1e-9) / self.steps
        size: int = next_fast_len(self.steps + 2 * count, real=True)
        spectrum, start = np.ones(size // 2 + 1, dtype=complex), 0.0
        terms = zip(polytope.laws, weights, spans, polytope.low, polytope.high, strict=True)
        for law, weight, span, low, high in terms:
            first, last = (low, high) if weight > 0 else (high, low)
            shares = np.arange(math.ceil(span / step)) * step / max(span, 1e-300)
            points = np.append(first + (last - first) * shares if span else first, last)
            spectrum *= rfft(np.abs(np.diff(law.below(points))), size)
            start += weight * first
        masses = irfft(spectrum, size)
        sums = start + step * np.arange(size)
        least, most = polytope.ends[0]
        surely = masses[(sums >= least) & (sums + count * step <= most)].sum()
        possibly = masses[(sums + count * step >= least) & (sums <= most)].sum()
        error = polytope.slack + ROUNDING * size * sum(law.peak for law in polytope.laws)
        self.least, self.most = max(self.least, surely - error), min(self.most, possibly + error)
        self.steps *= 2
        return 3 * size * (count + 3) + 5_000 * count
