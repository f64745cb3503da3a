"""A model together with a table: its decisions on the rows, and its compiled form if it has one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evenhand.ir.models import Model
from evenhand.ir.schema import Column, Columns, require_columns
from evenhand.readers.estimators.decisions import Behavior, BlackBox, read_black_box
from evenhand.readers.models.compiling import compile_model
from evenhand.readers.outcomes import Outcomes, read_outcomes
from evenhand.readers.preprocessing.pipelines import NotCompilable


@dataclass(frozen=True, eq=False)
class Subject:
    black_box: BlackBox
    outcomes: Outcomes
    columns: Mapping[str, Column]
    """The model's inputs and the other columns that were asked for."""
    compiled: Model | None
    why_not_compiled: str | None


def read_subject(
    model: Any,
    table: pd.DataFrame,
    favorable: object,
    *,
    features: Sequence[str] | None,
    label: str | None = None,
    also: Sequence[str] = (),
) -> Subject:
    if label is not None:
        require_columns(table, [label], "label")
    black_box = read_black_box(model, table, features)
    outcomes = read_outcomes(black_box, table, favorable, label)
    columns = Columns(table, [*black_box.inputs, *also])
    if outcomes.behavior is not Behavior.ROW_BY_ROW:
        return Subject(black_box, outcomes, columns, None, f"it {outcomes.behavior.words}")
    try:
        compiled = compile_model(model, black_box, columns, outcomes.favorable, outcomes.favored)
    except NotCompilable as obstacle:
        return Subject(black_box, outcomes, columns, None, str(obstacle))
    return Subject(black_box, outcomes, columns, compiled, None)
