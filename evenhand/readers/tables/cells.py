"""Text cells as values: numbers however they are written, flags, gaps and categories."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from evenhand.ir.schema import Integers, is_numeric
from evenhand.support.errors import InputError

SPREADSHEET_ERRORS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#EXTERNAL!", "#PYTHON!"),
    *("#TIMEOUT!", "#GETTING_DATA", "#ERROR!"),
)
GAP_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."})
"""Gaps in a column of numbers or flags. In a column of text they are categories."""
NUMBER = re.compile(r"\s*[-+]?[.,]?\d")
"""How a number starts."""
ZERO_PADDED = "0[0-9]+"

_VOID = ("", *SPREADSHEET_ERRORS)
_FLAGS = {"true": True, "false": False}
_INVISIBLE = str.maketrans({"\u00a0": " ", "\u200b": None, "\ufeff": None})
_WORD = re.compile(r"[a-z]|[0-9]+[-/:]")
_WORDS_FOR_VALUES = GAP_WORDS | {*_FLAGS, "inf", "infinity"}
_CELLS_TRIED_FIRST = 20
_CELLS_SAMPLED = 1000
_MOST_NUMBERED_CATEGORIES = 10
# The signs themselves, since pandas may hand the pattern to pyarrow, which knows no such escapes.
_AMOUNT = "[-+($\u20ac\u00a3\u00a5 ]*" r"\d[\d.,]*\)? ?\D{0,8}"
_GROUPED_BY_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_GROUPING = {".": "[,' \u2019]", ",": "[.' \u2019]"}


def _number_pattern(mark: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{_GROUPING[mark]}[0-9]{{3}})+"
    digits = rf"(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    return rf"[-+]?(?:(?:{digits})(?:e[-+]?[0-9]+)?|inf|infinity)"


def is_text(cells: pd.Series) -> bool:
    return bool(pd.api.types.is_string_dtype(cells.dtype))


def holds_only_text(cells: pd.Series) -> bool:
    """Before pandas 3, text has the type that flags with gaps and very long integers have."""
    return is_text(cells) and pd.api.types.infer_dtype(cells) in ("string", "empty")


def as_text(cells: pd.Series) -> pd.Series:
    """In pandas' own type for text. Gaps stay gaps, which before pandas 3 would become "nan"."""
    return cells.astype("str").mask(cells.isna())


def are_numbers(texts: Sequence[str]) -> bool:
    """Whether nearly all of them start as numbers do."""
    return sum(map(bool, map(NUMBER.match, texts))) > 0.9 * len(texts)


def tidy_text(text: str) -> str:
    """Text without the spaces around it or unseen ones in it, and with accents in one form."""
    return unicodedata.normalize("NFC", text).translate(_INVISIBLE).strip()


def tidy(cells: pd.Series) -> pd.Series:
    """`tidy_text` for each cell of a column of text. Blanks and spreadsheet errors are gaps."""
    if not is_text(cells):
        return cells
    texts = as_text(cells)
    if not _repeats(texts):
        return _tidied(texts)
    distinct = pd.Series(texts.unique())
    is_tidy = all(tidy_text(text) == text not in _VOID for text in distinct.dropna())
    return texts if is_tidy else _by_value(_tidied, texts)


def _tidied(texts: pd.Series) -> pd.Series:
    texts = _beyond_ascii(texts, tidy_text).str.strip()
    return texts.mask(blank) if (blank := texts.isin(_VOID)).any() else texts


def _repeats(texts: pd.Series) -> bool:
    """Whether a column seems to have few values, unlike one of names."""
    sample = texts.array[:_CELLS_SAMPLED]
    return 2 * len(sample.unique()) <= len(sample)


def _by_value(change: Callable[[pd.Series], pd.Series], texts: pd.Series) -> pd.Series:
    """Change each distinct text once."""
    codes, distinct = pd.factorize(texts, use_na_sentinel=False)
    return _spread(change(pd.Series(distinct)), codes, texts)


def _spread(values: pd.Series, codes: Integers, like: pd.Series) -> pd.Series:
    return pd.Series(values.array.take(codes), like.index, name=like.name, copy=False)


def _beyond_ascii(texts: pd.Series, change: Callable[[str], str]) -> pd.Series:
    """Change the texts that are not ASCII. Most columns have none, and are spared a slow loop."""
    others = texts.str.contains(r"[^\x00-\x7f]", na=False)
    return texts.mask(others, texts[others].map(change)) if others.any() else texts


def could_be_thousands(texts: Iterable[str]) -> bool:
    """Whether no point in these texts is surely a decimal point, as the one in 0.5 is."""
    return all("." not in text or _GROUPED_BY_POINT.fullmatch(text.strip()) for text in texts)


