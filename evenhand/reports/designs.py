"""What a summary and the assumptions say about strata, clusters, top shares and amounts."""

from collections.abc import Iterator

from evenhand.ir.metrics import Metric
from evenhand.verifiers.groups.cuts import TopShare
from evenhand.verifiers.groups.results import Result, Settings


def design_cautions(settings: Settings, top: TopShare | None) -> Iterator[str]:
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
