"""Protected columns as groups: bins for numbers, and the reference group."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from evenhand.ir.errors import InputError
from evenhand.ir.groups import Group, group_name, split_into_groups
from evenhand.ir.schema import Value, is_numeric, plain, require_columns, require_value

Bins = Mapping[str, Sequence[float] | Literal["each"]]

_MOST_CODES = 25


def read_groups(
    table: pd.DataFrame,
    protected: Sequence[str],
    bins: Bins,
    reference: Mapping[str, object] | None,
) -> tuple[list[Group], dict[str, Value] | None]:
    """The groups, and the reference group's values as the table spells them."""
    if not (names := require_columns(table, protected, "protected")):
        raise InputError("protected must name at least one column.")
    for role, given in (("bins", bins), ("reference", reference or {})):
        if not isinstance(given, Mapping):
            raise InputError(f"{role} must map protected columns to values, not be {given!r}.")
        require_columns(table[names], given, role, "protected")
    grouping = pd.DataFrame({name: _grouping(table[name], bins.get(name)) for name in names})
    groups = split_into_groups(grouping, names)
    if len(whole := [group for group in groups if not group.has_gap]) < 2:
        found = f"only {group_name(whole[0].values)}" if whole else "no complete protected values"
        raise InputError(f"At least two groups are needed, and the table has {found}.")

    control = {}
    for name, value in (reference or {}).items():
        cells = grouping[name]
        known = [*dict.fromkeys(g.values[name] for g in groups if g.values[name] is not None)]
        known += [v for v in map(plain, getattr(cells.dtype, "categories", ())) if v not in known]
        control[name] = known[require_value(value, known, "reference", f"the values of {name!r}")]
    return groups, control or None


def _grouping(cells: pd.Series, cuts: Sequence[float] | str | None) -> pd.Series:
    if isinstance(cuts, str) and cuts == "each":
        return cells
    if cuts is None:
        if is_numeric(cells) and (count := cells.nunique()) > _MOST_CODES:
            example = ":".join(f"{cut:g}" for cut in cells.quantile([1 / 3, 2 / 3]).unique())
            raise InputError(
                f"protected: {cells.name!r} has {count:,} different numbers. Give bins for it, "
                f"such as --bins {cells.name}={example}, or 'each' to make every number a group."
            )
        return cells
    try:
        edges = np.array(cuts, dtype=float)
    except (TypeError, ValueError):
        edges = np.empty(0)
    if (
        edges.ndim != 1
        or not len(edges)
        or not np.isfinite(edges).all()
        or any(np.diff(edges) <= 0)
    ):
        raise InputError(f"bins for {cells.name!r} must be rising numbers or 'each', not {cuts!r}.")
    if not is_numeric(cells):
        raise InputError(f"bins: the column {cells.name!r} does not hold numbers.")
    texts = [np.format_float_positional(edge, trim="-") for edge in edges]
    middle = (f"{low} to under {high}" for low, high in pairwise(texts))
    names = [f"under {texts[0]}", *middle, f"{texts[-1]} or more"]
    numbers = cells.to_numpy(dtype=float, na_value=np.nan)
    codes = np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers, "right"))
    return pd.Series(pd.Categorical.from_codes(codes, names), cells.index)
