"""CSV, TSV and their kin.

The first lines show the separator, the header and the columns of plain numbers. pandas reads the
rest in chunks, since its parser would otherwise hold several times the file in memory.
"""

import csv
import gzip
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np
import pandas as pd

from evenhand.ir.clock import progress
from evenhand.ir.errors import InputError
from evenhand.readers.tables.cells import could_be_thousands
from evenhand.readers.tables.layout import ROWS_EXAMINED, as_table, header_position

MOST_COLUMNS = 50_000
LONGEST_LINE = 10_000_000

_SEPARATORS = ("\t", ";", "|", ",")
_CELLS_IN_A_CHUNK = 500_000
_LEAST_ROWS_IN_A_CHUNK = 5_000
_PLAIN_NUMBERS = {mark: re.compile(rf"[-+0-9eE {mark}]*") for mark in ".,"}
_SURE_COMMA = re.compile(r"[-+]?(0,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,})) *")
_SURPLUS = re.compile(r"Expected \d+ fields in line (\d+)")


def read_delimited(
    path: Path, encoding: str, decimal: str | None, names: Sequence[str] | None
) -> pd.DataFrame:
    if path.is_fifo():  # The first lines are read twice, and a pipe gives them once.
        with TemporaryDirectory() as folder:
            with path.open("rb") as pipe, (copy := Path(folder, path.name)).open("wb") as file:
                shutil.copyfileobj(pipe, file)
            return _read_stored(copy, encoding, decimal, names)
    return _read_stored(path, encoding, decimal, names)


def _read_stored(
    path: Path, encoding: str, decimal: str | None, names: Sequence[str] | None
) -> pd.DataFrame:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding) as file:
        lines = _first_lines(file)
        separator = _separator(lines)
        records = list(_reader(lines, separator))
        if (width := max(map(len, records), default=0)) > MOST_COLUMNS:
            raise InputError(f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}")
        if (start := header_position(records)) is None:
            return pd.DataFrame()
        above = _reader(lines, separator)
        if names:
            if len(names) != (found := len(records[start])):
                raise InputError(f"it has {found} columns, and columns= names {len(names)}")
            header = list(names)
            list(islice(above, start))
            records.insert(start, header)
        else:
            *_, header = islice(above, start + 1)
        # One more column shows a surplus cell, which pandas overlooks at the start of a chunk.
        samples = [*(own[1:] for own in zip_longest(*records[start:], fillvalue="")), ()]
        decimal = decimal or ("," if _show_decimal_commas(samples) else None)
        # pandas would take any 1.234 for a decimal, where it may be a thousand.
        suspect = separator != "," and decimal is None
        unclear = [suspect and could_be_thousands(own) for own in samples]
        texts = {
            at
            for at, own in enumerate(samples)
            if _is_mixed(own, decimal or ".") or (unclear[at] and "." in "".join(own))
        }
        body = _Body(file, path.name, above.line_num, separator, decimal or ".", len(samples))
        parts = body.read(texts)
        # A word or a point that comes late makes the column text, with its numbers as written.
        if late := {at for at, own in parts.items() if not _is_settled(own, unclear[at])}:
            parts |= body.read(late, only=True)
    columns = {at: _joined(parts.pop(at)) for at in list(parts)}
    return as_table(header, columns, decimal, points_are_decimal=not suspect)


