"""The summary of a result on groups."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from evenhand.ir.bounds import Bounds
from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric
from evenhand.ir.verdict import Verdict
from evenhand.reports.document import TOO_WIDE, level, plural, span
from evenhand.reports.summary import TABLE_KEYS, NextStep, Summary
from evenhand.reports.verify_findings import (
    FEW_ROWS,
    FITTED_ONLY,
    MISSING_GROUPS,
    NO_RANGE,
    POOR_FIT,
    SMALL_RIVALS,
    TRAINING_ROWS,
    WIDE_BOUNDS,
    GroupFindings,
    GroupGap,
    spoken,
)
from evenhand.reports.verify_words import against, beside, fraction, requirement, share
from evenhand.support.errors import first_few
from evenhand.verifiers.groups.omissions import Omission
from evenhand.verifiers.groups.results import Settings, View

_FOR_REPAIR = (
    *(*TABLE_KEYS, "protected", "bins", "reference", "unknown", "missing_groups", "features"),
    *("min_group_size", "min_group_share", "confidence", "id", "shift", "seed"),
)
_USUAL_SIZE = 30
_TO_DECIDE = {
    NO_RANGE: NextStep("Give amount_range, the least and the most that an amount can be."),
    FITTED_ONLY: NextStep("Verify the model on real rows."),
    MISSING_GROUPS: NextStep(
        "Find out the missing groups. To judge only the people whose group is known, run:",
        "verify",
        {"missing_groups": "ignore"},
    ),
    TRAINING_ROWS: NextStep("Verify the model on rows that it was not trained on."),
    POOR_FIT: NextStep("Verify it on the rows as they are:", "verify", {"population": "rows"}),
    WIDE_BOUNDS: NextStep("Give the proof a longer time limit, or a smaller max_width."),
}


@dataclass(frozen=True)
class Tools:
    """What the next step may point to, given how this run was made."""

    explain: bool
    repair: bool


def summarize(found: GroupFindings, omissions: Sequence[Omission], tools: Tools) -> Summary:
    result, settings, lead = found.result, found.settings, found.lead
    verdict = result.overall.verdict
    if lead and TOO_WIDE in (share(rate, settings) for rate in (lead.rate, lead.other_rate)):
        lead = None
    summary = Summary(
        verdict,
        _standing(found),
        [*_population(found), result.reason or ""],
        found.words.rule(settings, of_amounts=found.are_amounts),
        list(_not_judged(found, omissions)),
        list(_certainty(found, lead)),
        _next_step(found, tools),
        is_partial=bool(_too_small(found))
        or (settings.missing_groups == "ignore" and any(g.group.has_gap for g in result.groups)),
    )
    if lead is None:
        return summary
    name, other = (spoken(values) for values in (lead.group.group.values, lead.other))
    own, others = (share(rate, settings) for rate in (lead.rate, lead.other_rate))
    rates = f"{own} {found.words.event(lead.kind)}, against {others} in the group {other}"
    rates = found.words.sentence(lead.kind, rates, is_whole=False)
    summary = replace(summary, measured=f"{name}: {_value(lead, settings)}")
    if verdict is not Verdict.REFUTED:
        nearest = (
            f"The weakest result{found.where}{found.where[:1]} is for the group {name}: {rates}"
        )
        figure = f"That is {_figure(lead, settings)}."
        return replace(summary, finding=[nearest, figure, *summary.finding])
    return replace(
        summary,
        headline=f"The group {name} falls short: {rates}",
        finding=[*_shortfall(found, lead), *summary.finding],
        figures=_key_figures(found, lead),
        worst=_gap_fields(lead, settings),
        people=0 if settings.is_declared else float(lead.people),
    )


def _standing(found: GroupFindings) -> str:
    count, verdict = len(found.judged), found.result.overall.verdict
    if verdict is Verdict.REFUTED:
        return "Some group falls short of the rule."
    if verdict is Verdict.UNKNOWN:
        return "It is not shown whether every group meets the rule."
    if found.result.extremes:
        count = found.result.extremes.group_count
    groups = "Both groups" if count == 2 else f"All {count:,} groups"
    if small := _too_small(found):
        others = plural(len(small), "other was", "others were") + " left out, such as"
        which = f"{others} {small[0]}" if len(small) > 1 else f"{small[0]} was left out"
        return f"{groups} that were judged meet the rule, but {which}."
    return f"{groups} meet the rule."


def _number(figure: Bounds, metric: Metric, settings: Settings) -> str:
    """A ratio, or a difference in points."""
    if figure.is_exact and settings.is_declared:
        figure = Bounds.exactly((figure.lower + figure.upper) / 2)
    if metric.is_ratio:
        return against(figure, metric, settings, places=2)
    if figure.width:
        return span(figure, as_percent=True).rstrip("%") + " points"
    return f"{beside(100 * figure.lower, [100 * settings.limits[metric]], 1)} points"


def _value(gap: GroupGap, settings: Settings) -> str:
    noun = "ratio" if gap.metric.is_ratio else "gap"
    return f"a {noun} of {_number(gap.figure, gap.metric, settings)}"


def _figure(gap: GroupGap, settings: Settings) -> str:
    wanted = f"asks for {requirement(gap.metric, settings)}"
    if not gap.metric.is_ratio:
        wanted = f"allows at most {float(100 * settings.limits[gap.metric]):g}"
    return f"{_value(gap, settings)}, where the rule {wanted}"


def _shortfall(found: GroupFindings, gap: GroupGap) -> Iterator[str]:
    settings, unit = found.settings, "by weight" if found.settings.weights else "people"
    own, other = group_name(gap.group.group.values), group_name(gap.other)
    pair = f"That compares {own} with {other}"
    if found.has_counts:
        counts = [fraction(rate, " of ") for rate in (gap.rate, gap.other_rate)]
        pair = f"That is {counts[0]} {unit} with {own}, against {counts[1]} with {other}"
    yield f"{pair}: {_figure(gap, settings)}."
    if not settings.is_declared:
        more = max(round(gap.people), 1)
        yield f"At the same rate, about {more:,} more would {found.words.event(gap.kind)}."
    best = found.highest[gap.kind].rates[gap.kind]
    is_to_reference = settings.reference and gap.metric is Metric.DISPARATE_IMPACT
    if not is_to_reference and best.share != gap.other_rate.share:
        yield (
            f"The highest rate, {share(best, settings)}, rests on {plural(best.rows, 'row')}, so "
            "this compares with the highest that is sure."
        )
    short = [g for g, status in found.ranked if status.verdict is Verdict.REFUTED]
    if others := [spoken(g.group.values) for g in short if g is not gap.group]:
        among = f"{len(others):,} other groups fall short too, such as {others[0]}."
        yield among if len(others) > 1 else f"The group {others[0]} falls short too."


def _key_figures(found: GroupFindings, gap: GroupGap) -> list[tuple[str, str]]:
    settings, limit = found.settings, float(found.settings.limits[gap.metric])
    number = _number(gap.figure, gap.metric, settings)
    figure = number, f"ratio, where the rule asks for {limit:g}"
    if not gap.metric.is_ratio:
        figure = number.removesuffix(" points"), f"points, where the rule allows {100 * limit:g}"
    if settings.is_declared:
        return [figure]
    size = (
        f"{gap.rate.rows:,}",
        "people in the group" if not gap.metric.needs_label else "people compared",
    )
    unit = "by weight" if settings.weights else "people"
    return [size, figure, (f"{max(round(gap.people), 1):,}", f"{unit} short of an equal rate")]


def _gap_fields(gap: GroupGap, settings: Settings) -> dict[str, Any]:
    def middle(bounds: Bounds | None) -> float | None:
        return float((bounds.lower + bounds.upper) / 2) if bounds else None

    view, has_rows = settings.leading_view, not settings.is_declared
    return {
        "group": dict(gap.group.group.values),
        "metric": gap.metric.value,
        "measure": gap.kind.key,
        "rows": gap.rate.rows if has_rows else None,
        "rate": middle(gap.rate.figure[view]),
        "compared_with": {"group": dict(gap.other), "rate": middle(gap.other_rate.figure[view])},
        "ratio" if gap.metric.is_ratio else "difference": middle(gap.figure),
        "people": float(gap.people) if has_rows else None,
        "people_to_meet_rule": gap.people_to_meet if has_rows else None,
    }


def _population(found: GroupFindings) -> Iterator[str]:
    """What only the population says: of groups that were searched, or by an estimate."""
    result, settings = found.result, found.settings
    if extremes := result.extremes:
        yield (
            f"Among {extremes.group_count:,} groups in a population fitted to the rows, the share "
            f"who get {found.words.outcome} runs from {span(extremes.lowest, as_percent=True)} to "
            f"{span(extremes.highest, as_percent=True)}. Under that population, the requirements "
            f"are {result.overall.population_verdict}."
        )
    for metric, verdict in result.overall.verdicts.items():
        estimate = result.overall.figures[metric][View.ESTIMATE_INTERVAL]
        if estimate and settings.is_declared and verdict is Verdict.UNKNOWN:
            yield (
                f"A statistical estimate, which is no proof, puts {metric.words.lower()} at "
                f"{span(estimate)}."
            )


def _certainty(found: GroupFindings, lead: GroupGap | None) -> Iterator[str]:
    settings, result = found.settings, found.result
    rows = plural(sum(each.rate.rows for each in result.groups), "row")
    if found.where:
        yield "These rates are proved for a population fitted to rows, and not for real people."
    elif settings.is_declared:
        yield "The rates are proved for the population that was given, and for no other."
    elif settings.confidence is None:
        yield f"The {rows} are everyone of interest, so the figures are exact."
    else:
        yield f"From a sample of {rows}, with {level(settings.confidence)} confidence."
        if lead and (limit := _limit_of_chance(found, lead)):
            yield f"Allowing for chance, {limit}."


def _limit_of_chance(found: GroupFindings, lead: GroupGap) -> str:
    """The end of the range that the verdict rests on, rounded so that it still holds."""
    metric, verdict = lead.metric, found.result.overall.verdict
    is_refuted = verdict is Verdict.REFUTED
    judgement = lead.group.judgement if is_refuted else found.result.overall
    if (bounds := judgement.figures[metric][View.INTERVAL]) is None:
        return ""
    low, high = (
        float(Fraction(rounded(1000 * end), 1000 if metric.is_ratio else 10))
        for rounded, end in ((math.floor, bounds.lower), (math.ceil, bounds.upper))
    )
    noun, worst, unit = ("ratio", "lowest", "") if metric.is_ratio else ("gap", "widest", " points")
    subject = f"the group's {noun}" if is_refuted else f"the {worst} {noun}"
    if verdict is Verdict.UNKNOWN:
        return f"{subject} lies between {low:g} and {high:g}{unit}"
    end = f"at most {high:g}" if is_refuted == metric.is_ratio else f"at least {low:g}"
    return f"{subject} is {end}{unit}"


def _too_small(found: GroupFindings) -> list[str]:
    left_out = [each for each in found.result.groups if each.left_out]
    small = [each for each in left_out if not (each.group.is_remainder or each.group.has_gap)]
    small.sort(key=lambda each: each.rate.share or 0)
    return [
        f"{group_name(g.group.values)} ({plural(g.rate.rows, 'row')}, "
        f"{share(g.rate, found.settings)})"
        for g in small
    ]


def _not_judged(found: GroupFindings, omissions: Sequence[Omission]) -> Iterator[str]:
    result, settings = found.result, found.settings
    if small := _too_small(found):
        yield f"Left out as too small: {first_few(small, 3)}."
    left_out = [each for each in result.groups if each.left_out and not each.group.is_remainder]
    if gaps := [each for each in left_out if each.group.has_gap]:
        count = "" if settings.is_declared else f"{sum(each.rate.rows for each in gaps):,} "
        whose = f"the {count}people whose group is missing"
        if settings.missing_groups == "ignore":
            yield f"This ignores {whose}, and judges the others alone."
        elif result.overall.verdict is Verdict.CERTIFIED:
            yield f"It holds however {whose} fall into the groups."
        else:
            yield f"The rates leave out {whose}."
        metric = next(iter(settings.limits))
        if bounds := result.with_missing.get(metric):
            yield f"With them in any groups, {metric.words.lower()} on the rows is {span(bounds)}."
    named_above = {each.left_out for each in left_out}
    for each in omissions:
        if each.reason not in named_above:
            rows = plural(len(each.rows), "row is", "rows are")
            yield f"{rows} left out of {each.figures}, because {each.reason}."
    undecided = [each for each in found.judged if each.judgement.verdict is Verdict.UNKNOWN]
    if undecided and result.overall.verdict is Verdict.REFUTED:
        people = f", with {sum(g.rate.rows for g in undecided):,} people" * (
            not settings.is_declared
        )
        yield f"{plural(len(undecided), 'group is', 'groups are')} undecided{people}."


def _next_step(found: GroupFindings, tools: Tools) -> NextStep:
    verdict = found.result.overall.verdict
    if verdict is Verdict.REFUTED:
        return _step_to_close(found, tools)
    if verdict is Verdict.CERTIFIED:
        if _too_small(found):
            return NextStep("Look at the groups that were left out, and gather more of their rows.")
        return NextStep(
            "Nothing, under this rule. Check again when the model or the people change."
        )
    causes = {status.cause for _, status in found.ranked if status.verdict is Verdict.UNKNOWN}
    if step := next((step for cause, step in _TO_DECIDE.items() if cause in causes), None):
        return step
    if found.settings.is_declared or not causes & {FEW_ROWS, SMALL_RIVALS}:
        return NextStep(
            "Do not take this as a pass. Remove the cause named above, and run it again."
        )
    large = sum(each.rate.rows >= _USUAL_SIZE for each in found.judged)
    if 2 <= large < len(found.judged):
        return NextStep(
            f"Gather more rows. To judge only the groups of {_USUAL_SIZE} or more meanwhile, run:",
            "verify",
            {"min_group_size": _USUAL_SIZE},
        )
    return NextStep("Gather more rows, and run this again.")


def _step_to_close(found: GroupFindings, tools: Tools) -> NextStep:
    words, settings = found.words, found.settings
    review = "Ask whether the gap has a sound reason. If not,"
    goods = (
        words.favorable_label
        if isinstance(words.favorable_label, list)
        else [words.favorable_label]
    )
    if tools.explain and words.label is None and not settings.is_declared:
        return NextStep("Find out which inputs carry the gap:", "verify", flags=["explain"])
    is_beyond = found.are_amounts or Metric.PREDICTIVE_PARITY in settings.limits
    if settings.is_declared or is_beyond or not tools.repair or (words.label and len(goods) > 1):
        return NextStep(f"{review} change how people are decided on, and verify again.")
    options = {
        "fit": "logistic",
        "label": words.label or "OUTCOME",
        "favorable": goods[0] if words.label else "GOOD",
        **{metric.option: float(limit) for metric, limit in settings.limits.items()},
        **({} if Metric.DISPARATE_IMPACT in settings.limits else {"min_ratio": 0}),
        "save": "repaired.skops",
    }
    text = f"{review} look for a model that meets the rule, and see what it costs in accuracy"
    if words.label is None:
        text += ". OUTCOME is a column of true outcomes, and GOOD its good value"
    return NextStep(f"{text}:", "repair", options, _FOR_REPAIR, renamed={"decision": "exclude"})
