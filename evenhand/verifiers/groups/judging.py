"""Claim: a verdict is wrong only if the range of its metric is.

On a sample, those are the confidence ranges of `stats.comparisons`, and a verdict comes from them
alone. The proof under a learned population can withdraw it, but never grants one.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.groups import Group
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.verdict import Verdict
from evenhand.stats.comparisons import Ranges
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.counting import pooled, scaled
from evenhand.verifiers.groups.missing import MissingGroups
from evenhand.verifiers.groups.ranges import metric_ranges
from evenhand.verifiers.groups.reasons import (
    MISSING_IN_POPULATION,
    why_learned_is_unknown,
    why_missing_matter,
    why_unknown,
)
from evenhand.verifiers.groups.results import (
    ESTIMATES,
    Extremes,
    Figure,
    GroupRates,
    GroupResult,
    Judgement,
    Rate,
    Result,
    Settings,
    Tally,
    View,
)
from evenhand.verifiers.groups.significance import with_significance

# Advice on rows is found to within 5%, up to about 250,000 times the table.
_GROWTH = 1.05
_MOST_STEPS = 256
_MOST_ADVISED = 500

Compared = Mapping[Metric, Ranges]


def judge(
    groups: Sequence[GroupRates],
    extremes: Extremes | None,
    settings: Settings,
    *,
    caveat: str | None = None,
    missing: MissingGroups | None = None,
    ranges: Compared | None = None,
    placed_ranges: Compared | None = None,
) -> Result:
    """The figures, the verdicts, and the reason for an unknown one.

    `caveat` is a reason why nothing can be certified on these rows. `missing` holds the people
    whose group is not known. Confidence ranges may be given, for the known and for `missing`.
    """
    result = with_significance(assess(groups, extremes, settings, ranges=ranges), settings)
    among_known = result.overall.verdict
    if missing and missing.candidates:
        result = with_missing(result, Tally(*missing.bounds()), settings, placed_ranges)
    if caveat:
        result = uncertified(result)
    if result.overall.verdict is not Verdict.UNKNOWN:
        return result
    if caveat and among_known is Verdict.CERTIFIED:
        return replace(result, reason=caveat)

    bounded = missing if settings.missing_groups == "bound" else None
    may_advise = not (ranges or result.overall.contradicted) and len(groups) <= _MOST_ADVISED
    if settings.confidence and may_advise:
        result = replace(result, rows_needed=_rows_needed(groups, bounded, settings))
    reasons = [why_unknown(result, settings)] * (among_known is Verdict.UNKNOWN)
    if bounded and ((fewest := bounded.fewest_to_break()) is not None or not reasons):
        reasons.append(why_missing_matter(result, bounded.people, fewest))
    return replace(result, reason=" ".join(reasons))


def judge_declared(groups: Sequence[GroupRates], settings: Settings, *, is_learned: bool) -> Result:
    """As `judge`, where there are no rows. No count of rows covers a learned population's fit."""
    has_gaps = settings.missing_groups == "bound" and any(each.group.has_gap for each in groups)
    result = judge(groups, None, settings, caveat=MISSING_IN_POPULATION if has_gaps else None)
    if not is_learned:
        return result
    reason = why_learned_is_unknown(result.overall.population_verdict)
    return replace(_withhold(result, lambda *_: True), reason=reason)


def _withhold(result: Result, applies: Callable[[Verdict, Metric, Group | None], bool]) -> Result:
    """Turn verdicts into unknown. Each is about a metric, of one group or of all (None)."""

    def withheld(judgement: Judgement, group: Group | None) -> Judgement:
        verdicts = {
            metric: Verdict.UNKNOWN if applies(verdict, metric, group) else verdict
            for metric, verdict in judgement.verdicts.items()
        }
        return replace(judgement, verdicts=verdicts)

    groups = [
        replace(each, judgement=withheld(each.judgement, each.group)) for each in result.groups
    ]
    return replace(result, groups=groups, overall=withheld(result.overall, None))


