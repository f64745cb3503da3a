"""Temporary re-exports, until the callers import from the new place."""

from typing import Any

from evenhand.solvers import optimize
from evenhand.solvers.goal import Goal
from evenhand.solvers.ssat.solver import solve

__all__ = ["solve"]


def solve_plain(formula: Any, **options: Any) -> Any:
    return optimize(formula, Goal(**options))
