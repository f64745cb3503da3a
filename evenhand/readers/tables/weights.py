"""A column of row weights, checked and turned into whole numbers."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pandas as pd

from evenhand.ir.groups import Group, group_name
from evenhand.ir.schema import Floats, plain, require_columns
from evenhand.readers.tables.numbers import read_numbers
from evenhand.stats.weights import MOST_UNITS, Weights
from evenhand.support.errors import InputError

_MOST_DECIMALS = 12
_LARGEST = 1e100
# Rounding to units then moves no group's rate by a millionth.
_LEAST_MEAN_UNITS = 10**6


def read_weights(table: pd.DataFrame, column: str, groups: Sequence[Group]) -> Weights:
    """Weights with few decimals are taken as written. Others are rounded, to 2**-52 of the sum."""
    require_columns(table, [column], "weights")
    numbers = read_numbers(table[column], "weights", f"the column {column!r}")
    if len(wrong := np.flatnonzero((numbers < 0) | (numbers > _LARGEST))):
        raise InputError(
            f"weights must be from 0 to {_LARGEST:g}, and the column {column!r} has "
            f"{plain(table[column].iloc[wrong[0]])!r} in row {wrong[0] + 1}."
        )
    if (total := float(numbers.sum())) < 1 / _LARGEST:
        raise InputError(f"weights: the column {column!r} gives no row any weight.")
    if (scale := _decimal_scale(numbers, total)) is not None:
        units = np.rint(numbers * scale).astype(np.int64)
        return Weights(
            column, units // (shared := int(np.gcd.reduce(units))), Fraction(shared, scale)
        )

    unit = total / MOST_UNITS
    units = np.ceil(numbers / unit).astype(np.int64)
    for group in groups:
        if 0 < (own := units[group.rows]).sum() < _LEAST_MEAN_UNITS * np.count_nonzero(own):
            raise InputError(
                f"weights: those of {group_name(group.values)} are too small beside the others "
                f"in the column {column!r}. Set them to 0, or round the column."
            )
    return Weights(column, units, Fraction(unit))


def _decimal_scale(numbers: Floats, total: float) -> int | None:
    """The least power of ten that makes them all whole, if their sum stays exact."""
    for scale in (10**decimals for decimals in range(_MOST_DECIMALS + 1)):
        if total * scale <= MOST_UNITS and (np.rint(numbers * scale) / scale == numbers).all():
            return int(scale)
    return None
