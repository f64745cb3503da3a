"""What both kinds of ensemble share: the Pipeline steps before them, and their counted votes.

Claim: the steps that pass here map each row the same way on every training set that the bias
allows, so a change to some rows reaches the ensemble as a change to those rows alone. Any other
step is fitted on the poisoned rows and could carry one of them into every model.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from evenhand.ir.bias import Kind
from evenhand.ir.certification import TIME_PASSED, RowResult, Task
from evenhand.ir.conditions import ALWAYS
from evenhand.ir.schema import Integers
from evenhand.learners.coding import Coded
from evenhand.learners.training import Plan
from evenhand.learners.voting import VotingEnsemble
from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.pipelines import unwrap
from evenhand.readers.preprocessing.refitting import (
    SAME_KINDS,
    refit_changes,
    require_blind_to_labels,
    within_modelled_budget,
)
from evenhand.support.errors import InputError
from evenhand.verifiers.common.replay import fit


@dataclass(frozen=True, eq=False)
class Prepared:
    """The two tables as the ensemble gets them."""

    train: Any
    test: Any
    spread: int
    """The most inputs of the ensemble that one altered value can alter."""
    assumptions: tuple[str, ...] = ()
    refitted: Lineage | None = None
    """The steps, if there are any and the bias changes more than labels."""

    def limited(self, task: Task, rows: tuple[RowResult, ...]) -> tuple[RowResult, ...]:
        """The rows, with no radius at which the steps could change."""
        return within_modelled_budget(rows, self.refitted, task, ()) if self.refitted else rows


class _Recorder(BaseEstimator):  # type: ignore[misc]
    """Takes the ensemble's place in the user's own Pipeline, to get just what it would get."""

    def fit(self, X: Any, y: Any) -> "_Recorder":
        self.train_ = X
        return self

    def predict(self, X: Any) -> Any:
        return X


def prepare(task: Task, *, only_labels_change: bool) -> Prepared:
    train, test = task.train[list(task.features)], task.test[list(task.features)]
    if not unwrap(task.learner)[0]:
        return Prepared(train, test, 1)
    learner = last = clone(task.learner)
    while isinstance(last[-1], Pipeline):
        last = last[-1]
    last.steps[-1] = (last.steps[-1][0], _Recorder())
    model = fit(replace(task, learner=learner), task.train)
    steps, recorder = unwrap(model)
    lineage = Lineage(steps, task.features)
    try:
        require_blind_to_labels(lineage)
        if not only_labels_change:
            refit_changes(lineage, task, ())
    except InputError as error:
        raise InputError(f"{error} Or move it into the ensemble's estimator.") from None
    if lineage.lost:
        spread = np.shape(recorder.train_)[1]
    else:
        spread = max(Counter(n for each in lineage.features for n in each.sources).values())
    frozen = "The frozen steps were fitted on trusted rows, and transform each row on its own."
    assumptions = [frozen] * any(visit.is_frozen for visit in lineage.visits)
    assumptions += [SAME_KINDS] * bool(task.bias.of_kind(Kind.MISS))
    refitted = None if only_labels_change else lineage
    return Prepared(
        recorder.train_, model.predict(test.copy()), spread, tuple(assumptions), refitted
    )


@dataclass(frozen=True, eq=False)
class VoteCounts:
    """Votes for each test row. Those that came too late are taken to be for the rival."""

    classes: NDArray[Any]
    counts: Integers
    late: int

    @classmethod
    def of(cls, task: Task, ensemble: VotingEnsemble, plan: Plan, test: Coded) -> "VoteCounts":
        n_jobs = ensemble.n_jobs if task.n_jobs is None else task.n_jobs
        votes = plan.train_and_vote(test, n_jobs, ensemble.checkpoint, task.deadline)
        return cls(plan.recipe.classes, votes.counts, len(plan.samples) - votes.members)

    @property
    def winner(self) -> Integers:
        return np.asarray(self.counts.argmax(axis=1))

    @property
    def top(self) -> Integers:
        return np.asarray(self.counts.max(axis=1))

    @property
    def runner_up(self) -> Integers:
        second = np.sort(self.counts, axis=1)[:, -2] if len(self.classes) > 1 else 0 * self.top
        return np.asarray(second + self.late)

    def rows(self, radii: Integers, needed: int, reasons: list[str]) -> tuple[RowResult, ...]:
        """`reasons` has, for each row, why it would be unknown if every vote were in."""
        if self.late:
            reason = f"{TIME_PASSED} with {self.late:,} of the models still to vote."
            reasons = [reason] * len(radii)
        predictions = self.classes[self.winner].astype(object)
        predictions[self.top == 0] = None
        return tuple(
            RowResult.of(prediction, None if radius >= needed else reason, radius)
            for prediction, radius, reason in zip(predictions, radii.tolist(), reasons, strict=True)
        )


def shared_assumptions(task: Task) -> list[str]:
    if any(term.target != ALWAYS for term in task.bias.terms):
        return ["The conditions in the bias are not used: any rows may be the changed ones."]
    return []
