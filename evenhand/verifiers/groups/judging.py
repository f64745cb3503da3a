"""Claim: a verdict is wrong only if some rate lies outside its confidence interval.

The intervals share the risk, so they all hold together with the stated confidence. A verdict
comes from them alone. The proof under a learned population can withdraw it, but never grants one.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.verdict import Verdict
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.counting import pooled, scaled
from evenhand.verifiers.groups.reasons import why_unknown
from evenhand.verifiers.groups.results import (
    Extremes,
    Figure,
    GroupRates,
    GroupResult,
    Judgement,
    Metric,
    Rate,
    Result,
    Settings,
    View,
)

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
    result = assess(groups, extremes, settings, withheld=withheld)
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
        return assess(larger, None, settings).overall.verdict is not Verdict.UNKNOWN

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
    control = [each.rate for each in groups if each.is_control]
    reference = pooled(control, groups, settings) if control else None
    compared = {view: _compare(view, groups, extremes, reference, settings) for view in View}
    names = list(compared[View.OBSERVED])

    results = []
    for position, each in enumerate(groups):
        own = {name: {view: compared[view][name][position] for view in View} for name in names}
        if each.is_control and reference:
            own[Metric.DISPARATE_IMPACT] = {v: _to_itself(b) for v, b in reference.figure.items()}
        judgement = _decide(own, settings, withheld=withheld, has_odds=each.has_odds)
        results.append(GroupResult(**vars(each), judgement=judgement))

    figures = {name: {view: _worst(name, compared[view]) for view in View} for name in names}
    if any(each.group.is_remainder for each in groups):
        figures = {name: {**figure, View.OBSERVED: None} for name, figure in figures.items()}
    counted = [each for each in results if not each.left_out]
    has_odds = all(each.has_odds for each in counted)
    overall = _decide(figures, settings, withheld=withheld, has_odds=has_odds)

    deciding = View.VERIFIED if settings.is_declared else View.OBSERVED
    ranked = sorted(
        counted, key=lambda each: sum((each.rate.figure[deciding] or ANY_PROBABILITY).to_list())
    )
    most, least = (ranked[-1], ranked[0]) if len(ranked) > 1 and not extremes else (None, None)
    return Result(results, overall, most, least, extremes, reference, None)


def _compare(
    view: View,
    groups: Sequence[GroupRates],
    extremes: Extremes | None,
    reference: Rate | None,
    settings: Settings,
) -> _Compared:
    unlisted: list[Bounds | None] = []
    if view is View.VERIFIED and extremes:
        unlisted = [extremes.highest, extremes.lowest]
    elif view is View.INTERVAL and any(each.group.is_remainder for each in groups):
        unlisted = [ANY_PROBABILITY] * 2
    selection = [None if each.left_out else each.rate.figure[view] for each in groups] + unlisted

    if settings.reference:
        base = reference.figure[view] if reference else None
        ratios = [
            None if each.is_control else metrics.ratio(rate, base)
            for each, rate in zip(groups, selection, strict=True)
        ]
    else:
        ratios = metrics.ratios_to_best(selection)
    compared = {
        Metric.DISPARATE_IMPACT: ratios,
        Metric.STATISTICAL_PARITY: metrics.shortfalls(selection),
    }
    if groups[0].odds:
        true_gaps, false_gaps = (
            metrics.shortfalls(
                [None if each.left_out else each.odds[side].figure[view] for each in groups]
                + [ANY_PROBABILITY] * (len(unlisted) if view is View.INTERVAL else 0)
            )
            for side in (0, 1)
        )
        gaps = zip(true_gaps, false_gaps, strict=True)
        compared[Metric.EQUALIZED_ODDS] = [metrics.greatest(pair) for pair in gaps]
    return compared


def _to_itself(rate: Bounds | None) -> Bounds | None:
    return Bounds.exactly(1) if rate and rate.lower else None


def _worst(metric: Metric, compared: _Compared) -> Bounds | None:
    pick = metrics.least if metric is Metric.DISPARATE_IMPACT else metrics.greatest
    return pick(compared[metric])


def _decide(
    figures: Mapping[Metric, Figure], settings: Settings, *, withheld: bool, has_odds: bool
) -> Judgement:
    def decided(metric: Metric, view: View) -> Verdict:
        if (bounds := figures[metric][view]) is None:
            return Verdict.UNKNOWN
        meets = bounds.at_least if metric is Metric.DISPARATE_IMPACT else bounds.at_most
        verdict = meets(settings.limits[metric])
        # The error rates that exist can break the limit, but cannot vouch for those that do not.
        incomplete = metric is Metric.EQUALIZED_ODDS and not has_odds
        return Verdict.UNKNOWN if incomplete and verdict is Verdict.CERTIFIED else verdict

    proved = {metric: decided(metric, View.VERIFIED) for metric in settings.limits}
    verdicts, contradicted = {}, False
    for metric in settings.limits:
        verdict = decided(metric, View.VERIFIED if settings.is_declared else View.INTERVAL)
        if settings.confidence is not None:
            if {verdict, proved[metric]} == {Verdict.CERTIFIED, Verdict.REFUTED}:
                verdict, contradicted = Verdict.UNKNOWN, True
            elif withheld and verdict is Verdict.CERTIFIED:
                verdict = Verdict.UNKNOWN
        verdicts[metric] = verdict
    return Judgement(figures, verdicts, Verdict.of_all(proved.values()), contradicted)
