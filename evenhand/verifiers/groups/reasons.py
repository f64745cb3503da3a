"""Why a verdict on groups is unknown, and what would decide it."""

from collections.abc import Sequence

from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.verdict import Verdict
from evenhand.verifiers.groups.results import GroupResult, Rate, Result, Settings, View

_MOST_NAMED = 6
_NEEDS = {
    RateKind.TRUE_POSITIVE: "no row has a favorable label",
    RateKind.FALSE_POSITIVE: "no row has an unfavorable label",
    RateKind.PREDICTIVE_VALUE: "no row with a label got the favorable decision",
}


def why_unknown(result: Result, settings: Settings, training_sign: str | None) -> str:
    """`training_sign` is given if nothing else stands in the way of a certificate."""
    counted = [each for each in result.groups if not each.left_out]
    if settings.is_declared:
        return _why_unproved(result, settings)
    if any(each.group.is_remainder for each in result.groups):
        return (
            "Most groups have too few rows to be judged on them, so only the proof speaks for "
            "those. Name fewer protected columns, or set a minimum group size."
        )
    if len(counted) < 2:
        causes = dict.fromkeys(each.left_out for each in result.groups if each.left_out)
        return (
            "Fewer than two groups count, so there is nothing to compare. The others are left out "
            f"because {', or '.join(causes)}. Add rows, or lower the minimum group size or share."
        )
    if training_sign:
        return (
            f"The requirements hold on these rows, but the model was trained on them: "
            f"{training_sign}. Verify it on rows that it has not seen."
        )
    if result.overall.contradicted:
        return (
            "The rows and the proof disagree, so the population does not fit these rows well. "
            "Use the population 'rows' or 'network'."
        )
    if Metric.DISPARATE_IMPACT in settings.limits and (cause := _undefined_ratio(result, settings)):
        return f"Disparate impact is undefined, because {cause}."
    for metric, verdict in result.overall.verdicts.items():
        if verdict is Verdict.UNKNOWN and (cause := _undefined_by_label(metric, counted)):
            return cause
    undecided = [each for each in counted if each.judgement.verdict is Verdict.UNKNOWN]
    more = "More rows"
    if result.rows_needed:
        rounded = float(f"{result.rows_needed:.2g}")
        more = f"If these rates and shares held, about {rounded:,.0f} rows in all"
    return (
        f"There are too few rows to tell for {_names(undecided)}. {more} would decide it, and a "
        "minimum group size might. If these rows are everyone of interest, judge them as a census."
    )


def _why_unproved(result: Result, settings: Settings) -> str:
    figures = [result.overall.figures[metric] for metric in settings.limits]
    counted = [each for each in result.groups if not each.left_out]
    advice = "A smaller max_width or a longer time limit may decide it."
    if any(figure[View.ESTIMATE_INTERVAL] for figure in figures):
        return f"The proved bounds are too wide. {advice}"
    if any(figure[View.VERIFIED] is None for figure in figures) or any(
        each.lacks(metric, View.VERIFIED) for each in counted for metric in settings.limits
    ):
        return "A required figure may be undefined, because it divides by what may be 0."
    return f"The proved bounds straddle the requirement. {advice}"


def _undefined_ratio(result: Result, settings: Settings) -> str | None:
    if not settings.reference:
        anyone = any(_has_favored(each.rate) for each in result.groups if not each.left_out)
        return None if anyone else "nobody got the favorable decision"
    name = group_name(settings.reference)
    if result.reference is None:
        return f"the reference group ({name}) is empty or left out"
    if not _has_favored(result.reference):
        return f"nobody in the reference group ({name}) got the favorable decision"
    if result.reference.rows == sum(each.rate.rows for each in result.groups if not each.left_out):
        return f"every group belongs to the reference ({name})"
    return None


def _undefined_by_label(metric: Metric, counted: Sequence[GroupResult]) -> str | None:
    for kind in filter(_NEEDS.get, metric.rates):
        if lacking := [each for each in counted if not each.rates[kind].size]:
            return (
                f"The {kind.words} is undefined for {_names(lacking)}, where {_NEEDS[kind]}. "
                "Add such rows, or set a minimum group size."
            )
        if metric.is_ratio and not any(_has_favored(each.rates[kind]) for each in counted):
            return f"{metric.words} is undefined, because every {kind.words} is 0."
    return None


def _has_favored(rate: Rate) -> bool:
    return bool(rate.weighed.hits if rate.weighed else rate.favored)


def _names(results: Sequence[GroupResult]) -> str:
    smallest = sorted(results, key=lambda each: each.rate.rows)[:_MOST_NAMED]
    named = [f"{group_name(each.group.values)} ({each.rate.rows:,} rows)" for each in smallest]
    more = [f"{len(results) - len(smallest):,} more groups"] * (len(results) > len(smallest))
    return "; ".join(named + more)
