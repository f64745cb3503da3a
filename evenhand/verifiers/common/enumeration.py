"""Deciding rows by retraining on every allowed table, where flips and removals allow only a few."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Outcome, Task, Witness
from evenhand.ir.schema import Flags
from evenhand.support.workers import spread
from evenhand.verifiers.common.replay import confirms

MOST_TABLES = 1000
_MOST_CELLS = 2_000_000
"""In all the tables together."""
_BATCH = 50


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
    if tables > min(MOST_TABLES, _MOST_CELLS / (len(train) * len(task.features))):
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
    batches = [changes[at : at + _BATCH] for at in range(0, len(changes), _BATCH)]
    found = spread(partial(_replay, task, rows, predictions), batches, task.n_jobs)
    refuted = np.concatenate(list(found))
    return {
        row: changes[own.argmax()] if own.any() else None
        for row, own in zip(rows, refuted.T, strict=True)
        if task.refute or not own.any()
    }


def _replay(task: Task, rows: list[int], predictions: Sequence[Any], batch: list[Witness]) -> Flags:
    refuted = []
    for change in batch:
        task.deadline.check()
        refuted.append(confirms(task, change, rows, predictions))
    return np.array(refuted)
