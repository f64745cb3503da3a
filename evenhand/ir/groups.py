"""The groups that protected columns split a table into."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.ir.schema import Column, Integers, Value, joint_codes, plain
from evenhand.support.errors import InputError

MOST_GROUPS = 20_000


@dataclass(frozen=True, eq=False)
class Group:
    """The rows, by position, that share their protected values. A missing value is None."""

    values: Mapping[str, Value]
    rows: Integers

    @property
    def has_gap(self) -> bool:
        return None in self.values.values()

    @property
    def is_remainder(self) -> bool:
        """Whether it has no values, and stands for all the groups that are not listed."""
        return not self.values


def group_name(values: Mapping[str, Value]) -> str:
    return ", ".join(
        f"{column} = {'(missing)' if value is None else value}" for column, value in values.items()
    )


def group_numbers(table: pd.DataFrame, protected: Sequence[str]) -> Integers:
    """For each row, the position of its protected values among all combinations that occur."""
    codes = []
    for name in protected:
        column = Column.of(table[name])
        first_gap = int(column.values.notna().sum())
        _require_few([name], first_gap)
        require_distinct_spellings(name, column.values)
        codes.append(column.codes.clip(max=first_gap))
    return joint_codes(codes, len(table))


def split_into_groups(table: pd.DataFrame, protected: Sequence[str]) -> list[Group]:
    """Every combination of protected values that occurs, in order. Each row is in exactly one."""
    codes = group_numbers(table, protected)
    sizes = np.bincount(codes)
    _require_few(protected, len(sizes))
    members = np.split(np.argsort(codes.astype(np.int16), kind="stable"), np.cumsum(sizes)[:-1])
    firsts = [rows[0] for rows in members]
    values = {name: _plain_values(table[name].iloc[firsts]) for name in protected}
    return [
        Group({name: values[name][position] for name in protected}, rows)
        for position, rows in enumerate(members)
    ]


def _require_few(protected: Sequence[str], count: int) -> None:
    if count > MOST_GROUPS:
        raise InputError(
            f"protected: {', '.join(map(str, protected))} make {count:,} groups, and the "
            f"limit is {MOST_GROUPS:,}. Put a numeric column into bins first, or name fewer."
        )


def require_distinct_spellings(name: str, distinct: pd.Series) -> None:
    """Refuse values that differ only in case, spacing or a period: they may be one value or two."""
    seen: dict[str, object] = {}
    for value in distinct.dropna():
        text = unicodedata.normalize("NFKC", str(value)).casefold().removesuffix(".")
        other = seen.setdefault("".join(text.split()), value)
        if other != value:
            raise InputError(
                f"The column {name!r} has both {other!r} and {value!r}. "
                "Spell them alike if they mean the same, or clearly apart if not."
            )


def _plain_values(cells: pd.Series) -> list[Value]:
    values = [plain(cells.array[at]) for at in range(len(cells))]
    # One gap makes pandas store the codes 1 and 2 as 1.0 and 2.0.
    if None in values and all(isinstance(v, float) and v.is_integer() for v in values if v):
        return [int(value) if isinstance(value, float) else value for value in values]
    return values
