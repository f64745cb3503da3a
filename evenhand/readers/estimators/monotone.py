"""Claim: between its known edges, a column reaches the estimator through monotone steps alone.

So a test that comes out alike at two values, with no edge between them, does so at all the values
between, and a feature lies between what it is at the two.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import dropwhile
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.impute import MissingIndicator, SimpleImputer

from evenhand.ir.conditions import Between, atoms
from evenhand.ir.schema import Floats
from evenhand.readers.estimators.boosters import lightgbm_of, xgboost_of
from evenhand.readers.estimators.inputs import booster_categories, fitted_names
from evenhand.readers.estimators.pipelines import NotCompilable, feature_sources, steps_by_column
from evenhand.readers.estimators.steps import is_increasing
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.models import lightgbm_trees
from evenhand.readers.models.splits import as_float32
from evenhand.readers.models.xgboost_trees import missing_number

_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
_NOT_MONOTONE = (
    *_ENCODERS,
    preprocessing.KBinsDiscretizer,
    preprocessing.SplineTransformer,
    MissingIndicator,
    SimpleImputer,
)
# Below these, the functions give a gap, which a tree or an imputer may treat like any number.
_DEFINED_FROM: dict[Any, float] = {np.log: 0, np.log2: 0, np.log10: 0, np.sqrt: 0, np.log1p: -1}


def known_edges(model: Any, inputs: Sequence[str], name: str) -> Floats:
    """Where steps and rules cut a column. Raises NotCompilable if more could change unseen."""
    parts = parts_of(model)
    edges: list[Any] = []
    if hasattr(parts.estimator, "condition_"):
        columns = dict(zip(parts.estimator.columns_, inputs, strict=True))
        for atom in atoms(parts.estimator.condition_):
            if columns[atom.column] == name:
                edges += [atom.low, atom.high] if isinstance(atom, Between) else atom.values
        return np.array([edge for edge in edges if isinstance(edge, int | float)], dtype=float)
    names = fitted_names(model, inputs) or inputs
    visits = steps_by_column(parts.steps, names).get(name, ())
    own = [(step, at) for step, at in visits if not _keeps_numbers(step)]
    features = feature_sources(parts.steps, names).count(name)
    features -= sum(_flags_gaps(step, at) for step, at in visits)
    if own and isinstance(binner := own[0][0], preprocessing.KBinsDiscretizer):
        edges = list(binner.bin_edges_[own[0][1]])
        bins = 1 if binner.encode == "ordinal" else binner.n_bins_[own[0][1]]
        is_plain = len(own) == 1 and features == bins
    else:
        is_plain = features <= 1 and all(_is_monotone(step) for step, _ in own)
        if own and (start := _defined_from(own[0][0])) is not None:
            edges = [start]
        # Where a later function starts, only its gaps show. An imputer would hide them.
        later = _with_unknown_start(visits)
        after = dropwhile(lambda step: step not in later, (step for step, _ in visits))
        if is_plain and any(map(_minds_only_gaps, after)):
            raise NotCompilable(
                f"the column {name!r} is imputed after a logarithm or a root that follows "
                "another step, so it is not known which numbers are filled in"
            )
    if not is_plain:
        kinds = ", ".join(dict.fromkeys(type(step).__name__ for step, _ in own))
        raise NotCompilable(
            f"the column {name!r} goes through {kinds or 'two paths'}, and may enter the model "
            "only once, through either monotone steps or bins alone"
        )
    return np.array(edges, dtype=float)


def coded_columns(model: Any, rows: pd.DataFrame) -> set[str]:
    """Of the model's inputs, those that it takes for categories, whatever their type."""
    parts, inputs = parts_of(model), list(rows.columns)
    names = fitted_names(model, inputs) or inputs
    visits = {
        name: [step for step, _ in own if not isinstance(step, SimpleImputer)]
        for name, own in steps_by_column(parts.steps, names).items()
    }
    coded = {name for name, own in visits.items() if own and isinstance(own[0], _ENCODERS)}
    with suppress(NotCompilable):
        sources = feature_sources(parts.steps, names)
        for feature in _categorical_features(parts.estimator):
            steps = visits.get(sources[feature], ())
            if not any(isinstance(step, preprocessing.KBinsDiscretizer) for step in steps):
                coded.add(sources[feature])
    return coded | set(booster_categories(model, rows))


def sides_of_gap_marks(model: Any, inputs: Sequence[str]) -> Callable[[Floats], Floats] | None:
    """For a model that makes gaps of some numbers: on which side of each a feature lies.

    Its tests are monotone only where this stays the same.
    """
    parts = parts_of(model)
    if (booster := lightgbm_of(parts.estimator)) is not None:
        if any(np.any(tree.zero_is_gap) for tree in lightgbm_trees.trees_of(booster)):
            return lambda values: np.sign(lightgbm_trees.without_specks(values))
    elif xgboost_of(parts.estimator) is not None:
        mark = missing_number(parts.estimator)
        # A step may put out a sparse matrix, whose zeros are gaps.
        if parts.steps or not np.isnan(mark):
            return lambda values: (
                np.sign(values) + np.nan_to_num(np.sign(as_float32(values) - mark))
            )
    visits = steps_by_column(parts.steps, fitted_names(model, inputs) or inputs)
    return np.zeros_like if any(map(_with_unknown_start, visits.values())) else None


def _categorical_features(estimator: Any) -> list[int]:
    if (booster := xgboost_of(estimator)) is not None:
        return [at for at, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    if (booster := lightgbm_of(estimator)) is not None:
        trees = lightgbm_trees.trees_of(booster)
        return [*{int(tree.feature[node]) for tree in trees for node in tree.categories}]
    flags = getattr(estimator, "is_categorical_", None)
    return [] if flags is None else np.flatnonzero(flags).tolist()


def _defined_from(step: Any) -> float | None:
    return _DEFINED_FROM.get(getattr(step, "func", None))


def _with_unknown_start(visits: Sequence[tuple[Any, int]]) -> list[Any]:
    """A column's logarithms and roots that follow a step which changes its numbers."""
    steps = [step for step, _ in visits if not _keeps_numbers(step)]
    return [step for step in steps[1:] if _defined_from(step) is not None]


def _keeps_numbers(step: Any) -> bool:
    is_identity = isinstance(step, preprocessing.FunctionTransformer) and step.func is None
    return is_identity or _minds_only_gaps(step)


def _minds_only_gaps(step: Any) -> bool:
    return isinstance(step, SimpleImputer | MissingIndicator) and bool(pd.isna(step.missing_values))


def _flags_gaps(step: Any, position: int) -> bool:
    """Whether the step gives a feature that is the same for all numbers."""
    indicator = getattr(step, "indicator_", step) if _minds_only_gaps(step) else None
    return isinstance(indicator, MissingIndicator) and position in indicator.features_


def _is_monotone(step: Any) -> bool:
    if isinstance(step, preprocessing.FunctionTransformer):
        return is_increasing(step.func)
    return not isinstance(step, _NOT_MONOTONE)
