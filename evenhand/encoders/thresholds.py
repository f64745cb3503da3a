"""Temporary re-exports, until the callers import from the new place."""

from evenhand.encoders.models import on_runs, renamed, thresholds_of, ways
from evenhand.ir.scores import Threshold, used_keys
from evenhand.ir.scores import change_points as changes

__all__ = ["Threshold", "changes", "on_runs", "renamed", "thresholds_of", "used_keys", "ways"]
