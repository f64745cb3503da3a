"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.inference.clause_trees import _MOST_EXTRA_NODES

__all__ = ["_MOST_EXTRA_NODES"]
