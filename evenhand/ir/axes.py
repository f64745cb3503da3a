"""The values that a column may take: those that are listed, or all numbers within its range.

An input is a row of floats, one for each axis. A number stands for itself and a gap among numbers
is NaN. Any other value is its position among the column's values.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.schema import Column, Flags, Floats, Value, is_numeric, numpy_dtype, plain

_EXACT_INTEGERS = 2**53


class ValueKind(StrEnum):
    LISTED = "listed"
    WHOLE = "whole"
    REAL = "real"


def as_floats(cells: pd.Series) -> Floats | None:
    """The numbers, if they are finite and a float holds each of them exactly."""
    if not is_numeric(cells):
        return None
    numbers: Floats = cells.to_numpy(dtype=float, na_value=np.nan)
    limit = _EXACT_INTEGERS if pd.api.types.is_integer_dtype(cells) else np.inf
    return None if (np.abs(numbers) >= limit).any() or np.isnan(numbers).all() else numbers


@dataclass(frozen=True, eq=False)
class Axis:
    column: Column
    kind: ValueKind

    @classmethod
    def of(cls, column: Column, is_coded: bool) -> "Axis":
        """Numbers that `is_coded` are names of categories, with nothing between them."""
        if is_coded or (numbers := as_floats(column.values)) is None:
            return cls(column, ValueKind.LISTED)
        is_whole = not (np.nan_to_num(numbers) % 1).any()
        return cls(column, ValueKind.WHOLE if is_whole else ValueKind.REAL)

    @cached_property
    def _numbers(self) -> Floats | None:
        return as_floats(self.column.values)

    @property
    def holds_numbers(self) -> bool:
        return self._numbers is not None

    @cached_property
    def seen(self) -> Floats:
        """The values that occur or that a model has learned, in order."""
        return np.arange(len(self.column), dtype=float) if self._numbers is None else self._numbers

    @cached_property
    def present(self) -> Floats:
        """Those that are not NaN."""
        return self.seen[~np.isnan(self.seen)]

    @property
    def low(self) -> float:
        return float(self.present[0])

    @property
    def high(self) -> float:
        return float(self.present[-1])

    @property
    def has_unseen_values(self) -> bool:
        return bool((self.after(self.present[:-1]) < self.present[1:]).any())

    @cached_property
    def float_type(self) -> Any:
        own = numpy_dtype(self.column.values.dtype)
        return own if own.kind == "f" else np.dtype(float)

    def at_most(self, numbers: Floats) -> Floats:
        """The greatest allowed values that are not above the numbers, or else the least of all."""
        return self._rounded(numbers, -1)

    def at_least(self, numbers: Floats) -> Floats:
        return self._rounded(numbers, 1)

    def before(self, numbers: Floats) -> Floats:
        return self.at_most(np.nextafter(numbers, -np.inf))

    def after(self, numbers: Floats) -> Floats:
        return self.at_least(np.nextafter(numbers, np.inf))

    def moved(self, numbers: Floats, step: Floats | float) -> Floats:
        """As far as they can go by a step of at most this."""
        target = numbers + step
        ends = np.where(np.asarray(step) > 0, self.at_most(target), self.at_least(target))
        nearer = np.where(np.asarray(step) > 0, self.before(ends), self.after(ends))
        return np.where(np.abs(ends - numbers) > np.abs(step), nearer, ends)

    def _rounded(self, numbers: Floats, way: int) -> Floats:
        inside = np.clip(numbers, self.low, self.high)
        if self.kind is ValueKind.LISTED:
            at = np.searchsorted(self.present, inside, "left" if way > 0 else "right") - (way < 0)
            return np.where(np.isnan(inside), np.nan, self.present.take(at, mode="clip"))
        if self.kind is ValueKind.WHOLE:
            inside = np.ceil(inside) if way > 0 else np.floor(inside)
        stored = inside.astype(self.float_type)
        is_past = way * (stored - inside) < 0
        stored[is_past] = np.nextafter(stored[is_past], self.float_type.type(way * np.inf))
        return np.asarray(stored + 0.0, dtype=float)  # Adding zero turns -0.0 into 0.0.

    def numbers_of(self, cells: pd.Series) -> Floats:
        """The inverse of `cells`, for values that the column holds."""
        own = self.column.values
        both = pd.concat([own, cells.astype(own.dtype)], ignore_index=True)
        return self.seen[Column.of(both).codes[len(own) :]]

    def cells(self, values: Floats) -> pd.Series:
        """The values as the table holds them."""
        own = self.column.values
        if self._numbers is None:
            return self.column.take(values.astype(np.int64))
        return pd.Series(values, name=own.name).astype(own.dtype)


Axes = Mapping[str, Axis]


def rows_on(axes: Axes) -> Floats:
    """The table's own rows as inputs."""
    return np.column_stack([axis.seen[axis.column.codes] for axis in axes.values()])


def table_of(axes: Axes, inputs: Floats) -> pd.DataFrame:
    def cells(axis: Axis, values: Floats) -> Any:
        # A search asks for many small tables, and an array costs far less than a Series.
        dtype = axis.column.values.dtype
        is_plain = axis.holds_numbers and isinstance(dtype, np.dtype)
        return values.astype(dtype) if is_plain else axis.cells(values)

    columns = zip(axes.items(), inputs.T, strict=True)
    return pd.DataFrame({name: cells(axis, values) for (name, axis), values in columns})


def differ(values: Floats, others: Floats) -> Flags:
    """A gap equals a gap."""
    return np.asarray((values != others) & ~(np.isnan(values) & np.isnan(others)))


@dataclass(frozen=True)
class InputWitness:
    """Replayed inputs that refute a claim about fitted models, with the decisions that show it."""

    inputs: Sequence[Mapping[str, Value]]
    decisions: Sequence[Value]
    """One for each input or, where two models are compared on one input, for each model."""
    row: int | None = None
    """The position in the table of the row nearest to the first input, if it was sought."""
    changed: Sequence[str] = ()
    """The columns in which the first input differs from that row."""

    @classmethod
    def at(cls, axes: Axes, points: Floats, decisions: Iterable[object]) -> "InputWitness":
        """`points` has shape (inputs, axes)."""
        cells = list(table_of(axes, points).items())
        inputs = [{name: plain(own.array[at]) for name, own in cells} for at in range(len(points))]
        return cls(inputs, list(map(plain, decisions)))
