"""The indices in a loaded model's trees, which their libraries follow without a check.

One that is out of range reads other memory, or ends the process. A cycle never ends.
"""

import gc
import json
import re
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evenhand.readers.estimators.boosters import loaded
from evenhand.support.errors import InputError

_WORDS_IN_A_BITSET = 8


def require_sound_trees(model: object) -> None:
    """Refuse a model with a damaged tree anywhere in it. LightGBM's are checked as text."""
    tree, owner = loaded("sklearn.tree._tree", "Tree"), loaded("sklearn.tree", "BaseDecisionTree")
    checks = [
        (owner, _check_decision_tree),
        (loaded("sklearn.ensemble._forest", "BaseForest"), _check_members),
        (loaded("sklearn.ensemble", "IsolationForest"), _check_members),
        (loaded("sklearn.ensemble._gb", "BaseGradientBoosting"), _check_stages),
        (loaded("sklearn.ensemble", "HistGradientBoostingClassifier"), _check_histogram_trees),
        (loaded("sklearn.ensemble", "HistGradientBoostingRegressor"), _check_histogram_trees),
        (loaded("sklearn.neighbors", "KDTree"), _check_neighbor_tree),
        (loaded("sklearn.neighbors", "BallTree"), _check_neighbor_tree),
        (loaded("xgboost", "Booster"), _check_xgboost),
    ]
    parts = list(_parts(model))
    for kind, check in checks:
        for part in parts:
            if isinstance(part, kind):
                check(part)
    # Only its estimator checks that the rows are as wide as a tree expects.
    owned = {id(getattr(part, "tree_", None)) for part in parts if isinstance(part, owner)}
    _require(all(id(p) in owned for p in parts if isinstance(p, tree)), "belongs to no estimator")


def _parts(model: object) -> Iterator[object]:
    """Every object that the model holds, once, whatever holds it."""
    seen, waiting = {}, [model]
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, type | ModuleType | FunctionType | str | float):
            continue
        seen[id(part)] = part
        yield part
        waiting += gc.get_referents(part)
        if isinstance(part, np.ndarray) and part.dtype.hasobject:
            waiting.append(np.asarray(part).tolist())


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise InputError(f"it is damaged: one of its trees {fault}")


def _require_below(indices: ArrayLike, count: int, what: str) -> None:
    indices = np.asarray(indices)
    _require(((indices >= 0) & (indices < count)).all(), f"points to {what} that does not exist")


def _check_splits(children: ArrayLike, features: ArrayLike, n_nodes: int, n_features: int) -> None:
    """`children` (2, splits) and `features` (splits,) are those of the nodes that are no leaves."""
    _require(n_nodes > 0, "has no nodes")
    _require_below(children, n_nodes, "a node")
    _require_below(features, n_features, "a feature")
    # No path from the root can loop if the root has no parent, and no other node has two.
    parents = np.bincount(np.ravel(children).astype(np.intp), minlength=1)
    _require(parents[0] == 0 and parents.max() <= 1, "has a cycle, or a node with two parents")


def _check_decision_tree(estimator: Any) -> None:
    if (tree := getattr(estimator, "tree_", None)) is None:  # An ensemble's unfitted template.
        return
    _require(0 < tree.node_count <= tree.capacity, "has no nodes")
    _require(tree.n_features == estimator.n_features_in_, "expects other features")
    _require(tree.value.size, "has no values")
    children = np.stack([tree.children_left, tree.children_right])
    splits = (children != -1).any(axis=0)
    _check_splits(children[:, splits], tree.feature[splits], tree.node_count, tree.n_features)
    _require((children > np.arange(tree.node_count))[:, splits].all(), "has its nodes out of order")
    level, depth = np.zeros(1, np.intp), 0
    while len(level := children[:, level[splits[level]]].ravel()):
        depth += 1
    _require(depth <= tree.max_depth, "is deeper than it says")  # It sizes `decision_path`.


