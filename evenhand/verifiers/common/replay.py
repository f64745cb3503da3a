"""Confirming a witness: it must stay within the task, and retraining must change the answer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from evenhand.ir.bias import Kind, Term
from evenhand.ir.certification import Task, Witness
from evenhand.ir.schema import Flags, is_numeric
from evenhand.support.errors import InputError, first_line


def fit(task: Task, train: pd.DataFrame) -> Any:
    """A fresh copy of the learner, fitted on a copy of `train`: a step may work in place."""
    return clone(task.learner).fit(train[list(task.features)].copy(), train[task.label])


def fit_as_given(task: Task) -> tuple[Any, Sequence[Any]]:
    """The learner fitted on the unchanged table, and its predictions for the test rows."""
    with _blaming_tables(task):
        model = fit(task, task.train)
    return model, predict(task, model)


def predict(task: Task, model: Any) -> list[Any]:
    """For the test rows, spelled as the training labels are."""
    with _blaming_tables(task):
        predictions = model.predict(task.test[list(task.features)].copy()).tolist()
    # scikit-learn turns the labels of a nullable column into floats.
    spelled = {label: label for label in task.train[task.label].drop_duplicates().tolist()}
    return [spelled.get(prediction, prediction) for prediction in predictions]


@contextmanager
def _blaming_tables(task: Task) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        name = type(task.learner).__name__
        raise InputError(f"{name} fails on these tables: {first_line(error)}") from error


def changed_table(task: Task, witness: Witness) -> pd.DataFrame:
    table = _flipped(task, witness).drop(index=list(witness.remove))
    if not witness.add:
        return table.reset_index(drop=True)
    return pd.concat([table, _added(task, witness)], ignore_index=True)


def changed_rows(task: Task, rows: Sequence[int], values: Mapping[str, Any]) -> pd.DataFrame:
    changed = task.test.iloc[list(rows)][list(task.features)].copy()
    for column, value in values.items():
        changed[column] = value
        if pd.isna(value) and not is_numeric(task.train[column]):
            # A gap alone would make a column of floats, which an encoder of text refuses.
            changed[column] = changed[column].astype(object)
    return changed


def confirms(
    task: Task, witness: Witness, rows: Sequence[int], predictions: Sequence[Any]
) -> Flags:
    """Which of these test rows the witness refutes. One retraining serves them all."""
    allowed = np.array([_input_allowed(task, witness, row) for row in rows], dtype=bool)
    if not allowed.any() or not within_bias(task, witness):
        return np.zeros(len(rows), dtype=bool)
    try:
        model = fit(task, changed_table(task, witness))
        replayed = model.predict(changed_rows(task, rows, witness.input))
    except (ValueError, TypeError):  # A table that the learner refuses gives no other prediction.
        return np.zeros(len(rows), dtype=bool)
    return np.asarray(allowed & (replayed != np.asarray(predictions)))


def within_bias(task: Task, witness: Witness) -> bool:
    """Whether each change to the table can be charged to a term whose target it meets."""
    if not _well_formed(task, witness):
        return False
    changed = {}
    if witness.add:
        changed[Kind.MISS] = _added(task, witness)
    if witness.flip:
        changed[Kind.FLIP] = task.train.iloc[[row for row, _ in witness.flip]]
    if witness.remove:
        changed[Kind.FAKE] = _flipped(task, witness).iloc[list(witness.remove)]
    return all(_can_charge(rows, task.bias.of_kind(kind)) for kind, rows in changed.items())


def _well_formed(task: Task, witness: Witness) -> bool:
    """Positions exist and differ, added rows are complete, and labels are known classes."""
    for positions in ([row for row, _ in witness.flip], witness.remove):
        if len({row for row in positions if 0 <= row < len(task.train)}) < len(positions):
            return False
    tested = task.bias.tested_columns(Kind.MISS)
    if not all(row.keys() >= {*task.features, task.label, *tested} for row in witness.add):
        return False
    labels = {label for _, label in witness.flip} | {row[task.label] for row in witness.add}
    return labels <= set(task.train[task.label].unique())


def _added(task: Task, witness: Witness) -> pd.DataFrame:
    """The new rows, in the training table's own dtypes wherever those hold their values."""
    added = pd.DataFrame(list(witness.add))
    for name in added.columns.intersection(task.train.columns):
        own, cells = task.train[name], added[name]
        if is_numeric(own):
            added[name] = pd.to_numeric(cells)
        elif cells.isin(own.unique()).all():
            added[name] = cells.astype(own.dtype)
    return added


def _flipped(task: Task, witness: Witness) -> pd.DataFrame:
    labels = task.train[task.label].copy()
    if witness.flip:
        rows, new_labels = zip(*witness.flip, strict=True)
        labels.iloc[list(rows)] = pd.array(list(new_labels), dtype=labels.dtype)
    table = task.train.copy(deep=False)
    table[task.label] = labels
    return table


def _can_charge(rows: pd.DataFrame, terms: Sequence[Term]) -> bool:
    """Hall's condition: rows that only some terms can take must fit those terms' counts."""
    takes = np.array([term.target.holds(rows) for term in terms]).reshape(len(terms), len(rows))
    return all(
        (~np.delete(takes, list(some), axis=0).any(axis=0)).sum()
        <= sum(terms[position].count for position in some)
        for size in range(len(terms) + 1)
        for some in combinations(range(len(terms)), size)
    )


def _input_allowed(task: Task, witness: Witness, row: int) -> bool:
    def allowed(column: str, value: Any) -> bool:
        if column in task.vary and task.train[column].isin([value]).any():
            return True
        reach = task.tolerance.get(column)
        return reach is not None and bool(abs(value - task.test[column].iloc[row]) <= reach)

    return all(allowed(column, value) for column, value in witness.input.items())
