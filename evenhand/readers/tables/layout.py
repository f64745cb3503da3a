"""Finding the table's rows among those below a header: not units, totals or notes."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import compress
from typing import TypeAlias

import numpy as np
import pandas as pd

from evenhand.ir.schema import Flags, Integers
from evenhand.readers.tables.cells import NUMBER, are_numbers, is_text, tidy, tidy_text, typed
from evenhand.readers.tables.headers import ROWS_EXAMINED
from evenhand.support.dropped import DropReason
from evenhand.support.errors import InputError

Reading: TypeAlias = tuple[pd.DataFrame, Counter[DropReason]]
"""A table, and how many lines of its file were dropped for each reason."""

_NARROW = 3
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NOTE = re.compile(r"(sources?|notes?) ?:|[*#] |```|\(\d+ rows?\b", re.IGNORECASE)
_RULE = re.compile(r":?-{3,}:?")


def as_table(
    header: Sequence[str],
    cells: Sequence[pd.Series],
    decimal: str | None,
    points_are_decimal: bool,
    stored_as_text: Collection[int],
) -> Reading:
    """The table in the columns below a header. Each is numbers, or text as it is written."""
    names = list(map(tidy_text, header))
    columns = list(map(tidy, cells))
    counts, is_used = np.zeros(len(columns[0]), dtype=np.int64), []
    for own in columns:
        counts += (is_filled := pd.notna(own.array))
        is_used.append(is_filled.any())
    repeats = _repeats_header(names, columns)
    if not len(rows := np.flatnonzero((counts > 0) & ~repeats)):
        return pd.DataFrame(), Counter()
    dropped = Counter({DropReason.HEADER: int(repeats.sum())})
    dropped[DropReason.BLANK] = len(counts) - len(rows) - dropped[DropReason.HEADER]
    used = list(compress(columns, is_used))
    dropped[DropReason.NOTE] = _footnotes(used, counts, rows)
    rows = rows[: len(rows) - dropped[DropReason.NOTE]]
    dropped[DropReason.UNITS] = int(_starts_with_units(used, rows))
    dropped[DropReason.TOTALS] = int(_ends_with_totals(used, rows))
    rows = rows[dropped[DropReason.UNITS] : len(rows) - dropped[DropReason.TOTALS]]
    if len(rows) < len(counts):
        columns = [own.iloc[rows].reset_index(drop=True) for own in columns]
    if surplus := [own.first_valid_index() for own in columns[len(names) :] if own.notna().any()]:
        raise InputError(f"row {min(surplus) + 1:,} has more cells than the header")
    kept = [at for at, name in enumerate(names) if name or columns[at].notna().any()]
    named = [columns[at].rename(names[at] or f"Unnamed: {at}") for at in kept]
    texts = {position for position, at in enumerate(kept) if at in stored_as_text}
    named = typed(named, decimal, points_are_decimal=points_are_decimal, stored_as_text=texts)
    return pd.concat(named, axis=1), dropped


def _repeats_header(names: Sequence[str], columns: Sequence[pd.Series]) -> Flags:
    """Files that were joined end to end have a header each."""
    repeats = np.full(len(columns[0]), sum(map(bool, names)) > 1)
    for name, cells in zip(names, columns, strict=False):
        if name and repeats.any():
            repeats &= (cells == name).to_numpy() if is_text(cells) else False
    return repeats


def _footnotes(columns: Sequence[pd.Series], counts: Integers, rows: Integers) -> int:
    """How many last rows hold one text alone, unlike anything in the column above it."""
    first = columns[0]
    is_alone = (counts == 1) & first.notna().to_numpy()
    end = len(rows) - int(is_alone[rows[::-1]].argmin())
    if end == len(rows) or not is_text(first):
        return 0
    above, below = first.iloc[rows[:end]].dropna(), first.iloc[rows[end:]].astype("str")
    if below.isin(above.unique()).any() or pd.to_numeric(below, errors="coerce").notna().any():
        return 0
    if _NOTE.match(below.iloc[0]) or are_numbers(list(above.iloc[:ROWS_EXAMINED])):
        return len(below)
    # It may be one more name, or in a narrow table a rare value beside a gap.
    is_word = len(columns) <= _NARROW and " " not in below.iloc[0]
    return 0 if is_word or above.is_unique else len(below)


def _starts_with_units(columns: Sequence[pd.Series], rows: Integers) -> bool:
    """Whether the first row is a rule of dashes, or only words, each above a column of numbers."""
    if len(rows) < 2:
        return False
    for cells in columns:
        if pd.notna(top := cells.iloc[rows[0]]) and not _RULE.fullmatch(str(top)):
            below = cells.iloc[rows[1:ROWS_EXAMINED]].dropna()
            if NUMBER.match(str(top)) or not are_numbers(list(map(str, below))):
                return False
    return True


def _ends_with_totals(columns: Sequence[pd.Series], rows: Integers) -> bool:
    if len(rows) < 2:
        return False
    cells = next(own for own in columns if pd.notna(own.iloc[rows[-1]]))
    word = cells.iloc[rows[-1]]
    return bool(_TOTAL.fullmatch(str(word))) and bool((cells == word).sum() == 1)
