"""Claim: in a box, a sum of trees lies between the sums of their least and greatest open leaves.

This is the interval abstract domain for tree ensembles. A leaf is open unless some test on the way
to it fails for every outcome of the box. The passes run in single precision, and again in double
precision, where they are exact, if that could matter.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from evenhand.ir.events import LEAF
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.scores import LinkedSum, TreeSum
from evenhand.solvers.ensembles.domains import BoxBounds, OutcomeSets, split_merit

_NODES_IN_CACHE = 2**18
_CLOSED = 2.0**60


@dataclass(frozen=True, eq=False)
class _Levels:
    """The nodes renumbered: the tests level by level, and then the leaves."""

    spans: list[slice]
    test: Integers
    yes: Integers
    no: Integers
    roots: Integers
    leaves: Floats
    """Two rows: the low values, and the high ones negated, so that both need a minimum."""
    by_event: sparse.csr_array
    rounding: float
    """Bounds what single precision does to a sum."""

    @classmethod
    def of(cls, score: TreeSum) -> "_Levels":
        levels = score.levels(score.roots)
        tests = np.concatenate([*levels, score.roots[:0]])
        leaves = np.flatnonzero(score.test == LEAF)
        place = np.empty(len(score.test), dtype=np.int64)
        place[np.r_[tests, leaves]] = np.arange(len(tests) + len(leaves))
        ends = np.cumsum([0, *map(len, levels)]).tolist()
        values = np.array([score.low[leaves], -score.high[leaves]], dtype=float)
        by_event = sparse.csr_array(
            (np.ones(len(tests), dtype=np.float32), (score.test[tests], np.arange(len(tests)))),
            shape=(len(score.events), len(tests)),
        )
        return cls(
            list(map(slice, ends, ends[1:])),
            score.test[tests],
            place[score.yes[tests]],
            place[score.no[tests]],
            place[score.roots],
            values,
            by_event,
            float(np.abs(values).max()) * len(score.roots) * 2.0**-23,
        )


_levels: WeakKeyDictionary[TreeSum, _Levels] = WeakKeyDictionary()


def cost_of_a_box(score: TreeSum) -> float:
    """In about nanoseconds. A test costs more once the trees outgrow the processor's cache."""
    tests = len(score.test) / 2
    return 4.5 * tests * math.sqrt(1 + tests / 2**14) + 6 * len(score.events)


