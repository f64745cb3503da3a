"""Signs, in a fitted model, that it was trained on the rows it is being judged on."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import pdtrc
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from evenhand.ir.schema import is_numeric
from evenhand.readers.decisions import as_input, fitted_names
from evenhand.readers.features import transformed
from evenhand.readers.pipelines import steps_by_column, unwrap

_TREES_EXAMINED = 10
_VECTORS_EXAMINED = 50
_COINCIDENCE = 1e-9


def sign_of_training(model: Any, rows: pd.DataFrame) -> str | None:
    """What shows that `rows` are, or include, the training rows. None if nothing does."""
    steps, estimator = unwrap(model)
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        inner, estimator = unwrap(estimator.estimator_)
        steps += inner
    if _has_scaled(steps, fitted_names(model) or list(rows), rows):
        return "its scaler was fitted on exactly these values"

    def features() -> Any:
        return transformed(steps, as_input(model, rows.copy()))

    if trees := _trees(estimator):
        trained_on = trees[0].tree_.weighted_n_node_samples[0] / _share_drawn(estimator)
        # Fewer rows than the root held cannot fill the leaves.
        if len(rows) >= trees[0].tree_.n_node_samples[0]:
            return _sign_in_leaves(trees, _as_float32(features()), trained_on)
    elif isinstance(estimator, KNeighborsClassifier) and len(rows) == estimator.n_samples_fit_:
        own = estimator.kneighbors(features(), n_neighbors=1)[0]
        if np.allclose(own, 0, atol=1e-5):
            return "it stores these very rows as its neighbors"
    elif getattr(estimator, "shape_fit_", (None,))[0] == len(rows):
        vectors = _dense(estimator.support_vectors_[:_VECTORS_EXAMINED])
        own = _dense(sparse.csr_array(_as_float32(features()))[estimator.support_[: len(vectors)]])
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


def _trees(estimator: Any) -> list[Any]:
    members = [estimator] if hasattr(estimator, "tree_") else getattr(estimator, "estimators_", [])
    members = members.ravel() if isinstance(members, np.ndarray) else members
    if hasattr(estimator, "estimators_features_"):  # Bagging may give each tree other features.
        every = np.arange(estimator.n_features_in_)
        own = zip(members, estimator.estimators_features_, strict=True)
        members = [tree for tree, features in own if np.array_equal(features, every)]
    width = getattr(estimator, "n_features_in_", None)
    trees = (each for each in members if hasattr(each, "tree_") and each.n_features_in_ == width)
    return list(islice(trees, _TREES_EXAMINED))


def _share_drawn(estimator: Any) -> float:
    return float(getattr(estimator, "subsample", 1.0))


def _sign_in_leaves(trees: list[Any], features: Any, trained_on: float) -> str | None:
    """Training rows fill each leaf at least as full as the tree recorded; fresh ones fall short."""
    same, log_chance = True, 0.0
    for tree in trees:
        nodes = tree.tree_
        leaves = nodes.children_left < 0
        filled = np.bincount(nodes.apply(features), minlength=nodes.node_count)[leaves]
        recorded = nodes.n_node_samples[leaves]
        if (filled < recorded).any():
            return None
        same &= bool((filled == recorded).all())
        expected = nodes.weighted_n_node_samples[leaves] * features.shape[0] / trained_on
        log_chance += float(np.log(pdtrc(recorded - 1, np.maximum(expected, recorded))).sum())
    if (same and trees[0].tree_.node_count > 1) or log_chance < np.log(_COINCIDENCE):
        return "these rows fill the leaves just as its training rows did"
    return None


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _as_float32(features: Any) -> Any:
    if sparse.issparse(features):
        return sparse.csr_array(features, dtype=np.float32)
    return pd.DataFrame(features).to_numpy(dtype=np.float32, na_value=np.nan)
