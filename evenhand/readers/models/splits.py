"""The nodes of fitted trees, from any library, as tests on the user's columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.ir.events import LEAF, Branches, Edges, Event, Tree
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.readers.estimators.features import Features
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.clock import check_reading

# scikit-learn's `split_kind`. Lesser kinds are leaves and thresholds.
_BY_BITS, _BY_HASH = 1, 2
_MOST_HASHED_CATEGORIES = 1024


@dataclass(frozen=True, eq=False)
class Nodes:
    """One tree, whose root is node 0. A value goes left if it is at most the threshold."""

    feature: Any
    threshold: Any
    gaps_left: Any
    left: Any
    """Negative at a leaf."""
    right: Any
    categories: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """For the nodes that test a category instead, the codes that go left."""
    zero_is_gap: Any = False

    @classmethod
    def of(cls, tree: Any) -> "Nodes":
        """From a scikit-learn `tree_`."""
        left, right = tree.children_left, tree.children_right
        categorical = np.flatnonzero(getattr(tree, "split_kind", 0) >= _BY_BITS).tolist()
        codes = {node: _codes_going_left(tree, node) for node in categorical}
        return cls(tree.feature, tree.threshold, tree.missing_go_to_left, left, right, codes)


def _codes_going_left(tree: Any, node: int) -> tuple[int, ...]:
    kind, words = tree.split_kind[node], tree._left_cat_bitset[node]
    if kind == _BY_BITS:
        return set_bits(words)
    if kind != _BY_HASH:
        raise NotCompilable(f"there is no reader for scikit-learn's split_kind {kind}")
    if (count := tree._n_categories[tree.feature[node]]) > _MOST_HASHED_CATEGORIES:
        raise NotCompilable(
            f"it splits {count:,} categories at random, and the limit is "
            f"{_MOST_HASHED_CATEGORIES:,}"
        )
    # A random split stores only a seed. This is scikit-learn's `mix_uint32`.
    mixed = np.arange(count, dtype=np.uint32) ^ words[0]
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        mixed = (mixed ^ (mixed >> shift)) * np.uint32(factor)
    return tuple(np.flatnonzero(mixed & 1).tolist())


@dataclass(frozen=True, eq=False)
class Grove:
    """Trees side by side. Each has a run of nodes that starts at its root."""

    branches: Branches
    roots: Integers
    origin: Integers
    """Each node's position among all the nodes as they were given, tree after tree."""

    def at_leaves(self, values: Sequence[Any]) -> Floats:
        """From a value for each given node of each tree. Tests get 0."""
        return np.where(self.branches.test == LEAF, np.concatenate(values)[self.origin], 0.0)

    def as_tree(self, accepts: Flags) -> Tree:
        """For a single tree."""
        nodes = self.branches
        return Tree(nodes.events, nodes.test, nodes.yes, nodes.no, accepts)


