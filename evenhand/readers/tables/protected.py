"""Protected columns as groups: bins for numbers, and the reference group."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from evenhand.ir.distributions import Bins
from evenhand.ir.groups import Group, group_name, group_numbers, split_into_groups
from evenhand.ir.schema import (
    Column,
    Value,
    find_value,
    is_numeric,
    plain,
    require_columns,
    require_value,
)
from evenhand.readers.tables.cells import refuse_numbers_as_text
from evenhand.readers.tables.numbers import as_numbers
from evenhand.support.errors import InputError

Cuts = Mapping[str, Sequence[float] | Literal["each"]]

_MOST_CODES = 25
_MOST_COMBINATIONS_LISTED = 4096
_MOST_LISTED = 200
_MOST_SHOWN = 20
_LEAST_SHOWN = 30


def read_grouping(
    table: pd.DataFrame, protected: Sequence[str], bins: Cuts | None, unknown: Sequence[object] = ()
) -> pd.DataFrame:
    """The protected columns, with numbers in their bins, and gaps for the `unknown` values."""
    if not (names := require_columns(table, protected, "protected")):
        raise InputError("protected must name at least one column.")
    cuts = by_column("bins", bins, table[names])
    grouping = pd.DataFrame(
        {name: in_bins(_known(table[name], unknown), cuts.get(name)) for name in names}
    )
    complete, varies = np.flatnonzero(grouping.notna().all(axis=1)), False
    for name in names:
        column = Column.of(grouping[name])
        # Fewer numbers would each be a group anyway.
        if name not in cuts and column.values.count() > _MOST_CODES:
            refuse_numbers_as_text(grouping[name], "give it the bins 'each' to keep every value")
        varies = varies or bool(np.diff(column.codes[complete]).any())
    if not varies:
        only = {name: plain(grouping[name].iloc[complete[0]]) for name in names if len(complete)}
        found = f"only {group_name(only)}" if only else "no complete protected values"
        raise InputError(f"At least two groups are needed, and the table has {found}.")
    return grouping


def read_reference(
    grouping: pd.DataFrame, reference: Mapping[str, object] | None
) -> dict[str, Value] | None:
    """The reference group's values as the table spells them."""
    control = {}
    for name, value in by_column("reference", reference, grouping).items():
        cells = grouping[name]
        known = list(map(plain, getattr(cells.dtype, "categories", cells.dropna().unique())))
        control[name] = known[require_value(value, known, "reference", f"the values of {name!r}")]
    return control or None


def are_too_many_to_list(grouping: pd.DataFrame) -> bool:
    combinations = math.prod(grouping[name].nunique() for name in grouping)
    if grouping.shape[1] < 2 or combinations <= _MOST_COMBINATIONS_LISTED:
        return False
    return bool(group_numbers(grouping, list(grouping)).max() >= _MOST_LISTED)


def largest_groups(grouping: pd.DataFrame) -> list[Group]:
    """All groups if they are few. Otherwise the largest, and one remainder for the other rows."""
    numbers = group_numbers(grouping, list(grouping))
    sizes = np.bincount(numbers)
    if len(sizes) <= _MOST_LISTED:
        return split_into_groups(grouping, list(grouping))
    largest = np.argsort(-sizes, kind="stable")[:_MOST_SHOWN]
    is_shown = np.isin(numbers, largest[sizes[largest] >= _LEAST_SHOWN])
    rows = np.flatnonzero(is_shown)
    shown = split_into_groups(grouping.iloc[rows], list(grouping)) if len(rows) else []
    return [*(Group(g.values, rows[g.rows]) for g in shown), Group({}, np.flatnonzero(~is_shown))]


def by_column(role: str, given: Mapping[str, Any] | None, table: pd.DataFrame) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{role} must map protected columns to values, not be {given!r}.")
    require_columns(table, given or {}, role, "protected")
    return given or {}


def _known(cells: pd.Series, unknown: Sequence[object]) -> pd.Series:
    if not unknown:
        return cells
    column = Column.of(cells)
    values = list(column.values.array)
    positions = [at for value in unknown if (at := find_value(value, values)) is not None]
    return cells.mask(np.isin(column.codes, positions)) if positions else cells


def in_bins(cells: pd.Series, cuts: Any, role: str = "protected") -> pd.Series:
    if isinstance(cuts, str) and cuts == "each":
        return cells
    if cuts is None:
        if is_numeric(cells) and (count := cells.nunique()) > _MOST_CODES:
            example = ":".join(f"{cut:g}" for cut in cells.quantile([1 / 3, 2 / 3]).unique())
            raise InputError(
                f"{role}: {cells.name!r} has {count:,} different numbers. Give bins for it, "
                f"such as --bins {cells.name}={example}, or 'each' to make every number a group."
            )
        return cells
    bins = Bins(cells.name, cuts)
    codes = bins.positions(as_numbers(cells, "bins", f"the column {cells.name!r}"))
    return pd.Series(pd.Categorical.from_codes(codes, bins.labels), cells.index)