class TreeSumDomain:
    cost_of_a_set = 1e4

    def __init__(self, score: TreeSum, sets: Mapping[Key, OutcomeSets]) -> None:
        self.linked = score if isinstance(score, LinkedSum) else None
        score = self.linked.unlinked if self.linked else score
        if score not in _levels:
            _levels[score] = _Levels.of(score)
        self.levels, self.bound, self.sets = _levels[score], score.bound, list(sets.values())
        position = {key: at for at, key in enumerate(sets)}
        self.columns = np.array([position[each.key] for each in score.events], dtype=np.int64)
        self.cuts = np.array([sets[each.key].number(each.edges) for each in score.events])
        self._buffers: dict[tuple[str, Any], NDArray[Any]] = {}
        self.tested = {}
        for column in np.unique(self.columns).tolist():
            own = np.flatnonzero(self.columns == column)
            distinct, which = np.unique(self.cuts[own], return_inverse=True)
            starts, stops, first = self.sets[column].runs(distinct)
            below = self.sets[column].below
            self.tested[column] = own, which, below[starts, None], below[stops, None], first
        self.cost = cost_of_a_box(score)

    def bound_boxes(self, boxes: Integers) -> BoxBounds:
        batch = max(_NODES_IN_CACHE // (len(self.levels.test) + 1), 16)
        shares = [self._shares(column, boxes[:, column]) for column in self.tested]
        parts = []
        for start in range(0, len(boxes), batch):
            part = slice(start, start + batch)
            odds = self._buffer("odds", 2, len(self.cuts), len(boxes[part]))
            for (own, *_), (table, positions) in zip(self.tested.values(), shares, strict=True):
                odds[:, own] = table.take(positions[part], axis=2)
            parts.append(self._bound_batch(odds))
        return BoxBounds(*map(np.concatenate, zip(*parts, strict=True)))

    def _shares(self, column: int, sides: Integers) -> tuple[NDArray[Any], Integers]:
        """The shares that pass and fail, as (2, tests, distinct sides), and each side's index.

        A share is 0 only if no possible outcome is in it.
        """
        _, which, test_starts, test_stops, first_of_test = self.tested[column]
        distinct, positions = np.unique(sides, return_inverse=True)
        starts, stops, first = self.sets[column].runs(distinct)
        starts, stops = self.sets[column].below[starts], self.sets[column].below[stops]
        shared = (np.minimum(stops, test_stops) - np.maximum(starts, test_starts)).clip(min=0)
        if len(first) < len(starts):
            shared = np.add.reduceat(shared, first, axis=1)
        if len(first_of_test) < len(shared):
            shared = np.add.reduceat(shared, first_of_test, axis=0)
        whole = np.add.reduceat(stops - starts, first)
        table = np.array([shared, whole - shared], dtype=np.float32)[:, which]
        return table / np.maximum(whole, 1).astype(np.float32), positions

    def _bound_batch(self, odds: NDArray[np.float32]) -> BoxBounds:
        levels = self.levels
        ends = self._extremes(odds, np.float32)
        least, most = ends[levels.roots].sum(axis=0, dtype=float) * [[1], [-1]]
        if self.linked:
            runs = np.add.reduceat(ends[levels.roots], self.linked.firsts, dtype=float)
            holds, may_hold = self.linked.decided(
                runs[:, 0] - levels.rounding, levels.rounding - runs[:, 1]
            )
            return self._with_split(holds, ~may_hold, odds, ends, most - least)
        if (close := np.minimum(abs(least - self.bound), abs(most - self.bound))).size and (
            close := close <= levels.rounding
        ).any():
            exact = self._extremes(odds[:, :, close], np.float64)[levels.roots].sum(axis=0)
            least[close], most[close] = exact[0], -exact[1]
        return self._with_split(least >= self.bound, most < self.bound, odds, ends, most - least)

    def _with_split(
        self, holds: Flags, fails: Flags, odds: NDArray[Any], ends: NDArray[Any], widths: Floats
    ) -> BoxBounds:
        if not len(self.cuts):
            nothing = np.zeros(len(holds), dtype=np.int64)
            return BoxBounds(holds, fails, np.zeros(len(holds)), nothing, nothing)
        merits = split_merit(self._narrowing(odds, ends), odds[0], odds[1])
        best = merits.argmax(axis=0)
        merit = merits[best, np.arange(len(best))] / (widths + 1)
        return BoxBounds(holds, fails, merit, self.columns[best], self.cuts[best])

    def _buffer(self, name: str, *shape: int, kind: Any = np.float32) -> NDArray[Any]:
        """The same memory for every batch. Fresh pages would cost more than the arithmetic."""
        size = math.prod(shape)
        if len(self._buffers.get((name, kind), ())) <= size:
            self._buffers[name, kind] = np.empty(2 * size + 1, dtype=kind)
        return self._buffers[name, kind][:size].reshape(shape)

    def _rows(self, name: str, table: NDArray[Any], rows: Integers) -> NDArray[Any]:
        work = self._buffer(name, len(rows), *table.shape[1:], kind=table.dtype.type)
        return table.take(rows, axis=0, out=work, mode="clip")

    def _extremes(self, odds: NDArray[np.float32], kind: Any) -> NDArray[Any]:
        """(nodes, 2, boxes): under each node the least open leaf, and the greatest negated."""
        levels, tests = self.levels, len(self.levels.test)
        closed = np.multiply(
            odds == 0, kind(_CLOSED), out=self._buffer("closed", *odds.shape, kind=kind)
        )
        ends = self._buffer("ends", tests + levels.leaves.shape[1], 2, odds.shape[2], kind=kind)
        ends[tests:] = levels.leaves.T[:, :, None].astype(kind)
        for span in reversed(levels.spans):
            yes = self._rows("yes", ends, levels.yes[span])
            no = self._rows("no", ends, levels.no[span])
            yes += self._rows("test", closed[0], levels.test[span])[:, None]
            no += self._rows("test", closed[1], levels.test[span])[:, None]
            np.minimum(yes, no, out=ends[span])
        return ends

    def _narrowing(self, odds: NDArray[np.float32], ends: NDArray[Any]) -> NDArray[np.float32]:
        """(events, boxes): how much of the range is expected to go once an event is decided."""
        levels, shape = self.levels, (len(ends), odds.shape[2])
        ranges = np.add(ends[:, 0], ends[:, 1], out=self._buffer("ranges", *shape))  # Negated.
        reached = self._buffer("reached", *shape)
        reached[levels.roots] = 1
        for span in levels.spans:
            yes = self._rows("yes", odds[0], levels.test[span])
            yes *= reached[span]
            reached[levels.yes[span]] = yes
            reached[levels.no[span]] = np.subtract(reached[span], yes, out=yes)
        ranges *= reached
        gains = self._rows("yes", ranges, levels.yes)
        gains += self._rows("no", ranges, levels.no)
        gains -= ranges[: len(gains)]
        return np.asarray(levels.by_event @ gains)
