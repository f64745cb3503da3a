"""Two reports of `verify`, before and after a change to the model or the population."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from evenhand.ir.groups import group_name
from evenhand.ir.verdict import Verdict
from evenhand.reports.chance import (
    chance_assumption,
    chance_fields,
    chance_sentences,
    change_confidence,
)
from evenhand.reports.document import UNDEFINED, Block, Finding, Notes, Table
from evenhand.reports.report import Report

_FIGURE = ("observed", "verified", "interval")


@dataclass(frozen=True, eq=False, repr=False)
class ChangeReport(Report):
    """Each metric and each group's rate, side by side. The verdict is that of the later report."""

    before: Mapping[str, Any]
    after: Mapping[str, Any]

    kind = "change"
    title = "Before and after"

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.after["verdict"])

    def _fields(self) -> dict[str, Any]:
        both = (self.before, self.after)
        rates = [
            {json.dumps(g["group"], sort_keys=True): g for g in each["groups"]} for each in both
        ]
        groups = {key: entry["group"] for own in rates for key, entry in own.items()}
        confidence = change_confidence(*both)
        change = partial(_change, is_sample=confidence is not None)
        return {
            "verdict": self.verdict.value,
            "verdict_before": self.before["verdict"],
            "basis": self.after["basis"],
            "confidence": self.after["confidence"],
            "change_confidence": confidence,
            "metrics": {
                name: change(*(each["metrics"].get(name) for each in both))
                for name in {**self.before["metrics"], **self.after["metrics"]}
            },
            "groups": [
                {"group": group, **change(*(own.get(key) for own in rates))}
                for key, group in groups.items()
            ],
            "assumptions": [
                "A change is in the observed figure, or else in the middle of the proved bounds.",
                chance_assumption(confidence),
                *dict.fromkeys([*self.before["assumptions"], *self.after["assumptions"]]),
            ],
        }

    def blocks(self) -> list[Block]:
        fields, titles = self._fields(), ["Before", "After", "Change"]
        metrics = [
            [n.replace("_", " ").capitalize(), *_cells(c, "")] for n, c in fields["metrics"].items()
        ]
        groups = [[group_name(each["group"]), *_cells(each, "%")] for each in fields["groups"]]
        return [
            Finding(
                " ".join(
                    [
                        f"Before the change, the verdict was {fields['verdict_before']}.",
                        *chance_sentences(fields["metrics"], self.after),
                    ]
                ),
                self.verdict,
            ),
            Table("All groups together", ["Metric", *titles], metrics),
            Table(
                f"How often each group gets {self.after['favorable']!r}", ["Group", *titles], groups
            ),
            Notes("What this rests on", fields["assumptions"]),
        ]


def _value(figure: Mapping[str, Any] | None) -> float | None:
    if figure and figure["observed"] is not None:
        return float(figure["observed"])
    return float(sum(figure["verified"]) / 2) if figure and figure["verified"] else None


def _change(*figures: Mapping[str, Any] | None, is_sample: bool) -> dict[str, Any]:
    before, after = (figure and {key: figure[key] for key in _FIGURE} for figure in figures)
    old, new = _value(before), _value(after)
    return {
        "before": before,
        "after": after,
        "change": None if old is None or new is None else new - old,
        **chance_fields(before, after, is_sample),
    }


def _cells(change: Mapping[str, Any], unit: str) -> list[str]:
    form = ".1%" if unit else ".3f"
    numbers = [
        (_value(change["before"]), form),
        (_value(change["after"]), form),
        (change["change"], f"+{form}"),
    ]
    return [UNDEFINED if number is None else format(number, spec) for number, spec in numbers]
