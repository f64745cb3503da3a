"""Confidence limits for the gap between a subgroup's rate and everyone else's.

Claim: `lower_end` exceeds the true gap with probability at most the risk behind its radius.
Each side's count is binomial, so its exact tail probability, written as a normal score, is
no larger in distribution than a standard normal, and the two sides are independent. The pair of
scores, negative ones taken as 0, therefore leaves the disc of radius c with probability at most
P(Z > c) + exp(-c^2 / 2) / 4. Inside the disc each rate is within its Clopper-Pearson limit for its
own score, and a staircase around the disc gives the least gap that this allows.

Claim: where `may_exceed` is false, `lower_end` does not exceed the threshold. An exact score is
at most the root of the binomial deviance (Zubkov and Serov's inequality), so one pair of rates
with that gap and a deviance within c^2 lies in the disc.

`lower_end` rises with the hits inside and falls with the misses inside, as Clopper-Pearson limits
do. Every bound of the search rests on this.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, rel_entr

from evenhand.ir.schema import Flags, Floats
from evenhand.stats.intervals import lower_limit, upper_limit

TIE = 1e-9
"""Gaps this close are equal but for rounding."""

_ANGLES = np.linspace(0, math.pi / 2, 65)
# SciPy's inverse beta function fails far out in the tail. A risk of 0 gives a limit that is safe.
_LEAST_RISK = 1e-100


def radius_for(risk: float, cost: ArrayLike = 0.0) -> Floats:
    """The radius of a disc that is left with probability at most `risk * exp(-cost)`, up to 1/4."""
    surprise = np.asarray(cost) - math.log(risk)
    least = np.sqrt(np.maximum(2 * (surprise - math.log(4)), 1))
    # P(Z > c) <= exp(-c^2 / 2) / (c sqrt(2 pi)), and c is at least `least`.
    return np.asarray(np.sqrt(2 * (surprise + np.log(0.25 + 0.4 / least))))


@dataclass(frozen=True, eq=False)
class Split:
    """Counts inside and outside a subgroup, for many subgroups at once. Neither side is empty."""

    hits: Floats
    rows: Floats
    hits_outside: Floats
    rows_outside: Floats

    @classmethod
    def of(cls, hits: ArrayLike, misses: ArrayLike, totals: ArrayLike) -> "Split":
        """From the counts inside, and the hits and misses of the whole table."""
        inside, (all_hits, all_misses) = np.asarray(hits, dtype=float), np.asarray(totals)
        rows = inside + np.asarray(misses)
        return cls(inside, rows, all_hits - inside, all_hits + all_misses - rows)

    def __getitem__(self, at: int) -> "Split":
        return Split(self.hits[at], self.rows[at], self.hits_outside[at], self.rows_outside[at])

    @property
    def gap(self) -> Floats:
        return self.hits / self.rows - self.hits_outside / self.rows_outside

    def lower_end(self, radius: ArrayLike) -> Floats:
        """The least true gap that the counts allow. With a radius of 0, the gap on the rows."""
        reach = np.asarray(radius)[..., None]
        if not reach.any():
            return self.gap
        inside = lower_limit(
            self.hits[..., None], self.rows[..., None], _tail(reach * np.cos(_ANGLES[:-1]))
        )
        outside = upper_limit(
            self.hits_outside[..., None],
            self.rows_outside[..., None],
            _tail(reach * np.sin(_ANGLES[1:])),
        )
        return np.asarray((inside - outside).min(axis=-1))

    def upper_end(self, radius: ArrayLike) -> Floats:
        return -Split(self.hits_outside, self.rows_outside, self.hits, self.rows).lower_end(radius)

    def estimate(self, radius: ArrayLike) -> Floats:
        """Close to `lower_end` and much cheaper. It orders the work, and proves nothing."""
        padding = np.square(radius) / 4
        rows, rows_outside = self.rows + 2 * padding, self.rows_outside + 2 * padding
        rate, other = (self.hits + padding) / rows, (self.hits_outside + padding) / rows_outside
        spread = np.sqrt(rate * (1 - rate) / rows + other * (1 - other) / rows_outside)
        return np.asarray(rate - other - np.asarray(radius) * spread)

    def may_exceed(self, threshold: float, radius: ArrayLike) -> Flags:
        """False only where `lower_end` is at most `threshold`, which is not negative."""
        rate, other = self.hits / self.rows, self.hits_outside / self.rows_outside
        excess = np.maximum(rate - other - threshold, 0)
        # Any pair of rates with the threshold's gap will do. The likeliest one is the tightest,
        # and it shares the excess between the sides about as their variances do.
        pooled = rate - excess * self.rows_outside / (self.rows + self.rows_outside)
        variance = np.abs(pooled * (1 - pooled)) / self.rows + TIE**2
        variance_outside = np.abs((pooled - threshold) * (1 - pooled + threshold))
        moved = excess * variance / (variance + variance_outside / self.rows_outside + TIE**2)
        deviance = 2 * (
            self.rows * _divergence(rate, rate - moved)
            + self.rows_outside * _divergence(other, other + (excess - moved))
        )
        return np.asarray((excess > 0) & (deviance >= np.square(radius) - 1e-6))


def unseen_gap(totals: Floats, least_rows: int, radius: float) -> float:
    """About the largest true gap that a subgroup can have while its interval still includes 0.

    For subgroups that hold, and leave out, at least `least_rows` rows. It is the upper end for
    the most extreme counts that escape notice, over a range of sizes and both directions.
    """
    sizes = np.geomspace(least_rows, max(totals.sum() // 2, least_rows), 8).round()
    largest = 0.0
    for ends in (totals, totals[::-1]):
        hits = _hits_to_be_noticed(sizes, ends, radius)
        largest = max(largest, float(Split.of(hits, sizes - hits, ends).upper_end(radius).max()))
    return largest


def _hits_to_be_noticed(sizes: Floats, totals: Floats, radius: float) -> Floats:
    """For each size, about the fewest hits with a lower end above 0; or else the most possible."""
    low, most = np.maximum(sizes - totals[1], 0), np.minimum(sizes, totals[0])
    high = most
    while (low < high).any():
        middle = (low + high) // 2
        possible = Split.of(middle, sizes - middle, totals).may_exceed(0, radius)
        high = np.where(possible, middle, high)
        low = np.where(possible, low, np.minimum(middle + 1, high))
    step = np.ceil(np.sqrt(high) / 16)
    while True:
        high = np.minimum(high + step, most)
        short = (high < most) & (Split.of(high, sizes - high, totals).lower_end(radius) <= TIE)
        if not short.any():
            return np.asarray(high)
        step = np.maximum(step, 1) * short


def _tail(scores: Floats) -> Floats:
    risk = ndtr(-scores)
    return np.where(risk < _LEAST_RISK, 0.0, risk)


def _divergence(seen: Floats, true: Floats) -> Floats:
    return np.asarray(rel_entr(seen, true) + rel_entr(1 - seen, 1 - true))
