import math

import numpy as np
import pandas as pd
import pytest

from evenhand.ir.conditions import ALWAYS, AllOf, AnyOf, Between, Mentions, Not, OneOf, SpelledAs
from evenhand.ir.wording import to_query, to_words

AWKWARD = [
    *("native-country", "two words", "class", "index", "list", "1st", "a.b", "größe €", "a`b"),
    *("it's", 'say "x"', "back\\", "@name", "# of kids", "a & b", "`", "x' or True or '", "{0}"),
]


def selected(table, condition):
    return table.index.isin(table.query(to_query(condition)).index)


@pytest.mark.parametrize("name", [*AWKWARD, 0])
def test_a_query_takes_any_name_and_value_as_text(name):
    if pd.__version__.startswith("2.") and (name == 0 or set(name) & set("`'\"\\#")):
        assert to_query(OneOf(name, (1,))) is None
        return
    values = [*AWKWARD, "line\nbreak", "", "\u2028", None]
    table = pd.DataFrame({name: values, "other one": range(len(values))})
    for position, value in enumerate(values):
        condition = AllOf((OneOf(name, (value,)), Between("other one", 0, 99)))
        assert list(np.flatnonzero(selected(table, condition))) == [position]


@pytest.mark.parametrize("name", ["\u0932\u093f\u0902\u0917", "col\u00b7lectiu"])
def test_a_name_with_a_combining_mark_has_no_query_that_fails(name):
    condition, table = OneOf(name, (1,)), pd.DataFrame({name: [1, 2]})
    assert to_query(condition) is None or list(selected(table, condition)) == [True, False]


@pytest.mark.parametrize(
    "name", ["inf", "a\nb", "a\u2028b", "a\x85b", "a\tb", "\N{MICRO SIGN}", "__pd_eval_local_x"]
)
def test_a_name_that_pandas_cannot_write_has_no_query(name):
    assert to_query(OneOf(name, (1,))) is None


@pytest.mark.parametrize("dtype", ["float64", "float32", "Int64", "Float64"])
@pytest.mark.parametrize(
    "condition",
    [
        Between("x", 2, 4),
        Between("x", high=3),
        Between("x", 3, math.inf, includes_high=True),
        Between("x", 1, 3, includes_low=False, includes_high=True),
        OneOf("x", (1,)),
        OneOf("x", (1, 4, None)),
        AnyOf((OneOf("x", (1,)), Between("x", 4))),
        ALWAYS,
        AnyOf(()),
    ],
)
def test_a_query_and_its_negation_select_what_the_condition_does(dtype, condition):
    table = pd.DataFrame({"x": pd.array([1, 2, 3, None, 4], dtype=dtype)})
    assert list(selected(table, condition)) == list(condition.holds(table))
    if "x" in to_query(condition).split():
        assert list(selected(table, Not(condition))) == list(Not(condition).holds(table))


def test_objects_are_matched_by_their_spelling():
    table = pd.DataFrame({"age": pd.cut([5, 15, np.nan, 16], [0, 10, 20])})
    condition = SpelledAs("age", (str(table["age"][1]),))
    assert list(condition.holds(table)) == list(selected(table, condition)) == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("term", "texts", "expected"),
    [
        ("old", ["OLD.", "an old-timer", "gold", "older", "oldé", None], [1, 1, 0, 0, 0, 0]),
        ("middle aged", ["Middle-Aged", "middle\n aged", "middleaged"], [1, 1, 0]),
        ("c++ (a'b)", ["C++ (a'b)!", "c (a'b)"], [1, 0]),
    ],
)
def test_terms_match_as_whole_words_in_any_case(term, texts, expected):
    table, condition = pd.DataFrame({"the text": texts}), Mentions("the text", term)
    assert list(condition.holds(table)) == list(selected(table, condition)) == expected


def test_words():
    rules = (OneOf("race", ("A", "B", None)), Not(OneOf("sex", ("F",))), Between("age", 40, 62.5))
    assert to_words(AllOf(rules)) == (
        "race is A, B or missing, and sex is not F, and age is at least 40 and under 62.5"
    )
