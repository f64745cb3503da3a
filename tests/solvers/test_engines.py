"""Temporary re-exports, until the callers import from the new place."""

from tests.solvers.formulas import random_constraint

__all__ = ["random_constraint"]
