"""Claim: the leaves of small trees that a box reaches, exactly, from their `LeafMasks`.

A leaf's outcomes are a product of one set for each column. So a box reaches it if, in every column,
some run of the box's side leaves its bit.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from evenhand.ir.leaf_masks import LeafMasks
from evenhand.ir.network import Key
from evenhand.ir.schema import Integers
from evenhand.ir.scores import TreeSum
from evenhand.support.jit import compiled

# Times this de Bruijn sequence, each single bit gives other highest six bits.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_SLOTS = [(_DE_BRUIJN << bit) >> 58 & 63 for bit in range(64)]


class _Trees(NamedTuple):
    tables: Integers
    """(runs of all columns, trees)"""
    fixed: Integers
    """(rows, fixed columns): their runs."""
    values: Integers
    """(trees, slots, 2): each leaf's low and high value."""
    roots: Integers
    nodes: Integers
    """(nodes, 5): the event, the two children, and the leaves under each of them."""


class SmallTrees:
    def __init__(
        self, score: TreeSum, masks: LeafMasks, fixed: Mapping[Key, Integers], free: Sequence[Key]
    ) -> None:
        self._score, self._free, self._masks = score, free, masks
        tables = [table for _, table in masks.tables.values()]
        self._starts = dict(zip(masks.tables, np.cumsum([0, *map(len, tables)]), strict=False))
        runs = [self._runs(key, own) for key, own in fixed.items() if key in masks.tables]
        values = np.zeros((len(score.roots), len(_SLOTS), 2), dtype=np.int64)
        values[:, _SLOTS[: masks.leaves.shape[1]]] = np.c_[score.low, score.high][masks.leaves]
        children = np.c_[score.yes, score.no].clip(0, len(score.test) - 1)
        self._trees = _Trees(
            _widened(np.concatenate(tables)),
            np.array(runs, np.int64, ndmin=2)[: len(runs)].T.copy(),
            values,
            score.roots.astype(np.int64),
            np.c_[score.test, children, _widened(masks.under)[children]].astype(np.int64),
        )
        position = {key: at for at, key in enumerate(free)}
        self._columns = np.array([*(position.get(each.key, -1) for each in score.events), -1])
        self._tested = [at for at, key in enumerate(free) if key in masks.tables]

    def bound(self, rows: Integers, low: Integers, high: Integers) -> Integers:
        """(4, boxes): the least and greatest sums, and the column and cut to split, or -1."""
        sides = np.empty((len(rows), len(self._tested), 2), dtype=np.int64)
        for side, at in enumerate(self._tested):
            sides[:, side] = self._runs(self._free[at], np.c_[low[:, at], high[:, at]])
        found, score = np.full((4, len(rows)), -1), self._score
        own = rows.astype(np.int64)
        _kernel()(*self._trees, len(score.events), int(score.bound), own, sides, found)
        events, found[2] = found[2].copy(), self._columns[found[2]]
        split = np.flatnonzero(events >= 0)
        found[3, split] = score.edges_after(events[split], low[split, found[2, split]]) - 1
        return found

    def _runs(self, key: Key, outcomes: Integers) -> Integers:
        changes = self._masks.tables[key][0]
        return np.asarray(self._starts[key] + changes.searchsorted(outcomes, "right"))


def _widened(words: Integers) -> Integers:
    """As 64 bits, without copying the sign."""
    return words.view(f"u{words.itemsize}").astype(np.int64)


@cache
def _kernel() -> Callable[..., None]:
    return compiled(_bound_boxes)


def _bound_boxes(
    tables: Integers,
    fixed: Integers,
    values: Integers,
    roots: Integers,
    nodes: Integers,
    events: int,
    bound: int,
    rows: Integers,
    sides: Integers,
    found: Integers,
) -> None:
    """Fills `found` with the two sums and, where they leave the bound open, the event to split by.

    That is the open test that comes first in the trees with the widest ranges.
    """
    trees = len(roots)
    left, either = np.empty(trees, np.int64), np.empty(trees, np.int64)
    widths, open_trees = np.empty(trees, np.int64), np.empty(trees + 1, np.int64)
    gains, gained_in = np.zeros(events, np.int64), np.full(events, -1, np.int64)
    for box in range(len(rows)):
        for tree in range(trees):
            left[tree] = -1
        for column in range(fixed.shape[1]):
            words = tables[fixed[rows[box], column]]
            for tree in range(trees):
                left[tree] &= words[tree]
        for column in range(sides.shape[1]):
            for tree in range(trees):
                either[tree] = 0
            for run in range(sides[box, column, 0], sides[box, column, 1] + 1):
                words = tables[run]
                for tree in range(trees):
                    either[tree] |= words[tree]
            for tree in range(trees):
                left[tree] &= either[tree]
        least, most, count = 0, 0, 0
        for tree in range(trees):
            word = left[tree]
            slot = ((word & -word) * _DE_BRUIJN) >> 58 & 63
            least, most = least + values[tree, slot, 0], most + values[tree, slot, 1]
            open_trees[count] = tree
            count += word & (word - 1) != 0
        for at in range(count):
            tree = open_trees[at]
            word = left[tree]
            slot = ((word & -word) * _DE_BRUIJN) >> 58 & 63
            low, high = values[tree, slot, 0], values[tree, slot, 1]
            least, most, word = least - low, most - high, word & (word - 1)
            while word:
                slot = ((word & -word) * _DE_BRUIJN) >> 58 & 63
                low, high = min(low, values[tree, slot, 0]), max(high, values[tree, slot, 1])
                word &= word - 1
            least, most, widths[at] = least + low, most + high, high - low
        found[0, box], found[1, box], best = least, most, -1
        for at in range(count if least < bound <= most else 0):
            word, node = left[open_trees[at]], roots[open_trees[at]]
            while not (word & nodes[node, 3] != 0) & (word & nodes[node, 4] != 0):
                node = nodes[node, 1 + (word & nodes[node, 3] == 0)]
            event = nodes[node, 0]
            if gained_in[event] != box:
                gains[event], gained_in[event] = 0, box
            gains[event] += widths[at]
            if gains[event] > best:
                best, found[2, box] = gains[event], event
