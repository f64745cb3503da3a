"""Finding the names of a table's columns among the first records of a file, or that it has none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import ne

from evenhand.readers.tables.cells import GAP_WORDS, NUMBER, are_numbers, tidy_text
from evenhand.readers.tables.names import letters
from evenhand.support.errors import InputError

ROWS_EXAMINED = 500

_COLUMNS_EXAMINED = 50
_MOST_TITLE_ROWS = 20
_SHAPES_TRIED = 50
_CODE = re.compile(r"[A-Za-z]+[ _.]?\d+")
_YEAR = re.compile(r"(19|20)\d\d")
_PLAIN_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_PARTICULARS = re.compile(r"\S+@\S+|\d+")
_NAME = re.compile(r"(?!(yes|no|true|false)$)[^\W\d][\w .-]*", re.IGNORECASE)
_STRONG, _WEAK = 2, 1

Records = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Header:
    names: Sequence[str]
    end: int
    """How many records precede the table's rows."""
    titles: Sequence[int]
    """The positions of those that are neither blank nor the names."""


def find_header(records: Records, columns: Sequence[str] | None) -> Header | None:
    """The file's own header, or else `columns`. None if the records hold no table."""
    if (start := header_position(records)) is None:
        return None
    first, below = records[start], records[start + 1 :]
    if columns is None:
        if sum(_signs_of_names(first, below)) < 0:
            raise InputError(
                "it seems to have no header, since its first row is like those below. Name its "
                "columns, in order, with columns= (--columns)"
            )
        return Header(first, start + 1, _filled_positions(records[:start]))
    if [*filter(None, map(letters, map(tidy_text, first)))] == [*map(letters, columns)]:
        given = iter(columns)
        names = [next(given) if letters(tidy_text(cell)) else "" for cell in first]
        return Header(names, start + 1, _filled_positions(records[:start]))
    signs = _signs_of_names(first, below)
    if min(signs) >= 0 and (_STRONG in signs or (sum(signs) > _WEAK and all(first))):
        raise InputError("it has a header with other names than columns= (--columns) gives")
    least = max(at for at, cell in enumerate(first) if cell.strip()) + 1
    if not least <= len(columns) <= max(map(len, records[start:])):
        raise InputError(f"it has {least} columns, and columns= (--columns) names {len(columns)}")
    start = next((at for at in range(start) if _is_row(records[at], below, len(columns))), start)
    return Header(columns, start, _filled_positions(records[:start]))


