"""Narrow one subgroup's gap by retraining on generated rows.

The paper adds generated rows of the subgroup that the model already gives the rarer decision.
They often teach it little, so rows that it decides the other way are tried too, relabelled.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.clock import Deadline, progress
from evenhand.ir.schema import Flags

_PAPER_LEAST_ROWS = 50
_PAPER_MOST_SHARE = 0.1
_RELABELLED_SHARES = (0.125, 0.25, 0.5, 1, 2, 4)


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

    def portions(self, source: Source) -> Iterator[pd.DataFrame]:
        """Ever more of one kind of row."""
        if source is Source.AGREEING:
            pool = self.rows[self.agree]
            sizes = [_PAPER_LEAST_ROWS, _PAPER_MOST_SHARE * self.training_rows]
        else:
            pool = self.rows[~self.agree]
            to_turn = self.subgroup_rows * len(pool) / max(len(self.rows), 1)
            sizes = [share * to_turn for share in _RELABELLED_SHARES]
        for size in np.unique(np.ceil(sizes)).astype(int) if len(pool) else ():
            yield pool.iloc[np.arange(size) % len(pool)]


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
    with progress("Retraining", 2 + len(_RELABELLED_SHARES)) as advance:
        for source in Source:
            for added in candidates.portions(source):
                if deadline.passed:
                    break
                trials.append(trial := attempt(added, source))
                advance(1)
                if trial.gap * original.gap <= 0 or trial.accuracy < floor:
                    break  # More rows would overshoot further, or cost more.
    accurate = [trial for trial in trials if trial.accuracy >= floor]
    return min(accurate, key=lambda trial: abs(trial.gap)), trials
