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

from evenhand.ir.schema import Flags
from evenhand.support.clock import Deadline, progress

_PAPER_LEAST_ROWS = 50
_PAPER_MOST_SHARE = 0.1
_RELABELLED_SHARES = (0.125, 0.25, 0.5, 1, 2, 4)
_HALVINGS = 2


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
            _feel_for_limit(candidates.sizes(source), partial(is_too_many, source))
    accurate = [trial for trial in trials if trial.accuracy >= floor]
    return min(accurate, key=lambda trial: abs(trial.gap)), trials


def _feel_for_limit(sizes: list[int], is_too_many: Callable[[int], bool]) -> None:
    """Try each size until one is too many, and then some between it and the one before."""
    enough = 0
    for size in sizes:
        if is_too_many(size):
            for _ in range(_HALVINGS):
                if (middle := (enough + size) // 2) > enough:
                    enough, size = (enough, middle) if is_too_many(middle) else (middle, size)
            return
        enough = size
