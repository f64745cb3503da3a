"""A scikit-learn decision tree, as tests on the user's columns."""

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from evenhand.ir.events import LEAF, Edges, Event, Tree
from evenhand.ir.models import Model
from evenhand.ir.schema import Flags, Floats
from evenhand.readers.features import Features

KINDS = (DecisionTreeClassifier,)


def read(estimator: Any, features: Features, favorable: int) -> Model:
    nodes = estimator.tree_
    events: dict[Event, int] = {}
    test = np.full(nodes.node_count, LEAF, dtype=np.int64)
    splits_on = np.where(nodes.children_left < 0, -1, nodes.feature)
    for feature in np.unique(splits_on[splits_on >= 0]).tolist():
        splits = np.flatnonzero(splits_on == feature)
        # scikit-learn casts features to float32, and compares them with float64 thresholds.
        values = features.values(feature).astype(np.float32).astype(np.float64)
        sets = _going_left(values, nodes.threshold[splits], nodes.missing_go_to_left[splits] == 1)
        column = features.sources[feature]
        test[splits] = [events.setdefault(Event(column, edges), len(events)) for edges in sets]
    accepts = nodes.value[:, 0, :].argmax(axis=1) == favorable
    left, right = nodes.children_left.astype(np.int64), nodes.children_right.astype(np.int64)
    return Model(trees=(Tree(list(events), test, left, right, accepts),))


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
