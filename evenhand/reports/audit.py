"""The report of an audit: several checks, and one verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evenhand.ir.bounds import Bounds, as_written
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports.document import (
    UNDEFINED,
    Block,
    Finding,
    Notes,
    Section,
    Table,
    percent,
    span,
)
from evenhand.reports.provenance import Input
from evenhand.reports.report import Report
from evenhand.reports.terminal import to_text
from evenhand.support.redaction import redacted, revealed, shown

if TYPE_CHECKING:
    import pandas as pd

_SAME_FOR_COMMAND_AND_CALL = ("inputs", "versions", "interrupted")
_NOT_RUN, _NOT_REQUIRED = "did not run", "no requirement"
_WORDS = {
    Verdict.REFUTED: ("is refuted", "are refuted"),
    _NOT_RUN: (_NOT_RUN, _NOT_RUN),
    Verdict.UNKNOWN: ("is undecided", "are undecided"),
    Verdict.CERTIFIED: ("is certified", "are certified"),
    _NOT_REQUIRED: ("has no requirement", "have no requirement"),
}


@dataclass(frozen=True)
class Check:
    """A report, or else the reason why there is none."""

    name: str
    report: Report | None
    command: str = ""
    error: str | None = None
    """`Redacted`, if it may quote a cell."""
    crashed: bool = False
    """Whether the error is a fault in a program, and not in the input."""
    unused: Sequence[str] = ()
    """The audit's shared keys that this check's command does not take."""

    @property
    def verdict(self) -> Verdict | None:
        """None only if the check ran to its end and nothing was required."""
        if self.report is None:
            return Verdict.UNKNOWN
        provenance = self.report.provenance
        is_cut_short = provenance is not None and provenance.interrupted
        return self.report.verdict or (Verdict.UNKNOWN if is_cut_short else None)

    @property
    def finding(self) -> str:
        return next((each.text for each in self.blocks if isinstance(each, Finding)), "")

    def to_text(self, *, witnesses: bool = False) -> str:
        """For logs, which many can read: values of single rows only on request."""
        return to_text(self.blocks, witnesses=witnesses)

    @cached_property
    def blocks(self) -> list[Block]:
        if self.report is None:
            safe, whole = (
                f"The check did not run. {each}"
                for each in (self.error, revealed(self.error or ""))
            )
            if safe != whole:
                safe += f" For the whole message, which may quote the data, run: {self.command}"
            return [Finding(redacted(safe, whole), self.verdict)]
        return self.report.document()

    @cached_property
    def fields(self) -> dict[str, Any]:
        return {} if self.report is None else self.report.to_dict()


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport(Report):
    """Each check's report. The audit is certified only if every requirement is."""

    name: str
    checks: Sequence[Check]

    kind = "audit"

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.name

    @property
    def verdict(self) -> Verdict | None:
        verdicts = [check.verdict for check in self.checks if check.verdict]
        return Verdict.of_all(verdicts) if verdicts else None

    @property
    def reports(self) -> dict[str, Report]:
        """The reports of the checks that ran, by name."""
        return {check.name: check.report for check in self.checks if check.report is not None}

    @property
    def further_inputs(self) -> list[Input]:
        """The files that the checks read, each once."""
        records = [report.provenance for report in self.reports.values()]
        by_source = {each.source: each for own in records if own for each in own.inputs}
        return list(by_source.values())

    @property
    def confidence(self) -> float | None:
        """For the verdicts and findings of all checks together, by the union bound."""
        return float(max(1 - sum(self._risks), 0)) if self._risks else None

    @property
    def assumptions(self) -> list[str]:
        lines = ["Each check rests on the assumptions that are listed with it."]
        if len(risks := self._risks) > 1:
            level = math.floor(max(1 - sum(risks), 0) * 1000) / 10
            lines.append(
                f"{len(risks)} checks rest on statistics. Their verdicts and findings hold "
                f"together with at least {level:g}% confidence, however the checks overlap."
            )
        return lines

    @property
    def _risks(self) -> list[Fraction]:
        levels = [check.fields.get("confidence") for check in self.checks]
        return [1 - as_written(level) for level in levels if level is not None]

    def tables(self, *, witnesses: bool = False) -> dict[str, "pd.DataFrame"]:
        import pandas as pd  # Here, so that `solve` starts without it.

        summary = pd.DataFrame([_check_fields(check, witnesses) for check in self.checks])
        return {"checks": summary.drop(columns="unused")} | {
            f"{name}-{own}": frame
            for name, report in self.reports.items()
            for own, frame in report.tables(witnesses=witnesses).items()
        }

    def blocks(self) -> list[Block]:
        rows = [[check.name, _outcome(check), _figure(check.fields)] for check in self.checks]
        return [
            Finding(self._summary(), self.verdict),
            Table("Checks", ["Check", "Verdict", "Measured"], rows, text_columns=3),
            Notes("What this rests on", self.assumptions),
            *map(_section, self.checks),
        ]

    def _summary(self) -> str:
        """The counts, and the finding of the first check that stands in the way of a pass."""
        outcomes = [_outcome(check) for check in self.checks]
        counts = [
            f"{count} {of_one if count == 1 else of_several}"
            for outcome, (of_one, of_several) in _WORDS.items()
            if (count := outcomes.count(outcome))
        ]
        worst = self.checks[outcomes.index(min(outcomes, key=list(_WORDS).index))]
        text = f"Of {len(outcomes)} checks, {' and '.join(', '.join(counts).rsplit(', ', 1))}."
        if len(outcomes) > 1 and worst.verdict in (None, Verdict.CERTIFIED):
            return text
        lead = f"{text} " * (len(outcomes) > 1) + f"{worst.name}: "
        return redacted(lead + worst.finding, lead + revealed(worst.finding))

    def _fields(self) -> dict[str, Any]:
        used = {basis for check in self.checks for basis in check.fields.get("basis", ())}
        whole = _provenance_fields(self)
        return {
            "verdict": self.verdict and self.verdict.value,
            "title": self.name,
            "basis": [basis.value for basis in Basis if basis.value in used],
            "confidence": self.confidence,
            "assumptions": self.assumptions,
            "checks": [
                _check_fields(check, witnesses=True)
                | {"report": check.report and check.report.to_dict()}
                | {"provenance": _provenance_fields(check.report)}
                for check in self.checks
            ],
            "provenance": whole and {key: whole[key] for key in _SAME_FOR_COMMAND_AND_CALL},
        }


