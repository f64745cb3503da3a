"""Signs, in a fitted model, that it was trained on the rows it is being judged on."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betainc
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from evenhand.ir.schema import is_numeric
from evenhand.readers.estimators.features import transformed
from evenhand.readers.estimators.inputs import as_input, fitted_names
from evenhand.readers.estimators.leaves import Leaves, as_float32_matrix, leaves_of
from evenhand.readers.estimators.pipelines import steps_by_column
from evenhand.readers.estimators.steps import as_array
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.models.ensembles import FORESTS

_VECTORS_EXAMINED = 50
_COINCIDENCE = 1e-9


def sign_of_training(model: Any, rows: pd.DataFrame) -> str | None:
    """What shows that `rows` are, or include, the training rows. None if nothing does."""
    parts = parts_of(model)
    steps, estimator = parts.steps, parts.estimator
    if _has_scaled(steps, fitted_names(model) or list(rows), rows):
        return "its scaler was fitted on exactly these values"

    @cache
    def features() -> Any:
        return transformed(steps, as_input(model, rows.copy()))

    is_as_many = _drawn_from(estimator, len(rows))
    if _fill(leaves_of(estimator, features), len(rows), is_as_many) or _redrawn(
        estimator, features
    ):
        return "these rows fill the leaves just as its training rows did"
    if isinstance(estimator, KNeighborsClassifier) and len(rows) == estimator.n_samples_fit_:
        own = estimator.kneighbors(features(), n_neighbors=1)[0]
        if np.allclose(own, 0, atol=1e-5):
            return "it stores these very rows as its neighbors"
    elif getattr(estimator, "shape_fit_", (None,))[0] == len(rows):
        vectors = as_array(estimator.support_vectors_[:_VECTORS_EXAMINED])
        matrix = sparse.csr_array(as_float32_matrix(features()))
        own = as_array(matrix[estimator.support_[: len(vectors)]])
        if own.shape == vectors.shape and np.allclose(own, vectors, atol=1e-6):
            return "its support vectors are among these rows"
    return None


def _has_scaled(steps: list[Any], names: Sequence[str], rows: pd.DataFrame) -> bool:
    """Whether every scaler that saw a column as it is has these rows' count and mean."""
    matches = []
    for name, passed in steps_by_column(steps, names).items():
        changing = ((step, at) for step, at in passed if not isinstance(step, SimpleImputer))
        scaler, position = next(changing, (None, 0))
        if isinstance(scaler, StandardScaler) and scaler.mean_ is not None and name in rows:
            cells = rows[name]
            if is_numeric(cells) and not cells.hasnans:
                is_same = np.isclose(cells.mean(), scaler.mean_[position], rtol=1e-7, atol=0)
                matches.append(is_same and np.max(scaler.n_samples_seen_) == len(rows))
    return bool(matches) and all(matches)


def _drawn_from(estimator: Any, count: int) -> bool:
    """Whether each tree drew a share of exactly so many rows."""
    if not isinstance(estimator, GradientBoostingClassifier):
        return False
    drawn = estimator.estimators_[0, 0].tree_.n_node_samples[0]
    return bool(drawn == int(estimator.subsample * count))


def _redrawn(estimator: Any, features: Callable[[], Any]) -> bool:
    """Whether a forest's own draws of rows, made again from these, fill its leaves exactly.

    It takes the training order, but works where leaves are too large for `_fill` to tell.
    """
    if not isinstance(estimator, FORESTS):
        return False
    trees = zip(leaves_of(estimator, features), estimator.estimators_samples_, strict=False)
    has_splits = False
    for tree, drawn in trees:
        if drawn.max() >= len(tree.reached):
            return False
        filled = np.bincount(tree.reached[np.unique(drawn)], minlength=len(tree.recorded))
        if not np.array_equal(filled, tree.recorded):
            return False
        has_splits |= bool(np.count_nonzero(filled) > 1)
    return has_splits


def _fill(trees: Iterable[Leaves], count: int, is_as_many: bool) -> bool:
    """Training rows fill each leaf at least as full as the tree recorded; fresh ones fall short."""
    same, has_splits = True, False
    # Leaves that hold the same rows, as in a booster's first trees, are one piece of evidence.
    marks = np.random.default_rng(0).random(count)
    chances: dict[float, float] = {}
    for tree in trees:
        filled = np.bincount(tree.reached, minlength=len(tree.recorded))
        if (filled < tree.recorded).any():
            return False
        if len(own := np.flatnonzero(tree.recorded)) < 2:
            continue
        same, has_splits = same and np.array_equal(filled, tree.recorded), True
        weights = tree.recorded if tree.weights is None else tree.weights
        recorded = tree.recorded[own]
        expected = np.maximum(weights[own] * count / weights.sum(), recorded)
        # Fresh rows would come in a negative binomial number, since the record is a sample too.
        enough = betainc(recorded, recorded, expected / (expected + recorded))
        contents = np.bincount(tree.reached, marks, len(filled))[own].tolist()
        chances.update(zip(contents, enough, strict=True))
    return has_splits and (same or is_as_many or math.prod(chances.values()) < _COINCIDENCE)
