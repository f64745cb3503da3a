"""The shape of a scikit-learn model: its steps, and the user's column behind each feature."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

_ONE_OUTPUT_EACH = (
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)

Visits = list[tuple[Any, list[str]]]
"""Steps, each with the column behind each of its inputs."""


class NotCompilable(Exception):
    """A model has a part that cannot be reasoned about. The message names the part."""


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The transformers and the final estimator, through pipelines and fitted searches."""
    if isinstance(model, FrozenEstimator):
        return unwrap(model.estimator)
    if getattr(type(model), "decides_as_its_estimator", False) and hasattr(model, "estimator_"):
        return unwrap(model.estimator_)
    if hasattr(model, "best_estimator_") and behaves_as(model, BaseEstimator, "predict"):
        return unwrap(model.best_estimator_)
    if not behaves_as(model, Pipeline, "predict"):
        return [], model
    inner, final = unwrap(model.steps[-1][1])
    return [step for _, step in model.steps[:-1] if not _passes(step)] + inner, final


def seeded(learner: Any, random_state: int) -> Any:
    """A clone in which every `random_state` that was not set is this one."""
    unset = {
        name: random_state
        for name, value in learner.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return clone(learner).set_params(**unset)


def behaves_as(model: Any, kinds: type | tuple[type, ...], *methods: str) -> bool:
    """Whether `model` is one of `kinds`, with none of `methods` replaced by a subclass."""
    lineage = type(model).__mro__
    for kind in kinds if isinstance(kinds, tuple) else (kinds,):
        if kind in lineage:
            subclasses = lineage[: lineage.index(kind)]
            outside = [sub for sub in subclasses if not sub.__module__.startswith("sklearn.")]
            return not any(method in vars(sub) for sub in outside for method in methods)
    return False


def feature_sources(steps: Sequence[Any], columns: Sequence[str]) -> list[str]:
    """For each feature that the fitted steps put out, the one column that it depends on."""
    return _through(steps, list(columns), [])


def steps_by_column(
    steps: Sequence[Any], columns: Sequence[str]
) -> dict[str, list[tuple[Any, int]]]:
    """For each column, the fitted transformers that it passes through, and its position in each.

    The lists end at the first step that may mix columns.
    """
    visited: Visits = []
    with suppress(NotCompilable):
        _through(steps, list(columns), visited)
    containers = (str, type(None), Pipeline, FeatureUnion, ColumnTransformer, FrozenEstimator)
    passed: dict[str, list[tuple[Any, int]]] = {}
    for step, inputs in visited:
        for position, column in enumerate(() if isinstance(step, containers) else inputs):
            passed.setdefault(column, []).append((step, position))
    return passed


def _through(steps: Sequence[Any], sources: list[str], visited: Visits) -> list[str]:
    for step in steps:
        sources = _sources(step, sources, visited)
    return sources


def _passes(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def _sources(step: Any, inputs: list[str], visited: Visits) -> list[str]:
    visited.append((step, inputs))

    def is_a(kinds: type | tuple[type, ...]) -> bool:
        return behaves_as(step, kinds, "transform")

    def kept(positions: Any) -> list[str]:
        return [inputs[position] for position in positions]

    def repeated(widths: Any) -> list[str]:
        return kept(np.repeat(np.arange(len(inputs)), widths))

    if not inputs or _passes(step) or is_a(_ONE_OUTPUT_EACH):
        return inputs
    if isinstance(step, str):  # "drop"
        return []
    if is_a(FrozenEstimator):
        return _sources(step.estimator, inputs, visited)
    if is_a(Pipeline):
        return _through([inner for _, inner in step.steps], inputs, visited)
    if is_a(FeatureUnion):
        return [
            source
            for _, part in step.transformer_list
            for source in _sources(part, inputs, visited)
        ]
    if is_a(ColumnTransformer):
        return [
            source
            for _, part, selection in step.transformers_
            for source in _sources(part, kept(_selected(step, selection)), visited)
        ]
    if is_a(SimpleImputer):
        filled = np.flatnonzero(step.keep_empty_features | ~pd.isna(step.statistics_))
        return kept(filled) + (kept(step.indicator_.features_) if step.add_indicator else [])
    if is_a(MissingIndicator):
        return kept(step.features_)
    if is_a(SelectorMixin):
        return kept(step.get_support(indices=True))
    if is_a(preprocessing.OneHotEncoder):
        return repeated(_one_hot_widths(step))
    if is_a(preprocessing.KBinsDiscretizer):
        return inputs if step.encode == "ordinal" else repeated(step.n_bins_)
    if is_a(preprocessing.SplineTransformer):
        return repeated(step.n_features_out_ // len(inputs))
    if is_a(preprocessing.TargetEncoder):
        return repeated(len(step.encodings_) // len(inputs))
    if is_a(preprocessing.FunctionTransformer) and _is_elementwise(step.func):
        return inputs
    raise NotCompilable(f"the step {type(step).__name__} may mix columns")


def is_identity(step: Any) -> bool:
    """Whether the columns that the step keeps come out as they went in."""
    if isinstance(step, preprocessing.FunctionTransformer):
        return step.func is None
    return isinstance(step, SelectorMixin)


def _is_elementwise(function: Any) -> bool:
    return function is None or (isinstance(function, np.ufunc) and function.signature is None)


def _selected(transformer: ColumnTransformer, selection: Any) -> list[int]:
    """The positions of the input columns that one part of a ColumnTransformer takes."""
    names = getattr(transformer, "feature_names_in_", None)
    positions = pd.Series(np.arange(transformer.n_features_in_), index=names)
    if isinstance(selection, slice):
        keys = [selection.start, selection.stop]
    else:
        selection = keys = np.atleast_1d(selection).tolist()
    by_name = any(isinstance(key, str) for key in keys)
    return list((positions.loc if by_name else positions.iloc)[selection])


def _one_hot_widths(encoder: preprocessing.OneHotEncoder) -> list[int]:
    widths = [len(categories) for categories in encoder.categories_]
    for position, pooled in enumerate(getattr(encoder, "infrequent_categories_", ())):
        widths[position] -= 0 if pooled is None else len(pooled) - 1
    for position, dropped in enumerate(() if encoder.drop_idx_ is None else encoder.drop_idx_):
        widths[position] -= dropped is not None
    return widths
