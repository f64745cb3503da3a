"""Tables from files and from other libraries."""

import csv
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import pandas as pd

from evenhand.ir.errors import InputError, first_line, listing, require_choice
from evenhand.readers.tables.delimited import read_delimited
from evenhand.readers.tables.workbooks import read_workbook

TableSource: TypeAlias = pd.DataFrame | str | Path

# What the libraries raise for a damaged file. XML parsers raise a SyntaxError.
_DAMAGE = (ValueError, LookupError, EOFError, SyntaxError, BadZipFile, csv.Error, zlib.error)
_NEEDS_PYARROW = 'it needs pyarrow: pip install "evenhand[parquet]"'


def read_table(
    source: TableSource,
    *,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    sheet: str | None = None,
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Read a table as every verb does.

    Parameters
    ----------
    source
        A pandas or polars frame, lazy or not, which is taken as it is. Or the path of a CSV or TSV
        file (gzipped or not), an Excel workbook, or a Parquet or Feather file.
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
    if isinstance(source, str | Path):
        table = _read_file(Path(source).expanduser(), encoding, decimal, sheet, columns)
        name = str(source)
    else:
        table, name = _read_frame(source), "The table"
    if table.empty:
        raise InputError(f"{name} has no rows.")
    if table.columns.has_duplicates:
        repeated = listing(table.columns[table.columns.duplicated()].unique())
        raise InputError(f"{name} has more than one column called {repeated}.")
    return table.reset_index(drop=True)


def _read_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    frame = source.collect() if type(source).__name__ == "LazyFrame" else source
    try:
        table = frame.to_pandas() if hasattr(frame, "to_pandas") else None
    except ImportError as error:
        raise InputError(f"Cannot read the {type(source).__name__}: {_NEEDS_PYARROW}.") from error
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"A table must be a DataFrame or a path, not {type(source).__name__}.")
    return _from_arrow(table)


def _read_file(
    path: Path, encoding: str, decimal: str | None, sheet: str | None, columns: Sequence[str] | None
) -> pd.DataFrame:
    try:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                return _from_arrow(pd.read_parquet(path))
            case ".feather" | ".arrow":
                return _from_arrow(pd.read_feather(path))
            case ".xlsx" | ".xlsm":
                return read_workbook(path, decimal, sheet)
            case ".xlsb" | ".ods" | ".numbers":
                raise InputError("this kind of workbook is not supported. Save it as .xlsx or CSV")
            case _:
                return read_delimited(path, encoding, decimal, columns)
    except OSError as error:
        cause = error.strerror or first_line(error)
    except UnicodeError:
        cause = f"it is not {encoding.removesuffix('-sig')} text. Name its encoding (--encoding)"
        if path.suffix.lower() == ".xls":  # Many programs give this name to tab-separated text.
            cause += ", or save it as .xlsx if it is an old workbook"
    except InputError as error:
        cause = str(error)
    except ImportError:
        cause = _NEEDS_PYARROW
    except _DAMAGE as error:
        cause = first_line(error)
    raise InputError(f"Cannot read {path}: {cause.rstrip('.')}.")


def _from_arrow(table: pd.DataFrame) -> pd.DataFrame:
    """A named index is a column, and a database's decimals are numbers."""
    if named := [name for name in table.index.names if name is not None and name not in table]:
        table = table.reset_index(named)
    objects = (name for name, kind in table.dtypes.items() if kind == "object")
    decimals = [name for name in objects if pd.api.types.infer_dtype(table[name]) == "decimal"]
    return table.astype(dict.fromkeys(decimals, float)) if decimals else table
