"""Claim: given the weights, a weighted share's expectation lies below each upper limit, and above
each lower one, except with the stated risk. Each row may have a chance of its own.

Let rows of weight w be hits independently, with chances p. By Jensen's inequality, a row has at
most the moment generating function of w / L rows of any weight L above w. So rows are summed up
by levels L. Chernoff's bound at a slope t, with a Lagrange multiplier v for the mean, then gives

    mean >= (log risk + t * hits - sum of max over p of [log(1 + p (e^(t L) - 1)) - v L p]) / v

for every positive t and v at once. The search for good ones affects only the width. By convexity,
the same holds for units with any values from 0 to 1.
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
        lowers, misses = (
            ChernoffBound.near(np.array([risk]), own[uneven], masses[uneven]).limits(risk)
            for own in (rates, 1 - rates)
        )
        for at, lower, upper in zip(uneven, lowers, 1 - misses, strict=True):
            found[at] = Bounds.probability(lower, upper)
    return found


def effective_rows(masses: Floats) -> Floats:
    """Kish's effective sample size, for each row of masses by level."""
    return np.asarray(masses.sum(axis=1) ** 2 / (masses @ _LEVELS).clip(np.finfo(float).tiny))


@dataclass(frozen=True, eq=False)
class ChernoffBound:
    """Lines in the true mean, each above the log of the chance of so high an observed rate.

    Both arrays have shape (rates, lines).
    """

    intercepts: Floats
    gradients: Floats

    @classmethod
    def near(cls, risks: Floats, rates: Floats, masses: Floats) -> "ChernoffBound":
        """Lines that are tight at these risks. `masses` has a row of levels for each rate."""
        used = masses.any(axis=0)
        heaviest = np.where(masses > 0, _LEVELS, 0).max(axis=1, keepdims=True)
        # The axes are rates, lines and levels, and each rate's heaviest level is scaled to 1.
        levels = np.minimum(_LEVELS[used] / heaviest, 1)[:, None]
        masses, rates = (masses[:, used] / heaviest)[:, None], rates[:, None]
        rows, total = masses / levels, masses.sum(axis=2)
        variance = (masses * levels).sum(axis=2) * np.maximum(rates * (1 - rates), 1e-3 / total)
        logs, factors = np.repeat(np.log(risks), len(_SLOPES)), np.tile(_SLOPES, len(risks))
        slope = factors * np.minimum(np.sqrt(-2 * logs / variance), _STEEPEST / _SLOPES[-1])
        gain, observed = np.expm1(slope[..., None] * levels), slope * rates * total
        low, high = np.log(-np.expm1(-slope)), np.log(np.expm1(slope))
        for _ in range(_HALVINGS):
            price = np.exp(middle := (low + high) / 2)
            chances = (1 / (price[..., None] * levels) - 1 / gain).clip(0, 1)
            growth = (rows * np.log1p(chances * gain)).sum(axis=2)
            low, high = np.where(growth > observed + logs, (middle, high), (low, middle))
        mean = (masses * chances).sum(axis=2) - _MARGIN * total
        return cls(growth - observed - price * mean, price * total)

    def limits(self, risk: float) -> Floats:
        """A lower confidence limit on each mean."""
        limits: Floats = np.fmax.reduce((np.log(risk) - self.intercepts) / self.gradients, axis=1)
        return np.fmax(limits, 0)

    def p_values(self, means: Floats) -> Floats:
        """`means` has a row of true means for each rate."""
        lines = self.intercepts[:, None] + self.gradients[:, None] * means[..., None]
        return np.asarray(np.exp(np.fmin(lines, 0).min(axis=2)))
