"""The rows of a table that were also in a model's training table.

An id settles it. Without one, equal values prove nothing, since fresh people match too. But a
fresh row is as likely to match a training row as a training row is to match another (Good, 1953),
so the training table's own duplicates say how many matches to expect.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
from scipy.stats import betabinom

from evenhand.ir.schema import Column, Flags, Floats, Integers, numpy_dtype, plain, require_columns
from evenhand.readers.tables.cells import GAP_WORDS, tidy_text
from evenhand.support.errors import InputError

_RISK = 1e-3
_NEARLY_ALL = 0.95
_LEAST_MEASUREMENTS = 200
_MOST_DIGITS = 12
_DIGITS_OF_FLOAT32 = 8
_NUMBERS_EXAMINED = 1000
_NUMBER = re.compile(r"[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})(e[-+]\d{1,2})?")
_FLAGS = {"true": 1, "false": 0}


@dataclass(frozen=True, eq=False)
class Overlap:
    fresh: Flags
    """The rows of the table to keep."""
    left_out: int
    sign: str | None
    """A clause on what shows that training rows are among those kept. It holds no one's values."""


def find_overlap(
    table: pd.DataFrame, train: pd.DataFrame, inputs: Sequence[str], id: str | None
) -> Overlap:
    """With `id`, leave out the people who are in `train`. Rows that no id settles are all kept,
    and give a sign if too many of them match a training row on `inputs`."""
    if id is None:
        return Overlap(np.ones(len(table), dtype=bool), 0, _excess(table, train, inputs, "rows"))
    own, others = _id_codes(table, train, id)
    fresh = (own < 0) | ~np.isin(own, others)
    if not fresh.any():
        raise InputError(
            f"id: by the column {id!r}, everyone in the table is in the training table too. Give "
            "rows that the model has not seen, and ids that name people, not row numbers."
        )
    inputs, sign = [name for name in inputs if name != id], None
    if (own < 0).any():
        sign = _excess(table[own < 0], train, inputs, "rows without an id")
    if (others < 0).any():
        sign = sign or _excess(table[fresh], train[others < 0], inputs, "remaining rows")
    return Overlap(fresh, int((~fresh).sum()), sign)


def _id_codes(table: pd.DataFrame, train: pd.DataFrame, id: str) -> list[Integers]:
    """For the rows of each table, numbers that equal ids share. A gap is -1."""
    for where, own in (("the table", table), ("the training table", train)):
        require_columns(own, [id], "id", where)
        kind = numpy_dtype(own[id].dtype)
        if kind.kind == "f" and (own[id].abs() >= 2.0 ** (np.finfo(kind).nmant + 1)).any():
            raise InputError(
                f"id: the column {id!r} of {where} holds numbers too long to keep all their "
                "digits. Store it as text."
            )
    codes = _shared_codes(table[id], train[id], _key)
    sides = np.split(codes, [len(table)])
    # A file that has both "7" and "007" means two people by them.
    pairs = zip((table[id], train[id]), sides, strict=True)
    if all(pd.api.types.infer_dtype(own[id]) == "string" for own in (table, train)) and any(
        cells[own >= 0].str.strip().nunique() > len(np.unique(own[own >= 0]))
        for cells, own in pairs
    ):
        exact = _shared_codes(table[id], train[id], lambda cell: tidy_text(str(cell)))
        return np.split(np.where(codes < 0, -1, exact), [len(table)])
    return sides


def _excess(
    table: pd.DataFrame, train: pd.DataFrame, inputs: Sequence[str], rows: str
) -> str | None:
    """The sign, if more rows match a training row than chance allows. `rows` names them."""
    if not require_columns(train, inputs, "train", "the training table"):
        raise InputError("train: the two tables share no column to compare. Name people with id.")
    codes = np.zeros(len(table) + len(train), dtype=np.int64)
    finest = 0
    for name in inputs:
        own = _input_codes(table[name], train[name]) + 1
        # A column with no value in common, such as the date of an export, would hide every match.
        if np.isin(own[: len(table)], own[len(table) :]).any():
            codes = pd.factorize(codes * (own.max() + 1) + own)[0]
            if train[name].dtype.kind == "f" and len(inputs) > 1:
                finest = max(finest, len(np.unique(own[len(table) :])))
    judged, trained = np.split(codes, [len(table)])
    if finest >= max(_NEARLY_ALL * len(distinct := np.unique(trained)), _LEAST_MEASUREMENTS):
        trained = distinct  # Rows that share a measurement are copies, as after oversampling.
    matches, expected, chance = count_matches(judged, trained)
    if chance >= _RISK:
        return None
    return (
        f"{matches:,} of its {rows} match training rows, where the training table's own "
        f"duplicates predict {expected:,.0f}"
    )


