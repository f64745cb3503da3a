"""`vary`: a test row is certified if all of its variants are, each for the row's own prediction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import pandas as pd

from evenhand.ir.certification import Task, Witness
from evenhand.ir.schema import Column
from evenhand.support.errors import InputError, listing
from evenhand.verifiers.common.replay import changed_rows
from evenhand.verifiers.trees.search import Outcome

MOST_VARIANTS = 1_000_000


@dataclass(frozen=True, eq=False)
class Variants:
    task: Task
    """With one copy of the test table for each entry of `inputs`, and nothing left to vary."""
    inputs: list[dict[str, Any]]

    @classmethod
    def of(cls, task: Task) -> "Variants":
        if not task.vary:
            return cls(task, [{}])
        choices = [list(_choices(task, name)) for name in task.vary]
        if (count := math.prod(map(len, choices)) * len(task.test)) > MOST_VARIANTS:
            raise InputError(
                f"vary: {listing(task.vary)} give the test rows {count:,} variants, and the limit "
                f"for decision trees is {MOST_VARIANTS:,}."
            )
        inputs = [
            {},
            *({k: v for part in parts for k, v in part.items()} for parts in product(*choices)),
        ]
        copies = [changed_rows(task, range(len(task.test)), values) for values in inputs]
        test = pd.concat(copies, ignore_index=True)
        return cls(replace(task, test=test, vary=()), inputs)

    def merge(self, outcomes: list[Outcome]) -> Outcome:
        """One row's outcome from those of its variants, in the order of `inputs`."""
        for values, outcome in zip(self.inputs, outcomes, strict=True):
            if isinstance(outcome, Witness):
                return replace(outcome, input=values) if values else outcome
        return next(filter(None, outcomes), None)


def _choices(task: Task, name: str) -> Iterator[dict[str, Any]]:
    seen = Column.of(task.train[name]).values
    if not task.test[name].isin(seen).all():
        yield {}  # A row may also keep a value that training never saw.
    yield from ({name: value} for value in seen.tolist())
