"""A table as one matrix of numbers, so that drawing rows and adding noise are cheap.

What a model is shown of a row depends on that row alone, and on the bins and categories that the
user declared. Nothing is learned from the other rows, since a poisoned one could then reach it.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.ir.schema import Flags, Floats, Integers, plain
from evenhand.support.errors import InputError, listing, suggestion

BLANK = ""
"""What the code 0 stands for in a text column without declared categories."""

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}


@dataclass(frozen=True, eq=False)
class Coded:
    """Rows of a table. A column with a lookup holds positions in it."""

    codes: NDArray[Any]
    lookups: Mapping[int, NDArray[Any]]
    names: pd.Index | None
    """None if models are shown an array."""
    precision: np.dtype[Any]
    mixed: Mapping[int, tuple[Floats, Flags]] = field(default_factory=dict)
    """For each of `Coding.mixed`: its lookup as numbers, and which entries of it are text."""

    def __len__(self) -> int:
        return len(self.codes)

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers are sent the codes alone, which may be a fraction of the size of `floats`."""
        usual = (self.codes, self.lookups, self.names, self.precision)
        return Coded, (*usual, self.mixed) if self.mixed else usual

    def take(self, rows: Integers) -> "Coded":
        return self.holding(self.codes.take(rows, axis=0))

    def holding(self, codes: NDArray[Any]) -> "Coded":
        return Coded(codes, self.lookups, self.names, self.precision, self.mixed)

    def mixed_with_text(self) -> frozenset[int]:
        """The mixed columns in which these rows hold some text."""
        return frozenset(
            at
            for at, (_, is_text) in self.mixed.items()
            if is_text[self.codes[:, at].astype(np.intp)].any()
        )

    def with_text_in(self, columns: frozenset[int]) -> "Coded":
        """These rows, with the other mixed columns shown as numbers, and their text as gaps."""
        if not self.mixed:
            return self
        numbers = {at: values for at, (values, _) in self.mixed.items() if at not in columns}
        return Coded(self.codes, {**self.lookups, **numbers}, self.names, self.precision)

    @cached_property
    def floats(self) -> NDArray[Any]:
        return self.codes.astype(self.precision, copy=False)

    @cached_property
    def by_column(self) -> NDArray[Any]:
        return np.ascontiguousarray(self.codes.T)

    @cached_property
    def _spare_copies(self) -> list[tuple[NDArray[Any], Integers]]:
        """Copies of the rows as floats, each with the columns that were last replaced in it."""
        return []

    @contextmanager
    def with_columns(self, columns: Integers, codes: NDArray[Any]) -> Iterator["Coded"]:
        """These rows with some columns replaced. Each thread reuses a copy, as making one for
        every model would take longer than a small model's prediction."""
        try:
            copy, replaced = self._spare_copies.pop()
        except IndexError:
            copy, replaced = self.by_column.astype(self.precision), columns
        stale = np.setdiff1d(replaced, columns, assume_unique=True)
        copy[stale], copy[columns] = self.by_column[stale], codes.T
        yield self.holding(copy.T)
        self._spare_copies.append((copy, columns))

    def shown(self) -> Any:
        """The values as a model gets them. Many models share them, so none can alter them."""
        if self.names is None and not self.lookups:
            view = self.floats.view()
            view.flags.writeable = False
            return view
        found = {at: known[self.codes[:, at].astype(np.intp)] for at, known in self.lookups.items()}
        if not any(cells.dtype == object for cells in found.values()):
            numbers = self.floats.copy(order="K")
            for at, cells in found.items():
                numbers[:, at] = cells
            if self.names is None:
                return numbers
            return pd.DataFrame(numbers, columns=self.names, copy=False)
        columns = {at: found.get(at, cells) for at, cells in enumerate(self.floats.T)}
        # Left to itself, pandas would look at every cell to choose a type for the text.
        typed = {at: pd.Series(own, dtype=own.dtype, copy=True) for at, own in columns.items()}
        frame = pd.DataFrame(typed, copy=False)
        frame.columns = self.names
        return frame


