"""Tables from files and from other libraries."""

import csv
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import pandas as pd

from evenhand.readers.tables.cells import tidy_text
from evenhand.readers.tables.delimited import read_delimited
from evenhand.readers.tables.layout import Reading
from evenhand.readers.tables.names import without_repeated_names
from evenhand.readers.tables.sheets import open_xls, open_xlsx
from evenhand.readers.tables.statistical import read_arff, read_spss, read_stata
from evenhand.readers.tables.workbooks import read_workbook
from evenhand.support.dropped import note_dropped, record_dropped
from evenhand.support.errors import InputError, first_line, listing, require_choice
from evenhand.support.files import expanded

TableSource: TypeAlias = pd.DataFrame | str | Path

# What the libraries raise for a damaged file. XML parsers raise a SyntaxError.
_DAMAGE = (
    ValueError,
    LookupError,
    EOFError,
    SyntaxError,
    BadZipFile,
    csv.Error,
    struct.error,
    zlib.error,
)
_PYARROW = ("pyarrow", "parquet")
_EXTRAS = {
    ".arff": ("liac-arff", "arff"),
    ".sav": ("pyreadstat", "spss"),
    ".zsav": ("pyreadstat", "spss"),
    ".xls": ("xlrd", "xls"),
}
_WORKBOOK_SIGNATURES = {b"\xd0\xcf\x11\xe0": ".xls", b"PK\x03\x04": ".xlsx"}


def read_table(
    source: TableSource,
    *,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    sheet: str | None = None,
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read a table as every verb does.

    If lines of the file were dropped, `attrs["dropped_lines"]` counts them, for reports to show.

    Parameters
    ----------
    source
        A pandas or polars frame, lazy or not, which is taken as it is. Or the path of a CSV or TSV
        file (gzipped or not), an Excel workbook, or a Parquet, Feather, Stata, SPSS or ARFF file.
    encoding
        The encoding of a text file.
    decimal
        "." or ",", for a file whose numbers, such as 1.234, could be read either way.
    sheet
        The sheet of a workbook. By default, the first that holds more than notes.
    columns
        The names, in order, for a text file or a sheet that has no header.
    """
    if decimal is not None:
        require_choice("decimal", decimal, (".", ","))
    if columns is not None:
        columns = _require_names(columns)
    if isinstance(source, str | Path):
        table, dropped = _read_file(source, encoding, decimal, sheet, columns)
        record_dropped(table, name := str(source), dropped)
    else:
        table, name = _read_frame(source), "The table"
    if table.empty:
        raise InputError(f"{name} has no rows.")
    if columns is not None and not set(columns) <= set(table.columns):
        raise InputError(f"{name} has other names of its own than columns= (--columns) gives.")
    note_dropped(table)
    return without_repeated_names(table).reset_index(drop=True)


def _require_names(columns: Iterable[str]) -> list[str]:
    is_list = isinstance(columns, Iterable) and not isinstance(columns, str | Set)
    names = [tidy_text(own) if isinstance(own, str) else "" for own in columns] if is_list else []
    if not names or not all(names):
        raise InputError(f"columns must list the names of the columns in order, not {columns!r}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"columns names {listing(repeated)} twice.")
    return names


def _read_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    frame = source.collect() if type(source).__name__ == "LazyFrame" else source
    try:
        table = frame.to_pandas() if hasattr(frame, "to_pandas") else None
    except ImportError as error:
        raise InputError(
            f"Cannot read the {type(source).__name__}: {_needs(*_PYARROW)}."
        ) from error
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"A table must be a DataFrame or a path, not {type(source).__name__}.")
    return _from_arrow(table)


def _read_file(
    source: str | Path,
    encoding: str,
    decimal: str | None,
    sheet: str | None,
    columns: Sequence[str] | None,
) -> Reading:
    path = expanded(source)
    try:
        match suffix := _format_of(path):
            case ".parquet" | ".pq":
                return _from_arrow(pd.read_parquet(path)), Counter()
            case ".feather" | ".arrow":
                return _from_arrow(pd.read_feather(path)), Counter()
            case ".dta":
                return read_stata(path), Counter()
            case ".sav" | ".zsav":
                return read_spss(path), Counter()
            case ".arff":
                return read_arff(path, encoding), Counter()
            case ".xlsx" | ".xlsm" | ".xls":
                with (open_xls if suffix == ".xls" else open_xlsx)(path) as sheets:
                    return read_workbook(sheets, path, decimal, sheet, columns)
            case ".xlsb" | ".ods" | ".numbers":
                raise InputError("this kind of workbook is not supported. Save it as .xlsx or CSV")
            case _:
                return read_delimited(path, encoding, decimal, columns)
    except OSError as error:
        cause = error.strerror or first_line(error)
    except UnicodeError:
        cause = f"it is not {encoding.removesuffix('-sig')} text. Name its encoding (--encoding)"
    except InputError as error:
        cause = str(error)
    except ImportError:
        cause = _needs(*_EXTRAS.get(suffix, _PYARROW))
    except _DAMAGE as error:
        cause = first_line(error)
    raise InputError(f"Cannot read {source}: {cause.rstrip('.')}.")


def _format_of(path: Path) -> str:
    """The suffix, except that many programs call their text or their new workbooks .xls."""
    if (suffix := path.suffix.lower()) != ".xls":
        return suffix
    with path.open("rb") as file:
        return _WORKBOOK_SIGNATURES.get(file.read(4), ".txt")


def _needs(package: str, extra: str) -> str:
    return f'it needs {package}: pip install "evenhand[{extra}]"'


def _from_arrow(table: pd.DataFrame) -> pd.DataFrame:
    """A named index is a column, and a database's decimals are numbers."""
    if named := [name for name in table.index.names if name is not None and name not in table]:
        table = table.reset_index(named)
    objects = (name for name, kind in table.dtypes.items() if kind == "object")
    decimals = [name for name in objects if pd.api.types.infer_dtype(table[name]) == "decimal"]
    return table.astype(dict.fromkeys(decimals, float)) if decimals else table
