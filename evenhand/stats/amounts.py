"""Claim: the limits on gaps between groups' amounts fail with at most the stated risks, at every
sample size. Each group is a weighted mean over independent units, which are rows or clusters.

- Over all cut-offs, the widest true gap is that of one fixed cut-off and pair. So its upper limit
  needs only Hoeffding's inequality there, with no correction.
- Its lower limit needs bands around whole curves: that of Dvoretzky, Kiefer and Wolfowitz (Massart,
  1990) for plain rows, or else Hoeffding's at m true quantiles, between which a curve moves 1 / m.
- Means of bounded amounts get the better of Hoeffding's limit and the empirical Bernstein one
  (Maurer and Pontil, 2009, theorem 11). Unbounded means have none (Bahadur and Savage, 1956).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.ir.schema import Floats, Integers

_QUANTILES = 20
"""For each root of the effective number of units."""


@dataclass(frozen=True, eq=False)
class AmountSample:
    """One group's amounts, from the highest down."""

    values: Floats
    weights: Floats
    """They add up to 1."""
    units: Integers
    """Each row's independent unit, from 0."""
    is_plain: bool
    """Whether the rows are independent draws from one distribution, and weigh the same."""

    @classmethod
    def of(
        cls, values: Floats, weights: Floats | None, clusters: Integers | None
    ) -> "AmountSample":
        order, is_plain = np.argsort(-values), weights is None and clusters is None
        own = np.ones(len(values)) if weights is None else weights[order]
        units = order if clusters is None else np.unique(clusters[order], return_inverse=True)[1]
        return cls(values[order], own / own.sum(), units, is_plain)

    @cached_property
    def spread(self) -> float:
        """One over the root of the effective number of units."""
        return float(np.linalg.norm(np.bincount(self.units, self.weights)))

    @property
    def mean(self) -> float:
        return float(self.weights @ self.values)

    def share_above(self, cut: float) -> float:
        return min(float(self.weights[self.values > cut].sum()), 1.0)

    def band(self, risk: float) -> float:
        """How far the share above any cut-off may lie from the true one, on either side."""
        if self.is_plain:
            return self.spread * math.sqrt(math.log(2 / risk) / 2)
        points = math.ceil(_QUANTILES / self.spread)
        return self.spread * math.sqrt(math.log(2 * points / risk) / 2) + 1 / points

    def mean_limits(self, low: float, high: float, risk: float) -> tuple[float, float]:
        """Each fails with at most this risk, if no amount can lie outside `low` to `high`."""
        reach = self.spread * math.sqrt(math.log(2 / risk) / 2)
        masses = np.bincount(self.units, self.weights)
        if (count := len(masses)) > 1:
            sums = np.bincount(self.units, self.weights * (self.values - low) / (high - low))
            surprise = math.log(4 / risk)
            drift = 7 * masses.max() * count * surprise / (3 * (count - 1))
            reach = min(reach, math.sqrt(2 * count * sums.var(ddof=1) * surprise) + drift)
        reach *= high - low
        return max(self.mean - reach, low), min(self.mean + reach, high)


def shortfalls(samples: Sequence[AmountSample], handicaps: Floats) -> tuple[Floats, Floats]:
    """For each group, the most by which its share above a cut-off falls short of another's, less
    that one's handicap; and the highest amount that this cut-off leaves below it."""
    negated = -np.concatenate([each.values for each in samples])
    order = np.argsort(negated, kind="stable")
    reached = [each.weights.cumsum() - own for each, own in zip(samples, handicaps, strict=True)]
    best = np.r_[-np.inf, np.maximum.accumulate(np.concatenate(reached)[order])]
    negated, found = negated[order], []
    for each in samples:  # A group is furthest behind just above one of its own amounts.
        own = np.r_[0, each.weights.cumsum()][np.searchsorted(-each.values, -each.values)]
        gaps = best[np.searchsorted(negated, -each.values)] - own
        found.append((max(gaps.max(), 0), each.values[gaps.argmax()]))
    widest, cuts = np.array(found).T
    return widest, cuts


def gap_reach(samples: Sequence[AmountSample], risk: float, *, are_independent: bool) -> Floats:
    """For each group, how far its true shortfall may lie above the observed one."""
    spreads = np.array([each.spread for each in samples])
    others = greatest_of_the_others(spreads)
    joint = np.hypot(spreads, others) if are_independent else spreads + others
    return np.asarray(joint * math.sqrt(math.log(1 / risk) / 2))


def greatest_of_the_others(values: Floats) -> Floats:
    second, first = np.sort(values)[-2:]
    return np.asarray(np.where(values == first, second, first))