def uncertified(result: Result) -> Result:
    return _withhold(result, lambda verdict, *_: verdict is Verdict.CERTIFIED)


def with_missing(
    result: Result, spans: Tally, settings: Settings, ranges: Compared | None = None
) -> Result:
    """A certificate among the known stands only if it holds for every placement of the others."""
    placed = assess(spans.groups, None, settings, spans.reference, ranges)
    figures = {metric: own[View.OBSERVED] for metric, own in placed.overall.figures.items()}
    result = replace(result, with_missing=figures)
    return result if settings.missing_groups == "ignore" else confirmed(result, placed)


def confirmed(result: Result, placed: Result) -> Result:
    """With only those certificates that the other result gives too."""
    by_group = {tuple(each.group.values.items()): each.judgement for each in placed.groups}

    def is_unsure(verdict: Verdict, metric: Metric, group: Group | None) -> bool:
        own = by_group.get(tuple(group.values.items())) if group else placed.overall
        return verdict is Verdict.CERTIFIED and not (own and own.verdicts[metric] is verdict)

    return _withhold(result, is_unsure)


def _rows_needed(
    groups: Sequence[GroupRates], missing: MissingGroups | None, settings: Settings
) -> int | None:
    def verdict(rates: Sequence[GroupRates], reference: Rate | None) -> Verdict:
        names, views = list(settings.limits), (View.VERIFIED, settings.deciding_view)
        compared = {view: _compare(view, names, rates, None, reference, settings) for view in views}
        return _overall(compared, rates, settings).verdict

    def decides(step: int) -> bool:
        larger = scaled(groups, _GROWTH**step, settings)
        among_known = verdict(larger, _reference(larger, settings))
        if missing and among_known is Verdict.CERTIFIED:
            return verdict(*missing.bounds(_GROWTH**step)) is Verdict.CERTIFIED
        return among_known is not Verdict.UNKNOWN

    step = bisect_left(range(_MOST_STEPS), True, lo=1, key=decides)
    rows = sum(each.rate.rows for each in groups) * _GROWTH**step
    return math.ceil(rows) if step < _MOST_STEPS else None


def assess(
    groups: Sequence[GroupRates],
    extremes: Extremes | None,
    settings: Settings,
    reference: Rate | None = None,
    ranges: Compared | None = None,
) -> Result:
    """The figures and verdicts, without the reason. By default the control groups are pooled."""
    reference = reference or _reference(groups, settings)
    names = settings.metrics(has_label=groups[0].precision is not None)
    compared = {
        view: (view is View.INTERVAL and ranges)
        or _compare(view, names, groups, extremes, reference, settings)
        for view in View
    }

    results = []
    for position, each in enumerate(groups):
        own = {
            name: {view: compared[view][name].groups[position] for view in View} for name in names
        }
        if each.is_control and reference:
            own[Metric.DISPARATE_IMPACT] = {v: _to_itself(b) for v, b in reference.figure.items()}
        judgement = _decide(own, [each], settings)
        results.append(GroupResult(**vars(each), judgement=judgement))

    overall = _overall(compared, groups, settings)

    def standing(each: GroupResult) -> Fraction:
        bounds = each.rate.seen_as(View.ESTIMATE if settings.is_declared else View.OBSERVED)
        return (bounds or ANY_PROBABILITY).lower + (bounds or ANY_PROBABILITY).upper

    ranked = sorted((each for each in results if not each.left_out), key=standing)
    most, least = (ranked[-1], ranked[0]) if len(ranked) > 1 and not extremes else (None, None)
    return Result(results, overall, most, least, extremes, reference, None)


def _reference(groups: Sequence[GroupRates], settings: Settings) -> Rate | None:
    control = [each.rate for each in groups if each.is_control]
    return pooled(control, groups, settings) if control else None


