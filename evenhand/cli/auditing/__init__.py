"""Audits. An audit file is a list of commands, which is why this sits among them."""

import os
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from evenhand.api.calls import verb
from evenhand.cli.auditing.plan import Step, read_plan
from evenhand.cli.invocation import key_of, line_of
from evenhand.cli.shared import collecting, names, noting_headers
from evenhand.reports.audit import AuditReport, Check
from evenhand.reports.report import Report
from evenhand.support.clock import interrupted, progress
from evenhand.support.errors import InputError, first_line
from evenhand.support.files import reading_once
from evenhand.support.redaction import redacted, redacted_error


@verb
def audit(path: str | os.PathLike[str], *, allow_pickle: bool = False) -> AuditReport:
    """Run the checks of an audit file, and give one report with one verdict.

    A fault in the file raises `InputError` before any check runs. A check that fails to run is
    reported beside the others, and keeps the audit from being certified.

    Parameters
    ----------
    path
        A TOML file, such as `evenhand init` writes. The paths in it are relative to its folder.
    allow_pickle
        Whether its models may be pickle or joblib files. Loading one runs any code in it.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the path of an audit file, not {type(path).__name__}.")
    plan = read_plan(Path(path), allow_pickle is True)
    checks = []
    with reading_once(), progress("Checks", len(plan.steps)) as advance:
        for step in plan.steps:
            checks.append(_run(step))
            advance(1)
    return AuditReport(plan.title, checks)


def _run(step: Step) -> Check:
    line, reports = line_of(step.context), list[Report]()
    headers: list[list[str]] = []
    if interrupted():
        return Check(step.name, None, line, "The audit was interrupted before it.")
    try:
        with collecting(reports), noting_headers(headers), suppress(typer.Exit), step.context:
            step.context.command.invoke(step.context)
        return Check(step.name, reports[0], line, unused=step.unused)
    except InputError as error:
        return Check(step.name, None, line, _redacted(error, step.context, headers))
    except Exception as error:  # The other checks' results are worth keeping.
        traceback.print_exc()
        safe, whole = (f"It crashed with {e}." for e in (type(error).__name__, first_line(error)))
        return Check(step.name, None, line, redacted(safe, whole), crashed=True)


def _redacted(error: InputError, context: Any, headers: list[list[str]]) -> str:
    """In any file, a check's error may quote the check's keys and values, and its columns."""
    keys, known, columns = set(), set(), set()
    for parameter in context.command.params:
        keys |= {key_of(parameter), *parameter.opts}
        if context.get_parameter_source(parameter.name).name == "COMMANDLINE":
            text = str(context.params[parameter.name])
            known |= {text, *names(text)}
            columns |= {*names(text)} if parameter.metavar in ("COLUMN", "COLUMNS") else set()
    # A first line in which the check finds none of its columns may be a person's row.
    known.update(*(header for header in headers if columns & {*header}))
    return redacted_error(error, known, keys)
