from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import evenhand as eh
from evenhand.solvers.inference import clause_trees
from tests.solvers.formulas import without_engines


@parametrize_with_checks([eh.RuleClassifier(n_batches=3)])
def test_it_is_a_scikit_learn_classifier(estimator, check):
    check(estimator)


def applicants(seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "years": random.integers(0, 8, 600),
            "work": random.choice(["employed", "student", "none"], 600),
            "debt": random.choice([0, 1, 2, np.nan], 600),
            "noise": random.normal(size=600),
        }
    )


@pytest.mark.parametrize(
    ("form", "truth"),
    [
        ("cnf", "(years >= 3 or work == 'student') and debt != None"),
        ("dnf", "years >= 5 and work != 'none' or debt == None and years < 2"),
    ],
)
def test_planted_rules_are_learned_through_noise(form, truth):
    truth, train = eh.Rules(truth, then="yes", otherwise="no"), applicants(0)
    labels = truth.predict(train)
    labels[::40] = "no"
    model = eh.RuleClassifier(form, test_cost=0.005).fit(train, labels)
    assert eh.compare(model, truth, applicants(1), favorable="yes").verdict == "certified"
    assert str(model).startswith(f"'yes' if {'all' if form == 'cnf' else 'any'} of these hold")
    assert str(model).count("\n  - ") == 2


def test_rules_fitted_on_an_array_verify_by_features():
    table = applicants(0)
    model = eh.RuleClassifier().fit(table[["noise", "years"]].to_numpy(), table.years > 3)
    options = {"features": ["noise", "years"], "population": "rows"}
    group = eh.verify(model, table, protected="work", favorable=True, **options).to_dict()[
        "groups"
    ][0]
    assert group["verified"] == [table.query("work == 'employed'").years.gt(3).mean()] * 2


@pytest.mark.parametrize("engines", ["tree", "inclusion and exclusion", "listing"])
def test_written_rules_are_verified_exactly(engines, monkeypatch):
    if engines != "tree":
        monkeypatch.setattr(clause_trees, "_MOST_EXTRA_NODES", -(10**6))
    if engines != "listing":
        without_engines(monkeypatch, "inference.enumeration", "pseudo_boolean")
    for seed in range(20):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.integers(0, 4, (12, 4)), columns=list("uvwx"))
        inner, outer = random.permutation([" and ", " or "])
        parts = (list("uvwx"), ["<", ">=", "==", "!="], list("123"))
        tests = [" ".join(map(random.choice, parts)) for _ in range(9)]
        text = outer.join(f"({inner.join(tests[start : start + 3])})" for start in (0, 3, 6))
        table["group"], favorable = ["a", "b"] * 6, bool(seed % 2)
        options = {"protected": "group", "favorable": favorable, "population": "independent"}
        entry = eh.verify(eh.Rules(text), table, **options).to_dict()["groups"][0]
        rows = table[::2]
        everyone = pd.DataFrame(product(rows.u, rows.v, rows.w, rows.x), columns=list("uvwx"))
        rate = (everyone.eval(text) == favorable).mean()
        assert entry["verified"] == pytest.approx([rate, rate], abs=1e-10), text


def test_rules_are_parsed_and_never_run():
    with pytest.raises(eh.InputError, match="rules, character 15"):
        eh.Rules("years > 3 and print('x')")


def test_a_misspelt_value_is_pointed_out():
    report = eh.verify(
        eh.Rules("work != 'Student'"), applicants(0), protected="debt", favorable=True
    )
    assert any("'Student', which never occurs" in line for line in report.assumptions)
