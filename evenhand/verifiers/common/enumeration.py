"""Retraining after many changes, and after every allowed one where there are only a few."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Outcome, Task, Witness
from evenhand.support.clock import OutOfTime
from evenhand.support.workers import spread
from evenhand.verifiers.common.replay import changed_table, fit, within_bias

MOST_TABLES = 2500
_MOST_ROWS, _MOST_CELLS = 80_000, 2_000_000
"""In all the tables together."""
_BATCH = 16


def every_change(task: Task) -> list[Witness] | None:
    """A list that has every allowed change, and perhaps others. None if it would be long."""
    bias, train, labels = task.bias, task.train, task.train[task.label].tolist()
    if bias.count() > bias.count(Kind.FLIP) + bias.count(Kind.FAKE):
        return None

    def eligible(kind: Kind) -> list[int]:
        meets = [term.target.holds(train) for term in bias.of_kind(kind)]
        return list(np.flatnonzero(np.any([np.zeros(len(train), bool), *meets], axis=0)).tolist())

    def count(rows: int, kind: Kind, ways: int = 1) -> int:
        return sum(math.comb(rows, k) * ways**k for k in range(min(bias.count(kind), 20) + 1))

    def subsets(rows: list[int], kind: Kind) -> Iterator[tuple[int, ...]]:
        sizes = range(min(bias.count(kind), len(rows)) + 1)
        return (some for size in sizes for some in combinations(rows, size))

    flippable, removable = eligible(Kind.FLIP), eligible(Kind.FAKE)
    classes = list(dict.fromkeys(labels))
    tables = count(len(flippable), Kind.FLIP, len(classes) - 1)
    tables *= count(min(len(removable) + bias.count(Kind.FLIP), len(train)), Kind.FAKE)
    if tables > min(MOST_TABLES, min(_MOST_ROWS, _MOST_CELLS / len(task.features)) / len(train)):
        return None
    changes = [
        Witness(tuple(zip(rows, new, strict=True)), removed)
        for rows in subsets(flippable, Kind.FLIP)
        for new in product(*([each for each in classes if each != labels[row]] for row in rows))
        for removed in subsets(sorted({*removable, *rows}), Kind.FAKE)
    ]
    return sorted(changes, key=lambda change: len(change.flip) + len(change.remove))


def retrain_on_all(task: Task, rows: list[int], predictions: Sequence[Any]) -> dict[int, Outcome]:
    """The outcomes of those test rows that this decides. Raises OutOfTime."""
    if (changes := every_change(task)) is None:
        return {}
    found = predictions_after(replace(task, test=task.test.iloc[rows]), changes)
    if len(found) < len(changes):
        raise OutOfTime
    models = [pair for pair in zip(changes, found, strict=True) if pair[1] is not None]
    outcomes: dict[int, Outcome] = {}
    for at, (row, prediction) in enumerate(zip(rows, predictions, strict=True)):
        witness = next((change for change, own in models if own and own[at] != prediction), None)
        if task.refute if witness else all(own for _, own in models):
            outcomes[row] = witness
    return outcomes


def predictions_after(task: Task, changes: list[Witness]) -> list[list[Any] | None]:
    """The retrained model's predictions for the test rows, for as many changes as time allows.

    None if a change is not allowed or the learner refuses its table, and an empty list if the model
    refuses some test row.
    """
    batches = [changes[at : at + _BATCH] for at in range(0, len(changes), _BATCH)]
    results = spread(partial(_retrain, task), batches, task.n_jobs if len(batches) > 1 else 1)
    found: list[list[Any] | None] = []
    for batch, own in zip(batches, list(results), strict=True):
        found += own
        if len(own) < len(batch):
            break
    return found


def _retrain(task: Task, changes: list[Witness]) -> list[list[Any] | None]:
    found: list[list[Any] | None] = []
    for change in changes:
        if task.deadline.passed:
            break
        found.append(None)
        with suppress(ValueError, TypeError):
            if within_bias(task, change):
                model = fit(task, changed_table(task, change))
                found[-1] = []
                found[-1] = model.predict(task.test[list(task.features)].copy()).tolist()
    return found