def _provenance_fields(report: Report | None) -> dict[str, Any] | None:
    return report.provenance.to_dict() if report and report.provenance else None


def _outcome(check: Check) -> str:
    return _NOT_RUN if check.report is None else check.verdict or _NOT_REQUIRED


def _figure(fields: Mapping[str, Any]) -> str:
    """The figure that a check's requirement is about, in a few words."""
    match fields:
        case {"report": "verify", "metrics": metrics}:
            required = {name: each for name, each in metrics.items() if each["limit"] is not None}
            return "; ".join(
                f"{name.replace('_', ' ')} {_value(m)}" for name, m in required.items()
            )
        case {"report": "certify", "certified": share}:
            return f"{percent(share)} of the rows certified"
        case {"report": "scan", "findings": findings}:
            return f"subgroups with a gap: {len(findings)}"
        case {"report": "solve", "probability": float(value)}:
            return f"probability {value:g}"
    return ""


def _value(metric: Mapping[str, Any]) -> str:
    if metric["observed"] is not None:
        return f"{metric['observed']:.3f}"
    ends = metric["verified"]
    return span(Bounds(*map(Fraction, ends))) if ends and None not in ends else UNDEFINED


def _section(check: Check) -> Section:
    blocks = list(check.blocks)
    if check.unused:
        blocks.append(Notes("Shared keys that this check does not use", [", ".join(check.unused)]))
    blocks.append(Notes("To run this check alone", [check.command], is_code=True))
    return Section(check.name, check.verdict, blocks)


def checks_of(report: Report) -> Sequence[Check]:
    """Any report as checks: an audit's own, or the report itself as the only one."""
    return report.checks if isinstance(report, AuditReport) else [Check(report.title, report)]


def _check_fields(check: Check, witnesses: bool) -> dict[str, Any]:
    return {
        "name": check.name,
        "verdict": check.verdict and check.verdict.value,
        "finding": shown(check.finding, witnesses),
        "error": check.error and shown(check.error, witnesses),
        "command": check.command,
        "unused": list(check.unused),
    }
