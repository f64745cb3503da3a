"""How many training rows a fitted model records in its leaves, and the leaves that rows reach."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import ensemble

from evenhand.ir.schema import Floats, Integers
from evenhand.readers.estimators.boosters import (
    LOGISTIC,
    SOFTMAX,
    dart_weights,
    forest_of,
    learner_of,
    lightgbm_of,
    sections_of,
    xgboost_of,
)
from evenhand.readers.models.catboost_trees import CatBoostTrees
from evenhand.readers.models.lightgbm_trees import numbers
from evenhand.readers.models.trees import intake, takes_categories
from evenhand.readers.models.xgboost_trees import base_scores, missing_number

TREE_ENSEMBLES = (
    ensemble.AdaBoostClassifier,
    ensemble.AdaBoostRegressor,
    ensemble.BaggingClassifier,
    ensemble.BaggingRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.GradientBoostingClassifier,
    ensemble.GradientBoostingRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
)
_TREES_EXAMINED = 50


@dataclass(frozen=True, eq=False)
class Leaves:
    """The leaves of one tree, by number. A number that is no leaf's has nothing recorded."""

    reached: Integers
    """The leaf of each row."""
    recorded: Any
    """The different training rows in each leaf."""
    weights: Any = None
    """Their weight, if rows may count more than once."""


def leaves_of(estimator: Any, features: Callable[[], Any]) -> Iterator[Leaves]:
    """For the first trees. There are none if the estimator keeps no such record."""
    if xgboost_of(estimator) is not None:
        found = _xgboost(estimator, features)
    elif (booster := lightgbm_of(estimator)) is not None:
        found = _lightgbm(booster, features())
    elif isinstance(estimator, CatBoostTrees):
        found = _catboost(estimator, features())
    elif isinstance(estimator, ensemble.HistGradientBoostingClassifier):
        found = _histogram(estimator, features())
    else:
        found = _scikit_learn(estimator, features)
    return islice(found, _TREES_EXAMINED)


def as_float32_matrix(features: Any) -> Any:
    if sparse.issparse(features):
        return sparse.csr_array(features, dtype=np.float32)
    return pd.DataFrame(features).to_numpy(dtype=np.float32, na_value=np.nan)


def scikit_learn_trees(
    estimator: Any, features: Callable[[], Any]
) -> Iterator[tuple[Any, Any, Integers]]:
    """Each `tree_`, the matrix that it takes, and which features that matrix holds."""
    members: Any = [estimator] if hasattr(estimator, "tree_") else []
    if isinstance(estimator, TREE_ENSEMBLES):
        members = estimator.estimators_
        members = members.ravel() if isinstance(members, np.ndarray) else members
    if not len(members) or not hasattr(members[0], "tree_"):
        return
    if not takes_categories(estimator) and any(map(takes_categories, members)):
        return  # Each tree numbers the categories for itself.
    matrix = as_float32_matrix(intake(estimator, features()))
    subsets = getattr(estimator, "estimators_features_", None)
    for number, member in enumerate(members):
        if subsets is None:
            yield member.tree_, matrix, np.arange(matrix.shape[1])
        else:
            yield member.tree_, matrix[:, subsets[number]], subsets[number]


def _scikit_learn(estimator: Any, features: Callable[[], Any]) -> Iterator[Leaves]:
    for tree, matrix, _ in scikit_learn_trees(estimator, features):
        is_leaf = tree.children_left < 0
        counts, weights = tree.n_node_samples * is_leaf, tree.weighted_n_node_samples * is_leaf
        yield Leaves(tree.apply(matrix), counts, weights)


def _histogram(estimator: Any, features: Any) -> Iterator[Leaves]:
    matrix = estimator._preprocess_X(features, reset=False)
    known = estimator._bin_mapper.make_known_categories_bitsets()
    for tree in (member for stage in estimator._predictors for member in stage):
        # It has no `apply`, so a copy predicts the number of the leaf.
        nodes = tree.nodes.copy()
        nodes["value"] = np.arange(len(nodes))
        numbered = type(tree)(nodes, tree.binned_left_cat_bitsets, tree.raw_left_cat_bitsets)
        reached = numbered.predict(matrix, *known, n_threads=1).astype(np.int64)
        yield Leaves(reached, nodes["count"].astype(np.int64) * nodes["is_leaf"])


