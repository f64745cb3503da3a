"""Options and output that the commands share."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from evenhand.ir.errors import InputError
from evenhand.ir.verdict import Verdict

if TYPE_CHECKING:
    from evenhand.reports.report import Report

_EXIT_STATUS = {None: 0, Verdict.CERTIFIED: 0, Verdict.REFUTED: 1, Verdict.UNKNOWN: 3}

Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the report as a web page.")
]
Encoding = Annotated[
    str, typer.Option(metavar="NAME", help="The encoding of text tables, such as cp1252.")
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark, if numbers are ambiguous.")
]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Stop then, and report what is known.")
]
Jobs = Annotated[int | None, typer.Option("--jobs", metavar="N", help="Cores to use; -1 is all.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The seed of every random choice.")]
Features = Annotated[
    str | None, typer.Option(metavar="COLUMNS", help="The model's inputs, separated by commas.")
]


def names(text: str) -> list[str]:
    """The names in a list that was typed with commas between them."""
    return [name.strip() for name in text.split(",") if name.strip()]


def pairs(option: str, text: str) -> dict[str, str]:
    """The entries of a list that was typed as `column=value,column=value`."""
    entries: dict[str, str] = {}
    for entry in names(text):
        column, equals, value = (part.strip() for part in entry.partition("="))
        if not equals or column in entries:
            raise InputError(f"{option} takes column=value once for each column, not {entry!r}.")
        entries[column] = value
    return entries


def publish(report: "Report", as_json: bool, html: Path | None) -> None:
    """Print the report first, so that a page that cannot be written loses nothing."""
    from rich.console import Console

    from evenhand.reports.terminal import show

    if as_json:
        print(json.dumps(report.to_dict(), indent=2, allow_nan=False))
    elif sys.stdout.isatty():
        show(report.blocks(), Console())
    else:
        print(report)
    if html is not None:
        report.to_html(html)


def finish(report: "Report", as_json: bool, html: Path | None) -> NoReturn:
    """Publish the report, and exit with the status of its verdict."""
    publish(report, as_json, html)
    raise typer.Exit(_EXIT_STATUS[report.verdict])
