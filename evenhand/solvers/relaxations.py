"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.ssat.branch_and_bound import relax

__all__ = ["relax"]
