"""A result on groups, in tables for someone who has not read the paper."""

from collections.abc import Sequence

from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric
from evenhand.ir.schema import Value
from evenhand.reports.document import UNDEFINED, Block, Finding, Table, span
from evenhand.reports.verify_words import (
    against,
    counted,
    fraction,
    requirement,
    share,
    summary,
)
from evenhand.verifiers.groups.results import (
    Attribution,
    Extremes,
    Figure,
    GroupResult,
    Result,
    Settings,
    View,
)


def blocks(
    result: Result, settings: Settings, favorable: Value, compiled: bool, scope: Sequence[str]
) -> list[Block]:
    """`scope` has the sentences that end the finding."""
    views = {} if settings.is_declared else {View.OBSERVED: "Observed"}
    if settings.confidence is not None:
        views[View.INTERVAL] = f"{settings.confidence * 100:g}% range"
    if compiled:
        views[View.VERIFIED] = "Proved"
    if any(rate.draws for each in result.groups for rate in each.rates.values()):
        views[View.ESTIMATE_INTERVAL] = "Estimate"
    tables = [_groups(result, settings, favorable, views), _metrics(result, settings, views)]
    if result.significance or settings.bands:
        tables.insert(1, _comparisons(result, settings))
    if result.extremes:
        tables.insert(0, _extremes(result.extremes, settings))
    if Metric.EQUALIZED_ODDS in result.overall.figures:
        tables.append(_error_rates(result, settings, favorable))
        tables.append(_predictive_values(result, settings, favorable, views))
    finding = " ".join([summary(result, settings, favorable), *scope])
    return [Finding(finding, result.overall.verdict), *tables]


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
        base += f"{named} ({fraction(compared[1])})"
    counts = [] if settings.is_declared else ["Rows", "Weight"] if settings.weights else ["Count"]
    meanings = {
        View.OBSERVED: "Observed: the rate in the rows.",
        View.INTERVAL: "Range: where the rate lies for everyone that the rows were drawn from.",
        View.VERIFIED: "Proved: the rate in the population named below.",
        View.ESTIMATE_INTERVAL: "Estimate: a statistical range for that rate, from samples.",
    }
    if settings.weights:
        meanings[View.INTERVAL] = (
            "Range: where the mean chance lies, for people with these weights."
        )
    rows = [
        [
            *_values(each, result),
            *[f"{each.rate.rows:,}"] * bool(settings.weights),
            *counted(each.rate, settings),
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
    return against(ratio, Metric.DISPARATE_IMPACT, settings)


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
    meanings = {metric: metric.meaning for metric in Metric}
    if settings.reference:
        meanings[Metric.DISPARATE_IMPACT] = "the lowest rate over the reference group's (1 is even)"
    figures, verdicts = result.overall.figures, result.overall.verdicts
    rows = [
        [
            m.words,
            *(against(figure[v], m, settings) for v in views),
            *[span(result.with_missing.get(m))] * bool(result.with_missing),
            requirement(m, settings),
            verdicts.get(m, ""),
        ]
        for m, figure in figures.items()
    ]
    return Table(
        "All groups together",
        [
            "Metric",
            *views.values(),
            *["With missing"] * bool(result.with_missing),
            "Required",
            "Verdict",
        ],
        rows,
        caption=" ".join(f"{metric.words}: {meanings[metric]}." for metric in figures),
    )


def _error_rates(result: Result, settings: Settings, favorable: Value) -> Table:
    protected = _headings(result, settings)
    rate_title = [] if settings.is_declared else ["Rate"]
    rows = [
        _values(each, result)
        + [text for rate in each.odds for text in (*counted(rate, settings), share(rate, settings))]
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
            *counted(rate, settings),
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
