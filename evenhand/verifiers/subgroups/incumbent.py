"""The best rule set so far, and the bounds that tell which others could still beat it."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from evenhand.ir.schema import Flags, Floats
from evenhand.verifiers.subgroups.gaps import TIE, Split, radius_for
from evenhand.verifiers.subgroups.space import RuleSet

SIDES = (0, 1)
"""Side 0 looks for a higher rate. Side 1 looks for a lower one, with hits and misses swapped."""

_LARGEST_BATCH = 512


def facing(side: int, counts: Floats) -> Floats:
    """Counts whose first axis is (hits, misses), as `side` sees them."""
    return counts[::-1] if side else counts


class Incumbent:
    """Keeps the rule set whose interval has the highest lower end, if that is above 0.

    Among equals the simpler rule set wins, and then the smaller subgroup.
    """

    def __init__(self, totals: Floats, least_rows: int, risk: float | None) -> None:
        self.totals = totals
        self.least_rows = least_rows
        self.risk = risk
        self.rule_set: RuleSet | None = None
        self.side = 0
        self._rank = (2 * TIE, math.inf, math.inf)

    def radius(self, cost: ArrayLike) -> Floats:
        return np.zeros(np.shape(cost)) if self.risk is None else radius_for(self.risk, cost)

    def is_eligible(self, rows: Floats) -> Flags:
        return np.asarray((rows >= self.least_rows) & (rows < self.totals.sum()))

    def estimate(self, side: int, counts: Floats, cost: ArrayLike) -> Floats:
        """A guide to the lower end of each eligible subgroup, and -inf for the others."""
        eligible = self.is_eligible(counts[0] + counts[1])
        hits, misses = np.where(eligible, counts, 0.5)
        split = Split.of(hits, misses, facing(side, self.totals))
        return np.where(eligible, split.estimate(self.radius(cost)), -np.inf)

    def within_reach(self, side: int, hits: Floats, misses: ArrayLike, cost: ArrayLike) -> Flags:
        """Could a subgroup lead with at most `hits`, at least `misses` and at least `cost`?"""
        totals = facing(side, self.totals)
        # An eligible subgroup makes up its size with misses. One with every miss cannot lead.
        fewest = np.minimum(np.maximum(misses, self.least_rows - hits), totals[1] - 1)
        hits, threshold = np.maximum(hits, 0.5), self._rank[0] - TIE
        rows = hits + fewest
        result = hits / rows - (totals[0] - hits) / (totals.sum() - rows) > threshold
        if self.risk is not None and len(wide := np.flatnonzero(result)):
            costs = np.broadcast_to(cost, result.shape).flat[wide] if np.ndim(cost) else cost
            split = Split.of(hits.take(wide), fewest.take(wide), totals)
            result.flat[wide] = split.may_exceed(threshold, self.radius(costs))
        return np.asarray(result)

    def any_union_within_reach(
        self, side: int, cells: Floats, cost: ArrayLike, base: Floats | None = None
    ) -> Flags:
        """Could `base` with any union of the cells along the last axis lead?

        Taking cells in order of their rate traces the most hits for each number of misses. Giving
        each cell's hits before its misses makes corners that are at least as good as any union.
        """
        order = np.argsort(cells[1] / (cells[0] + cells[1] + TIE), axis=-1)
        order += np.arange(len(order))[:, None] * order.shape[1]  # Faster than take_along_axis.
        ranked = np.array([own.take(order) for own in cells])
        sums = ranked.cumsum(axis=-1)
        hits, misses = sums if base is None else sums + base[..., None]
        costs = np.asarray(cost)[..., None] if np.ndim(cost) else cost
        return np.asarray(self.within_reach(side, hits, misses - ranked[1], costs).any(axis=-1))

    def offer(
        self, side: int, counts: Floats, costs: Floats, rule_set_at: Callable[[int], RuleSet]
    ) -> None:
        """Consider rule sets with these counts, as `side` sees them, and these costs."""
        totals, (hits, misses) = facing(side, self.totals), counts
        waiting = np.flatnonzero(self.is_eligible(hits + misses))
        batch = 1
        while True:
            waiting = waiting[
                self.within_reach(side, hits[waiting], misses[waiting], costs[waiting])
            ]
            if not len(waiting):
                return
            promise = self.estimate(side, counts[:, waiting], costs[waiting])
            first = promise >= np.partition(promise, -min(batch, len(waiting)))[-batch:][0]
            tried, waiting = waiting[first], waiting[~first]
            split = Split.of(hits[tried], misses[tried], totals)
            ends = split.lower_end(self.radius(costs[tried])).round(9)
            keys = (ends, -costs[tried].round(9), -split.rows)
            best = np.lexsort((-tried, *keys[::-1]))[-1]
            rank = (float(keys[0][best]), float(keys[1][best]), float(keys[2][best]))
            if rank > self._rank:
                self._rank, self.side, self.rule_set = rank, side, rule_set_at(int(tried[best]))
            batch = min(8 * batch, _LARGEST_BATCH)
