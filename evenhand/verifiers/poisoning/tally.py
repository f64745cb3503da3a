"""What both kinds of ensemble read from their votes, and how radii become verdicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.certification import TIME_PASSED, RowResult, Task
from evenhand.ir.conditions import ALWAYS
from evenhand.ir.schema import Integers
from evenhand.learners.coding import Coded
from evenhand.learners.training import Plan
from evenhand.learners.voting import VotingEnsemble


@dataclass(frozen=True, eq=False)
class Tally:
    """Votes for each test row. Those that came too late are taken to be for the rival."""

    classes: NDArray[Any]
    counts: Integers
    late: int

    @classmethod
    def of(cls, task: Task, ensemble: VotingEnsemble, plan: Plan, test: Coded) -> "Tally":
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
