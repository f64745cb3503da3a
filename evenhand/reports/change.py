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
from evenhand.reports.charts import MOST_ROWS, Estimate, IntervalChart, Threshold
from evenhand.reports.document import UNDEFINED, Block, Table, method, percent
from evenhand.reports.report import Report
from evenhand.reports.summary import NextStep, Summary

_FIGURE = ("observed", "verified", "interval")
_QUESTION = ("shift", "within", "pooled")
_STEPS = {
    Verdict.CERTIFIED: "Check that accuracy has not suffered, and keep the change.",
    Verdict.REFUTED: "The rule is not met after the change. The later report says who falls short.",
    Verdict.UNKNOWN: "Do not take this as a pass. The later report says what would decide it.",
}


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

    def _summarize(self) -> Summary:
        fields, before = self._fields(), self.before["verdict"]
        limits = {
            name: f"{own['direction']} {own['limit']:g}"
            for name, own in self.after["metrics"].items()
            if own.get("limit") is not None
        }
        moves = [
            f"{_words(name)} went from {_cells(own, '')[0]} to {_cells(own, '')[1]}."
            for name, own in fields["metrics"].items()
            if name in limits and own["change"] is not None
        ]
        verdicts = f"The verdict went from {before} to {self.verdict}."
        if before == self.verdict:
            verdicts = f"The verdict is still {before}."
        # A stored report may lack a key, which then had its default.
        asked = [
            {key: own.get(key) or None for key in _QUESTION} for own in (self.before, self.after)
        ]
        if differing := [key for key in _QUESTION if asked[0][key] != asked[1][key]]:
            options = " and ".join(differing)
            verdicts += f" The reports differ in {options}, so they answer different questions."
        headline = "The two reports have no group's rate in common."
        if moved := _largest_first(fields["groups"]):
            old, new, _ = _cells(moved[0], "%")
            headline = (
                f"The group {group_name(moved[0]['group'])} moved most: {new} now get "
                f"{self.after['favorable']!r}, against {old} before."
                if moved[0]["change"]
                else "No group's rate changed."
            )
        unmatched = len(fields["groups"]) - len(moved)
        return Summary(
            self.verdict,
            headline,
            [*moves, verdicts],
            " ".join(f"{_words(name)} must be {limit}." for name, limit in limits.items()),
            [f"Groups with a rate in only one report: {unmatched:,}."] * bool(unmatched),
            [
                "The verdict is that of the later report.",
                *chance_sentences(fields["metrics"], self.after),
            ],
            NextStep(_STEPS[self.verdict]),
            measured=" ".join(moves),
        )

    def blocks(self) -> list[Block]:
        fields, titles = self._fields(), ["Before", "After", "Change"]
        metrics = [[_words(name), *_cells(own, "")] for name, own in fields["metrics"].items()]
        groups = [[group_name(each["group"]), *_cells(each, "%")] for each in fields["groups"]]
        marks = [
            Estimate(
                group_name(each["group"]),
                f"{100 * each['change']:+.1f}",
                each["change"],
                remark=" to ".join(percent(_value(each[when])) for when in ("before", "after")),
            )
            for each in _largest_first(fields["groups"])[:MOST_ROWS]
        ]
        title = f"How often each group gets {self.after['favorable']!r}"
        line, caption = Threshold("No change", 0), "In percentage points, the largest first."
        chart = IntervalChart("How each rate changed", marks, "Change", "", line, caption, "{:.0f}")
        return [
            *[chart] * bool(marks),
            Table(title, ["Group", *titles], groups),
            Table("All groups together", ["Metric", *titles], metrics),
            method(fields["assumptions"]),
        ]


def _words(metric: str) -> str:
    return metric.replace("_", " ").capitalize()


def _largest_first(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    known = [each for each in groups if each["change"] is not None]
    return sorted(known, key=lambda each: -abs(each["change"]))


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
