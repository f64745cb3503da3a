"""Gaps, spellings and typos among decisions and labels."""

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.readers.estimators.classes import read_labels
from evenhand.readers.estimators.decisions import read_black_box
from evenhand.readers.outcomes import read_outcomes

GAPS = [
    "NA",
    "n/a",
    " NULL ",
    "NaN",
    "None",
    "?",
    "-",
    "--",
    "\u2014",
    ".",
    "",
    "#N/A",
    "<NA>",
    "\\N",
    "(missing)",
]


def outcomes(decisions, favorable, labels=None):
    table = pd.DataFrame({"decided": decisions, "label": labels or decisions})
    return read_outcomes(read_black_box("decided", table), table, favorable, labels and "label")


@pytest.mark.parametrize("word", GAPS)
def test_a_word_for_a_gap_is_a_gap(word):
    with pytest.raises(eh.InputError, match=r"no decision .* for 1 of the rows, first for row 3"):
        outcomes(["yes", "no", word], "yes")
    found = outcomes(["yes", "no", "no"], "yes", ["yes", "no", word])
    assert [list(own) for own in found.truth] == [[True, False, False], [False, True, False]]
    assert (found.unfavorable, found.unfavorable_labels) == (("no",), ("no",))
    assert list(read_labels(pd.Series(["a", word], dtype="category")).cat.categories) == ["a"]


def test_a_word_that_is_named_or_declared_is_an_outcome():
    found = outcomes(["None", "Fine"], "None", ["None", "NA"])
    assert [list(own) for own in (found.favored, *found.truth)] == [
        [True, False],
        [True, False],
        [False, False],
    ]
    assert outcomes(["+", "-"], "+", ["+", "-"]).unfavorable_labels == ("-",)
    table = pd.DataFrame({"x": [0, 1], "y": ["None", "Some"]})
    box = read_black_box(DecisionTreeClassifier().fit(table[["x"]], table.y), table)
    found = read_outcomes(box, table, "Some", "y")
    assert (found.unfavorable, found.unfavorable_labels) == (("None",), ("None",))


@pytest.mark.parametrize(
    "pair",
    [
        ("yes", "Y"),
        ("Yes", "yes "),
        ("yes", "TRUE"),
        ("yes", 1),
        ("1", "1.0"),
        (1, "01"),
        (">50K", ">50K."),
        ("no", "0"),
        ("N", False),
        ("Approve", "approved"),
        ("deny", "Denied"),
        ("not hired", "not_hired"),
    ],
)
def test_two_spellings_are_refused_by_name(pair):
    for decisions, labels in (([*pair, "other"], None), (["other"] * 3, [*pair, "other"])):
        with pytest.raises(eh.InputError, match="has both") as error:
            outcomes(decisions, "other", labels)
        assert all(repr(value) in str(error.value) for value in pair)


@pytest.mark.parametrize(
    "values", [("A+", "A", "A-"), ("<=50K", ">50K"), ("1", "-1", "10", "1.5"), ("no", "note")]
)
def test_different_outcomes_stay_apart(values):
    assert set(outcomes(list(values), values[0]).unfavorable) == set(values[1:])


@pytest.mark.parametrize(
    ("only", "favorable"),
    [
        ("no", "yes"),
        (0, 1),
        (1, "0"),
        (False, True),
        (-1, 1),
        ("denied", "approved"),
        ("not hired", "hired"),
    ],
)
def test_nobody_may_have_got_the_opposite_outcome(only, favorable):
    found = outcomes([only] * 2, favorable)
    assert (found.favored.any(), found.unfavorable) == (False, (only,))


@pytest.mark.parametrize(
    ("only", "favorable"),
    [("yes", "Yess"), ("yes", "Y"), ("yes", 1), ("no", "yse"), (1, 2), ("hired", "approved")],
)
def test_any_other_value_that_never_occurs_is_refused(only, favorable):
    with pytest.raises(eh.InputError, match="not among"):
        outcomes([only] * 2, favorable)


def test_a_scan_lists_what_it_did_not_count():
    table = pd.DataFrame(
        {
            "sex": ["F", "M"] * 30,
            "decided": ["yes", "no", "later"] * 20,
            "y": ["good", "bad", "NA"] * 20,
        }
    )
    report = eh.scan("decided", table, ["sex"], favorable="yes", label="y", favorable_label="good")
    fields = report.to_dict()
    assert (fields["unfavorable"], fields["unfavorable_labels"]) == (["later", "no"], ["bad"])
    assert "These decisions count as unfavorable: 'later', 'no'." in fields["assumptions"]
    assert "20 rows have no label" in report.summary.text
