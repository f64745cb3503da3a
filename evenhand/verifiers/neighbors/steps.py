"""What the transformers before the classifier do to each column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn import impute, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from evenhand.ir.errors import InputError
from evenhand.readers.estimators.pipelines import NotCompilable, feature_sources
from evenhand.readers.estimators.steps import (
    is_blind_to_labels,
    is_increasing,
    parts,
    works_row_by_row,
)

SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_MONOTONE = (
    *SCALERS,
    preprocessing.Binarizer,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    VarianceThreshold,
)


@dataclass(frozen=True)
class Stage:
    """One fitted transformer that a feature passes through."""

    step: Any
    is_frozen: bool = False

    @property
    def name(self) -> str:
        return type(self.step).__name__

    @property
    def is_monotone(self) -> bool:
        if type(self.step) is preprocessing.FunctionTransformer:
            return is_increasing(self.step.func)
        if type(self.step) is impute.SimpleImputer:
            return bool(pd.isna(self.step.missing_values))
        return type(self.step) in _MONOTONE


@dataclass(frozen=True)
class Lineage:
    """Where a feature comes from: the position of its column, and the stages on the way."""

    source: int
    stages: tuple[Stage, ...] = ()


def chain(steps: Sequence[Any]) -> Any:
    """The steps as a pipeline that copies its input, since `copy=False` would overwrite it."""
    return make_pipeline(preprocessing.FunctionTransformer(_copied), *steps)


def _copied(table: Any) -> Any:
    return table.copy()


def require_blind_to_labels(steps: Sequence[Any]) -> None:
    """Refuse a step that a flipped label could change, or that may look across test rows."""
    for step, _ in parts(steps):
        if not (is_blind_to_labels(step) and works_row_by_row(step)):
            raise InputError(
                f"The step {type(step).__name__} is not modelled, since it may depend on the "
                "labels or on other test rows. If it is fitted elsewhere, wrap it in "
                "sklearn.frozen.FrozenEstimator."
            )


def refitted_parts(steps: Sequence[Any]) -> list[Any]:
    """The transformers that learn something from the training rows."""
    fixed = (FrozenEstimator, preprocessing.FunctionTransformer)
    return [step for step, _ in parts(steps) if type(step) not in fixed]


def trace(steps: Sequence[Any], width: int, purpose: str) -> list[Lineage]:
    """The lineage of each feature that the fitted steps make of `width` columns."""
    try:
        return _through(steps, width, is_frozen=False)
    except NotCompilable as error:
        raise InputError(f"{purpose} is not modelled here: {error}.") from error


def _through(steps: Sequence[Any], width: int, is_frozen: bool) -> list[Lineage]:
    features = [Lineage(source) for source in range(width)]
    for step in steps:
        features = [
            Lineage(features[new.source].source, features[new.source].stages + new.stages)
            for new in _outputs(step, len(features), is_frozen)
        ]
    return features


def _outputs(step: Any, width: int, is_frozen: bool) -> list[Lineage]:
    if isinstance(step, str | None):
        return [Lineage(source) for source in range(width)]
    if isinstance(step, FrozenEstimator):
        return _outputs(step.estimator, width, is_frozen=True)
    if type(step) is Pipeline:
        return _through([part for _, part in step.steps], width, is_frozen)
    sources = list(map(int, feature_sources([step], list(map(str, range(width))))))
    stages = [(Stage(step, is_frozen),)] * len(sources)
    if type(step) is ColumnTransformer:
        for name, part, _ in step.transformers_:
            if sources[span := step.output_indices_[name]]:
                inner = _outputs(part, _width_of(part), is_frozen)
                stages[span] = [feature.stages for feature in inner]  # type: ignore[misc]
    return [Lineage(source, path) for source, path in zip(sources, stages, strict=True)]


def _width_of(step: Any) -> int:
    if type(step) is Pipeline:
        return _width_of(next(part for _, part in step.steps if not isinstance(part, str | None)))
    return int(step.n_features_in_)
