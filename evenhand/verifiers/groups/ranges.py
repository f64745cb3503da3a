"""The confidence ranges of the metrics, from the groups' rows."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from evenhand.ir.metrics import Metric, RateKind
from evenhand.stats.comparisons import Comparison, Ranges, compare_strata
from evenhand.stats.shares import Shares
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.counting import no_rate
from evenhand.verifiers.groups.results import GroupRates, Rate, Settings, Tally


def metric_ranges(
    names: Sequence[Metric],
    groups: Sequence[GroupRates],
    reference: Rate | None,
    settings: Settings,
    confidence: float,
) -> dict[Metric, Ranges]:
    """The required metrics share the risk, and each of the others has its own."""
    return ranges_by_stratum(names, [[Tally(groups, reference)]], settings, confidence)[0]


def ranges_by_stratum(
    names: Sequence[Metric],
    strata: Sequence[Sequence[Tally]],
    settings: Settings,
    confidence: float,
    calls: int = 1,
) -> list[dict[Metric, Ranges]]:
    """As `compare_strata`. All strata have as many tallies, and all tallies the same groups."""
    tallies = [tally for stratum in strata for tally in stratum]
    groups, nobody = tallies[0].groups, no_rate(settings)
    # Groups that are not listed may have any rates, and two stand for them all.
    unlisted = [nobody] * 2 * any(each.group.is_remainder for each in groups)

    def has_reference(metric: Metric) -> bool:
        return bool(settings.reference) and metric is Metric.DISPARATE_IMPACT

    @cache
    def compared(metric: Metric) -> list[int]:
        return [
            at
            for at, each in enumerate(groups)
            if not each.left_out and not (each.is_control and has_reference(metric))
        ]

    def comparison(metric: Metric, kind: RateKind) -> Comparison:
        rates = []
        for tally in tallies:
            rates += [tally.groups[at].rates[kind] for at in compared(metric)] + unlisted
            rates += [tally.reference or nobody] * has_reference(metric)
        base = len(rates) // len(tallies) - 1 if has_reference(metric) else None
        lowest = highest = shares_of(rates)
        if any(rate.highest for rate in rates):
            highest = shares_of([rate.highest or rate for rate in rates])
        # A pair's test covers the cut-offs between two only if they leave its sizes as they are.
        sizes_move = settings.has_chosen_cut and (
            kind is RateKind.PREDICTIVE_VALUE or not np.array_equal(lowest.rows, highest.rows)
        )
        are_tied = sizes_move or bool(settings.clusters and settings.clusters.span_groups)
        limit = settings.limits.get(metric)
        return Comparison(lowest, highest, metric.is_ratio, limit, base, len(tallies), not are_tied)

    def joined(metric: Metric, kinds: Sequence[Ranges]) -> Ranges:
        by_group = zip(*(each.groups for each in kinds), strict=True)
        worst = kinds[0].groups if len(kinds) == 1 else map(metrics.greatest, by_group)
        own = dict(zip(compared(metric), worst, strict=False))
        whole = metrics.greatest([each.whole for each in kinds])
        return Ranges(whole, [own.get(at) for at in range(len(groups))])

    found: dict[Metric, list[Ranges]] = {}
    for family in (list(settings.limits), *([m] for m in names if m not in settings.limits)):
        asked = [comparison(metric, kind) for metric in family for kind in metric.rates]
        ranges = iter(compare_strata(asked, confidence, len(strata), calls))
        for metric in family:
            kinds = zip(*(next(ranges) for _ in metric.rates), strict=True)
            found[metric] = [joined(metric, own) for own in kinds]
    return [{name: found[name][at] for name in names} for at in range(len(strata))]


def shares_of(rates: Sequence[Rate]) -> Shares:
    if any(rate.weighed for rate in rates):
        return Shares.weighted([rate.as_weighed for rate in rates])
    return Shares.counted([rate.favored for rate in rates], [rate.rows for rate in rates])
