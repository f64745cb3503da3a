"""Finding the table among the cells of a file: below titles, above totals and notes."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress, pairwise

import numpy as np
import pandas as pd

from evenhand.ir.errors import InputError
from evenhand.ir.schema import Flags, Integers
from evenhand.readers.tables.cells import GAP_WORDS, is_text, tidy, tidy_text, typed

ROWS_EXAMINED = 500

_MOST_TITLE_ROWS = 20
_NARROW = 3
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NOTE = re.compile(r"(sources?|notes?) ?:|[*#] |```|\(\d+ rows?\b", re.IGNORECASE)
_RULE = re.compile(r":?-{3,}:?")
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d")

Records = Sequence[Sequence[str]]


def header_position(records: Records) -> int | None:
    """The first record that spans the columns in use, and is not a title that happens to."""
    filled = [{at for at, cell in enumerate(record) if cell.strip()} for record in records]
    rows = [position for position, own in enumerate(filled) if own]
    later = rows[len(rows) // 2 :]
    uses = Counter(at for position in later for at in filled[position])
    used = {at for at, count in uses.items() if 2 * count >= len(later)}
    spanning = [
        position
        for position in rows
        if (unnamed := used - filled[position]) <= {0}
        or (len(unnamed) == 1 and len(filled[position]) >= 3)
    ]
    if not spanning:
        return None
    for above, position in pairwise(spanning[:_MOST_TITLE_ROWS]):
        below = [records[row] for row in rows if row > position]
        is_set_apart = not filled[position - 1] or _is_remark(records[spanning[0]])
        if is_set_apart and _heads(records[position], below, used):
            # Rows that are like those below are data, whatever follows them.
            is_data = above != spanning[0] and _fits(records[above], below)
            return spanning[0] if is_data else position
    return spanning[0]


def _is_remark(record: Sequence[str]) -> bool:
    """Whether it could be "Hiring, 2026", "Exported by:,HR" or a row of group names."""
    cells = [cell.strip() for cell in record if cell.strip()]
    is_labelled = cells[0].endswith(":") or cells[0].startswith(("#", "sep="))
    return is_labelled or any(map(_NUMBER.match, cells)) or len(set(cells)) < len(cells)


def _heads(record: Sequence[str], below: Records, used: set[int]) -> bool:
    """Whether a record is all names: words unlike the numbers or the few values below them."""
    names = {at: record[at].strip() if at < len(record) else "" for at in used}
    if len(set(names.values()) - {""}) < len(used) or any(map(_NUMBER.match, names.values())):
        return False
    unlike = 0
    for at, name in names.items():
        values = _values(below, at)
        if name in values or name.casefold() in GAP_WORDS:
            return False
        unlike += len(values) >= 2 and (_are_numbers(values) or 5 * len(set(values)) <= len(values))
    return unlike >= 2 or unlike == len(used)


def _fits(record: Sequence[str], below: Records) -> bool:
    cells = [(cell.strip(), _values(below, at)) for at, cell in enumerate(record) if cell.strip()]
    return all(cell in own or (_NUMBER.match(cell) and _are_numbers(own)) for cell, own in cells)


def _values(records: Records, at: int) -> list[str]:
    return [record[at].strip() for record in records if at < len(record) and record[at].strip()]


def _are_numbers(texts: Sequence[str]) -> bool:
    return sum(map(bool, map(_NUMBER.match, texts))) > 0.9 * len(texts)


def as_table(
    header: Sequence[str],
    cells: Mapping[int, pd.Series],
    decimal: str | None,
    *,
    points_are_decimal: bool,
) -> pd.DataFrame:
    """The table in the cells below a header. Each column is numbers, or text as it is written."""
    names = list(map(tidy_text, header))
    columns = [tidy(own) for own in cells.values()]
    counts, is_used = np.zeros(len(columns[0]), dtype=np.int64), []
    for own in columns:
        counts += (is_filled := pd.notna(own.array))
        is_used.append(is_filled.any())
    rows = np.flatnonzero((counts > 0) & ~_repeats_header(names, columns))
    if not len(rows):
        return pd.DataFrame()
    used = list(compress(columns, is_used))
    rows = rows[: len(rows) - _footnotes(used, counts, rows)]
    rows = rows[int(_starts_with_units(used, rows)) : len(rows) - _ends_with_totals(used, rows)]
    if len(rows) < len(counts):
        columns = [own.iloc[rows].reset_index(drop=True) for own in columns]
    if surplus := [own.first_valid_index() for own in columns[len(names) :] if own.notna().any()]:
        raise InputError(f"row {min(surplus) + 1:,} has more cells than the header")
    kept = [at for at, name in enumerate(names) if name or columns[at].notna().any()]
    named = [columns[at].rename(names[at] or f"Unnamed: {at}") for at in kept]
    return pd.concat(typed(named, decimal, points_are_decimal=points_are_decimal), axis=1)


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
    if _NOTE.match(below.iloc[0]) or _are_numbers(list(above.iloc[:ROWS_EXAMINED])):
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
            if _NUMBER.match(str(top)) or not _are_numbers(list(map(str, below))):
                return False
    return True


def _ends_with_totals(columns: Sequence[pd.Series], rows: Integers) -> bool:
    if len(rows) < 2:
        return False
    cells = next(own for own in columns if pd.notna(own.iloc[rows[-1]]))
    word = cells.iloc[rows[-1]]
    return bool(_TOTAL.fullmatch(str(word))) and bool((cells == word).sum() == 1)