def count_matches(rows: Integers, train: Integers) -> tuple[int, float, float]:
    """How many rows match a training row, how many fresh ones would, and the chance that so many
    fresh ones do. Each row is given as a number from 0, which equal rows share."""
    copies = np.bincount(train, minlength=rows.max(initial=0) + 1)
    matches = int(np.count_nonzero(copies[rows]))
    single, paired = int((copies == 1).sum()), 2 * int((copies == 2).sum())
    if not single:
        return matches, len(rows), 1.0
    repeated = len(train) - single
    # Duplicates come in pairs, so the rate is less sure than so many independent rows would make
    # it. This is the ratio of the two variances (Esty, 1983).
    inflation = 1 + (paired / repeated if repeated else 1) * len(train) / single
    fewer = betabinom(len(rows), single / inflation, repeated / inflation + 1)
    chance = fewer.pmf(np.arange(len(rows) - matches + 1)).sum()
    return matches, len(rows) * repeated / len(train), float(chance)


def _key(cell: object) -> object:
    """A cell, however it was typed: 7, 7.0 and "007" are alike, as are cases. A gap is None."""
    if (value := plain(cell)) is None or isinstance(value, int):
        return value
    text = tidy_text(str(value)).removesuffix(" 00:00:00")
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    word = text.casefold()
    return None if not word or word in GAP_WORDS else _FLAGS.get(word, word)


def _shared_codes(first: pd.Series, second: pd.Series, key: Callable[[object], object]) -> Integers:
    """For the cells of one column and then the other, numbers that cells with one key share."""
    if first.dtype.kind == second.dtype.kind == "i":
        return np.asarray(pd.factorize(pd.concat([first, second]))[0])
    numbers: dict[object, int] = {None: -1}
    codes = []
    for column in map(Column.of, (first, second)):
        own = [numbers.setdefault(key(value), len(numbers)) for value in column.values.tolist()]
        codes.append(np.array(own, dtype=np.int64)[column.codes])
    return np.concatenate(codes)


def _input_codes(first: pd.Series, second: pd.Series) -> Integers:
    """As `_shared_codes`, with fractions rounded as the less precise of the columns was."""
    if "f" not in (first.dtype.kind, second.dtype.kind):
        return _shared_codes(first, second, _key)
    sides = [
        pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        for cells in (first, second)
    ]
    samples = [pd.unique(own[np.isfinite(own) & (own != 0)])[:_NUMBERS_EXAMINED] for own in sides]
    numbers = np.concatenate(sides)
    with np.errstate(all="ignore"):
        singles = [_is_float32(own) for own in samples]
        rounded = [own for own, is_single in zip(samples, singles, strict=True) if not is_single]
        digits = min([_MOST_DIGITS, *(_fewest_digits(own, _magnitude(own)) for own in rounded)])
        decimals = min([np.inf, *(_fewest_digits(own, 0) for own in rounded)])
        numbers = _rounded(numbers, np.minimum(digits - _magnitude(numbers), decimals))
        return np.asarray(pd.factorize(numbers.astype(np.float32) if any(singles) else numbers)[0])


def _magnitude(numbers: Floats) -> Floats:
    """The number of digits before the point: 2 for 12.5, and -1 for 0.05."""
    return np.asarray(np.nan_to_num(np.floor(np.log10(np.abs(numbers))) + 1, posinf=0, neginf=0))


def _rounded(numbers: Floats, places: Floats | float) -> Floats:
    return np.asarray(np.rint(numbers * 10.0**places) / 10.0**places)


def _fewest_digits(numbers: Floats, before_point: Floats | int) -> float:
    """How many digits, from those before the point, give all the numbers. Infinite if many."""
    for digits in range(_MOST_DIGITS if len(numbers) else 0):
        if np.allclose(_rounded(numbers, digits - before_point), numbers, rtol=1e-14, atol=0):
            return digits
    return np.inf


def _is_float32(numbers: Floats) -> bool:
    """Whether they are single-precision numbers, or what a file holds for those."""
    if _fewest_digits(numbers, _magnitude(numbers)) < _DIGITS_OF_FLOAT32:
        return False
    single = numbers.astype(np.float32)
    forms = (single, single.astype(str).astype(float))
    return any(np.allclose(form, numbers, rtol=1e-14, atol=0) for form in forms)
