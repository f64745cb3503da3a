"""A result under a shift: its summary, the chart of the worst figure by size, and its tables."""

from dataclasses import replace
from fractions import Fraction

from evenhand.ir.bounds import Bounds
from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import Estimate, LineChart, Threshold
from evenhand.reports.document import UNDEFINED, Block, Details, Table, span
from evenhand.reports.shift import witness_fields, witness_sentence
from evenhand.reports.status import GroupStatus
from evenhand.reports.summary import NextStep, Summary
from evenhand.reports.verify_findings import GroupFindings, spoken
from evenhand.reports.verify_words import requirement, share
from evenhand.verifiers.groups.shift.results import ShiftResult

_TODAY = {
    Verdict.CERTIFIED: "With no shift, the rule is met.",
    Verdict.REFUTED: "The rule is not met even with no shift.",
    Verdict.UNKNOWN: "With no shift, it is undecided.",
}


def shift_summary(shifted: ShiftResult, found: GroupFindings, today: Summary) -> Summary:
    """`today` is the summary with no shift."""
    text, settings = shifted.shift.text, found.settings
    headline = f"It is not shown whether the rule survives the shift {text}."
    finding = [shifted.reason or ""] * (shifted.reason != shifted.today.reason)
    step, people = today.next_step, 0.0
    if shifted.verdict is Verdict.CERTIFIED:
        headline, finding = f"The rule is met under every shift that {text} allows.", []
    elif shifted.verdict is Verdict.REFUTED:
        headline = f"The rule does not survive the shift {text}."
        finding = [witness_sentence(each, shifted, settings) for each in shifted.witnesses[:1]]
        people = today.people
        if witness := witness_fields(shifted, settings):
            name = spoken(witness["lower"]["group"])
            headline = f"If the people shift as allowed, the group {name} can fall short."
    if shifted.margin:
        finding.append(f"It is met up to {shifted.margin:g} times that shift.")
    finding.append(_TODAY[shifted.today.overall.verdict])
    if today.verdict is not Verdict.CERTIFIED:
        finding += [today.headline, shifted.today.reason or ""]
    elif shifted.verdict is Verdict.REFUTED:
        step = NextStep(
            "Watch for this shift among new people, and verify again if it begins. To be safe "
            "beforehand, choose a model with more room above the rule."
        )
    elif shifted.verdict is Verdict.UNKNOWN:
        step = NextStep("Do not take this as a pass. Try more rows, more time or a smaller shift.")
    return replace(
        today,
        verdict=shifted.verdict,
        headline=headline,
        finding=finding,
        rule=f"{today.rule} That must hold under every shift that {text} allows.",
        certainty=today.certainty[:1],
        next_step=step,
        measured="",
        figures=(),
        worst=witness_fields(shifted, settings),
        people=people,
    )


def shift_blocks(shifted: ShiftResult, found: GroupFindings) -> list[Block]:
    """`found` has today's figures, and the verdicts under the shift."""
    spans = {id(each): own for each, own in zip(found.result.groups, shifted.groups, strict=True)}
    rows = [
        [
            found.name(each),
            share(each.rate, found.settings),
            span((own := spans[id(each)]) and Bounds(*map(Fraction, own)), as_percent=True),
            GroupStatus(status.verdict),
        ]
        for each, status in found.ranked
    ]
    table = Table(
        f"How often each group gets {found.words.outcome}",
        [found.by, "Today", "Under the shift", "Result"],
        rows,
        caption="Under the shift: the least and the most that it allows. A group is undecided if "
        "no shift was found that makes it fall short, and none was ruled out.",
    )
    charts = _charts(shifted, found)
    sizes = [
        Table(
            chart.title,
            [chart.axis_name, chart.value_name],
            [[row.name, row.text] for row in chart.rows],
        )
        for chart in charts
    ]
    return [*charts[:1], table, *charts[1:], Details("By the size of the shift", sizes)]


def _charts(shifted: ShiftResult, found: GroupFindings) -> list[LineChart]:
    """One for each requirement, the broken one first."""
    settings, charts = found.settings, []
    for metric in sorted(settings.limits, key=lambda m: shifted.verdicts[m] is not Verdict.REFUTED):
        curve = sorted(
            (size, ends[metric]) for size, ends in shifted.curve.items() if metric in ends
        )
        if len(curve) < 2:
            continue
        noun = "lowest ratio" if metric.is_ratio else "widest gap"
        rule = Threshold(
            f"The rule: {requirement(metric, settings)}", float(settings.limits[metric])
        )
        marks = [
            Estimate(f"{float(size):g}", UNDEFINED if end is None else f"{end:.3f}", end)
            for size, end in curve
        ]
        caption = "A proved bound on the worst that a shift of each size can do."
        if settings.confidence is not None:
            caption += " It is for these rows. The verdict allows for chance too, so it needs more."
        charts.append(
            LineChart(
                f"{metric.words} as the shift grows",
                marks,
                [float(size) for size, _ in curve],
                "Times the given shift",
                f"The {noun} at worst",
                rule,
                caption,
            )
        )
    return charts
