"""Claim: whatever allowed amounts apply, each person's values stay within their box.

Each term maps an interval to an interval, and floating-point sums and products are monotone in
each argument, so the ends are those of the very arithmetic that moves a person.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.axes import Axis, ValueKind, differ
from evenhand.ir.schema import Column, Flags, Floats, Integers, numpy_dtype
from evenhand.ir.shift import Offset, Shift


@dataclass(frozen=True, eq=False)
class People:
    """The rows of a table, or the cells of a declared population. Arrays have one entry each."""

    table: pd.DataFrame
    group: Integers
    """The position among the listed groups."""
    truth: Sequence[Flags]
    """Who has a favorable label, and who an unfavorable one. Empty with no label."""
    mass: Floats
    favored: Flags | None = None
    """Today's decisions. A cell may have no single one."""
    spans: Mapping[str, tuple[Floats, Floats]] = field(default_factory=dict)
    """For the model's continuous inputs, each cell's ends. `table` has a value between them."""
    error: float = 0.0
    """How far the mass of any set of cells may be from the truth."""

    def __len__(self) -> int:
        return len(self.table)


class Mover:
    """Moves people's values. Those are (people, columns) arrays over `columns`, in which a column
    that moves to any value holds positions among its values."""

    def __init__(self, people: People, shift: Shift, inputs: Sequence[str]) -> None:
        self.people, table = people, people.table
        self.columns = list(dict.fromkeys([*shift.moved_columns, *people.spans]))
        self.is_input = np.array([name in inputs for name in self.columns], dtype=bool)
        self.listed = {each.column: Column.of(table[each.column]) for each in shift.replacements}
        self._applies = [each.where.holds(table) for each in shift.changes]
        self._replaced = [(each.column, each.where.holds(table)) for each in shift.replacements]
        self._scaled = {each.column for each in shift.changes if each.is_percentage}
        self._stepped = {each.column for each in shift.changes if each.is_whole}
        self._has_gaps = self._scaled & {
            each.column for each in shift.changes if each.is_whole and not each.is_shared
        }
        self.today = np.empty((len(table), len(self.columns)))
        for at, name in enumerate(self.columns):
            own = self.listed[name].codes if name in self.listed else table[name]
            self.today[:, at] = pd.Series(own).to_numpy(dtype=float, na_value=np.nan)
        self.first, self.last = self.today.copy(), self.today.copy()
        for name, (first, last) in people.spans.items():
            at = self.columns.index(name)
            self.first[:, at], self.last[:, at] = first, last

    @cached_property
    def _dtypes(self) -> dict[str, Any]:
        """Types that hold the moved numbers. Floats keep theirs, which a model may compute in."""
        found: dict[str, Any] = {}
        for name in self.columns:
            found[name] = own = self.people.table[name].dtype
            if name not in self.listed and pd.api.types.is_integer_dtype(own):
                wide = "float64" if name in self._scaled else "int64"
                found[name] = wide if isinstance(own, np.dtype) else wide.capitalize()
        return found

    def boxes(
        self, shift: Shift, rows: Integers, amounts: Floats, starts: Sequence[Floats] = ()
    ) -> tuple[Floats, Floats]:
        """The least and greatest values that these rows can reach from today's, or from `starts`.

        `amounts` is (2, rows or 1, drifts): the least and the greatest of each drift.
        """
        low, high = (own[rows] for own in starts or (self.first, self.last))
        drifts = iter(amounts.transpose(2, 0, 1))
        for change, applies in zip(shift.changes, self._applies, strict=True):
            at, sizes = self.columns.index(change.column), change.ends
            reached = [
                _changed(own[:, at], amount, change)
                for amount in (next(drifts) if change.is_shared else sizes)
                for own in (low, high)
            ]
            low[:, at] = np.where(applies[rows], np.min(reached, axis=0), low[:, at])
            high[:, at] = np.where(applies[rows], np.max(reached, axis=0), high[:, at])
        for name, applies in self._replaced if shift.replacements else ():
            free = applies[rows], self.columns.index(name)
            low[free], high[free] = 0, len(self.listed[name]) - 1
        return self._stored(low), self._stored(high)

    def nearest(self, targets: Floats, low: Floats, high: Floats) -> Floats:
        """Values near the targets that people reach, given their boxes at fixed drifts."""
        inside = np.clip(targets, low, high)
        for name in self._has_gaps:  # Whole steps between percentages skip some values.
            at = self.columns.index(name)
            is_lower = inside[:, at] - low[:, at] <= high[:, at] - inside[:, at]
            inside[:, at] = np.where(is_lower, low[:, at], high[:, at])
        for name in self.listed.keys() | self._stepped - self._scaled:
            inside[:, self.columns.index(name)] = inside[:, self.columns.index(name)].round()
        return self._stored(inside)

    def is_today(self, rows: Integers, low: Floats, high: Floats) -> Flags:
        """Whether the model sees today's values throughout each box."""
        today = self.today[rows]
        differs = differ(low, today) | differ(high, today)
        return np.asarray(~differs[:, self.is_input].any(axis=1))

    def cells(self, name: str, values: Floats) -> pd.Series:
        if name in self.listed:
            return self.listed[name].take(values.astype(np.int64))
        return pd.Series(values, name=name).astype(self._dtypes[name])

    def table_at(self, rows: Integers, values: Floats) -> pd.DataFrame:
        table = self.people.table.iloc[rows].reset_index(drop=True)
        for name, own in zip(self.columns, values.T, strict=True):
            table[name] = self.cells(name, own)
        return table

    def axis(self, name: str, low: Floats, high: Floats) -> Axis:
        """A column's values, from today's to the ends of all these boxes."""
        if name in self.listed:
            return Axis(self.listed[name], ValueKind.LISTED)
        at = self.columns.index(name)
        values = np.r_[self.today[:, at], np.nanmin(low[:, at]), np.nanmax(high[:, at])]
        is_whole = name in self._stepped - self._scaled
        column = Column.of(self.cells(name, values))
        kind = ValueKind.WHOLE if is_whole else ValueKind.REAL
        return Axis(Column(column.values, column.codes[:-2]), kind)

    def _stored(self, values: Floats) -> Floats:
        for at, name in enumerate(self.columns):
            stored = numpy_dtype(self.people.table[name].dtype)
            if name not in self.listed and stored in (np.float32, np.float16):
                values[:, at] = values[:, at].astype(stored)
        return values


def drift_ranges(shift: Shift) -> Floats:
    """(2, 1, drifts): the least and the greatest amount of each."""
    return np.array([each.ends for each in shift.drifts], dtype=float).reshape(-1, 2).T[:, None]


def _changed(values: Floats, amount: Floats | float, change: Offset) -> Floats:
    return values * (1 + amount / 100) if change.is_percentage else values + amount
