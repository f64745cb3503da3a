"""The requests to run a file: a formula, or an audit."""

import os
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from evenhand.api import options as shared
from evenhand.api.options import (
    COUNT,
    FILE,
    FLAG,
    TEXT,
    Option,
    Request,
)
from evenhand.support.errors import require_count

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, eq=False)
class SolveRequest(Request):
    """The probability that an SSAT formula is true, when both players play their best."""

    formula: Annotated[
        str | os.PathLike[str],
        Option("An SDIMACS file. In Python also its text.", FILE, positional=True),
    ]
    _: KW_ONLY
    solver: shared.SolverProgram = None
    exact: Annotated[bool, Option("Give the value as a fraction, however large.", FLAG)] = False
    time_limit: shared.TimeLimit = None
    cache_mb: Annotated[
        int,
        Option(
            "Megabytes for caching solved components.",
            COUNT,
            partial(require_count, least=1, most=500_000),
        ),
    ] = 1024


@dataclass(frozen=True, eq=False)
class AuditRequest(Request):
    """Run the checks of an audit file, and give one report with one verdict.

    A fault in the file raises `InputError` before any check runs. A check that fails to run is
    reported beside the others, and keeps the audit from being certified.
    """

    path: Annotated[
        str | os.PathLike[str],
        Option("A TOML file, as `evenhand init` writes.", FILE, positional=True),
    ]
    _: KW_ONLY
    allow_pickle: shared.AllowPickle = False
    date: Annotated[str | None, Option("The date to print, in place of the file's.", TEXT)] = None
    author: Annotated[str | None, Option("The author to print, in place of the file's.", TEXT)] = (
        None
    )
