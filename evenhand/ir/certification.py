"""The question that every certifier of training data answers, and the form of its answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol

import pandas as pd

from evenhand.ir.bias import Bias
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.verdict import Basis, Verdict
from evenhand.support.clock import NEVER, Deadline

TIME_PASSED = "The time limit passed"
"""How the reason for an unknown row begins if the task's deadline is to blame."""


class UnknownReason(StrEnum):
    """Why a row is neither certified nor refuted, and what would decide it."""

    TIME = f"{TIME_PASSED}. A longer run may decide it."
    MEMORY = "Memory ran out. More memory, or fewer jobs, may decide it."
    NOT_SOUGHT = "No certificate was found, and no witness was sought. Set refute=True."
    UNCONFIRMED = (
        "A tie between equal splits, or the place of a threshold, may alter this prediction, but "
        "retraining confirmed no change. Another random_state or a smaller bias may decide it."
    )
    WORK = "The search ran out of work. A time limit lets it go on; a shallower tree needs less."
    TIES = (
        "It can change under some order of tied distances, but no change was found under the "
        "order that scikit-learn uses. Merging duplicate rows, or another K, may decide it."
    )
    WIDE = (
        "The inputs and scales that are allowed could not all be bounded. Fewer or smaller "
        "tolerances may decide it."
    )
    ROWS = (
        "Tied distances, a refitted scaler or the place of added rows may let miss or fake change "
        "it, but no such change was found. A smaller budget may decide it."
    )
    CHOICE = (
        "The flips could turn the vote for another K, and whether they can also make that K win is "
        "open. Fewer flips, or a grid without that K, would decide it."
    )
    STRATA = (
        "The flips could turn the vote for some K, and they also move the stratified folds in too "
        "many ways to try. KFold, fewer flips, or a grid without that K would help."
    )
    UNCONVERGED = (
        "The solver did not converge with iterations to spare, so nothing is known of where it "
        "stops. Scale the features, or raise max_iter."
    )
    UNBOUNDED = (
        "The changes may move the weights too far to bound. Scaled features, a smaller budget "
        "or a stronger penalty may decide it."
    )
    LOOSE = (
        "The bound on its score crosses the boundary, but no change that does so was found. A "
        "smaller budget or a lower tol may decide it."
    )
    ROUNDING = (
        "The worst flips bring its score within the solver's accuracy of the boundary. Dense "
        "features or a lower tol may decide it."
    )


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


Outcome = Witness | str | None
"""Of one row under one bias: a replayed witness, why it is unknown, or None for a certificate."""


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

    @classmethod
    def of(cls, prediction: Any, outcome: Outcome, radius: int | None = None) -> "RowResult":
        if isinstance(outcome, Witness):
            return cls(prediction, Verdict.REFUTED, witness=outcome, radius=radius)
        if outcome is None:
            return cls(prediction, Verdict.CERTIFIED, radius=radius)
        return cls(prediction, Verdict.UNKNOWN, reason=str(outcome), radius=radius)


class JointBounds(Protocol):
    """About some test rows together, since one training table must serve them all."""

    def most(self, weights: Floats) -> tuple[float, list[Witness]]:
        """An upper bound on the total weight of those that an allowed table favors, and changes
        that may come near it. The changes are not yet replayed."""


JointAnalysis = Callable[[Callable[[Sequence[Any]], Flags], Integers, Deadline], JointBounds]
"""From a test of which classes are favorable, the positions of the test rows, and a deadline."""


@dataclass(frozen=True)
class Certification:
    rows: tuple[RowResult, ...]
    method: str
    """A short name, such as "decision tree"."""
    assumptions: tuple[str, ...]
    basis: tuple[Basis, ...] = (Basis.PROOF,)
    details: Mapping[str, Any] = field(default_factory=dict)
    """Facts particular to the method, as values that JSON can hold."""
    joint: JointAnalysis | None = field(default=None, compare=False)
