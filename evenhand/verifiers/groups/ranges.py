"""The confidence ranges of the metrics, from the groups' rows."""

from collections.abc import Sequence

from evenhand.ir.metrics import Metric, RateKind
from evenhand.stats.comparisons import Comparison, Ranges, compare_groups
from evenhand.stats.shares import Shares
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.counting import no_rate
from evenhand.verifiers.groups.results import GroupRates, Rate, Settings


def metric_ranges(
    names: Sequence[Metric],
    groups: Sequence[GroupRates],
    reference: Rate | None,
    settings: Settings,
    confidence: float,
) -> dict[Metric, Ranges]:
    """The required metrics share the risk, and each of the others has its own."""
    # Groups that are not listed may have any rates, and two stand for them all.
    unlisted = [no_rate(settings)] * 2 * any(each.group.is_remainder for each in groups)

    def has_reference(metric: Metric) -> bool:
        return bool(settings.reference) and metric is Metric.DISPARATE_IMPACT

    def compared(metric: Metric) -> list[int]:
        return [
            at
            for at, each in enumerate(groups)
            if not each.left_out and not (each.is_control and has_reference(metric))
        ]

    def comparison(metric: Metric, kind: RateKind) -> Comparison:
        rates = [groups[at].rates[kind] for at in compared(metric)] + unlisted
        base = len(rates) if has_reference(metric) else None
        if has_reference(metric):
            rates.append(reference or no_rate(settings))
        lowest = highest = _shares(rates)
        if any(rate.highest for rate in rates):
            highest = _shares([rate.highest or rate for rate in rates])
        return Comparison(lowest, highest, metric.is_ratio, settings.limits.get(metric), base)

    def joined(metric: Metric, kinds: Sequence[Ranges]) -> Ranges:
        by_group = zip(*(each.groups for each in kinds), strict=True)
        worst = kinds[0].groups if len(kinds) == 1 else map(metrics.greatest, by_group)
        own = dict(zip(compared(metric), worst, strict=False))
        whole = metrics.greatest([each.whole for each in kinds])
        return Ranges(whole, [own.get(at) for at in range(len(groups))])

    found: dict[Metric, Ranges] = {}
    for family in (list(settings.limits), *([m] for m in names if m not in settings.limits)):
        asked = [comparison(metric, kind) for metric in family for kind in metric.rates]
        ranges = iter(compare_groups(asked, confidence))
        found |= {metric: joined(metric, [next(ranges) for _ in metric.rates]) for metric in family}
    return {name: found[name] for name in names}


def _shares(rates: Sequence[Rate]) -> Shares:
    if weighed := [rate.weighed for rate in rates if rate.weighed]:
        return Shares.weighted(weighed)
    return Shares.counted([rate.favored for rate in rates], [rate.rows for rate in rates])
