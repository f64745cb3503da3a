"""Moved to `readers.models`."""

from evenhand.readers.models.monotone import coded_columns

__all__ = ["coded_columns"]
