"""Audits: from a TOML file to requests, and from their reports to one verdict."""

import os
import traceback
from pathlib import Path

from evenhand.api.audit.plan import read_plan
from evenhand.api.audit.variants import PlannedCheck
from evenhand.api.calls import verb
from evenhand.api.commands import Invocation
from evenhand.api.options import COLUMN, COLUMNS, names
from evenhand.api.requests.files import AuditRequest
from evenhand.reports.audit import AuditReport, Check
from evenhand.support.clock import interrupted, progress
from evenhand.support.errors import InputError, first_line
from evenhand.support.files import reading_once
from evenhand.support.redaction import redacted, redacted_error


@verb(AuditRequest)
def audit(request: AuditRequest) -> AuditReport:
    if not isinstance(path := request.path, str | os.PathLike):
        raise InputError(f"path must be the path of an audit file, not {type(path).__name__}.")
    heading, planned = read_plan(Path(path), request.allow_pickle is True)
    checks = []
    with reading_once(), progress("Checks", len(planned)) as advance:
        for each in planned:
            checks.append(_run(each))
            advance(1)
    day, author = str(request.date or heading.date), str(request.author or heading.author)
    return AuditReport(heading.title, checks, heading.text, day or None, author or None)


def _run(check: PlannedCheck) -> Check:
    name, invocation, line = check.name, check.invocation, check.invocation.line()
    if interrupted():
        return Check(name, None, line, "The audit was interrupted before it.")
    try:
        return Check(name, invocation.run(), line, unused=check.unused)
    except InputError as error:
        return Check(name, None, line, _redacted(error, invocation))
    except Exception as error:  # The other checks' results are worth keeping.
        traceback.print_exc()
        safe, whole = (f"It crashed with {e}." for e in (type(error).__name__, first_line(error)))
        return Check(name, None, line, redacted(safe, whole), crashed=True)


def _redacted(error: InputError, invocation: Invocation) -> str:
    """In any file, a check's error may quote the check's keys and values, and its columns."""
    known, columns = set(), set()
    for key, value in invocation.given:
        known |= {str(value), *names(str(value))}
        columns |= {*names(value)} if key.form in (COLUMN, COLUMNS) else set()
    # A first line in which the check finds none of its columns may be a person's row.
    known.update(*(header for header in invocation.loader.headers if columns & {*header}))
    keys = invocation.command.keys.values()
    return redacted_error(error, known, [own for key in keys for own in (key.name, key.flag)])
