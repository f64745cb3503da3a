"""Verdicts and witnesses against the model's own predict on every input."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import evenhand as eh
from evenhand.verifiers.properties.conditions import ConditionSearch
from evenhand.verifiers.properties.monotony import MonotonySearch

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SMALL = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
KINDS = {
    "tree": lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    "forest": lambda: RandomForestClassifier(**SMALL),
    "xgboost": lambda: XGBClassifier(**SMALL, min_child_weight=0, n_jobs=1),
    "lightgbm": lambda: LGBMClassifier(
        **SMALL, learning_rate=0.5, min_child_samples=3, verbose=-1, n_jobs=1
    ),
    "linear": LogisticRegression,
    "network": lambda: MLPClassifier((4,), solver="lbfgs", max_iter=30, random_state=1),
}
LOANS = eh.loan_applications(1500)
INPUTS = ["age", "income", "debt"]
REAL = LOANS.assign(income=LOANS["income"] + 0.25, debt=LOANS["debt"] + 0.5)


def verdicts(report):
    return [each["verdict"] for each in report.to_dict()["properties"]]


@pytest.mark.parametrize("kind", KINDS)
def test_the_search_alone_agrees_with_brute_force(kind, monkeypatch):
    for search in (ConditionSearch, MonotonySearch):
        monkeypatch.setattr(search, "at_rows", lambda *_: None)
        monkeypatch.setattr(search, "by_trial", lambda *_: None)
    seen = set()
    for seed in range(4):
        random = np.random.default_rng(seed)
        train = pd.DataFrame(random.integers(0, [12, 12], (100, 2)), columns=["u", "v"])
        score = train.u - train.v + random.normal(0, 3, 100)
        labels = np.digitize(score, [-3, 3] if seed == 3 else [0])
        table = pd.DataFrame({"u": [0, 11, 5], "v": [11, 0, 5], "w": ["a", "b", "a"]})
        gaps = [np.nan] if seed == 1 and kind not in ("linear", "network") else []
        if gaps:
            train["v"], table["v"] = train.v.mask(train.index < 15), [11, 0, np.nan]
        model, good = KINDS[kind]().fit(train, labels), int(seed != 2)
        every = pd.DataFrame(product(range(12), [*range(12), *gaps], "ab"), columns=list("uvw"))
        favored = model.predict(every[["u", "v"]]) == good
        a, b = random.integers(3, 9, 2)
        always, never = f"u > {a} and v < {b} and w == 'b'", f"u < {a - 1} and not v <= {b}"
        grid = favored[::2].reshape(12, -1).astype(int)
        along_u, along_v = np.diff(grid, axis=0), np.diff(grid[:, :12], axis=1)
        broken = [
            (every.eval(always) & ~favored).any(),
            (every.eval(never) & favored).any(),
            *((steps == way).any() for way in (-1, 1) for steps in (along_u, along_v)),
        ]
        both = {"increasing": ["u", "v"], "decreasing": ["u", "v"]}
        report = eh.verify_property(
            model, table, favorable=good, always=always, never=never, **both
        )
        assert verdicts(report) == ["refuted" if each else "certified" for each in broken], seed
        seen |= set(broken)
        for each in filter(lambda own: own["witness"], report.to_dict()["properties"]):
            rows = pd.DataFrame(each["witness"]).astype({"v": float})
            got = (model.predict(rows[["u", "v"]]) == good).tolist()
            assert got == {"always": [False], "never": [True]}.get(each["property"], [True, False])
            if len(rows) == 1:
                assert rows.eval(each["subject"]).all()
            else:
                step = rows.pop(each["subject"]).diff()[1]
                assert step > 0 if each["property"] == "increasing" else step < 0
                assert len(rows.drop_duplicates()) == 1
    assert seen == {True, False}


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        LGBMClassifier(n_estimators=40, monotone_constraints=[0, 1, -1], verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=20, monotone_constraints=(0, 1, -1), n_jobs=1),
        RandomForestClassifier(10, max_depth=5, monotonic_cst=[0, 1, -1], random_state=0),
    ],
    ids=["linear", "lightgbm", "xgboost", "forest"],
)
def test_a_monotone_model_is_certified_on_real_numbers(model):
    model.fit(REAL[INPUTS], (REAL["loan"] == "approved").astype(int))
    ways = {"increasing": ["income", "debt"], "decreasing": ["debt"]}
    wanted = ["certified", "refuted", "certified"]
    assert verdicts(eh.verify_property(model, REAL, favorable=1, **ways)) == wanted
    against = {"decreasing": ["income", "debt"], "threshold": 0.3}
    assert verdicts(eh.verify_property(model, REAL, favorable=0, **against)) == wanted[:2]


def test_a_hole_between_the_rows_is_found():
    rules = eh.Rules("income > 40000.3 and not 50000.31 < income < 50000.32")
    asked = {"always": "income > 45000", "never": "income <= 40000.3", "increasing": "income"}
    report = eh.verify_property(rules, REAL, favorable=True, **asked)
    assert verdicts(report) == ["refuted", "certified", "refuted"]
    assert 50000.31 < report.to_dict()["witness"][0]["income"] < 50000.32
    report = eh.verify_property(rules, REAL, favorable=True, never="40000.2 < income < 40000.31")
    assert report.verdict == "refuted"


def test_a_black_box_is_refuted_but_never_certified():
    asked = {"always": "age > 40", "never": "age == 31 and debt == 777", "increasing": ["age"]}
    report = eh.verify_property(
        lambda rows: rows["age"] > 30, LOANS, favorable=True, decreasing=["age"], **asked
    )
    assert verdicts(report) == ["unknown", "refuted", "unknown", "refuted"]


def test_a_condition_that_no_input_meets_is_not_certified():
    report = eh.verify_property(eh.Rules("income > 0"), LOANS, favorable=True, never="age < 5")
    assert report.verdict == "unknown"
    assert "no input" in report.to_dict()["reason"]


def test_no_time_gives_unknown():
    rules = eh.Rules("age > 30")
    report = eh.verify_property(rules, LOANS, favorable=True, increasing=["age"], time_limit=0)
    assert report.verdict == "unknown"


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({}, "nothing to verify"),
        ({"always": "work == 'employd'"}, "is never 'employd'"),
        ({"never": "agee < 30"}, "no column 'agee'"),
        ({"increasing": ["work"]}, "holds no numbers"),
        ({"always": ["age > 3"]}, "must be text"),
    ],
)
def test_bad_input_is_named(asked, cause):
    with pytest.raises(eh.InputError, match=cause):
        eh.verify_property(eh.Rules("age > 30"), LOANS, favorable=True, **asked)


def test_the_command_and_the_audit_keep_witnesses_out_of_files(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"age": [20, 60], "town": ["Zuidhorn"] * 2}).to_csv("t.csv", index=False)
    Path("audit.toml").write_text(
        'data = "t.csv"\nrules = "age > 30 and town != \'x\'"\nfavorable = true\n'
        'check = [{ run = "property", increasing = ["age"], never = "age > 50" }]'
    )
    outcome = command("audit", "audit.toml", "--html", "a.html", "--junit", "a.xml", "--csv", "out")
    assert outcome.status == 1
    for path in [Path("a.html"), Path("a.xml"), *Path("out").iterdir()]:
        assert "Zuidhorn" not in path.read_text("utf-8")
    typed = ("property", "t.csv", "--rules", "age > 30", "--favorable", "true")
    assert command(*typed, "--increasing", "age").status == 0
    assert len(command(*typed, "--decreasing", "age", "--json").json["witness"]) == 2
