"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.pseudo_boolean.conjunctions import solve_constraints as solve

__all__ = ["solve"]
