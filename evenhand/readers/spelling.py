"""A file's values, spelled as the model's encoders learned them.

A file has no types, and whoever trained the model may have read it otherwise than we do: with
spaces kept, a code as text, or "NA" as a gap. An encoder would take those for unknown categories.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.schema import Column, find_value, plain
from evenhand.readers.cells import GAP_WORDS, tidy
from evenhand.readers.decisions import fitted_names
from evenhand.readers.pipelines import known_categories, unwrap


def spelled_for(model: Any, table: pd.DataFrame, features: Sequence[str] | None) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name, known in _categories(model, table, features).items():
        column = Column.of(table[name])
        values = list(map(plain, column.values.array))
        if unknown := set(values) - set(map(plain, known)) - {None}:
            tidied = list(tidy(pd.Series(known)).array)
            respelled = {value: _respelled(value, known, tidied) for value in unknown}
            spelled = [respelled.get(value, np.nan if value is None else value) for value in values]
            table[name] = pd.Series(spelled).iloc[column.codes].set_axis(table.index)
    return table


def unknown_categories(
    model: Any, table: pd.DataFrame, features: Sequence[str]
) -> dict[str, list[Any]]:
    """For each column, the text values that the model's encoder never saw."""
    unknown = {}
    for name, known in _categories(model, table, features).items():
        seen = set(known)
        if texts := [v for v in table[name].unique() if isinstance(v, str) and v not in seen]:
            unknown[name] = texts
    return unknown


def _categories(
    model: Any, table: pd.DataFrame, features: Sequence[str] | None
) -> dict[str, list[Any]]:
    names = fitted_names(model) or features or ()
    if len(names) != getattr(model, "n_features_in_", None):
        return {}
    known = known_categories(unwrap(model)[0], names)
    return {name: categories for name, categories in known.items() if name in table.columns}


def _respelled(value: Any, known: Sequence[Any], tidied: Sequence[Any]) -> Any:
    if (position := find_value(value, tidied)) is not None:
        return known[position]
    # pandas reads these words as gaps by default, but keeps "?" and the like.
    is_gap = isinstance(value, str) and value.casefold() in GAP_WORDS and len(value) > 1
    return np.nan if is_gap else value
