"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.inference.enumeration import exact_chances, list_outcomes, solve

__all__ = ["exact_chances", "list_outcomes", "solve"]
