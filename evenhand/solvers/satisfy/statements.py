"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.feasibility.constraints import as_constraint as possibly
from evenhand.solvers.feasibility.constraints import under_approximation as strictest

__all__ = ["possibly", "strictest"]