def _overall(
    compared: Mapping[View, Compared],
    groups: Sequence[GroupRates],
    settings: Settings,
) -> Judgement:
    names = compared[View.VERIFIED]
    figures = {name: {view: own[name].whole for view, own in compared.items()} for name in names}
    if any(each.group.is_remainder for each in groups):
        figures = {name: {**figure, View.OBSERVED: None} for name, figure in figures.items()}
    counted = [each for each in groups if not each.left_out]
    return _decide(figures, counted, settings)


def _compare(
    view: View,
    names: Sequence[Metric],
    groups: Sequence[GroupRates],
    extremes: Extremes | None,
    reference: Rate | None,
    settings: Settings,
) -> Compared:
    if view is View.INTERVAL and settings.confidence is not None:
        return metric_ranges(names, groups, reference, settings, settings.confidence)
    nothing = Ranges(None, [None] * len(groups))
    if view in ESTIMATES:
        drawn = {k for g in groups for k, r in g.rates.items() if r.draws and not g.left_out}
        wanted = [name for name in names if not extremes and drawn & set(name.rates)]
    else:
        wanted = list(names)

    @cache
    def rates(kind: RateKind) -> metrics.Rates:
        listed = [None if each.left_out else each.rates[kind].seen_as(view) for each in groups]
        if view is View.VERIFIED and extremes and kind is RateKind.SELECTION:
            return [*listed, extremes.highest, extremes.lowest]
        if view is View.INTERVAL and any(each.group.is_remainder for each in groups):
            return [*listed, ANY_PROBABILITY, ANY_PROBABILITY]
        return listed

    @cache
    def gaps(kind: RateKind) -> metrics.Rates:
        return metrics.shortfalls(rates(kind))

    def compared(metric: Metric) -> metrics.Rates:
        if not metric.is_ratio:
            return list(map(metrics.greatest, zip(*map(gaps, metric.rates), strict=True)))
        if not (settings.reference and metric is Metric.DISPARATE_IMPACT):
            return metrics.ratios_to_best(rates(*metric.rates))
        base = reference.seen_as(view) if reference else None
        return [
            None if each.is_control else metrics.ratio(rate, base)
            for each, rate in zip(groups, rates(RateKind.SELECTION), strict=True)
        ]

    return {
        name: _with_worst(name, compared(name)) if name in wanted else nothing for name in names
    }


def _to_itself(rate: Bounds | None) -> Bounds | None:
    return Bounds.exactly(1) if rate and rate.lower else None


def _with_worst(metric: Metric, groups: metrics.Rates) -> Ranges:
    """`groups` has each against the best one. Those that are not listed come last."""
    pick = metrics.least if metric.is_ratio else metrics.greatest
    return Ranges(pick(groups), groups)


def _decide(
    figures: Mapping[Metric, Figure],
    groups: Sequence[GroupRates],
    settings: Settings,
) -> Judgement:
    def decided(metric: Metric, view: View) -> Verdict:
        if (bounds := figures[metric][view]) is None:
            return Verdict.UNKNOWN
        verdict = metric.verdict(bounds, settings.limits[metric])
        # The error rates that exist can break the limit, but cannot vouch for those that do not.
        incomplete = any(each.lacks(metric, view) for each in groups)
        return Verdict.UNKNOWN if incomplete and verdict is Verdict.CERTIFIED else verdict

    proved = {metric: decided(metric, View.VERIFIED) for metric in settings.limits}
    verdicts, contradicted = {}, False
    for metric in settings.limits:
        verdict = decided(metric, settings.deciding_view)
        are_opposed = {verdict, proved[metric]} == {Verdict.CERTIFIED, Verdict.REFUTED}
        if are_opposed and settings.confidence is not None:
            verdict, contradicted = Verdict.UNKNOWN, True
        verdicts[metric] = verdict
    return Judgement(figures, verdicts, Verdict.of_all(proved.values()), contradicted)
