"""A threshold on scores, as JSON and as an assumption."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand.readers.estimators.cutoffs import Cutoff


def cutoff_fields(cutoff: "Cutoff | None") -> dict[str, Any] | None:
    if cutoff is None:
        return None
    return {"value": cutoff.value, "is_median": cutoff.is_median, "rule": cutoff.rule}


def cutoff_notes(cutoff: "Cutoff | None", confidence: float | None) -> list[str]:
    if cutoff is None:
        return []
    line = f"The decision is favorable with {cutoff.rule}."
    if cutoff.is_median and confidence is not None:
        line += " The ranges treat that cut-off as fixed in advance."
    return [line]
