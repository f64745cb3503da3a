"""From a space of rule sets to a short list of findings.

The first finding is the rule set whose interval has the highest lower end. Its rows are then set
aside and the search repeats, so a later finding must show a gap that the earlier ones do not
explain. Whatever selected a finding, its figures and its interval come from all the rows, and
the intervals hold for all rule sets together, so the selection cannot cause a false alarm.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from evenhand.ir.conditions import Condition
from evenhand.ir.schema import Flags, Floats
from evenhand.ir.wording import to_query, to_words
from evenhand.support.clock import Deadline
from evenhand.support.errors import require_count, require_jobs, require_number
from evenhand.verifiers.subgroups.gaps import TIE, Split, radius_for, unseen_gap
from evenhand.verifiers.subgroups.incumbent import Incumbent
from evenhand.verifiers.subgroups.space import RuleSet, RuleSpace, WorkBudget, rows_for

WORK = 6e7
# Once one finding is not proved the top, no amount of work on the others proves the list.
_SHARE_WITHOUT_PROOF = 0.1
_ROUNDS_EACH = 3
_MOST_OVERLAP = 0.6


class Measure(StrEnum):
    DECISIONS = "selection_rate"
    FALSE_POSITIVES = "false_positive_rate"
    FALSE_NEGATIVES = "false_negative_rate"


@dataclass(frozen=True)
class SubgroupGap:
    """A subgroup's rate beside everyone else's."""

    condition: Condition
    measure: Measure
    count: int
    rows: int
    count_outside: int
    rows_outside: int
    interval: tuple[float, float]
    """For `score`. A negative lower end means that the gap may run the other way."""

    @classmethod
    def of(
        cls, condition: Condition, measure: Measure, split: Split, radius: float
    ) -> "SubgroupGap":
        lower, upper = float(split.lower_end(radius)), float(split.upper_end(radius))
        counts = map(int, (split.hits, split.rows, split.hits_outside, split.rows_outside))
        count, rows, count_outside, rows_outside = counts
        interval = (lower, upper) if split.gap >= 0 else (-upper, -lower)
        return cls(condition, measure, count, rows, count_outside, rows_outside, interval)

    @property
    def query(self) -> str | None:
        return to_query(self.condition)

    @property
    def description(self) -> str:
        return to_words(self.condition)

    @property
    def support(self) -> float:
        return self.rows / (self.rows + self.rows_outside)

    @property
    def rate(self) -> float:
        return self.count / self.rows

    @property
    def rate_outside(self) -> float:
        return self.count_outside / self.rows_outside

    @property
    def score(self) -> float:
        return abs(self.rate - self.rate_outside)

    @property
    def is_higher(self) -> bool:
        return self.rate > self.rate_outside

    @property
    def excludes_zero(self) -> bool:
        return self.interval[0] > TIE


@dataclass(frozen=True)
class ScanSettings:
    min_support: float
    confidence: float | None
    """None if the rows are everyone of interest."""
    max_findings: int
    effort: float
    deadline: Deadline
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if self.confidence is not None:
            require_number("confidence", self.confidence, 0.5, 1, strict=True)
        require_count("max_findings", self.max_findings, 1)
        require_jobs(self.n_jobs)
        require_number("effort", self.effort, 0, strict=True)

    def risk_of_each_end(self, statements: int) -> float | None:
        return None if self.confidence is None else (1 - self.confidence) / (2 * statements)


@dataclass(frozen=True)
class Survey:
    """What the search found for one measure."""

    measure: Measure
    rows: int
    findings: tuple[SubgroupGap, ...]
    proved: bool
    """Whether each search, for a finding or for one more, covered every rule set."""
    proved_rules: int
    """No rule set with up to this many rules beats the first finding, or has a gap if none does."""
    unseen_gap: float | None
    """Without findings: how large a gap could have gone unseen in those rule sets."""
    counts: Floats = field(compare=False, repr=False)
    """Each cell's hits, and then its misses."""


def survey(
    space: RuleSpace,
    measure: Measure,
    among: Flags,
    hits: Flags,
    settings: ScanSettings,
    risk: float | None,
) -> Survey:
    """Find the subgroups in which the rows `among` have a different share of `hits`."""
    cells, rows = int(space.cells.max()) + 1, int(among.sum())
    counts = np.array(
        [np.bincount(space.cells, among & outcome, cells) for outcome in (hits, ~hits)], dtype=float
    )
    totals, least_rows = counts.sum(axis=1), space.least_rows(rows)
    found: list[tuple[SubgroupGap, Flags]] = []
    proofs: list[int] = []
    remaining = counts
    while len(found) < settings.max_findings and remaining.any(axis=1).all():
        incumbent = Incumbent(remaining.sum(axis=1), least_rows, risk)
        all_proved = all(proof == space.most_rules for proof in proofs)
        work = WORK * settings.effort * (1 if all_proved else _SHARE_WITHOUT_PROOF)
        proofs.append(space.search(incumbent, remaining, WorkBudget(work, settings.deadline)))
        if incumbent.rule_set is None:
            break
        inside = space.members(incumbent.rule_set)
        for rule_set in _descriptions(space, incumbent.rule_set, remaining.any(axis=0) & inside):
            members = space.members(rule_set)
            if all(_overlap(members, other, counts) <= _MOST_OVERLAP for _, other in found):
                split = Split.of(counts[0] @ members, counts[1] @ members, totals)
                radius = float(incumbent.radius(space.cost(rule_set)))
                gap = SubgroupGap.of(space.condition(rule_set), measure, split, radius)
                if gap.excludes_zero and gap.is_higher == (incumbent.side == 0):
                    found.append((gap, members))
                    break
        is_smaller = 2 * (remaining @ inside).sum() <= remaining.sum()
        remaining = remaining * (inside != is_smaller)
        is_spent = settings.deadline.passed or len(proofs) == _ROUNDS_EACH * settings.max_findings
        if is_spent and len(found) < settings.max_findings:
            proofs.append(0)  # The next search never ran.
            break

    proved_rules = proofs[0] if proofs else space.most_rules
    unseen = None
    if not found and rows > 1 and proved_rules:
        unseen = _unseen(totals, settings.min_support, risk, space.highest_cost(proved_rules))
    findings = sorted((gap for gap, _ in found), key=lambda gap: -round(gap.interval[0], 9))
    proved = all(proof == space.most_rules for proof in proofs)
    return Survey(measure, rows, tuple(findings), proved, proved_rules, unseen, counts)


def _descriptions(space: RuleSpace, simplest: RuleSet, kept: Flags) -> Iterator[RuleSet]:
    """Rule sets for the same remaining rows. The simplest may take in an earlier finding too."""
    yield simplest
    yield from space.narrowed(simplest, kept)


def _unseen(totals: Floats, min_support: float, risk: float | None, cost: float) -> float:
    if risk is None:
        return 0.0
    rows = int(totals.sum())
    least_rows = min(rows_for(min_support, rows), rows // 2)
    return unseen_gap(totals, least_rows, float(radius_for(risk, cost)))


def _overlap(first: Flags, second: Flags, counts: Floats) -> float:
    """The Jaccard index of two splits' smaller sides: a subgroup and its rest are one split."""
    rows = counts.sum(axis=0)
    side = first if 2 * (rows @ first) <= rows.sum() else ~first
    return max(
        float(rows @ (side & other) / (rows @ (side | other))) for other in (second, ~second)
    )
