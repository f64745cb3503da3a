"""Searching the allowed inputs for a place where the vote can be turned.

Claim: if `weak_spots` yields nothing, the vote holds at every allowed input and every scale.

Why: subtracting the same amount from all distances keeps their order, so we subtract the distance
to a reference point near the K-th neighbor. In each feature, |x - t|^p - |x - r|^p is monotone in
x for p = 1 and p = 2, so its range over a box is attained at the ends. A box is dropped only when
`Adversary.advantage` is negative on those ranges, widened by rounding error. Otherwise it is split
or reported.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np

from evenhand.ir.schema import Floats, Integers
from evenhand.support.clock import Deadline
from evenhand.verifiers.neighbors.inputs import Variant
from evenhand.verifiers.neighbors.scales import Scales
from evenhand.verifiers.neighbors.space import Space, distances
from evenhand.verifiers.neighbors.votes import Adversary

MOST_SPLITS = 300
_POSITION, _WEIGHT = 0, 1


@dataclass(frozen=True, eq=False)
class Region:
    """A box of positions and weights for the loose features, and the rows that may vote in it."""

    variant: Variant
    loose: Integers
    power: int
    box: Floats
    """By end (low, high), then position or weight, then loose feature."""
    rank: int
    """About where the neighbors end."""
    rows: Integers
    coordinates: Floats
    settled: Floats
    """The part of each row's distance that the other features contribute."""
    rounding: Floats

    @cached_property
    def _gaps(self) -> Floats:
        """Each row's term minus the reference point's, at both ends of each loose feature."""
        middle = self.box.mean(axis=0)
        terms = np.abs(self.coordinates - middle[_POSITION]) ** self.power
        ranks = [max(self.rank - 3, 0), min(self.rank + 2, len(self.rows) - 1)]
        around = np.argpartition(self.settled + terms @ middle[_WEIGHT], ranks)
        nearby = np.sort(self.coordinates[around[ranks[0] : ranks[1] + 1]], axis=0)
        ends = self.box[:, _POSITION, None]
        reference = np.abs(ends - nearby[len(nearby) // 2]) ** self.power
        return np.asarray(np.abs(ends - self.coordinates) ** self.power - reference)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        low, high = self.settled - self.rounding, self.settled + self.rounding
        if not len(self.loose):
            return low, high
        least, most = np.minimum(*self._gaps), np.maximum(*self._gaps)
        light, heavy = self.box[:, _WEIGHT]
        low += np.minimum(least * light, least * heavy).sum(axis=1)
        high += np.maximum(most * light, most * heavy).sum(axis=1)
        return low, high

    def among_nearest(self, reach: int) -> "Region":
        """Without the rows that surely have `reach` others before them."""
        if reach >= len(self.rows):
            return self
        low, high = self.bounds
        near = np.flatnonzero(low <= np.partition(high, reach - 1)[reach - 1])
        return replace(
            self,
            rows=self.rows[near],
            coordinates=self.coordinates[near],
            settled=self.settled[near],
            rounding=self.rounding[near],
        )

    def undecided(self, reach: int) -> Integers:
        """The rows that may have `reach` others before them."""
        low, high = self.bounds
        if not 0 < reach < len(low):
            return np.arange(len(low))
        return np.flatnonzero(high >= np.partition(low, reach - 1)[reach - 1])

    def halves(self, undecided: Integers) -> list["Region"]:
        """Split along what blurs the undecided rows most; nothing if only rounding does."""
        if not len(self.loose):
            return []
        gaps = self._gaps[:, undecided]
        light, heavy = self.box[:, _WEIGHT]
        blur = np.array([np.abs(gaps[1] - gaps[0]) * heavy, np.abs(gaps[0]) * (heavy - light)])
        blur = blur.sum(axis=1)
        if blur.max() <= self.rounding[undecided].sum():
            return []
        kind, feature = np.unravel_index(blur.argmax(), blur.shape)
        lower, upper = self.box.copy(), self.box.copy()
        lower[1, kind, feature] = upper[0, kind, feature] = self.box[:, kind, feature].mean()
        return [replace(self, box=lower), replace(self, box=upper)]

    def probes(self, undecided: Integers, hostile: Floats) -> Iterator["Region"]:
        """The center, and the corner that lies toward the undecided rows of other classes."""
        if not len(self.loose):
            yield self
            return
        middle = self.box.mean(axis=0)
        yield replace(self, box=np.array([middle, middle]))
        nearing = (self._gaps[0] - self._gaps[1])[undecided]
        corner = middle.copy()
        pull = (hostile - hostile.mean()) @ nearing
        corner[_POSITION] = np.where(pull > 0, *self.box[::-1, _POSITION])
        yield replace(self, box=np.array([corner, corner]))

    @property
    def center(self) -> Floats:
        point: Floats = self.variant.corners[0].copy()
        point[self.loose] = self.box[:, _POSITION].mean(axis=0)
        return point


class RegionBuilder:
    """Makes the region of each variant."""

    def __init__(self, space: Space, scales: Scales, moving: Sequence[int]) -> None:
        self.space, self.scales = space, scales
        is_loose = (scales.weights != 1).any(axis=0)
        is_loose[list(moving)] = True
        self._loose, self._firm = np.flatnonzero(is_loose), np.flatnonzero(~is_loose)
        self._loose_points = space.points[:, self._loose]
        self._firm_points = (
            space.points.take(self._firm, axis=1) if is_loose.any() else space.points
        )

    def region(self, variant: Variant, removals: int) -> Region:
        recipe, weights = self.space.recipe, self.scales.weights
        ends = np.sort(variant.corners[:, self._loose], axis=0)
        firm = variant.corners[:1, self._firm]
        settled = distances(firm, self._firm_points, recipe.power)[0]
        farthest = np.maximum(ends[1] - self._loose_points, self._loose_points - ends[0])
        longest = settled + farthest**recipe.power @ weights[1, self._loose]
        size = np.abs(variant.corners).max(axis=0) + self.scales.drift
        return Region(
            variant,
            self._loose,
            recipe.power,
            np.stack([ends, weights[:, self._loose]], axis=1),
            sorted(recipe.ks)[len(recipe.ks) // 2],
            np.arange(len(settled)),
            self._loose_points,
            settled,
            self.space.rounding(size**recipe.power @ self.scales.heaviest, longest),
        ).among_nearest(max(recipe.ks) + removals)


@dataclass(frozen=True, eq=False)
class WeakSpot:
    """An input at which the vote may be turned, or else at which the search gave up."""

    region: Region
    advantage: Floats
    """For each class, the votes it has to spare."""
    is_exact: bool = True


@dataclass(frozen=True, eq=False)
class VoteBound:
    """One predicted class against one adversary."""

    adversary: Adversary
    labels: Integers
    prediction: int

    def advantage(self, region: Region, ks: Sequence[int]) -> Floats:
        return self.adversary.advantage(
            region.rows, region.bounds, self.labels, self.prediction, np.array(ks)
        )

    def weak_spots(
        self, regions: Sequence[Region], k: int, deadline: Deadline
    ) -> Iterator[WeakSpot]:
        """The most promising boxes come first."""
        queue: list[tuple[float, int, Region, Floats]] = []
        order, splits, seen = count(), 0, set()

        def consider(region: Region) -> None:
            advantage = self.advantage(region, [k])[0]
            if advantage.max() >= 0:
                heapq.heappush(queue, (-advantage.max(), next(order), region, advantage))

        for region in regions:
            consider(region if region.rank == k else replace(region, rank=k))
        while queue:
            *_, region, advantage = heapq.heappop(queue)
            if not len(region.loose):
                yield WeakSpot(region, advantage)
                continue
            region = region.among_nearest(k + self.adversary.removals)
            undecided = region.undecided(k - self.adversary.additions)
            hostile = (self.labels[region.rows[undecided]] != self.prediction).astype(float)
            for probe in region.probes(undecided, hostile):
                if (place := (id(probe.variant), probe.box.tobytes())) not in seen:
                    seen.add(place)
                    if (exact := self.advantage(probe, [k])[0]).max() >= 0:
                        yield WeakSpot(probe, exact)
            splits += 1
            if splits > MOST_SPLITS + len(regions) or deadline.passed:
                yield WeakSpot(region, advantage, is_exact=False)
                return
            if not (halves := region.halves(undecided)):
                yield WeakSpot(region, advantage)
            for half in halves:
                consider(half)
