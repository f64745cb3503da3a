"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.ensembles.splitting import FIXED_WORK

__all__ = ["FIXED_WORK"]
