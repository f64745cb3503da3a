"""Moved to `readers.preprocessing`."""

from evenhand.readers.preprocessing.pipelines import as_array

__all__ = ["as_array"]
