"""Moved to `readers.preprocessing`."""

from typing import Any

from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.pipelines import as_array
from evenhand.readers.preprocessing.traits import traits_of

__all__ = ["as_array", "parts", "works_row_by_row"]


def parts(steps: list[Any]) -> list[tuple[Any, None]]:
    return [(visit.step, None) for visit in Lineage(steps, ()).visits]


def works_row_by_row(part: Any) -> bool:
    return traits_of(part).row_by_row
