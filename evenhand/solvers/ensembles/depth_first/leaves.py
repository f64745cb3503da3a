"""The leaves of sums of trees as bits, and for each outcome a mask of those that it leaves open.

As in QuickScorer (Lucchese et al., 2015), but a tree's leaves are sorted by value, so that its
first and last open bits bound it. A tree takes whole words.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.events import LEAF
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.scores import TreeSum, joined

Words = NDArray[np.uint64]
BITS = 64
ALL = ~np.uint64(0)


class LeafWords(NamedTuple):
    values: Integers
    """(2, words * (BITS + 1)): the low values by a word's trailing zeros, and the high ones,
    negated, by its leading zeros. An empty word has 0."""
    trees: Words
    """Of each word."""
    is_wide: bool
    """Whether any tree has several words."""
    first_words: Integers
    """Of each sum, and last the number of words."""
    margins: Integers
    """(2, sums): the least total less the bound, and the bound less 1 less the greatest total."""


class SortedLeaves:
    def __init__(self, sums: Sequence[TreeSum]) -> None:
        self.whole = whole = joined(sums)
        self.levels = whole.levels(whole.roots)
        tree = np.full(len(whole.test), -1)
        tree[whole.roots] = np.arange(len(whole.roots))
        for nodes in self.levels:
            tree[whole.yes[nodes]] = tree[whole.no[nodes]] = tree[nodes]
        nodes = np.flatnonzero((whole.test == LEAF) & (tree >= 0))
        self.nodes = nodes = nodes[np.lexsort((whole.high[nodes], whole.low[nodes], tree[nodes]))]
        tree = tree[nodes]
        firsts = np.searchsorted(tree, np.arange(len(whole.roots) + 1))
        starts = np.r_[0, np.cumsum(-(-np.diff(firsts) // BITS))]
        self.places = BITS * starts[tree] + np.arange(len(nodes)) - firsts[tree]
        # The order is that of the low values, so a leaf's high value must cover those before it.
        highs = np.split(whole.high[nodes], firsts[1:-1])
        low, high = whole.low[nodes], np.concatenate([*map(np.maximum.accumulate, highs)])
        values = np.zeros((2, starts[-1], BITS + 1), dtype=np.int64)
        word, bit = np.divmod(self.places, BITS)
        values[0, word, bit], values[1, word, BITS - 1 - bit] = low, -high
        first_trees = np.cumsum([0, *(len(each.roots) for each in sums)])
        ends = np.add.reduceat([low[firsts[:-1]], -high[firsts[1:] - 1]], first_trees[:-1], axis=1)
        self.words = LeafWords(
            values.reshape(2, -1),
            np.repeat(np.arange(len(whole.roots), dtype=np.uint64), np.diff(starts)),
            bool(starts[-1] > len(whole.roots)),
            starts[first_trees],
            ends - [[each.bound for each in sums], [1 - each.bound for each in sums]],
        )
        self.every = self._packed(np.ones((1, len(nodes)), dtype=bool))

    def masks(self, key: Key, size: int) -> Words:
        """(outcomes, words)"""
        whole, outcomes = self.whole, np.arange(size)
        ways = np.full((2, len(whole.events), -(-size // 8)), 255, dtype=np.uint8)
        for at in np.flatnonzero(whole.key_positions == whole.keys.index(key)).tolist():
            holds = whole.events[at].holds(outcomes)
            ways[:, at] = np.packbits([holds, ~holds], axis=1)
        reaching = np.full((len(whole.test), ways.shape[2]), 255, dtype=np.uint8)
        for nodes in self.levels:
            both = reaching[nodes] & ways[:, whole.test[nodes]]
            reaching[whole.yes[nodes]], reaching[whole.no[nodes]] = both
        return self._packed(np.unpackbits(reaching[self.nodes].T, axis=0, count=size).view(bool))

    def _packed(self, is_open: Flags) -> Words:
        bits = np.zeros((len(is_open), BITS * len(self.words.trees)), dtype=bool)
        bits[:, self.places] = is_open
        return np.packbits(bits, axis=1, bitorder="little").view("<u8")

    def mean_range(self, masks: Words) -> float:
        """About the sum of the trees' ranges, on average over the rows of `masks`."""
        trees = self.words.trees.astype(np.int64)
        values = self.words.values.reshape(2, len(trees), -1)
        first, last = (np.frexp(own.astype(float))[1] for own in (masks & -masks, masks))
        words, roots = np.arange(len(trees)), np.flatnonzero(np.diff(trees, prepend=-1))
        ends = np.array([values[0, words, first - 1], values[1, words, (BITS - last).clip(0)]])
        least: Floats = np.minimum.reduceat(np.where(masks > 0, ends, np.inf), roots, axis=2)
        return float(-least.sum() / len(masks))
