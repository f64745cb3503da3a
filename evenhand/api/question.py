"""The arguments of `verify` that a table and a declared population both take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evenhand.ir.schema import Flags, Value, plain, require_value
from evenhand.readers.outcomes import read_truth
from evenhand.readers.tables.protected import Cuts
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import Deadline

_SECONDS_FOR_ESTIMATES = 2


@dataclass(frozen=True, eq=False)
class Question:
    model: Any
    favorable: object
    threshold: object
    features: Sequence[str] | None
    label: str | None
    favorable_label: object
    reference: Mapping[str, object] | None
    bins: Cuts | None
    goal: SolverGoal
    time_limit: float | None
    random_state: int | None

    def truth(self, labels: pd.Series, good: Value, classes: Sequence[Any]) -> tuple[Flags, Flags]:
        """Which labels are favorable, and which are not. By default they are spelled as `good`."""
        if self.favorable_label is None:
            return read_truth(labels, good, classes)
        values, kind = list(labels.dropna().unique()), f"the values of {self.label!r}"
        good = plain(values[require_value(self.favorable_label, values, "favorable_label", kind)])
        return read_truth(labels, good, ())

    def deadline_after_proofs(self) -> Deadline:
        """Estimates matter most once the proofs have run out of time, so they get their own."""
        return Deadline.after(self.time_limit and min(self.time_limit, _SECONDS_FOR_ESTIMATES))
