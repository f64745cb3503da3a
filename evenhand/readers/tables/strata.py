"""Columns that say how a table's rows hang together: strata, periods, clusters and counts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.groups import MOST_GROUPS, Group, split_into_groups
from evenhand.ir.schema import Column, Integers, is_numeric, plain, require_columns
from evenhand.readers.estimators.classes import gaps_among
from evenhand.readers.tables.numbers import read_numbers
from evenhand.readers.tables.protected import in_bins
from evenhand.stats.weights import Clusters
from evenhand.support.errors import InputError, listing

PERIODS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D"}

_MOST_CELLS = 100_000
_MOST_PEOPLE = 10**10
_MOST_LISTED, _MOST_LISTED_CELLS = 20_000_000, 200_000_000
_DATE = r"^\s*(\d{4}[-/]\d{1,2}[-/]\d{1,2})(?:$|[T\s])"


def read_strata(
    table: pd.DataFrame, within: Sequence[str], bins: Mapping[str, Any], groups: int
) -> list[Group]:
    """Every combination of values that occurs, in order. A gap is a value like any other."""
    if not within:
        return []
    columns = pd.DataFrame({name: _stratum_values(table[name], bins.get(name)) for name in within})
    count = columns.groupby(list(within), dropna=False, observed=True, sort=False).ngroups
    if count > MOST_GROUPS or count * groups > _MOST_CELLS:
        raise InputError(
            f"within: {listing(within)} make {count:,} strata of {groups:,} groups each. The "
            f"limits are {MOST_GROUPS:,} strata, and {_MOST_CELLS:,} groups in all of them. Give "
            "bins for numbers or dates, or name fewer columns."
        )
    return split_into_groups(columns, within)


def is_period(cuts: object) -> bool:
    return isinstance(cuts, str) and cuts in PERIODS


def _stratum_values(cells: pd.Series, cuts: Any) -> pd.Series:
    if is_period(cuts):
        return _periods(cells, cuts)
    if isinstance(cuts, str) and cuts != "each":
        raise InputError(
            f"bins for {cells.name!r} must be numbers, 'each' or one of {listing(PERIODS)}, not "
            f"{cuts!r}."
        )
    are_codes = cuts is None and is_numeric(cells) and not (cells.astype(float) % 1).any()
    return cells if are_codes else in_bins(cells, cuts, "within")


def _periods(cells: pd.Series, period: str) -> pd.Series:
    """A time counts for the date that it shows. Day and month are never guessed apart."""
    if pd.api.types.is_datetime64_any_dtype(cells):
        cells = pd.to_datetime(cells).dt.tz_localize(None).dt.floor("D")
    column = Column.of(cells)
    texts = column.values.astype(object).map(str).str.extract(_DATE)[0].str.replace("/", "-")
    dates = pd.to_datetime(texts, format="%Y-%m-%d", errors="coerce")
    if len(wrong := np.flatnonzero((dates.isna().to_numpy() & ~gaps_among(column))[column.codes])):
        raise InputError(
            f"bins: to be cut by {period}, the column {cells.name!r} needs dates with the year "
            f"first, such as 2024-03-31. {len(wrong):,} rows have none, first row {wrong[0] + 1}."
        )
    codes, periods = pd.factorize(dates.dt.to_period(PERIODS[period]), sort=True)
    return pd.Series(
        pd.Categorical.from_codes(codes[column.codes], periods.astype(str)), cells.index
    )


def read_clusters(table: pd.DataFrame, name: str, groups: Sequence[Group]) -> Clusters:
    require_columns(table, [name], "cluster")
    column = Column.of(table[name])
    if len(gaps := np.flatnonzero(gaps_among(column)[column.codes])):
        raise InputError(
            f"cluster: the column {name!r} is empty in {len(gaps):,} rows, first in row "
            f"{gaps[0] + 1}. Fill them in, or leave those rows out."
        )
    if len(column) < 2:
        raise InputError(
            f"cluster: all rows have one value of {name!r}, and a single cluster shows nothing "
            "about others. If these rows are everyone of interest, judge them as a census."
        )
    memberships = sum(len(np.unique(column.codes[each.rows])) for each in groups)
    # The rows of one cluster with no known group can lower one group's rate and raise another's.
    is_shared = any(len(np.unique(column.codes[g.rows])) < len(g.rows) for g in groups if g.has_gap)
    return Clusters(name, column.codes, memberships > len(column) or is_shared)


def read_counts(table: pd.DataFrame, name: str) -> Integers:
    require_columns(table, [name], "counts")
    counts = read_numbers(table[name], "counts", f"the column {name!r}")
    if len(wrong := np.flatnonzero((counts < 0) | (counts % 1 != 0))):
        raise InputError(
            f"counts must be whole numbers and not negative, but the column {name!r} has "
            f"{plain(table[name].iloc[wrong[0]])!r} in row {wrong[0] + 1}. For survey weights, "
            "use weights."
        )
    if not 0 < (total := counts.sum()) <= _MOST_PEOPLE:
        raise InputError(
            f"counts: the column {name!r} adds up to {total:,.0f} people, and must come to between "
            f"1 and {_MOST_PEOPLE:,}."
        )
    return counts.astype(np.int64)


def one_by_one(rows: Integers, counts: Integers | None, columns: int = 1) -> Integers:
    """Each of these rows once for every person that it stands for."""
    if counts is None:
        return rows
    if (people := counts[rows].sum()) > (most := min(_MOST_LISTED, _MOST_LISTED_CELLS // columns)):
        raise InputError(
            f"counts: {people:,} people would have to be listed one by one, and the limit is "
            f"{most:,}. That is needed for those who are left out, and for everyone with a model, "
            "weights, cluster, train, shift, top or a threshold that is no number."
        )
    return np.repeat(rows, counts[rows])
