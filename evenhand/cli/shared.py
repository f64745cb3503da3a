"""Options and output that the commands share."""

import csv
import inspect
import io
import json
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, fields, is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from evenhand.cli.invocation import recorded
from evenhand.ir.verdict import Verdict
from evenhand.support.errors import InputError
from evenhand.support.files import once, setting

if TYPE_CHECKING:
    import pandas as pd

    from evenhand.reports.report import Report

BAD_INPUT = 2
# Python's own status for a crash is 1, which would read as "refuted".
CRASH = 4
_EXIT_STATUS = {None: 0, Verdict.CERTIFIED: 0, Verdict.REFUTED: 1, Verdict.UNKNOWN: 3}
_COLLECTED: ContextVar[list["Report"] | None] = ContextVar("collected", default=None)
_HEADERS: ContextVar[list[list[str]] | None] = ContextVar("headers", default=None)


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


Json = Annotated[bool, flag("--json", "Print JSON in place of the tables.")]
TimeLimit = Annotated[float | None, option("SECONDS", "Stop then, and report what is known.")]
Jobs = Annotated[int | None, option("N", "Cores to use; -1 is all.")]
Seed = Annotated[int, option("N", "The seed of every random choice.")]
Features = Annotated[str | None, option("COLUMNS", "The model's inputs, separated by commas.")]


def with_bundles(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass of options as one argument. Typer sees each field.

    While the command runs, its reports record it, and nothing is written over its inputs.
    """
    own = inspect.signature(command).parameters
    kinds = {name: each.annotation for name, each in own.items()}
    bundles: dict[str, Any] = {name: kind for name, kind in kinds.items() if is_dataclass(kind)}

    @wraps(command)
    def run(**given: Any) -> None:
        context = given["context"] if "context" in own else given.pop("context")
        for name, bundle in bundles.items():
            given[name] = bundle(**{field.name: given.pop(field.name) for field in fields(bundle)})
        with recorded(context, leave_out=OUTPUT_OPTIONS):
            command(**given)

    spread = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, each in own.items()
        for parameter in (
            inspect.signature(bundles[name]).parameters.values() if name in bundles else [each]
        )
    ]
    if "context" not in own:
        keyword = inspect.Parameter.KEYWORD_ONLY
        spread.append(inspect.Parameter("context", keyword, annotation=typer.Context))
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    vars(run)["__signature__"] = inspect.Signature(spread)
    return run


@dataclass(frozen=True, kw_only=True)
class TableFormat:
    encoding: Annotated[str, option("NAME", "The encoding of text tables, such as cp1252.")] = (
        "utf-8-sig"
    )
    decimal: Annotated[
        str | None, option("MARK", "The decimal mark, if numbers are ambiguous.")
    ] = None
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook.")] = None
    columns: Annotated[str | None, option("COLUMNS", "The names for a table with no header.")] = (
        None
    )

    def read(self, path: Path) -> "pd.DataFrame":
        table = _read_table(path, **self.table_options)
        if (headers := _HEADERS.get()) is not None:
            headers.append(list(map(str, table.columns)))
        return table

    @property
    def table_options(self) -> dict[str, Any]:
        options = {field.name: getattr(self, field.name) for field in fields(TableFormat)}
        return options | {"columns": None if self.columns is None else tuple(names(self.columns))}


@once
def _read_table(path: Path, **options: Any) -> "pd.DataFrame":
    from evenhand.readers.tables.sources import read_table

    return read_table(path, **options)


@dataclass(frozen=True, kw_only=True)
class Output:
    as_json: Json = False
    html: Annotated[Path | None, option("FILE", "Also write the report as a web page.")] = None
    junit: Annotated[Path | None, option("FILE", "Also write the verdicts as JUnit XML.")] = None
    csv: Annotated[Path | None, option("FOLDER", "Also write the tables there as CSV.")] = None
    witnesses: Annotated[
        bool, flag("--witnesses", "Let those files hold values of single rows.")
    ] = False

    def publish(self, report: "Report") -> None:
        """Write the files first, since a pipe may keep the printing waiting."""
        if (collected := _COLLECTED.get()) is not None:
            collected.append(report)
            return
        try:
            self._write(report)
        finally:  # A file that cannot be written loses nothing else.
            self._print(report)

    def finish(self, report: "Report") -> NoReturn:
        """Publish the report, and exit with the status of its verdict."""
        self.publish(report)
        raise typer.Exit(exit_status(report))

    def _print(self, report: "Report") -> None:
        from rich.console import Console

        from evenhand.reports.terminal import show

        if self.as_json:
            print(json.dumps(report.to_dict(), indent=2, allow_nan=False))
        elif sys.stdout.isatty():
            show(report.document(), Console())
        else:
            print(report)

    def _write(self, report: "Report") -> None:
        from evenhand.reports.junit import write_junit

        writers: list[tuple[Path | None, Callable[..., object]]] = [
            (self.html, report.to_html),
            (self.junit, partial(write_junit, report)),
            (self.csv, report.to_csv),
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


OUTPUT_OPTIONS = frozenset(field.name for field in fields(Output))


def exit_status(report: "Report") -> int:
    """Work that was interrupted has not finished, even if nothing was required of it."""
    if report.verdict is None and report.provenance and report.provenance.interrupted:
        return _EXIT_STATUS[Verdict.UNKNOWN]
    return _EXIT_STATUS[report.verdict]


def collecting(reports: list["Report"]) -> AbstractContextManager[None]:
    """A context in which commands add their reports to the list, and publish nothing."""
    return setting(_COLLECTED, reports)


def noting_headers(headers: list[list[str]]) -> AbstractContextManager[None]:
    """A context in which each table that a command reads adds its column names to the list."""
    return setting(_HEADERS, headers)


def names(text: str) -> list[str]:
    """The names in a list that was typed with commas. Double quotes keep a comma in a name."""
    lines = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    return [name.strip() for line in lines for name in line if name.strip()]


def joined(items: Iterable[str]) -> str:
    """The text that `names` reads as these items."""
    line = io.StringIO()
    csv.writer(line).writerow(items)
    return line.getvalue().removesuffix("\r\n")


def pairs(option: str, text: str) -> dict[str, str]:
    """The entries of a list that was typed as `column=value,column=value`."""
    entries: dict[str, str] = {}
    for entry in names(text):
        column, equals, value = (part.strip() for part in entry.partition("="))
        if not equals or column in entries:
            raise InputError(f"{option} takes column=value once for each column, not {entry!r}.")
        entries[column] = value
    return entries
