"""Whether a change between two saved reports is more than chance.

If both ranges hold, the change lies between their far ends. That needs no independence, so it is
right for two models on the same rows as well as for fresh rows.
"""

from collections.abc import Mapping
from typing import Any

_Record = Mapping[str, Any]


def change_confidence(before: _Record, after: _Record) -> float | None:
    """That both ranges hold. None unless a report is of a sample."""
    risks = [1 - each["confidence"] for each in (before, after) if each["confidence"] is not None]
    return max(round(1 - sum(risks), 12), 0.0) if risks else None


def chance_fields(before: _Record | None, after: _Record | None, is_sample: bool) -> dict[str, Any]:
    if not (is_sample and before and after and before["interval"] and after["interval"]):
        return {"interval": None, "beyond_chance": None}
    (old_low, old_high), (new_low, new_high) = before["interval"], after["interval"]
    low, high = new_low - old_high, new_high - old_low
    return {"interval": [low, high], "beyond_chance": low > 0 or high < 0}


def chance_sentences(changes: _Record, after: _Record) -> list[str]:
    """On each metric that the later report requires."""
    sentences = []
    for name, metric in after["metrics"].items():
        if metric.get("limit") is not None and (ends := changes[name]["interval"]):
            verb = "is more than" if changes[name]["beyond_chance"] else "may be"
            sentences.append(
                f"The change in {name.replace('_', ' ')} {verb} chance: it lies between "
                f"{ends[0]:+.3f} and {ends[1]:+.3f}."
            )
    return sentences


def chance_assumption(confidence: float | None) -> str:
    if confidence is None:
        return "Neither report is of a sample, so chance plays no part in the changes."
    return (
        f"Each change's range holds with {100 * confidence:g}% confidence, whether or not the "
        "reports share their rows. A change is beyond chance where its range leaves out 0."
    )
