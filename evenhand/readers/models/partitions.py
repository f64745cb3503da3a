"""Claim: trees over single columns whose leaves bracket functions of several.

Each function starts as one box of all the columns' values. The boxes with the most mass times width
are halved, round after round, until none is left open or the nodes run out. A leaf holds the bounds
on its box, so stopping early costs only width.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evenhand.ir.events import LEAF, Branches, Event
from evenhand.ir.expressions import Enclosure
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Flags, Floats, Integers
from evenhand.ir.scores import TreeSum
from evenhand.readers.models.splits import Grove

MOST_NEW_NODES = 2**14
_FEWEST_IN_A_ROUND = 16


@dataclass(frozen=True, eq=False)
class Parted(Column):
    """A column of points, each of which also stands for the numbers up to the next.

    Whatever is tabulated on it must lie, for those numbers, between its values at the two points.
    """

    is_parted: Flags
    """For each point, whether there are such numbers."""


def parted_among(columns: Mapping[str, Column]) -> list[str]:
    return [name for name, column in columns.items() if isinstance(column, Parted)]


@dataclass(frozen=True, eq=False)
class Runs:
    """Each has a run of every column's values. The arrays are (boxes, columns)."""

    names: Sequence[str]
    starts: Integers
    stops: Integers

    def __getitem__(self, chosen: Any) -> "Runs":
        return Runs(self.names, self.starts[chosen], self.stops[chosen])

    def enclosure(self, name: str, table: Floats) -> Enclosure:
        """Of a number that is given for each value of one column."""
        at = self.names.index(name)
        runs, which = np.unique((self.starts[:, at] << 32) + self.stops[:, at], return_inverse=True)
        ends, padded = np.column_stack([runs >> 32, runs & 2**32 - 1]).ravel(), np.r_[table, 0.0]
        low, high, most = (
            f.reduceat(padded, ends)[::2][which] for f in (np.fmin, np.fmax, np.maximum)
        )
        return Enclosure(low, high, np.isnan(most))


class Judged(NamedTuple):
    """What is known in some boxes. A task numbers a function, or a part of one."""

    tasks: Integers
    low: Floats
    high: Floats
    varying: Flags
    """(boxes, columns): those whose halving may help."""


Judge = Callable[[Integers, Runs], Judged]


class Partition(NamedTuple):
    grove: Grove
    """Its `origin` is each node's task."""
    low: Floats
    high: Floats
    """Both are 0 at a test."""
    is_coarse: bool

    def as_sum(self, bound: int) -> TreeSum:
        """For leaves that are whole numbers."""
        nodes, ends = self.grove.branches, (self.low.astype(np.int64), self.high.astype(np.int64))
        return TreeSum(
            nodes.events, nodes.test, nodes.yes, nodes.no, self.grove.roots, *ends, bound
        )


def partition(
    tasks: Integers,
    judge: Judge,
    columns: Mapping[str, Column],
    tests: Branches | None = None,
    tested: Sequence[Key] = (),
) -> Partition:
    """A tree for each task. Every key in `tested` gets a test, even if no value needs one.

    With `tests`, tasks are their nodes. One that has no varying column keeps its own test.
    """
    names, count = list(columns), len(tasks)
    most = MOST_NEW_NODES + (0 if tests is None else len(tests.test))
    below = [_shares_below(column) for column in columns.values()]
    sizes = np.array([len(column) for column in columns.values()], dtype=np.int64)
    events: dict[Event, int] = {}
    size = most + count + 2 * _FEWEST_IN_A_ROUND
    starts, stops = np.zeros((size, len(names)), np.int64), np.tile(sizes, (size, 1))
    task, tree, child, along = (np.zeros(size, np.int64) for _ in range(4))
    test, mass, is_open = np.full(size, LEAF), np.ones(size), np.zeros(size, bool)
    low, high = np.zeros(size), np.zeros(size)
    task[:count], tree[:count], new = tasks, range(count), slice(0, count)
    while True:
        boxes, reach = Runs(names, starts[new], stops[new]), stops[new].copy()
        for at, column in enumerate(columns.values()):
            if isinstance(column, Parted):
                reach[:, at] += column.is_parted[reach[:, at] - 1]
        task[new], low[new], high[new], varying = judge(task[new], Runs(names, starts[new], reach))
        shares = np.column_stack(
            [
                own[b] - own[a]
                for own, a, b in zip(below, boxes.starts.T, boxes.stops.T, strict=True)
            ]
        )
        shares = np.where(varying & (boxes.stops - boxes.starts > 1), shares, 0)
        along[new] = np.where(shares.any(axis=1), shares.argmax(axis=1), -1)
        is_open[new] = along[new] >= 0
        if tests is not None:
            is_open[new] |= ~varying.any(axis=1) & (tests.test[task[new]] != LEAF)
            is_open[new] &= low[new] < high[new]
        waiting = np.flatnonzero(is_open)
        wanted = min(max(count // 8, _FEWEST_IN_A_ROUND), (size - count) // 2, len(waiting))
        if count >= most or not wanted:
            break
        widths = np.nan_to_num(high[waiting] - low[waiting], nan=1e100, posinf=1e100)
        chosen = waiting[np.argsort(-mass[waiting] * widths, kind="stable")[:wanted]]
        new, is_open[chosen] = slice(count, count + 2 * wanted), False
        child[chosen] = range(new.start, new.stop, 2)
        for own in (starts, stops, task, tree, mass):
            own[new] = np.repeat(own[chosen], 2, axis=0)
        for node, yes, at in zip(
            *(each.tolist() for each in (chosen, child[chosen], along[chosen])), strict=True
        ):
            if at < 0 and tests is not None:
                event, share = tests.events[tests.test[task[node]]], 0.5
                task[yes : yes + 2] = tests.yes[task[node]], tests.no[task[node]]
            else:
                cut, share = _halved(below[at], int(starts[node, at]), int(stops[node, at]))
                event, stops[yes, at], starts[yes + 1, at] = Event(names[at], (0, cut)), cut, cut
            test[node] = events.setdefault(event, len(events))
            mass[yes] *= share
            mass[yes + 1] *= 1 - share
        count = new.stop

    order = np.argsort(tree[:count], kind="stable")
    place = np.argsort(order)
    yes, no = place[child[order]], place[np.minimum(child[order] + 1, count - 1)]
    test = test[order]
    # A test that no value passes keeps a column among those that the model is known to read.
    for key in [key for key in tested if key not in {event.key for event in events}]:
        test[-1] = events.setdefault(Event(key, ()), len(events))
        yes[-1], no[-1] = len(test), len(test) + 1
        test, yes, no = np.r_[test, LEAF, LEAF], np.r_[yes, 0, 0], np.r_[no, 0, 0]
        order = np.r_[order, order[-1], order[-1]]
    grove = Grove(Branches(list(events), test, yes, no), place[: len(tasks)], task[order])
    low, high = (np.where(test == LEAF, each[order], 0.0) for each in (low, high))
    return Partition(grove, low, high, bool(is_open.any()))


def _shares_below(column: Column) -> Floats:
    """They only steer the halving. A value that no row has still counts for a little."""
    weights = np.bincount(column.codes, minlength=len(column)) + 0.1
    return np.concatenate([[0.0], np.cumsum(weights) / weights.sum()])


def _halved(below: Floats, start: int, stop: int) -> tuple[int, float]:
    """Where to cut a run of values, and the share of it that comes before."""
    cut = int(below.searchsorted((below[start] + below[stop]) / 2))
    cut = min(max(cut, start + 1), stop - 1)
    return cut, float((below[cut] - below[start]) / (below[stop] - below[start]))
