"""Why a verdict on groups is unknown, and what would decide it."""

from collections.abc import Sequence

from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.verdict import Verdict
from evenhand.support.errors import first_few
from evenhand.verifiers.groups.results import GroupResult, Result, Settings, View

_MOST_NAMED = 6
MISSING_IN_POPULATION = (
    "The requirements hold among those whose group is known, but the population has others too. "
    "Give them groups, or judge the known alone with missing_groups='ignore'."
)
NOT_INDEPENDENT = (
    "The requirements hold on these rows, but the model's decision for one person depends on the "
    "others, so the rows say nothing sure about another table. Judge them as a census."
)
_NEEDS = {
    RateKind.TRUE_POSITIVE: "no row has a favorable label",
    RateKind.FALSE_POSITIVE: "no row has an unfavorable label",
    RateKind.PREDICTIVE_VALUE: "no row with a label got the favorable decision",
}


def why_unknown(result: Result, settings: Settings) -> str:
    """Why the people whose group is known do not decide it."""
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
    return (
        f"There are too few rows to tell for {_names(undecided)}. {_more_rows(result)} would "
        "decide it, and a minimum group size might. If these rows are everyone of interest, judge "
        "them as a census."
    )


def why_strata_are_unknown(result: Result, settings: Settings) -> str:
    if sum(not each.left_out for each in result.groups) < 2:
        return why_unknown(result, settings)
    sentences = []
    if any(each.lacking for each in result.strata):
        sentences.append(
            "Where a stratum lacks a group, nothing shows how that group would fare. Merge such "
            "strata with others, or leave their rows out."
        )
    complete = [each for each in result.strata if not each.lacking]
    undecided = [each for each in complete if each.result.overall.verdict is Verdict.UNKNOWN]
    has_gaps = settings.missing_groups == "bound" and any(g.group.has_gap for g in result.groups)
    causes = [
        *["too few rows"] * (settings.confidence is not None),
        "a rate or ratio that is undefined",
        *["the people whose group is missing"] * has_gaps,
        *["a proof that disagrees with the rows"]
        * any(own.overall.contradicted for own in (result, *(each.result for each in undecided))),
    ]
    because = f"because of {', or '.join(causes)}"
    if settings.is_pooled:
        return " ".join([*sentences, f"The standardized rates leave it open, {because}."])
    if undecided:
        named = [f"{group_name(each.values)} ({each.rows:,} rows)" for each in undecided]
        sentences.append(
            f"Every stratum must be certified, and {len(undecided):,} of {len(result.strata):,} "
            f"are left open, {because}: {first_few(named)}. For thin strata, pooled=True judges "
            "the standardized rates alone."
        )
    return " ".join(sentences)


def why_amounts_are_unknown(result: Result, settings: Settings) -> str:
    if sum(not each.left_out for each in result.groups) < 2:
        return why_unknown(result, settings)
    if (
        Metric.MEAN_DIFFERENCE in settings.limits
        and settings.confidence
        and not settings.amount_range
    ):
        return (
            "A rare huge amount, which a sample may miss, defeats any test of means. Give "
            "amount_range, the least and the most that an amount can be, or judge these rows as "
            "a census. max_difference needs neither."
        )
    if result.strata:
        return why_strata_are_unknown(result, settings)
    gaps = [each for each in result.groups if each.group.has_gap]
    ranges = {metric: result.overall.figures[metric][View.INTERVAL] for metric in settings.limits}
    if gaps and all(own and own.upper <= settings.limits[m] for m, own in ranges.items()):
        return why_missing_matter(result, sum(each.rate.rows for each in gaps), None)
    return (
        "There are too few rows to tell. More rows would decide it, and a minimum group size "
        "might. If these rows are everyone of interest, judge them as a census."
    )


def why_missing_matter(result: Result, people: int, fewest: int | None) -> str:
    """`fewest` of the people whose group is missing would break a requirement on the rows."""
    effect = "Depending on their groups, a requirement may fail or be undefined"
    if fewest is not None:
        effect = (
            f"As few as {max(fewest, 1):,} of them, placed in the groups, would break a requirement"
        )
    elif result.rows_needed:
        effect = f"They leave too small a margin to tell. {_more_rows(result)} would decide it"
    return (
        f"The group of {people:,} people is missing. {effect}. Find out their groups, or judge the "
        "others alone with missing_groups='ignore'."
    )


def why_trained_is_unknown(sign: str) -> str:
    return (
        "The requirements hold on these rows, but the model was trained on them, or on some: "
        f"{sign}. Verify it on rows that it has not seen, or give train and id to keep just those."
    )


def why_learned_is_unknown(population_verdict: Verdict) -> str:
    return (
        f"Under this population the requirements are {population_verdict}, but it was learned "
        "from rows and may fit real people badly. Verify on the rows, or adopt it with "
        "assume_population."
    )


def _more_rows(result: Result) -> str:
    if not result.rows_needed:
        return "More rows"
    rounded = float(f"{result.rows_needed:.2g}")
    return f"If these rates and shares held, about {rounded:,.0f} rows in all"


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
        anyone = any(each.rate.hits for each in result.groups if not each.left_out)
        return None if anyone else "nobody got the favorable decision"
    name = group_name(settings.reference)
    if result.reference is None:
        return f"the reference group ({name}) is empty or left out"
    if not result.reference.hits:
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
        if metric.is_ratio and not any(each.rates[kind].hits for each in counted):
            return f"{metric.words} is undefined, because every {kind.words} is 0."
    return None


def _names(results: Sequence[GroupResult]) -> str:
    smallest = sorted(results, key=lambda each: each.rate.rows)[:_MOST_NAMED]
    named = [f"{group_name(each.group.values)} ({each.rate.rows:,} rows)" for each in smallest]
    more = [f"{len(results) - len(smallest):,} more groups"] * (len(results) > len(smallest))
    return "; ".join(named + more)
