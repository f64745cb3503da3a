"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.ssat.lowering import Meaning, coarsened, lower, lower_with_meanings, sides

__all__ = ["Meaning", "coarsened", "lower", "lower_with_meanings", "sides"]
