"""The question that every certifier of training data answers, and the form of its answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any

import pandas as pd

from evenhand.ir.bias import Bias
from evenhand.ir.verdict import Basis, Verdict
from evenhand.support.clock import NEVER, Deadline, interruptible

TIME_PASSED = "The time limit passed"
"""How the reason for an unknown row begins if the task's deadline is to blame."""
OUT_OF_TIME = f"{TIME_PASSED}. A longer run may decide it."


@dataclass(frozen=True, eq=False)
class Task:
    """Does each test row keep its prediction on every training set that the bias allows?"""

    learner: Any
    """An unfitted scikit-learn classifier, with every `random_state` set."""
    train: pd.DataFrame
    """Indexed from 0. It may hold more columns than the features and the label."""
    test: pd.DataFrame
    """Indexed from 0. It holds every feature."""
    features: tuple[str, ...]
    label: str
    bias: Bias
    vary: tuple[str, ...] = ()
    """Features of the test row that may take any value seen in training."""
    tolerance: Mapping[str, float] = field(default_factory=dict)
    """How far features of the test row may move either way, in the user's units."""
    refute: bool = True
    """Whether to search for witnesses where no certificate was found."""
    radius: bool = False
    """Whether to find each row's radius even where that costs extra work."""
    confidence: float = 0.95
    deadline: Deadline = NEVER
    n_jobs: int | None = None
    random_state: int = 0


@dataclass(frozen=True)
class Witness:
    """A change that the task allows and that gives a test row another prediction."""

    flip: tuple[tuple[int, Any], ...] = ()
    """Positions in the training table, each with its new label."""
    remove: tuple[int, ...] = ()
    add: tuple[Mapping[str, Any], ...] = ()
    """Rows to append, each with every feature, the label, and any column that a target tests."""
    input: Mapping[str, Any] = field(default_factory=dict)
    """Values that replace the test row's."""


@dataclass(frozen=True)
class RowResult:
    prediction: Any
    verdict: Verdict
    witness: Witness | None = None
    """Present exactly when refuted, and confirmed by retraining."""
    reason: str | None = None
    """Present exactly when unknown: why, and what would decide it."""
    radius: int | None = None
    """The largest n for which `bias.scaled_to(n)` is certified; -1 if none; None if not sought."""


@dataclass(frozen=True)
class Certification:
    rows: tuple[RowResult, ...]
    method: str
    """A short name, such as "decision tree"."""
    assumptions: tuple[str, ...]
    basis: tuple[Basis, ...] = (Basis.PROOF,)
    details: Mapping[str, Any] = field(default_factory=dict)
    """Facts particular to the method, as values that JSON can hold."""


def certifier(decide: Callable[[Task], Certification]) -> Callable[[Task], Certification]:
    """Let a certifier say so in its result if Ctrl-C cut it short."""

    @wraps(decide)
    def run(task: Task) -> Certification:
        with interruptible() as interruption:
            result = decide(task)
        return _as_interrupted(result) if interruption.fired else result

    return run


def _as_interrupted(result: Certification) -> Certification:
    cause = "The run was interrupted"
    note = f"{cause}. Its certificates and witnesses hold, but a radius may fall short."
    return replace(
        result,
        rows=tuple(
            replace(row, reason=row.reason and row.reason.replace(TIME_PASSED, cause))
            for row in result.rows
        ),
        assumptions=(note, *result.assumptions),
        details={**result.details, "interrupted": True},
    )
