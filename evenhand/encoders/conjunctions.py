"""Temporary re-exports, until the callers import from the new place."""

from evenhand.encoders.models import _MOST_NODES, _NODES_OF_A_CLAUSE, simplified

__all__ = ["_MOST_NODES", "_NODES_OF_A_CLAUSE", "simplified"]
