"""The words in a column of decisions or labels: gaps, spellings of one outcome, and opposites."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.schema import Column, Flags, find_value, plain
from evenhand.readers.tables.cells import GAP_WORDS, SPREADSHEET_ERRORS, tidy_text
from evenhand.support.errors import InputError

_GAPS = {
    *GAP_WORDS,
    *(error.casefold() for error in SPREADSHEET_ERRORS),
    *("n.a", "n.a.", "n a", "nat", "nil", "\\n", "missing", "blank", "empty", "undefined"),
    *("unknown", "not available", "not applicable", "no data"),
}
_ONLY_MARKS = re.compile(r"[-\u2010-\u2015\u2212.?_*\s]*")
_FLAGS = dict.fromkeys(("yes", "y", "true", "t"), 1.0) | dict.fromkeys(
    ("no", "n", "false", "f"), 0.0
)
_ENDING = re.compile(r"(?<=[a-z]{3})(ied|ial|ed|e|y|al|ance|ion)$")
_YES, _NO = "accept admit approve grant hire select", "decline deny refuse reject"
_OPPOSITES = (
    ("1", "0 -1"),
    (_YES, _NO),
    ("pass", "fail"),
    ("good", "bad"),
    ("high", "low"),
    ("positive", "negative"),
    ("+", "-"),
)
_NEGATIONS = ("no", "non", "not", "un", "in")


def gaps_among(outcomes: Column, classes: Iterable[Any] = ()) -> Flags:
    """Which of the distinct outcomes are gaps, or words for one. None of `classes` is."""
    values = list(map(plain, outcomes.values.array))
    kept = [*map(plain, classes), *["-"] * ("+" in values)]
    return np.array(
        [value is None or (_is_gap_word(value) and value not in kept) for value in values], bool
    )


def _is_gap_word(value: object) -> bool:
    if not isinstance(value, str):
        return False
    text = tidy_text(value).casefold().strip("()[]<>\"'")
    return text in _GAPS or bool(_ONLY_MARKS.fullmatch(text))


def require_one_spelling(where: str, outcomes: Iterable[Any]) -> None:
    """Refuse two distinct outcomes that mean the same. `where` is such as "the column 'hired'"."""
    values = list(map(plain, outcomes))
    meanings = list(map(_meaning, values))
    # Among other letters, such as grades, F and N are not two ways to say no.
    are_codes = len(values) > 2 and all(isinstance(v, str) and len(v.strip()) == 1 for v in values)
    seen: dict[float | str, Any] = {}
    for value, meaning in zip(values, meanings, strict=True):
        key = str(value).strip().casefold() if are_codes else _sense(meaning, meanings)
        if (other := seen.setdefault(key, value)) != value:
            raise InputError(
                f"{where[0].upper()}{where[1:]} has both {other!r} and {value!r}. "
                "Spell them alike if they mean the same, or clearly apart if not."
            )


def _sense(meaning: float | str, meanings: Sequence[float | str]) -> float | str:
    """What an outcome says beside the others: "hired" is yes, and "P" is short for "pass"."""
    if isinstance(meaning, str) and len(meaning) == 1:
        longer = [own for own in meanings if str(own).startswith(meaning) and own != meaning]
        meaning = longer[0] if len(longer) == 1 else meaning
    for flag, words in ((1.0, _YES), (0.0, _NO)):
        # Two of these words, such as "selected" and "hired", may well be two stages.
        if flag in meanings and meaning in map(_meaning, words.split()):
            return flag
    return meaning


def are_opposites(first: object, second: object) -> bool:
    """Whether two outcomes are plainly the two sides of one decision, as "no" and "yes" are."""
    for one, other in ((first, second), (second, first)):
        meanings = _meaning(one), _meaning(other)
        if any(_meaning(f"{prefix}{one}") == meanings[1] for prefix in _NEGATIONS):
            return True
        for pair in _OPPOSITES:
            sides = zip(meanings, pair, strict=True)
            if all(meaning in map(_meaning, words.split()) for meaning, words in sides):
                return True
    return False


def _meaning(value: object) -> float | str:
    """What all spellings of an outcome share: a number, or a word without its case or tense."""
    value = plain(value)
    if isinstance(value, int | float):
        return value
    text = unicodedata.normalize("NFKC", tidy_text(str(value))).casefold()
    text = text.strip("\"'").rstrip(".!").strip() or text
    if re.fullmatch(r"[-+]?(\d{1,15}(\.\d*)?|\.\d+)", text):
        return float(text)
    word = re.sub(r"\s|(?<=[a-z])[-_](?=[a-z])", "", text)
    return _FLAGS.get(word, _ENDING.sub("", word).replace("admitt", "admit"))


def other_than(good: object, values: Sequence[Any]) -> tuple[Any, ...]:
    """The values, without the one that `good` names."""
    own = find_value(good, values)
    return tuple(plain(value) for position, value in enumerate(values) if position != own)


def read_labels(labels: pd.Series, classes: Iterable[Any] = ()) -> pd.Series:
    """The labels, with each word for a gap as a gap. Two spellings of one label are refused.

    A word in `classes`, such as a favorable value or a model's class, is a label all the same.
    """
    column = Column.of(labels)
    is_gap = gaps_among(column, classes)
    require_one_spelling(f"the column {labels.name!r}", column.values[~is_gap].array)
    if not (is_gap & column.values.notna().to_numpy()).any():
        return labels
    known = labels.mask(is_gap[column.codes])
    is_categorical = isinstance(known.dtype, pd.CategoricalDtype)
    return known.cat.remove_unused_categories() if is_categorical else known.infer_objects()


def read_training_labels(labels: pd.Series, classes: Iterable[Any] = ()) -> pd.Series:
    """As `read_labels`. A learner needs two classes, so "None" beside one other label is one."""
    values = list(map(plain, labels.dropna().unique()))
    nones = [value for value in values if str(value).strip().casefold() in ("none", "nil")]
    return read_labels(labels, [*classes, *nones * (len(values) == 2)])
