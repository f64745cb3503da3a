"""Claim: between its known edges, a column reaches the estimator through monotone steps alone.

So a test that comes out alike at two values, with no edge between them, does so at all the values
between, and a feature lies between what it is at the two.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from evenhand.ir.conditions import Between, atoms, computed_tests
from evenhand.ir.schema import Floats
from evenhand.readers.estimators.adapters import Adapter
from evenhand.readers.estimators.boosters import lightgbm_of, xgboost_of
from evenhand.readers.estimators.inputs import booster_categories, fitted_names
from evenhand.readers.estimators.wrappers import Parts, parts_of
from evenhand.readers.models import lightgbm_trees
from evenhand.readers.models.questions import is_average
from evenhand.readers.models.splits import as_float32
from evenhand.readers.models.xgboost_trees import missing_number
from evenhand.readers.preprocessing.lineage import (
    Feature,
    TracedLineage,
)
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.preprocessing.traits import WEIGHT, Learns, Values


def why_not_by_column(model: Any, inputs: Sequence[str]) -> str | None:
    """If the model is known only at the very values that it is compiled on, why that is."""
    parts = parts_of(model)
    if any(map(is_average, parts.wrappers)):
        return "it averages several calibrated models; with ensemble=False it has one"
    if hasattr(parts.estimator, "condition_"):
        return (
            "its rules compute with columns" if computed_tests(parts.estimator.condition_) else None
        )
    lineage = TracedLineage(parts.steps, fitted_names(model, inputs) or inputs)
    origin = next((each.origin for each in lineage.unprojected() if each.origin), None)
    return f"the step {origin.visit.name} makes a feature of several columns" if origin else None


def known_edges(model: Any, inputs: Sequence[str], name: str) -> Floats:
    """Where steps and rules cut a column. Raises NotCompilable if more could change unseen."""
    parts = parts_of(model)
    if why := why_not_by_column(model, inputs):
        raise NotCompilable(why)
    edges: list[Any] = []
    if hasattr(parts.estimator, "condition_"):
        columns = dict(zip(parts.estimator.columns_, inputs, strict=True))
        for atom in atoms(parts.estimator.condition_):
            if columns[atom.column] == name:
                edges += [atom.low, atom.high] if isinstance(atom, Between) else atom.values
        return np.array([edge for edge in edges if isinstance(edge, int | float)], dtype=float)
    lineage = TracedLineage(parts.steps, fitted_names(model, inputs) or inputs)
    features = [feature for feature in lineage.unprojected() if name in feature.sources]
    # A flag for gaps is the same for all the numbers that no step makes a gap of.
    numbers = [each for each in features if not any(stage.is_flag for stage in each.stages)]
    firsts = {each.acting[0] for each in numbers if each.acting}
    binned = [each for each in numbers if _is_binned(each)]
    if binned and len(binned) == len(numbers) and len(firsts) == 1:
        (first,) = firsts
        edges = list(first.visit.step.bin_edges_[first.position])
        features = [each for each in features if not _is_binned(each)]
    elif len(numbers) > 1:
        _refuse_paths(name, features)
    for feature in features:
        if not feature.is_monotone:
            _refuse_paths(name, features)
        # Where a later function starts, only its gaps show. An imputer would hide them.
        if feature.hides_gaps_of(feature.acting[1:]):
            raise NotCompilable(
                f"the column {name!r} is imputed after a logarithm or a root that follows "
                "another step, so it is not known which numbers are filled in"
            )
        starts = (stage.traits.defined_from for stage in feature.acting[:1])
        edges += [start for start in starts if start is not None]
    if isinstance(parts.estimator, Adapter):
        for position, feature in enumerate(lineage.features):
            if name in feature.sources and len(own := parts.estimator.edges(position)):
                if feature.acting:
                    raise NotCompilable(f"the model bins the column {name!r} after another step")
                edges += list(own)
    return np.array(edges, dtype=float)


def chains_of(parts: Parts) -> list[list[Any]]:
    """The steps before the estimator, and those of the other members of an average."""
    members = (
        each for own in parts.wrappers for each in getattr(own, "calibrated_classifiers_", ())[1:]
    )
    inner = [parts_of(member.estimator).steps for member in members]
    return [parts.steps, *(parts.steps[: -len(own)] + own for own in inner if own)]


def starts_of_steps(model: Any, inputs: Sequence[str], name: str) -> Floats:
    """For a model that is not known by column: the numbers below which steps make gaps of one.

    Raises NotCompilable unless all that is tabulated on it is monotone between those.
    """
    parts, starts = parts_of(model), []
    if hasattr(parts.estimator, "condition_"):
        own = dict(zip(inputs, parts.estimator.columns_, strict=True))[name]
        tests = [atom for atom in atoms(parts.estimator.condition_) if atom.column == own]
        ends = [(t.low, t.high) if isinstance(t, Between) else t.values for t in tests]
        return np.array([e for each in ends for e in each if isinstance(e, int | float)], float)
    if isinstance(parts.estimator, Adapter) or categorical_features(parts.estimator):
        raise NotCompilable(why_not_by_column(model, inputs))
    for steps in chains_of(parts):
        lineage = TracedLineage(steps, fitted_names(model, inputs) or inputs, [name])
        entering = [each for visit in lineage.formulas for each in visit.inputs]
        final, entering = (
            [each for each in own if name in each.sources and each.origin is None]
            for own in (lineage.unprojected(), entering)
        )
        if sum(not any(stage.is_flag for stage in each.stages) for each in final) > 1:
            _refuse_paths(name, final)
        for feature in final + entering:
            later = [stage.traits.defined_from for stage in feature.acting[1:]]
            if not feature.is_monotone or any(start is not None for start in later):
                _refuse_paths(name, [feature])
            starts += [stage.traits.defined_from for stage in feature.acting[:1]]
    return np.array([start for start in starts if start is not None], dtype=float)


def marks_gaps(estimator: Any, is_sparse: bool) -> bool:
    """Whether it takes some numbers for gaps, so that its tests are not monotone."""
    if (booster := lightgbm_of(estimator)) is not None:
        return bool(lightgbm_trees.splits_of(booster).zero_is_gap.any())
    is_xgboost = xgboost_of(estimator) is not None
    return is_xgboost and (is_sparse or not np.isnan(missing_number(estimator)))


def coded_columns(model: Any, rows: pd.DataFrame) -> set[str]:
    """Of the model's inputs, those that it takes for categories, whatever their type."""
    parts, inputs = parts_of(model), list(rows.columns)
    lineage = TracedLineage(parts.steps, fitted_names(model, inputs) or inputs)
    coded = {
        name
        for visit in lineage.visits
        for feature in visit.inputs
        for name in feature.sources
        if visit.traits.values is Values.CODED
        and feature.origin is None
        and all(stage.traits.learns is Learns.FILL for stage in feature.acting)
        and not any(stage.is_flag for stage in feature.stages)
    }
    with suppress(NotCompilable):
        sources = lineage.sources()
        for at in categorical_features(parts.estimator):
            if all(s.traits.values is not Values.BINNED for s in lineage.features[at].stages):
                coded.add(sources[at])
    return coded | set(booster_categories(model, rows))


