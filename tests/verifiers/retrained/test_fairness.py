"""The fairness verdict under bias, against retraining and against `verify`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.verifiers.common import enumeration
from tests.verifiers.biased_tables import FEATURES, retrained, spelled, tables

RIDGE = RidgeClassifier()
STUMP, TREE = (DecisionTreeClassifier(max_depth=depth, random_state=0) for depth in (1, 2))
FLIP = ("flip", 1, "")
TRAIN, TEST = tables(2, 400, queries=1500)
EVEN = TEST.assign(group=np.where(TEST.index % 2, "p", "q"))


def ask(learner=RIDGE, train=TRAIN, test=EVEN, **options):
    usual = {"label": "y", "features": FEATURES, "protected": ["group"], "favorable": 1}
    usual |= {"bias": "flip(1)", "min_ratio": 0.8}
    return eh.certify(learner, train, test, **usual | options).to_dict()


def metrics(favored, test):
    def rates(rows, hits):
        own = (rows & (test["group"] == name).to_numpy() for name in "pq")
        return [hits[each].mean() for each in own if each.any()] or [0]

    good = test["y"].to_numpy() == 1
    overall, gaps = rates(good | ~good, favored), [np.ptp(rates(y, favored)) for y in (good, ~good)]
    return {
        "disparate_impact": min(overall) / (max(overall) or np.nan),
        "statistical_parity": np.ptp(overall),
        "equalized_odds": max(gaps),
        "predictive_parity": np.ptp(rates(favored, good)),
    }


def decisions_after(witness, learner, train, test):
    changed = train.copy()
    for row, label in witness.get("flip", []):
        changed.loc[row, "y"] = label
    model = clone(learner).fit(changed[FEATURES], changed["y"])
    return test.assign(decision=model.predict(test[FEATURES]))


@pytest.mark.parametrize(
    ("learner", "terms"),
    [
        (RIDGE, [("flip", 2, ", a > 0")]),
        (RIDGE, [("fake", 1, ", a > 0")]),
        (LogisticRegression(C=0.5), [FLIP]),
        (STUMP, [("flip", 2, ", y == 1")]),
        (TREE, [FLIP]),
        (TREE, [("fake", 1, "")]),
        (STUMP, [("miss", 1, "")]),
        (KNeighborsClassifier(3), [FLIP]),
    ],
)
def test_every_range_holds_every_retrained_value(monkeypatch, learner, terms):
    monkeypatch.setattr(enumeration, "MOST_TABLES", 0)
    train, test = tables(4, 24, queries=24)
    limits = {"max_odds_difference": 1, "max_predictive_difference": 1, "confidence": None}
    found = ask(learner, train, test, bias=spelled(terms), **limits)["fairness"]
    values = pd.DataFrame(metrics(own == 1, test) for own in retrained(learner, train, test, terms))
    for name, own in values.items():
        (least, most), counted = found[name], found["metrics"][name]["counted"]
        assert counted[0] - 1e-9 <= least <= own.min() + 1e-9
        assert own.max() - 1e-9 <= most <= counted[1] + 1e-9
    assert found["verdict"] != "certified" or values["disparate_impact"].min() >= 0.8


def test_a_small_table_is_decided_exactly():
    learner, (train, test) = KNeighborsClassifier(3), tables(4, 24)
    least = min(
        metrics(own == 1, test)["disparate_impact"]
        for own in retrained(learner, train, test, [FLIP])
    )
    for step, verdict in ((-1e-6, "certified"), (1e-6, "refuted")):
        found = ask(learner, train, test, min_ratio=least + step, confidence=None)
        assert found["verdict"] == verdict


@pytest.mark.parametrize("learner", [RIDGE, STUMP])
def test_one_table_for_all_rows_beats_counting(learner):
    found = ask(learner, test=EVEN[:200], bias="flip(4)", min_ratio=0.5, confidence=None)
    ratio = found["fairness"]["metrics"]["disparate_impact"]
    assert ratio["counted"][0] + 0.02 < ratio["proved"][0] <= ratio["reached"] + 1e-9


def test_the_witness_is_small_and_fails_verify():
    test, options = TEST[:200], {"confidence": None}
    given = ask(test=test, bias="flip(0)", **options)["fairness"]["disparate_impact"][0]
    options["min_ratio"] = given - 0.02
    report = ask(test=test, bias="flip(12)", require=0.1, **options)
    found = report["fairness"]
    assert report["verdict"] == found["verdict"] == "refuted"
    assert 0 < found["fewest_changes"] == len(found["witness"]["flip"]) < 12
    table = decisions_after(found["witness"], RIDGE, TRAIN, test)
    again = eh.verify("decision", table, protected=["group"], favorable=1, **options)
    assert again.verdict == "refuted"


def test_a_model_that_fails_as_it_is_needs_no_change():
    found = ask(STUMP, test=TEST, min_ratio=0.99)["fairness"]
    assert (found["verdict"], found["witness"], found["fewest_changes"]) == ("refuted", {}, 0)


def test_a_few_rows_pass_only_as_a_census():
    assert ask(STUMP)["verdict"] == "certified"
    assert ask(STUMP, test=EVEN[:40], min_ratio=0.5)["verdict"] == "unknown"
    assert ask(STUMP, test=EVEN[:40], min_ratio=0.5, confidence=None)["verdict"] == "certified"


def test_people_without_a_group_can_withhold_a_certificate():
    few, many = (EVEN.assign(group=EVEN["group"].mask(EVEN.index < n)) for n in (4, 400))
    assert ask(STUMP, test=few)["verdict"] == "certified"
    assert "could tip them" in ask(STUMP, test=many)["fairness"]["reason"]
    assert ask(STUMP, test=many, missing_groups="ignore")["verdict"] == "certified"
    unseen = few.assign(region=np.where(few.index < 4, "far", "near"))
    assert ask(STUMP, test=unseen, protected=["group", "region"])["verdict"] == "unknown"


def test_training_rows_are_no_sample():
    assert "training rows" in ask(STUMP, train=EVEN)["fairness"]["reason"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_ratio": None}, "a requirement such as min_ratio"),
        ({"favorable": None}, "needs protected, favorable"),
        ({"protected": []}, "needs protected, favorable"),
        ({"favorable": 2}, "favorable"),
        ({"favorable": [0, 1]}, "not all of them"),
        ({"vary": ["rare"]}, "Drop vary"),
        ({"protected": ["a"]}, "from 2 to 30 groups"),
        ({"test": EVEN.drop(columns="y"), "max_odds_difference": 0.1}, "test table has no"),
        ({"learner": eh.PartitionEnsemble(STUMP, 3)}, "trees, neighbors and linear"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(eh.InputError, match=message):
        ask(**options)


def test_the_joint_bound_covers_more_than_first_order_effects(monkeypatch):
    monkeypatch.setattr(enumeration, "MOST_TABLES", 0)
    learner, (train, test) = LogisticRegression(), tables(1, 24, queries=150)
    found = ask(learner, train, test, bias="fake(1)", confidence=None)["fairness"]
    least, most = found["disparate_impact"]
    for own in retrained(learner, train, test, [("fake", 1, "")]):
        assert least - 1e-9 <= metrics(own == 1, test)["disparate_impact"] <= most + 1e-9


def test_decisions_that_cannot_change_are_tested_at_the_risk_of_verify():
    train, test = (
        rows.assign(a=np.sign(rows.a), y=(rows.a > 0) * 1) for rows in (TRAIN, EVEN[:600])
    )
    plain = eh.verify("y", test, protected="group", favorable=1).to_dict()
    least = plain["metrics"]["disparate_impact"]["interval"][0]
    verdicts = [ask(STUMP, train, test, min_ratio=least + by)["verdict"] for by in (-0.002, 0.002)]
    assert verdicts == ["certified", "unknown"]
