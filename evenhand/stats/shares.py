"""Shares estimated from independent units, with their one-sided p-values and limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from evenhand.ir.schema import Flags, Floats
from evenhand.stats.intervals import lower_limit
from evenhand.stats.weights import ChernoffBound, Weighed, effective_rows

# The Chernoff bound is made tight at these powers of a risk, which are evenly spaced normal scores.
_POWERS = np.linspace(0.25, 1, 5) ** 2


@dataclass(frozen=True, eq=False)
class Shares:
    """k estimates, as arrays of shape (k,). One with no rows may be anything from 0 to 1."""

    hits: Floats
    rows: Floats
    """Where the units are weighted, their effective number, and `hits` is in proportion."""
    masses: Floats
    """(k, levels), as `Weighed.by_level`. All zero for a share that is binomial."""

    @classmethod
    def counted(cls, hits: ArrayLike, rows: ArrayLike) -> "Shares":
        own, sizes = np.broadcast_arrays(np.asarray(hits, float), np.asarray(rows, float))
        return cls(own, sizes, np.zeros((len(own), 0)))

    @classmethod
    def weighted(cls, shares: Sequence[Weighed]) -> "Shares":
        """Weighted rows that are hits or not. Those that all weigh the same are binomial."""
        means = np.array([float(each.share or 0) for each in shares])
        masses = np.array([each.by_level for each in shares])
        is_even = np.array([len(each.sizes) <= 1 for each in shares])
        counts = masses.sum(axis=1) / [max(each.sizes, default=1) for each in shares]
        rows = np.where(is_even, counts, effective_rows(masses))
        hits = np.where(is_even, np.round(means * rows, 6), means * rows)
        return cls(hits, np.where(is_even, np.round(rows, 6), rows), masses * ~is_even[:, None])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def means(self) -> Floats:
        return self.hits / np.where(self.rows > 0, self.rows, 1)

    @property
    def complement(self) -> "Shares":
        """The shares of misses, whose lower tails are the upper tails of these."""
        return replace(self, hits=self.rows - self.hits)

    def lower_limits(self, risk: float) -> Floats:
        """Each true share is below its limit with at most this risk."""
        return LowerTails(self, np.array([risk])).limits(risk)


class LowerTails:
    """The evidence that each true share is not far below its estimate."""

    def __init__(self, shares: Shares, risks: Floats) -> None:
        """Bounds for weighted shares hold at any risk, and are tightest near `risks`."""
        self._shares = shares
        self._is_weighted: Flags = np.asarray(shares.masses.any(axis=1))
        self._bound = None
        if (own := self._is_weighted).any():
            self._bound = ChernoffBound.near(risks, shares.means[own], shares.masses[own])

    @classmethod
    def down_to(cls, shares: Shares, risk: float) -> "LowerTails":
        return cls(shares, risk**_POWERS)

    def limits(self, risk: float) -> Floats:
        limits = lower_limit(self._shares.hits, self._shares.rows, risk)
        if self._bound:
            limits[self._is_weighted] = self._bound.limits(risk)
        return limits

    def p_values(self, truths: Floats) -> Floats:
        """At least the chance of so high an estimate, at each of these (k, n) true shares."""
        hits, rows = self._shares.hits[:, None], self._shares.rows[:, None]
        chances = np.where(
            hits > 0, betainc(np.where(hits > 0, hits, 1), rows - hits + 1, truths), 1
        )
        if self._bound:
            chances[self._is_weighted] = self._bound.p_values(truths[self._is_weighted])
        return np.fmin(chances, 1.0)
