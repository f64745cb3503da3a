"""Claim: given the weights, a weighted share's expectation lies below each upper limit, and above
each lower one, except with the stated risk. Each row may have a chance of its own.

Let rows of weight w be hits independently, with chances p. By Jensen's inequality, a row has at
most the moment generating function of w / L rows of any weight L above w. So rows are summed up
by levels L. Chernoff's bound at a slope t, with a Lagrange multiplier v for the mean, then gives

    mean >= (log risk + t * hits - sum of max over p of [log(1 + p (e^(t L) - 1)) - v L p]) / v

for every positive t and v at once. The search for good ones affects only the width.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import Bounds
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.stats.intervals import intervals

MOST_UNITS = 2**52
"""Sums of weights up to twice this are exact in floats."""

_LEVELS = 2 ** (np.arange(4 * 53 + 1) / 4)
_SLOPES = 1.6 ** np.arange(-3, 3)
_STEEPEST = 50.0
_HALVINGS = 26
_MARGIN = 1e-9


@dataclass(frozen=True, eq=False)
class Weighed:
    """The weight of some rows, and of the hits among them."""

    hits: Fraction
    total: Fraction
    by_level: Floats
    """The units of weight in the rows at each level."""
    sizes: frozenset[int]
    """The least and the greatest positive weight, in units."""

    @property
    def share(self) -> Fraction | None:
        return self.hits / self.total if self.total else None

    def __add__(self, other: "Weighed") -> "Weighed":
        return Weighed(
            self.hits + other.hits,
            self.total + other.total,
            self.by_level + other.by_level,
            self.sizes | other.sizes,
        )

    def repeated(self, times: float) -> "Weighed":
        """The same share, on that many times the rows."""
        return replace(self, by_level=self.by_level * times)


@dataclass(frozen=True, eq=False)
class Weights:
    """A column of row weights, as whole multiples of one unit."""

    column: str
    units: Integers
    unit: Fraction

    def weigh(self, rows: Integers, hits: Flags) -> Weighed:
        """`hits` has a flag for each of `rows`."""
        units = self.units[rows]
        positive = units[units > 0]
        return Weighed(
            int(units[hits].sum()) * self.unit,
            int(units.sum()) * self.unit,
            np.bincount(np.searchsorted(_LEVELS, positive), positive, len(_LEVELS)).astype(float),
            frozenset((int(positive.min()), int(positive.max())) if len(positive) else ()),
        )


def weighted_intervals(shares: Sequence[Weighed], confidence: float, family: int) -> list[Bounds]:
    """As `intervals`, which it equals for rows that all weigh the same."""
    rates = np.array([float(each.share or 0) for each in shares])
    masses = np.array([each.by_level for each in shares])
    rows = masses.sum(axis=1) / [max(each.sizes, default=1) for each in shares]
    found = intervals(np.round(rates * rows, 6), np.round(rows, 6), confidence, family)
    if uneven := [at for at, each in enumerate(shares) if len(each.sizes) > 1]:
        risk = (1 - confidence) / (2 * family)
        lowers = _lower_limit(rates[uneven], masses[uneven], risk)
        uppers = 1 - _lower_limit(1 - rates[uneven], masses[uneven], risk)
        for at, lower, upper in zip(uneven, lowers, uppers, strict=True):
            found[at] = Bounds.probability(lower, upper)
    return found


def _lower_limit(rates: Floats, masses: Floats, risk: float) -> Floats:
    """`masses` has a row for each rate. It is scaled so that its heaviest level is 1."""
    used = masses.any(axis=0)
    heaviest = np.where(masses > 0, _LEVELS, 0).max(axis=1, keepdims=True)
    levels, masses = np.minimum(_LEVELS[used] / heaviest, 1), masses[:, used] / heaviest
    rows, total = masses / levels, masses.sum(axis=1)
    variance = (masses * levels).sum(axis=1) * np.maximum(rates * (1 - rates), 1e-3 / total)
    best = np.zeros(len(rates))
    for factor in _SLOPES:
        slope = factor * np.minimum(np.sqrt(-2 * np.log(risk) / variance), _STEEPEST / _SLOPES[-1])
        gain, target = np.expm1(slope[:, None] * levels), slope * rates * total + np.log(risk)
        low, high = np.log(-np.expm1(-slope)), np.log(np.expm1(slope))
        for _ in range(_HALVINGS):
            price = np.exp(middle := (low + high) / 2)
            chances = (1 / (price[:, None] * levels) - 1 / gain).clip(0, 1)
            growth = (rows * np.log1p(chances * gain)).sum(axis=1)
            low, high = np.where(growth > target, (middle, high), (low, middle))
        mean = (target - growth) / price + (masses * chances).sum(axis=1)
        best = np.fmax(best, mean / total - _MARGIN)
    return best
