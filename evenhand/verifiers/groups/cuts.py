"""Cut-offs that the rows choose: the best share of them, or those beyond their median."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.stats.quantiles import Ranking
from evenhand.verifiers.groups.results import Settings

RISK_OF_THE_CUT = 0.1
"""The part of the risk that goes to where the population's cut-off lies."""


@dataclass(frozen=True)
class TopShare:
    share: Fraction
    favored: int
    tied: int
    """The rows at a cut that falls among equal scores. They are all favored."""


@dataclass(frozen=True, eq=False)
class ChosenCut:
    share: Fraction
    ties_pass: bool
    """They do for a top share, and not at the median."""
    pools: Sequence[tuple[Integers, Ranking]]
    """The rows that compete with each other, and their order."""

    @classmethod
    def of(
        cls,
        merits: Floats,
        share: Fraction | None,
        pools: Sequence[Integers],
        weights: Integers | None,
    ) -> "ChosenCut":
        """High `merits` are good. No `share` is the median, and no `pools` is the whole table."""
        ranked = [
            (rows, Ranking.of(merits[rows], None if weights is None else weights[rows]))
            for rows in pools or [np.arange(len(merits))]
        ]
        return cls(share or Fraction(1, 2), share is not None, ranked)

    def top(self) -> tuple[Flags, TopShare]:
        """The best share of each pool, rounded up to whole rows."""
        cuts, tied = [ranking.top(self.share) for _, ranking in self.pools], 0
        for cut, (_, ranking) in zip(cuts, self.pools, strict=True):
            last = int((ranking.ranks == cut - 1).sum())
            is_over = ranking.passed[cut] > math.ceil(self.share * int(ranking.passed[-1]))
            tied += last * int(last > 1 and is_over)
        favored = self._passing(cuts)
        return favored, TopShare(self.share, int(favored.sum()), tied)

    def brackets(self, settings: Settings, most: int) -> list[tuple[Flags, Flags]]:
        """Up to `most` pairs of those who surely pass and those who possibly do, from few to many.

        In each pool, those who pass the population's cut-off lie between the two of some pair.
        """
        risk = RISK_OF_THE_CUT * float(settings.risk) / len(self.pools)
        possible = [
            ranking.possible_cuts(
                float(self.share),
                _independent_units(rows, settings),
                risk,
                ties_pass=self.ties_pass,
            )
            for rows, ranking in self.pools
        ]
        count = min(most, max(map(len, possible)))

        def runs(cuts: range) -> Iterator[tuple[int, int]]:
            for at in range(count):
                first, stop = (len(cuts) * own // count for own in (at, at + 1))
                yield cuts[first], cuts[max(stop - 1, first)]

        return [
            (self._passing([low for low, _ in own]), self._passing([high for _, high in own]))
            for own in zip(*map(runs, possible), strict=True)
        ]

    def _passing(self, cuts: Sequence[int]) -> Flags:
        flags = np.zeros(sum(len(rows) for rows, _ in self.pools), dtype=bool)
        for cut, (rows, ranking) in zip(cuts, self.pools, strict=True):
            flags[rows] = ranking.ranks < cut
        return flags


def _independent_units(rows: Integers, settings: Settings) -> Floats | None:
    """The weights of these rows, or of their clusters. None if they are plain, independent rows."""
    weights = None
    if settings.weights and (settings.weights.units[rows] != 1).any():
        weights = settings.weights.units[rows].astype(float)
    if not settings.clusters:
        return weights
    positions = np.unique(settings.clusters.numbers[rows], return_inverse=True)[1]
    return np.bincount(positions, weights).astype(float)