@dataclass(frozen=True, eq=False)
class Coding:
    """How the columns of a table become numbers. The keys are positions of columns."""

    names: pd.Index
    text: frozenset[int]
    bins: Mapping[int, Floats] = field(default_factory=dict)
    categories: Mapping[int, pd.Index] = field(default_factory=dict)
    mixed: frozenset[int] = frozenset()
    """Text columns that are numbers to every model whose own rows hold no text in them."""

    @classmethod
    def of(cls, table: pd.DataFrame, bins: Any = None, categories: Any = None) -> "Coding":
        names = table.columns
        text = frozenset(
            at
            for at, dtype in enumerate(table.dtypes)
            if dtype.kind not in "biuf" and not _holds_numbers(table.iloc[:, at])
        )
        if not isinstance(bins, Mapping | None) and not isinstance(categories, Mapping | None):
            raise InputError("bins and categories cannot both be given for all columns.")
        binned, listed = (
            _by_position("bins", bins, names),
            _by_position("categories", categories, names),
        )
        if both := sorted(binned.keys() & listed.keys()):
            raise InputError(f"The column {names[both[0]]!r} has both bins and categories.")
        if worded := sorted(binned.keys() & text):
            raise InputError(f"bins: {names[worded[0]]!r} holds text. Give it categories.")
        others = [at for at in range(len(names)) if at not in binned and at not in listed]
        if not isinstance(bins, Mapping | None):
            binned = {at: bins for at in others if at not in text}
        if not isinstance(categories, Mapping | None):
            listed = dict.fromkeys(others, categories)
        return cls(
            names,
            text,
            {at: _thresholds(given) for at, given in binned.items()},
            {at: _values(names[at], given, at in text) for at, given in listed.items()},
        )

    @cached_property
    def sizes(self) -> Integers:
        """The number of values that each column can take; 0 where none were declared."""
        sizes = np.zeros(len(self.names), dtype=np.int64)
        sizes[list(self.bins)] = [len(thresholds) + 1 for thresholds in self.bins.values()]
        sizes[list(self.categories)] = [len(values) for values in self.categories.values()]
        return sizes

    def encode(self, table: pd.DataFrame, *, named: bool) -> Coded:
        lookups: dict[int, NDArray[Any]] = {}
        mixed: dict[int, tuple[Floats, Flags]] = {}
        if self.text or self.sizes.any():
            smallest = np.min_scalar_type(self.sizes.max()) if self.sizes.all() else float
            codes = np.empty(table.shape, dtype=smallest, order="F")
            for at, (_, cells) in enumerate(table.items()):
                if at in self.mixed:
                    codes[:, at], lookups[at], mixed[at] = _encode_mixed(cells)
                    continue
                codes[:, at], lookup = self._encode_column(at, cells)
                if lookup is not None:
                    lookups[at] = lookup
        elif all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in set(table.dtypes)):
            codes = table.to_numpy(dtype=np.result_type(*set(table.dtypes)))
        else:
            codes = np.column_stack([_numbers(cells) for _, cells in table.items()])
        precision = np.result_type(codes.dtype, np.float32, *[float] * bool(lookups))
        names = self.names if named or self.text else None
        return Coded(np.ascontiguousarray(codes), lookups, names, precision, mixed)

    def _encode_column(self, at: int, cells: pd.Series) -> tuple[NDArray[Any], NDArray[Any] | None]:
        values = _texts(cells) if at in self.text else _numbers(cells)
        if at in self.bins:
            thresholds = self.bins[at]
            if len(thresholds) == 1:
                return values >= thresholds[0], None
            return np.where(np.isnan(values), 0, thresholds.searchsorted(values, "right")), None
        if at in self.categories:
            known = self.categories[at]
            codes = known.get_indexer(pd.Index(values, dtype=known.dtype))
            if codes.min() < 0:
                raise InputError(
                    f"The column {self.names[at]!r} holds {plain(values[codes.argmin()])!r}, "
                    f"which is not among its categories: {listing(map(plain, known))}."
                )
            return codes, None if known.equals(pd.RangeIndex(len(known))) else known.to_numpy()
        if at in self.text:
            codes, seen = pd.factorize(values, use_na_sentinel=False)
            return codes + 1, np.array([BLANK, *seen], dtype=object)
        return values, None


