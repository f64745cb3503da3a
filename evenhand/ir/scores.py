"""Thresholds on scores that are not sums over columns: sums of trees, and ReLU networks.

Like `PBConstraint`, each brackets a floating-point computation: it surely holds for some outcomes,
and possibly for a few more.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.events import LEAF, Branches, PBConstraint, Tree
from evenhand.ir.leaf_masks import LeafMasks
from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Flags, Floats, Integers

_WALKS_IN_CACHE = 2**16
_FEWEST_FOR_MASKS = 200
_UNITS_IN_A_BATCH = 2**20


@dataclass(frozen=True, eq=False)
class TreeSum(Branches):
    """The leaves that are reached, one in each tree, sum to `bound` or more.

    It surely holds by the `low` values, and possibly by the `high` ones. Both run over all nodes,
    and are 0 at a test. No sum of their magnitudes, one from each tree, reaches 2**53.
    """

    roots: Integers
    low: Integers
    high: Integers
    bound: int

    @property
    def is_exact(self) -> bool:
        return np.array_equal(self.low, self.high)

    @property
    def cost(self) -> float:
        """Of `holds` for one assignment, in units of about a nanosecond."""
        return 30 * len(self.roots) * math.log2(1 + len(self.test) / len(self.roots)) + 300

    def totals(self, outcomes: Assignments, count: int) -> tuple[Integers, Integers]:
        """The sums of the low values, and of the high ones."""
        batch = max(_WALKS_IN_CACHE // len(self.roots), 256)
        if count >= _FEWEST_FOR_MASKS and (masks := self.masks):
            ends = self.low[masks.leaves].ravel(), self.high[masks.leaves].ravel()
            sums = np.empty((2, count), dtype=np.int64)
            for start in range(0, count, batch):
                leaves = masks.reached(outcomes, rows := slice(start, min(start + batch, count)))
                sums[:, rows] = [values.take(leaves).sum(axis=1) for values in ends]
            return sums[0], sums[1]
        return self._walked_totals(outcomes, count, batch)

    @cached_property
    def masks(self) -> LeafMasks | None:
        return LeafMasks.of(self, self.roots)

    def _walked_totals(
        self, outcomes: Assignments, count: int, batch: int
    ) -> tuple[Integers, Integers]:
        sums = np.zeros((2, count))
        for start in range(0, count, batch):
            size = min(batch, count - start)
            part = {key: outcomes[key][start : start + size] for key in self.keys}
            for going, nodes in self.walk(part, size, self.roots):
                arrived = np.flatnonzero(self.test[nodes] == LEAF)
                for own, values in zip(sums, (self.low, self.high), strict=True):
                    reached = np.bincount(going[arrived], values[nodes[arrived]], size)
                    own[start : start + size] += reached
        return sums[0].astype(np.int64), sums[1].astype(np.int64)

    def holds(self, outcomes: Assignments, count: int) -> tuple[Flags, Flags]:
        """Where it surely holds, and where it possibly does."""
        low, high = self.totals(outcomes, count)
        return low >= self.bound, high >= self.bound

    def negated(self) -> "TreeSum":
        return replace(self, low=-self.high, high=-self.low, bound=1 - self.bound)


@dataclass(frozen=True, eq=False)
class Staircase:
    """Bounds on a function of a whole number that never falls."""

    points: Integers
    """In order. The first and the last enclose every number that it is given."""
    low: Integers
    """At each point, and so from there on."""
    high: Integers
    """At each point, and so up to there."""

    def at_least(self, totals: NDArray[Any]) -> Integers:
        return self.low[np.maximum(np.searchsorted(self.points, totals, "right") - 1, 0)]

    def at_most(self, totals: NDArray[Any]) -> Integers:
        return self.high.take(np.searchsorted(self.points, totals), mode="clip")

    def mirrored(self) -> "Staircase":
        """The negative of the function, of the negative of the number."""
        return Staircase(-self.points[::-1], -self.high[::-1], -self.low[::-1])


@dataclass(frozen=True, eq=False)
class LinkedSum(TreeSum):
    """Runs of trees are summed apart. Each sum goes through a link, and those add up to `needed`.

    As a plain `TreeSum` it possibly holds everywhere and surely nowhere. So whatever does not know
    of links stays right, and decides nothing.
    """

    leaves: tuple[Integers, Integers]
    """The low values that are summed, and the high ones."""
    firsts: Integers
    """The first tree of each run."""
    links: Sequence[Staircase]
    needed: int

    @cached_property
    def unlinked(self) -> TreeSum:
        """The same trees with the values that are summed. Its bound means nothing."""
        return TreeSum(self.events, self.test, self.yes, self.no, self.roots, *self.leaves, 0)

    @cached_property
    def runs(self) -> list[TreeSum]:
        return [replace(self.unlinked, roots=own) for own in np.split(self.roots, self.firsts[1:])]

    def decided(self, least: Iterable[Any], most: Iterable[Any]) -> tuple[Flags, Flags]:
        """From bounds on each run's sum: where it surely holds, and where it possibly does."""
        low = sum(link.at_least(own) for link, own in zip(self.links, least, strict=True))
        high = sum(link.at_most(own) for link, own in zip(self.links, most, strict=True))
        return np.asarray(low >= self.needed), np.asarray(high >= self.needed)

    def holds(self, outcomes: Assignments, count: int) -> tuple[Flags, Flags]:
        return self.decided(*zip(*(run.totals(outcomes, count) for run in self.runs), strict=True))

    def negated(self) -> "LinkedSum":
        return replace(
            self,
            leaves=(-self.leaves[1], -self.leaves[0]),
            links=[link.mirrored() for link in self.links],
            needed=1 - self.needed,
        )


