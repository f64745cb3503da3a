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
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

import numpy as np
import pandas as pd

from evenhand.readers.tables.cells import ZERO_PADDED, as_text, could_be_thousands, holds_only_text
from evenhand.readers.tables.headers import ROWS_EXAMINED, Records, find_header
from evenhand.readers.tables.layout import Reading, as_table
from evenhand.readers.tables.lines import (
    CountingReader,
    count_breaks_in_cells,
    may_have_joined_cells,
    refuse_stray_quotes,
    split_lines,
)
from evenhand.support.clock import progress
from evenhand.support.dropped import DropReason
from evenhand.support.errors import InputError

MOST_COLUMNS = 50_000
LONGEST_LINE = 10_000_000

_SEPARATORS = ("\t", ";", "|", ",")
_LONGEST_CELL = 2**31 - 1
_CELLS_IN_A_CHUNK = 500_000
_LEAST_ROWS_IN_A_CHUNK = 5_000
_PLAIN_NUMBERS = {mark: re.compile(rf"[-+0-9eE {mark}]*") for mark in ".,"}
_SURE_COMMA = re.compile(r"[-+]?(0,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,})) *")
_ZERO_PADDED = re.compile(f"{ZERO_PADDED} *")
_QUOTED_CODE = re.compile(r'"([0-9]+[.eE][0-9]+|0[0-9]+|[0-9]{16,})"')
_MOST_CODES = 250
_SURPLUS = re.compile(r"Expected \d+ fields in line (\d+)")


def read_delimited(
    path: Path, encoding: str, decimal: str | None, names: Sequence[str] | None
) -> Reading:
    if path.is_fifo():  # The first lines are read twice, and a pipe gives them once.
        with TemporaryDirectory() as folder:
            with path.open("rb") as pipe, (copy := Path(folder, path.name)).open("wb") as file:
                shutil.copyfileobj(pipe, file)
            return _read_stored(copy, encoding, decimal, names)
    return _read_stored(path, encoding, decimal, names)


def _read_stored(
    path: Path, encoding: str, decimal: str | None, names: Sequence[str] | None
) -> Reading:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding) as file:
        lines = _first_lines(file)
        separator = _separator(lines, names)
        records = list(split_lines(lines, separator))
        if (width := max(map(len, records), default=0)) > MOST_COLUMNS:
            raise InputError(f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}")
        if (header := find_header(records, names)) is None:
            return pd.DataFrame(), Counter()
        above = split_lines(lines, separator)
        ends = [0, *(above.line_num for _ in islice(above, header.end))]
        rows = zip_longest(header.names, *records[header.end :], fillvalue="")
        # One more column shows a surplus cell, which pandas overlooks at the start of a chunk.
        samples = [*(own[1:] for own in rows), ()]
        decimal = decimal or ("," if _show_decimal_commas(samples) else None)
        # pandas would take any 1.234 for a decimal, where it may be a thousand.
        suspect = separator != "," and decimal is None
        unclear = [suspect and could_be_thousands(own) for own in samples]
        quoted = _quoted_codes(samples, "".join(lines))
        texts = quoted | {
            at
            for at, own in enumerate(samples)
            if _is_mixed(own, decimal or ".") or (unclear[at] and "." in "".join(own))
        }
        body = _Body(file, path.name, ends[-1], separator, decimal or ".", len(samples))
        columns, counted = body.columns(texts, unclear)
        named = max(at for at, name in enumerate(header.names) if name.strip()) + 1
        blank = body.account_for_lines(columns, counted, samples[: len(header.names)], named)
    table, dropped = as_table(header.names, columns, decimal, not suspect, quoted)
    dropped[DropReason.TITLE] += sum(ends[at + 1] - ends[at] for at in header.titles)
    dropped[DropReason.BLANK] += blank + sum(
        not any(map(str.strip, own)) for own in records[: header.end]
    )
    return table, dropped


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


