"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.ssat.cnf import to_sdimacs

__all__ = ["to_sdimacs"]
