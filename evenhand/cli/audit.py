"""`evenhand audit` and `evenhand init`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli import shared, subject
from evenhand.cli.invocation import require_safe_outputs
from evenhand.cli.shared import BAD_INPUT, CRASH, flag, option
from evenhand.support.errors import listing
from evenhand.support.files import protecting, reading_once, write_text
from evenhand.support.redaction import revealed


def command(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="AUDIT", help="A TOML file, as init writes.")],
    output: shared.Output,
    allow_pickle: subject.AllowPickle = False,
) -> None:
    """Run the checks in an audit file, for one report and one exit status."""
    from evenhand.cli.auditing import audit
    from evenhand.cli.auditing.plan import read_plan

    with reading_once(), protecting(read_plan(path, allow_pickle).files):
        require_safe_outputs(context)
        report = audit(path, allow_pickle=allow_pickle)
        output.publish(report)
    if failed := [check for check in report.checks if check.report is None]:
        for error in dict.fromkeys(revealed(check.error or "") for check in failed):
            typer.echo(f"evenhand: {error}", err=True)
        if not (report.provenance and report.provenance.interrupted):
            raise typer.Exit(CRASH if any(check.crashed for check in failed) else BAD_INPUT)
    raise typer.Exit(shared.exit_status(report))


@dataclass(frozen=True, kw_only=True)
class Choices(shared.TableFormat):
    decision: Annotated[str | None, option("COLUMN", "A column of decisions, or scores.")] = None
    model: Annotated[Path | None, option("FILE", "A fitted model, in place of --decision.")] = None
    threshold: Annotated[
        str | None, option("CUTS", "For scores: one cut-off or several, such as 5,8; or median.")
    ] = None
    favorable: Annotated[
        str | None, option("VALUE", "The good outcome. For scores, high or low.")
    ] = None
    protected: Annotated[
        str | None, option("COLUMNS", "The groups.  [default: columns named sex, race and so on]")
    ] = None
    bins: subject.Bins = ""
    label: Annotated[str | None, option("COLUMN", "The true outcomes.")] = None
    favorable_label: Annotated[
        str | None, option("VALUE", "The good true outcome, if it is spelled otherwise.")
    ] = None
    census: Annotated[bool, flag("--census", "The rows are everyone: exact rates decide.")] = False


def init(
    data: subject.Data,
    choices: Choices,
    to: Annotated[Path, option("FILE", "The new file.")] = Path("audit.toml"),
) -> None:
    """Write a starting audit file for a table. It never replaces a file."""
    from evenhand.cli.auditing.starter import start

    starter = start(data, choices, to.parent)
    write_text(to, starter.text, overwrite=False)
    run = f"evenhand audit {shlex.quote(str(to))} --html report.html"
    first = f"Fill in {listing(starter.open_keys)} there, then" if starter.open_keys else "Now"
    typer.echo("\n".join([f"Wrote {to}.", *starter.remarks, f"{first} run: {run}"]), err=True)
