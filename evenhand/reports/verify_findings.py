"""Where each group stands, and which gap leads. Summary, chart and table all read it from here."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Verdict
from evenhand.reports.status import GroupStatus
from evenhand.reports.verify_words import Vocabulary
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.results import GroupResult, Rate, Result, Settings, View

_CODES = ("true", "false", "high", "medium", "none")
FEW_ROWS, SMALL_RIVALS, UNDEFINED_RATE = "too few rows", "top rate unsure", "no such rate"
WIDE_BOUNDS, POOR_FIT, WITHHELD = "bounds too wide", "poor fit", "see the summary"
MISSING_GROUPS, TRAINING_ROWS = "missing groups", "training rows"
NO_RANGE, IN_STRATA, FITTED_ONLY = "no range", "in some stratum", "only fitted"
REMEDIES = {
    NO_RANGE: "a rare huge amount could move any mean. Give the range that amounts can have.",
    FEW_ROWS: "chance could put it on either side of the rule. More rows would decide it.",
    SMALL_RIVALS: "a much smaller group may have the highest rate, so the rate to compare with is "
    "unsure. More rows, or a minimum group size, would help.",
    FITTED_ONLY: "the population was fitted to rows, so it grants no verdict. Verify on the rows.",
    UNDEFINED_RATE: "a rate that the rule compares has no rows, or is 0 for all. Add such rows.",
    WIDE_BOUNDS: "the proof did not get close enough. A longer time limit may decide it.",
    POOR_FIT: "the rows and the fitted population disagree. Use the population 'rows'.",
    MISSING_GROUPS: "people whose group is missing could tip it. Find out their groups.",
    TRAINING_ROWS: "the model has seen these rows. Use fresh ones.",
}


@dataclass(frozen=True)
class GroupGap:
    """One group's rate beside that of the group that it is compared with, under one rule."""

    group: GroupResult
    metric: Metric
    kind: RateKind
    other: Mapping[str, Value]
    other_rate: Rate
    figure: Bounds
    """The ratio of the two rates, or their difference."""
    margin: Fraction
    """How far the group's rate lies below the least that the rule allows."""

    @property
    def rate(self) -> Rate:
        return self.group.rates[self.kind]

    @property
    def people(self) -> Fraction:
        """How many more would be counted at the other group's rate."""
        return (self.other_rate.share or 0) * Fraction(self.rate.size) - self.rate.hits

    @property
    def people_to_meet(self) -> int:
        """How many more would bring the group up to the rule."""
        return max(math.ceil(self.margin * self.rate.size), 0)


