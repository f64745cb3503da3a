"""Signs, in a fitted model, that it was trained on the rows it is being judged on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import pdtrc
from sklearn.compose import ColumnTransformer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from evenhand.readers.decisions import as_input
from evenhand.readers.features import transformed
from evenhand.readers.pipelines import unwrap

_TREES_EXAMINED = 10
_VECTORS_EXAMINED = 50
_COINCIDENCE = 1e-9


def sign_of_training(model: Any, rows: pd.DataFrame) -> str | None:
    """What shows that `rows` are, or include, the training rows. None if nothing does."""
    steps, estimator = unwrap(model)
    if any(_has_same_means(scaler, rows) for scaler in _scalers(steps)):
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


def _scalers(steps: list[Any]) -> Iterator[StandardScaler]:
    """The scalers that see the user's columns by name."""
    for step in steps:
        if isinstance(step, StandardScaler) and hasattr(step, "feature_names_in_"):
            yield step
        elif isinstance(step, Pipeline):
            yield from _scalers([inner for _, inner in step.steps])
        elif isinstance(step, ColumnTransformer):
            yield from _scalers([part for _, part, _ in step.transformers_])


def _has_same_means(scaler: StandardScaler, rows: pd.DataFrame) -> bool:
    names = list(scaler.feature_names_in_)
    if scaler.mean_ is None or np.max(scaler.n_samples_seen_) != len(rows):
        return False
    means = rows.reindex(columns=names).mean(numeric_only=True).reindex(names)
    return bool(np.allclose(means.astype(float), scaler.mean_, rtol=1e-7, atol=0))


def _trees(estimator: Any) -> list[Any]:
    members = [estimator] if hasattr(estimator, "tree_") else getattr(estimator, "estimators_", [])
    if hasattr(estimator, "estimators_features_"):  # These trees see only some of the features.
        return []
    members = members.ravel() if isinstance(members, np.ndarray) else members
    return [tree for tree in members[:_TREES_EXAMINED] if getattr(tree, "tree_", None)]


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
