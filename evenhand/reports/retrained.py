"""The fairness verdict of `certify`, as JSON, in words, and as a chart and a table."""

from fractions import Fraction
from typing import Any

from evenhand.ir.metrics import Metric
from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import Estimate, IntervalChart, Threshold
from evenhand.reports.document import UNDEFINED, Block, Table, level, plural, span
from evenhand.reports.summary import NextStep, Summary
from evenhand.reports.verify_words import beside
from evenhand.reports.witnesses import witness_fields, witness_words
from evenhand.verifiers.retrained.search import size
from evenhand.verifiers.retrained.verify import FairnessUnderBias

_STEPS = {
    Verdict.CERTIFIED: "Nothing, under this bias. Check again when the training data changes.",
    Verdict.REFUTED: "Check the training rows in the example. If they could be wrong, choose a "
    "model with more room above the rule.",
    Verdict.UNKNOWN: "Do not take this as a pass. Try more test rows, or a smaller bias.",
}


def fairness_fields(found: FairnessUnderBias) -> dict[str, Any]:
    asked, witness = found.requirements, found.witness
    ranges = {metric.value: [0.0, 1.0] for metric in asked.metrics}
    ranges |= {metric.value: own.proved.to_list() for metric, own in found.metrics.items()}
    return {
        "verdict": found.verdict.value,
        "finding": fairness_summary(found, "every allowed change").text,
        "reason": found.reason and str(found.reason),
        **ranges,
        "witness": None if witness is None else witness_fields(witness),
        "fewest_changes": None if witness is None else size(witness),
        "favorable": asked.favorable[0] if len(asked.favorable) == 1 else list(asked.favorable),
        "requirements": {metric.option: float(limit) for metric, limit in asked.limits.items()},
        "confidence": asked.confidence,
        "missing_groups": "bound" if asked.bounds_missing else "ignore",
        "missing_rows": sum(len(group.rows) for group in asked.unplaced),
        "metrics": {
            metric.value: {
                "given": _number(own.given),
                "proved": ranges[metric.value],
                "counted": own.counted.to_list(),
                "reached": _number(own.reached),
                "reached_by": witness_fields(own.reached_by),
            }
            for metric, own in found.metrics.items()
        },
    }


def fairness_summary(found: FairnessUnderBias, changes: str) -> Summary:
    """`changes` says in words what the bias allows."""
    asked, count = found.requirements, size(found.witness) if found.witness else 0
    step = _STEPS[found.verdict]
    if found.verdict is Verdict.CERTIFIED:
        headline = f"The retrained model stays fair under {changes}."
    elif found.witness is None:
        headline = f"It is not shown whether the retrained model stays fair under {changes}."
    elif not count:
        headline = "Even with no change to the training rows, the model is not fair by the rule."
        step = "Verify the model as it is, to see who falls short."
    else:
        what = "training label" if count == len(found.witness.flip) else "training row"
        headline = (
            f"Changing {plural(count, what)}, the fewest known, makes the model break the rule."
        )
    finding = [
        f"On the test rows, {metric.words.lower()} is {_figure(own.given, limit)} as trained. The "
        f"least fair model found has {_figure(own.reached, limit)}, and every one lies in "
        f"{span(own.proved)}."
        for metric, limit in asked.limits.items()
        if (own := found.metrics.get(metric))
    ]
    wanted = " and ".join(
        f"{metric.words.lower()} {metric.direction} {float(limit):g}"
        for metric, limit in asked.limits.items()
    )
    sure = "The test rows are everyone of interest."
    if asked.confidence is not None:
        sure = f"The test rows are a sample, judged with {level(asked.confidence)} confidence."
    is_partial = bool(asked.unplaced and not asked.bounds_missing)
    return Summary(
        found.verdict,
        headline,
        [*finding, found.reason or ""],
        f"Under {changes}, the retrained model must keep {wanted}.",
        ["People whose group is missing are left out."] * is_partial,
        ["The range over training tables is proved.", sure],
        NextStep(step),
        is_partial=is_partial,
    )


def fairness_blocks(found: FairnessUnderBias) -> list[Block]:
    limits = found.requirements.limits
    if not (required := [metric for metric in limits if metric in found.metrics]):
        return []

    def chart(metric: Metric) -> IntervalChart:
        own, limit = found.metrics[metric], limits[metric]
        ends = (float(own.proved.lower), float(own.proved.upper))
        marks = [
            Estimate("As trained", _figure(own.given, limit), _number(own.given)),
            Estimate("The least fair found", _figure(own.reached, limit), _number(own.reached)),
            Estimate("Under any allowed change", span(own.proved), proved=ends),
        ]
        rule = Threshold(f"The rule: {metric.direction} {float(limit):g}", float(limit))
        title, caption = f"{metric.words} on the test rows", f"It is {metric.meaning}."
        return IntervalChart(
            title, marks, "Retrained", "", rule, caption, "{:g}", 1, "Proved range"
        )

    rows = [
        [
            metric.words,
            *(_figure(each, limits.get(metric)) for each in (own.given, own.reached)),
            span(own.proved),
        ]
        for metric, own in found.metrics.items()
    ]
    columns = ["Metric", "As trained", "Least fair found", "Under any change"]
    blocks: list[Block] = [chart(required[0]), Table("Fairness after retraining", columns, rows)]
    if found.witness and size(found.witness):
        cells = [["The change", witness_words(witness_fields(found.witness))]]
        title, caption = "An example that breaks the rule", "Rows are counted from 0."
        blocks.append(Table(title, ["Part", "In words"], cells, 2, caption, personal=True))
    return blocks


def _figure(value: Fraction | None, limit: Fraction | None) -> str:
    return UNDEFINED if value is None else beside(value, [] if limit is None else [limit], 3)


def _number(value: Fraction | None) -> float | None:
    return None if value is None else float(value)
