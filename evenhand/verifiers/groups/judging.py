"""Claim: a verdict is wrong only if some rate lies outside its confidence interval.

The intervals share the risk, so they all hold together with the stated confidence. A verdict
comes from them alone. The proof under a learned population can withdraw it, but never grants one.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.verdict import Verdict
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.counting import pooled, scaled
from evenhand.verifiers.groups.reasons import why_unknown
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
    View,
)
from evenhand.verifiers.groups.significance import with_significance

# Advice on rows is found to within 5%, up to about 250,000 times the table.
_GROWTH = 1.05
_MOST_STEPS = 256
_MOST_ADVISED = 500

_Compared = Mapping[Metric, metrics.Rates]
"""For each metric, each group against the best one. Groups that are not listed come last."""


def judge(
    groups: Sequence[GroupRates],
    extremes: Extremes | None,
    settings: Settings,
    training_sign: str | None,
) -> Result:
    withheld = training_sign is not None and settings.confidence is not None
    result = with_significance(assess(groups, extremes, settings, withheld=withheld), settings)
    if result.overall.verdict is not Verdict.UNKNOWN:
        return result
    if withheld and assess(groups, extremes, settings).overall.verdict is Verdict.CERTIFIED:
        return replace(result, reason=why_unknown(result, settings, training_sign))
    if settings.confidence and not result.overall.contradicted and len(groups) <= _MOST_ADVISED:
        result = replace(result, rows_needed=_rows_needed(groups, settings))
    return replace(result, reason=why_unknown(result, settings, None))


def _rows_needed(groups: Sequence[GroupRates], settings: Settings) -> int | None:
    def decides(step: int) -> bool:
        larger = scaled(groups, _GROWTH**step, settings)
        reference, views = _reference(larger, settings), (View.VERIFIED, settings.deciding_view)
        compared = {view: _compare(view, larger, None, reference, settings) for view in views}
        return _overall(compared, larger, settings, withheld=False).verdict is not Verdict.UNKNOWN

    step = bisect_left(range(_MOST_STEPS), True, lo=1, key=decides)
    rows = sum(each.rate.rows for each in groups) * _GROWTH**step
    return math.ceil(rows) if step < _MOST_STEPS else None


def assess(
    groups: Sequence[GroupRates],
    extremes: Extremes | None,
    settings: Settings,
    *,
    withheld: bool = False,
) -> Result:
    """The figures and verdicts, without the reason. `withheld` turns certified into unknown."""
    reference = _reference(groups, settings)
    compared = {view: _compare(view, groups, extremes, reference, settings) for view in View}
    names = list(compared[View.OBSERVED])

    results = []
    for position, each in enumerate(groups):
        own = {name: {view: compared[view][name][position] for view in View} for name in names}
        if each.is_control and reference:
            own[Metric.DISPARATE_IMPACT] = {v: _to_itself(b) for v, b in reference.figure.items()}
        judgement = _decide(own, [each], settings, withheld=withheld)
        results.append(GroupResult(**vars(each), judgement=judgement))

    overall = _overall(compared, groups, settings, withheld=withheld)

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
    compared: Mapping[View, _Compared],
    groups: Sequence[GroupRates],
    settings: Settings,
    *,
    withheld: bool,
) -> Judgement:
    names = compared[View.VERIFIED]
    figures = {name: {view: _worst(name, own) for view, own in compared.items()} for name in names}
    if any(each.group.is_remainder for each in groups):
        figures = {name: {**figure, View.OBSERVED: None} for name, figure in figures.items()}
    counted = [each for each in groups if not each.left_out]
    return _decide(figures, counted, settings, withheld=withheld)


def _compare(
    view: View,
    groups: Sequence[GroupRates],
    extremes: Extremes | None,
    reference: Rate | None,
    settings: Settings,
) -> _Compared:
    names = settings.metrics(has_label=groups[0].precision is not None)
    nothing = [None] * len(groups)
    if view in ESTIMATES:
        drawn = {k for g in groups for k, r in g.rates.items() if r.draws and not g.left_out}
        wanted = [name for name in names if not extremes and drawn & set(name.rates)]
    else:
        wanted = names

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

    return {name: compared(name) if name in wanted else nothing for name in names}


def _to_itself(rate: Bounds | None) -> Bounds | None:
    return Bounds.exactly(1) if rate and rate.lower else None


def _worst(metric: Metric, compared: _Compared) -> Bounds | None:
    pick = metrics.least if metric.is_ratio else metrics.greatest
    return pick(compared[metric])


def _decide(
    figures: Mapping[Metric, Figure],
    groups: Sequence[GroupRates],
    settings: Settings,
    *,
    withheld: bool,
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
        if settings.confidence is not None:
            if {verdict, proved[metric]} == {Verdict.CERTIFIED, Verdict.REFUTED}:
                verdict, contradicted = Verdict.UNKNOWN, True
            elif withheld and verdict is Verdict.CERTIFIED:
                verdict = Verdict.UNKNOWN
        verdicts[metric] = verdict
    return Judgement(figures, verdicts, Verdict.of_all(proved.values()), contradicted)
