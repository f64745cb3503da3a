"""Excel workbooks: the sheet that holds the table, and its cells."""

import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from evenhand.ir.schema import UNCALCULATED, unusable_name
from evenhand.readers.tables.cells import SPREADSHEET_ERRORS, as_text, is_text
from evenhand.readers.tables.headers import ROWS_EXAMINED, find_header, header_position
from evenhand.readers.tables.layout import Reading, as_table
from evenhand.readers.tables.names import as_named
from evenhand.readers.tables.sheets import LAST_ROW, Marks, Sheet
from evenhand.support.clock import progress
from evenhand.support.dropped import DropReason
from evenhand.support.errors import InputError, listing, suggestion

MOST_CELLS = 50_000_000

_MOST_ROWS_OF_NOTES = 100
_UNCALCULATED = "=\x01"  # No cell can hold it, since XML forbids the character.

_Rows = Iterator[tuple[int, Sequence[Any]]]


@dataclass(frozen=True)
class _Preview:
    """What the first rows of a sheet show."""

    sheet: Sheet
    names: set[str]
    rows: int


def read_workbook(
    sheets: Sequence[Sheet],
    path: Path,
    decimal: str | None,
    title: str | None,
    columns: Sequence[str] | None,
) -> Reading:
    if (sheet := _choose(sheets, path) if title is None else _named(sheets, title)) is None:
        return pd.DataFrame(), Counter()
    marks, numbers, rows = sheet.marks(), [], []
    with progress(f"Reading {path.name}", sheet.height) as advance:
        for number, row in _filled_rows(sheet, marks):
            numbers.append(number)
            rows.append(row)
            advance(1)
    _fill_merged(numbers, rows, marks, across=False)
    records = _records(zip(numbers, rows, strict=True))
    if (header := find_header(records, columns)) is None:
        return pd.DataFrame(), Counter()
    above = sum(map(bool, records[: header.end]))
    body = rows[above:]
    _fill_merged(numbers[above:], body, marks, across=True)
    values = [own[1:] for own in zip_longest(header.names, *body)]
    texts = [at for at, own in enumerate(values) if set(map(type, own)) <= {str, type(None)}]
    table, dropped = as_table(
        header.names, list(map(_column, values)), decimal, True, stored_as_text=texts
    )
    if marks.uncalculated:
        table = _without_uncalculated(table)
    dropped[DropReason.TITLE] += len(header.titles)
    dropped[DropReason.BLANK] += numbers[-1] + 1 - len(rows)
    return table, dropped


def _filled_rows(sheet: Sheet, marks: Marks) -> _Rows:
    """Each row that has a value, up to its last one, with its position."""
    formulas = defaultdict(list)
    for number, column in marks.uncalculated:
        formulas[number].append(column)
    passed = count = width = 0
    for number, row in enumerate(sheet.rows()):
        passed += len(row)
        if number in formulas:
            row = list(row)
            for column in formulas[number]:
                row[column] = _UNCALCULATED
        if row.count(None) < len(row):
            end = next(at for at in range(len(row), 0, -1) if row[at - 1] is not None)
            count, width = count + 1, max(width, end)
            yield number, row[:end]
        if number >= LAST_ROW or max(passed, count * width) > MOST_CELLS:
            raise InputError(
                f"the sheet {sheet.title!r} passes the limit of {MOST_CELLS:,} cells in "
                f"{LAST_ROW:,} rows. Delete stray cells far from the table, or save it as CSV"
            )


def _fill_merged(
    numbers: Sequence[int], rows: list[Sequence[Any]], marks: Marks, *, across: bool
) -> None:
    """Copy each merged range's value down its first column, or else `across` its rows.

    A note that is merged across the table is alone in its row, and stays one cell.
    """
    width = max(map(len, rows), default=0)
    for top, bottom, left, right in marks.merged:
        covered = range(bisect_left(numbers, top), bisect_left(numbers, bottom))
        end = min(right, width) if across else left + 1
        for at in covered:
            source = rows[at if across else covered[0]]
            is_alone = across and len(source) - source.count(None) == 1
            if left < len(source) and not is_alone and (across or numbers[covered[0]] == top):
                row = [*rows[at], *[None] * (end - len(rows[at]))]
                row[left:end] = [source[left]] * (end - left)
                rows[at] = row


def _records(rows: Iterable[tuple[int, Sequence[Any]]]) -> list[list[str]]:
    """The first rows as text, with one empty record for each run of blank rows between them."""
    records: list[list[str]] = []
    last = 0
    for number, row in islice(rows, ROWS_EXAMINED):
        if records and number > last + 1:
            records.append([])
        records.append(["" if cell is None else str(cell) for cell in row])
        last = number
    return records


def _named(sheets: Sequence[Sheet], title: str) -> Sheet:
    by_title = {own.title: own for own in sheets}
    (found,) = as_named(pd.DataFrame(columns=list(by_title)), str(title))
    if found not in by_title:
        raise InputError(f"it has no sheet {title!r}. {suggestion(title, by_title)}")
    return by_title[found]


def _preview(sheet: Sheet) -> _Preview | None:
    records = _records(_filled_rows(sheet, Marks()))
    if (start := header_position(records)) is None:
        return None
    rows = len(records) - start - 1
    # Formulas that have no result leave a header alone, and deserve their own refusal.
    is_table = rows > 0 or bool(sheet.marks().uncalculated)
    return _Preview(sheet, set(records[start]) - {""}, rows) if is_table else None


def _choose(sheets: Sequence[Sheet], path: Path) -> Sheet | None:
    """The first that is not a cover, a legend or a summary: short, and unlike a larger sheet."""
    if not (tables := [own for sheet in sheets if sheet.is_visible and (own := _preview(sheet))]):
        return None
    largest = max(tables, key=lambda own: own.rows * len(own.names))
    chosen, *others = [
        own.sheet
        for own in tables
        if own.rows > _MOST_ROWS_OF_NOTES or len(own.names & largest.names) > 1
    ] or [largest.sheet]
    if others:
        logging.getLogger("evenhand").warning(
            "Read the sheet %r of %s, and not %s. --sheet names another.",
            *(chosen.title, path.name, listing(own.title for own in others)),
        )
    return chosen


def _column(cells: Sequence[Any]) -> pd.Series:
    column = pd.Series(cells, dtype=object)
    column = column.mask(column.isin(SPREADSHEET_ERRORS) | column.isna()).infer_objects()
    return as_text(column.map(str, na_action="ignore")) if column.dtype == object else column


def _without_uncalculated(table: pd.DataFrame) -> pd.DataFrame:
    """A column with such formulas is renamed, and so refused only where it is used."""
    if _UNCALCULATED in table.columns:
        raise InputError(
            "its header has formulas that were never calculated. Open the workbook in a "
            "spreadsheet program, recalculate it and save it"
        )
    columns = [
        cells.mask(cells == _UNCALCULATED).rename(unusable_name(name, UNCALCULATED))
        if is_text(cells) and (cells == _UNCALCULATED).any()
        else cells
        for name, cells in table.items()
    ]
    return pd.concat(columns, axis=1) if columns else table
