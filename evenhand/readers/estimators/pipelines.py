"""Moved to `readers.preprocessing`."""

from evenhand.readers.preprocessing.lineage import feature_sources, steps_by_column
from evenhand.readers.preprocessing.pipelines import NotCompilable, behaves_as, seeded, unwrap

__all__ = ["NotCompilable", "behaves_as", "feature_sources", "seeded", "steps_by_column", "unwrap"]
