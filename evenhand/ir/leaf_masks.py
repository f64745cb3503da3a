"""The leaves that many assignments reach in small trees, found without walking them.

This is QuickScorer (Lucchese et al., 2015). A tree's leaves are the bits of one word. Each outcome
of a variable clears the leaves that its tests lead away from, and one bit survives all variables.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.events import LEAF, Branches
from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Integers

_BITS = 64
_MOST_WORDS = 2**23
# With more variables than this, a word for each costs more than a walk.
_MOST_KEYS = 128
_EXPONENT_OF_ONE = 127


@dataclass(frozen=True, eq=False)
class LeafMasks:
    leaves: Integers
    """(trees, bits): the node of each leaf."""
    under: NDArray[Any]
    """For each node, its leaves."""
    tables: Mapping[Key, tuple[Integers, NDArray[Any]]]
    """The outcomes at which some test changes, and (runs between them, trees): the leaves left."""

    @classmethod
    def of(cls, trees: Branches, roots: Integers) -> "LeafMasks | None":
        """None if the trees are too large, or have no test."""
        levels = trees.levels(roots)
        if not 0 < sum(map(len, levels)) < _BITS * len(roots) or len(trees.keys) > _MOST_KEYS:
            return None
        tree = np.full(len(trees.test), -1)
        tree[roots] = np.arange(len(roots))
        for nodes in levels:
            tree[trees.yes[nodes]] = tree[trees.no[nodes]] = tree[nodes]
        nodes = np.argsort(tree, kind="stable")[np.count_nonzero(tree < 0) :]
        ends, tests = nodes[trees.test[nodes] == LEAF], nodes[trees.test[nodes] != LEAF]
        bit = np.arange(len(ends)) - np.searchsorted(tree[ends], tree[ends])
        if bit.max() >= _BITS:
            return None
        leaves = np.zeros((len(roots), bit.max() + 1), dtype=np.int64)
        leaves[tree[ends], bit] = ends
        word = np.int32 if bit.max() < _BITS // 2 else np.int64
        under: NDArray[Any] = np.zeros(len(tree), dtype=word)
        under[ends] = 1 << bit
        for nodes in reversed(levels):
            under[nodes] = under[trees.yes[nodes]] | under[trees.no[nodes]]

        tables, words, columns = {}, 0, trees.key_positions[trees.test[tests]]
        for column in np.unique(columns).tolist():
            own = tests[columns == column]
            distinct, which = np.unique(trees.test[own], return_inverse=True)
            sets = [trees.events[at].edges for at in distinct.tolist()]
            edges = np.fromiter(chain.from_iterable(sets), dtype=np.int64)
            changes, runs = np.unique(edges, return_inverse=True)
            if (words := words + (len(changes) + 1) * max(len(own), len(roots))) > _MOST_WORDS:
                return None
            holds = np.zeros((len(changes) + 1, len(sets)), dtype=bool)
            owners = np.repeat(np.arange(len(sets)), list(map(len, sets)))
            np.logical_xor.at(holds, (runs + 1, owners), True)
            holds = np.logical_xor.accumulate(holds)[:, which]
            left = np.where(holds, ~under[trees.no[own]], ~under[trees.yes[own]])
            testing, firsts = np.unique(tree[own], return_index=True)
            table = np.tile(under[roots], (len(left), 1))
            table[:, testing] &= np.bitwise_and.reduceat(left, firsts, axis=1)
            tables[trees.keys[column]] = changes, table
        return cls(leaves, under, tables)

    def reached(self, outcomes: Assignments, part: slice) -> Integers:
        """(assignments in that part, trees): positions in the flattened `leaves`."""
        masks = (
            table.take(changes.searchsorted(outcomes[key][part], "right"), axis=0)
            for key, (changes, table) in self.tables.items()
        )
        left = next(masks)
        for mask in masks:
            left &= mask
        # The one bit that is left is the exponent of a float.
        exponents = left.astype(np.float32).view(np.int32) >> 23 & 255
        firsts = np.arange(0, self.leaves.size, self.leaves.shape[1])
        return np.asarray(exponents + (firsts - _EXPONENT_OF_ONE))
