"""The axes of some models' inputs: the table's values, and those that only a model has learned."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import MinMaxScaler

from evenhand.ir.axes import Axis, ValueKind
from evenhand.ir.conditions import Between, OneOf, atoms
from evenhand.ir.events import LEAF, Branches, Event
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, is_numeric, plain
from evenhand.readers.estimators.boosters import (
    forest_of,
    learner_of,
    lightgbm_of,
    sections_of,
    xgboost_of,
)
from evenhand.readers.estimators.decisions import BlackBox
from evenhand.readers.estimators.inputs import estimator_categories, fitted_names
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.models import networks
from evenhand.readers.models.compiling import read_model
from evenhand.readers.models.monotone import chains_of, coded_columns, why_not_by_column
from evenhand.readers.preprocessing.lineage import feature_sources, steps_by_column
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.errors import InputError

_STEPS_OUTWARD = np.unique(np.r_[1:128, np.geomspace(128, 2**31, 128).round()])


def read_axes(
    models: Sequence[tuple[Any, BlackBox]],
    table: pd.DataFrame,
    *,
    listed: Mapping[str, Sequence[Any]] | None = None,
    protected: Collection[str] = (),
) -> dict[str, Axis]:
    """An axis for each input of any of the models, with the learned values that all of them take.

    The columns in `listed` get those values too, and no numbers between their values. Numbers in
    `protected` columns reach past the table's as far as a model's tests do.
    """
    listed = listed or {}
    coded = set(listed).union(*(coded_columns(m, table[list(box.inputs)]) for m, box in models))
    learned = [_categories(model, table, box.inputs) for model, box in models]
    axes = {}
    for name in dict.fromkeys(name for _, box in models for name in box.inputs):
        column = _with_values(Column.of(table[name]), listed.get(name, ()))
        values = [value for own in learned for value in own.get(name, ())]
        if name in protected:
            axis = Axis.of(column, is_coded=False)
            values += [value for each in models for value in _past_range(*each, table, axis)]
        for _, box in models:
            values = _accepted(box, table, column, values)
        axes[name] = Axis.of(_with_values(column, values), name in coded)
    return axes


def knows_baseline(
    model: Any, black_box: BlackBox, table: pd.DataFrame, dummies: Sequence[str]
) -> bool:
    """Whether fitted trees have a node, and so had training rows, with none of the dummies set."""
    if not black_box.classes or hasattr(parts_of(model).estimator, "condition_"):
        return False
    flags = [pd.Series([0, 1], name=name).astype(table[name].dtype) for name in dummies]
    try:
        parts = _trees_on(model, black_box, table, flags)
    except NotCompilable:
        return False
    bits: dict[Key, int] = {name: 1 << at for at, name in enumerate(dummies)}
    for part in parts:
        unset = [0] * len(part.test)
        for node in np.flatnonzero(part.test != LEAF):
            event = part.events[part.test[node]]
            bit = bits.get(event.key, 0)
            unset[part.yes[node]] = unset[node] | bit * (event.edges == (0, 1))
            unset[part.no[node]] = unset[node] | bit * (event.edges == (1,))
        if sum(bits.values()) in unset:
            return True
    return False


def _trees_on(
    model: Any, black_box: BlackBox, table: pd.DataFrame, values: Sequence[pd.Series]
) -> list[Branches]:
    """The model's trees, compiled on the `values` of some columns and one of each other."""
    if why := why_not_by_column(model, black_box.inputs):
        raise NotCompilable(why)
    columns = {name: Column.of(table[name].iloc[:1]) for name in black_box.inputs}
    columns |= {own.name: Column(own, columns[own.name].codes) for own in values}
    compiled = read_model(model, black_box, columns, plain(black_box.classes[-1]))
    return [part for part in (*compiled.trees, *compiled.scores) if isinstance(part, Branches)]


def _categories(model: Any, table: pd.DataFrame, inputs: Sequence[str]) -> dict[str, list[Any]]:
    """By column, the values that the model's rules, encoders or trees name."""
    parts = parts_of(model)
    names = fitted_names(model, inputs) or inputs
    known: dict[str, list[Any]] = {}
    if hasattr(parts.estimator, "condition_") and not parts.steps:
        columns = dict(zip(parts.estimator.columns_, inputs, strict=True))
        for atom in atoms(parts.estimator.condition_):
            if isinstance(atom, OneOf):
                known.setdefault(columns[atom.column], []).extend(atom.values)
        return known
    known = estimator_categories(model, table, names)
    coded = coded_columns(model, table[list(inputs)])
    for visits, name in product((steps_by_column(own, names) for own in chains_of(parts)), coded):
        for step, position in visits.get(name, ()):
            if hasattr(step, "categories_"):
                known.setdefault(name, []).extend(step.categories_[position])
    with suppress(NotCompilable):
        sources = feature_sources(parts.steps, names)
        for feature, codes in _booster_codes(parts.estimator).items():
            name = sources[feature]
            if name in coded and name not in known and is_numeric(table[name]):
                known[name] = codes
    for name in set(inputs) - set(known):
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            known[name] = list(table[name].cat.categories)
    return known


