"""A result on groups in tables: the one that shows who falls short, and those behind it."""

from collections.abc import Sequence
from functools import cache

from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.verdict import Verdict
from evenhand.reports.document import (
    FITTED,
    FITTED_CAUTION,
    UNDEFINED,
    Block,
    Details,
    Table,
    level,
    plural,
    span,
    span_if_narrow,
)
from evenhand.reports.verify_charts import rate_chart
from evenhand.reports.verify_findings import REMEDIES, GroupFindings
from evenhand.reports.verify_words import against, fraction, requirement, share
from evenhand.verifiers.groups.results import Attribution, Extremes, GroupResult, Result, View
from evenhand.verifiers.groups.significance import fisher_exact

_LEAST_P = 0.0001


def main_table(found: GroupFindings) -> Table:
    settings, kinds = found.settings, found.settings.rates_required[1:]
    bands, view = settings.bands, settings.leading_view

    def cells(each: GroupResult) -> list[str]:
        ratio = each.judgement.figures[Metric.DISPARATE_IMPACT][view]
        return [
            found.name(each),
            *[f"{each.rate.rows:,}"] * bool(settings.weights),
            *[fraction(each.rate)] * found.has_counts,
            share(each.rate, settings),
            _ratio(found, each),
            *([bands.holding(ratio) or UNDEFINED] if bands else []),
            *(share(each.rates[kind], settings) for kind in kinds),
        ]

    base = f"that of {group_name(settings.reference)}" if settings.reference else "the highest"
    if (compared := found.result.base(settings)) and found.has_counts:
        named = "" if settings.reference else f", that of {group_name(compared[0])}"
        base += f"{named} ({fraction(compared[1])})"
    caption = [
        f"Ratio: the rate over {base}.",
        *(_meaning(found, kind) for kind in kinds),
        remedies(found),
    ]
    return Table(
        f"How often each group gets {found.words.outcome}{found.where}",
        [
            found.by,
            *["Rows"] * bool(settings.weights),
            *_count(found),
            *("Rate", "Ratio", *["Band"] * bool(bands)),
            *(kind.words.capitalize() for kind in kinds),
            "Result",
        ],
        [[*cells(each), status] for each, status in found.ranked],
        caption=" ".join(caption).strip(),
    )


def remedies(found: GroupFindings) -> str:
    """For each cause that leaves a group undecided, what it means and what would help."""
    causes = dict.fromkeys(status.cause for _, status in found.ranked)
    return " ".join(f"{each.capitalize()}: {REMEDIES[each]}" for each in causes if each in REMEDIES)


def further_blocks(found: GroupFindings, *, is_fitted: bool) -> list[Block]:
    """What is folded away. `is_fitted` is whether rates were proved for a fitted population."""
    result, settings = found.result, found.settings
    blocks: list[Block] = []
    if Metric.EQUALIZED_ODDS in result.overall.figures:
        others = [kind for kind in settings.rates_required if kind is not found.kind]
        charts = [chart for kind in others for chart in rate_chart(found, kind)]
        tables = [_rates(found, kind) for kind in list(RateKind)[1:]]
        blocks.append(Details("Error rates", [*charts, *tables]))
    has_ranges = settings.confidence is not None and not found.are_amounts
    statistics = [_metrics(found), *([_ranges(found)] if has_ranges else [])]
    blocks.append(Details("Statistics", [*statistics, *_tests(found)]))
    if is_fitted:
        extremes = [_extremes(result.extremes, found)] if result.extremes else []
        blocks.append(Details(FITTED, [*extremes, _fitted(found)]))
    return blocks


def _count(found: GroupFindings) -> list[str]:
    return ["Weight" if found.settings.weights else "Count"] * found.has_counts


def _meaning(found: GroupFindings, kind: RateKind) -> str:
    words = found.words
    return f"{kind.words.capitalize()}: how many {words.event(kind)}, {words.among(kind)}."


def _ratio(found: GroupFindings, each: GroupResult) -> str:
    ratio = each.judgement.figures[Metric.DISPARATE_IMPACT][found.settings.leading_view]
    if ratio and ratio.width and each.judgement.verdict is Verdict.UNKNOWN:
        return span_if_narrow(ratio)
    return against(ratio, Metric.DISPARATE_IMPACT, found.settings)


def _rates(found: GroupFindings, kind: RateKind) -> Table:
    settings, has_ranges = found.settings, found.settings.confidence is not None
    rows = [
        [
            found.name(each),
            *[fraction(rate := each.rates[kind])] * found.has_counts,
            share(rate, settings),
            *[span(rate.figure[View.INTERVAL], as_percent=True)] * has_ranges,
        ]
        for each, _ in found.ranked
    ]
    columns = [found.by, *_count(found), "Rate", *["Likely range"] * has_ranges]
    return Table(kind.words.capitalize(), columns, rows, caption=_meaning(found, kind))


def _metrics(found: GroupFindings) -> Table:
    result, settings = found.result, found.settings
    views = {settings.leading_view: "Proved" if settings.is_declared else "Observed"}
    if settings.confidence is not None:
        views[View.INTERVAL] = "Likely range"
    figures, verdicts = result.overall.figures, result.overall.verdicts
    if settings.is_declared and any(each[View.ESTIMATE_INTERVAL] for each in figures.values()):
        views[View.ESTIMATE_INTERVAL] = "Estimate"
    meanings = {metric: metric.meaning for metric in Metric}
    if settings.reference:
        meanings[Metric.DISPARATE_IMPACT] = "the lowest rate over the reference group's (1 is even)"
    caption = [f"{metric.words}: {meanings[metric]}." for metric in figures]
    if result.with_missing:
        caption.append("With missing: however the people whose group is missing fall into groups.")
    rows = [
        [
            metric.words,
            *(against(figure[view], metric, settings) for view in views),
            *[span(result.with_missing.get(metric))] * bool(result.with_missing),
            requirement(metric, settings),
            verdicts.get(metric, ""),
        ]
        for metric, figure in figures.items()
    ]
    missing = ["With missing"] * bool(result.with_missing)
    columns = ["Metric", *views.values(), *missing, "Required", "Verdict"]
    return Table("All groups together", columns, rows, caption=" ".join(caption))


