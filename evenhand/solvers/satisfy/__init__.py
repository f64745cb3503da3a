"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers import MOST_ADDED
from evenhand.solvers.feasibility.box_search import BoxSearch as Search

__all__ = ["MOST_ADDED", "Search"]
