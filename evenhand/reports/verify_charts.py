"""The charts of `verify`: each group's rate, with its range, against the rule."""

from fractions import Fraction

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric, RateKind
from evenhand.reports.charts import MOST_ROWS, Estimate, IntervalChart, Threshold, ends
from evenhand.reports.document import TOO_WIDE, plural, span
from evenhand.reports.status import GroupStatus
from evenhand.reports.verify_findings import GroupFindings
from evenhand.reports.verify_words import share
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.results import ESTIMATES, GroupResult, View


def rate_chart(found: GroupFindings, kind: RateKind) -> list[IntervalChart]:
    """Only the main chart has the groups' statuses, which cover every requirement."""
    if not (listed := [pair for pair in found.ranked if not pair[0].group.is_remainder]):
        return []
    settings, threshold = found.settings, _threshold(found, kind)
    caption = []
    if threshold and settings.confidence is not None:
        caption.append("A group left of the line is undecided if chance could explain its gap.")
    elif threshold and threshold.interval:
        caption.append("The shaded band is the range of the line itself.")
    if kind is found.kind and len(settings.rates_required) > 1:
        caption.append("The word beside a group covers every rate that the rule compares.")
    if found.is_standardized and not settings.is_pooled:
        caption = ["The word beside a group covers every stratum, and not just this rate."]
    if len(listed) > MOST_ROWS:
        caption.append(f"These are {MOST_ROWS} of {len(listed):,} groups. The table has them all.")
    rows = [
        _estimate(found, each, kind, status if kind is found.kind else None)
        for each, status in _most_telling(found, listed, kind)
    ]
    value_name = "Estimate, which is no proof" if settings.is_declared else "Observed"
    if found.where:
        value_name = "In the fitted population"
    title = f"{found.words.title(kind)}, by {found.by}{found.where}"
    return [IntervalChart(title, rows, value_name, "Likely range", threshold, " ".join(caption))]


def _most_telling(
    found: GroupFindings, listed: list[tuple[GroupResult, GroupStatus]], kind: RateKind
) -> list[tuple[GroupResult, GroupStatus]]:
    """Those that the headline names, and then by status those whose rates are most surely low."""
    named = [found.surest.get(kind), found.highest.get(kind), found.lead and found.lead.group]

    def priority(at: int) -> tuple[bool, int, Fraction]:
        each, status = listed[at]
        reach = each.rates[kind].figure[found.settings.deciding_view] or ANY_PROBABILITY
        return not any(each is other for other in named), status.rank, reach.upper

    return [listed[at] for at in sorted(sorted(range(len(listed)), key=priority)[:MOST_ROWS])]


def _estimate(
    found: GroupFindings, each: GroupResult, kind: RateKind, status: GroupStatus | None
) -> Estimate:
    rate, is_declared = each.rates[kind], found.settings.is_declared
    views = ESTIMATES if is_declared else (View.OBSERVED, View.INTERVAL)
    value, interval = (rate.figure[view] for view in views)
    proved = rate.figure[View.VERIFIED] if is_declared else None
    if found.where and proved and not value:
        value, interval = Bounds.exactly((proved.lower + proved.upper) / 2), proved
    text = share(rate, found.settings).replace("an estimated", "about")
    return Estimate(
        found.name(each),
        "n/a" if text == TOO_WIDE else text,
        float(value.lower) if value else None,
        ends(interval) if value else None,
        (float(proved.lower), float(proved.upper)) if proved and not found.where else None,
        status,
        "" if is_declared else plural(rate.rows, "person", "people"),
    )


def _threshold(found: GroupFindings, kind: RateKind) -> Threshold | None:
    """The lowest rate that meets the requirements. It moves with the rate that it is set by."""
    if not (lines := _lines(found, kind)):
        return None
    name = max(lines, key=lambda name: lines[name].lower)
    # No band would separate a sample's verdicts, which test each pair of groups directly.
    line = lines[name]
    return Threshold(
        f"The rule: {name}, or {span(line, as_percent=True)}",
        sum(line.to_list()) / 2,
        ends(line) if found.settings.is_declared and not found.where else None,
    )


def _lines(found: GroupFindings, kind: RateKind) -> dict[str, Bounds]:
    result, settings = found.result, found.settings
    view = settings.leading_view
    highest = metrics.greatest([each.rates[kind].figure[view] for each in found.judged])
    if any(each.group.is_remainder for each in result.groups):
        highest = None  # It may belong to a group that is not listed.
    lines = {}
    for metric, limit in settings.limits.items():
        base, whose = highest, "the highest rate"
        if settings.reference and metric is Metric.DISPARATE_IMPACT:
            base = result.reference.figure[view] if result.reference else None
            whose = f"the rate of {group_name(settings.reference)}"
        if kind not in metric.rates or base is None:
            continue
        if not metric.is_ratio:
            lowest = (max(end - limit, Fraction(0)) for end in (base.lower, base.upper))
            lines[f"{float(100 * limit):g} points below {whose}"] = Bounds(*lowest)
        elif base.upper:
            lines[f"{float(limit):g} of {whose}"] = Bounds(limit * base.lower, limit * base.upper)
    return lines
