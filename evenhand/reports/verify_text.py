"""A result on groups, in words and tables for someone who has not read the paper."""

from collections.abc import Sequence
from fractions import Fraction

from evenhand.ir.bounds import Bounds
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
    Metric.EQUAL_OPPORTUNITY: "Equal opportunity",
    Metric.PREDICTIVE_PARITY: "Predictive parity",
}


def blocks(result: Result, settings: Settings, favorable: Value, compiled: bool) -> list[Block]:
    views = {} if settings.is_declared else {View.OBSERVED: "Observed"}
    if settings.confidence is not None:
        views[View.INTERVAL] = f"{settings.confidence * 100:g}% range"
    if compiled:
        views[View.VERIFIED] = "Proved"
    if any(rate.draws for each in result.groups for rate in each.rates):
        views[View.ESTIMATE_INTERVAL] = "Estimate"
    tables = [_groups(result, settings, favorable, views), _metrics(result, settings, views)]
    if result.significance or settings.bands:
        tables.insert(1, _comparisons(result, settings))
    if result.extremes:
        tables.insert(0, _extremes(result.extremes, settings))
    if Metric.EQUALIZED_ODDS in result.overall.figures:
        tables.append(_error_rates(result, settings, favorable))
        tables.append(_predictive_values(result, settings, favorable, views))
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
        if observed := result.overall.figures[metric][settings.leading_view]:
            relation = {Verdict.CERTIFIED: "which meets", Verdict.REFUTED: "which breaks"}
            sentences.append(
                f"{_NAMES[metric]} is {_against(observed, metric, settings)}, "
                f"{relation.get(verdict, 'against')} the requirement of "
                f"{_requirement(metric, settings)}."
            )
        estimate = result.overall.figures[metric][View.ESTIMATE_INTERVAL]
        if estimate and settings.is_declared and verdict is Verdict.UNKNOWN:
            sentences.append(
                f"A statistical estimate, which is no proof, puts {_NAMES[metric].lower()} at "
                f"{span(estimate)}."
            )
    return " ".join([*sentences, result.reason or ""]).strip()


def _against(bounds: Bounds | None, metric: Metric, settings: Settings) -> str:
    """With as many places as it takes to tell it from a limit, so that 0.7996 is not 0.800."""
    edges = [settings.limits[metric]] if metric in settings.limits else []
    if settings.bands and metric is Metric.DISPARATE_IMPACT:
        edges += settings.bands.starts
    if bounds is None or bounds.width:
        return span(bounds)
    others = {edge for edge in edges if edge != bounds.lower}
    places = next((n for n in range(3, 15) if round(bounds.lower, n) not in others), 15)
    return f"{float(bounds.lower):.{places}f}"


def _share(rate: Rate, settings: Settings) -> str:
    if settings.is_declared and (estimate := rate.figure[View.ESTIMATE_INTERVAL]):
        return f"an estimated {span(estimate, as_percent=True)}"
    return span(rate.figure[settings.leading_view], as_percent=True)


def _fraction(rate: Rate) -> str:
    def amount(weight: Fraction) -> str:
        return f"{float(weight):,.0f}" if weight >= 10**5 else f"{float(weight):,.6g}"

    if rate.weighed:
        return f"{amount(rate.weighed.hits)}/{amount(rate.weighed.total)}"
    return f"{rate.favored:,}/{rate.rows:,}"


def _count(rate: Rate, settings: Settings) -> list[str]:
    return [] if settings.is_declared else [_fraction(rate)]


def _requirement(metric: Metric, settings: Settings) -> str:
    if metric not in settings.limits:
        return ""
    return f"{metric.direction} {float(settings.limits[metric]):g}"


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
    if (compared := result.base(settings)) and not settings.is_declared:
        named = "" if settings.reference else f", that of {group_name(compared[0])}"
        base += f"{named} ({_fraction(compared[1])})"
    counts = [] if settings.is_declared else ["Rows", "Weight"] if settings.weights else ["Count"]
    meanings = {
        View.OBSERVED: "Observed: the rate in the rows.",
        View.INTERVAL: "Range: where the rate lies for everyone that the rows were drawn from.",
        View.VERIFIED: "Proved: the rate in the population named below.",
        View.ESTIMATE_INTERVAL: "Estimate: a statistical range for that rate, from samples.",
    }
    rows = [
        [
            *_values(each, result),
            *[f"{each.rate.rows:,}"] * bool(settings.weights),
            *_count(each.rate, settings),
            *_cells(each.rate.figure, list(views), as_percent=True),
            _ratio(each, settings),
            "left out" if each.left_out else each.judgement.verdict,
        ]
        for each in result.groups
    ]
    return Table(
        f"How often each group gets {favorable!r}",
        [*protected, *counts, *views.values(), "Ratio", "Verdict"],
        rows,
        len(protected),
        " ".join([*(meanings[view] for view in views), f"Ratio: the rate over {base}."]),
    )


