"""What the target of a `miss` term says about the rows that may be added."""

import math
from collections.abc import Mapping
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.conditions import AllOf, AnyOf, Between, Condition, Not, OneOf, atoms
from evenhand.ir.schema import Column, Flags, is_numeric

_MOST_CANDIDATES = 4096


def admitted_labels(target: Condition, label: str, classes: Column) -> Flags:
    """The classes that an added row may have. It errs toward more."""
    table = pd.DataFrame({label: classes.values})

    def can_be(condition: Condition, truth: bool) -> Flags:
        if isinstance(condition, Not):
            return can_be(condition.part, not truth)
        if isinstance(condition, AllOf | AnyOf):
            parts = np.array([can_be(part, truth) for part in condition.parts], dtype=bool)
            combine = np.all if isinstance(condition, AllOf) == truth else np.any
            return np.asarray(combine(parts.reshape(-1, len(table)), axis=0))
        if condition.column == label:
            return np.asarray(condition.holds(table) == truth)
        return np.ones(len(table), dtype=bool)

    return can_be(target, True)


def admitted_range(target: Condition, column: str) -> tuple[float, float]:
    """An interval that holds the numeric column's value in every added row."""
    match target:
        case Between(name, low, high) if name == column:
            return low, high
        case OneOf(name, values) if name == column and values:
            numbers = [value for value in values if isinstance(value, int | float)]
            if len(numbers) == len(values):
                return min(numbers), max(numbers)
        case AllOf(parts) | AnyOf(parts) if parts:
            lows, highs = zip(*(admitted_range(part, column) for part in parts), strict=True)
            return (max(lows), min(highs)) if isinstance(target, AllOf) else (min(lows), max(highs))
    return -math.inf, math.inf


def admitted_row(
    target: Condition, wanted: Mapping[str, Any], train: pd.DataFrame
) -> dict[str, Any] | None:
    """A row that meets the target and is close to `wanted`, if a short search finds one."""
    options: dict[str, list[Any]] = {}
    for atom in atoms(target):
        values = options.setdefault(atom.column, [])
        if isinstance(atom, OneOf):
            values += [*atom.values, *train[atom.column].drop_duplicates()[: len(atom.values) + 1]]
        else:
            ends = [end for end in (atom.low, atom.high) if math.isfinite(end)]
            values += [
                *ends,
                *(math.nextafter(e, to) for e in ends for to in (-math.inf, math.inf)),
            ]
    if not options:
        return dict(wanted)
    for name in options.keys() & wanted.keys():
        values = [wanted[name], *options[name]]
        if is_numeric(train[name]) and not pd.isna(values).any():
            values.sort(key=lambda value: abs(value - wanted[name]))
        options[name] = values
    candidates = list(islice(product(*map(dict.fromkeys, options.values())), _MOST_CANDIDATES))
    meeting = np.flatnonzero(target.holds(pd.DataFrame(candidates, columns=list(options))))
    if not len(meeting):
        return None
    return {**wanted, **dict(zip(options, candidates[meeting[0]], strict=True))}
