"""A column that must hold a number in every row, such as scores or weights."""

import numpy as np
import pandas as pd

from evenhand.ir.schema import Column, Floats, is_numeric, plain
from evenhand.support.errors import InputError


def as_numbers(cells: pd.Series, role: str, source: str) -> Floats:
    """Numbers of any dtype, with NaN for a gap. `source` is such as "the column 'age'"."""
    if is_numeric(cells):
        return np.asarray(cells.to_numpy(dtype=float, na_value=np.nan))
    column = Column.of(cells)
    values = pd.Series(list(map(plain, column.values.array)), dtype=object)
    numbers = pd.to_numeric(values, errors="coerce")
    if len(wrong := values[numbers.isna() & values.notna()]):
        raise InputError(f"{role}: {source} does not hold numbers. It has {wrong.iloc[0]!r}.")
    return np.asarray(numbers, dtype=float)[column.codes]


def read_numbers(cells: pd.Series, role: str, source: str) -> Floats:
    """As `as_numbers`, where none may be missing or infinite."""
    numbers = as_numbers(cells, role, source)
    if len(wrong := np.flatnonzero(~np.isfinite(numbers))):
        raise InputError(
            f"{role}: {source} has no finite number for {len(wrong):,} of the rows, first for "
            f"row {wrong[0] + 1}. Fill them in, or leave those rows out."
        )
    return numbers
