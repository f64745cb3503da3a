"""What a finding and its assumptions say about strata, clusters, top shares and amounts."""

from collections.abc import Iterator

from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric
from evenhand.ir.verdict import Verdict
from evenhand.verifiers.groups.cuts import TopShare
from evenhand.verifiers.groups.reasons import first_few
from evenhand.verifiers.groups.results import Result, Settings, StratumResult, View


def design_finding(result: Result, settings: Settings, top: TopShare | None) -> Iterator[str]:
    if result.strata:
        yield from _strata(result, settings)
    if top and top.tied:
        yield (
            f"{top.tied:,} rows tie at the cut. All of them count as favorable, which makes "
            f"{top.favored:,} in all."
        )
    if settings.clusters and settings.confidence is not None:
        yield (
            f"The rows count as {settings.clusters.count:,} independent clusters, by "
            f"{settings.clusters.column}."
        )


def design_assumptions(result: Result, settings: Settings) -> Iterator[str]:
    is_sample = settings.confidence is not None
    if result.strata:
        yield (
            "The metrics use rates standardized to the table's mix of those strata that hold every "
            "group. Comparing within strata hides any unfairness in who ends up in which."
        )
    if settings.has_chosen_cut and is_sample:
        yield "The rows chose the cut-off, and the ranges cover wherever the population's may lie."
    if settings.clusters and is_sample:
        yield (
            f"Rows that share a value of {settings.clusters.column!r} may depend on each other in "
            "any way. Only the clusters are taken as independent, and their sizes as given."
        )
    if Metric.MEAN_DIFFERENCE in result.overall.figures:
        yield (
            "Statistical parity is the widest gap in rates over every cut-off. min_ratio does not "
            "apply, and the groups' rates are those at the cut-off with that gap."
        )
    if settings.amount_range and is_sample:
        low, high = settings.amount_range
        yield f"Nobody's amount, in the rows or beyond them, is below {low:g} or above {high:g}."


def _strata(result: Result, settings: Settings) -> Iterator[str]:
    columns, count = " and ".join(map(str, settings.within)), len(result.strata)
    yield f"Groups are compared within {columns}, and these figures are standardized to its mix."
    if settings.is_pooled:
        yield (
            f"The {count:,} strata are pooled: only the standardized figures are judged, in which "
            "opposite gaps can cancel."
        )
    elif result.overall.verdict is Verdict.CERTIFIED:
        yield f"Every stratum meets the requirements, of {count:,}."
    if refuted := [
        each for each in result.strata if each.result.overall.verdict is Verdict.REFUTED
    ]:
        named = [_with_figure(each, settings) for each in sorted(refuted, key=lambda s: -s.rows)]
        yield f"Refuted in {len(refuted):,} of {count:,} strata: {first_few(named)}."
    if lacking := [each for each in result.strata if each.lacking]:
        named = [
            f"{group_name(each.values)} (no {group_name(each.lacking[0].values)})"
            for each in lacking
        ]
        yield (
            f"A group is lacking in {len(lacking):,} of {count:,} strata, whose "
            f"{sum(each.rows for each in lacking):,} rows are not in the standardized figures: "
            f"{first_few(named)}."
        )


def _with_figure(stratum: StratumResult, settings: Settings) -> str:
    overall = stratum.result.overall
    metric = next(each for each in settings.limits if overall.verdicts[each] is Verdict.REFUTED)
    bounds = overall.figures[metric][View.OBSERVED]
    figure = f" ({metric.words.lower()} {float(bounds.lower):.3g})" if bounds else ""
    return group_name(stratum.values) + figure