def typed(
    columns: Sequence[pd.Series],
    decimal: str | None,
    *,
    points_are_decimal: bool,
    stored_as_text: Collection[int],
) -> list[pd.Series]:
    """Give each column of tidy text the type that all of its cells fit.

    A number such as 1,234 is read as the table's other numbers show, and refused if they do not.
    Codes stay text. `stored_as_text` has the positions of columns that the file marks as text.
    """
    factored = {
        at: pd.factorize(cells, use_na_sentinel=False)
        for at, cells in enumerate(columns)
        if is_text(cells) and not _starts_with_words(cells)
    }
    texts = {at: pd.Series(distinct) for at, (_, distinct) in factored.items()}
    readings = {at: _readings(own) for at, own in texts.items()}
    result = list(columns)
    for at in [at for at, ways in readings.items() if ways]:
        if _are_codes(own := texts[at], at in stored_as_text):
            result[at] = _spread(own.mask(_words(own).isna()), factored[at][0], columns[at])
            del texts[at], readings[at]
    shown = {next(iter(ways)) for ways in readings.values() if len(ways) == 1}
    if any(len(ways) == 2 for ways in readings.values()) and any(map(_has_fractions, columns)):
        shown.add(".")
    mark = decimal or (next(iter(shown)) if len(shown) == 1 else None)

    for at, own in texts.items():
        cells, ways = columns[at], readings[at]
        if len(ways) == 2 and mark is None:
            unclear = own[(ways["."] != ways[","]) & ways["."].notna()]
            if len(unclear) and (not points_are_decimal or "," in unclear.iloc[0]):
                raise InputError(
                    f"{unclear.iloc[0]} in the column {cells.name!r} has either decimals or "
                    "thousands. Name the decimal mark (--decimal)"
                )
        values = ways.get(mark or ".", next(iter(ways.values()))) if ways else _flags_or_text(own)
        if values is not own:
            result[at] = _spread(values, factored[at][0], cells)
    return list(map(_whole_if_possible, result))


def _are_codes(distinct: pd.Series, is_stored_as_text: bool) -> bool:
    """Whether numbers would lose a leading zero, or make one value of two, as of 1.1 and 1.10."""
    if distinct.str.fullmatch(ZERO_PADDED).any():
        # Months and hours are written with two digits, and lose nothing as numbers.
        return is_stored_as_text or not _words(distinct).dropna().str.fullmatch("[0-9]{2}").all()
    form = r"[0-9]+(?:[.eE][0-9]+)?" if is_stored_as_text else "[0-9]{16,}"
    plain = distinct[distinct.str.fullmatch(form, na=False)]
    return not _numbers(plain).is_unique or (
        len(plain) < len(distinct) and not plain.astype(float).is_unique  # A gap makes floats.
    )


def _starts_with_words(texts: pd.Series) -> bool:
    """A quick sign that a column holds neither numbers nor flags."""
    first = (text.lower() for text in texts.array[:_CELLS_TRIED_FIRST].dropna())
    return any(_WORD.match(text) and text not in _WORDS_FOR_VALUES for text in first)


def _has_fractions(cells: pd.Series) -> bool:
    return cells.dtype.kind == "f" and bool((cells > np.floor(cells)).any())


def _whole_if_possible(cells: pd.Series) -> pd.Series:
    """The gaps in dropped rows made floats of whole numbers."""
    if cells.dtype.kind != "f":
        return cells
    numbers = cells.to_numpy()
    parts = (numbers[:_CELLS_TRIED_FIRST], numbers)
    is_whole = all(((own == own.round()) & (np.abs(own) < 2**53)).all() for own in parts)
    return cells.astype("int64") if is_whole else cells


def _words(texts: pd.Series) -> pd.Series:
    """The texts in lower case and plain characters, with the words for a gap as gaps."""
    plain = _beyond_ascii(texts, lambda text: unicodedata.normalize("NFKC", text))
    words = as_text(plain.str.lower()).str.replace("\u2212", "-")
    return words.mask(words.isin(GAP_WORDS))


def _flags_or_text(texts: pd.Series) -> pd.Series:
    if texts.isna().all():
        return texts.astype(float)
    words = _words(texts)
    are_flags = words.notna().any() and words.dropna().isin(_FLAGS).all()
    return words.map(_FLAGS).infer_objects() if are_flags else texts


def _readings(texts: pd.Series) -> dict[str, pd.Series]:
    """The texts as numbers, under each decimal mark that makes numbers or gaps of them all."""
    present = (words := _words(texts)).dropna()
    return {
        mark: _numbers(words.str.replace(grouping, "", regex=True).str.replace(mark, "."))
        for mark, grouping in _GROUPING.items()
        if len(present) and present.str.fullmatch(_number_pattern(mark)).all()
    }


def _numbers(digits: pd.Series) -> pd.Series:
    with suppress(ValueError):
        if (numbers := pd.to_numeric(digits)).dtype != object:
            return numbers
    return digits.astype(float)  # Beyond 64 bits, pandas gives objects or fails.


def refuse_numbers_as_text(cells: pd.Series, other_way: str = "leave the column out") -> None:
    """One stray word, or a unit, would turn a column of amounts into unrelated categories."""
    if is_numeric(cells):
        return
    counts = cells.value_counts()
    counts = counts[counts > 0].rename(str)
    if len(counts) <= _MOST_NUMBERED_CATEGORIES:
        return
    is_amount = np.asarray(counts.index.str.fullmatch(_AMOUNT), dtype=bool)
    if is_amount.sum() > _MOST_NUMBERED_CATEGORIES and counts[is_amount].sum() > 0.8 * counts.sum():
        plain_numbers = pd.to_numeric(counts.index, errors="coerce").notna()
        if not plain_numbers.all():
            raise InputError(
                f"The column {cells.name!r} holds amounts, but {counts.index[~plain_numbers][0]!r} "
                f"is not a plain number. Correct it, or {other_way}."
            )
