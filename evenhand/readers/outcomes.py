"""Which rows got the favorable decision, and which deserved it by their label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.schema import Column, Flags, Value, find_value, plain
from evenhand.readers.estimators.classes import other_than, read_labels
from evenhand.readers.estimators.decisions import (
    Behavior,
    BlackBox,
    classes_of,
    equal_to,
    read_favorable,
)
from evenhand.support.errors import InputError, listing
from evenhand.support.redaction import MarkedValues


@dataclass(frozen=True, eq=False)
class Outcomes:
    favorable: Value
    favored: Flags
    truth: tuple[Flags, ...]
    """The rows whose label is favorable, and those whose label is not. Empty with no label."""
    behavior: Behavior = Behavior.ROW_BY_ROW
    unfavorable: tuple[Value, ...] = ()
    """The other decisions that the model declares or made."""
    unfavorable_labels: tuple[Value, ...] = ()
    """The labels that count as not favorable."""
    pooled: tuple[Value, ...] = ()
    """The good decisions, if there are several. `favorable` then stands for them all."""


def read_outcomes(
    black_box: BlackBox, table: pd.DataFrame, favorable: object, label: str | None
) -> Outcomes:
    decisions = black_box.decide(table)
    classes = classes_of(black_box, decisions, favorable)
    good = read_favorable(favorable, classes)
    truth: tuple[Flags, ...] = () if label is None else read_truth(table[label], good, classes)
    return Outcomes(
        good,
        equal_to(decisions, good),
        truth,
        black_box.behavior(table, decisions),
        marked(other_than(good, classes), black_box, decisions),
        () if label is None else labels_of(table[label], truth[1]),
    )


def read_truth(labels: pd.Series, good: Value, classes: Sequence[Any]) -> tuple[Flags, Flags]:
    """The rows whose label is `good`, and those with another. A word for a gap is no label,
    unless it is `good` or one of the model's `classes`."""
    labels = read_labels(labels, [good, *classes])
    values = list(map(plain, Column.of(labels).values.dropna().array))
    if find_value(good, values) is None and any(find_value(v, classes) is None for v in values):
        raise InputError(
            f"label: the column {labels.name!r} is never {good!r}, only {listing(values)}. "
            "Name its good value with favorable_label."
        )
    deserving = equal_to(labels, good)
    return deserving, ~deserving & labels.notna().to_numpy()


def labels_of(labels: pd.Series, rows: Flags) -> tuple[Value, ...]:
    """The distinct labels of some rows, such as those that `read_truth` finds not favorable."""
    counts = _counts(labels[rows])
    return MarkedValues.of(counts, counts)


def marked(values: Sequence[Value], black_box: BlackBox, decisions: pd.Series) -> MarkedValues:
    """Some of the decisions. Unless the model declares them, a rare one may be a person's own."""
    return MarkedValues.of(values, None if black_box.classes else _counts(decisions))


def _counts(cells: pd.Series) -> dict[Value, int]:
    column = Column.of(cells)
    counts = np.bincount(column.codes, minlength=len(column.values)).tolist()
    return dict(zip(map(plain, column.values.array), counts, strict=True))
