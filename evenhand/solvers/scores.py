"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.ensembles.portfolio import uses_threads

__all__ = ["uses_threads"]