def _ratio(each: GroupResult, settings: Settings) -> str:
    ratio = each.judgement.figures[Metric.DISPARATE_IMPACT][settings.leading_view]
    return _against(ratio, Metric.DISPARATE_IMPACT, settings)


def _comparisons(result: Result, settings: Settings) -> Table:
    """Each ratio with its band and its test of significance."""
    protected, test, bands = _headings(result, settings), result.significance, settings.bands
    ranges = [] if settings.confidence is None else [f"{settings.confidence * 100:g}% range"]
    tests = ["p-value", "Adjusted", "Significant"] if test else []

    def row(each: GroupResult) -> list[str]:
        ratio = each.judgement.figures[Metric.DISPARATE_IMPACT]
        cells = [_ratio(each, settings), *[span(ratio[View.INTERVAL])] * len(ranges)]
        if bands:
            cells.append(bands.holding(ratio[settings.leading_view]) or UNDEFINED)
        if test is None or each.p_value is None:
            return cells + [""] * len(tests)
        numbers = (each.p_value, test.adjusted(each.p_value))
        cells += ["<0.0001" if number < 0.0001 else f"{number:.4f}" for number in numbers]
        return [*cells, "yes" if test.holds_for(each.p_value) else "no"]

    caption = ""
    if test:
        pairs = "comparisons" if settings.reference else "pairs of groups"
        caption = (
            "p-value: from Fisher's exact test, two-sided. Adjusted: multiplied by the number of "
            f"{pairs}, {test.comparisons:,} (Bonferroni). Significant: that is at most "
            f"{test.level:g}. The test asks if two rates differ at all, and decides no verdict."
        )
    base = result.base(settings)
    return Table(
        f"Each group against {group_name(base[0]) if base else 'the others'}",
        [*protected, "Ratio", *ranges, *["Band"] * bool(bands), *tests],
        [_values(each, result) + row(each) for each in result.groups if not each.left_out],
        len(protected),
        caption,
    )


def _metrics(result: Result, settings: Settings, views: dict[View, str]) -> Table:
    base = "the reference group's" if settings.reference else "the highest"
    meanings = {
        Metric.DISPARATE_IMPACT: f"the lowest rate over {base} (1 is even)",
        Metric.STATISTICAL_PARITY: "the highest rate minus the lowest (0 is even)",
        Metric.EQUALIZED_ODDS: "the widest gap in either error rate below (0 is even)",
        Metric.EQUAL_OPPORTUNITY: "the widest gap in true positive rates",
        Metric.PREDICTIVE_PARITY: "the widest gap in how often a favorable decision is right",
    }
    figures, verdicts = result.overall.figures, result.overall.verdicts
    rows = [
        [
            _NAMES[m],
            *(_against(figure[v], m, settings) for v in views),
            _requirement(m, settings),
            verdicts.get(m, ""),
        ]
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
        f"How often the decision is {favorable!r} when the label is favorable (true positives), "
        "and when it is not (false positives).",
    )


def _predictive_values(
    result: Result, settings: Settings, favorable: Value, views: dict[View, str]
) -> Table:
    protected = _headings(result, settings)
    counts = [] if settings.is_declared else ["Weight" if settings.weights else "Count"]
    rows = [
        [
            *_values(each, result),
            *_count(rate, settings),
            *_cells(rate.figure, list(views), as_percent=True),
        ]
        for each in result.groups
        if (rate := each.precision)
    ]
    return Table(
        "Positive predictive values",
        [*protected, *counts, *views.values()],
        rows,
        len(protected),
        f"How often the label is favorable when the decision is {favorable!r}.",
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
