"""A result on groups, in words and tables for someone who has not read the paper."""

from collections.abc import Sequence

from evenhand.ir.groups import group_name
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Verdict
from evenhand.reports.document import UNDEFINED, Block, Finding, Table, span
from evenhand.verifiers.groups.results import (
    Attribution,
    Extremes,
    Figure,
    GroupResult,
    Metric,
    Rate,
    Result,
    Settings,
    View,
)

_NAMES = {
    Metric.DISPARATE_IMPACT: "Disparate impact",
    Metric.STATISTICAL_PARITY: "Statistical parity",
    Metric.EQUALIZED_ODDS: "Equalized odds",
}


def blocks(result: Result, settings: Settings, favorable: Value, compiled: bool) -> list[Block]:
    views = {} if settings.is_declared else {View.OBSERVED: "Observed"}
    if settings.confidence is not None:
        views[View.INTERVAL] = f"{settings.confidence * 100:g}% range"
    if compiled:
        views[View.VERIFIED] = "Proved"
    tables = [_groups(result, settings, favorable, views), _metrics(result, settings, views)]
    if result.extremes:
        tables.insert(0, _extremes(result.extremes, settings))
    if Metric.EQUALIZED_ODDS in result.overall.figures:
        tables.append(_error_rates(result, settings, favorable))
    return [Finding(_summary(result, settings, favorable), result.overall.verdict), *tables]


def _summary(result: Result, settings: Settings, favorable: Value) -> str:
    sentences = []
    if (least := result.least_favored) and (most := result.most_favored):
        low, high = (_share(each.rate, settings) for each in (least, most))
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
        if observed := result.overall.figures[metric][_leading(settings)]:
            relation = {Verdict.CERTIFIED: "which meets", Verdict.REFUTED: "which breaks"}
            sentences.append(
                f"{_NAMES[metric]} is {span(observed)}, {relation.get(verdict, 'against')} "
                f"the requirement of {_requirement(metric, settings)}."
            )
    return " ".join([*sentences, result.reason or ""]).strip()


def _leading(settings: Settings) -> View:
    return View.VERIFIED if settings.is_declared else View.OBSERVED


def _share(rate: Rate, settings: Settings) -> str:
    return span(rate.figure[_leading(settings)], as_percent=True)


def _count(rate: Rate, settings: Settings) -> list[str]:
    return [] if settings.is_declared else [f"{rate.favored:,}/{rate.rows:,}"]


def _requirement(metric: Metric, settings: Settings) -> str:
    if metric not in settings.limits:
        return ""
    side = "at least" if metric is Metric.DISPARATE_IMPACT else "at most"
    return f"{side} {float(settings.limits[metric]):g}"


def _extremes(extremes: Extremes, settings: Settings) -> Table:
    found = [extremes.most_favored or {}, extremes.least_favored or {}]
    rows = [
        [str(n), *(str(group.get(n, UNDEFINED)) for group in found)] for n in settings.protected
    ]
    rates = [span(bounds, as_percent=True) for bounds in (extremes.highest, extremes.lowest)]
    return Table(
        "The extremes under the population",
        ["Column", "Most favored", "Least favored"],
        [*rows, ["Proved rate", *rates]],
        caption="Other groups may tie with these.",
    )


def _headings(result: Result, settings: Settings) -> list[str]:
    """Where groups are searched, the protected columns are too many to show side by side."""
    return ["Group"] if result.extremes else [str(name) for name in settings.protected]


def _values(each: GroupResult, result: Result) -> list[str]:
    if result.extremes:
        return [group_name(each.group.values) or "all other groups"]
    return ["(missing)" if value is None else str(value) for value in each.group.values.values()]


def _cells(figure: Figure, views: Sequence[View], *, as_percent: bool = False) -> list[str]:
    return [span(figure[view], as_percent=as_percent) for view in views]


def _groups(result: Result, settings: Settings, favorable: Value, views: dict[View, str]) -> Table:
    protected = _headings(result, settings)
    base = f"that of {group_name(settings.reference)}" if settings.reference else "the highest"
    meanings = {
        View.OBSERVED: "Observed: the rate in the rows.",
        View.INTERVAL: "Range: where the rate lies for everyone that the rows were drawn from.",
        View.VERIFIED: "Proved: the rate in the population named below.",
    }
    rows = [
        [
            *_values(each, result),
            *_count(each.rate, settings),
            *_cells(each.rate.figure, list(views), as_percent=True),
            span(each.judgement.figures[Metric.DISPARATE_IMPACT][_leading(settings)]),
            "left out" if each.left_out else each.judgement.verdict,
        ]
        for each in result.groups
    ]
    return Table(
        f"How often each group gets {favorable!r}",
        [*protected, *["Count"] * (not settings.is_declared), *views.values(), "Ratio", "Verdict"],
        rows,
        len(protected),
        " ".join([*(meanings[view] for view in views), f"Ratio: the rate over {base}."]),
    )


def _metrics(result: Result, settings: Settings, views: dict[View, str]) -> Table:
    base = "the reference group's" if settings.reference else "the highest"
    meanings = {
        Metric.DISPARATE_IMPACT: f"the lowest rate over {base} (1 is even)",
        Metric.STATISTICAL_PARITY: "the highest rate minus the lowest (0 is even)",
        Metric.EQUALIZED_ODDS: "the widest gap in either error rate below (0 is even)",
    }
    figures, verdicts = result.overall.figures, result.overall.verdicts
    rows = [
        [_NAMES[m], *_cells(figure, list(views)), _requirement(m, settings), verdicts.get(m, "")]
        for m, figure in figures.items()
    ]
    return Table(
        "All groups together",
        ["Metric", *views.values(), "Required", "Verdict"],
        rows,
        caption=" ".join(f"{_NAMES[metric]}: {meanings[metric]}." for metric in figures),
    )


def _error_rates(result: Result, settings: Settings, favorable: Value) -> Table:
    protected = _headings(result, settings)
    rate_title = [] if settings.is_declared else ["Rate"]
    rows = [
        _values(each, result)
        + [text for rate in each.odds for text in (*_count(rate, settings), _share(rate, settings))]
        for each in result.groups
    ]
    return Table(
        "Error rates",
        [*protected, "True positives", *rate_title, "False positives", *rate_title],
        rows,
        len(protected),
        f"How often the decision is {favorable!r} when the label is too (true positives), and "
        "when it is not (false positives).",
    )


def attribution(columns: Sequence[Attribution], result: Result, compiled: bool) -> Table:
    views = [View.OBSERVED, View.VERIFIED][: 1 + compiled]
    now = result.overall.figures[Metric.DISPARATE_IMPACT][View.OBSERVED]

    def row(each: Attribution) -> list[str]:
        figure = each.figures[Metric.DISPARATE_IMPACT]
        then = figure[View.OBSERVED]
        change = f"{float(then.lower - now.lower):+.3f}" if then and now else UNDEFINED
        return [str(each.column), change, *_cells(figure, views)]

    return Table(
        "Which columns carry the disparity",
        ["Column", "Change", *["Observed", "Proved"][: len(views)]],
        list(map(row, columns)),
        caption="Disparate impact if that column alone had the same distribution in all groups. "
        "The changes need not add up, and they say nothing about causes outside the model.",
    )
