"""Where a command's report goes, and the exit status that it gives."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from evenhand.api.options import COLUMNS, FILE, FLAG, Option, Request
from evenhand.ir.verdict import Verdict
from evenhand.support.errors import InputError

if TYPE_CHECKING:
    from evenhand.reports.report import Report

BAD_INPUT = 2
# Python's own status for a crash is 1, which would read as "refuted".
CRASH = 4
_EXIT_STATUS = {None: 0, Verdict.CERTIFIED: 0, Verdict.REFUTED: 1, Verdict.UNKNOWN: 3}


def _also(text: str, metavar: str = "FILE") -> Option:
    return Option(f"Also write {text}.", FILE(metavar), is_output=True)


@dataclass(frozen=True, kw_only=True)
class Output(Request):
    as_json: Annotated[bool, Option("Print JSON in place of the tables.", FLAG, key="json")] = False
    details: Annotated[bool, Option("Print every table and assumption.", FLAG)] = False
    html: Annotated[Path | None, _also("the report as a web page")] = None
    junit: Annotated[Path | None, _also("the verdicts as JUnit XML")] = None
    csv: Annotated[Path | None, _also("the tables there as CSV", "FOLDER")] = None
    proof: Annotated[Path | None, _also("a proof, which holds the model and columns' values")] = (
        None
    )
    witnesses: Annotated[bool, Option("Let those files hold values of single rows.", FLAG)] = False

    def publish(self, report: "Report") -> None:
        """Write the files first, since a pipe may keep the printing waiting."""
        try:
            self._write(report)
        finally:  # A file that cannot be written loses nothing else.
            self._print(report)

    def _print(self, report: "Report") -> None:
        from rich.console import Console

        from evenhand.reports.terminal import show

        if self.as_json:
            print(json.dumps(report.to_dict(), indent=2, allow_nan=False))
        elif sys.stdout.isatty():
            show(report.document(), Console(), details=self.details)
        else:
            print(report.to_text(details=self.details))

    def _write(self, report: "Report") -> None:
        from evenhand.reports.junit import write_junit

        writers: list[tuple[Path | None, Callable[..., object]]] = [
            (self.html, report.to_html),
            (self.junit, partial(write_junit, report)),
            (self.csv, report.to_csv),
            (self.proof, lambda path, witnesses: report.save_proof(path)),
        ]
        causes = []
        for path, write in writers:
            try:
                if path is not None:
                    write(path, witnesses=self.witnesses)
            except InputError as error:
                causes.append(str(error))
        if causes:
            raise InputError(" ".join(causes))


@dataclass(frozen=True)
class ProofCheck(Request):
    """Of `evenhand check-proof`."""

    path: Annotated[Path, Option("A proof file.", FILE, key="file", positional=True)]
    replay: Annotated[
        Path | None, Option("Rows to run through the proof's model.", FILE("CSV"))
    ] = None
    decisions: Annotated[
        Sequence[str], Option("Their columns of real decisions, one for each model.", COLUMNS)
    ] = ()


def exit_status(report: "Report") -> int:
    """Work that was interrupted has not finished, even if nothing was required of it."""
    if report.verdict is None and report.provenance and report.provenance.interrupted:
        return _EXIT_STATUS[Verdict.UNKNOWN]
    return _EXIT_STATUS[report.verdict]