def header_position(records: Records) -> int | None:
    """The first record that spans the columns in use, and is not a title that happens to."""
    filled = [{at for at, cell in enumerate(record) if cell.strip()} for record in records]
    rows = [position for position, own in enumerate(filled) if own]
    later = rows[len(rows) // 2 :]
    uses = Counter(at for position in later for at in filled[position])
    used = {at for at, count in uses.items() if 2 * count >= len(later)}
    spanning = [
        position
        for position in rows
        if (unnamed := used - filled[position]) <= {0}
        or (len(unnamed) == 1 and len(filled[position]) >= 3)
    ]
    if not spanning:
        return None
    for above, position in pairwise(spanning[:_MOST_TITLE_ROWS]):
        below = [records[row] for row in rows if row > position]
        is_set_apart = (
            not filled[position - 1]
            or _is_remark(records[spanning[0]])
            or (above == spanning[0] and _is_upper_header(records[above], records[position], below))
        )
        if is_set_apart and _heads(records[position], below, used):
            # Rows that are like those below are data, whatever follows them.
            is_data = above != spanning[0] and _fits(records[above], below)
            return spanning[0] if is_data else position
    return spanning[0]


def _filled_positions(records: Records) -> list[int]:
    return [at for at, record in enumerate(records) if any(map(str.strip, record))]


def _is_remark(record: Sequence[str]) -> bool:
    """Whether it could be "Hiring, 2026", "Exported by:,HR" or a row of group names."""
    cells = [cell.strip() for cell in record if cell.strip()]
    is_labelled = cells[0].endswith(":") or cells[0].startswith(("#", "sep="))
    return is_labelled or any(map(NUMBER.match, cells)) or len(set(cells)) < len(cells)


def _is_upper_header(upper: Sequence[str], lower: Sequence[str], below: Records) -> bool:
    """Whether it holds codes (X1, X2, Y) for the names in `lower`, or shares a cell with them."""
    cells = [cell.strip() for cell in upper[1:] if len(cell.strip()) > 1]
    are_codes = bool(cells) and all(map(_CODE.fullmatch, cells))
    shares = any(one.strip() and one == other for one, other in zip(upper, lower, strict=False))
    return (are_codes or shares) and any(
        _NAME.fullmatch(cell.strip()) and are_numbers(_values(below, at))
        for at, cell in enumerate(lower)
    )


def _heads(record: Sequence[str], below: Records, used: set[int]) -> bool:
    """Whether a record is all names: words unlike the numbers or the few values below them."""
    names = {at: record[at].strip() if at < len(record) else "" for at in used}
    if len(set(names.values()) - {""}) < len(used) or any(map(NUMBER.match, names.values())):
        return False
    unlike = 0
    for at, name in names.items():
        values = _values(below, at)
        if name in values or name.casefold() in GAP_WORDS:
            return False
        unlike += len(values) >= 2 and (are_numbers(values) or _are_few(values))
    return unlike >= 2 or unlike == len(used)


def _signs_of_names(record: Sequence[str], below: Records) -> list[int]:
    """For each cell: above 0 if it looks like its column's name, below 0 if like a value."""
    cells = list(map(tidy_text, record[:_COLUMNS_EXAMINED]))
    others = [own for own in below if not own or any(map(ne, map(tidy_text, own), cells))]
    # Files that were joined repeat their header now and then. People repeat more often.
    is_common = len(below) - len(others) > max(1, len(below) // 10)
    series = _numbered_names(cells, below)
    return [
        _sign_of_name(cell, _values(others, at), is_common) if cell and at not in series else 0
        for at, cell in enumerate(cells)
    ]


def _sign_of_name(cell: str, values: Sequence[str], is_common: bool) -> int:
    if cell.casefold() in GAP_WORDS:
        return -_WEAK
    values = [value for value in values if value.casefold() not in GAP_WORDS]
    if _PLAIN_NUMBER.fullmatch(cell):
        return -_STRONG if _is_like(cell, values) else -_WEAK * (not are_numbers(values))
    shape = _PARTICULARS.sub("0", cell)  # Dates, codes and addresses differ only in those.
    if shape != cell and any(
        _PARTICULARS.sub("0", value) == shape for value in values[:_SHAPES_TRIED]
    ):
        return -_STRONG
    if are_numbers(values):
        return _STRONG
    if is_common or cell in values:
        return -_WEAK if _NAME.fullmatch(cell) else -_STRONG  # A column "hired" may hold "hired".
    return _WEAK if values and _are_few(values) else 0


def _is_like(number: str, values: Sequence[str]) -> bool:
    """Whether a number could be one of these values: 2019 heads amounts, and 1 fractions."""
    numbers = [value for value in values if NUMBER.match(value)]
    forms = {(len(value), value.isdigit()) for value in numbers}
    if number.isdigit() and _YEAR.fullmatch(number):
        return (4, True) in forms
    return not values or any(is_whole == number.isdigit() for _, is_whole in forms)


def _numbered_names(cells: Sequence[str], below: Records) -> set[int]:
    """The positions of names that count up: 0, 1, 2 as pandas writes them, or years."""
    numbers = {at: cell for at, cell in enumerate(cells) if _PLAIN_NUMBER.fullmatch(cell)}
    texts = list(numbers.values())
    first = int(texts[0]) if texts and (_YEAR.fullmatch(texts[0]) or texts[0] == "1") else 0
    counts_up = texts == [str(first + step) for step in range(len(texts))]
    if not counts_up or len(texts) < (2 if first > 1 else 3):
        return set()
    unseen = sum(cell not in _values(below, at) for at, cell in numbers.items())
    return set(numbers) if 2 * unseen > len(numbers) else set()


def _is_row(record: Sequence[str], below: Records, width: int) -> bool:
    """Whether a record with gaps is a person, and not a title."""
    filled = sum(bool(cell.strip()) for cell in record)
    return (filled > 1 and len(record) == width) or (filled > 0 and _fits(record, below))


def _fits(record: Sequence[str], below: Records) -> bool:
    cells = [(cell.strip(), _values(below, at)) for at, cell in enumerate(record) if cell.strip()]
    return all(cell in own or (NUMBER.match(cell) and are_numbers(own)) for cell, own in cells)


def _values(records: Records, at: int) -> list[str]:
    return [record[at].strip() for record in records if at < len(record) and record[at].strip()]


def _are_few(values: Sequence[str]) -> bool:
    return 5 * len(set(values)) <= len(values)
