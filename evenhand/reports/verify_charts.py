"""The charts of `verify`: each group's rate, with its range, against the threshold."""

from collections.abc import Mapping
from fractions import Fraction

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import MOST_ROWS, Estimate, IntervalChart, Span, Threshold
from evenhand.reports.document import Block, span
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.results import ESTIMATES, GroupResult, Result, Settings, View

_MOST_HIGH = 8


def charts(result: Result, settings: Settings, favorable: Value) -> list[Block]:
    """The rate of the decision, and each other rate that a requirement is about."""
    if not (listed := [each for each in result.groups if not each.group.is_remainder]):
        return []
    # Searched groups name different columns, so their values alone would not tell them apart.
    name_of = group_name if result.extremes else _values_alone
    by = "group" if result.extremes else " and ".join(map(str, settings.protected))
    value_name = "Estimate, which is no proof" if settings.is_declared else "Observed"
    level = 1 - settings.risk if settings.is_declared else settings.confidence or 1

    def chart(kind: RateKind) -> IntervalChart:
        groups = _most_telling(listed, kind, settings)
        threshold = _threshold(result, settings) if kind is RateKind.SELECTION else None
        caption = [_advice(threshold, settings)] if threshold else []
        if len(groups) < len(listed):
            caption.append(
                f"These are the {len(groups)} of {len(listed):,} groups whose rates are most "
                "surely low or high."
            )
        title = (
            f"Rate of the decision {favorable!r}"
            if kind is RateKind.SELECTION
            else kind.words.capitalize()
        )
        return IntervalChart(
            f"{title}, by {by}",
            [_estimate(name_of(each.group.values), each, kind, settings) for each in groups],
            value_name,
            f"{float(100 * level):g}% range",
            threshold,
            " ".join(caption),
        )

    return list(map(chart, settings.rates_required))


def _values_alone(values: Mapping[str, Value]) -> str:
    return " \N{MIDDLE DOT} ".join("(missing)" if v is None else str(v) for v in values.values())


def _most_telling(
    groups: list[GroupResult], kind: RateKind, settings: Settings
) -> list[GroupResult]:
    """Chosen by the ends of their ranges, so that tiny groups do not crowd out the rest."""

    def bounds(each: GroupResult, view: View = settings.deciding_view) -> Bounds:
        return each.rates[kind].figure[view] or ANY_PROBABILITY

    rising = sorted(groups, key=lambda each: (bool(each.left_out), bounds(each).upper))
    lowest, others = rising[: MOST_ROWS - _MOST_HIGH], rising[MOST_ROWS - _MOST_HIGH :]
    others.sort(key=lambda each: (bool(each.left_out), -bounds(each).lower))
    return sorted(
        lowest + others[:_MOST_HIGH],
        key=lambda each: (bool(each.left_out), bounds(each, settings.leading_view).upper),
    )


def _estimate(name: str, each: GroupResult, kind: RateKind, settings: Settings) -> Estimate:
    figure, verdicts = each.rates[kind].figure, each.judgement.verdicts
    views = ESTIMATES if settings.is_declared else (View.OBSERVED, View.INTERVAL)
    value, interval = (figure[view] for view in views)
    own = [verdicts[m] for m in verdicts if m.rates == (kind,) and not each.left_out]
    return Estimate(
        name,
        span(figure[settings.leading_view], as_percent=True),
        float(value.lower) if value else None,
        _span(interval) if value and interval and not interval.is_exact else None,
        _span(figure[View.VERIFIED]),
        Verdict.of_all(own) if own else None,
        "left out" if each.left_out else "",
    )


def _threshold(result: Result, settings: Settings) -> Threshold | None:
    """The lowest rate that meets the requirements on rates. It moves with the rate it is set by."""
    if not (lines := _lines(result, settings, settings.leading_view)):
        return None
    name = max(lines, key=lambda name: lines[name].lower)
    # No band would separate a sample's verdicts, which test each pair of groups directly.
    reach = lines[name] if settings.is_declared else None
    return Threshold(
        f"Threshold, {span(lines[name], as_percent=True)}: {name}",
        sum(lines[name].to_list()) / 2,
        _span(reach) if reach and not reach.is_exact else None,
    )


def _lines(result: Result, settings: Settings, view: View) -> dict[str, Bounds]:
    highest = metrics.greatest([g.rate.figure[view] for g in result.groups if not g.left_out])
    if result.extremes and view is View.VERIFIED:
        highest = result.extremes.highest
    elif any(each.group.is_remainder for each in result.groups):
        highest = None  # It may belong to a group that is not listed.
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


def _advice(threshold: Threshold, settings: Settings) -> str:
    if settings.confidence is not None:
        return (
            "The threshold follows a rate that is uncertain too. Verdicts compare the groups "
            "directly and allow for both, so they cannot be read off the bars."
        )
    if threshold.interval:
        return (
            "The threshold follows a rate that is uncertain too, so the shaded band is its own "
            "range. A group whose whole range lies left of the band falls short."
        )
    return "A group left of the threshold falls short."


def _span(bounds: Bounds | None) -> Span | None:
    return None if bounds is None else (float(bounds.lower), float(bounds.upper))
