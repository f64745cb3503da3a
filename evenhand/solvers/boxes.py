"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.inference.boxes import solve

__all__ = ["solve"]
