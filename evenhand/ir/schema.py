"""Columns and their values, in the user's own names and spelling.

pandas is imported on use: formulas need only the array types here, and `solve` starts without it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from evenhand.support.errors import InputError, listing, suggestion

if TYPE_CHECKING:
    import pandas as pd

Value = str | int | float | bool | None
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

UNCALCULATED = "uncalculated formulas"
_UNUSABLE = re.compile(rf"(.*) \((unequal copy \d+|{UNCALCULATED})\)", re.DOTALL)


def plain(value: Any) -> Value:
    """A table cell as a value that strict JSON can hold. A gap is None."""
    if type(value) in (str, int, bool):
        return value  # type: ignore[no-any-return]
    import pandas as pd

    if pd.isna(value) is True:
        return None
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, str | int | float) else str(value)


def is_numeric(column: pd.Series) -> bool:
    """Whether a column holds quantities. Booleans and categoricals do not."""
    import pandas as pd

    return bool(pd.api.types.is_any_real_numeric_dtype(column.dtype))


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """What holds the numbers, also of a nullable or sparse type. pandas' others give object."""
    stored = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return np.dtype(stored if isinstance(stored, np.dtype | type) else object)


def joint_codes(columns: Iterable[Integers], count: int) -> Integers:
    """From each column's codes for `count` rows, a code for each combination, in sorted order."""
    import pandas as pd

    codes = np.zeros(count, dtype=np.int64)
    for own in columns:
        codes = pd.factorize(codes * (int(own.max(initial=0)) + 1) + own, sort=True)[0]
    return codes


def distinct_rows(matrix: NDArray[Any]) -> tuple[Integers, Integers]:
    """Where each different row first occurs, and for every row, which of those it equals.

    It compares bytes, which is ten times as fast as `np.unique` along an axis.
    """
    keys = np.ascontiguousarray(matrix).view(f"V{matrix.shape[1] * matrix.itemsize}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def unusable_name(name: object, fault: str) -> str:
    """What a column is called that must not be used, so that its own name finds nothing."""
    return f"{name} ({fault})"


def _refuse_unusable(name: object, columns: Iterable[object], prefix: str) -> None:
    for found in filter(None, (_UNUSABLE.fullmatch(str(each)) for each in columns)):
        if name in (found[0], found[1]) and found[2] == UNCALCULATED:
            raise InputError(
                f"{prefix} has formulas that were never calculated in the column {found[1]!r}. "
                "Open the workbook in a spreadsheet program, recalculate it and save it."
            )
        if name in (found[0], found[1]):
            raise InputError(
                f"{prefix} has more than one column called {found[1]!r}, and their values differ. "
                "Rename or remove one."
            )


def require_columns(
    table: pd.DataFrame, names: str | Iterable[str], role: str, where: str = "the table"
) -> list[str]:
    """The columns that the argument `role` names, once each is known to be in the table."""
    import pandas as pd

    wanted = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    seen = set()
    for name in wanted:
        is_there = pd.api.types.is_hashable(name) and name in table.columns
        _refuse_unusable(str(name), [name] if is_there else table.columns, f"{role}: {where}")
        if not is_there:
            hint = suggestion(name, list(table.columns))
            raise InputError(f"{role}: {where} has no column {name!r}. {hint}")
        if name in seen:
            raise InputError(f"{role} names the column {name!r} twice.")
        seen.add(name)
    return wanted


def find_value(given: object, values: Sequence[Any]) -> int | None:
    """The position of `given` among `values`. Typed text matches the number or flag it spells."""
    for position, value in enumerate(values):
        if plain(value) == plain(given):
            return position
    spellings = [_spelling(value) for value in values]
    return spellings.index(_spelling(given)) if spellings.count(_spelling(given)) == 1 else None


def require_value(given: object, values: Sequence[Any], role: str, kind: str) -> int:
    """As `find_value`, with an error that lists the values. `kind` says what they are."""
    position = find_value(given, values)
    if position is None:
        raise InputError(f"{role}: {given!r} is not among {kind}: {listing(map(plain, values))}.")
    return position


def _spelling(value: object) -> float | str:
    text = str(plain(value))
    try:
        return float({"true": "1", "false": "0"}.get(text.casefold(), text))
    except ValueError:
        return text


@dataclass(frozen=True, eq=False)
class Column:
    """A table column as its distinct values, in order with gaps last, and each row's position."""

    values: pd.Series
    codes: Integers

    @classmethod
    def of(cls, cells: pd.Series) -> Column:
        import pandas as pd

        try:
            codes, distinct = pd.factorize(cells, sort=True)
        except TypeError as error:
            raise InputError(
                f"The column {cells.name!r} holds values that cannot be compared: {error}."
            ) from error
        size, gaps = len(distinct), np.flatnonzero(codes < 0)
        if len(gaps):
            # scikit-learn tells None from NaN in a column of objects.
            kinds, distinct = pd.factorize(np.array([repr(type(gap)) for gap in cells.array[gaps]]))
            codes[gaps] = size + kinds
            size += len(distinct)
        examples = np.empty(size, dtype=np.int64)
        examples[codes] = np.arange(len(codes))
        return cls(cells.iloc[examples].reset_index(drop=True), codes.astype(np.int64, copy=False))

    def __len__(self) -> int:
        return len(self.values)

    def take(self, codes: Integers) -> pd.Series:
        """The values at `codes`, with the column's own dtype."""
        return self.values.iloc[codes].reset_index(drop=True)


class Columns(Mapping[str, Column]):
    """Some of a table's columns. Each is sorted into its distinct values when first needed."""

    def __init__(self, table: pd.DataFrame, names: Iterable[str]) -> None:
        wanted = set(names)
        self._table = table[[name for name in table.columns if name in wanted]]
        self._sorted: dict[str, Column] = {}

    def __getitem__(self, name: str) -> Column:
        if name not in self._sorted:
            self._sorted[name] = Column.of(self._table[name])
        return self._sorted[name]

    def __iter__(self) -> Iterator[str]:
        yield from self._table.columns

    def __len__(self) -> int:
        return len(self._table.columns)
