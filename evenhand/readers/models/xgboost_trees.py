"""An XGBoost model, from its own JSON, as sums of trees. It does everything in float32."""

import json
from typing import Any

import numpy as np
from scipy.special import expit, logit

from evenhand.ir.models import Model
from evenhand.ir.schema import Floats
from evenhand.readers.estimators.boosters import (
    LOGISTIC,
    SOFTMAX,
    NativeXGBoost,
    dart_weights,
    forest_of,
    learner_of,
    xgboost_of,
)
from evenhand.readers.estimators.features import Features
from evenhand.readers.models.cuts import SINGLE, Cut, Question, logistic, softmax_slack
from evenhand.readers.models.splits import Nodes, as_float32
from evenhand.readers.models.tree_sums import Boosted
from evenhand.readers.preprocessing.pipelines import NotCompilable

_SUREST_BASE = 1e-6
_PLAIN_SCORES = tuple(
    f"reg:{loss}error" for loss in ("absolute", "pseudohuber", "quantile", "squared", "squaredlog")
)


def base_scores(learner: Any) -> Floats:
    """Where each score starts."""
    settings = learner["learner_model_param"]
    stored = _exact(np.atleast_1d(json.loads(settings["base_score"])))
    bases = logit(stored) if learner["objective"]["name"] in LOGISTIC else stored
    return np.broadcast_to(bases, max(int(settings["num_class"]), 1))


def missing_number(estimator: Any) -> float:
    """The value that the estimator was told stands for a gap."""
    missing = getattr(estimator, "missing", None)
    return np.nan if missing is None else float(np.float32(missing))


def read(estimator: Any, features: Features, question: Question) -> Model:
    learner = learner_of(xgboost_of(estimator))
    objective = learner["objective"]["name"]
    if objective not in NativeXGBoost.objectives:
        raise NotCompilable(f"there is no reader for XGBoost's objective {objective}")
    boosted = _boosted(estimator, learner, features)
    link = logistic(SINGLE)
    if objective in SOFTMAX:
        return boosted.of_many(question, softmax_slack(SINGLE))
    if objective == "binary:hinge":
        return boosted.of_two(question.on_score(Cut.above(0), None))
    if objective == "binary:logitraw" and not isinstance(estimator, NativeXGBoost):
        # XGBClassifier takes the raw score for a probability.
        return boosted.of_two(question.on_score(Cut.above(0.5), None))
    return boosted.of_two(question.on_score(Cut.above(0.5).before(link), link))


def read_regressor(estimator: Any, features: Features, question: Question) -> Model:
    learner = learner_of(xgboost_of(estimator))
    if (objective := learner["objective"]["name"]) not in _PLAIN_SCORES + LOGISTIC:
        raise NotCompilable(f"there is no reader for XGBoost's objective {objective}")
    cut = question.cut.before(logistic(SINGLE)) if objective in LOGISTIC else question.cut
    return _boosted(estimator, learner, features).of_two(cut)


def _boosted(estimator: Any, learner: Any, features: Features) -> Boosted:
    if learner["gradient_booster"]["name"] == "gblinear":
        raise NotCompilable("there is no reader for XGBoost's gblinear, as there is for gbtree")
    forest = forest_of(learner)
    # XGBClassifier stops at the best iteration. A Booster uses every tree.
    best = getattr(estimator, "best_iteration", None)
    trees = forest["trees"][: None if best is None else forest["iteration_indptr"][best + 1]]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
        raise NotCompilable("there is no reader for XGBoost's multi_output_tree")

    bases, base_error = base_scores(learner), 0.0
    if learner["objective"]["name"] in LOGISTIC:
        chance = float(expit(bases[0]))
        if not _SUREST_BASE < chance < 1 - _SUREST_BASE:
            raise NotCompilable(f"its base_score is {chance:g}, which versions of XGBoost clip")
        # It takes -log(1 / p - 1), which is exact at one half and cancels near 1.
        base_error = 0.0 if chance == 0.5 else 4 * SINGLE / (1 - chance)
    weights = np.ones(len(trees))
    if stored := dart_weights(learner):
        weights = _exact(stored[: len(trees)])
        # Dart may add the base to each leaf, and take it off again.
        base_error += 4 * SINGLE * float(np.abs(bases).max() * weights.sum())

    categorical = {
        tree["split_indices"][node] for tree in trees for node in tree["categories_nodes"]
    }

    def seen(feature: int) -> Floats:
        # What a sparse matrix does not store is missing, not zero.
        values = as_float32(features.values(feature, np.nan if features.is_sparse else 0.0))
        values[values == missing_number(estimator)] = np.nan
        return np.floor(values) if feature in categorical else values

    return Boosted(
        list(map(_nodes, trees)),
        [w * _exact(tree["split_conditions"]) for w, tree in zip(weights, trees, strict=True)],
        forest["tree_info"][: len(trees)],
        bases,
        features,
        seen,
        SINGLE,
        base_error,
    )


def _exact(printed: Any) -> Floats:
    """The float32 numbers that these decimals stand for."""
    return as_float32(np.array(printed, dtype=float))


def _nodes(tree: Any) -> Nodes:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    runs = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    sets = [tuple(tree["categories"][start : start + size]) for start, size in runs]
    # The listed categories go right, so those nodes are turned around.
    turned = np.array(tree["split_type"]) == 1
    return Nodes(
        np.array(tree["split_indices"]),
        np.nextafter(_exact(tree["split_conditions"]), -np.inf),  # It tests for less than.
        np.array(tree["default_left"], dtype=bool) != turned,
        np.where(turned, right, left),
        np.where(turned, left, right),
        dict(zip(tree["categories_nodes"], sets, strict=True)),
    )
