"""Assertions for your own tests. They take the report of any verb, or of an audit."""

from collections.abc import Collection

from evenhand.ir.verdict import Verdict
from evenhand.reports.audit import checks_of
from evenhand.reports.report import Report
from evenhand.support.errors import InputError

__all__ = ["assert_certified", "assert_not_refuted"]

__tracebackhide__ = True  # pytest then shows the line in your test, and not these.


def assert_certified(report: Report) -> None:
    """Fail, with the groups and their rates, unless every requirement is certified.

    A report with no requirement fails too, since such a test could never fail otherwise.
    """
    _require(report, {Verdict.CERTIFIED})


def assert_not_refuted(report: Report) -> None:
    """As `assert_certified`, but "unknown" passes. A check that did not run still fails."""
    _require(report, {Verdict.CERTIFIED, Verdict.UNKNOWN})


def _require(report: Report, accepted: Collection[Verdict]) -> None:
    if not isinstance(report, Report):
        raise InputError(f"report must be what a verb returned, not {type(report).__name__}.")
    checks = checks_of(report)
    if report.verdict is None:
        failed, heading = checks, "Nothing was required, so nothing is certified."
    else:
        failed = [c for c in checks if c.report is None or c.verdict not in (None, *accepted)]
        heading = " ".join(f"{check.verdict}: {check.finding}" for check in failed[:1])
    if failed:
        details = [f"{check.name}\n{check.to_text()}" for check in failed]
        raise AssertionError("\n\n".join([heading, *details]))
