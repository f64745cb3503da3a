"""Options and output that the commands share."""

import inspect
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from evenhand.ir.errors import InputError
from evenhand.ir.verdict import Verdict

if TYPE_CHECKING:
    import pandas as pd

    from evenhand.reports.report import Report

_EXIT_STATUS = {None: 0, Verdict.CERTIFIED: 0, Verdict.REFUTED: 1, Verdict.UNKNOWN: 3}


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
    """Let a command take a dataclass of options as one argument. Typer sees each field."""
    own = inspect.signature(command).parameters
    kinds = {name: each.annotation for name, each in own.items()}
    bundles: dict[str, Any] = {name: kind for name, kind in kinds.items() if is_dataclass(kind)}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, bundle in bundles.items():
            given[name] = bundle(**{field.name: given.pop(field.name) for field in fields(bundle)})
        command(**given)

    spread = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, each in own.items()
        for parameter in (
            inspect.signature(bundles[name]).parameters.values() if name in bundles else [each]
        )
    ]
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

    def read(self, path: Path) -> "pd.DataFrame":
        from evenhand.readers.tables import read_table

        return read_table(path, encoding=self.encoding, decimal=self.decimal)


@dataclass(frozen=True, kw_only=True)
class Output:
    as_json: Json = False
    html: Annotated[Path | None, option("FILE", "Also write the report as a web page.")] = None

    def publish(self, report: "Report") -> None:
        """Print the report first, so that a page that cannot be written loses nothing."""
        from rich.console import Console

        from evenhand.reports.terminal import show

        if self.as_json:
            print(json.dumps(report.to_dict(), indent=2, allow_nan=False))
        elif sys.stdout.isatty():
            show(report.blocks(), Console())
        else:
            print(report)
        if self.html is not None:
            report.to_html(self.html)

    def finish(self, report: "Report") -> NoReturn:
        """Publish the report, and exit with the status of its verdict."""
        self.publish(report)
        raise typer.Exit(_EXIT_STATUS[report.verdict])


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
