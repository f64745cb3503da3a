"""What pandas' parser does not tell about a text file: blank lines, zeros and stray quotes."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO

import numpy as np
import pandas as pd

from evenhand.readers.tables.cells import (
    GAP_WORDS,
    NUMBER,
    are_numbers,
    as_text,
    holds_only_text,
    is_text,
)
from evenhand.support.errors import InputError

_NEWLINE, _QUOTE, _SPACE, _COMMA, _ZERO = b'\n" ,0'
_LONGEST_CODE = 40


def split_lines(lines: Iterable[str], separator: str) -> Any:
    """A `csv.reader` that splits as pandas will."""
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


class CountingReader(io.TextIOBase):
    """The rest of a file, for pandas to read. It counts what passes, so the file is read once."""

    def __init__(self, file: TextIO, separator: str) -> None:
        self._file, self._separator = file, separator
        self.lines = 0
        self.zero_padded = 0
        """The cells such as 007."""
        self.has_quotes = False
        self.ends_blank = False

    def read(self, size: int | None = -1, /) -> str:
        text = self._file.read(size or -1) + self._file.readline()
        if self._separator == " ":
            text = text.replace("\t", " ")
        if text:
            codes = np.frombuffer(f"\n\n{text}\n".encode(), np.uint8)
            self.lines += int(np.count_nonzero(codes == _NEWLINE)) - 2 - text.endswith("\n")
            self.zero_padded += _count_zero_padded(codes, ord(self._separator))
            self.ends_blank = text.endswith("\n\n")
            self.has_quotes = self.has_quotes or '"' in text
        return text


def _count_zero_padded(codes: Any, separator: int) -> int:
    """In bytes that start with two newlines and end with one."""
    may_start = codes[:-2] <= _COMMA  # A quick first sieve: neither a digit nor a point precedes.
    if separator > _COMMA:
        may_start |= codes[:-2] == separator
    may_start &= codes[1:-1] == _ZERO
    may_start &= _are_digits(codes[2:])
    if not may_start.any():
        return 0
    starts = np.flatnonzero(may_start) + 1
    is_edge = np.zeros(256, dtype=bool)
    is_edge[[separator, _NEWLINE, _QUOTE]] = True
    before = codes[starts - 1]
    ends = starts[is_edge[before] | ((before == _SPACE) & is_edge[codes[starts - 2]])]
    count = 0
    for _ in range(_LONGEST_CODE):
        if not len(ends):
            break
        count += int(np.count_nonzero(is_edge[codes[ends + 1]]))
        ends = ends[_are_digits(codes[ends + 1])] + 1
    return count


def _are_digits(codes: Any) -> Any:
    return codes - _ZERO < 10  # Smaller bytes wrap around.


def count_breaks_in_cells(columns: Iterable[pd.Series]) -> int:
    texts = filter(holds_only_text, columns)
    broken = (own[own.str.contains("\n", regex=False, na=False)] for own in texts)
    return sum(int(own.str.count("\n").sum()) for own in broken)


def may_have_joined_cells(columns: Sequence[pd.Series], separator: str) -> bool:
    """Whether a row that ends early has a separator in a cell, as stray quotes would leave it."""
    is_short = columns[-1].isna()
    texts = (own[is_short] for own in columns if is_text(own) and is_short.any())
    return any(as_text(own).str.contains(separator, regex=False).any() for own in texts)


def refuse_stray_quotes(
    lines: Iterable[str], first: int, separator: str, samples: Sequence[Sequence[str]]
) -> None:
    """Refuse quotation marks that enclose other cells or rows. `first` numbers the first line.

    Such a file can be well-formed, so the enclosed lines are compared with each column's `samples`.
    """
    width, raw = len(samples), list[str]()
    kinds = [(are_numbers(own), set(own), 2 * len(set(own)) <= len(own) + 2) for own in samples]

    def remembered() -> Iterator[str]:
        for line in lines:
            raw.append(line)
            yield line

    def is_row(cells: Sequence[str]) -> bool:
        return len(cells) == width > 1 and all(
            not cell
            or cell.casefold() in GAP_WORDS
            or (bool(NUMBER.match(cell)) if is_numeric else cell in seen or not is_category)
            for cell, (is_numeric, seen, is_category) in zip(cells, kinds, strict=True)
        )

    def is_stray(record: Sequence[str]) -> bool:
        # Each line by itself, with a gap for the cell in which a quotation opens or closes.
        bare = [
            ["" if cell.count('"') % 2 else cell.strip(' \n"') for cell in line.split(separator)]
            for line in raw
        ]
        is_regular = all(len(cells) == width > 1 for cells in bare)
        if len(raw) == 1:
            return is_regular and is_row(bare[0])
        return (
            len(record) < width
            or (is_regular and separator != ",")  # Prose is full of commas, but not of tabs.
            or (is_row(bare[0]) and is_row(bare[-1]))
            or any(map(is_row, split_lines(raw[1:-1], separator)))
        )

    for record in split_lines(remembered(), separator):
        if (len(raw) > 1 or len(record) < width) and is_stray(record):
            raise InputError(
                f"a quotation mark in line {first:,} seems to be stray: it makes one cell of "
                "several. Remove it, or double it and put the whole cell in quotation marks"
            )
        first += len(raw)
        raw.clear()