@dataclass(frozen=True, eq=False)
class GroupFindings:
    result: Result
    settings: Settings
    words: Vocabulary
    withheld: str = WITHHELD
    """Why a group is undecided although its own figures would decide it."""
    is_standardized: bool = False
    """Whether the rates mix those of strata, so that no counts give them."""

    @property
    def has_counts(self) -> bool:
        return not (self.settings.is_declared or self.is_standardized)

    @property
    def where(self) -> str:
        """Ends a title, so that the rates of a fitted population never pass for real ones."""
        return ", in a fitted population" * (self.withheld == FITTED_ONLY)

    @property
    def are_amounts(self) -> bool:
        return Metric.MEAN_DIFFERENCE in self.result.overall.figures

    @cached_property
    def judged(self) -> list[GroupResult]:
        return [each for each in self.result.groups if not each.left_out]

    @cached_property
    def ranked(self) -> list[tuple[GroupResult, GroupStatus]]:
        """Every group with its status: the worst status first, and then the lowest rate."""
        pairs = [(each, self._status(each)) for each in self.result.groups]
        return sorted(pairs, key=lambda p: (p[1].rank, self._seen(p[0].rates[self.kind]).upper))

    @cached_property
    def lead(self) -> GroupGap | None:
        """The proven gap that is largest in people, or else the one nearest to the limit."""
        if self.are_amounts:  # Each group's widest gap is at a cut-off of its own.
            return None
        verdict = self.result.overall.verdict
        gaps = [gap for each in self.judged for gap in self._gaps(each, verdict)]
        if verdict is Verdict.REFUTED:
            return max(gaps, key=lambda gap: (gap.people, gap.margin), default=None)
        return max(gaps, key=lambda gap: gap.margin, default=None)

    @property
    def kind(self) -> RateKind:
        """The rate that the headline and the main chart are about."""
        return self.lead.kind if self.lead else RateKind.SELECTION

    @cached_property
    def highest(self) -> dict[RateKind, GroupResult]:
        """By rate, the group that has the highest."""
        return self._best(self.settings.leading_view)

    @cached_property
    def surest(self) -> dict[RateKind, GroupResult]:
        """By rate, the group whose range starts highest. The highest may be that of two people."""
        return self._best(self.settings.deciding_view)

    @property
    def by(self) -> str:
        return "group" if self.result.extremes else " and ".join(map(str, self.settings.protected))

    def name(self, each: GroupResult) -> str:
        """Searched groups name different columns, so values alone would not tell them apart."""
        if self.result.extremes or each.group.is_remainder:
            return group_name(each.group.values) or "all other groups"
        return short_name(each.group.values)

    def _best(self, view: View) -> dict[RateKind, GroupResult]:
        def best(kind: RateKind) -> GroupResult:
            def start(each: GroupResult) -> tuple[Fraction, int]:
                rate = each.rates[kind]
                return (rate.figure[view] or ANY_PROBABILITY).lower, rate.rows

            return max(self.judged, key=start)

        return {kind: best(kind) for kind in self.settings.rates_required if self.judged}

    def _seen(self, rate: Rate) -> Bounds:
        return rate.figure[self.settings.leading_view] or ANY_PROBABILITY

    def _gaps(self, each: GroupResult, verdict: Verdict) -> Iterator[GroupGap]:
        """One for each requirement on which the group has this verdict."""
        for metric, own in each.judgement.verdicts.items():
            gaps = [
                g
                for kind in metric.rates
                if own is verdict
                for g in self._pairs(each, metric, kind)
            ]
            if verdict is Verdict.REFUTED:
                # The surest gap, which is the one that the verdict rests on.
                broken = [gap for gap in gaps if gap.margin > 0]
                yield from sorted(broken, key=self._doubt)[:1]
            else:
                yield from gaps

    def _pairs(self, each: GroupResult, metric: Metric, kind: RateKind) -> Iterator[GroupGap]:
        if self.settings.reference and metric is Metric.DISPARATE_IMPACT:
            base = self.result.base(self.settings)
            others = [base] if base and not each.is_control else []
        else:
            bests = [self.highest[kind], self.surest[kind]]
            others = [(best.group.values, best.rates[kind]) for best in bests if best is not each]
        yield from filter(None, (self._gap(each, metric, kind, *other) for other in others))

    def _doubt(self, gap: GroupGap) -> Fraction:
        """How far the group's range reaches into that of the other."""
        view = self.settings.deciding_view
        own, other = (rate.figure[view] or ANY_PROBABILITY for rate in (gap.rate, gap.other_rate))
        return own.upper - other.lower

    def _gap(
        self,
        each: GroupResult,
        metric: Metric,
        kind: RateKind,
        other: Mapping[str, Value],
        other_rate: Rate,
    ) -> GroupGap | None:
        view, limit = self.settings.leading_view, self.settings.limits[metric]
        own, base = each.rates[kind].figure[view], other_rate.figure[view]
        if own is None or base is None:
            return None
        figure: Bounds | None = Bounds(base.lower - own.upper, base.upper - own.lower)
        least = base.lower - limit
        if metric.is_ratio:
            figure, least = metrics.ratio(own, base), limit * base.lower
        if figure is None:
            return None
        return GroupGap(each, metric, kind, other, other_rate, figure, least - own.upper)

    def _status(self, each: GroupResult) -> GroupStatus:
        if each.left_out:
            return GroupStatus(None, "group missing" if each.group.has_gap else "too small")
        verdict, verdicts = each.judgement.verdict, each.judgement.verdicts
        deciding = [metric for metric, own in verdicts.items() if own is verdict]
        if verdict is Verdict.UNKNOWN:
            return GroupStatus(verdict, self._cause(each, deciding[0]))
        if verdict is Verdict.REFUTED and len(verdicts) > 1:
            return GroupStatus(verdict, ", ".join(metric.words.lower() for metric in deciding))
        return GroupStatus(verdict)

    def _cause(self, each: GroupResult, metric: Metric) -> str:
        settings, figure = self.settings, each.judgement.figures[metric]
        limit, view = settings.limits[metric], settings.deciding_view
        if each.judgement.contradicted:
            return POOR_FIT
        if not metric.rates and figure[View.OBSERVED] and not figure[view]:
            return NO_RANGE
        if self.is_standardized and not settings.is_pooled and self.withheld != TRAINING_ROWS:
            return IN_STRATA
        if (bounds := figure[view]) is None or each.lacks(metric, view):
            return WIDE_BOUNDS if figure[View.ESTIMATE_INTERVAL] else UNDEFINED_RATE
        if metric.verdict(bounds, limit) is not Verdict.UNKNOWN:
            return self.withheld
        if settings.is_declared:
            return WIDE_BOUNDS
        if figure[View.OBSERVED] is None:
            return UNDEFINED_RATE
        if self.are_amounts:
            return FEW_ROWS
        is_dwarfing = each.rate.rows > 4 * self._most_open[metric.rates[0]].rate.rows
        has_rivals = not (settings.reference and metric is Metric.DISPARATE_IMPACT)
        return SMALL_RIVALS if is_dwarfing and has_rivals else FEW_ROWS

    @cached_property
    def _most_open(self) -> dict[RateKind, GroupResult]:
        """By rate, the group whose range reaches highest."""

        def reach(each: GroupResult, kind: RateKind) -> Fraction:
            return (each.rates[kind].figure[View.INTERVAL] or ANY_PROBABILITY).upper

        return {k: max(self.judged, key=lambda g: reach(g, k)) for k in self.surest}


def short_name(values: Mapping[str, Value]) -> str:
    return " \N{MIDDLE DOT} ".join("(missing)" if v is None else str(v) for v in values.values())


def spoken(values: Mapping[str, Value]) -> str:
    """A group's name for a sentence. Codes such as 1, F or yes say nothing without the column."""
    are_words = all(
        isinstance(each, str)
        and len(each) > 3
        and re.search(r"[^\W\d]", each)
        and each.lower() not in _CODES
        for each in values.values()
    )
    return f"'{short_name(values)}'" if are_words else group_name(values)