def joined(sums: Sequence[TreeSum]) -> TreeSum:
    """All their trees in one sum, which must reach the total of their bounds."""
    starts = np.cumsum([0, *(len(each.test) for each in sums[:-1])])
    events = {event: 0 for each in sums for event in each.events}
    events = {event: number for number, event in enumerate(events)}
    placed = list(zip(sums, starts, strict=True))
    numbers = [np.array([*map(events.__getitem__, each.events), LEAF])[each.test] for each in sums]
    return TreeSum(
        list(events),
        np.concatenate(numbers),
        np.concatenate([each.yes + start for each, start in placed]),
        np.concatenate([each.no + start for each, start in placed]),
        np.concatenate([each.roots + start for each, start in placed]),
        np.concatenate([each.low for each in sums]),
        np.concatenate([each.high for each in sums]),
        sum(each.bound for each in sums),
    )


def counting(trees: Sequence[Tree]) -> TreeSum:
    """The sum that counts the trees that accept, and holds if all of them do."""
    roots = np.cumsum([0, *(len(tree.test) for tree in trees[:-1])])
    firsts = np.cumsum([0, *(len(tree.events) for tree in trees[:-1])])
    placed = list(zip(trees, roots, firsts, strict=True))
    test = np.concatenate(
        [np.where(t.test == LEAF, LEAF, t.test + first) for t, _, first in placed]
    )
    votes = (np.concatenate([tree.accepts for tree in trees]) & (test == LEAF)).astype(np.int64)
    return TreeSum(
        [event for tree in trees for event in tree.events],
        test,
        np.concatenate([tree.yes + root for tree, root, _ in placed]),
        np.concatenate([tree.no + root for tree, root, _ in placed]),
        roots,
        votes,
        votes,
        len(trees),
    )


@dataclass(frozen=True, eq=False)
class ReluNetwork:
    """The one output of a network is positive. Every layer but the last ends in a ReLU."""

    inputs: Mapping[Key, Floats]
    """A row for each outcome, with its features. Side by side, they enter the first layer."""
    weights: Sequence[Floats]
    """For each layer, a row for each of its inputs and a column for each of its units."""
    biases: Sequence[Floats]
    error: float
    """Bounds how far the model's arithmetic, and that of `output`, lie from the real output."""

    @property
    def keys(self) -> list[Key]:
        return list(self.inputs)

    @property
    def weighed_keys(self) -> list[Key]:
        starts = np.cumsum([table.shape[1] for table in self.inputs.values()])
        blocks = np.split(self.weights[0], starts[:-1])
        return [key for key, weights in zip(self.inputs, blocks, strict=True) if weights.any()]

    @property
    def cost(self) -> float:
        return sum(weights.size / 8 + 3 * weights.shape[1] for weights in self.weights) + 300

    def output(self, outcomes: Assignments, count: int) -> Floats:
        outputs = np.empty(count)
        batch = max(_UNITS_IN_A_BATCH // max(max(each.shape) for each in self.weights), 1)
        for start in range(0, count, batch):
            part = slice(start, start + batch)
            units = np.hstack([table[outcomes[key][part]] for key, table in self.inputs.items()])
            for depth, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
                units = (np.maximum(units, 0) if depth else units) @ weights + bias
            outputs[part] = units[:, 0]
        return outputs

    def holds(self, outcomes: Assignments, count: int) -> tuple[Flags, Flags]:
        """Where it surely holds, and where it possibly does."""
        output = self.output(outcomes, count)
        return output > 2 * self.error, output >= -2 * self.error

    def negated(self) -> "ReluNetwork":
        return replace(
            self,
            weights=(*self.weights[:-1], -self.weights[-1]),
            biases=(*self.biases[:-1], -self.biases[-1]),
        )


Score = TreeSum | ReluNetwork
Threshold = PBConstraint | Score


def used_keys(parts: Iterable[Threshold]) -> set[Key]:
    """The variables that the parts test or weigh, less those that a network multiplies by zero."""
    return {
        key
        for part in parts
        for key in (part.weighed_keys if isinstance(part, ReluNetwork) else part.keys)
    }


def change_points(parts: Iterable[Tree | Threshold], sizes: Mapping[Key, int]) -> dict[Key, Flags]:
    """For each key of `sizes`: flags for outcome 0, and each that a part may tell from the last."""
    starts = {key: np.arange(size) == 0 for key, size in sizes.items()}
    for part in parts:
        if isinstance(part, Branches):
            for event in part.events:
                if event.key in starts:
                    starts[event.key][list(event.edges)] = True
        else:
            for key in used_keys([part]) & starts.keys():
                starts[key][:] = True
    return starts


def all_hold(
    thresholds: Sequence[Threshold], outcomes: Assignments, count: int
) -> tuple[Flags, Flags]:
    """Where all the thresholds surely hold, and where they possibly do."""
    both = np.ones((2, count), dtype=bool)
    for threshold in thresholds:
        both &= threshold.holds(outcomes, count)
    return both[0], both[1]
