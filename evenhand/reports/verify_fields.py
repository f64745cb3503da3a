"""A result on groups, as JSON."""

from fractions import Fraction
from typing import Any

from evenhand.ir.bounds import Bounds
from evenhand.ir.metrics import Metric, RateKind
from evenhand.verifiers.groups.results import (
    Figure,
    GroupResult,
    Rate,
    Result,
    Settings,
    StratumResult,
    View,
)


def result_fields(result: Result, settings: Settings) -> dict[str, Any]:
    extremes, significance = result.extremes, result.significance
    most, least = (
        each and each.group.values for each in (result.most_favored, result.least_favored)
    )
    if extremes:
        most, least = extremes.most_favored, extremes.least_favored
    total = sum(each.rate.size for each in result.groups)
    base = result.base(settings)
    return {
        "rows": sum(each.rate.rows for each in result.groups),
        "groups": [_group_fields(each, total, result, settings) for each in result.groups],
        "metrics": _metric_fields(result, settings),
        "most_favored": most and dict(most),
        "least_favored": least and dict(least),
        "search": extremes
        and {
            "groups": extremes.group_count,
            "highest_rate": extremes.highest.to_list(),
            "lowest_rate": extremes.lowest.to_list(),
        },
        "reference": settings.reference and dict(settings.reference),
        "compared_with": base and {"group": dict(base[0]), **_rate_fields(base[1])},
        "significance": significance
        and {
            "test": "Fisher's exact, two-sided",
            "correction": "Bonferroni",
            "comparisons": significance.comparisons,
            "level": significance.level,
        },
        "bands": settings.bands and list(settings.bands.names),
        "missing_groups": settings.missing_groups,
        "weights": settings.weights and settings.weights.column,
        "cluster": settings.clusters
        and {"column": settings.clusters.column, "clusters": settings.clusters.count},
        "widest_cut": result.widest_cut,
        "amount_range": settings.amount_range and list(settings.amount_range),
        "within": list(settings.within),
        "pooled": settings.is_pooled,
        "strata": [_stratum_fields(each, settings) for each in result.strata],
    }


def _metric_fields(result: Result, settings: Settings) -> dict[str, Any]:
    return {
        metric.value: {
            **figure_fields(figure),
            "with_missing": _ends(result.with_missing.get(metric, figure[View.OBSERVED])),
            "direction": metric.direction,
            "limit": float(settings.limits[metric]) if metric in settings.limits else None,
            "verdict": (verdict := result.overall.verdicts.get(metric)) and verdict.value,
        }
        | (
            {"worst_stratum": figure_fields(result.in_worst_stratum(metric))}
            if result.strata
            else {}
        )
        for metric, figure in result.overall.figures.items()
    }


def _stratum_fields(stratum: StratumResult, settings: Settings) -> dict[str, Any]:
    result, total = stratum.result, sum(each.rate.size for each in stratum.result.groups)
    return {
        "stratum": dict(stratum.values),
        "rows": stratum.rows,
        "verdict": result.overall.verdict.value,
        "population_verdict": result.overall.population_verdict.value,
        "lacking": [dict(each.values) for each in stratum.lacking],
        "widest_cut": result.widest_cut,
        "groups": [_group_fields(g, total, result, settings) for g in result.groups if g.rate.rows],
        "metrics": _metric_fields(result, settings),
    }


def figure_fields(figure: Figure) -> dict[str, Any]:
    value, interval = figure[View.ESTIMATE], figure[View.ESTIMATE_INTERVAL]
    if value and interval and value.width > interval.width / 2:
        value = None  # It is mostly the proved bounds of rates that were not sampled.
    return {
        "observed": _middle(figure[View.OBSERVED]),
        "verified": _ends(figure[View.VERIFIED]),
        "interval": _ends(figure[View.INTERVAL]),
        "estimate": interval and {"value": _middle(value), "interval": _ends(interval)},
    }


def _group_fields(
    each: GroupResult, total: Fraction | int, result: Result, settings: Settings
) -> dict[str, Any]:
    ratio = each.judgement.figures[Metric.DISPARATE_IMPACT]
    test, p_value = result.significance, each.p_value
    fields = {
        "group": dict(each.group.values),
        **_rate_fields(each.rate),
        "share": float(each.rate.size / total) if total else None,
        "ratio": figure_fields(ratio),
        "below_min_ratio": each.is_below_min_ratio(settings),
        "p_value": p_value,
        "adjusted_p_value": test.adjusted(p_value) if test and p_value is not None else None,
        "significant": test.holds_for(p_value) if test and p_value is not None else None,
        "verdict": each.judgement.verdict.value,
        "population_verdict": each.judgement.population_verdict.value,
        "left_out": each.left_out,
    }
    if bands := settings.bands:
        fields["band"] = bands.holding(ratio[settings.leading_view])
        fields["possible_bands"] = list(bands.touched_by(ratio[settings.deciding_view]))
    if mixed := each.standardized:
        by_kind = {kind.key: figure_fields(rate.figure) for kind, rate in mixed.rates.items()}
        own = {"rows": mixed.rate.rows, **by_kind.pop(RateKind.SELECTION.key)}
        fields["standardized"] = own | by_kind | _mean_fields(mixed)
    fields |= _mean_fields(each)
    by_label = list(each.rates.items())[1:]
    return fields | {kind.key: _rate_fields(rate) for kind, rate in by_label}


def _mean_fields(each: GroupResult) -> dict[str, Any]:
    if (mean := each.mean) is None:
        return {}
    return {"mean": _middle(mean[View.OBSERVED]), "mean_interval": _ends(mean[View.INTERVAL])}


def _rate_fields(rate: Rate) -> dict[str, Any]:
    fields = {"rows": rate.rows, "favored": rate.favored, **figure_fields(rate.figure)}
    if rate.weighed:
        fields |= {"weight": float(rate.weighed.total), "favored_weight": float(rate.weighed.hits)}
    if fields["estimate"]:
        fields["estimate"]["draws"] = rate.draws
    return fields


def _middle(bounds: Bounds | None) -> float | None:
    return None if bounds is None else float((bounds.lower + bounds.upper) / 2)


def _ends(bounds: Bounds | None) -> list[float] | None:
    return None if bounds is None else bounds.to_list()
