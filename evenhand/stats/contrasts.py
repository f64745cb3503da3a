"""Claim: the ratio p / q, or the difference p - q, of two independent shares is below its lower
limit with at most the stated risk, at every sample size.

At the true (p, q), the one-sided p-values of the two estimates are independent and super-uniform.
So their normal scores u and v, with negative ones raised to 0, are no larger in distribution than
the positive parts of two independent standard normals. Stouffer's method combines them, with
weights s and t that depend only on the true point and the sizes, and rejects the point if

    s u + t v > z sqrt(s^2 + t^2)

where z allows for the positive parts at any weights. As Berger and Boos (1994) do, a little of the
risk confines (p, q) to a box. That is cut into cells, and a cell is dropped only if all its points
are rejected. The limit is the least contrast in the other cells, so their size affects only width.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, owens_t

from evenhand.ir.schema import Floats, Integers
from evenhand.stats.shares import LowerTails, Shares

_RISK_OF_A_SIDE = 1 / 200
"""The part of the risk that each of the box's four sides takes."""
_CELLS_AT_ONCE = 400_000
_LEAST_CUTS, _MOST_CUTS = 40, 200
_ANGLES = np.linspace(0, np.pi / 2, 513)
# Far above the rounding error of the scores and of the shares, and far below what users see.
_SCORE_MARGIN, _SHARE_MARGIN = 1e-6, 1e-12


@dataclass(frozen=True, eq=False)
class _Cells:
    """One side of the box for each of k shares. All arrays have shape (k, cuts)."""

    ends: Floats
    """The end of each cell that makes the contrast least. The most extreme comes first."""
    scores: Floats
    """The least weighted normal score in the cell."""
    variances: Floats
    """The greatest squared weight in the cell."""


def lower_limits(
    first: Shares, second: Shares, pairs: Integers, risk: ArrayLike, *, is_ratio: bool
) -> Floats:
    """For each row (i, j) of `pairs`, a lower limit on first[i] over, or minus, second[j].

    `risk` is one number, or one for each pair.
    """
    risks = np.broadcast_to(np.asarray(risk, float), len(pairs))
    least = float(risks.min())
    cuts = min(max(math.isqrt(_CELLS_AT_ONCE // len(pairs)), _LEAST_CUTS), _MOST_CUTS)
    low = _cells(first, least, cuts, is_ratio=is_ratio, is_upper=False)
    high = _cells(second, least, cuts, is_ratio=is_ratio, is_upper=True)
    left = risks - 4 * _RISK_OF_A_SIDE * least
    squares = np.array(list(map(critical_score, left.tolist())))[:, None, None] ** 2
    limits, batches = [], math.ceil(len(pairs) * cuts**2 / _CELLS_AT_ONCE)
    for some in np.array_split(np.arange(len(pairs)), batches):
        i, j = pairs[some].T
        scores = low.scores[i, :, None] + high.scores[j, None, :]
        variances = low.variances[i, :, None] + high.variances[j, None, :]
        variances *= squares[some]
        kept = np.square(scores, out=scores) <= variances
        highest = high.ends[j[:, None], kept.argmax(axis=2)]
        contrasts = contrast(low.ends[i], highest, is_ratio=is_ratio)
        limits.append(np.where(kept.any(axis=2), contrasts, np.inf).min(axis=1))
    return np.concatenate(limits)


def contrast(lowest: Floats, highest: Floats, *, is_ratio: bool) -> Floats:
    """The ratio or the difference, rounded down."""
    above = np.minimum(highest + _SHARE_MARGIN, 1)
    return lowest / above if is_ratio else lowest - above


@lru_cache(maxsize=1024)
def critical_score(risk: float) -> float:
    """A z that cos(a) max(U, 0) + sin(a) max(V, 0) exceeds with at most this risk, at any angle a.

    U and V are independent standard normals. The chance is g(a) + g(pi / 2 - a), where g(a) is half
    the normal tail beyond z / cos(a), which falls with a, plus Owen's T(z, tan(a)), which rises.
    """
    from scipy.optimize import brentq  # Slow to import, and programs have no samples.

    def excess(score: float) -> float:
        halves = ndtr(-score / np.cos(_ANGLES[:-1])) / 2 + owens_t(score, np.tan(_ANGLES[1:]))
        return math.log((halves + halves[::-1]).max() / risk)

    normal = -ndtri(risk)
    return float(brentq(excess, normal, normal + 1, xtol=_SCORE_MARGIN / 10)) + _SCORE_MARGIN


def _cells(shares: Shares, risk: float, cuts: int, *, is_ratio: bool, is_upper: bool) -> _Cells:
    """The upper tail of a share is worked out as the lower tail of its complement."""
    own, outer = shares.complement if is_upper else shares, risk * _RISK_OF_A_SIDE
    tails = LowerTails.down_to(own, outer)
    # The limit is nearly always reached between the middle two, so most of the cuts go there.
    marks = [tails.limits(outer), tails.limits(risk / 2), own.means]
    marks.append(1 - own.complement.lower_limits(outer))
    angles = np.arcsin(np.sqrt(np.maximum.accumulate(marks)))
    few = cuts // 8
    pieces = [
        np.linspace(angles[at], angles[at + 1], steps, endpoint=False)
        for at, steps in enumerate([few, cuts - 2 * few, few])
    ]
    edges = np.sin(np.concatenate([*pieces, angles[-1:]]).T) ** 2
    edges[:, 0], edges[:, -1] = marks[0], marks[-1]
    scores = np.maximum(-ndtri(tails.p_values(edges[:, 1:]).clip(1e-300)), 0)

    edges, rows = 1 - edges if is_upper else edges, np.maximum(shares.rows, 1)[:, None]

    def variance(truths: Floats) -> Floats:
        """Of the estimate, or for a ratio of its logarithm, kept finite at 0."""
        return (1 - truths) / (rows * truths + 0.5) if is_ratio else truths * (1 - truths) / rows

    starts, stops = edges[:, :-1], edges[:, 1:]
    least = np.minimum(variance(starts), variance(stops))
    peaks = np.clip(0 if is_ratio else 0.5, np.minimum(starts, stops), np.maximum(starts, stops))
    return _Cells(starts, np.sqrt(least) * scores, variance(peaks))
