"""Excel workbooks: the sheet that holds the table, and its cells."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from evenhand.ir.clock import progress
from evenhand.ir.errors import InputError, listing, suggestion
from evenhand.readers.tables.cells import SPREADSHEET_ERRORS
from evenhand.readers.tables.layout import ROWS_EXAMINED, as_table, header_position
from evenhand.readers.tables.names import as_named

MOST_BYTES = 2_000_000_000
MOST_INFLATION = 100
MOST_CELLS = 50_000_000

_HARMLESS_BYTES = 20_000_000
_LAST_ROW = 2**20
_MOST_ROWS_OF_NOTES = 100


@dataclass(frozen=True)
class _Sheet:
    """What the first rows of a sheet show."""

    cells: Any
    start: int
    header: list[str]
    rows: int

    @property
    def names(self) -> set[str]:
        return set(self.header) - {""}


def read_workbook(path: Path, decimal: str | None, sheet: str | None) -> pd.DataFrame:
    import openpyxl  # type: ignore[import-untyped]

    _require_modest_size(path)
    with (
        warnings.catch_warnings(action="ignore"),  # About styles and other things that it drops.
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        sheets = {own.title: own for own in book.worksheets}
        sizes = {title: own.max_row or _LAST_ROW for title, own in sheets.items()}
        if sheet is None:
            visible = [own for own in sheets.values() if own.sheet_state == "visible"]
            chosen = _choose(list(filter(None, map(_examine, visible))), path)
        else:
            (title,) = as_named(pd.DataFrame(columns=list(sheets)), str(sheet))
            if title not in sheets:
                raise InputError(f"it has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
            chosen = _examine(sheets[title])
        if chosen is None:
            return pd.DataFrame()
        rows = []
        with progress(f"Reading {path.name}", sizes[chosen.cells.title]) as advance:
            for row in islice(_rows(chosen.cells), chosen.start + 1, None):
                rows.append(row)
                advance(1)
    columns = zip_longest(chosen.header, *rows)
    cells = {at: _column(own[1:]) for at, own in enumerate(columns)}
    return as_table(chosen.header, cells, decimal, points_are_decimal=True)


def _require_modest_size(path: Path) -> None:
    """The sizes in a zip file's index can be trusted: `zipfile` unpacks no more than they say."""
    with ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
    limit = min(MOST_BYTES, max(MOST_INFLATION * path.stat().st_size, _HARMLESS_BYTES))
    if unpacked > limit:
        raise InputError(
            f"it unpacks to {unpacked:,} bytes, and the limit for a workbook of its size is "
            f"{limit:,}. Save the table as CSV"
        )


def _rows(sheet: Any) -> Iterator[Sequence[Any]]:
    """Each row up to its last value, and one empty row for each run of them between others."""
    sheet.reset_dimensions()  # Some programs record the wrong ones.
    passed = count = width = last = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        passed += len(row)
        if row.count(None) < len(row):
            end = next(at for at in range(len(row), 0, -1) if row[at - 1] is not None)
            count, width = count + 1, max(width, end)
            if 0 < last < number - 1:
                yield ()
            last = number
            yield row[:end]
        if number > _LAST_ROW or max(passed, count * width) > MOST_CELLS:
            raise InputError(
                f"the sheet {sheet.title!r} passes the limit of {MOST_CELLS:,} cells in "
                f"{_LAST_ROW:,} rows. Delete stray cells far from the table, or save it as CSV"
            )


def _examine(sheet: Any) -> _Sheet | None:
    rows = islice(_rows(sheet), ROWS_EXAMINED)
    records = [["" if cell is None else str(cell) for cell in row] for row in rows]
    if (start := header_position(records)) is None or start + 1 == len(records):
        return None
    return _Sheet(sheet, start, records[start], len(records) - start - 1)


def _choose(sheets: Sequence[_Sheet], path: Path) -> _Sheet | None:
    """The first that is not a cover, a legend or a summary: short, and unlike a larger sheet."""
    if not sheets:
        return None
    largest = max(sheets, key=lambda own: own.rows * len(own.names))
    chosen, *others = [
        own
        for own in sheets
        if own.rows > _MOST_ROWS_OF_NOTES or len(own.names & largest.names) > 1
    ] or [largest]
    if others:
        logging.getLogger("evenhand").warning(
            "Read the sheet %r of %s, and not %s. --sheet names another.",
            *(chosen.cells.title, path.name, listing(own.cells.title for own in others)),
        )
    return chosen


def _column(cells: Sequence[Any]) -> pd.Series:
    column = pd.Series(cells, dtype=object)
    column = column.mask(column.isin(SPREADSHEET_ERRORS) | column.isna()).infer_objects()
    return column.map(str, na_action="ignore").astype("str") if column.dtype == object else column
