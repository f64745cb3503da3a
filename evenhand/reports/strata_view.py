"""A result within strata or periods: its summary, the chart of strata, and its tables."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric
from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import (
    MOST_ROWS,
    Estimate,
    IntervalChart,
    LineChart,
    Threshold,
    ends,
)
from evenhand.reports.document import UNDEFINED, Block, Details, Table, plural
from evenhand.reports.status import GroupStatus
from evenhand.reports.summary import NextStep, Summary
from evenhand.reports.verify_findings import WITHHELD, GroupFindings, short_name
from evenhand.reports.verify_words import against, amount, requirement
from evenhand.support.errors import first_few
from evenhand.verifiers.groups.results import Result, StratumResult, View

_PERIOD = re.compile(r"(19|20)\d\d(Q[1-4]|-\d\d(-\d\d(/[\d-]{10})?)?)?")
_MOST_TABLES = 50


def standardized(found: GroupFindings) -> GroupFindings:
    """With the groups' rates at the table's mix of strata, and their verdicts over all strata."""
    result = found.result
    groups = [replace(g.standardized or g, judgement=g.judgement) for g in result.groups]
    by_values = {tuple(each.group.values.items()): each for each in groups}
    most, least = (
        each and by_values[tuple(each.group.values.items())]
        for each in (result.most_favored, result.least_favored)
    )
    result = replace(result, groups=groups, most_favored=most, least_favored=least, strata=())
    return replace(found, result=result, is_standardized=True)


def strata_summary(found: GroupFindings, summarize: Callable[[GroupFindings], Summary]) -> Summary:
    """It leads with the worst stratum that is refuted, or else with the standardized rates."""
    result, settings, columns = found.result, found.settings, _columns(found)
    verdict, count = result.overall.verdict, len(result.strata)
    parts = "periods" if _are_periods(found) else "strata"
    whole = summarize(standardized(found))
    whole = replace(
        whole,
        rule=f"{whole.rule} Groups are compared within {columns}.",
        not_judged=[*whole.not_judged, *_lacking(result)],
    )
    refuted = [each for each in result.strata if each.result.overall.verdict is Verdict.REFUTED]
    if verdict is Verdict.REFUTED:
        where = "there" if refuted and not settings.is_pooled else "of that group"
        step = f"The gap is not explained by {columns}. Review the decisions {where}."
        whole = replace(whole, next_step=NextStep(step))
    if refuted and not settings.is_pooled:
        pairs = [(summarize(replace(found, result=each.result)), each) for each in refuted]
        own, stratum = max(pairs, key=lambda pair: pair[0].people)
        name = group_name(stratum.values)
        return replace(
            whole,
            headline=f"Where {name}, {own.headline[0].lower()}{own.headline[1:]}",
            finding=[*own.finding, f"The rule fails in {len(refuted):,} of {count:,} {parts}."],
            certainty=[*whole.certainty[:1], *own.certainty[1:]],
            measured=f"{name}, {own.measured}",
            figures=own.figures,
            worst={"stratum": dict(stratum.values), **(own.worst or {})},
            people=own.people,
        )
    notes = [f"These figures are standardized to the table's mix of {columns}."]
    if settings.is_pooled:
        notes.append(f"The {count:,} {parts} are pooled, so opposite gaps can cancel.")
        if refuted:
            notes.append(f"Taken alone, {len(refuted):,} of them would fail the rule.")
    elif verdict is Verdict.REFUTED:
        notes.append(f"None of the {count:,} {parts} shows it alone, but together they do.")
    elif verdict is Verdict.CERTIFIED:
        notes.insert(0, f"That holds in each of the {count:,} {parts}.")
    elif found.withheld == WITHHELD and not any(each.lacking for each in result.strata):
        step = f"Gather more rows. To judge the {parts} together meanwhile, run:"
        whole = replace(whole, next_step=NextStep(step, "verify", flags=["pooled"]))
    return replace(whole, finding=[*whole.finding, *notes])


def strata_blocks(
    found: GroupFindings, main: Callable[[GroupFindings], list[Block]]
) -> list[Block]:
    """`main` gives the chart and the table of one comparison of groups."""
    result, metric = found.result, _metric(found)
    strata = list(result.strata)
    if not _are_periods(found):
        sign = 1 if metric.is_ratio else -1
        strata.sort(key=lambda each: (_status(each).rank, sign * (_value(each, metric) or 0)))
    marks = [
        Estimate(
            short_name(each.values),
            _figure(each, metric, found),
            _value(each, metric),
            ends(each.result.overall.figures[metric][View.INTERVAL]),
            status=_status(each),
            remark=plural(each.rows, "person", "people"),
        )
        for each in strata
    ]
    limits, columns = found.settings.limits, _columns(found)
    rows = [
        [
            short_name(each.values),
            f"{each.rows:,}",
            *(_figure(each, own, found) for own in limits),
            _status(each),
        ]
        for each in strata
    ]
    caption = " ".join(f"{each.words}: {each.meaning}." for each in limits)
    headings = [columns, "People", *(each.words for each in limits), "Result"]
    by_stratum = [_chart(found, metric, marks), Table(f"By {columns}", headings, rows, 1, caption)]
    together = _titled(main(standardized(found))[:2], f"at the table's mix of {columns}")
    tables = [
        _titled(main(replace(found, result=each.result))[1:2], f"where {group_name(each.values)}")
        for each in strata[:_MOST_TABLES]
    ]
    title = "Each stratum" if len(strata) <= _MOST_TABLES else f"The first {_MOST_TABLES} strata"
    is_refuted = any(_status(each).verdict is Verdict.REFUTED for each in strata)
    is_only_together = result.overall.verdict is Verdict.REFUTED and not is_refuted
    leads = found.settings.is_pooled or (is_only_together and not _are_periods(found))
    first = [*together, *by_stratum] if leads else [*by_stratum, *together]
    return [*first, Details(title, [table for own in tables for table in own])]


def _titled(blocks: list[Block], suffix: str) -> list[Block]:
    titled = (each for each in blocks if isinstance(each, Table | IntervalChart))
    return [replace(each, title=f"{each.title}, {suffix}") for each in titled]


def _chart(found: GroupFindings, metric: Metric, marks: list[Estimate]) -> Block:
    limit, columns = float(found.settings.limits[metric]), _columns(found)
    rule = Threshold(f"The rule: {requirement(metric, found.settings)}", limit)
    noun = "The lowest ratio" if metric.is_ratio else "The widest gap"
    title, caption = f"{noun} between groups, by {columns}", f"It is {metric.meaning}."
    if _are_periods(found):
        dated = [replace(each, name=each.name[:10]) for each in marks if each.name[0].isdigit()]
        return LineChart(title, dated, range(len(dated)), columns, noun, rule, caption)
    if len(marks) > MOST_ROWS:
        caption += f" These are the worst {MOST_ROWS} of {len(marks):,}."
    shown = marks[:MOST_ROWS]
    return IntervalChart(title, shown, "Observed", "Likely range", rule, caption, "{:,.10g}", 1)


def _columns(found: GroupFindings) -> str:
    return " and ".join(map(str, found.settings.within))


def _are_periods(found: GroupFindings) -> bool:
    """Whether the strata are years, quarters, months, weeks or days, as `bins` spells them."""
    values = [v for each in found.result.strata for v in each.values.values() if v is not None]
    is_dated = all(isinstance(each, str) and _PERIOD.fullmatch(each) for each in values)
    return len(found.settings.within) == 1 and len(values) > 1 and is_dated


def _metric(found: GroupFindings) -> Metric:
    """The first requirement that decides the verdict."""
    overall = found.result.overall
    return next(metric for metric, own in overall.verdicts.items() if own is overall.verdict)


def _status(stratum: StratumResult) -> GroupStatus:
    if (verdict := stratum.result.overall.verdict) is not Verdict.UNKNOWN:
        return GroupStatus(verdict)
    return GroupStatus(verdict, "lacks a group" if stratum.lacking else "")


def _value(stratum: StratumResult, metric: Metric) -> float | None:
    bounds = stratum.result.overall.figures[metric][View.OBSERVED]
    return float(bounds.lower) if bounds else None


def _figure(stratum: StratumResult, metric: Metric, found: GroupFindings) -> str:
    if (bounds := stratum.result.overall.figures[metric][View.OBSERVED]) is None:
        return UNDEFINED
    return against(bounds, metric, found.settings, 2) if metric.rates else amount(bounds.lower)


def _lacking(result: Result) -> Iterator[str]:
    if lacking := [each for each in result.strata if each.lacking]:
        named = [f"{group_name(s.values)} (no {group_name(s.lacking[0].values)})" for s in lacking]
        yield (
            f"A group is lacking in {len(lacking):,} of {len(result.strata):,} strata, whose "
            f"{sum(each.rows for each in lacking):,} rows are not in the standardized figures: "
            f"{first_few(named, 3)}."
        )
