"""A fitted scikit-learn model to a compiled one, checked against the model's own `predict`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.conditions import Condition
from evenhand.ir.errors import InputError, first_line
from evenhand.ir.models import Model
from evenhand.ir.network import Assignments
from evenhand.ir.schema import Column, Flags, Value, plain
from evenhand.readers import linear, rules, trees
from evenhand.readers.decisions import BlackBox, as_input, equal_to, fitted_names
from evenhand.readers.features import rows_of, tabulate
from evenhand.readers.pipelines import NotCompilable, behaves_as, unwrap
from evenhand.readers.probes import probes

_READERS = ((trees.KINDS, trees.read), (linear.KINDS, linear.read))


def compile_model(
    model: Any, black_box: BlackBox, columns: Mapping[str, Column], favorable: Value, favored: Flags
) -> Model:
    """Compile over the values in `columns`. `favored` is what `predict` said of their rows.

    Raises NotCompilable for a model of another kind, and InputError if the result disagrees
    with `predict` on those rows or at its thresholds.
    """
    if black_box.is_column:
        raise NotCompilable("it holds recorded decisions")
    compiled = read_model(model, black_box, columns, favorable)
    inputs = {name: columns[name] for name in black_box.inputs}
    values: Assignments = {name: column.codes for name, column in inputs.items()}
    _require_agreement(compiled, black_box, inputs, values, favored)
    near = probes(compiled, values, {name: len(c) for name, c in inputs.items()}, len(favored))
    decisions = black_box.decide(rows_of(inputs, near))
    _require_agreement(compiled, black_box, inputs, near, equal_to(decisions, favorable))
    return compiled


def read_model(
    model: Any, black_box: BlackBox, columns: Mapping[str, Column], favorable: Value
) -> Model:
    """Compile without the checks."""
    steps, estimator = unwrap(model)
    classes = list(map(plain, black_box.classes))
    if isinstance(getattr(estimator, "condition_", None), Condition):
        if steps:
            raise NotCompilable("rules are compiled only without other steps before them")
        inputs = dict(zip(estimator.columns_, black_box.inputs, strict=True))
        return rules.read(estimator.condition_, inputs, columns, favorable == classes[1])

    methods = ("predict", "decision_function")
    read = next((read for kinds, read in _READERS if behaves_as(estimator, kinds, *methods)), None)
    if read is None:
        raise NotCompilable(f"there is no reader for {type(estimator).__name__}")
    try:
        features = tabulate(
            steps,
            fitted_names(model) or black_box.inputs,
            {name: columns[name] for name in black_box.inputs},
            lambda rows: as_input(model, rows),
        )
    except (ValueError, TypeError) as error:
        raise NotCompilable(f"its steps fail on some values ({first_line(error)})") from error
    return read(estimator, features, classes.index(favorable))


def _require_agreement(
    compiled: Model,
    black_box: BlackBox,
    inputs: Mapping[str, Column],
    values: Assignments,
    favored: Flags,
) -> None:
    surely, possibly = compiled.favors(values, len(favored))
    if len(wrong := np.flatnonzero(np.where(favored, ~possibly, surely))):
        example: pd.DataFrame = rows_of(inputs, {name: values[name][wrong[:1]] for name in inputs})
        row = {name: plain(example[name].iloc[0]) for name in inputs}
        raise InputError(
            f"The predict method of {black_box.name} disagrees with its fitted parameters on "
            f"{len(wrong):,} of {len(favored):,} rows tried, such as {row}. To judge it on the "
            "rows alone, pass its decisions as a column."
        )
