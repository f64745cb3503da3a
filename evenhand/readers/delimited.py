"""CSV, TSV and their kin.

The first lines show the separator, the header and the columns of plain numbers. pandas reads the
rest in chunks, and keeps repeated text as categories, so that each value is tidied once.
"""

import csv
import gzip
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from evenhand.ir.clock import progress
from evenhand.ir.errors import InputError
from evenhand.readers.cells import could_be_thousands
from evenhand.readers.layout import ROWS_EXAMINED, as_table, header_position

MOST_COLUMNS = 50_000
LONGEST_LINE = 10_000_000

_SEPARATORS = ("\t", ";", "|", ",")
_CELLS_IN_A_CHUNK = 1_000_000
_LEAST_ROWS_IN_A_CHUNK = 5_000
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]*+\.?[0-9]*+(?:[eE][-+]?[0-9]+)? *")
_SURPLUS = re.compile(r"Expected \d+ fields in line (\d+)")


def read_delimited(path: Path, encoding: str, decimal: str | None) -> pd.DataFrame:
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
        *_, header = islice(above, start + 1)
        # One more column shows a surplus cell, which pandas overlooks at the start of a chunk.
        samples = [*zip_longest(*records[start:], fillvalue=""), ("",)]
        samples = [own[1:] for own in samples]
        # pandas would take any 1.234 for a decimal, where it may be a thousand.
        suspect = separator != "," or decimal == ","
        unclear = [suspect and could_be_thousands(own) for own in samples]
        kinds = {
            at: _text_kind(own)
            for at, own in enumerate(samples)
            if not all(map(_PLAIN_NUMBER.fullmatch, own)) or (unclear[at] and "." in "".join(own))
        }
        body = _Body(file, path.name, above.line_num, separator, len(samples))
        columns = body.read(kinds)
        # A word or a point that comes late makes the column text, with its numbers as written.
        if late := {
            at: _text_kind(samples[at])
            for at, cells in columns.items()
            if at not in kinds and not _are_plain_numbers(cells, unclear[at])
        }:
            columns |= body.read(late, only=True)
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


def _reader(lines: Sequence[str], separator: str) -> Any:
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
    if not any(scores[best]) and len(set(map(len, _reader(map(str.strip, filled), " ")))) == 1:
        return " "
    return best if any(scores[best]) else ","


def _text_kind(sample: Sequence[str]) -> str:
    """Names and other values that seldom repeat gain nothing from being categories."""
    return "category" if 2 * len(set(sample)) <= len(sample) else "str"


def _are_plain_numbers(cells: pd.Series, could_have_thousands: bool) -> bool:
    return cells.dtype.kind == "i" or (
        cells.dtype.kind == "f" and not (could_have_thousands and cells.notna().any())
    )


@dataclass(frozen=True)
class _Body:
    """The lines below the header."""

    file: TextIO
    name: str
    lines_above: int
    separator: str
    width: int

    def read(self, kinds: Mapping[int, str], *, only: bool = False) -> dict[int, pd.Series]:
        """Each column, or `only` those in `kinds`. pandas guesses the type of the others."""
        self.file.seek(0)
        for _ in range(self.lines_above):
            self.file.readline()
        parts: dict[int, list[pd.Series]] = {}
        descriptor, done = self.file.fileno(), 0
        try:
            with (
                progress(f"Reading {self.name}", os.fstat(descriptor).st_size) as advance,
                self._chunks(kinds) as chunks,
            ):
                for chunk in chunks:
                    if not isinstance(chunk.index, pd.RangeIndex):  # It took them for an index.
                        raise InputError("its first row has more cells than the header")
                    for at in kinds if only else chunk:
                        parts.setdefault(at, []).append(chunk[at])
                    advance(-done + (done := os.lseek(descriptor, 0, os.SEEK_CUR)))
        except pd.errors.ParserError as error:
            if surplus := _SURPLUS.search(str(error)):
                line = self.lines_above + int(surplus[1])
                raise InputError(f"line {line:,} has more cells than the header") from error
            if "EOF inside string" in str(error):
                raise InputError("a quotation mark opens a cell and never closes it") from error
            raise
        return {at: _joined(parts.pop(at)) for at in list(parts)}

    def _chunks(self, kinds: Mapping[int, str]) -> Any:
        return pd.read_csv(
            self.file,
            sep=self.separator,
            header=None,
            names=range(self.width),
            dtype=dict(kinds),
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            chunksize=max(_CELLS_IN_A_CHUNK // self.width, _LEAST_ROWS_IN_A_CHUNK),
        )


def _joined(parts: Sequence[pd.Series]) -> pd.Series:
    if len(parts) == 1:
        return parts[0]
    if parts[0].dtype != "category":
        return pd.concat(parts, ignore_index=True)
    # The categories of a chunk of gaps alone have another type.
    typed = [part.array.rename_categories(part.array.categories.astype("str")) for part in parts]
    return pd.Series(pd.api.types.union_categoricals(typed))
