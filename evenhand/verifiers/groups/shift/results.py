"""What is found under a shift."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import pandas as pd

from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Flags, Floats
from evenhand.ir.shift import Shift
from evenhand.ir.verdict import Verdict
from evenhand.verifiers.groups.results import Result
from evenhand.verifiers.groups.shift.people import People

Span = tuple[float, float] | None
"""The least and the greatest value, or None where there is none."""


@dataclass(frozen=True, eq=False)
class ShiftWitness:
    table: pd.DataFrame
    """The people, moved."""
    weights: Floats
    metric: Metric
    kind: RateKind
    pair: tuple[int, int]
    """The units of `Layout` whose rates are too low and too high."""
    rates: tuple[Fraction, Fraction]
    amounts: Floats
    """Of the drifts."""
    moved: Flags
    """Who made a move of their own."""
    term_weights: Sequence[Floats]
    """Each person's weight from each `reweight` that names columns, in order."""
    is_weighted_singly: bool


@dataclass(frozen=True, eq=False)
class ShiftResult:
    shift: Shift
    people: People
    today: Result
    """The verdicts with no shift."""
    verdicts: Mapping[Metric, Verdict]
    proved: Verdict
    """The verdict before any was withheld for a cause that has nothing to do with the shift."""
    reason: str | None
    metrics: Mapping[Metric, Span]
    groups: Sequence[Span]
    """Each group's selection rate."""
    undecided: int
    """The people for whom some decision was neither found nor ruled out."""
    why_no_proof: str | None
    witnesses: Sequence[ShiftWitness]
    """At most one for each requirement."""
    margin: float | None
    curve: Mapping[float, Mapping[Metric, float | None]]
    """For some sizes of the shift, a proved bound on the unfair end of some metrics."""
    timed_out: bool

    @property
    def verdict(self) -> Verdict:
        return Verdict.of_all(self.verdicts.values())
