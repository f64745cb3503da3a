"""A result on groups in a few sentences, and its figures as text."""

from collections.abc import Sequence
from fractions import Fraction

from evenhand.ir.bounds import Bounds
from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Verdict
from evenhand.reports.document import span
from evenhand.verifiers.groups.omissions import Omission
from evenhand.verifiers.groups.results import (
    Rate,
    Result,
    Settings,
    View,
)

_MOST_NAMED = 4


def summary(result: Result, settings: Settings, favorable: Value) -> str:
    sentences = []
    if (least := result.least_favored) and (most := result.most_favored):
        low, high = (share(each.rate, settings) for each in (least, most))
        sentences.append(
            f"The decision {favorable!r} goes to {low} of the least favored group "
            f"({group_name(least.group.values)}) and to {high} of the most favored "
            f"({group_name(most.group.values)})."
        )
    if extremes := result.extremes:
        sentences.append(
            f"Among {extremes.group_count:,} groups, the proved rate of {favorable!r} runs from "
            f"{span(extremes.lowest, as_percent=True)} to "
            f"{span(extremes.highest, as_percent=True)}. "
            f"Under the population, the requirements are {result.overall.population_verdict}."
        )
    for metric, verdict in result.overall.verdicts.items():
        if observed := result.overall.figures[metric][settings.leading_view]:
            relation = {Verdict.CERTIFIED: "which meets", Verdict.REFUTED: "which breaks"}
            sentences.append(
                f"{metric.words} is {against(observed, metric, settings)}, "
                f"{relation.get(verdict, 'against')} the requirement of "
                f"{requirement(metric, settings)}."
            )
        estimate = result.overall.figures[metric][View.ESTIMATE_INTERVAL]
        if estimate and settings.is_declared and verdict is Verdict.UNKNOWN:
            sentences.append(
                f"A statistical estimate, which is no proof, puts {metric.words.lower()} at "
                f"{span(estimate)}."
            )
    return " ".join([*sentences, *_refuted_groups(result, settings), result.reason or ""]).strip()


def who_is_left_out(result: Result, settings: Settings, omissions: Sequence[Omission]) -> list[str]:
    """Sentences that name the groups and count the rows that the verdict does not judge."""
    lines = []
    left_out = [each for each in result.groups if each.left_out and not each.group.is_remainder]
    if small := [each for each in left_out if not each.group.has_gap]:
        largest = sorted(small, key=lambda each: -each.rate.rows)[:_MOST_NAMED]
        named = [
            f"{group_name(g.group.values)} ({g.rate.rows:,} rows, {share(g.rate, settings)})"
            for g in largest
        ]
        more = [f"{len(small) - len(largest):,} more"] * (len(small) > len(largest))
        lines.append(f"Left out as too small: {'; '.join(named + more)}.")
    if gaps := [each for each in left_out if each.group.has_gap]:
        count = "" if settings.is_declared else f"{sum(each.rate.rows for each in gaps):,} "
        whose = f"the {count}people whose group is missing"
        if settings.missing_groups == "ignore":
            lines.append(f"This ignores {whose}, and judges the others alone.")
        elif result.overall.verdict is Verdict.CERTIFIED:
            lines.append(f"It holds however {whose} fall into the groups.")
        else:
            lines.append(f"The rates leave out {whose}.")
    named_above = {each.left_out for each in left_out}
    return lines + [
        f"{len(each.rows):,} rows are left out of {each.figures}, because {each.reason}."
        for each in omissions
        if each.reason not in named_above
    ]


def _refuted_groups(result: Result, settings: Settings) -> list[str]:
    """The least favored group may be too small to judge, and then others refute."""
    refuted = [each for each in result.groups if each.judgement.verdict is Verdict.REFUTED]
    if not refuted or (len(refuted) == 1 and refuted[0] is result.least_favored):
        return []
    largest = sorted(refuted, key=lambda each: -each.rate.rows)[:_MOST_NAMED]
    named = [f"{group_name(g.group.values)} ({share(g.rate, settings)})" for g in largest]
    more = [f"{len(refuted) - len(largest):,} more"] * (len(refuted) > len(largest))
    return [f"The refutation rests on {'; '.join(named + more)}."]


def against(bounds: Bounds | None, metric: Metric, settings: Settings) -> str:
    """With as many places as it takes to tell it from a limit, so that 0.7996 is not 0.800."""
    edges = [settings.limits[metric]] if metric in settings.limits else []
    if settings.bands and metric is Metric.DISPARATE_IMPACT:
        edges += settings.bands.starts
    if bounds is None or bounds.width:
        return span(bounds)
    others = {edge for edge in edges if edge != bounds.lower}
    places = next((n for n in range(3, 15) if round(bounds.lower, n) not in others), 15)
    return f"{float(round(bounds.lower, places)):.{places}f}"


def share(rate: Rate, settings: Settings) -> str:
    if settings.is_declared and (estimate := rate.figure[View.ESTIMATE_INTERVAL]):
        return f"an estimated {span(estimate, as_percent=True)}"
    return span(rate.figure[settings.leading_view], as_percent=True)


def fraction(rate: Rate) -> str:
    def amount(weight: Fraction) -> str:
        return f"{float(weight):,.0f}" if weight >= 10**5 else f"{float(weight):,.6g}"

    if rate.weighed:
        return f"{amount(rate.weighed.hits)}/{amount(rate.weighed.total)}"
    return f"{rate.favored:,}/{rate.rows:,}"


def counted(rate: Rate, settings: Settings) -> list[str]:
    return [] if settings.is_declared else [fraction(rate)]


def requirement(metric: Metric, settings: Settings) -> str:
    if metric not in settings.limits:
        return ""
    return f"{metric.direction} {float(settings.limits[metric]):g}"