def _booster_codes(estimator: Any) -> dict[int, list[int]]:
    """By feature, the whole numbers that XGBoost or LightGBM took for categories."""
    if (booster := lightgbm_of(estimator)) is not None:
        return {
            feature: [int(code) for code in span.split(":") if code != "-1"]
            for feature, span in enumerate(sections_of(booster, 1)[0]["feature_infos"].split())
            if not span.startswith(("[", "none"))
        }
    greatest: dict[int, int] = {}
    if (booster := xgboost_of(estimator)) is not None and "c" in (booster.feature_types or ()):
        # It records only the codes that go right at some split, and counts them from zero.
        for tree in forest_of(learner_of(booster)).get("trees", ()):
            runs = (tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
            for node, start, size in zip(*runs, strict=True):
                feature, codes = tree["split_indices"][node], tree["categories"][start:][:size]
                greatest[feature] = max([greatest.get(feature, 0), *codes])
    return {feature: list(range(code + 1)) for feature, code in greatest.items()}


def _past_range(model: Any, black_box: BlackBox, table: pd.DataFrame, axis: Axis) -> list[Any]:
    """Numbers outside the axis's range that a scaler saw, or that are just past a threshold."""
    name = axis.column.values.name
    if axis.kind is ValueKind.LISTED or name not in black_box.inputs or not black_box.classes:
        return []
    if name in coded_columns(model, table[list(black_box.inputs)]):
        return []
    found: list[float] = []
    names = fitted_names(model, black_box.inputs) or black_box.inputs
    for step, at in steps_by_column(parts_of(model).steps, names).get(name, [])[:1]:
        if isinstance(step, MinMaxScaler):
            ends = step.data_min_[at], step.data_max_[at]
            found += [end for end in ends if end < axis.low or end > axis.high]
    for end, way in ((axis.low, -1), (axis.high, 1)):
        numbers = pd.Series(np.r_[end, end + way * _STEPS_OUTWARD], name=name)
        # A step such as a logarithm has no answer for some of the numbers.
        with suppress(NotCompilable, InputError), np.errstate(all="ignore"):
            events = _tests(model, black_box, table, numbers)
            found += [numbers[edge] for event in events for edge in event.edges[:2] if edge]
    return found


def _tests(model: Any, black_box: BlackBox, table: pd.DataFrame, cells: pd.Series) -> list[Event]:
    """The model's thresholds on one column, as sets of positions among `cells`."""
    name, estimator = cells.name, parts_of(model).estimator
    if hasattr(estimator, "condition_"):
        # A test for equality names its code, and says nothing of the next one.
        own = dict(zip(black_box.inputs, estimator.columns_, strict=False)).get(name)
        return [
            Event.where(name, atom.holds(cells.to_frame(own)))
            for atom in atoms(estimator.condition_)
            if isinstance(atom, Between) and atom.column == own
        ]
    if isinstance(estimator, networks.KINDS):
        return []
    parts = _trees_on(model, black_box, table, [cells])
    return [event for part in parts for event in part.events if event.key == name]


def _accepted(
    black_box: BlackBox, table: pd.DataFrame, column: Column, values: Sequence[Any]
) -> list[Any]:
    """Of the values, those that are new, suit the column, and get a decision from the model."""
    if not values:
        return []
    name, present = column.values.name, set(map(plain, column.values.array))
    values = list({plain(each): each for each in values if plain(each) not in present}.values())
    if is_numeric(column.values):
        is_whole = Axis.of(column, is_coded=False).kind is ValueKind.WHOLE
        numbers = (plain(each) for each in values if not isinstance(plain(each), str))
        values = [each for each in numbers if each is None or not (is_whole and each % 1)]
    if not values or name not in black_box.inputs:
        return values
    cells = _appended(column.values, values)[len(column) :]
    rows = table.iloc[np.zeros(len(values), dtype=np.int64)].set_axis(cells.index)
    rows[name] = cells
    try:
        black_box.decide(rows)
    except InputError:
        halves = (values[: len(values) // 2], values[len(values) // 2 :]) if values[1:] else ()
        return [each for half in halves for each in _accepted(black_box, table, column, half)]
    return values


def _with_values(column: Column, values: Sequence[Any]) -> Column:
    """The same rows, among more values."""
    if not len(values):
        return column
    wider = Column.of(_appended(column.values, values))
    return Column(wider.values, wider.codes[column.codes])


def _appended(cells: pd.Series, values: Sequence[Any]) -> pd.Series:
    """In the cells' own type, if that holds the values."""
    more = pd.Series([np.nan if each is None else each for each in values], name=cells.name)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.add_categories(more[~more.isin(cells.cat.categories)].dropna().unique())
    with suppress(ValueError, TypeError, OverflowError):
        cast = more.astype(cells.dtype)
        if list(map(plain, cast.array)) == list(map(plain, more.array)):
            more = cast
    return pd.concat([cells, more], ignore_index=True)
