"""A condition in plain words, and as a string for `DataFrame.query`."""

import keyword
import math
import re
import sys
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from evenhand.ir.conditions import (
    AllOf,
    AnyOf,
    Between,
    Computed,
    Condition,
    Mentions,
    Not,
    OneOf,
    SpelledAs,
    term_pattern,
)
from evenhand.ir.schema import Value

_EXACT_INTEGERS = 2**53
_BEYOND_PANDAS = re.compile(r"^[iI]nf$|^__pd_eval_local_|[\x00-\x1f\x7f\x85\u2028\u2029]")
_BEYOND_PANDAS_2 = re.compile(r"""[`'"\\#]""")
# pandas looks for backticks before it parses strings, and these three can mislead it.
_MISLEADING = {"\\": r"\x5c", "'": r"\x27", "`": r"\x60"}


class _Unnameable(Exception):
    """The query language has no way to write a column's name."""


def to_words(condition: Condition) -> str:
    match condition:
        case OneOf(column, values) | SpelledAs(column, values):
            return f"{column} is {_alternatives(values)}"
        case Not(OneOf(column, values) | SpelledAs(column, values)):
            return f"{column} is not {_alternatives(values)}"
        case Between():
            return _range_words(condition)
        case Computed(_, test):
            return to_words(test)
        case Mentions(column, term):
            return f'{column} mentions "{term}"'
        case Not(part):
            return f"not ({to_words(part)})"
        case AllOf(parts):
            return ", and ".join(map(to_words, parts)) or "any row"
        case AnyOf(parts):
            return "either " + ", or ".join(map(to_words, parts)) if parts else "no row"


def to_query(condition: Condition) -> str | None:
    """A query that selects the rows where the condition holds. Names and values stay text.

    None if pandas cannot name a column: one called `inf`, say, or with a line break in it.
    """
    try:
        return _query(condition)
    except _Unnameable:
        return None


def _alternatives(values: Sequence[Value]) -> str:
    words = ["missing" if value is None else str(value) for value in values]
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1] or "empty"]))


def _number_words(number: float) -> str:
    """The fewest digits that give the number. A float32 column's 0.7 is 0.699999988..."""
    is_single = abs(number) < 2**24 and float(np.float32(number)) == number
    return np.format_float_positional(np.float32(number) if is_single else float(number), trim="-")


def _range_words(between: Between) -> str:
    low, high = _number_words(between.low), _number_words(between.high)
    ends = []
    if math.isfinite(between.low):
        ends.append(f"at least {low}" if between.includes_low else f"over {low}")
    if math.isfinite(between.high):
        ends.append(f"at most {high}" if between.includes_high else f"under {high}")
    return f"{between.column} is {' and '.join(ends) or 'a number'}"


def _query(condition: Condition) -> str:
    match condition:
        case OneOf(column, values):
            present = [value for value in values if value is not None]
            if len(present) == len(values):
                return _membership(_name(column), present)
            gap = f"{_name(column)}.isna()"
            return f"({_membership(_name(column), present)} or {gap})" if present else gap
        case SpelledAs(column, texts):
            spelled = f"{_name(column)}.astype('object').map('{{}}'.format)"
            return f"{spelled}.isin([{', '.join(map(_literal, texts))}])"
        case Between():
            return _range_query(condition)
        case Computed():
            raise _Unnameable
        case Mentions(column, term):
            pattern = _literal(term_pattern([term]))
            return f"{_name(column)}.astype('object').str.contains({pattern}, na=False)"
        case Not(OneOf(column, values)) if None not in values:
            return f"{_name(column)} not in [{', '.join(map(_literal, values))}]"
        case Not(Between(column) as part):
            # A test on a gap in a nullable column is itself a gap, and `not` would keep it one.
            return f"(not ({_query(part)}) or {_name(column)}.isna())"
        case Not(OneOf(column, values)):
            others = Not(OneOf(column, tuple(value for value in values if value is not None)))
            return f"({_query(others)} and {_name(column)}.notna())"
        case Not(Not(part)):
            return _query(part)
        case Not(AllOf(parts)):
            return _query(AnyOf(tuple(map(Not, parts))))
        case Not(AnyOf(parts)):
            return _query(AllOf(tuple(map(Not, parts))))
        case Not(part):
            return f"not ({_query(part)})"
        case AllOf(parts):
            return " and ".join(map(_query, parts)) or "index == index"
        case AnyOf(parts):
            return f"({' or '.join(map(_query, parts))})" if parts else "index != index"


def _membership(name: str, values: Sequence[Value]) -> str:
    if len(values) == 1:
        return f"{name} == {_literal(values[0])}"
    return f"{name} in [{', '.join(map(_literal, values))}]"


def _range_query(between: Between) -> str:
    name, low, high = _name(between.column), _literal(between.low), _literal(between.high)
    above, below = ("=" * between.includes_low, "=" * between.includes_high)
    if between.low == -math.inf and between.includes_low:
        return f"{name} <{below} {high}"
    if between.high == math.inf and between.includes_high:
        return f"{name} >{above} {low}"
    return f"{low} <{above} {name} <{below} {high}"


def _name(column: object) -> str:
    name = str(column)
    needs_pandas_3 = not isinstance(column, str) or _BEYOND_PANDAS_2.search(name)
    if _BEYOND_PANDAS.search(name) or (needs_pandas_3 and pd.__version__.startswith("2.")):
        raise _Unnameable
    if name.isidentifier() and not keyword.iskeyword(name):
        # Python would read it as another name, or before 3.12 split it at a combining mark.
        is_split = sys.version_info < (3, 12) and not re.fullmatch(r"\w+", name)
        if is_split or unicodedata.normalize("NFKC", name) != name:
            raise _Unnameable
        return name
    return f"`{name.replace('`', '``')}`"


def _literal(value: Value) -> str:
    if isinstance(value, str):
        return "'" + "".join(_MISLEADING.get(char) or repr(char)[1:-1] for char in value) + "'"
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_INTEGERS:
        return str(int(value))
    return repr(value)