def _lightgbm(booster: Any, features: Any) -> Iterator[Leaves]:
    rounds = -(-_TREES_EXAMINED // booster.num_model_per_iteration())
    reached = booster.predict(features, pred_leaf=True, num_iteration=rounds)
    trees = sections_of(booster, rounds)[1]
    for own, tree in zip(reached.reshape(len(reached), -1).T, trees, strict=True):
        yield Leaves(own, numbers(tree, "leaf_count"))


def _catboost(estimator: CatBoostTrees, features: Any) -> Iterator[Leaves]:
    """It records the weight of each leaf, which is a count unless the rows were weighted."""
    model, weights = estimator.model, estimator.leaf_weights()
    if not weights.any() or (weights % 1).any():
        return
    reached = model.calc_leaf_indexes(features, 0, min(_TREES_EXAMINED, model.tree_count_))
    counts = np.split(weights.astype(np.int64), np.cumsum(model.get_tree_leaf_counts())[:-1])
    yield from map(Leaves, reached.T.astype(np.int64), counts)


def _xgboost(estimator: Any, features: Callable[[], Any]) -> Iterator[Leaves]:
    """It records each leaf's sum of hessians, which follow from the scores of the round before."""
    from xgboost import DMatrix

    booster = xgboost_of(estimator)
    learner = learner_of(booster)
    forest, objective = forest_of(learner), learner["objective"]
    trees = forest.get("trees")
    if not trees or objective["name"] not in LOGISTIC + SOFTMAX:
        return
    if int(trees[0]["tree_param"]["size_leaf_vector"]) > 1:
        return
    # Dart reweighs earlier trees as it goes, so only its first round can be followed.
    most = 1 if dart_weights(learner) else _TREES_EXAMINED
    starts = forest["iteration_indptr"]
    starts = starts[: int(np.searchsorted(starts, most)) + 1]
    try:
        rows = DMatrix(features(), missing=missing_number(estimator), enable_categorical=True)
    except ValueError:  # It predicts on some values, such as infinity, that it cannot train on.
        return
    reached = booster.predict(rows, pred_leaf=True, iteration_range=(0, len(starts) - 1))
    reached = reached.reshape(rows.num_row(), -1).T.astype(np.int64, order="C")
    scores = np.tile(base_scores(learner), (rows.num_row(), 1))
    if float(objective.get("reg_loss_param", {}).get("scale_pos_weight", 1)) != 1:
        yield Leaves(reached[0], _unweighted(booster, trees[0], float(expit(scores[0, 0]))))
        return
    for start, stop in pairwise(starts):
        chances = softmax(scores, axis=1) if objective["name"] in SOFTMAX else expit(scores)
        hessians = chances * (1 - chances) * (2 if objective["name"] in SOFTMAX else 1)
        for number in range(start, stop):
            tree, own, score = trees[number], reached[number], forest["tree_info"][number]
            covers = _covers(tree)
            counts = np.bincount(own, minlength=len(covers))
            sums = np.bincount(own, hessians[:, score], len(covers))
            typical = np.where(sums > 0, sums / counts.clip(1), 0.25)
            yield Leaves(own, np.rint(covers / typical))
            scores[:, score] += np.array(tree["split_conditions"])[own]


def _covers(tree: Any) -> Floats:
    # A pruned node stays in the arrays, with a mark in place of its feature.
    is_kept = np.array(tree["split_indices"]) < int(tree["tree_param"]["num_feature"])
    return np.where(is_kept & (np.array(tree["left_children"]) < 0), tree["sum_hessian"], 0.0)


def _unweighted(booster: Any, first: Any, chance: float) -> Floats:
    """With `scale_pos_weight`, a leaf's hessians and gradients together give both classes' rows."""
    settings = json.loads(booster.save_config())["learner"]
    training = settings["gradient_booster"].get("gbtree", settings["gradient_booster"])
    rate, penalty = (float(training["tree_train_param"][name]) for name in ("eta", "lambda"))
    weight = float(settings["objective"]["reg_loss_param"]["scale_pos_weight"])
    covers = _covers(first)
    everyone = covers / (chance * (1 - chance))
    positives = chance * everyone + np.array(first["split_conditions"]) * (covers + penalty) / rate
    return np.where(covers > 0, np.rint(everyone - positives + positives / weight), 0).clip(0)
