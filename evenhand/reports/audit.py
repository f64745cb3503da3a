"""The report of an audit: several checks, and one verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evenhand.ir.bounds import as_written
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports.charts import Chart
from evenhand.reports.document import (
    Block,
    Details,
    FileText,
    Notes,
    Section,
    Table,
    level,
    method,
)
from evenhand.reports.provenance import Input
from evenhand.reports.report import Report
from evenhand.reports.summary import NextStep, Summary
from evenhand.reports.terminal import to_text
from evenhand.support.errors import first_few
from evenhand.support.redaction import joined, revealed, shown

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
        return self.summary.text

    def to_text(self, *, witnesses: bool = False) -> str:
        """For logs, which many can read: values of single rows only on request."""
        return to_text(self.blocks, details=True, witnesses=witnesses)

    @cached_property
    def summary(self) -> Summary:
        if self.report is not None:
            return self.report.summary
        step = "Mend the cause. To try this check alone, run:"
        if (error := self.error or "") != revealed(error):
            step = "For the whole message, which may quote the data, run:"
        alone = NextStep(step, command=self.command)
        return Summary(
            self.verdict, f"The check {self.name!r} did not run.", [error], next_step=alone
        )

    @cached_property
    def blocks(self) -> list[Block]:
        return [self.summary] if self.report is None else self.report.document()

    @cached_property
    def fields(self) -> dict[str, Any]:
        return {} if self.report is None else self.report.to_dict()


@dataclass(frozen=True, eq=False, repr=False)
class AuditReport(Report):
    """Each check's report. The audit is certified only if every requirement is."""

    name: str
    checks: Sequence[Check]
    source: str = ""
    """The text of the audit file."""
    date: str | None = None
    author: str | None = None

    kind = "audit"

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.name

    @property
    def byline(self) -> str:
        return " \N{MIDDLE DOT} ".join(filter(None, [self.author, self.date])) or super().byline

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
            least = math.floor(max(1 - sum(risks), 0) * 1000) / 10
            lines.append(
                f"{len(risks)} checks rest on statistics. Their verdicts and findings hold "
                f"together with at least {least:g}% confidence, however the checks overlap."
            )
        return lines

    @property
    def _risks(self) -> list[Fraction]:
        levels = [check.fields.get("confidence") for check in self.checks]
        return [1 - as_written(each) for each in levels if each is not None]

    def tables(self, *, witnesses: bool = False) -> dict[str, "pd.DataFrame"]:
        import pandas as pd  # Here, so that `solve` starts without it.

        summary = pd.DataFrame([_check_fields(check, witnesses) for check in self.checks])
        return {"checks": summary.drop(columns="unused")} | {
            f"{name}-{own}": frame
            for name, report in self.reports.items()
            for own, frame in report.tables(witnesses=witnesses).items()
        }

    @cached_property
    def _worst_first(self) -> list[Check]:
        """By outcome, and then by the gap in people."""
        order = list(_WORDS)
        return sorted(self.checks, key=lambda c: (order.index(_outcome(c)), -c.summary.people))

    def blocks(self) -> list[Block]:
        checks = self._worst_first
        rules = {each.summary.rule for each in checks}
        differ = len(rules) > 1
        rows = [
            [
                c.name,
                c.summary.measured or c.summary.headline,
                *[c.summary.rule] * differ,
                _outcome(c),
            ]
            for c in checks
        ]
        columns = ["Check", "Found", *["Rule"] * differ, "Verdict"]
        caption = "" if differ or rules == {""} else f"The rule of each: {rules.pop()}"
        table = Table("All checks, the worst first", columns, rows, len(columns), caption)
        source = FileText("Its paths are relative to its own folder", self.source)
        return [
            *(each for each in checks[0].blocks[1:2] if isinstance(each, Chart)),
            table,
            *map(_section, checks),
            method(self.assumptions),
            Details("The audit file", [source] if self.source else []),
        ]

    def _summarize(self) -> Summary:
        """That of the worst check, with the count of outcomes and whom any check leaves out."""
        worst, outcomes = self._worst_first[0], list(map(_outcome, self.checks))
        own = replace(worst.summary, verdict=self.verdict)
        if len(outcomes) == 1:
            return own
        counts = [
            f"{count} {of_one if count == 1 else of_several}"
            for outcome, (of_one, of_several) in _WORDS.items()
            if (count := outcomes.count(outcome))
        ]
        tally = " and ".join(", ".join(counts).rsplit(", ", 1))
        partial = [each for each in self._worst_first if each.summary.is_partial]
        not_judged = [*own.not_judged]
        if others := [each for each in partial if each is not worst]:
            not_judged.append(joined(f"In {others[0].name!r}:", *others[0].summary.not_judged))
        if others[1:]:
            not_judged.append(f"See also {first_few([repr(each.name) for each in others[1:]])}.")
        certainty = [*own.certainty]
        if len(self._risks) > 1 and self.confidence:
            certainty.append(
                f"For all checks together, the confidence is {level(self.confidence)}."
            )
        own = replace(own, not_judged=not_judged, certainty=certainty)
        if self.verdict not in (None, Verdict.CERTIFIED):
            return replace(
                own,
                finding=[*own.finding, f"This is the worst of {len(outcomes)} checks: {tally}."],
            )
        but = ", but some people were left out" * bool(partial)
        return replace(
            own,
            headline=f"Of {len(outcomes)} checks, {tally}{but}.",
            finding=[f"{worst.name}:", own.headline, *own.finding],
            next_step=partial[0].summary.next_step if partial else own.next_step,
        )

    def _fields(self) -> dict[str, Any]:
        used = {basis for check in self.checks for basis in check.fields.get("basis", ())}
        whole = _provenance_fields(self)
        return {
            "verdict": self.verdict and self.verdict.value,
            "title": self.name,
            "date": self.date,
            "author": self.author,
            "audit_file": self.source,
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


def _section(check: Check) -> Section:
    alone = [Notes("Its command", [check.command], is_code=True)]
    if check.unused:
        alone.append(Notes("Shared keys that this check does not use", [", ".join(check.unused)]))
    return Section(check.name, check.verdict, [*check.blocks, Details("To run it alone", alone)])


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
