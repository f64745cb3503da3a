"""Text cells as values: numbers however they are written, flags, gaps and categories."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from evenhand.ir.errors import InputError
from evenhand.ir.schema import is_numeric

GAP_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."})
"""Gaps in a column of numbers or flags. In a column of text they are categories."""

_FLAGS = {"true": True, "false": False}
_SETS_OF_FLAGS = ({"true"}, {"false"}, {"true", "false"})
_MOST_NUMBERED_CATEGORIES = 10
_AMOUNT = r"[-+($\u20ac\u00a3\u00a5 ]*\d[\d.,]*\)? ?\D{0,8}"
_GROUPED_BY_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_WHOLE = re.compile(r"[-+]?\d{1,18}")


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{grouping}' \u2019]\d{{3}})+"
    digits = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _is_text(cells: pd.Series) -> bool:
    return bool(pd.api.types.is_string_dtype(cells.dtype))


def tidy(cells: pd.Series) -> pd.Series:
    """Text without the spaces around it and with accents in one form. Blank text is a gap."""
    if not _is_text(cells):
        return cells
    codes, distinct = pd.factorize(cells)
    texts = [unicodedata.normalize("NFC", str(text)).strip() or np.nan for text in distinct]
    return pd.Series(np.array([*texts, np.nan], dtype=object)[codes], cells.index, dtype=object)


def could_be_thousands(texts: Iterable[str]) -> bool:
    """Whether no point in these texts is surely a decimal point, as the one in 0.5 is."""
    return all("." not in text or _GROUPED_BY_POINT.fullmatch(text.strip()) for text in texts)


def typed(table: pd.DataFrame, decimal: str | None, *, points_are_decimal: bool) -> pd.DataFrame:
    """Give each column of tidy text the type that all of its cells fit.

    A number such as 1,234 is read as the table's other numbers show, and refused if they do not.
    """
    columns = [table.iloc[:, position] for position in range(table.shape[1])]
    factored = {at: pd.factorize(cells) for at, cells in enumerate(columns) if _is_text(cells)}
    readings = {at: _readings(distinct) for at, (_, distinct) in factored.items()}
    shown = {next(iter(ways)) for ways in readings.values() if len(ways) == 1}
    if any(cells.dtype.kind == "f" and (cells.dropna() % 1).any() for cells in columns):
        shown.add(".")

    for at, (codes, distinct) in factored.items():
        ways, values = readings[at], list(distinct)
        mark = decimal or (next(iter(shown)) if len(shown) == 1 else None)
        if len(ways) == 2 and mark is None:
            unclear = [text for text, a, b in zip(values, *ways.values(), strict=True) if a != b]
            if unclear and (not points_are_decimal or "," in unclear[0]):
                raise InputError(
                    f"{unclear[0]} in the column {table.columns[at]!r} has either decimals or "
                    "thousands. Name the decimal mark (--decimal)"
                )
        if ways:
            values = ways.get(mark or ".") or next(iter(ways.values()))
        elif {text.casefold() for text in values} - GAP_WORDS in _SETS_OF_FLAGS:
            values = [_FLAGS.get(text.casefold()) for text in values]
        gap = [None] if (codes < 0).any() else []
        filled = pd.Series([np.nan if value is None else value for value in [*values, *gap]])
        columns[at] = filled.iloc[codes].set_axis(table.index)
    return pd.DataFrame(dict(enumerate(columns))).set_axis(table.columns, axis=1)


def _readings(texts: Sequence[str]) -> dict[str, list[float | None]]:
    """The texts as numbers, under each decimal mark that makes numbers or gaps of them all."""
    readings = {}
    for mark, pattern in _NUMBERS.items():
        numbers: list[float | None] = []
        for text in texts:
            text = unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-")
            if text in GAP_WORDS:
                numbers.append(None)
            elif pattern.fullmatch(text):
                digits = re.sub(rf"[^-+\w{mark}]", "", text).replace(mark, ".")
                numbers.append(int(digits) if _WHOLE.fullmatch(digits) else float(digits))
            else:
                break
        else:
            if any(number is not None for number in numbers):
                readings[mark] = numbers
    return readings


def refuse_numbers_as_text(cells: pd.Series) -> None:
    """One stray word, or a unit, would turn a column of amounts into unrelated categories."""
    if is_numeric(cells):
        return
    counts = cells.dropna().astype(str).value_counts()
    is_amount = np.asarray(counts.index.str.fullmatch(_AMOUNT), dtype=bool)
    if is_amount.sum() > _MOST_NUMBERED_CATEGORIES and counts[is_amount].sum() > 0.8 * counts.sum():
        plain_numbers = pd.to_numeric(counts.index, errors="coerce").notna()
        if not plain_numbers.all():
            raise InputError(
                f"The column {cells.name!r} holds amounts, but {counts.index[~plain_numbers][0]!r} "
                "is not a plain number. Correct it, or leave the column out of the features."
            )
