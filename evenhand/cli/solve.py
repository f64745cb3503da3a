"""`evenhand solve`."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.shared import Json, Output, TimeLimit


def command(
    formula: Annotated[Path, typer.Argument(metavar="FORMULA", help="An SDIMACS file.")],
    solver: Annotated[
        str | None,
        typer.Option(metavar="PROGRAM", help="Use SharpSSAT or ssatABC, by name or by path."),
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Give the value as a fraction.")] = False,
    time_limit: TimeLimit = None,
    cache_mb: Annotated[
        int, typer.Option(metavar="N", help="Megabytes for remembering solved parts.")
    ] = 1024,
    as_json: Json = False,
) -> None:
    """What is the value of this stochastic satisfiability (SSAT) formula?"""
    from evenhand.api.solve import solve

    report = solve(formula, solver=solver, exact=exact, time_limit=time_limit, cache_mb=cache_mb)
    Output(as_json=as_json).finish(report)
