"""Pipeline steps before an ensemble.

Claim: the steps that pass here map each row the same way on every training set that the bias
allows, so a change to some rows reaches the ensemble as a change to those rows alone. Any other
step is fitted on the poisoned rows and could carry one of them into every model.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from evenhand.ir.bias import Kind
from evenhand.ir.certification import RowResult, Task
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
