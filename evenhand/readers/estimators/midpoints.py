"""Training rows, found by the thresholds that a model's trees took from their values.

A tree cuts halfway between two training values, or at one. Where a column's values seldom repeat,
fresh rows hardly ever give a threshold exactly.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import poisson
from sklearn.ensemble import HistGradientBoostingClassifier

from evenhand.ir.schema import Floats, is_numeric
from evenhand.readers.estimators.boosters import (
    forest_of,
    learner_of,
    lightgbm_of,
    sections_of,
    xgboost_of,
)
from evenhand.readers.estimators.leaves import scikit_learn_trees

_TREES_EXAMINED = 20
_ROUNDS_EXAMINED = 100
_MOST_ROWS = 100_000
_MOST_PATHS = 200_000
_MOST_CHANCE = 0.1
_LEAST_EXPECTED = 0.1
_COLUMNS = ["feature", "threshold", "below", "above"]


def chance_of_thresholds(estimator: Any, features: Callable[[], Any]) -> float:
    """For an estimator with trees: the chance that fresh rows give so many of its thresholds."""
    numbers = _Numbers(_by_position(features()), estimator)
    if not numbers.columns:
        return 1.0
    found = [*_in_nodes(estimator, features, numbers), *_in_columns(estimator, numbers)]
    if not found:
        return 1.0
    splits = pd.DataFrame(np.vstack(found), columns=_COLUMNS).dropna().drop_duplicates()
    hits, expected = 0, 0.0
    for feature, own in splits.groupby("feature"):
        values, counts = numbers.columns[int(feature)]
        threshold, below, above = own[_COLUMNS[1:]].to_numpy().T
        is_rare = (counts[np.searchsorted(values, [below, above])] == 1).all(axis=0)
        # A rare value recurs by the rate of Good and Turing; a sum, as its digits allow.
        recurs = _recurrence(counts)
        rounding = 4 * np.spacing(np.abs(threshold))
        grid = np.maximum(np.diff(values).min(), numbers.precision * np.abs(threshold))
        chances = 4 * grid / (above - below) + (recurs if numbers.cuts_at_values else recurs**2)
        is_hit = np.abs(below / 2 + above / 2 - threshold) <= rounding
        if numbers.cuts_at_values:
            is_hit |= below == threshold
        is_telling = is_rare & (chances < _MOST_CHANCE)
        hits += len(np.unique(threshold[is_hit & is_telling]))
        expected += chances[is_telling].sum()
    return float(poisson.sf(hits - 1, expected + _LEAST_EXPECTED))


def _by_position(matrix: Any) -> pd.DataFrame:
    """The first rows, with positions for names. Of a sparse matrix, its well-filled columns."""
    if not sparse.issparse(matrix):
        frame = pd.DataFrame(matrix).iloc[:_MOST_ROWS]
        return frame.set_axis(range(frame.shape[1]), axis=1)
    matrix = sparse.csr_array(matrix)[:_MOST_ROWS].tocsc()
    filled = np.flatnonzero(2 * np.diff(matrix.indptr) > matrix.shape[0])
    return pd.DataFrame(matrix[:, filled].toarray(), columns=filled)


def _recurrence(counts: Any) -> float:
    return float(2 * (counts == 2).sum() + 1) / max(int((counts == 1).sum()), 1)


class _Numbers:
    """The features whose values seldom repeat, as the estimator sees them."""

    def __init__(self, matrix: pd.DataFrame, estimator: Any) -> None:
        is_histogram = isinstance(estimator, HistGradientBoostingClassifier)
        kind = np.float64 if is_histogram or lightgbm_of(estimator) is not None else np.float32
        self.rows = len(matrix)
        self.precision = float(np.finfo(kind).eps)
        self.cuts_at_values = is_histogram or xgboost_of(estimator) is not None
        self.columns: dict[Any, tuple[Floats, Any]] = {}
        """By position: the distinct values, and how often each occurs."""
        for position, cells in matrix.infer_objects().items():
            if is_numeric(cells):
                own = cells.to_numpy(dtype=kind, na_value=np.nan).astype(float)
                values, counts = np.unique(own[np.isfinite(own)], return_counts=True)
                if _recurrence(counts) ** 2 < _MOST_CHANCE:
                    self.columns[position] = values, counts


def _in_nodes(estimator: Any, features: Callable[[], Any], numbers: _Numbers) -> Iterator[Floats]:
    """For each tree of scikit-learn: its splits, with the nearest values that reach each one."""
    count = min(_TREES_EXAMINED, _MOST_PATHS // numbers.rows)
    for tree, whole, taken in islice(scikit_learn_trees(estimator, features), count):
        matrix = whole[: numbers.rows]
        paths = sparse.csc_array(tree.decision_path(matrix))
        sizes = np.diff(paths.indptr)
        cells = matrix[paths.indices, np.repeat(tree.feature.clip(0), sizes)].astype(float)
        limits, reached = np.repeat(tree.threshold, sizes), np.flatnonzero(sizes)
        cells[np.isinf(cells)], starts = np.nan, paths.indptr[reached]
        below = np.fmax.reduceat(np.where(cells <= limits, cells, np.nan), starts)
        above = np.fmin.reduceat(np.where(cells > limits, cells, np.nan), starts)
        feature = np.where(tree.feature < 0, -1, taken[tree.feature.clip(0)])[reached]
        splits = np.column_stack([feature, tree.threshold[reached], below, above])
        yield splits[np.isin(feature, list(numbers.columns))]


def _in_columns(estimator: Any, numbers: _Numbers) -> Iterator[Floats]:
    """A booster bins whole columns. For each: its thresholds, with the values next to them."""
    if not (pairs := list(_booster_splits(estimator))):
        return
    features, thresholds = (np.concatenate(own) for own in zip(*pairs, strict=True))
    for feature, (values, _) in numbers.columns.items():
        own = np.unique(thresholds[features == feature])
        after, padded = np.searchsorted(values, own, "right"), np.r_[np.nan, values, np.nan]
        yield np.column_stack([np.full(len(own), feature), own, padded[after], padded[after + 1]])


def _booster_splits(estimator: Any) -> Iterator[tuple[Any, Any]]:
    """Features and their thresholds, in pieces."""
    if (booster := xgboost_of(estimator)) is not None:
        rounds = min(booster.num_boosted_rounds(), _ROUNDS_EXAMINED)
        for tree in forest_of(learner_of(booster[:rounds]))["trees"]:
            splits = np.array(tree["left_children"]) >= 0
            thresholds = np.array(tree["split_conditions"], dtype=np.float32).astype(float)
            yield np.array(tree["split_indices"])[splits], thresholds[splits]
    elif (booster := lightgbm_of(estimator)) is not None:
        for tree in sections_of(booster, _ROUNDS_EXAMINED)[1]:
            own = [np.array(tree[name].split(), float) for name in ("split_feature", "threshold")]
            yield own[0], own[1]
    elif isinstance(estimator, HistGradientBoostingClassifier):
        is_category = estimator.is_categorical_
        # It moves the categories to the front.
        order = np.arange(estimator.n_features_in_)
        order = order if is_category is None else np.argsort(~is_category, kind="stable")
        for feature, thresholds in zip(order, estimator._bin_mapper.bin_thresholds_, strict=True):
            yield np.full(len(thresholds), feature), thresholds