def _first_lines(file: TextIO) -> list[str]:
    lines: list[str] = []
    length = 0
    while len(lines) < ROWS_EXAMINED and (length < LONGEST_LINE or len(lines) < 10):
        if not (line := file.readline(LONGEST_LINE + 1)):
            break
        if len(line) > LONGEST_LINE:
            raise InputError(
                f"line {len(lines) + 1} is over {LONGEST_LINE:,} characters long, the limit"
            )
        lines.append(line)
        length += len(line)
    # Under the wrong separator, a whole line is one cell. The limit can only be set globally.
    csv.field_size_limit(max(csv.field_size_limit(), length))
    return lines


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _separator(lines: Sequence[str]) -> str:
    """The one that splits the longest run of lines. A decimal comma does not split the header."""
    filled = [line for line in lines if line.strip()]

    def regularity(separator: str) -> tuple[int, int]:
        if not any(separator in line for line in filled):
            return 0, 0
        widths = list(map(len, _reader(filled, separator)))
        runs = [list(run) for is_split, run in groupby(widths, lambda n: n > 1) if is_split]
        return max(((max(Counter(run).values()), len(run)) for run in runs), default=(0, 0))

    scores = {separator: regularity(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if any(scores[best]):
        return best
    # Spaces are the last resort, and a column of two-word names must stay one column.
    widths = set(map(len, _reader(map(str.strip, filled), " ")))
    is_table = len(widths) == 1 and (min(widths) > 2 or filled[-1].split()[-1][-1].isdigit())
    return " " if is_table else ","


def _look_plain(sample: Sequence[str], mark: str) -> bool:
    return bool(_PLAIN_NUMBERS[mark].fullmatch("".join(sample)))


def _show_decimal_commas(samples: Sequence[Sequence[str]]) -> bool:
    """Whether some numbers surely have a decimal comma, and none could have a decimal point."""
    if any("." in "".join(own) and _look_plain(own, ".") for own in samples):
        return False
    commas = ([cell for cell in own if "," in cell] for own in samples if _look_plain(own, ","))
    return any(
        any(map(_SURE_COMMA.fullmatch, own)) and all(cell.count(",") == 1 for cell in own)
        for own in commas
    )


def _is_mixed(sample: Sequence[str], mark: str) -> bool:
    """Whether pandas might take some chunks for numbers. It is faster when left to guess."""
    return not _look_plain(sample, mark) and any(cell.strip().isdigit() for cell in sample)


def _is_settled(parts: Sequence[pd.Series], could_have_thousands: bool) -> bool:
    """Whether the chunks of a column agree on its type."""
    kinds = {"text" if own.dtype == "str" else own.dtype.kind for own in parts if not _is_void(own)}
    if kinds == {"b"}:
        return not any(map(_is_void, parts))
    return kinds == {"text"} or kinds <= ({"i"} if could_have_thousands else {"i", "f"})


def _is_void(part: pd.Series) -> bool:
    return part.dtype.kind == "f" and bool(np.isnan(part.to_numpy()).all())


def _joined(parts: Sequence[pd.Series]) -> pd.Series:
    if any(own.dtype == "str" for own in parts):
        parts = [own.astype("str") for own in parts]
    return pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0]


@dataclass(frozen=True)
class _Body:
    """The lines below the header."""

    file: TextIO
    name: str
    lines_above: int
    separator: str
    decimal: str
    width: int

    def read(self, texts: set[int], *, only: bool = False) -> dict[int, list[pd.Series]]:
        """The chunks of each column, or `only` of the `texts`. pandas types the others."""
        self.file.seek(0)
        for _ in range(self.lines_above):
            self.file.readline()
        parts: dict[int, list[pd.Series]] = {}
        descriptor, done = self.file.fileno(), 0
        try:
            with (
                progress(f"Reading {self.name}", os.fstat(descriptor).st_size) as advance,
                self._chunks(texts) as chunks,
            ):
                for chunk in chunks:
                    if not isinstance(chunk.index, pd.RangeIndex):  # It took them for an index.
                        raise InputError("its first row has more cells than the header")
                    for at in texts if only else chunk:
                        parts.setdefault(at, []).append(chunk[at])
                    before, done = done, os.lseek(descriptor, 0, os.SEEK_CUR)
                    advance(done - before)
        except pd.errors.ParserError as error:
            if surplus := _SURPLUS.search(str(error)):
                line = self.lines_above + int(surplus[1])
                raise InputError(f"line {line:,} has more cells than the header") from error
            if "EOF inside string" in str(error):
                raise InputError("a quotation mark opens a cell and never closes it") from error
            raise
        return parts

    def _chunks(self, texts: set[int]) -> Any:
        return pd.read_csv(
            self.file,
            sep=self.separator,
            decimal=self.decimal,
            header=None,
            names=range(self.width),
            dtype=dict.fromkeys(texts, "str"),
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            chunksize=max(_CELLS_IN_A_CHUNK // self.width, _LEAST_ROWS_IN_A_CHUNK),
        )
