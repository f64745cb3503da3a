"""A file's column names and values, spelled as the model learned them.

A file has no types, and whoever trained the model may have read it otherwise than we do: with
spaces kept, a code as text, or "NA" as a gap. An encoder would take those for unknown categories.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.conditions import Condition, OneOf, atoms
from evenhand.ir.schema import Column, find_value, plain
from evenhand.readers.estimators.inputs import entry_of, estimator_categories, fitted_names
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.models.registered import RegisteredModel
from evenhand.readers.preprocessing.lineage import steps_by_column
from evenhand.readers.tables.cells import GAP_WORDS, tidy
from evenhand.readers.tables.names import as_named, renamed
from evenhand.readers.tables.sources import TableSource, read_table
from evenhand.support.errors import InputError, listing
from evenhand.support.redaction import redacted


def read_table_for(
    models: Sequence[Any], data: TableSource, features: Sequence[str] | None
) -> pd.DataFrame:
    """A DataFrame is taken as it is, since that is what the model would be given."""
    table = read_table(data)
    return spelled_for(models, table, features) if isinstance(data, str | Path) else table


def spelled_for(
    models: Sequence[Any], table: pd.DataFrame, features: Sequence[str] | None
) -> pd.DataFrame:
    inputs = [name for model in models for name in fitted_names(model, table.columns) or ()]
    table = renamed(table, inputs)
    (features,) = as_named(table, features)
    first, *others = (_spelled_for(model, table, features) for model in models)
    if unlike := [
        name for other in others for name in table if not other[name].equals(first[name])
    ]:
        raise InputError(f"The models learned the values of {unlike[0]!r} in different spellings.")
    return first


def _spelled_for(model: Any, table: pd.DataFrame, features: Sequence[str] | None) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name, known in _categories(model, table, features)[0].items():
        column = Column.of(table[name])
        values = list(map(plain, column.values.array))
        if values == [None] and any(isinstance(category, str) for category in known):
            table[name] = table[name].astype(object)  # Gaps alone are read as numbers.
        if unknown := set(values) - set(map(plain, known)) - {None}:
            tidied = list(tidy(pd.Series(known)).array)
            respelled = {value: _respelled(value, known, tidied) for value in unknown}
            spelled = [respelled.get(value, np.nan if value is None else value) for value in values]
            table[name] = pd.Series(spelled).iloc[column.codes].set_axis(table.index)
    return table


def mismatches(model: Any, table: pd.DataFrame, features: Sequence[str]) -> list[str]:
    """Sentences on text that only one of the model and the table knows, or on a user's reader.

    Those that quote the table, or what a model learned from one, are `Redacted`.
    """
    if isinstance(own := parts_of(model).estimator, RegisteredModel):
        return [
            f"{own.name} is described by a registered reader. That was checked against its predict "
            "on rows and at its thresholds, and elsewhere it is taken on trust."
        ]
    sentences: list[str] = []
    categories, gapless = _categories(model, table, features)
    for name, known in categories.items():
        seen = set(known)
        if texts := [v for v in table[name].unique() if isinstance(v, str) and v not in seen]:
            safe, whole = (
                f"The model never saw {values} in the column {name!r}."
                for values in (f"{len(texts):,} of the values", listing(texts))
            )
            sentences.append(redacted(safe, whole))
    for name in gapless:
        if gaps := table[name].isna().sum():
            sentences.append(
                f"The model never saw a gap in the column {name!r}, which has {gaps:,}."
            )
    if isinstance(condition := getattr(model, "condition_", None), Condition):
        tests = [atom for atom in atoms(condition) if isinstance(atom, OneOf)]
        for column, value in dict.fromkeys((t.column, v) for t in tests for v in t.values):
            if column in table and not OneOf(column, (value,)).holds(table).any():
                safe, whole = (
                    f"The rules test for {words}, which never occurs in the column {column!r}."
                    for words in ("a value", repr(value))
                )
                sentences.append(redacted(safe, whole) if hasattr(model, "fit") else whole)
    return sentences


def _categories(
    model: Any, table: pd.DataFrame, features: Sequence[str] | None
) -> tuple[dict[str, list[Any]], list[str]]:
    """Those that it learned, by column, and the columns whose first step knows no gap."""
    names = fitted_names(model, table.columns) or features or ()
    if len(names) != getattr(entry_of(model), "n_features_in_", None):
        return {}, []
    known, gapless = estimator_categories(model, table, names), []
    for name, passed in steps_by_column(parts_of(model).steps, names).items():
        for turn, (step, position) in enumerate(passed):
            if hasattr(step, "categories_") and name in table.columns:
                known.setdefault(name, list(step.categories_[position]))
                # A later encoder may get the gaps filled.
                if turn == 0 and pd.notna(step.categories_[position]).all():
                    gapless.append(name)
    return known, gapless


def _respelled(value: Any, known: Sequence[Any], tidied: Sequence[Any]) -> Any:
    if (position := find_value(value, tidied)) is not None:
        return known[position]
    # pandas reads these words as gaps by default, but keeps "?" and the like.
    is_gap = isinstance(value, str) and value.casefold() in GAP_WORDS and len(value) > 1
    return np.nan if is_gap else value
