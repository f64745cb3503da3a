"""A LightGBM model, from its own text, as sums of trees."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.ir.models import Model
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.readers.estimators.boosters import NativeClassifier, Section, lightgbm_of, sections_of
from evenhand.readers.estimators.categories import as_codes
from evenhand.readers.estimators.features import Features
from evenhand.readers.models.cuts import (
    DOUBLE,
    SINGLE,
    Cut,
    Question,
    dividing,
    logistic,
    rising,
    softmax_slack,
)
from evenhand.readers.models.splits import Nodes, set_bits
from evenhand.readers.models.tree_sums import Boosted
from evenhand.readers.preprocessing.pipelines import NotCompilable

_COUNTS_AS_ZERO = float(np.float32(1e-35))
_OF_CLASSES = ("binary", "cross_entropy", "multiclass")
_PLAIN_SCORES = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
_EXPONENTIAL_SCORES = ("poisson", "gamma", "tweedie")
_ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2


def numbers(tree: Section, name: str, dtype: type = np.int64) -> Any:
    return np.array(tree.get(name, "").split(), dtype=dtype)


class Splits(NamedTuple):
    """The tests of all of a booster's trees."""

    feature: Integers
    threshold: Floats
    is_categorical: Flags
    zero_is_gap: Flags


def splits_of(booster: Any) -> Splits:
    trees = sections_of(booster)[1]
    names = ("split_feature", "threshold", "decision_type")
    joined = {name: " ".join(tree.get(name, "") for tree in trees) for name in names}
    kinds = numbers(joined, "decision_type")
    return Splits(
        numbers(joined, "split_feature"),
        numbers(joined, "threshold", np.float64),
        kinds & 1 == 1,
        (kinds >> 2 & 3 == _ZERO_IS_MISSING) & (kinds & 1 == 0),
    )


def without_specks(values: Floats) -> Floats:
    """LightGBM takes the tiniest numbers for zero."""
    return np.where(np.abs(values) <= _COUNTS_AS_ZERO, 0.0, values)


def intake(estimator: Any, matrix: Any) -> Any:
    if isinstance(matrix, pd.DataFrame):
        return as_codes(estimator, matrix)
    if sparse.issparse(matrix) or matrix.dtype == np.float64:
        return matrix
    # LGBMClassifier makes doubles of objects. Every other array becomes float32.
    is_kept = matrix.dtype == object and not isinstance(estimator, NativeClassifier)
    return matrix if is_kept else matrix.astype(np.float32)


def read(estimator: Any, features: Features, question: Question) -> Model:
    header, trees = sections_of(lightgbm_of(estimator))
    objective, *settings = header.get("objective", "custom").split()
    is_classifier = hasattr(estimator, "classes_")
    if objective not in (_OF_CLASSES if is_classifier else _PLAIN_SCORES + _EXPONENTIAL_SCORES):
        raise NotCompilable(f"there is no reader for LightGBM's objective {objective}")
    if "sqrt" in settings:
        raise NotCompilable("there is no reader for LightGBM's reg_sqrt")
    if any(tree.get("is_linear") == "1" for tree in trees):
        raise NotCompilable("there is no reader for LightGBM's linear_tree")
    if getattr(estimator, "pred_early_stop", False):
        raise NotCompilable("with pred_early_stop, LightGBM skips trees for some rows")

    members = list(map(_nodes, trees))
    categorical = {int(member.feature[node]) for member in members for node in member.categories}

    def seen(feature: int) -> Floats:
        values = without_specks(features.values(feature))
        return np.trunc(values) if feature in categorical else values

    scores = int(header["num_tree_per_iteration"])
    leaves = (numbers(tree, "leaf_value", np.float64) for tree in trees)
    boosted = Boosted(
        members,
        [np.concatenate([np.zeros(len(own) - 1), own]) for own in leaves],
        [tree % scores for tree in range(len(trees))],
        np.zeros(scores),
        features,
        seen,
    )
    # A random forest averages its trees, but not in its raw score.
    rounds = len(trees) // scores if "average_output" in header else 1
    if not is_classifier:
        cut = question.cut if objective in _PLAIN_SCORES else question.cut.before(rising(np.exp))
        return boosted.of_two(cut.before(dividing(rounds)))
    if objective == "multiclass":
        return boosted.of_many(question, rounds * softmax_slack(DOUBLE))
    steepness = float(dict(each.split(":") for each in settings).get("sigmoid", 1))
    # The text has six digits of the steepness, which matters for any threshold but one half.
    is_exact = steepness == 1 or question.method == "predict"
    link = logistic(DOUBLE if is_exact else 2 * SINGLE, steepness)
    cut = question.on_score(Cut.above(0.5).before(link), link)
    return boosted.of_two(
        cut if question.method == "decision_function" else cut.before(dividing(rounds))
    )


def _nodes(tree: Section) -> Nodes:
    """LightGBM numbers tests from 0 up and leaves from -1 down. Here the leaves follow."""
    tests = int(tree["num_leaves"]) - 1

    def padded(values: Any, at_leaves: int = 0) -> Any:
        return np.concatenate([values[:tests], np.full(tests + 1, at_leaves)])

    def children(name: str) -> Any:
        own = numbers(tree, name)
        return padded(np.where(own < 0, tests + ~own, own), -1)

    kinds, thresholds = numbers(tree, "decision_type"), numbers(tree, "threshold", np.float64)
    is_categorical, missing = kinds & 1 == 1, kinds >> 2 & 3
    # Where it has no direction for gaps, a gap counts as zero.
    has_direction = (missing == _ZERO_IS_MISSING) | (missing == _NAN_IS_MISSING)
    gaps_left = np.where(has_direction, kinds & 2 == 2, thresholds >= 0)
    sets = np.split(numbers(tree, "cat_threshold"), numbers(tree, "cat_boundaries")[1:])
    return Nodes(
        padded(numbers(tree, "split_feature")),
        padded(thresholds),
        padded(gaps_left & ~is_categorical),
        children("left_child"),
        children("right_child"),
        {n: set_bits(sets[int(thresholds[n])]) for n in np.flatnonzero(is_categorical).tolist()},
        padded((missing == _ZERO_IS_MISSING) & ~is_categorical),
    )
