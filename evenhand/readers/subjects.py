"""A model together with a table: its decisions on the rows, and its compiled form if it has one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.models import Model
from evenhand.ir.schema import Column, Columns, Flags, Floats, plain, require_columns
from evenhand.readers.estimators.classes import other_than
from evenhand.readers.estimators.cutoffs import Scores
from evenhand.readers.estimators.decisions import (
    Behavior,
    BlackBox,
    classes_of,
    equal_to,
    read_black_box,
    read_favorable,
)
from evenhand.readers.estimators.mitigators import Mitigator
from evenhand.readers.models.compiling import compile_model
from evenhand.readers.models.mixtures import Mixture, read_mixture
from evenhand.readers.outcomes import Outcomes, marked, read_outcomes
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.clock import OutOfTime
from evenhand.support.errors import InputError
from evenhand.support.redaction import MarkedValues

NOT_READ_IN_TIME = "time ran out while it was read"
NOT_READ_IN_MEMORY = "memory ran out while it was read"


@dataclass(frozen=True, eq=False)
class Subject:
    black_box: BlackBox
    outcomes: Outcomes
    columns: Mapping[str, Column]
    """The model's inputs and the other columns that were asked for."""
    compiled: Model | None
    why_not_compiled: str | None
    chances: Floats | None = None
    """Each row's chance of the favorable decision, for a model that draws with known ones."""
    mixture: Mixture | None = None
    """The compiled models that it draws from. They give rates, but decide on no single input."""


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
    if black_box.mitigator:
        return _by_chances(
            black_box.mitigator, Subject(black_box, outcomes, columns, None, None), table
        )
    if outcomes.behavior is not Behavior.ROW_BY_ROW:
        return Subject(black_box, outcomes, columns, None, f"it {outcomes.behavior.words}")
    try:
        compiled = compile_model(model, black_box, columns, outcomes.favorable, outcomes.favored)
    except (NotCompilable, OutOfTime, MemoryError) as obstacle:
        return Subject(black_box, outcomes, columns, None, why_not_read(obstacle))
    return Subject(black_box, outcomes, columns, compiled, None)


def why_not_read(obstacle: Exception) -> str:
    if isinstance(obstacle, NotCompilable):
        return str(obstacle)
    return NOT_READ_IN_TIME if isinstance(obstacle, OutOfTime) else NOT_READ_IN_MEMORY


def _by_chances(mitigator: Mitigator, subject: Subject, table: pd.DataFrame) -> Subject:
    chances, inverted = mitigator.chances(table), not subject.outcomes.favorable
    subject = replace(subject, chances=1 - chances if inverted else chances)
    try:
        mixture = read_mixture(mitigator, subject.columns, chances, inverted)
    except (NotCompilable, OutOfTime, MemoryError) as obstacle:
        return replace(subject, why_not_compiled=why_not_read(obstacle))
    return replace(subject, mixture=mixture, why_not_compiled=f"it {Behavior.RANDOM.words}")


def read_pooled_subject(
    model: Any,
    table: pd.DataFrame,
    favorable: Sequence[object],
    features: Sequence[str] | None,
    also: Sequence[str],
) -> Subject:
    """With several good decisions. It is compiled if they leave just one that is not."""
    box = read_black_box(model, table, features)
    classes = list(map(plain, classes_of(box, decided := box.decide(table), favorable[0])))
    goods = tuple(dict.fromkeys(read_favorable(each, classes) for each in favorable))
    if not (others := tuple(each for each in classes if each not in goods)):
        raise InputError(f"favorable names every decision from {box.name}, so none is unfavorable.")

    def favors(rows: pd.DataFrame) -> Flags:
        decisions = box.decide(rows)
        return np.asarray(np.any([equal_to(decisions, good) for good in goods], axis=0))

    pooled, favored = replace(box, classes=(False, True), call=favors), favors(table)
    outcomes = Outcomes(
        True, favored, (), pooled.behavior(table), marked(others, box, decided), pooled=goods
    )
    subject = Subject(pooled, outcomes, Columns(table, [*box.inputs, *also]), None, None)
    if len(others) > 1 and not box.is_column:
        return replace(subject, why_not_compiled="there are several decisions on either side")
    rest = read_subject(model, table, others[0], features=features, also=also)
    compiled = rest.compiled and replace(rest.compiled, inverted=not rest.compiled.inverted)
    return replace(subject, compiled=compiled, why_not_compiled=rest.why_not_compiled)


def scored_subject(
    scores: Scores, table: pd.DataFrame, favored: Flags, also: Sequence[str], why_not_compiled: str
) -> Subject:
    """Where no fixed rule turns one row's score into its decision."""
    box = scores.box
    # In single precision, the rounding of a sum does not pass for a dependence on other rows.
    rounded = replace(box, call=lambda rows: np.asarray(box.decide(rows), dtype=np.float32))
    classes = other_than(scores.favorable, box.classes) if scores.side is None else ()
    others = MarkedValues.of(classes, None)
    outcomes = Outcomes(scores.favorable, favored, (), rounded.behavior(table), others)
    return Subject(box, outcomes, Columns(table, [*box.inputs, *also]), None, why_not_compiled)
