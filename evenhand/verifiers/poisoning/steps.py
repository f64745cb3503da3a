"""Pipeline steps before an ensemble.

Claim: the steps that pass here map each row the same way on every training set that the bias
allows, so a change to some rows reaches the ensemble as a change to those rows alone. Any other
step is fitted on the poisoned rows and could carry one of them into every model.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import decomposition, impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline

from evenhand.ir.certification import Task
from evenhand.ir.errors import InputError
from evenhand.readers.pipelines import NotCompilable, behaves_as, feature_sources

_BLIND_TO_LABELS = (
    decomposition.PCA,
    decomposition.TruncatedSVD,
    impute.KNNImputer,
    impute.MissingIndicator,
    impute.SimpleImputer,
    preprocessing.FunctionTransformer,
    preprocessing.KBinsDiscretizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
    VarianceThreshold,
)
_STATELESS = (preprocessing.Binarizer, preprocessing.Normalizer, preprocessing.PolynomialFeatures)


@dataclass(frozen=True, eq=False)
class Prepared:
    """The two tables as the ensemble gets them."""

    train: Any
    test: Any
    spread: int
    """The most inputs of the ensemble that one altered value can alter."""
    assumptions: tuple[str, ...] = ()


def prepare(task: Task, steps: list[Any], *, only_labels_change: bool) -> Prepared:
    train, test = task.train[list(task.features)], task.test[list(task.features)]
    if not steps:
        return Prepared(train, test, 1)
    parts = [part for step in steps for part in _parts(step)]
    for part in parts:
        if not (_is_fixed(part) or (only_labels_change and _is_a(part, _BLIND_TO_LABELS))):
            raise InputError(
                f"The step {type(part).__name__} comes before the ensemble, where one changed row "
                "could reach every model through it. Move it into the ensemble's estimator, or "
                "fit it on trusted rows and wrap it in FrozenEstimator."
            )
    pipeline = make_pipeline(*steps, "passthrough")
    train, test = pipeline.fit_transform(train, task.train[task.label]), pipeline.transform(test)
    try:
        spread = max(Counter(feature_sources([pipeline], task.features)).values(), default=1)
    except NotCompilable:
        spread = np.shape(train)[1]
    frozen = "The frozen steps were fitted on trusted rows, and transform each row on its own."
    is_frozen = any(isinstance(part, FrozenEstimator) for part in parts)
    return Prepared(train, test, spread, (frozen,) * is_frozen)


def _is_a(step: Any, kinds: type | tuple[type, ...]) -> bool:
    return behaves_as(step, kinds, "fit", "transform", "fit_transform")


def _parts(step: Any) -> list[Any]:
    """The transformers that do a step's work."""
    if step is None or isinstance(step, str):
        return []
    if _is_a(step, Pipeline):
        inner = [part for _, part in step.steps]
    elif _is_a(step, FeatureUnion):
        inner = [part for _, part in step.transformer_list]
    elif _is_a(step, ColumnTransformer) and all(map(_selects_fixed_columns, step.transformers)):
        inner = [step.remainder, *(part for _, part, _ in step.transformers)]
    else:
        return [step]
    return [leaf for part in inner for leaf in _parts(part)]


def _selects_fixed_columns(entry: tuple[str, Any, Any]) -> bool:
    """A function that picks columns sees the rows, unless it is scikit-learn's own."""
    return not callable(entry[2]) or type(entry[2]).__name__ == "make_column_selector"


def _is_fixed(step: Any) -> bool:
    if _is_a(step, preprocessing.FunctionTransformer):
        return step.func is None or (isinstance(step.func, np.ufunc) and not step.func.signature)
    if _is_a(step, (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder)):
        counts_rows = step.min_frequency is not None or step.max_categories is not None
        return not isinstance(step.categories, str) and not counts_rows
    if _is_a(step, impute.SimpleImputer):
        return step.strategy == "constant" and step.keep_empty_features and not step.add_indicator
    return _is_a(step, (FrozenEstimator, *_STATELESS))
