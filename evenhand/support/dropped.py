"""The lines of a file that are not rows of its table: how many, and why. Never what they hold.

A table carries its record in `attrs`, as JSON values, which pandas copies to tables made from it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from evenhand.support.files import setting

if TYPE_CHECKING:
    import pandas as pd

_KEY = "dropped_lines"


class DropReason(StrEnum):
    TITLE = "above the table"
    UNITS = "of units or dashes"
    HEADER = "repeating the header"
    BLANK = "blank"
    TOTALS = "of totals"
    NOTE = "of notes below the table"


@dataclass(frozen=True)
class DroppedLines:
    file: str
    reason: str
    lines: int


_NOTED: ContextVar[tuple[list[DroppedLines], ...]] = ContextVar("noted", default=())


def record_dropped(table: "pd.DataFrame", file: str, counts: Mapping[DropReason, int]) -> None:
    """Give a table that was just read from `file` its record, and no other `attrs`."""
    found = [DroppedLines(file, why.value, int(counts[why])) for why in DropReason if counts[why]]
    table.attrs = {_KEY: list(map(asdict, found))} if found else {}


def note_dropped(table: "pd.DataFrame") -> None:
    """Add the table's record, once, to each list that `collecting_dropped` has open."""
    for noted in _NOTED.get():
        found = [DroppedLines(**fields) for fields in table.attrs.get(_KEY, ())]
        noted += [each for each in found if each not in noted]


@contextmanager
def collecting_dropped() -> Iterator[list[DroppedLines]]:
    noted: list[DroppedLines] = []
    with setting(_NOTED, (*_NOTED.get(), noted)):
        yield noted
