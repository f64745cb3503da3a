"""Narrow one subgroup's gap by retraining on generated rows.

The paper adds generated rows of the subgroup that the model already gives the rarer decision.
They often teach it little, so rows that it decides the other way are tried too, relabelled.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.conditions import Condition
from evenhand.ir.schema import Column, Flags, Value
from evenhand.ir.wording import to_words
from evenhand.readers.estimators.classes import read_labels
from evenhand.readers.estimators.decisions import BlackBox, equal_to
from evenhand.readers.estimators.inputs import as_input
from evenhand.readers.preprocessing.pipelines import seeded
from evenhand.support.clock import Deadline, progress
from evenhand.support.errors import InputError, first_line
from evenhand.verifiers.subgroups.gaps import Split
from evenhand.verifiers.subgroups.generators import Perturbation, Replacement
from evenhand.verifiers.subgroups.scan import (
    read_model,
    takes_texts,
)

_PAPER_LEAST_ROWS = 50
_PAPER_MOST_SHARE = 0.1
_RELABELLED_SHARES = (0.125, 0.25, 0.5, 1, 2, 4)
_HALVINGS = 2
_CANDIDATES_PER_ROW = 4
_LEAST_CANDIDATES = 1000


class Source(StrEnum):
    AGREEING = "agreeing"
    """Rows that the model already gives the wanted decision."""
    RELABELLED = "relabelled"
    """Rows that it decides otherwise, labelled with the wanted decision."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A model, the rows that it was given beyond the training table, and how it does."""

    model: Any
    added: pd.DataFrame
    source: Source | None
    gap: float
    """The subgroup's rate less everyone else's."""
    accuracy: float


@dataclass(frozen=True, eq=False)
class Candidates:
    """Generated rows of the subgroup, already labelled with the wanted decision."""

    rows: pd.DataFrame
    agree: Flags
    training_rows: int
    subgroup_rows: int

    def sizes(self, source: Source) -> list[int]:
        """The numbers of rows to try, rising."""
        if not (available := int(self._are_from(source).sum())):
            return []
        if source is Source.AGREEING:
            sizes = [_PAPER_LEAST_ROWS, _PAPER_MOST_SHARE * self.training_rows]
        else:
            to_turn = self.subgroup_rows * available / len(self.rows)
            sizes = [share * to_turn for share in _RELABELLED_SHARES]
        return sorted(set(map(math.ceil, sizes)))

    def take(self, source: Source, size: int) -> pd.DataFrame:
        return self.rows.iloc[np.resize(np.flatnonzero(self._are_from(source)), size)]

    def _are_from(self, source: Source) -> Flags:
        return self.agree if source is Source.AGREEING else ~self.agree


@dataclass(frozen=True, eq=False)
class Retraining:
    """Makes rows of one subgroup, refits the model with them, and measures the result."""

    model: Any
    box: BlackBox
    train: pd.DataFrame
    label: str
    text: str | None
    counted: Value
    condition: Condition
    random_state: int

    def members(self, table: pd.DataFrame, name: str) -> Flags:
        words = to_words(self.condition)
        try:
            inside = self.condition.holds(table)
        except KeyError as error:
            raise InputError(f"finding: {name} has no column {error} for: {words}.") from error
        if inside.all() or not inside.any():
            raise InputError(f"{name} needs more rows inside and outside the subgroup: {words}.")
        return inside

    def split(self, table: pd.DataFrame, decisions: pd.Series, name: str = "test") -> Split:
        inside, hits = self.members(table, name), equal_to(decisions, self.counted)
        return Split.of((hits & inside).sum(), (~hits & inside).sum(), (hits.sum(), (~hits).sum()))

    def decide(self, fitted: Any, table: pd.DataFrame) -> pd.Series:
        return read_model(fitted, table, self.box.inputs, self.text).decide(table)

    def accuracy(self, table: pd.DataFrame, decisions: pd.Series) -> float:
        """Among the rows that have a label."""
        classes = Column.of(decisions).values.array
        right = [equal_to(decisions, one) & equal_to(table[self.label], one) for one in classes]
        is_labelled = read_labels(table[self.label], self.box.classes).notna().to_numpy()
        return float(np.any(right, axis=0)[is_labelled].mean())

    def trial(
        self, fitted: Any, tuning: pd.DataFrame, added: pd.DataFrame, source: Source | None
    ) -> Trial:
        decisions = self.decide(fitted, tuning)
        gap = float(self.split(tuning, decisions).gap)
        return Trial(fitted, added, source, gap, self.accuracy(tuning, decisions))

    def candidates(
        self,
        generator: Perturbation | Replacement,
        decisions: pd.Series,
        random: np.random.Generator,
    ) -> Candidates:
        split = self.split(self.train, decisions, "train")
        labels = self.train[self.label]
        is_counted = equal_to(labels, self.counted)
        wanted = labels[~is_counted if split.gap > 0 else is_counted].mode().iloc[0]
        count = max(_CANDIDATES_PER_ROW * int(split.rows), _LEAST_CANDIDATES)
        rows = generator.members(self.condition, count, random)
        if rows.empty:
            raise InputError(
                f"finding: these terms cannot make rows for: {to_words(self.condition)}."
            )
        agree = equal_to(self.box.decide(rows), self.counted) == (split.gap <= 0)
        rows[self.label] = pd.Series(wanted, index=rows.index, dtype=labels.dtype)
        return Candidates(rows, agree, len(self.train), int(split.rows))

    def fit(self, added: pd.DataFrame) -> Any:
        # Shuffled, since some learners and folds take the rows in the order given.
        rows = pd.concat([self.train, added]).sample(frac=1, random_state=self.random_state)
        if takes_texts(self.model, self.text):
            inputs = rows[self.text].tolist()
        else:
            inputs = as_input(self.model, rows[list(self.box.inputs)])
        try:
            return seeded(self.model, self.random_state).fit(inputs, rows[self.label])
        except Exception as error:
            raise InputError(f"Cannot retrain {self.box.name}: {first_line(error)}") from error


def retrain(
    original: Trial,
    candidates: Candidates,
    attempt: Callable[[pd.DataFrame, Source], Trial],
    max_accuracy_loss: float,
    deadline: Deadline,
) -> tuple[Trial, list[Trial]]:
    """The trial with the smallest gap among those accurate enough, and all of the trials."""
    floor = original.accuracy - max_accuracy_loss
    trials = [original]
    most_trials = sum(len(candidates.sizes(source)) + _HALVINGS for source in Source)
    with progress("Retraining", most_trials) as advance:

        def is_too_many(source: Source, size: int) -> bool:
            if deadline.passed:
                return True
            trials.append(trial := attempt(candidates.take(source, size), source))
            advance(1)
            return trial.gap * original.gap <= 0 or trial.accuracy < floor

        for source in Source:
            _search_sizes(candidates.sizes(source), partial(is_too_many, source))
    accurate = [trial for trial in trials if trial.accuracy >= floor]
    return min(accurate, key=lambda trial: abs(trial.gap)), trials


def _search_sizes(sizes: list[int], is_too_many: Callable[[int], bool]) -> None:
    """Try each size until one is too many, and then some between it and the one before."""
    enough = 0
    for size in sizes:
        if is_too_many(size):
            for _ in range(_HALVINGS):
                if (middle := (enough + size) // 2) > enough:
                    enough, size = (enough, middle) if is_too_many(middle) else (middle, size)
            return
        enough = size
