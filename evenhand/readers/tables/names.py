"""Column names in another letter case or spacing, where only one column can be meant."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, TypeVarTuple, cast

import pandas as pd

from evenhand.ir.schema import unusable_name

_Arguments = TypeVarTuple("_Arguments")

PROTECTED_WORD = re.compile("sex|gender|race|ethnic(ity)?|religion|disab(ility|led)|veteran")


def as_named(table: pd.DataFrame, *arguments: *_Arguments) -> tuple[*_Arguments]:
    """The arguments, with the column names in them spelled as the table spells them.

    Each is a name, a list of names or a mapping from names. Anything else, and a name that means
    no column or several, comes back as it is, for `require_columns` to refuse.
    """
    return cast("tuple[*_Arguments]", tuple(_as_named(table, given) for given in arguments))


def has_word(name: object, pattern: re.Pattern[str]) -> bool:
    """Whether a word of a column's name, in snake or camel case, matches the pattern."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", str(name))
    return any(pattern.fullmatch(word.casefold()) for word in words)


def renamed(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The table with its columns spelled as in `names`, such as a model's or another table's."""
    wanted = dict.fromkeys(names)
    lacking = _by_letters(name for name in wanted if name not in table.columns)
    spare = _by_letters(name for name in table.columns if name not in wanted) if lacking else {}
    return table.rename(columns={spare[key]: lacking[key] for key in lacking if key in spare})


def without_repeated_names(table: pd.DataFrame) -> pd.DataFrame:
    """Equal copies of a column become one. Unequal ones are renamed, so that none is mistaken."""
    if not table.columns.has_duplicates:
        return table
    positions: dict[Any, list[int]] = {}
    for at, name in enumerate(table.columns):
        positions.setdefault(name, []).append(at)
    names = {}
    for name, (first, *others) in positions.items():
        if all(_are_equal(table.iloc[:, first], table.iloc[:, at]) for at in others):
            names[first] = name
        else:
            names |= {
                at: unusable_name(name, f"unequal copy {n}")
                for n, at in enumerate([first, *others], 1)
            }
    kept = sorted(names)
    return without_repeated_names(table.iloc[:, kept].set_axis([names[at] for at in kept], axis=1))


def _are_equal(one: pd.Series, other: pd.Series) -> bool:
    return bool(one.equals(other) or one.astype(object).equals(other.astype(object)))


def _as_named(table: pd.DataFrame, given: Any) -> Any:
    if isinstance(given, str):
        is_exact = given in table.columns
        return given if is_exact else _by_letters(table.columns).get(letters(given), given)
    if isinstance(given, Mapping):
        respelled = {_as_named(table, name): value for name, value in given.items()}
        return respelled if len(respelled) == len(given) else given
    if isinstance(given, list | tuple):
        return [_as_named(table, name) if isinstance(name, str) else name for name in given]
    return given


def _by_letters(names: Iterable[object]) -> dict[str, str]:
    """The names that no other one could be taken for."""
    alike: dict[str, list[str]] = {}
    for name in names:
        if isinstance(name, str):
            alike.setdefault(letters(name), []).append(name)
    return {key: own[0] for key, own in alike.items() if len(own) == 1}


def letters(name: str) -> str:
    """What two spellings of one name have in common."""
    # A hyphen before a digit may be a minus sign: `lag_-1` is not `lag_1`.
    return re.sub(r"[\s_]|-(?!\d)", "", unicodedata.normalize("NFKC", name).casefold())
