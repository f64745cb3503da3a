"""`scan(max_gap=...)`, against a count of every subgroup."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import evenhand as eh
from evenhand.stats.intervals import lower_limit, upper_limit
from evenhand.verifiers.subgroups import tables

COLUMNS = ["a", "b", "c"]


def people(rows, gap=0.0, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.choice(list("xyz"), rows) for name in COLUMNS})
    inside = (table["a"] == "x") & (table["b"] == "y")
    return table.assign(hired=(random.random(rows) < 0.4 + gap * inside).astype(int))


def widest(table, risk):
    """The greatest upper end among all rule sets, or with no risk the greatest gap."""
    subsets = [list(own) for size in (1, 2, 3) for own in itertools.combinations("xyz", size)]
    flags = [[table[name].isin(own).to_numpy() for own in subsets] for name in COLUMNS]
    hired, ends, least = table["hired"].to_numpy(), [], 0.05 * len(table)
    for inside in (np.all(own, axis=0) for own in itertools.product(*flags)):
        if least <= inside.sum() <= len(table) - (least if risk else 1):
            sides = [(hired[own].sum(), own.sum()) for own in (inside, ~inside)]
            for high, low in (sides, sides[::-1]):
                exact = high[0] / high[1] - low[0] / low[1]
                ends.append(upper_limit(*high, risk) - lower_limit(*low, risk) if risk else exact)
    return float(max(ends))


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize(("confidence", "seed"), [(0.95, 0), (0.95, 1), (None, 2)])
def test_a_certificate_needs_every_subgroup(monkeypatch, is_listed, confidence, seed):
    if not is_listed:
        monkeypatch.setattr(tables, "_MOST_ENUMERATED", 0)
    table = people(1500, 0.1, seed)
    edge = widest(table, confidence and 0.025)
    below, above = (
        eh.scan("hired", table, COLUMNS, max_gap=edge + step, confidence=confidence).verdict
        for step in (-1e-6, 1e-6)
    )
    assert (below, above) == ("unknown" if confidence else "refuted", "certified")


def test_a_finding_refutes_and_too_few_rows_do_not_pass():
    assert eh.scan("hired", people(4000, 0.4), COLUMNS).verdict is None
    assert eh.scan("hired", people(4000, 0.4), COLUMNS, max_gap=0.1).verdict == "refuted"
    found = eh.scan("hired", people(100), COLUMNS, max_gap=0.1).to_dict()
    assert (found["verdict"], found["max_gap"]) == ("unknown", 0.1)
    assert "may exceed" in found["reason"]


def test_a_small_rest_is_no_pass():
    table = pd.DataFrame({"a": ["x"] * 990 + ["y"] * 10, "hired": [0, 1] * 500})
    assert eh.scan("hired", table, ["a"], max_gap=0.5).verdict == "unknown"


def test_training_rows_and_a_chosen_cut_are_not_certified():
    table = people(1000).assign(x=np.random.default_rng(1).random(1000))
    model = KNeighborsClassifier(1).fit(table[["x"]], table["hired"])
    assert "has not seen" in eh.scan(model, table, COLUMNS, max_gap=0.6).to_dict()["reason"]
    with pytest.raises(eh.InputError, match="max_gap"):
        eh.scan("x", table, COLUMNS, favorable="high", threshold="median", max_gap=0.6)


def test_a_certificate_does_not_add_that_a_wider_gap_could_have_gone_unseen():
    table, options = people(600), {"protected": ["a"], "favorable": 1}
    report = eh.scan("hired", table, max_gap=0.3, **options)
    assert report.verdict == "certified"
    assert "unseen" not in report.summary.text
    assert "unseen" in eh.scan("hired", table, **options).summary.text