def count_kinds(cells: pd.Series) -> tuple[int, int]:
    """How many cells hold a number, and how many hold text."""
    present = int(cells.count())
    if cells.dtype.kind in "biuf":
        return present, 0
    if pd.api.types.infer_dtype(cells, skipna=True) == "string":
        return 0, present
    numbers = sum(map(_is_number, cells.dropna()))
    return numbers, present - numbers


def _is_number(cell: Any) -> bool:
    return isinstance(cell, Number | np.bool_)


def _encode_mixed(cells: pd.Series) -> tuple[Integers, NDArray[Any], tuple[Floats, Flags]]:
    """The codes, their lookup as text, and the entry of `Coded.mixed`."""
    own = [float(cell) if _is_number(cell) else str(cell) for cell in cells.to_numpy(dtype=object)]
    codes, seen = pd.factorize(
        pd.Series(own, dtype=object).mask(cells.isna().to_numpy()), use_na_sentinel=False
    )
    is_text = np.array([isinstance(cell, str) for cell in seen])
    texts = [c if isinstance(c, str) or pd.isna(c) else str(c).removesuffix(".0") for c in seen]
    numbers = np.asarray(pd.to_numeric(seen, errors="coerce"), dtype=float)
    return codes, np.array(texts, dtype=object), (numbers, is_text)


def _holds_numbers(cells: pd.Series) -> bool:
    values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
    return pd.api.types.infer_dtype(values, skipna=True) in _NUMBERS


def _numbers(cells: pd.Series) -> Floats:
    try:
        if not isinstance(cells.dtype, np.dtype) or cells.dtype == object:
            cells = cells.astype(object).where(cells.notna(), np.nan)
        return np.asarray(cells, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The column {cells.name!r} must hold numbers: {error}.") from error


def _texts(cells: pd.Series) -> NDArray[Any]:
    spelt = np.array([str(cell) for cell in cells.to_numpy(dtype=object)], dtype=object)
    spelt[cells.isna().to_numpy()] = np.nan
    return spelt


def _by_position(role: str, given: Any, names: pd.Index) -> dict[int, Any]:
    if not isinstance(given, Mapping):
        return {}
    positions = {name: at for at, name in enumerate(names)}
    for name in given:
        if name not in positions:
            raise InputError(f"{role}: there is no column {name!r}. {suggestion(name, positions)}")
    return {positions[name]: values for name, values in given.items()}


def _thresholds(given: Any) -> Floats:
    try:
        thresholds = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        thresholds = np.zeros(0)
    rising = thresholds.ndim == 1 and len(thresholds) and (np.diff(thresholds) > 0).all()
    if not rising or not np.isfinite(thresholds).all():
        raise InputError(
            f"bins takes rising thresholds, such as [30, 50], not {given!r:.60}. They cannot be "
            "learned from the training rows, since a poisoned row could move them."
        )
    return thresholds


def _values(name: Hashable, given: Sequence[Any], is_text: bool) -> pd.Index:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | set | frozenset)
    cells = pd.Series(list(given) if is_list else [], dtype=object, name=name)
    values = pd.Index(_texts(cells), dtype=object) if is_text else pd.Index(_numbers(cells))
    if len(values) < 2 or not values.is_unique:
        raise InputError(
            f"categories: {name!r} needs a list of two or more distinct values, not {given!r:.60}."
        )
    return values
