"""What the searches for steps share: a model's range in a box, and the split that narrows it most.

A box has a bit mask of outcomes for each column.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.ir.events import LEAF, Event, PBConstraint
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags
from evenhand.ir.scores import TreeSum
from evenhand.proofs.records import NO_ORDER, Order, Record, Sum, runs_of

MaskBox = Mapping[Key, int]
Split = tuple[Key, int]
"""A column, and the mask of one side."""
Merits = dict[Split, float]
ShareOf = Callable[[Split], float]
"""About how much of the box lies on that side."""

MOST_VISITS = 60_000_000
"""Of nodes and weights, in the search for one proof. That is about a minute."""

_DEPTH_DISCOUNT = 0.3


def flags_of(mask: int, size: int) -> Flags:
    packed = np.frombuffer(mask.to_bytes(size // 8 + 1, "little"), dtype=np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").astype(bool)


def as_mask(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def event_mask(event: Event, size: int) -> int:
    return sum((1 << stop) - (1 << start) for start, stop in runs_of(event.edges, size))


def split_step(split: Split, side: int = 0) -> Record:
    """The step that splits the column of the first input (0) or of the second (1)."""
    key, mask = split
    size = mask.bit_length()
    runs = runs_of(Event.where(key, flags_of(mask, size)).edges, size)
    return {"column": str(key), "input": side, "in": runs}


class TreeRanges:
    """A sum of trees, bounded by each tree's least and greatest leaf that a box may reach."""

    def __init__(self, part: TreeSum, sizes: Mapping[Key, int], order: Order) -> None:
        splits = [(event.key, event_mask(event, sizes[event.key])) for event in part.events]
        self.bound, self.roots = part.bound, part.roots.tolist()
        self.splits = [None if test == LEAF else splits[test] for test in part.test.tolist()]
        self.yes, self.no = part.yes.tolist(), part.no.tolist()
        self.leaves = list(zip(part.low.tolist(), part.high.tolist(), strict=True))
        self._addends, self.visits = order.addends(part), 0

    def keeps(self, leaf: int, other: int) -> bool:
        """Whether a tree is known to add no less at the other leaf."""
        (a, b), (c, d) = self.leaves[leaf], self.leaves[other]
        rises = bool(self._addends) and all(own[leaf] <= own[other] for own in self._addends)
        return leaf == other or (rises and a <= c and b <= d)

    def _ranges(self, box: MaskBox) -> tuple[dict[int, tuple[int, int]], dict[int, int]]:
        """Each reached node's range. Also, for each test that the box leaves open, those above."""
        reached, depths = [(root, 0) for root in self.roots], {}
        follows = {}
        for node, depth in reached:  # It grows.
            if split := self.splits[node]:
                own = box[split[0]]
                if (inside := own & split[1]) in (0, own):
                    follows[node] = self.yes[node] if inside else self.no[node]
                    reached.append((follows[node], depth))
                else:
                    depths[node] = depth
                    reached += [(self.yes[node], depth + 1), (self.no[node], depth + 1)]
        self.visits += len(reached)
        ranges: dict[int, tuple[int, int]] = {}
        for node, _ in reversed(reached):
            if node in depths:
                (a, b), (c, d) = ranges[self.yes[node]], ranges[self.no[node]]
                ranges[node] = min(a, c), max(b, d)
            else:
                ranges[node] = ranges[follows[node]] if node in follows else self.leaves[node]
        return ranges, depths

    def range(self, box: MaskBox) -> tuple[int, int]:
        ranges, _ = self._ranges(box)
        return sum(ranges[r][0] for r in self.roots), sum(ranges[r][1] for r in self.roots)

    def merits(self, box: MaskBox, share_of: ShareOf) -> Merits:
        """How much each split is expected to narrow the range."""
        ranges, depths = self._ranges(box)
        merits: Merits = defaultdict(float)
        for node, depth in depths.items():
            own, yes, no = (
                ranges[at][1] - ranges[at][0] for at in (node, self.yes[node], self.no[node])
            )
            if own and (split := self.splits[node]):
                share = share_of(split)
                gain = own - share * yes - (1 - share) * no
                # A lone tree is settled with the fewest boxes by its own tests, from the top.
                weight = _DEPTH_DISCOUNT**depth if len(self.roots) > 1 else depth == 0
                merits[split] += (gain + own / 100) * weight
        return merits


class WeightRanges:
    """A linear score, bounded by each column's least and greatest weight in a box."""

    def __init__(self, part: PBConstraint, order: Order) -> None:
        self.directions, self.visits = order.directions, 0
        self.bound, self.low, self.high = part.bound, part.low, part.high
        self._known: dict[Split, tuple[int, int]] = {}

    def column_range(self, key: Key, mask: int) -> tuple[int, int]:
        if (key, mask) not in self._known:
            flags = flags_of(mask, len(self.low[key]))
            ends = self.low[key][flags].min(), self.high[key][flags].max()
            self._known[key, mask] = int(ends[0]), int(ends[1])
        return self._known[key, mask]

    def range(self, box: MaskBox) -> tuple[int, int]:
        self.visits += len(self.low)
        ranges = [self.column_range(key, box[key]) for key in self.low]
        return sum(low for low, _ in ranges), sum(high for _, high in ranges)

    def merits(self, box: MaskBox, share_of: ShareOf) -> Merits:
        """Each column is halved by its weights."""
        merits = {}
        self.visits += sum(20 + len(own) // 100 for own in self.low.values())
        for key, lows in self.low.items():
            flags, middles = flags_of(box[key], len(lows)), lows + self.high[key]
            least, most = int(middles[flags].min()), int(middles[flags].max())
            if least < most:
                merits[key, as_mask(flags & (middles <= (least + most) // 2))] = (most - least) / 4
        return merits


@dataclass(frozen=True, eq=False)
class BoxModel:
    """True of an input if all of its scores hold or, if inverted, unless they do."""

    scores: Sequence[TreeRanges | WeightRanges]
    inverted: bool

    @classmethod
    def of(
        cls, parts: Sequence[Sum], inverted: bool, sizes: Mapping[Key, int], order: Order = NO_ORDER
    ) -> "BoxModel":
        scores = [
            TreeRanges(part, sizes, order)
            if isinstance(part, TreeSum)
            else WeightRanges(part, order)
            for part in parts
        ]
        return cls(scores, bool(inverted))

    @property
    def visits(self) -> int:
        return sum(score.visits for score in self.scores)

    def holds(self, box: MaskBox) -> bool | None:
        """None unless the ranges settle it for all of the box."""
        found: bool | None = not self.inverted
        for score in self.scores:
            low, high = score.range(box)
            if high < score.bound:
                return self.inverted
            if low < score.bound:
                found = None
        return found

    def merits(self, box: MaskBox, share_of: ShareOf) -> Merits:
        """For splits of the box, the share of an unsettled score's range that each would remove."""
        merits: Merits = defaultdict(float)
        for score in self.scores:
            low, high = score.range(box)
            if low < score.bound <= high:
                for split, merit in score.merits(box, share_of).items():
                    merits[split] += merit / (high - low)
        return merits


@dataclass(eq=False)
class StepNode:
    """A node of the search tree: a leaf's reason, or a split with its two sides."""

    step: Any
    sides: Sequence["StepNode"] = ()

    def in_preorder(self) -> list[Any]:
        steps, pending = [], [self]
        while pending:
            steps.append((node := pending.pop()).step)
            pending += reversed(node.sides)
        return steps