def as_float32(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def set_bits(words: Any) -> tuple[int, ...]:
    """The members of a set that is stored in 32-bit words."""
    bits = np.unpackbits(np.array(words, dtype="<u4").view(np.uint8), bitorder="little")
    return tuple(np.flatnonzero(bits).tolist())


def read_grove(
    trees: Sequence[Nodes], features: Features, seen: Callable[[int], Floats] | None = None
) -> Grove:
    """`seen` gives a feature at each value of its column, as the library compares it.

    By default that is scikit-learn's way: cast to float32, and compared with float64 thresholds.
    """
    sizes = np.array([len(tree.left) for tree in trees])
    starts = np.cumsum(sizes) - sizes

    def joined(name: str, dtype: type) -> Any:
        own = (np.broadcast_to(getattr(tree, name), len(tree.left)) for tree in trees)
        return np.concatenate(list(own)).astype(dtype)

    left, right = joined("left", np.int64), joined("right", np.int64)
    is_test = left >= 0
    left, right = (np.where(is_test, side + np.repeat(starts, sizes), -1) for side in (left, right))
    origin = _parents_first(starts, left, right)
    position = np.full(len(left) + 1, -1)
    position[origin] = np.arange(len(origin))

    categories = {
        start + node: codes
        for start, tree in zip(starts.tolist(), trees, strict=True)
        for node, codes in tree.categories.items()
    }
    is_categorical = np.zeros(len(left), dtype=bool)
    is_categorical[list(categories)] = True
    threshold, gaps_left = joined("threshold", np.float64), joined("gaps_left", np.bool_)
    views = 2 * joined("feature", np.int64) + joined("zero_is_gap", np.bool_)
    splits = origin[is_test[origin]]
    splits = splits[np.argsort(views[splits], kind="stable")]

    events: dict[Event, int] = {}
    test = np.full(len(left), LEAF, dtype=np.int64)
    for own in np.split(splits, np.flatnonzero(np.diff(views[splits])) + 1) if len(splits) else ():
        check_reading()
        feature, zero_is_gap = divmod(int(views[own[0]]), 2)
        values = seen(feature) if seen else as_float32(features.values(feature))
        values = np.where(values == 0, np.nan, values) if zero_is_gap else values
        column, ordered = features.sources[feature], own[~is_categorical[own]]
        sets, which = _distinct_sets(values, threshold[ordered], gaps_left[ordered])
        numbers = [events.setdefault(Event(column, edges), len(events)) for edges in sets]
        test[ordered] = np.array(numbers, dtype=np.int64)[which]
        for node in own[is_categorical[own]].tolist():
            inside = np.where(np.isnan(values), gaps_left[node], np.isin(values, categories[node]))
            test[node] = events.setdefault(Event.where(column, inside), len(events))
    branches = Branches(list(events), test[origin], position[left[origin]], position[right[origin]])
    return Grove(branches, position[starts], origin)


def _parents_first(roots: Integers, left: Integers, right: Integers) -> Integers:
    """The nodes that can be reached, tree by tree. Pruning leaves others, and reuses numbers."""
    nodes = np.arange(len(left))
    tests = left >= 0
    is_in_order = (np.minimum(left, right)[tests] > nodes[tests]).all()
    if is_in_order and 2 * tests.sum() + len(roots) == len(nodes):
        return nodes
    levels, count = [roots], 0
    while len(levels[-1]):
        if (count := count + len(levels[-1])) > len(nodes):
            raise NotCompilable("its nodes do not form trees")
        inner = levels[-1][tests[levels[-1]]]
        levels.append(np.r_[left[inner], right[inner]])
    reached = np.concatenate(levels)
    return reached[np.argsort(np.searchsorted(roots, reached, "right"), kind="stable")]


def _distinct_sets(
    values: Floats, thresholds: Floats, gaps_left: Flags
) -> tuple[list[Edges], Integers]:
    """The different sets of values that splits send left, and which of them each split sends."""
    gaps = np.isnan(values)
    ranks = np.searchsorted(np.unique(values[~gaps]), thresholds, "right")
    kinds = 2 * ranks + (gaps_left & gaps.any())
    _, first, which = np.unique(kinds, return_index=True, return_inverse=True)
    return _going_left(values, thresholds[first], gaps_left[first]), which


def _going_left(values: Floats, thresholds: Floats, gaps_left: Flags) -> list[Edges]:
    """For each split, the positions of the values that are at most its threshold."""
    sets: list[Edges] = [()] * len(thresholds)
    for side in (True, False):
        splits = np.flatnonzero(gaps_left == side)
        splits = splits[np.argsort(thresholds[splits])]
        # A value goes left at the splits from its rank on. So between two neighboring values,
        # exactly the splits between their ranks have an edge.
        ranks = np.searchsorted(thresholds[splits], values)
        ranks[np.isnan(values)] = 0 if side else len(splits)
        before = np.r_[len(splits), ranks[:-1]]
        edges: list[list[int]] = [[] for _ in splits]
        for position in np.flatnonzero(ranks != before).tolist():
            for rank in range(*sorted((before[position], ranks[position]))):
                edges[rank].append(position)
        for split, own in zip(splits, edges, strict=True):
            sets[split] = tuple(own)
    return sets
