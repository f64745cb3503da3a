"""From a prover of single rows to their results: certified radii, and the variants of `vary`."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.bias import Bias
from evenhand.ir.certification import Outcome, RowResult, Task, Witness
from evenhand.ir.schema import Column, Integers
from evenhand.support.errors import InputError, listing
from evenhand.verifiers.common.replay import changed_rows

MOST_VARIANTS = 1_000_000


@dataclass(frozen=True, eq=False)
class RowBatch:
    """Positions of test rows to decide under one bias."""

    bias: Bias
    rows: Integers


def decide_rows(
    variants: "Variants",
    predictions: Sequence[Any],
    decide: Callable[[list[RowBatch]], Mapping[int, Outcome]],
    prove: Callable[[list[RowBatch]], Mapping[int, Outcome]],
) -> tuple[RowResult, ...]:
    """Each test row's verdict over all its variants and, if the task asks, its radius.

    Both functions map positions in `variants.task.test` to outcomes, where position p must keep
    `predictions[p % len(predictions)]`. `decide` is called once, under the task's bias, and replays
    its witnesses. `prove` is called for the radii, and need not look for any.
    """
    task, size = variants.task, len(predictions)
    found = decide([RowBatch(task.bias, np.arange(len(task.test)))])
    outcomes = [found[row] for row in range(len(task.test))]

    def proved(probes: dict[int, list[int]]) -> set[int]:
        batches = [RowBatch(task.bias.scaled_to(n), np.array(rows)) for n, rows in probes.items()]
        return {row for row, outcome in prove(batches).items() if outcome is None}

    radii: list[int] = []
    if task.radius and task.bias.terms:
        radii = search_radii(task, [outcome is None for outcome in outcomes], proved)
    return tuple(
        RowResult.of(each, variants.merge(outcomes[row::size]), min(radii[row::size], default=None))
        for row, each in enumerate(predictions)
    )


def search_radii(
    task: Task,
    certified: Sequence[bool],
    prove: Callable[[dict[int, list[int]]], Container[int]],
    *,
    from_zero: bool = False,
) -> list[int]:
    """Each row's largest budget that `prove` certifies, or -1, by doubling and then bisection.

    `certified` has the rows' verdicts under the task's own bias, which a radius never contradicts.
    `prove` gets the positions to try under each `task.bias.scaled_to(budget)`, and returns those
    that it certifies. `from_zero` doubles for uncertified rows too, if large budgets are slow.
    """
    total = task.bias.count()
    most = max(len(task.train), total) if task.bias.terms else 0
    proved = [total if each else -1 for each in certified]
    failed = [most + 1 if each else total for each in certified]
    while not task.deadline.passed:
        probes: dict[int, list[int]] = {}
        for row, (low, high) in enumerate(zip(proved, failed, strict=True)):
            if high - low > 1:
                cap = max(2 * low + 1, 0) if certified[row] or from_zero else total
                probes.setdefault(min((low + high) // 2, cap), []).append(row)
        if not probes:
            break
        found = prove(dict(sorted(probes.items())))
        for budget, rows in probes.items():
            for row in rows:
                (proved if row in found else failed)[row] = budget
    return proved


@dataclass(frozen=True, eq=False)
class Variants:
    """A test row is certified if all of its variants are, each for the row's own prediction."""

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
                f"for this learner is {MOST_VARIANTS:,}."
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
