"""The share of a group of which something holds: counted among its rows, and proved."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from evenhand.encoders.models import encode, simplified
from evenhand.ir.axes import InputWitness
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.groups import Group
from evenhand.ir.models import Model
from evenhand.ir.schema import Column, Flags
from evenhand.ir.verdict import Verdict
from evenhand.readers.populations.learners import LEARNERS
from evenhand.solvers import probability
from evenhand.solvers.goal import SolverGoal
from evenhand.stats.intervals import intervals
from evenhand.verifiers.common.rates import Solve, prove_rates

_NARROW = 1e-4


@dataclass(frozen=True)
class Share:
    group: Group
    judged: int
    count: int
    """Of the `judged` rows, those of which it holds."""
    interval: Bounds
    verified: Bounds | None

    @property
    def observed(self) -> float | None:
        return self.count / self.judged if self.judged else None


@dataclass(frozen=True)
class InputVerdict:
    """A claim about all inputs, decided, and the shares of people for whom it fails."""

    verdict: Verdict
    reason: str | None = None
    witness: InputWitness | None = None
    shares: Sequence[Share] = ()
    """Everyone's, and then each group's. Empty if they were not asked for."""
    tried_all_values: bool = True
    by_chances: bool = False
    """Whether chances of the favorable decision were compared, in place of decisions."""


@dataclass(frozen=True, eq=False)
class ShareSettings:
    """Whose shares are wanted, and how they are found."""

    groups: Sequence[Group]
    population: str
    confidence: float | None
    n_jobs: int | None
    uses_all_time: bool = False
    """Whether the deadline, and not a fixed amount of work, ends the narrowing of bounds."""

    def prove(
        self,
        goals: Sequence[tuple[Model, SolverGoal]],
        columns: Mapping[str, Column],
        basis: Model,
        solve: Solve = probability,
    ) -> list[tuple[Bounds, ...]]:
        """For each group, each model's rate, under the population that is learned for `basis`."""
        learner = LEARNERS[self.population](columns, basis)
        rows = [group.rows for group in self.groups]
        rates: list[Sequence[Bounds | None]] = [[None] * len(rows)] * len(goals)
        for done, (model, goal) in enumerate(goals):
            if goal.deadline.passed:
                break
            encoding = encode(simplified(model), columns)
            if self.uses_all_time and encoding.matrix.scores:
                goal = replace(
                    goal.share(1, len(goals) - done),
                    max_width=_NARROW / len(goals),
                    effort=math.inf,
                )
            rates[done] = prove_rates(encoding, learner, rows, goal, self.n_jobs, solve)
        return [tuple(rate or ANY_PROBABILITY for rate in own) for own in zip(*rates, strict=True)]


def count_shares(
    groups: Sequence[Group],
    judged: Flags,
    holds: Flags,
    verified: Sequence[Bounds] | None,
    confidence: float | None,
) -> list[Share]:
    """Each group's share, from flags for the table's rows. The intervals hold together."""
    totals, counts = ([int(own[group.rows].sum()) for group in groups] for own in (judged, holds))
    if confidence is None:  # In a census, a share is what was counted.
        pairs = zip(counts, totals, strict=True)
        ranges = [Bounds(*[Fraction(k, n)] * 2) if n else ANY_PROBABILITY for k, n in pairs]
    else:
        ranges = intervals(counts, totals, confidence, len(groups))
    proved: Sequence[Bounds | None] = verified or [None] * len(groups)
    return list(map(Share, groups, totals, counts, ranges, proved))
