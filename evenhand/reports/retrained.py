"""The fairness verdict of `certify`, as JSON and as a sentence."""

from fractions import Fraction
from typing import Any

from evenhand.ir.verdict import Verdict
from evenhand.reports.witnesses import witness_fields
from evenhand.verifiers.retrained.search import size
from evenhand.verifiers.retrained.verify import FairnessUnderBias


def fairness_fields(found: FairnessUnderBias) -> dict[str, Any]:
    asked, witness = found.requirements, found.witness
    ranges = {metric.value: [0.0, 1.0] for metric in asked.metrics}
    ranges |= {metric.value: own.proved.to_list() for metric, own in found.metrics.items()}
    return {
        "verdict": found.verdict.value,
        "finding": fairness_finding(found),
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


def fairness_finding(found: FairnessUnderBias) -> str:
    asked, changes = found.requirements, size(found.witness) if found.witness else 0
    wanted = " and ".join(
        f"{metric.words.lower()} {metric.direction} {float(limit):g}"
        for metric, limit in asked.limits.items()
    )
    if found.verdict is Verdict.CERTIFIED:
        lines = [f"After every allowed change, the retrained model has {wanted}."]
    elif found.witness is None:
        lines = [f"It is open whether every retrained model has {wanted}."]
    elif not changes:
        lines = [f"Even with no change, the model fails the requirement of {wanted}."]
    else:
        what = "label" if changes == len(found.witness.flip) else "row"
        lines = [
            f"Changing {changes:,} training {what}{'s' * (changes > 1)}, the fewest known, makes "
            f"the retrained model fail the requirement of {wanted}."
        ]
    for metric in (each for each in asked.limits if each in found.metrics):
        proved = found.metrics[metric].proved
        low, high = proved.lower * 1000 // 1 / 1000, -(-proved.upper * 1000 // 1) / 1000
        lines.append(
            f"On the test rows, {metric.words.lower()} stays from {low:.3f} to {high:.3f}."
        )
    if asked.unplaced and not asked.bounds_missing:
        lines.append("People whose group is missing are left out.")
    return " ".join([*lines, *filter(None, [found.reason])])


def _number(value: Fraction | None) -> float | None:
    return None if value is None else float(value)
