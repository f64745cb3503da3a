"""What the target of a `miss` term says about the rows that may be added."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.ir.conditions import AllOf, AnyOf, Between, Condition, Not, OneOf, atoms
from evenhand.ir.schema import Column, Flags, is_numeric

_MOST_CANDIDATES = 4096

Box = NDArray[Any]
"""Of shape (2, features): the least and the greatest value of each."""


def bounding_box(
    condition: Condition,
    everything: Box,
    of_test: Callable[[Condition, bool], Box | None],
    truth: bool = True,
) -> Box | None:
    """A box around the rows on which the condition has this truth value, or None if none can.

    `of_test` gives the same for a test on one column, and `everything` is the box of all rows.
    """
    if isinstance(condition, Not):
        return bounding_box(condition.part, everything, of_test, not truth)
    if not isinstance(condition, AllOf | AnyOf):
        return of_test(condition, truth)
    boxes = [bounding_box(part, everything, of_test, truth) for part in condition.parts]
    if isinstance(condition, AllOf) == truth:
        return intersection([everything, *boxes])
    some = np.array([box for box in boxes if box is not None])
    return np.array([some[:, 0].min(0), some[:, 1].max(0)]) if len(some) else None


def intersection(boxes: list[Box | None]) -> Box | None:
    stacked = np.array([box for box in boxes if box is not None])
    if len(stacked) < len(boxes):
        return None
    box = np.array([stacked[:, 0].max(0), stacked[:, 1].min(0)])
    return box if (box[0] <= box[1]).all() else None


def admitted_labels(target: Condition, label: str, classes: Column) -> Flags:
    """The classes that an added row may have. It errs toward more."""
    holds = cache(lambda test: test.holds(pd.DataFrame({label: classes.values})))
    everything = np.empty((2, 0))

    def of_test(code: int, test: Any, truth: bool) -> Box | None:
        return everything if test.column != label or holds(test)[code] == truth else None

    boxes = (bounding_box(target, everything, partial(of_test, c)) for c in range(len(classes)))
    return np.array([box is not None for box in boxes], dtype=bool)


def admitted_range(target: Condition, column: str) -> tuple[float, float]:
    """An interval that holds the numeric column's value in every added row."""
    everything = np.array([[-math.inf], [math.inf]])

    def of_test(test: Any, truth: bool) -> Box:
        if truth and test.column == column:
            ends = (test.low, test.high) if isinstance(test, Between) else test.values
            if ends and all(isinstance(end, int | float) for end in ends):
                return np.array([[min(ends)], [max(ends)]], dtype=float)
        return everything

    box = bounding_box(target, everything, of_test)
    return (math.inf, -math.inf) if box is None else (box[0, 0], box[1, 0])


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
