"""Temporary re-exports, until the callers import from the new place."""

from typing import Any

from evenhand import solvers
from evenhand.ir.bounds import Bounds
from evenhand.solvers import probability as solve
from evenhand.solvers.goal import Decisions

__all__ = ["solve"]
STRUCTURED_ENGINES = ()


def optimize(*query: Any) -> tuple[Bounds, Decisions | None]:
    found = solvers.optimize(*query)
    return found.bounds, found.decisions
