"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.ensembles.grids import load

__all__ = ["load"]
