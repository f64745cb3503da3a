"""ONNX's TreeEnsembleClassifier and TreeEnsembleRegressor, as onnxruntime adds them up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.models import Model
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.readers.estimators.features import Features
from evenhand.readers.models.cuts import SINGLE, Lead
from evenhand.readers.models.splits import Nodes, as_float32
from evenhand.readers.models.tree_sums import SharedTrees
from evenhand.readers.preprocessing.pipelines import NotCompilable

_MODES = ("LEAF", *(f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")))
_LEAF, _AT_MOST, _BELOW, _AT_LEAST, _ABOVE, _EQUAL, _UNEQUAL = range(len(_MODES))


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """The scores that one node computes from the tensor `source`."""

    source: str
    attributes: Mapping[str, Any]
    prefix: str
    """Of the attributes about leaves: "class" or "target"."""
    width: int

    def _numbers(self, name: str) -> Floats:
        own = self.attributes
        return np.array(own.get(f"{name}_as_tensor", own.get(name, ())), dtype=float)

    def _integers(self, name: str) -> Integers:
        return np.array(self.attributes.get(name, ()), dtype=np.int64)

    @cached_property
    def bases(self) -> Floats:
        return self._numbers("base_values")

    @cached_property
    def leaf_scores(self) -> Integers:
        """For each weight at a leaf, the score that it adds to."""
        return self._integers(f"{self.prefix}_ids")

    @cached_property
    def leaf_weights(self) -> Floats:
        return self._numbers(f"{self.prefix}_weights")

    @cached_property
    def _modes(self) -> Integers:
        return np.asarray(pd.Index(_MODES).get_indexer(self.attributes["nodes_modes"]))

    @cached_property
    def _tree_ids(self) -> Integers:
        return self._integers("nodes_treeids")

    @cached_property
    def _roots(self) -> Integers:
        return np.flatnonzero(np.diff(self._tree_ids, prepend=self._tree_ids[0] - 1))

    def _positions(self, trees: Integers, nodes: Integers) -> Integers:
        known = pd.Index((self._tree_ids << 32) + self._integers("nodes_nodeids"))
        if not known.is_unique or len(self._roots) != len(np.unique(self._tree_ids)):
            raise NotCompilable("its nodes are not listed once each, tree by tree")
        return np.asarray(known.get_indexer((trees << 32) + nodes))

    @cached_property
    def _at_leaves(self) -> tuple[Floats, Flags]:
        """Each node's weights (nodes, scores), and which of them are given."""
        own = (self._integers(f"{self.prefix}_{name}") for name in ("treeids", "nodeids"))
        places = self._positions(*own), self.leaf_scores
        weights, is_given = (
            np.zeros((len(self._modes), self.width), kind) for kind in (float, bool)
        )
        if (places[0] < 0).any() or not np.isin(places[1], range(self.width)).all():
            raise NotCompilable("a weight of its trees belongs to no leaf or no class")
        weights[places], is_given[places] = self.leaf_weights, True
        if is_given.sum() < len(self.leaf_weights):
            raise NotCompilable("a leaf of its trees has two weights for one class")
        return weights, is_given

    @property
    def scores_every_class(self) -> bool:
        """onnxruntime passes over a class that no leaf of a row has a weight for."""
        is_covered = self._at_leaves[1] | (self._modes != _LEAF)[:, None]
        return bool(np.logical_and.reduceat(is_covered, self._roots).any(axis=0).all())

    @property
    def weights(self) -> Floats:
        return self._at_leaves[0]

    def compared_for_equality(self) -> dict[int, list[float]]:
        """By feature, the numbers that it takes for categories."""
        chosen = np.isin(self._modes, (_EQUAL, _UNEQUAL))
        values = pd.Series(self._numbers("nodes_values")[chosen])
        by_feature = values.groupby(self._integers("nodes_featureids")[chosen])
        return {int(feature): sorted(set(own)) for feature, own in by_feature}

    @cached_property
    def _trees(self) -> list[Nodes]:
        modes, values = self._modes, self._numbers("nodes_values")
        is_test = modes != _LEAF
        true, false = (
            self._positions(self._tree_ids, self._integers(f"nodes_{side}nodeids"))
            for side in ("true", "false")
        )
        children = np.r_[true[is_test], false[is_test], self._roots]
        if (modes < 0).any() or (children < 0).any() or np.bincount(children).max() > 1:
            raise NotCompilable("its nodes do not form trees")
        tracks = self._integers("nodes_missing_value_tracks_true")
        gap_is_true = (tracks != 0 if len(tracks) else False) | (modes == _UNEQUAL)
        turned = np.isin(modes, (_AT_LEAST, _ABOVE, _UNEQUAL))
        is_strict = np.isin(modes, (_BELOW, _AT_LEAST))
        thresholds = np.where(is_strict, np.nextafter(values, -np.inf), values)
        left, right = np.where(turned, false, true), np.where(turned, true, false)
        features, is_equality = self._integers("nodes_featureids"), modes >= _EQUAL
        trees = []
        for start, stop in zip(self._roots, [*self._roots[1:], len(modes)], strict=True):
            own = slice(start, stop)
            trees.append(
                Nodes(
                    features[own],
                    thresholds[own],
                    gap_is_true[own] != turned[own],
                    np.where(is_test[own], left[own] - start, -1),
                    right[own] - start,
                    {at: (values[start + at],) for at in np.flatnonzero(is_equality[own]).tolist()},
                )
            )
        return trees

    def model(self, features: Features, leads: Sequence[Lead], is_double: bool) -> Model:
        """`is_double` is about its input. Any other is compared in float32."""
        weights, bases = self.weights, np.zeros(self.width)
        if self.attributes.get("aggregate_function") == "AVERAGE":
            weights = weights / len(self._roots)
        bases[: len(self.bases)] = self.bases
        if not is_double and (as_float32(own := self._numbers("nodes_values")) != own).any():
            raise NotCompilable("its thresholds are more precise than its inputs")
        seen = features.values if is_double else None
        values = np.split(weights, self._roots[1:])
        return SharedTrees(self._trees, values, bases, features, seen, SINGLE).model(leads)
