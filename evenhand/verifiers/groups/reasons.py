"""Why a verdict on groups is unknown, and what would decide it."""

from collections.abc import Sequence

from evenhand.ir.groups import group_name
from evenhand.ir.verdict import Verdict
from evenhand.verifiers.groups.results import GroupResult, Metric, Result, Settings, View

_MOST_NAMED = 6


def why_unknown(result: Result, settings: Settings, training_sign: str | None) -> str:
    """`training_sign` is given if nothing else stands in the way of a certificate."""
    counted = [each for each in result.groups if not each.left_out]
    if settings.is_declared:
        figures = result.overall.figures
        if any(figures[metric][View.VERIFIED] is None for metric in settings.limits):
            return "A required figure may be undefined, because it divides by what may be 0."
        return "The proved bounds straddle the requirement. A smaller max_width may decide it."
    if any(each.group.is_remainder for each in result.groups):
        return (
            "Most groups have too few rows to be judged on them, so only the proof speaks for "
            "those. Name fewer protected columns, or set a minimum group size."
        )
    if len(counted) < 2:
        return (
            f"Fewer than two groups have {settings.min_group_size:,} rows, so there is nothing to "
            "compare. Add rows, or lower the minimum group size."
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
    lacking = [each for each in counted if not each.has_odds]
    if lacking and result.overall.verdicts.get(Metric.EQUALIZED_ODDS) is Verdict.UNKNOWN:
        return (
            f"An error rate is undefined for {_names(lacking)}, where the rows do not have both "
            "a favorable and an unfavorable label. Add such rows, or set a minimum group size."
        )
    undecided = [each for each in counted if each.judgement.verdict is Verdict.UNKNOWN]
    more = "More rows"
    if result.rows_needed:
        rounded = float(f"{result.rows_needed:.2g}")
        more = f"If these rates and shares held, about {rounded:,.0f} rows in all"
    return (
        f"There are too few rows to tell for {_names(undecided)}. {more} would decide it, and a "
        "minimum group size might. If these rows are everyone of interest, judge them as a census."
    )


def _undefined_ratio(result: Result, settings: Settings) -> str | None:
    if not settings.reference:
        anyone = any(each.rate.favored for each in result.groups if not each.left_out)
        return None if anyone else "nobody got the favorable decision"
    name = group_name(settings.reference)
    if result.reference is None:
        return f"the reference group ({name}) is empty or left out"
    if not result.reference.favored:
        return f"nobody in the reference group ({name}) got the favorable decision"
    if result.reference.rows == sum(each.rate.rows for each in result.groups if not each.left_out):
        return f"every group belongs to the reference ({name})"
    return None


def _names(results: Sequence[GroupResult]) -> str:
    smallest = sorted(results, key=lambda each: each.rate.rows)[:_MOST_NAMED]
    named = [f"{group_name(each.group.values)} ({each.rate.rows:,} rows)" for each in smallest]
    more = [f"{len(results) - len(smallest):,} more groups"] * (len(results) > len(smallest))
    return "; ".join(named + more)