def _ranges(found: GroupFindings) -> Table:
    settings = found.settings
    rows = [
        [
            found.name(each),
            share(each.rate, settings),
            span(each.rate.figure[View.INTERVAL], as_percent=True),
            _ratio(found, each),
            span(each.judgement.figures[Metric.DISPARATE_IMPACT][View.INTERVAL]),
        ]
        for each, _ in found.ranked
    ]
    whose = "for everyone that the rows were drawn from"
    if settings.weights:
        whose = "for people with these weights"
    return Table(
        "How far chance could move each figure",
        [found.by, "Rate", "Its range", "Ratio", "Its range"],
        rows,
        caption=f"A range holds the true figure {whose}, with {level(settings.confidence or 1)} "
        "confidence. Verdicts follow from the ranges of ratios and gaps, and not of rates.",
    )


def _tests(found: GroupFindings) -> list[Table]:
    """Against the surest high rate. The correction counts every pair, so any group may serve."""
    result, settings = found.result, found.settings
    if (test := result.significance) is None or (base := result.base(settings)) is None:
        return []
    surest, caption = found.surest[RateKind.SELECTION], ""
    if settings.reference or surest is result.most_favored:
        p_values = [(each, each.p_value) for each, _ in found.ranked]
    else:
        caption = (
            f" The highest rate rests on {plural(base[1].rows, 'row')}, so this table uses the "
            "highest that is sure. The JSON's p-values are against the highest."
        )
        base, other = (surest.group.values, surest.rate), surest.rate
        p_value = cache(lambda hits, rows: fisher_exact(hits, rows, other.favored, other.rows))
        tested = [each for each, _ in found.ranked if not each.left_out and each is not surest]
        p_values = [(each, p_value(each.rate.favored, each.rate.rows)) for each in tested]
    rows = [
        [
            found.name(each),
            *(f"<{_LEAST_P}" if p < _LEAST_P else f"{p:.4f}" for p in (own, test.adjusted(own))),
            "yes" if test.holds_for(own) else "not shown",
        ]
        for each, own in p_values
        if own is not None
    ]
    return [
        Table(
            f"Does each group's rate differ at all from that of {group_name(base[0])}?",
            [found.by, "p-value", "Adjusted", "Differs"],
            rows,
            caption="By Fisher's exact test, two-sided. Adjusted: multiplied by the number of "
            f"comparisons, {test.comparisons:,}, so that chance alone rarely gives one of at most "
            f"{test.level:g}. The test decides no verdict.{caption}",
        )
    ]


def _fitted(found: GroupFindings) -> Table:
    has_estimates = any(each.rate.draws for each in found.result.groups)
    rows = [
        [
            found.name(each),
            span(each.rate.figure[View.OBSERVED], as_percent=True),
            span_if_narrow(each.rate.figure[View.VERIFIED], as_percent=True),
            *[span(each.rate.figure[View.ESTIMATE_INTERVAL], as_percent=True)] * has_estimates,
        ]
        for each, _ in found.ranked
    ]
    return Table(
        f"How many would get {found.words.outcome} in the fitted population",
        [found.by, "In the rows", "Fitted, proved", *["Fitted, estimated"] * has_estimates],
        rows,
        caption=FITTED_CAUTION,
    )


def _extremes(extremes: Extremes, found: GroupFindings) -> Table:
    groups = [extremes.most_favored or {}, extremes.least_favored or {}]
    names = found.settings.protected
    rows = [[str(name), *(str(group.get(name, UNDEFINED)) for group in groups)] for name in names]
    rates = [span_if_narrow(each, as_percent=True) for each in (extremes.highest, extremes.lowest)]
    return Table(
        "The extremes in the fitted population",
        ["Column", "Most favored", "Least favored"],
        [*rows, ["Rate", *rates]],
        caption="Other groups may tie with these.",
    )


def attribution(columns: Sequence[Attribution], result: Result) -> Table:
    now = result.overall.figures[Metric.DISPARATE_IMPACT][View.OBSERVED]

    def row(each: Attribution) -> list[str]:
        then = each.figures[Metric.DISPARATE_IMPACT][View.OBSERVED]
        change = f"{float(then.lower - now.lower):+.3f}" if then and now else UNDEFINED
        return [str(each.column), span(then), change]

    return Table(
        "Which columns carry the disparity",
        ["Column", "Ratio", "Change"],
        list(map(row, columns)),
        caption="The lowest ratio if that column alone had the same distribution in all groups. "
        "The changes need not add up, and they say nothing about causes outside the model.",
    )


def carrier(columns: Sequence[Attribution], result: Result) -> str:
    """A sentence on the column whose levelling would raise the ratio most, if any would."""
    now = result.overall.figures[Metric.DISPARATE_IMPACT][View.OBSERVED]
    ratios = {c.column: c.figures[Metric.DISPARATE_IMPACT][View.OBSERVED] for c in columns}
    raised = {
        name: own.lower for name, own in ratios.items() if own and now and own.lower > now.lower
    }
    if not raised:
        return ""
    column = max(raised, key=raised.__getitem__)
    return (
        f"The column {column!r} matters most: if it were alike in all groups, the "
        f"lowest ratio would be {float(raised[column]):.2f}."
    )
