"""A result on amounts, such as pay: its summary, the chart of means, and its table."""

import math
from dataclasses import replace
from fractions import Fraction

from evenhand.ir.bounds import Bounds
from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import MOST_ROWS, Estimate, IntervalChart, Threshold, ends
from evenhand.reports.document import UNDEFINED, Block, Table, plural
from evenhand.reports.summary import NextStep, Summary
from evenhand.reports.verify_charts import rate_chart
from evenhand.reports.verify_findings import GroupFindings, spoken
from evenhand.reports.verify_tables import remedies
from evenhand.reports.verify_words import amount, beside, share
from evenhand.support.redaction import SEVERAL, redacted
from evenhand.verifiers.groups.results import GroupResult, View

_MEAN, _GAP = Metric.MEAN_DIFFERENCE, Metric.STATISTICAL_PARITY


def amounts_summary(found: GroupFindings, plain: Summary) -> Summary:
    """`plain` says all that does not depend on a group's figures."""
    verdict, limits = found.result.overall.verdict, found.settings.limits
    gaps = [
        (seen.lower, each, metric)
        for each in found.judged
        for metric, own in each.judgement.verdicts.items()
        if own is verdict and (seen := each.judgement.figures[metric][View.OBSERVED]) and seen.lower
    ]
    if not gaps:
        return plain
    is_refuted = verdict is Verdict.REFUTED
    gap, group, metric = max(gaps, key=lambda g: (g[0] / (limits[g[2]] or 1), g[1].rate.rows))
    name, best = spoken(group.group.values), _best(found)
    size, limit = _size(gap, metric, found), _size(limits[metric], metric, found)
    if metric is _MEAN:
        lead = (
            f"The group {name} has a mean of {_mean(group)}, against {_mean(best)} for "
            f"{spoken(best.group.values)}."
        )
        if _has_few(found):
            safe = f"The group {name} has a mean {size} from that of {spoken(best.group.values)}."
            lead = redacted(safe, lead)
    elif group is found.result.least_favored and (most := found.result.most_favored):
        low, high = (share(each.rate, found.settings) for each in (group, most))
        lead = (
            f"{low} of the group {name} {found.words.event(RateKind.SELECTION)}, against {high} "
            f"of {spoken(most.group.values)}."
        )
    else:
        lead = f"At some cut-off, the group {name} is {size} behind another."
    measured, figure = f"{name}: a gap of {size}", f"a gap of {size}, where the rule allows {limit}"
    if not is_refuted:
        return replace(
            plain, finding=[lead, f"That is {figure}.", *plain.finding], measured=measured
        )
    rows = group.rate.rows
    people = rows if metric is _MEAN else float(gap * rows)
    whom = f"{plural(rows, 'person', 'people')} with {group_name(group.group.values)}"
    finding = [f"The group, of {whom}, falls short with {figure}."]
    if metric is _GAP:
        finding.append(f"That is about {people:,.0f} people, at the cut-off where it is widest.")
    worst = {"group": dict(group.group.values), "metric": metric.value, "rows": rows}
    return replace(
        plain,
        headline=lead,
        finding=[*finding, *plain.finding],
        next_step=NextStep("Ask whether the gap has a sound reason. If not, review these amounts."),
        measured=measured,
        figures=[
            (f"{rows:,}", "people in the group"),
            (size, f"gap, where the rule allows {limit}"),
        ],
        worst=worst | {"difference": float(gap), "people": people},
        people=people,
    )


def amounts_blocks(found: GroupFindings) -> list[Block]:
    """The chart of what is required, the table, and the other chart."""
    rows = [
        [
            found.name(each),
            f"{each.rate.rows:,}",
            _mean(each),
            *(_gap(each, metric, found) for metric in (_MEAN, _GAP)),
            status,
        ]
        for each, status in found.ranked
    ]
    table = Table(
        "Each group's amounts",
        [found.by, "People", "Mean", "Gap in means", "Widest gap", "Result"],
        rows,
        caption="Gaps are to the best group. Widest gap: in the share beyond a cut-off, over every "
        f"cut-off. {remedies(found)}",
        personal=_has_few(found),
    )
    charts: list[Block] = [*rate_chart(found, RateKind.SELECTION)]
    if table.personal:
        return [*charts, table]
    charts.insert(0, _mean_chart(found))
    verdicts = found.result.overall.verdicts
    if verdicts.get(_MEAN) is not found.result.overall.verdict:
        charts.reverse()
    return [charts[0], table, *charts[1:]]


def _has_few(found: GroupFindings) -> bool:
    """Whether a mean may be one person's amount. Any other mean and a gap would give it away."""
    return any(each.mean and each.rate.rows < SEVERAL for each in found.result.groups)


def _mean_chart(found: GroupFindings) -> IntervalChart:
    marks = [
        Estimate(
            found.name(each),
            _mean(each),
            float(mean.lower),
            ends(each.mean[View.INTERVAL]),
            status=status,
            remark=plural(each.rate.rows, "person", "people"),
        )
        for each, status in found.ranked[:MOST_ROWS]
        if each.mean and (mean := each.mean[View.OBSERVED])
    ]
    line = None
    if (limit := found.settings.limits.get(_MEAN)) is not None and found.judged:
        edge = _seen(_best(found)) + (limit if found.words.is_low_good else -limit)
        line = Threshold(f"The rule: within {amount(limit)} of the best mean", float(edge))
    title = f"The mean amount, by {found.by}"
    return IntervalChart(title, marks, "Mean", "Likely range", line, "", "{:,.10g}", 1)


def _seen(each: GroupResult) -> Fraction:
    return ((each.mean and each.mean[View.OBSERVED]) or Bounds.exactly(0)).lower


def _best(found: GroupFindings) -> GroupResult:
    return (min if found.words.is_low_good else max)(found.judged, key=_seen)


def _mean(each: GroupResult) -> str:
    return _rounded(_seen(each), []) if each.mean else UNDEFINED


def _size(gap: Fraction, metric: Metric, found: GroupFindings) -> str:
    edges = [limit for own, limit in found.settings.limits.items() if own is metric]
    if metric is _MEAN:
        return _rounded(gap, edges)
    return f"{beside(100 * gap, [100 * edge for edge in edges], 1)} points"


def _rounded(number: Fraction, edges: list[Fraction]) -> str:
    """To four digits, or to whole units."""
    digits = math.floor(math.log10(abs(number))) + 1 if number else 4
    text = beside(number, edges, min(max(4 - digits, 0), 15))
    return text.rstrip("0").rstrip(".") if "." in text else text


def _gap(each: GroupResult, metric: Metric, found: GroupFindings) -> str:
    gap = each.judgement.figures[metric][View.OBSERVED]
    return _size(gap.lower, metric, found) if gap else UNDEFINED
