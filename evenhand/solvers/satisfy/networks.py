"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.feasibility.constraints import ReluConstraint as Reaches

__all__ = ["Reaches"]
