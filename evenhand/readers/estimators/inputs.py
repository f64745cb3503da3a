"""The columns that a model was fitted on, and rows in the form that it takes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from evenhand.readers.estimators.adapters import Adapter
from evenhand.readers.estimators.boosters import lightgbm_of, xgboost_of
from evenhand.readers.estimators.categories import as_categories, has_categories, learned_categories
from evenhand.readers.estimators.polars_frames import as_polars, takes_polars
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.preprocessing.lineage import feature_sources, steps_by_column
from evenhand.readers.preprocessing.pipelines import NotCompilable, transformed
from evenhand.readers.preprocessing.traits import Values, traits_of
from evenhand.support.errors import InputError, listing


def as_input(model: Any, rows: pd.DataFrame) -> Any:
    """The rows in the form that the model was fitted on."""
    return input_form(model, rows)(rows)


def input_form(model: Any, table: pd.DataFrame) -> Callable[[pd.DataFrame], Any]:
    """What gives that form to any rows like those of `table`, which holds the model's inputs."""
    if takes_bare_array(model):
        return lambda rows: rows.to_numpy()
    if takes_polars(
        parts_of(model).steps, fitted_names(model, table.columns) or list(table), table
    ):
        return as_polars
    estimator, known = parts_of(model).estimator, booster_categories(model, table)

    def form(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.copy(deep=False)
        for name, categories in known.items():
            rows[name] = as_categories(rows[name], categories, estimator)
        return rows

    return form


def estimator_categories(
    model: Any, table: pd.DataFrame, names: Sequence[str]
) -> dict[str, list[Any]]:
    """The categories that the final estimator itself learned. `names` lists the model's inputs."""
    parts = parts_of(model)
    estimator = parts.estimator
    if isinstance(estimator, Adapter):
        learned = {at: own for at, own in estimator.categories().items() if own}
    elif getattr(estimator, "is_categorical_", None) is None:
        return booster_categories(model, table)
    else:
        _, encoder, _ = estimator._preprocessor.transformers_[0]
        features = np.flatnonzero(estimator.is_categorical_).tolist()
        learned = dict(zip(features, encoder.categories_, strict=True))
    try:
        sources = feature_sources(parts.steps, names)
    except NotCompilable:
        return {}
    passed = steps_by_column(parts.steps, names)
    return {
        name: list(own)
        for name, own in ((sources[feature], own) for feature, own in learned.items())
        if name in table
        and all(traits_of(step).values is Values.KEPT for step, _ in passed.get(name, ()))
    }


def booster_categories(model: Any, table: pd.DataFrame) -> dict[str, list[Any]]:
    """The learned categories of those inputs that reach XGBoost or LightGBM unchanged."""
    parts = parts_of(model)
    if takes_bare_array(model) or not has_categories(parts.estimator):
        return {}
    names = fitted_names(model, table.columns) or list(table)
    present = [name for name in names if name in table.columns]
    try:
        sources = feature_sources(parts.steps, names)
        frame = transformed(parts.steps, table[present].copy())
    except (NotCompilable, KeyError, ValueError, TypeError):
        return {}  # If the steps fail, `predict` will say so.
    if not isinstance(frame, pd.DataFrame) or frame.shape[1] != len(sources):
        return {}
    return {
        sources[position]: categories
        for position, categories in learned_categories(parts.estimator, frame).items()
        if frame.iloc[:, position].astype(object).equals(table[sources[position]].astype(object))
    }


def takes_bare_array(model: Any) -> bool:
    """Whether the model was fitted without column names."""
    return hasattr(entry_of(model), "n_features_in_") and fitted_names(model) is None


def entry_of(model: Any) -> Any:
    """The step that first sees the user's columns."""
    parts = parts_of(model)
    if not (steps := parts.steps):
        return parts.estimator
    return entry_of(steps[0]) if isinstance(steps[0], Pipeline) else steps[0]


def fitted_names(model: Any, columns: Iterable[Any] = ()) -> list[str] | None:
    """The columns that the model was fitted on. Boosters respell them, which `columns` undoes."""
    entry = entry_of(model)
    if (names := getattr(entry, "feature_names_in_", None)) is None:
        return None
    is_lightgbm = lightgbm_of(entry) is not None
    if not (is_lightgbm or isinstance(entry, Adapter)) and xgboost_of(entry) is None:
        return list(names)
    names, spelled = list(map(str, names)), defaultdict(list)
    for column in columns:
        own = entry.spelling(str(column)) if isinstance(entry, Adapter) else str(column)
        spelled[own.replace(" ", "_") if is_lightgbm else own].append(column)
    if is_lightgbm and names == [f"Column_{position}" for position in range(len(names))]:
        return None  # What LightGBM calls the columns of an array.
    if twins := next((spelled[name] for name in names if len(spelled[name]) > 1), None):
        raise InputError(
            f"The model does not tell the columns {listing(twins)} apart. List its inputs in "
            "features, or drop the one that it does not take."
        )
    return [spelled[name][0] if spelled[name] else name for name in names]
