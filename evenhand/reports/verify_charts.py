"""The charts of `verify`: each group's rate, with its range, against the threshold."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.groups import group_name
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import MOST_ROWS, Estimate, IntervalChart, Span, Threshold
from evenhand.reports.document import Block, percent, span
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.results import GroupResult, Metric, Rate, Result, Settings, View

_OF_RATES = (Metric.DISPARATE_IMPACT, Metric.STATISTICAL_PARITY)
_MOST_HIGH = 8


def charts(result: Result, settings: Settings, favorable: Value) -> list[Block]:
    leading = View.VERIFIED if settings.is_declared else View.OBSERVED
    deciding = View.VERIFIED if settings.is_declared else View.INTERVAL
    listed = [each for each in result.groups if not each.group.is_remainder]
    groups = sorted(
        _most_telling(listed, deciding),
        key=lambda each: (bool(each.left_out), _rising(each.rate, leading)),
    )
    if not groups:
        return []
    omission = (
        f" Of {len(listed):,} groups, these are the {len(groups)} that are most surely low or high."
    ) * (len(groups) < len(listed))

    # Searched groups name different columns, so their values alone would not tell them apart.
    name_of = group_name if result.extremes else _values_alone
    by = "group" if result.extremes else " and ".join(map(str, settings.protected))

    def chart(
        title: str,
        rate_of: Callable[[GroupResult], Rate],
        judged_by: Sequence[Metric] = (),
        threshold: Threshold | None = None,
    ) -> IntervalChart:
        rows = [
            _estimate(name_of(each.group.values), each, rate_of(each), judged_by, settings)
            for each in groups
        ]
        interval = f"{(settings.confidence or 1) * 100:g}% range"
        caption = _advice(threshold) * bool(threshold) + omission
        return IntervalChart(
            f"{title}, by {by}", rows, "Observed", interval, threshold, caption.strip()
        )

    judged_by = [metric for metric in _OF_RATES if metric in settings.limits]
    threshold = _threshold(result, settings, leading, deciding)
    shown: list[Block] = [
        chart(f"Rate of the decision {favorable!r}", lambda each: each.rate, judged_by, threshold)
    ]
    if settings.limits.keys() & {Metric.EQUALIZED_ODDS, Metric.EQUAL_OPPORTUNITY}:
        shown.append(chart("True positive rate", lambda each: each.odds[0]))
    if Metric.EQUALIZED_ODDS in settings.limits:
        shown.append(chart("False positive rate", lambda each: each.odds[1]))
    return shown


def _values_alone(values: Mapping[str, Value]) -> str:
    return " \N{MIDDLE DOT} ".join("(missing)" if v is None else str(v) for v in values.values())


def _rising(rate: Rate, view: View) -> Fraction:
    return (rate.figure[view] or ANY_PROBABILITY).upper


def _most_telling(groups: list[GroupResult], view: View) -> list[GroupResult]:
    """Ranked by the ends of their ranges, so that tiny groups do not crowd out the rest."""
    if len(groups) <= MOST_ROWS:
        return groups
    by_upper = sorted(groups, key=lambda each: (bool(each.left_out), _rising(each.rate, view)))
    lowest, others = by_upper[: MOST_ROWS - _MOST_HIGH], by_upper[MOST_ROWS - _MOST_HIGH :]
    others.sort(
        key=lambda each: (bool(each.left_out), -(each.rate.figure[view] or ANY_PROBABILITY).lower)
    )
    return lowest + others[:_MOST_HIGH]


def _estimate(
    name: str, each: GroupResult, rate: Rate, judged_by: Sequence[Metric], settings: Settings
) -> Estimate:
    observed = None if settings.is_declared else rate.figure[View.OBSERVED]
    is_judged = judged_by and not each.left_out
    return Estimate(
        name,
        span(rate.figure[View.VERIFIED] if settings.is_declared else observed, as_percent=True),
        float(observed.lower) if observed else None,
        _span(rate.figure[View.INTERVAL]) if observed and settings.confidence else None,
        _span(rate.figure[View.VERIFIED]),
        Verdict.of_all(each.judgement.verdicts[m] for m in judged_by) if is_judged else None,
        "left out" if each.left_out else "",
    )


def _threshold(
    result: Result, settings: Settings, leading: View, deciding: View
) -> Threshold | None:
    """The lowest rate that meets the requirements on rates. It moves with the rate it is set by."""
    if not (lines := _lines(result, settings, leading)):
        return None
    name = max(lines, key=lambda name: lines[name].lower)
    value = sum(lines[name].to_list()) / 2
    reach = _lines(result, settings, deciding).get(name)
    band = _span(reach) if reach and not reach.is_exact else None
    return Threshold(f"Threshold, {percent(value)}: {name}", value, band)


def _lines(result: Result, settings: Settings, view: View) -> dict[str, Bounds]:
    highest = metrics.greatest([g.rate.figure[view] for g in result.groups if not g.left_out])
    if result.extremes and view is View.VERIFIED:
        highest = result.extremes.highest
    base, whose = highest, "the highest rate"
    if settings.reference:
        base = result.reference.figure[view] if result.reference else None
        whose = f"the rate of {group_name(settings.reference)}"
    lines = {}
    if (ratio := settings.limits.get(Metric.DISPARATE_IMPACT)) and base and base.upper:
        lines[f"{float(ratio):g} of {whose}"] = Bounds(ratio * base.lower, ratio * base.upper)
    if (gap := settings.limits.get(Metric.STATISTICAL_PARITY)) is not None and highest:
        ends = (max(end - gap, Fraction(0)) for end in (highest.lower, highest.upper))
        lines[f"{float(100 * gap):g} points below the highest rate"] = Bounds(*ends)
    return lines


def _advice(threshold: Threshold | None) -> str:
    if threshold and threshold.interval:
        return (
            "The threshold follows a rate that is uncertain too, so the shaded band is its own "
            "range. A group whose whole range lies left of the band falls short."
        )
    return "A group left of the threshold falls short."


def _span(bounds: Bounds | None) -> Span | None:
    return bounds and (float(bounds.lower), float(bounds.upper))
