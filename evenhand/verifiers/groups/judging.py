"""Claim: a verdict is wrong only if some rate lies outside its confidence interval.

The intervals share the risk, so they all hold together with the stated confidence. A verdict
comes from them alone. The proof under a learned population can withdraw it, but never grants one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import Bounds
from evenhand.ir.groups import Group
from evenhand.ir.intervals import lower_limit, upper_limit
from evenhand.ir.schema import Flags, Integers
from evenhand.ir.verdict import Verdict
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.reasons import why_unknown
from evenhand.verifiers.groups.results import (
    Figure,
    GroupResult,
    Judgement,
    Metric,
    Rate,
    Result,
    Settings,
    View,
)

Prover = Callable[[Sequence[Integers]], list[Bounds | None]]
"""Gives the verified rate of each set of rows."""

_ByMetric = dict[Metric, list[Bounds | None]]


def judge(
    groups: Sequence[Group],
    favored: Flags,
    truth: tuple[Flags, Flags] | None,
    prove: Prover | None,
    settings: Settings,
    training_sign: str | None,
) -> Result:
    """`truth` marks the rows whose label is favorable, and those whose label is not."""
    left_out = [_why_left_out(group, settings) for group in groups]
    control = [
        position
        for position, group in enumerate(groups)
        if settings.reference and not left_out[position]
        if settings.reference.items() <= group.values.items()
    ]
    row_sets = [group.rows for group in groups]
    row_sets += [group.rows[flags[group.rows]] for flags in truth or () for group in groups]
    verified = prove(row_sets) if prove else [None] * len(row_sets)
    counts = [(int(favored[rows].sum()), len(rows)) for rows in row_sets]

    # Error rates share the risk of the selection rates only if a verdict depends on them.
    size, pooled = len(groups), len(control) > 1
    families = (size + pooled, len(row_sets) - size)
    if Metric.EQUALIZED_ODDS in settings.limits:
        families = (sum(families), sum(families))
    rates = _rates(counts[:size], verified[:size], settings, families[0])
    odds = _rates(counts[size:], verified[size:], settings, families[1])
    reference = _pool([rates[position] for position in control], settings, families[0])

    by_view = {
        view: _compare(view, [rates, odds[:size], odds[size:]], left_out, reference, settings)
        for view in View
    }
    withheld = training_sign is not None and settings.confidence is not None
    results = []
    for at, group in enumerate(groups):
        if at in control and reference:
            for view, values in by_view.items():
                values[Metric.DISPARATE_IMPACT][at] = _own_ratio(reference.figure[view])
        own_odds = (odds[at], odds[size + at]) if truth else None
        figures: dict[Metric, Figure] = {
            metric: {view: by_view[view][metric][at] for view in View}
            for metric in by_view[View.OBSERVED]
        }
        complete = all(rate.rows for rate in own_odds or ())
        judgement = _decide(figures, settings, withheld=withheld, has_odds=complete)
        results.append(GroupResult(group, rates[at], own_odds, left_out[at], judgement))

    counted = [result for result in results if not result.left_out]
    others = [result for at, result in enumerate(results) if at not in control]
    figures = {
        metric: _worst(metric, others if metric is Metric.DISPARATE_IMPACT else counted)
        for metric in by_view[View.OBSERVED]
    }
    complete = all(rate.rows for result in counted for rate in result.odds or ())
    overall = _decide(figures, settings, withheld=withheld, has_odds=complete)
    ranked = sorted(counted, key=lambda result: Fraction(result.rate.favored, result.rate.rows))
    most, least = (ranked[-1], ranked[0]) if len(ranked) > 1 else (None, None)
    result = Result(results, overall, most, least, reference, None)
    if overall.verdict is not Verdict.UNKNOWN:
        return result
    unhindered = _decide(figures, settings, withheld=False, has_odds=complete).verdict
    sign = training_sign if unhindered is Verdict.CERTIFIED else None
    return replace(result, reason=why_unknown(result, settings, sign))


def _why_left_out(group: Group, settings: Settings) -> str | None:
    if group.has_gap:
        return "a protected value is missing"
    if len(group.rows) < settings.min_group_size:
        return f"the group has fewer than {settings.min_group_size:,} rows"
    return None


def _rates(
    counts: Sequence[tuple[int, int]], verified: metrics.Rates, settings: Settings, family: int
) -> list[Rate]:
    """`family` is the number of intervals that must hold together."""
    observed = [Bounds.exactly(Fraction(*count)) if count[1] else None for count in counts]
    intervals = observed
    if settings.confidence is not None and counts:
        hits, rows = np.array(counts).T
        risk = (1 - settings.confidence) / (2 * family)
        ends = zip(lower_limit(hits, rows, risk), upper_limit(hits, rows, risk), strict=True)
        intervals = [Bounds.probability(*pair) for pair in ends]
    views = zip(observed, verified, intervals, strict=True)
    return [
        Rate(*count, dict(zip(View, figure, strict=True)))
        for count, figure in zip(counts, views, strict=True)
    ]


def _pool(rates: Sequence[Rate], settings: Settings, family: int) -> Rate | None:
    """The rate of several groups as one."""
    if not rates:
        return None
    favored, rows = sum(rate.favored for rate in rates), sum(rate.rows for rate in rates)
    parts = [
        (Fraction(rate.rows, rows), bounds)
        for rate in rates
        if (bounds := rate.figure[View.VERIFIED])
    ]
    verified = Bounds(
        sum((share * bounds.lower for share, bounds in parts), Fraction(0)),
        sum((share * bounds.upper for share, bounds in parts), Fraction(0)),
    )
    return _rates([(favored, rows)], [verified if parts else None], settings, family)[0]


def _own_ratio(reference: Bounds | None) -> Bounds | None:
    return Bounds.exactly(1) if reference and reference.lower else None


def _compare(
    view: View,
    kinds: Sequence[Sequence[Rate]],
    left_out: Sequence[str | None],
    reference: Rate | None,
    settings: Settings,
) -> _ByMetric:
    """Each group against the best one. `kinds` holds selection, true and false positive rates."""
    selection, *odds = (
        [None if out else rate.figure[view] for rate, out in zip(rates, left_out, strict=True)]
        for rates in kinds
        if rates
    )
    ratios = metrics.ratios_to_best(selection)
    if settings.reference:
        base = reference.figure[view] if reference else None
        ratios = [metrics.ratio(rate, base) for rate in selection]
    compared = {
        Metric.DISPARATE_IMPACT: ratios,
        Metric.STATISTICAL_PARITY: metrics.shortfalls(selection),
    }
    if odds:
        gaps = zip(*map(metrics.shortfalls, odds), strict=True)
        compared[Metric.EQUALIZED_ODDS] = [metrics.greatest(pair) for pair in gaps]
    return compared


def _worst(metric: Metric, results: Sequence[GroupResult]) -> Figure:
    pick = metrics.least if metric is Metric.DISPARATE_IMPACT else metrics.greatest
    return {view: pick([r.judgement.figures[metric][view] for r in results]) for view in View}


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
        verdict = decided(metric, View.INTERVAL)
        if settings.confidence is not None:
            if {verdict, proved[metric]} == {Verdict.CERTIFIED, Verdict.REFUTED}:
                verdict, contradicted = Verdict.UNKNOWN, True
            elif withheld and verdict is Verdict.CERTIFIED:
                verdict = Verdict.UNKNOWN
        verdicts[metric] = verdict
    return Judgement(figures, verdicts, Verdict.of_all(proved.values()), contradicted)
