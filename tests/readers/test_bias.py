import numpy as np
import pandas as pd
import pytest

from evenhand.ir.bias import Kind
from evenhand.readers.languages.bias import read_bias
from evenhand.support.errors import InputError

TABLE = pd.DataFrame(
    {
        "age": [20, 30, 40, np.nan],
        "race": ["Black", "White", "50% #1", None],
        "pay rate": np.float32([0.1, 0.2, 0.3, 0.1]),
        "class": ["a", "b", "a", "b"],
        "größe": [1, 2, 3, 4],
        "hired": [1, 0, 1, 0],
    }
)


def read(text, table=TABLE):
    return read_bias(text, table, "hired")


@pytest.mark.parametrize(
    ("amount", "rows"), [("3", 3), ("0.7%", 7), ("0.71%", 8), ("1 %", 10), (".01%", 1), ("0%", 0)]
)
def test_percentages_round_up_exactly(amount, rows):
    assert read(f"flip({amount})", pd.concat([TABLE] * 250)).count() == rows


def test_terms_keep_their_kinds_and_options():
    terms = read("fake(1) +\n miss(2) + backdoor(3, changes=4)").terms
    assert [(term.kind, term.count, term.changes) for term in terms] == [
        (Kind.FAKE, 1, 1),
        (Kind.MISS, 2, 1),
        (Kind.BACKDOOR, 3, 4),
    ]


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ('race == "Black" and y == 1', [0]),
        ("race != 'Black'", [1, 2, 3]),
        ("race == '50% #1' or race == None", [2, 3]),
        ("20 < age <= 40", [1, 2]),
        ("not age >= 30", [0, 3]),
        ("-1 < größe < 2", [0]),
        ("age not in [20, 30]", [2, 3]),
        ("`pay rate` == 0.1", [0, 3]),
        ("`pay rate` <= 0.2", [0, 1, 3]),
        ("class == 'b'", [1, 3]),
        ("label == '0'", [1, 3]),
    ],
)
def test_conditions_select_rows(condition, rows):
    (term,) = read(f"flip(1, {condition})").terms
    assert np.flatnonzero(term.target.holds(TABLE)).tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flop(1)", "character 1, .*Did you mean 'flip'"),
        ("flip(1, größe > 1 and agee < 3)", "character 23, .*Did you mean 'age'"),
        ("flip(1, race == 'black')", "character 17, .*Did you mean 'Black'"),
        ("flip(1, y == 2)", "'hired' is never 2"),
        ("flip(1, race < 3)", "only numbers are ordered"),
        ("flip(1, age = 3)", "compares with =="),
        ("flip(1) # note\n + miss(1)", "character 9"),
        ("flip(1) - miss(1)", "joined to others with"),
        ("flip(1", "character 5"),
        ("flip(0.5)", "percentage such as"),
        ("flip(-1)", "whole number"),
        ("flip(1j)", "whole number"),
        ("flip(101%)", "at most 100%"),
        ("miss(10000000000)", "the limit is"),
        (f"flip(1, age < -{'9' * 400})", "too large"),
        (r"flip(1, race == '\d')", "is never"),
        ("flip(1, print('ran'))", "expected a comparison"),
        ("+".join(["flip(1)"] * 9), "8 terms"),
        (f"flip(1, {'not ' * 60}age < 1)", "nest at most"),
        ("flip(1)" + " " * 20_000, "the limit is 20,000"),
        ("", "An example is flip"),
        (3, "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_are_pointed_at(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
