"""The report of `verify`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.ir.population import Population
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports import verify_text
from evenhand.reports.document import Block, Notes
from evenhand.reports.report import Report
from evenhand.solvers.goal import Goal
from evenhand.verifiers.groups.results import (
    Attribution,
    Figure,
    GroupResult,
    Metric,
    Rate,
    Result,
    Settings,
    View,
)


@dataclass(frozen=True)
class Circumstances:
    """What a reader should know about how the result came about."""

    favorable: Value
    subject: str
    why_not_compiled: str | None
    training_sign: str | None
    remarks: Sequence[str]
    goal: Goal
    timed_out: bool


@dataclass(frozen=True, eq=False, repr=False)
class VerifyReport(Report):
    """Each group's rate of favorable decisions, the metrics, and the verdicts."""

    result: Result
    settings: Settings
    circumstances: Circumstances
    population: Population
    attribution: Sequence[Attribution] = ()

    kind = "verify"
    title = "Does the model treat groups alike?"

    @property
    def verdict(self) -> Verdict:
        return self.result.overall.verdict

    @property
    def population_verdict(self) -> Verdict:
        """What follows from the `verified` bounds alone."""
        return self.result.overall.population_verdict

    @property
    def basis(self) -> list[Basis]:
        if self.settings.confidence is None:
            return [Basis.PROOF]
        return [Basis.PROOF] * self._is_compiled + [Basis.STATISTICS]

    @property
    def assumptions(self) -> list[str]:
        facts, confidence = self.circumstances, self.settings.confidence
        if self.settings.is_declared:
            lines = ["The population is as declared, so the proof decides and no rows count."]
        elif confidence is None:
            lines = ["The rows are everyone of interest, so their exact rates decide."]
        else:
            lines = [
                "The rows are an independent random sample of the people of interest, and not "
                f"the model's training rows. The ranges hold together with {confidence * 100:g}% "
                "confidence, and they decide the verdict."
            ]
        if self._is_compiled:
            lines.append(f"Proved rates hold for {self.population.description}.")
        else:
            lines.append(
                f"Judged on the rows alone, with no proof: {facts.subject} cannot be compiled, "
                f"because {facts.why_not_compiled}."
            )
        if solver := facts.goal.solver:
            lines.append(f"The proofs trust {solver.name}, given weights rounded outward.")
        if facts.training_sign:
            lines.append(f"Nothing is certified on training rows, and {facts.training_sign}.")
        return [*lines, *facts.remarks, *self._notes_on_rows(), *self._notes_on_width()]

    @property
    def _is_compiled(self) -> bool:
        return self.circumstances.why_not_compiled is None

    def _notes_on_rows(self) -> list[str]:
        groups = self.result.groups
        counts = {
            f"the metrics, because {why}": sum(g.rate.rows for g in groups if g.left_out == why)
            for why in dict.fromkeys(each.left_out for each in groups if each.left_out)
        }
        counts["the error rates, because the label is missing"] = sum(
            each.rate.rows - each.odds[0].rows - each.odds[1].rows for each in groups if each.odds
        )
        return [f"Rows left out of {where}: {count:,}." for where, count in counts.items() if count]

    def _notes_on_width(self) -> list[str]:
        rates = [rate for each in self.result.groups for rate in (each.rate, *each.odds)]
        proved = [bounds for rate in rates if (bounds := rate.figure[View.VERIFIED])]
        if extremes := self.result.extremes:
            proved += [extremes.highest, extremes.lowest]
        widest = max((bounds.width for bounds in proved if not bounds.is_exact), default=0)
        if widest <= self.circumstances.goal.max_width:
            return []
        limit = "time limit" if self.circumstances.timed_out else "limit on work or digits"
        return [
            f"The {limit} left proved bounds up to {float(widest):.2g} wide, where "
            f"{self.circumstances.goal.max_width:g} was sought. They still hold."
        ]

    def blocks(self) -> list[Block]:
        shown = verify_text.blocks(
            self.result, self.settings, self.circumstances.favorable, self._is_compiled
        )
        if self.attribution:
            shown.append(verify_text.attribution(self.attribution, self.result, self._is_compiled))
        return [*shown, Notes("What this rests on", self.assumptions)]

    def _fields(self) -> dict[str, Any]:
        result, settings, extremes = self.result, self.settings, self.result.extremes
        most, least = (
            each and each.group.values for each in (result.most_favored, result.least_favored)
        )
        if extremes:
            most, least = extremes.most_favored, extremes.least_favored
        return {
            "verdict": self.verdict.value,
            "reason": result.reason,
            "rows_needed": result.rows_needed,
            "basis": [basis.value for basis in self.basis],
            "confidence": settings.confidence,
            "population_verdict": self.population_verdict.value,
            "population": self.population.kind,
            "compiled": self._is_compiled,
            "favorable": self.circumstances.favorable,
            "rows": sum(each.rate.rows for each in result.groups),
            "groups": [_group_fields(each) for each in result.groups],
            "metrics": {
                metric.value: {
                    **_figure_fields(figure),
                    "limit": float(settings.limits[metric]) if metric in settings.limits else None,
                    "verdict": (verdict := result.overall.verdicts.get(metric)) and verdict.value,
                }
                for metric, figure in result.overall.figures.items()
            },
            "most_favored": most and dict(most),
            "least_favored": least and dict(least),
            "search": extremes
            and {
                "groups": extremes.group_count,
                "highest_rate": extremes.highest.to_list(),
                "lowest_rate": extremes.lowest.to_list(),
            },
            "reference": settings.reference and dict(settings.reference),
            "attribution": [
                {"column": each.column}
                | {metric.value: _figure_fields(figure) for metric, figure in each.figures.items()}
                for each in self.attribution
            ],
            "assumptions": self.assumptions,
        }


def _group_fields(each: GroupResult) -> dict[str, Any]:
    fields = {
        "group": dict(each.group.values),
        **_rate_fields(each.rate),
        "ratio": _figure_fields(each.judgement.figures[Metric.DISPARATE_IMPACT]),
        "verdict": each.judgement.verdict.value,
        "population_verdict": each.judgement.population_verdict.value,
        "left_out": each.left_out,
    }
    if each.odds:
        fields["true_positive_rate"], fields["false_positive_rate"] = map(_rate_fields, each.odds)
    return fields


def _rate_fields(rate: Rate) -> dict[str, Any]:
    return {"rows": rate.rows, "favored": rate.favored, **_figure_fields(rate.figure)}


def _figure_fields(figure: Figure) -> dict[str, Any]:
    fields: dict[str, Any] = {view.value: b and b.to_list() for view, b in figure.items()}
    return fields | {"observed": fields["observed"] and fields["observed"][0]}
