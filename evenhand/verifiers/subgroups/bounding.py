"""Claim: where a scan is certified, no subgroup's true gap exceeds the limit, except with the risk.

That is wrong only if the upper end of the one widest gap is, so it needs no correction for the
number of subgroups, given who is in them. Each side's rate gets half of the risk. The upper end
rises with the hits inside and falls with the misses, which is all that the searches' bounds need.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from evenhand.ir.schema import Flags, Floats
from evenhand.ir.verdict import Verdict
from evenhand.ir.wording import to_words
from evenhand.stats.intervals import lower_limit, upper_limit
from evenhand.verifiers.subgroups.findings import WORK, ScanSettings, SubgroupGap, Survey
from evenhand.verifiers.subgroups.gaps import Split
from evenhand.verifiers.subgroups.incumbent import Incumbent, facing
from evenhand.verifiers.subgroups.space import RuleSet, RuleSpace, WorkBudget

_ROUNDING = 1e-12


@dataclass(frozen=True)
class GapVerdict:
    limit: float
    verdict: Verdict
    reason: str | None = None
    """Why it is unknown."""
    evidence: SubgroupGap | None = None
    """The finding that refutes."""


class _Unbounded(Incumbent):
    """Takes the first rule set whose gap may exceed a limit, and then ends the search."""

    def __init__(self, totals: Floats, least_rows: int, risk: float | None, limit: float) -> None:
        super().__init__(totals, least_rows, risk)
        self._limit = limit + _ROUNDING
        # No sample bounds the rate of a handful of others. They are a subgroup without support.
        self._most_rows = totals.sum() - (1 if risk is None else least_rows)

    def is_eligible(self, rows: Floats) -> Flags:
        return np.asarray((rows >= self.least_rows) & (rows <= self._most_rows))

    def estimate(self, side: int, counts: Floats, cost: ArrayLike) -> Floats:
        return super().estimate(side, counts, cost) if self.rule_set is None else counts[0] - np.inf

    def radius(self, cost: ArrayLike) -> Floats:
        return np.zeros(np.shape(cost))

    def within_reach(self, side: int, hits: Floats, misses: ArrayLike, cost: ArrayLike) -> Flags:
        totals = facing(side, self.totals)
        fewest = np.maximum(misses, self.least_rows - hits)
        hits = np.minimum(hits, self._most_rows - fewest)
        result = (hits >= 0) & (fewest <= totals[1]) & self.is_eligible(hits + fewest)
        result &= self.rule_set is None
        own = np.flatnonzero(result)
        result.flat[own] = self._exceeds(Split.of(hits.take(own), fewest.take(own), totals))
        return np.asarray(result)

    def offer(
        self, side: int, counts: Floats, costs: Floats, rule_set_at: Callable[[int], RuleSet]
    ) -> None:
        if self.rule_set is None:
            own = np.flatnonzero(self.is_eligible(counts[0] + counts[1]))
            split = Split.of(counts[0, own], counts[1, own], facing(side, self.totals))
            if len(wide := own[self._exceeds(split)]):
                self.rule_set = rule_set_at(int(wide[costs[wide].argmin()]))

    def _exceeds(self, split: Split) -> Flags:
        if self.risk is None:
            return split.gap > self._limit
        # Hoeffding's limits are wider than the exact ones, and settle most subgroups cheaply.
        spread = split.rows**-0.5 + split.rows_outside**-0.5
        result = split.gap + math.sqrt(math.log(2 / self.risk) / 2) * spread > self._limit
        own = np.flatnonzero(result & (split.gap <= self._limit))
        inside = upper_limit(split.hits[own], split.rows[own], self.risk / 2)
        outside = lower_limit(split.hits_outside[own], split.rows_outside[own], self.risk / 2)
        result[own] = inside - outside > self._limit
        return np.asarray(result)


def judge_gaps(
    space: RuleSpace,
    surveys: Sequence[Survey],
    settings: ScanSettings,
    limit: float,
    caveat: Callable[[], str | None],
) -> GapVerdict:
    """`caveat` gives any reason why nothing can be certified on these rows."""
    findings = [gap for survey in surveys for gap in survey.findings]
    if beyond := [gap for gap in findings if gap.interval[0] > limit + _ROUNDING]:
        return GapVerdict(limit, Verdict.REFUTED, evidence=max(beyond, key=lambda g: g.interval[0]))
    reasons = (_why_unbounded(space, survey, settings, limit) for survey in surveys)
    reason = next(filter(None, reasons), None) or caveat()
    return GapVerdict(limit, Verdict.UNKNOWN if reason else Verdict.CERTIFIED, reason)


def _why_unbounded(
    space: RuleSpace, survey: Survey, settings: ScanSettings, limit: float
) -> str | None:
    counts, least_rows = survey.counts, space.least_rows(survey.rows)
    risk = None if settings.confidence is None else 1 - settings.confidence
    rate = survey.measure.replace("_", " ")

    def search(above: float) -> tuple[RuleSet | None, int]:
        incumbent = _Unbounded(counts.sum(axis=1), least_rows, risk, above)
        proved = space.search(
            incumbent, counts, WorkBudget(WORK * settings.effort, settings.deadline)
        )
        return incumbent.rule_set, proved

    if survey.rows < 2:
        return f"Too few rows have a {rate} to compare."
    rule_set, proved = search(limit)
    conditions = [space.condition(rule_set)] if rule_set else []
    conditions += [
        gap.condition
        for gap in survey.findings
        if gap.rows_outside < least_rows and gap.interval[1] > limit + _ROUNDING
    ]
    if conditions:
        return (
            f"Where {to_words(conditions[0])}, the gap in the {rate} may exceed {limit:g}. More "
            "rows, a higher min_support or a census may decide it."
        )
    if proved < space.most_rules:
        return (
            "The search ended before every subgroup's gap was bounded. Raise effort or "
            "time_limit, or lower max_rules."
        )
    if search(-2)[0] is None:
        return f"No subgroup has enough rows, and leaves out enough, to bound its {rate}."
    return None
