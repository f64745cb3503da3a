"""Claim: given the weights, a weighted share's expectation lies below each upper limit, and above
each lower one, except with the stated risk. Each row may have a chance of its own.

Let rows of weight w be hits independently, with chances p. By Jensen's inequality, a row has at
most the moment generating function of w / L rows of any weight L above w. So rows are summed up
by levels L. Chernoff's bound at a slope t, with a Lagrange multiplier v for the mean, then gives

    mean >= (log risk + t * hits - sum of max over p of [log(1 + p (e^(t L) - 1)) - v L p]) / v

for every positive t and v at once. The search for good ones affects only the width. By convexity,
the same holds for units with any values from 0 to 1, such as clusters of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from evenhand.ir.bounds import Bounds
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.stats.intervals import intervals

MOST_UNITS = 2**52
"""Sums of weights up to twice this are exact in floats."""

_LEVELS = 2 ** (np.arange(4 * 53 + 1) / 4)
_HEAVIEST = 2.0**40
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
    """The least and the greatest positive weight, in units. A cluster's share can be a fraction,
    so clusters have 0 here too, and are never taken for binomial."""
    clusters: tuple[Integers, Floats] | None = None
    """Their numbers and weights, where those are the independent units in place of the rows."""

    @classmethod
    def counted(cls, hits: int, rows: int) -> "Weighed":
        by_level = _by_level(np.ones(1), np.array([rows]))
        return cls(Fraction(hits), Fraction(rows), by_level, frozenset([1] if rows else []))

    def in_clusters(self, numbers: Integers, weights: Floats) -> "Weighed":
        """The same share, of rows or parts of clusters with these numbers and weights in units."""
        distinct, positions = np.unique(numbers, return_inverse=True)
        masses = np.bincount(positions, weights).astype(float)
        sizes = frozenset((0, 1) if masses.any() else ())
        return Weighed(self.hits, self.total, _by_level(masses, masses), sizes, (distinct, masses))

    @property
    def share(self) -> Fraction | None:
        return self.hits / self.total if self.total else None

    def __add__(self, other: "Weighed") -> "Weighed":
        both = Weighed(
            self.hits + other.hits,
            self.total + other.total,
            self.by_level + other.by_level,
            self.sizes | other.sizes,
        )
        if not (self.clusters and other.clusters):
            return both
        numbers = np.concatenate([self.clusters[0], other.clusters[0]])
        weights = np.concatenate([self.clusters[1], other.clusters[1]])
        merged = both.in_clusters(numbers, weights)
        return merged.repeated(both.by_level.sum() / (weights.sum() or 1))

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
            _by_level(positive, positive),
            frozenset((int(positive.min()), int(positive.max())) if len(positive) else ()),
        )


@dataclass(frozen=True, eq=False)
class Clusters:
    """Rows that share a number may depend on each other in any way."""

    column: str
    numbers: Integers
    """For each row, from 0."""
    span_groups: bool
    """Whether two groups' rates may rest on one cluster, and so are not independent."""

    @cached_property
    def count(self) -> int:
        return int(self.numbers.max()) + 1


def mixture(
    parts: Sequence[Weighed], shares: Sequence[Fraction], unseen: int, total: Fraction
) -> Weighed:
    """The mean of the parts' rates at fixed `shares` that add up to 1, as rows that weigh `total`.

    A part with no rows has the rate `unseen`, which is 0 or 1.
    """
    pairs = list(zip(parts, shares, strict=True))
    rate = sum(share * (part.hits / part.total if part.total else unseen) for part, share in pairs)
    seen = [part for part in parts if part.total]
    if not seen:
        return Weighed.counted(0, 0)
    masses = np.array([part.by_level for part in seen])
    seen_shares = np.array([float(share) for part, share in pairs if part.total])
    factors = seen_shares / masses.sum(axis=1)
    mixed = Weighed(rate * total, total, masses[0], frozenset((0, 1)))
    if clusters := [part.clusters for part in seen if part.clusters]:
        scale = _HEAVIEST / seen_shares.sum()
        numbers = np.concatenate([own for own, _ in clusters])
        scaled = [own * f * scale for (_, own), f in zip(clusters, factors, strict=True)]
        mixed = mixed.in_clusters(numbers, np.concatenate(scaled))
    else:
        at, level = np.nonzero(masses)
        largest = np.array([max(part.sizes) for part in seen])
        weights = np.minimum(_LEVELS[level], largest[at]) * factors[at]
        scale = _HEAVIEST / weights.max()
        by_level = _by_level(weights / weights.max() * _HEAVIEST, masses[at, level] * factors[at])
        mixed = replace(mixed, by_level=by_level * scale)
        if len(seen) == len(parts) == 1:
            mixed = replace(mixed, by_level=masses[0], sizes=seen[0].sizes)
    if len(seen) < len(parts):  # Rows that are sure to be hits, or misses, may weigh anything.
        lightest = np.arange(len(_LEVELS)) == mixed.by_level.nonzero()[0][0]
        rest = float(sum(share for part, share in pairs if not part.total)) * scale
        mixed = replace(mixed, by_level=mixed.by_level + lightest * rest, clusters=None)
    return mixed


def _by_level(weights: ArrayLike, masses: ArrayLike) -> Floats:
    return np.bincount(np.searchsorted(_LEVELS, weights), masses, len(_LEVELS)).astype(float)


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
