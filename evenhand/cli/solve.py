"""`evenhand solve`."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.shared import Output, TimeLimit, flag, option


def command(
    *,
    formula: Annotated[Path, typer.Argument(metavar="FORMULA", help="An SDIMACS file.")],
    solver: Annotated[
        str | None, option("PROGRAM", "Use SharpSSAT or ssatABC, by name or by path.")
    ] = None,
    exact: Annotated[bool, flag("--exact", "Give the value as a fraction.")] = False,
    time_limit: TimeLimit = None,
    cache_mb: Annotated[int, option("N", "Megabytes for remembering solved parts.")] = 1024,
    output: Output,
) -> None:
    """What is the value of this stochastic satisfiability (SSAT) formula?"""
    from evenhand.api.solve import solve

    report = solve(formula, solver=solver, exact=exact, time_limit=time_limit, cache_mb=cache_mb)
    output.finish(report)
