"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.ssat.external import find_solver

__all__ = ["find_solver"]