def _separator(lines: Sequence[str], names: Sequence[str] | None) -> str:
    """The one that splits the longest run of lines. A decimal comma does not split the header."""
    filled = [line for line in lines if line.strip()]

    def regularity(separator: str) -> tuple[int, int]:
        if not any(separator in line for line in filled):
            return 0, 0
        widths = list(map(len, split_lines(filled, separator)))
        runs = [list(run) for is_split, run in groupby(widths, lambda n: n > 1) if is_split]
        return max(((max(Counter(run).values()), len(run)) for run in runs), default=(0, 0))

    scores = {separator: regularity(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if names and filled:
        middle = [filled[len(filled) // 2].strip()]
        found = {own: len(next(split_lines(middle, own))) for own in (best, " ")}
        if found[best] < found[" "] == len(names) and (best == "\t" or found[best] == 1):
            return " "
    if any(scores[best]):
        return best
    # Spaces are the last resort, and a column of two-word names must stay one column.
    widths = set(map(len, split_lines(map(str.strip, filled), " ")))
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


def _quoted_codes(samples: Sequence[Sequence[str]], text: str) -> set[int]:
    """The columns of few values such as "1.10". Many programs quote every number as well."""
    if '"' not in text:
        return set()
    quoted = set(_QUOTED_CODE.findall(text))
    distinct = enumerate(map(set, samples))
    return {at for at, own in distinct if len(own) <= _MOST_CODES and own & quoted}


def _is_mixed(sample: Sequence[str], mark: str) -> bool:
    """Whether pandas might take some chunks for numbers. It is faster when left to guess."""
    if _look_plain(sample, mark):
        return any(map(_ZERO_PADDED.fullmatch, sample))
    return any(cell.strip().isdigit() for cell in sample)


def _is_settled(parts: Sequence[pd.Series], could_have_thousands: bool) -> bool:
    """Whether the chunks of a column agree on its type."""
    filled = (own for own in parts if not _is_void(own))
    kinds = {"text" if holds_only_text(own) else own.dtype.kind for own in filled}
    if kinds == {"b"}:
        return not any(map(_is_void, parts))
    return kinds == {"text"} or kinds <= ({"i"} if could_have_thousands else {"i", "f"})


def _is_void(part: pd.Series) -> bool:
    return part.dtype.kind == "f" and bool(np.isnan(part.to_numpy()).all())


def _has_whole_numbers(part: pd.Series) -> bool:
    return part.dtype.kind in "iuf" and bool((part == np.floor(part)).any())


def _joined(parts: Sequence[pd.Series]) -> pd.Series:
    if any(map(holds_only_text, parts)):
        parts = list(map(as_text, parts))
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

    def columns(
        self, texts: set[int], unclear: Sequence[bool]
    ) -> tuple[list[pd.Series], CountingReader]:
        """Every column, as text if it is among `texts` or turns out not to be plain numbers."""
        counted = CountingReader(self._rewound(), self.separator)
        parts = self._read(counted, texts)
        # A word or a point that comes late makes the column text, with its numbers as written.
        late = {at for at, own in parts.items() if not _is_settled(own, unclear[at])}
        if counted.zero_padded:
            words = (own for column in parts.values() for own in column if holds_only_text(own))
            if counted.zero_padded > sum(own.str.fullmatch(ZERO_PADDED).sum() for own in words):
                late |= {at for at, own in parts.items() if any(map(_has_whole_numbers, own))}
        if late:
            parts |= self._read(CountingReader(self._rewound(), self.separator), late, only=True)
        return [_joined(parts.pop(at)) for at in list(parts)], counted

    def account_for_lines(
        self, columns: Sequence[pd.Series], counted: CountingReader, samples: Records, named: int
    ) -> int:
        """How many blank lines pandas skipped, once no other line or cell is known to be lost.

        There are `samples` for the header's cells, of which the first `named` end with a name.
        """
        skipped = counted.lines - len(columns[0])
        if not counted.has_quotes:
            if self.separator == " " and (is_short := columns[named - 1].isna()).any():
                raise InputError(
                    f"row {is_short.argmax() + 1:,} has too few cells, and spaces do not show "
                    "which is missing"
                )
            return skipped
        breaks = count_breaks_in_cells(columns) if skipped > counted.ends_blank else 0
        if breaks or may_have_joined_cells(columns[:named], self.separator):
            csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
            refuse_stray_quotes(self._rewound(), self.lines_above + 1, self.separator, samples)
        return skipped - breaks

    def _rewound(self) -> TextIO:
        self.file.seek(0)
        for _ in range(self.lines_above):
            self.file.readline()
        return self.file

    def _read(
        self, source: CountingReader, texts: set[int], *, only: bool = False
    ) -> dict[int, list[pd.Series]]:
        """The chunks of each column, or `only` of the `texts`. pandas types the others."""
        parts: dict[int, list[pd.Series]] = {}
        descriptor, done = self.file.fileno(), 0
        try:
            with (
                progress(f"Reading {self.name}", os.fstat(descriptor).st_size) as advance,
                self._chunks(source, texts) as chunks,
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

    def _chunks(self, source: CountingReader, texts: set[int]) -> Any:
        return pd.read_csv(
            source,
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
