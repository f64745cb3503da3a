"""Claim: an outcome that is ruled out occurs nowhere in its box, and one that is found fills the
part of the box that is given with it.

This is branch and bound for many small queries at once. Each asks whether a conjunction can fail,
and whether it can hold, while a few columns range over intervals and the others are fixed. A part
of a box is dropped only when interval bounds exclude every outcome that is still sought.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Integers
from evenhand.ir.scores import Threshold
from evenhand.solvers.feasibility.batch.bounds import Boxes, ScoreBounds, bounder
from evenhand.support.clock import Deadline

Settle = Callable[[Boxes], Flags]
"""Whether the conjunction holds in boxes that rounding decides, and in which no score changes."""


@dataclass(frozen=True, eq=False)
class BoxOutcomes:
    """The first axis of each array is the outcome: the conjunction fails (0) or holds (1)."""

    possible: Flags
    """(2, boxes)"""
    found: Flags
    """(2, boxes)"""
    parts: Integers
    """(2, boxes, 2, free columns): the first and last outcomes of where each was found."""
    steps: int
    """The boxes and parts that were bounded."""


class BatchSearch:
    """Decides boxes for one conjunction of thresholds."""

    def __init__(
        self, parts: Sequence[Threshold], fixed: Mapping[Key, Integers], joined: Mapping[Key, Flags]
    ) -> None:
        """`fixed` has each row's outcome in the columns that do not range. `joined` flags, for
        the others, each outcome that no value parts from the next. A score lies between its values
        at two that are parted."""
        self._bounders = [bounder(part, fixed, joined) for part in parts]
        self._joined = np.concatenate(list(joined.values()))
        self._starts = np.cumsum([0, *map(len, joined.values())])[:-1]

    def decide(
        self, boxes: Boxes, known: Flags, settle: Settle, rounds: int, deadline: Deadline
    ) -> BoxOutcomes:
        """`known` (2, boxes) flags the outcomes that need no search. After `rounds` rounds of
        splitting, or at the deadline, what is not ruled out stays possible."""
        count, found = len(boxes.rows), known.copy()
        parts = np.zeros((2, count, 2, boxes.low.shape[1]), dtype=np.int64)
        sizes: list[int] = []
        unsettled = np.zeros((2, count), dtype=bool)

        def record(owners: Integers, some: Boxes, holds: Flags) -> None:
            new = np.flatnonzero(~found[holds.astype(np.int64), owners])
            at = holds[new].astype(np.int64), owners[new]
            found[at], parts[at] = True, np.stack([some.low[new], some.high[new]], axis=1)

        def is_sought(owners: Integers) -> Flags:
            return np.asarray(~found[:, owners].all(axis=0))

        def bound(owners: Integers, some: Boxes) -> tuple[ScoreBounds, Integers]:
            """The bounds, and the positions of the boxes that they leave open."""
            bounds = self._bound(some)
            sizes.append(len(owners))
            is_open = (bounds.least < 0) & (bounds.most >= 0)
            record(owners[~is_open], some.take(~is_open), bounds.least[~is_open] >= 0)
            return bounds, np.flatnonzero(is_open)

        owners, pending = np.arange(count), _Pending.none(boxes)
        for step in range(rounds + 1):
            bounds, left = bound(owners, boxes)
            if step == rounds or deadline.passed:
                unsettled[:, np.r_[owners[left], pending.owners]] = True
                break
            if step == 0 and bounds.slopes.any():  # A linear score is extreme at two corners.
                for rises in (bounds.slopes[left] > 0, bounds.slopes[left] < 0):
                    corner = np.where(rises, boxes.high[left], boxes.low[left])
                    bound(owners[left], Boxes(boxes.rows[left], corner, corner))
            left = left[is_sought(owners[left])]
            stuck, left = left[bounds.column[left] < 0], left[bounds.column[left] >= 0]
            unsettled[:, owners[stuck[~bounds.is_flat[stuck]]]] = True
            if len(ties := stuck[bounds.is_flat[stuck]]):
                record(owners[ties], boxes.take(ties), settle(boxes.take(ties)))

            share = bounds.most[left] / (bounds.most[left] - bounds.least[left])
            pending = pending.plus(
                _Pending(
                    owners[left], boxes.take(left), bounds.column[left], bounds.cut[left], share
                )
            )
            pending = pending.take(is_sought(pending.owners))
            if not len(pending.owners):
                break
            is_next = pending.most_promising(found[0], 2 + step)
            owners, boxes = self._halves(pending.take(is_next))
            pending = pending.take(~is_next)
        return BoxOutcomes(found | unsettled, found, parts, sum(sizes))

    def _bound(self, boxes: Boxes) -> ScoreBounds:
        """Of the part that fails, if one does, and else of the open one that is best to split."""
        if not self._bounders:
            return ScoreBounds.constant(boxes)
        every = [each(boxes) for each in self._bounders]
        if len(every) == 1:
            return every[0]
        ranks = [
            np.select(
                [own.most < 0, own.least >= 0, own.column >= 0, ~own.is_flat], [4, 0, 3, 2], 1
            )
            for own in every
        ]
        at = np.argmax(ranks, axis=0), np.arange(len(boxes.rows))
        return ScoreBounds(*(np.array(own)[at] for own in zip(*every, strict=True)))

    def _halves(self, chosen: "_Pending") -> tuple[Integers, Boxes]:
        rows, low, high = chosen.boxes
        at, cut = (np.arange(len(rows)), chosen.column), chosen.cut
        first_high, second_low = high.copy(), low.copy()
        first_high[at], second_low[at] = cut, cut + self._joined[self._starts[chosen.column] + cut]
        halves = Boxes(np.r_[rows, rows], np.r_[low, second_low], np.r_[first_high, high])
        return np.r_[chosen.owners, chosen.owners], halves


@dataclass(frozen=True, eq=False)
class _Pending:
    """Open parts of boxes, each with the split that it is to get."""

    owners: Integers
    boxes: Boxes
    column: Integers
    cut: Integers
    share: np.ndarray
    """Of the score's range, the part in which it holds."""

    @classmethod
    def none(cls, boxes: Boxes) -> "_Pending":
        empty = np.empty(0, dtype=np.int64)
        return cls(empty, boxes.take(empty), empty, empty, empty)

    def take(self, at: Flags) -> "_Pending":
        own = (self.column[at], self.cut[at], self.share[at])
        return _Pending(self.owners[at], self.boxes.take(at), *own)

    def plus(self, other: "_Pending") -> "_Pending":
        return _Pending(
            np.r_[self.owners, other.owners],
            Boxes(*map(np.concatenate, zip(self.boxes, other.boxes, strict=True))),
            np.r_[self.column, other.column],
            np.r_[self.cut, other.cut],
            np.r_[self.share, other.share],
        )

    def most_promising(self, seeks_holding: Flags, most: int) -> Flags:
        """For each owner, flags for so many parts: those that lean most toward what it seeks."""
        leaning = np.where(seeks_holding[self.owners], self.share, 1 - self.share)
        order = np.argsort(2 * self.owners - leaning)
        owners, flags = self.owners[order], np.empty(len(order), dtype=bool)
        flags[order] = np.arange(len(order)) - np.searchsorted(owners, owners) < most
        return flags
