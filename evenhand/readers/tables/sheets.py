"""The sheets of Excel's two formats, as rows of values."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from evenhand.support.errors import InputError, first_line

MOST_BYTES = 2_000_000_000
MOST_INFLATION = 100
LAST_ROW = 2**20

_HARMLESS_BYTES = 20_000_000
_BLOCK = 2**20
_FORMULA_OR_MERGE = re.compile(rb"[<:](?:f[ >/]|mergeCell )")
_CALCULATE_ON_LOAD = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


@dataclass(frozen=True)
class Marks:
    """What the values of a sheet do not show. Positions and ranges are as in Python."""

    merged: Sequence[tuple[int, int, int, int]] = ()
    """Each range's top, bottom, left and right."""
    uncalculated: Sequence[tuple[int, int]] = ()
    """The row and column of each formula that has no result."""


@dataclass(frozen=True)
class Sheet:
    title: str
    is_visible: bool
    height: int
    rows: Callable[[], Iterator[Sequence[Any]]]
    """Every row from the first, with None for an empty cell."""
    marks: Callable[[], Marks]


@contextmanager
def open_xlsx(path: Path) -> Iterator[list[Sheet]]:
    import openpyxl

    with ZipFile(path) as archive:
        _require_modest_size(archive, path)
        books = [name for name in archive.namelist() if name.endswith("workbook.xml")]
        # openpyxl reports this flag as set wherever it is absent.
        is_stale = any(_CALCULATE_ON_LOAD.search(archive.read(name)) for name in books)
    with (
        warnings.catch_warnings(action="ignore"),  # About styles and other things that it drops.
        path.open("rb") as file,  # Given a path, it goes by the suffix.
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        yield [
            Sheet(
                own.title,
                own.sheet_state == "visible",
                own.max_row or LAST_ROW,
                partial(_xlsx_rows, own),
                partial(_xlsx_marks, own, is_stale),
            )
            for own in book.worksheets
        ]


def _require_modest_size(archive: ZipFile, path: Path) -> None:
    """The sizes in a zip file's index can be trusted: `zipfile` unpacks no more than they say."""
    unpacked = sum(part.file_size for part in archive.infolist())
    limit = min(MOST_BYTES, max(MOST_INFLATION * path.stat().st_size, _HARMLESS_BYTES))
    if unpacked > limit:
        raise InputError(
            f"it unpacks to {unpacked:,} bytes, and the limit for a workbook of its size is "
            f"{limit:,}. Save the table as CSV"
        )


def _xlsx_rows(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs record the wrong ones.
    yield from sheet.iter_rows(values_only=True)


def _xlsx_marks(sheet: Any, is_stale: bool) -> Marks:
    """From the sheet's XML, since openpyxl shows neither when it streams values."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    merged, empty, zeros, has_results, row = [], [], [], False, 0
    with sheet._get_source() as source:
        blocks = iter(partial(source.read, _BLOCK), b"")
        if not _has_marks(blocks):
            return Marks()
        source.seek(0)
        for _, element in iterparse(source):
            space, _, tag = element.tag.rpartition("}")
            if tag == "mergeCell":
                left, top, right, bottom = range_boundaries(element.get("ref"))
                merged.append(
                    ((top or 1) - 1, bottom or LAST_ROW, (left or 1) - 1, right or _BLOCK)
                )
            elif tag == "row":
                row, column = int(float(element.get("r", row + 1))), 0
                for cell in element:
                    column = coordinate_to_tuple(at)[1] if (at := cell.get("r")) else column + 1
                    if cell.find(f"{space}}}f") is None:
                        continue
                    value = cell.findtext(f"{space}}}v")
                    if value == "0":
                        zeros.append((row - 1, column - 1))
                    elif value or (value == "" and cell.get("t") == "str"):
                        has_results = True
                    else:
                        empty.append((row - 1, column - 1))
                element.clear()
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to calculate them.
    return Marks(merged, empty + zeros if is_stale and not has_results else empty)


def _has_marks(blocks: Iterator[bytes]) -> bool:
    last = b""
    for block in blocks:
        if _FORMULA_OR_MERGE.search(last[-20:] + block):
            return True
        last = block
    return False


@contextmanager
def open_xls(path: Path) -> Iterator[list[Sheet]]:
    import xlrd

    try:
        book = xlrd.open_workbook(path, StringIO(), formatting_info=True, ragged_rows=True)
    except Exception as error:  # A damaged file fails in many ways, assertions among them.
        raise InputError(first_line(error)) from error

    def value(cell: Any) -> Any:
        match cell.ctype:
            case xlrd.XL_CELL_TEXT:
                return cell.value or None
            case xlrd.XL_CELL_NUMBER:
                return int(cell.value) if cell.value.is_integer() else cell.value
            case xlrd.XL_CELL_DATE:
                return xlrd.xldate_as_datetime(cell.value, book.datemode)
            case xlrd.XL_CELL_BOOLEAN:
                return bool(cell.value)
        return None

    def rows(sheet: Any) -> Iterator[Sequence[Any]]:
        return (list(map(value, row)) for row in sheet.get_rows())

    yield [
        Sheet(
            own.name,
            not own.visibility,
            own.nrows,
            partial(rows, own),
            partial(Marks, own.merged_cells),
        )
        for own in book.sheets()
    ]