def sides_of_gap_marks(model: Any, inputs: Sequence[str]) -> Callable[[Floats], Floats] | None:
    """For a model that makes gaps of some numbers: on which side of each a feature lies.

    Its tests are monotone only where this stays the same.
    """
    parts = parts_of(model)
    if (booster := lightgbm_of(parts.estimator)) is not None:
        if lightgbm_trees.splits_of(booster).zero_is_gap.any():
            return lambda values: np.sign(lightgbm_trees.without_specks(values))
    elif xgboost_of(parts.estimator) is not None:
        mark = missing_number(parts.estimator)
        # A step may put out a sparse matrix, whose zeros are gaps.
        if parts.steps or not np.isnan(mark):
            return lambda values: (
                np.sign(values) + np.nan_to_num(np.sign(as_float32(values) - mark))
            )
    features = TracedLineage(parts.steps, fitted_names(model, inputs) or inputs).unprojected()
    later = (stage for feature in features for stage in feature.acting[1:])
    return np.zeros_like if any(s.traits.defined_from is not None for s in later) else None


def categorical_features(estimator: Any) -> list[int]:
    if isinstance(estimator, Adapter):
        return list(estimator.categories())
    if (booster := xgboost_of(estimator)) is not None:
        return [at for at, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    if (booster := lightgbm_of(estimator)) is not None:
        splits = lightgbm_trees.splits_of(booster)
        return [*set(splits.feature[splits.is_categorical].tolist())]
    flags = getattr(estimator, "is_categorical_", None)
    return [] if flags is None else np.flatnonzero(flags).tolist()


def _is_binned(feature: Feature) -> bool:
    """Whether its column goes into bins as it is, and at most a weight follows."""
    first, *rest = [stage.traits for stage in feature.acting] or [WEIGHT]
    is_flag = any(stage.is_flag for stage in feature.stages)
    return first.values is Values.BINNED and not is_flag and all(each is WEIGHT for each in rest)


def _refuse_paths(name: str, features: Sequence[Feature]) -> NoReturn:
    kinds = ", ".join(dict.fromkeys(s.visit.name for each in features for s in each.acting))
    raise NotCompilable(
        f"the column {name!r} goes through {kinds or 'two paths'}, and may enter the model "
        "only once, through either monotone steps or bins alone"
    )
