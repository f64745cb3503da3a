"""Which rows got the favorable decision, and which deserved it by their label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evenhand.ir.errors import InputError, listing
from evenhand.ir.groups import require_distinct_spellings
from evenhand.ir.schema import Column, Flags, Value, find_value, plain
from evenhand.readers.estimators.decisions import BlackBox, classes_of, equal_to, read_favorable


@dataclass(frozen=True, eq=False)
class Outcomes:
    favorable: Value
    favored: Flags
    truth: tuple[Flags, ...]
    """The rows whose label is favorable, and those whose label is not. Empty with no label."""


def read_outcomes(
    black_box: BlackBox, table: pd.DataFrame, favorable: object, label: str | None
) -> Outcomes:
    decisions = black_box.decide(table)
    classes = classes_of(black_box, decisions, favorable)
    good = read_favorable(favorable, classes)
    truth = () if label is None else read_truth(table[label], good, classes)
    return Outcomes(good, equal_to(decisions, good), truth)


def read_truth(labels: pd.Series, good: Value, classes: Sequence[Any]) -> tuple[Flags, Flags]:
    distinct = Column.of(labels).values.dropna()
    require_distinct_spellings(labels.name, distinct)
    values = list(map(plain, distinct.array))
    if find_value(good, values) is None and any(find_value(v, classes) is None for v in values):
        raise InputError(
            f"label: the column {labels.name!r} is never {good!r}, only {listing(values)}."
        )
    deserving = equal_to(labels, good)
    return deserving, ~deserving & labels.notna().to_numpy()