def _check_members(ensemble: Any) -> None:
    """These ensembles check the width of the rows once, and tell their members not to."""
    subsets = getattr(ensemble, "estimators_features_", None)
    for position, member in enumerate(np.array(getattr(ensemble, "estimators_", []), object).flat):
        width = ensemble.n_features_in_ if subsets is None else len(subsets[position])
        fits = member.tree_.n_features == member.n_features_in_ == width <= ensemble.n_features_in_
        _require(fits, "expects other features")


def _check_stages(boosting: Any) -> None:
    _check_members(boosting)
    if hasattr(boosting, "estimators_"):
        classes = getattr(boosting, "n_classes_", 1)
        scores = classes if classes > 2 else 1
        fits = boosting.estimators_.shape[1] == boosting.n_trees_per_iteration_ == scores
        _require(fits, "points to a class that does not exist")


def _check_histogram_trees(boosting: Any) -> None:
    for predictor in (each for stage in getattr(boosting, "_predictors", ()) for each in stage):
        nodes, width = predictor.nodes, boosting.n_features_in_
        splits = nodes[nodes["is_leaf"] == 0]
        _check_splits([splits["left"], splits["right"]], splits["feature_idx"], len(nodes), width)
        if len(by_category := splits[splits["is_categorical"] != 0]):
            bitsets = predictor.raw_left_cat_bitsets
            count = len(bitsets) if bitsets.shape[1] == _WORDS_IN_A_BITSET else 0
            _require_below(by_category["bitset_idx"], count, "a set of categories")
            is_categorical = boosting._bin_mapper.is_categorical_
            _require(is_categorical[by_category["feature_idx"]].all(), "expects other features")


def _check_neighbor_tree(tree: Any) -> None:
    """The children of node i are 2i + 1 and 2i + 2, and each node holds a run of `order`."""
    data, order, nodes, bounds = map(np.asarray, tree.get_arrays())
    _require(len(nodes), "has no nodes")
    _require_below(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, len(nodes), "a node")
    _require_below(order, len(data), "a row")
    _require_below([nodes["idx_start"], nodes["idx_end"]], len(order) + 1, "a row")
    corners = 2 if isinstance(tree, loaded("sklearn.neighbors", "KDTree")) else 1
    _require(bounds.shape == (corners, len(nodes), data.shape[1]), "expects other features")


def _check_xgboost(booster: Any) -> None:
    learner = json.loads(booster.save_raw("json"))["learner"]
    sizes, kind = learner["learner_model_param"], learner["gradient_booster"]
    model = kind.get("gbtree", kind)["model"]
    scores = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    _require_below(model.get("tree_info", []), scores, "a class")
    for tree in model.get("trees", ()):
        children = np.array([tree["left_children"], tree["right_children"]])
        splits = children[0] != -1
        features = np.array(tree["split_indices"])[splits]
        _check_splits(children[:, splits], features, len(splits), int(sizes["num_feature"]))


def require_sound_lightgbm(text: str) -> None:
    """Check a model's text before LightGBM loads it: even to write it again follows the indices."""
    header, *trees = (
        dict(re.findall(r"^(\w+)=(.*)$", block, re.MULTILINE))
        for block in text.replace("\r", "\n").partition("\nend of trees")[0].split("\nTree=")
    )
    for tree in trees:
        left, right, features, leaf_features = (
            np.array(tree.get(key, "").split(), np.int64)
            for key in ("left_child", "right_child", "split_feature", "leaf_features")
        )
        children, n_splits = np.stack([left, right]), len(left)
        _require((children < n_splits).all(), "points to a node that does not exist")
        children = np.where(children < 0, n_splits + ~children, children)  # Leaf i is ~i.
        n_nodes, width = n_splits + int(tree["num_leaves"]), int(header["max_feature_idx"]) + 1
        _check_splits(children, np.r_[features, leaf_features], n_nodes, width)
        by_category = np.array(tree["decision_type"].split(), np.int64) & 1 == 1
        sets = np.array(tree["threshold"].split(), float)[by_category]
        _require_below(sets, int(tree["num_cat"]), "a set of categories")
