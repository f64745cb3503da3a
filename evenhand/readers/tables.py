"""Tables from files and from other libraries."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import pandas as pd

from evenhand.ir.errors import InputError, first_line, listing, require_choice
from evenhand.readers.cells import could_be_thousands, tidy, typed

TableSource: TypeAlias = pd.DataFrame | str | Path

_SEPARATORS = ("\t", ";", "|", ",")
_LINES_EXAMINED = 500
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


def read_table(
    source: TableSource, *, encoding: str = "utf-8-sig", decimal: str | None = None
) -> pd.DataFrame:
    """Read a table as every verb does.

    Parameters
    ----------
    source
        A pandas or polars DataFrame, which is taken as it is, or the path of a CSV or TSV file
        (gzipped or not), an Excel workbook (its first sheet) or a Parquet file.
    encoding
        The encoding of a text file.
    decimal
        "." or ",", for a file whose numbers, such as 1.234, could be read either way.
    """
    if decimal is not None:
        require_choice("decimal", decimal, (".", ","))
    if isinstance(source, str | Path):
        table, name = _read_file(Path(source).expanduser(), encoding, decimal), str(source)
    else:
        table, name = source.to_pandas() if hasattr(source, "to_pandas") else source, "The table"
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"A table must be a DataFrame or a path, not {type(source).__name__}.")
    if table.empty:
        raise InputError(f"{name} has no rows.")
    if table.columns.has_duplicates:
        repeated = listing(table.columns[table.columns.duplicated()].unique())
        raise InputError(f"{name} has more than one column called {repeated}.")
    return table.reset_index(drop=True)


def _read_file(path: Path, encoding: str, decimal: str | None) -> pd.DataFrame:
    try:
        match path.suffix.lower():
            case ".parquet" | ".pq":
                return pd.read_parquet(path)
            case ".xlsx" | ".xlsm":
                return _read_sheet(path, decimal)
            case _:
                return _read_text(path, encoding, decimal)
    except OSError as error:
        cause = error.strerror or first_line(error)
    except UnicodeError:
        cause = f"it is not {encoding.removesuffix('-sig')} text. Name its encoding (--encoding)"
    except InputError as error:
        cause = str(error)
    except (ImportError, ValueError, LookupError, EOFError, BadZipFile, csv.Error) as error:
        cause = first_line(error)
    raise InputError(f"Cannot read {path}: {cause.rstrip('.')}.")


def _read_text(path: Path, encoding: str, decimal: str | None) -> pd.DataFrame:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding) as file:
        lines = list(islice(file, _LINES_EXAMINED))
        separator = max(_SEPARATORS, key=lambda each: _regularity(_records(lines, each)))
        records = _records(lines, separator)
        if (start := _header_position(records)) is None:
            return pd.DataFrame()
        header, body = records[start], records[start + 1 :]
        width = max(map(len, records[start:]))
        # pandas reads plain numbers far faster than `typed`, but would take any 1.234 as a decimal.
        suspect = separator != "," or decimal == ","
        as_text = {
            position: str
            for position in range(width)
            if suspect and could_be_thousands([r[position] for r in body if len(r) > position])
        }
        file.seek(0)
        cells = pd.read_csv(
            file,
            sep=separator,
            skiprows=start + 1,
            header=None,
            names=range(width),
            dtype=as_text,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    if not isinstance(cells.index, pd.RangeIndex):  # pandas takes surplus cells for an index.
        raise InputError("its first row has more cells than the header")
    return _as_table(header, cells, decimal, points_are_decimal=not suspect)


def _read_sheet(path: Path, decimal: str | None) -> pd.DataFrame:
    cells = pd.read_excel(path, header=None, dtype=object, keep_default_na=False, na_values=[""])
    records = cells.head(_LINES_EXAMINED).map(lambda cell: "" if pd.isna(cell) else str(cell))
    if (start := _header_position(records.to_numpy().tolist())) is None:
        return pd.DataFrame()
    body = cells.iloc[start + 1 :].dropna(how="all").infer_objects()
    return _as_table(list(records.iloc[start]), body, decimal, points_are_decimal=True)


def _records(lines: Sequence[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _regularity(records: Sequence[Sequence[str]]) -> int:
    """How many records split into the same number of cells, if that is more than one."""
    return max(Counter(len(record) for record in records if len(record) > 1).values(), default=0)


def _header_position(records: Sequence[Sequence[str]]) -> int | None:
    """The first record that spans the columns in use. Titles and notes above it do not."""
    filled = [{at for at, cell in enumerate(record) if cell.strip()} for record in records]
    rows = [own for own in filled if own]
    later = rows[len(rows) // 2 :]
    uses = Counter(position for own in later for position in own)
    used = {position for position, count in uses.items() if 2 * count >= len(later)}
    for position, own in enumerate(filled):
        unnamed = used - own
        if own and (unnamed <= {0} or (len(unnamed) == 1 and len(own) >= 3)):
            return position
    return None


def _as_table(
    header: Sequence[str], cells: pd.DataFrame, decimal: str | None, *, points_are_decimal: bool
) -> pd.DataFrame:
    cells = _without_footnotes(cells.apply(tidy).dropna(how="all"))
    cells = cells.iloc[int(_starts_with_units(cells)) : len(cells) - _ends_with_totals(cells)]
    names = list(tidy(pd.Series(header, dtype=object)).fillna(""))
    surplus = cells.iloc[:, len(names) :].notna().any(axis=1).to_numpy()
    if surplus.any():
        raise InputError(f"row {surplus.argmax() + 1} has more cells than the header")
    kept = [at for at, name in enumerate(names) if name or cells[at].notna().any()]
    table = cells[kept].set_axis([names[at] or f"Unnamed: {at}" for at in kept], axis=1)
    table = typed(table, decimal, points_are_decimal=points_are_decimal)
    # The gaps in the dropped rows made floats of whole numbers.
    floats = table.select_dtypes(float)
    whole = ((floats % 1 == 0) & (floats.abs() < 2**53)).all()
    return table.astype(dict.fromkeys(floats.columns[whole], "int64"))


def _without_footnotes(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop last rows that hold one text alone, unlike anything in the column above it."""
    others = cells.iloc[:, 1:].notna().any(axis=1).to_numpy()
    end = len(cells) - int(others[::-1].argmax()) if others.any() else len(cells)
    if end == len(cells):
        return cells
    above, below = cells.iloc[:end, 0].dropna(), cells.iloc[end:, 0]
    numbers = pd.to_numeric(cells.iloc[:, 0], errors="coerce").notna()
    could_be_names = above.is_unique and not numbers.iloc[:end].any()
    is_data = could_be_names or below.isin(above).any() or numbers.iloc[end:].any()
    return cells if is_data else cells.iloc[:end]


def _starts_with_units(cells: pd.DataFrame) -> bool:
    """Whether the first row has nothing but words, each above a column of numbers."""
    if len(cells) < 2:
        return False
    columns = (cells[at].head(_LINES_EXAMINED).dropna() for at in cells.iloc[0].dropna().index)
    numeric = (own.astype(str).str.match(r"[-+]?[.,]?\d") for own in columns)
    return all(not own.iloc[0] and own.iloc[1:].mean() > 0.9 for own in numeric)


def _ends_with_totals(cells: pd.DataFrame) -> bool:
    if len(cells) < 2:
        return False
    column, first = next(iter(cells.iloc[-1].dropna().items()))
    return bool(_TOTAL.fullmatch(str(first))) and bool((cells[column] == first).sum() == 1)
