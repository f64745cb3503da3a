import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import evenhand as eh
from evenhand.learners.baselines import with_preparation

LOANS = eh.loan_applications(1000)
BLIND = ["age", "work", "income", "debt"]
ENDS = pd.DataFrame({"x": [-0.5, 1000.5], "s": [0, 1]})


def trained(classifier, inputs=(*BLIND, "sex")):
    rows = LOANS[list(inputs)]
    return with_preparation(classifier, rows).fit(rows, LOANS.loan)


def ask(model, table=ENDS, **options):
    """The report's dict, once its witness has been replayed as a user would."""
    report = eh.verify_individual(model, table, **{"protected": ["s"]} | options).to_dict()
    report = json.loads(json.dumps(report, allow_nan=False))
    if report["witness"] and "threshold" not in options:
        first, second = getattr(model, "predict", model)(pd.DataFrame(report["witness"]))
        assert first != second
    return report


def linear(weights, intercept):
    model = LogisticRegression().fit(
        pd.DataFrame(np.eye(2, len(weights)), columns=[*weights]), [0, 1]
    )
    model.coef_, model.intercept_ = np.array([[*weights.values()]], float), np.array([intercept])
    return model


def sliver(classifier, start, width):
    """Decides 1 just for s = 1 and x from `start` to about `width` above it."""
    x = np.repeat([-9e3, start - width, start, start + width, 9e3], 20)
    train = pd.DataFrame({"x": x, "s": np.arange(len(x)) % 2})
    return classifier.fit(train, (train.x == start) & (train.s == 1))


TREE = trained(DecisionTreeClassifier(random_state=0))


def test_the_witness_is_a_real_row_and_its_twin():
    report = ask(TREE, LOANS, protected=["sex"])
    first, second = report["witness"]
    assert first == LOANS.iloc[report["nearest_row"]["position"]][[*first]].to_dict()
    assert [name for name in first if first[name] != second[name]] == ["sex"]
    swapped = LOANS.assign(sex=LOANS.sex.map({"male": "female", "female": "male"}))
    assert report["share"]["depending"] == (TREE.predict(LOANS) != TREE.predict(swapped)).sum()


@pytest.mark.parametrize("classifier", [DecisionTreeClassifier(), GradientBoostingClassifier()])
def test_a_sliver_between_the_values_that_occur_is_found(classifier):
    report = ask(sliver(classifier, 123.25, 0.001))
    assert abs(report["witness"][0]["x"] - 123.25) < 0.001
    assert (report["nearest_row"]["changed"], report["share"]["depending"]) == (["x"], 0)


def test_whole_numbers_have_nothing_between_them_and_ranges_end():
    model = sliver(DecisionTreeClassifier(), 123.25, 0.1)
    assert ask(model, ENDS.assign(x=[0, 10**6]))["verdict"] == "certified"
    assert ask(model, ENDS.assign(x=[0.5, 123.1]))["verdict"] == "certified"
    assert ask(model, ENDS.assign(x=[0.5, 123.21]))["verdict"] == "refuted"


def test_a_tolerance_reaches_across_a_threshold():
    model = DecisionTreeClassifier().fit(ENDS[["x"]], [0, 1])
    assert ask(model)["verdict"] == "certified"
    first, second = ask(model, tolerance={"x": 0.001})["witness"]
    assert abs(first["x"] - second["x"]) <= 0.001


def test_a_tolerance_does_not_jump_between_codes_that_are_further_apart():
    table = pd.DataFrame({"x": [10, 20, 21], "s": [0, 1, 1]})
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(table[["x"]], [0, 1, 1])
    assert ask(model, table, tolerance={"x": 9})["verdict"] == "certified"
    assert ask(model, table, tolerance={"x": 10})["verdict"] == "refuted"


@pytest.mark.parametrize("rule", ["x == 77.125 and s == 1", "77.125 < x < 77.126 and s == 1"])
def test_rules_are_cut_at_their_own_numbers(rule):
    assert 77.125 <= ask(eh.Rules(rule))["witness"][0]["x"] < 77.126


def test_a_narrow_bin_is_found():
    steps = make_column_transformer(
        (KBinsDiscretizer(5, strategy="kmeans", encode="onehot-dense"), ["x"]),
        remainder="passthrough",
    )
    model = sliver(make_pipeline(steps, DecisionTreeClassifier()), 500, 3000)
    model[0].transformers_[0][1].bin_edges_[0][2:4] = [123.25, 123.251]
    assert 123.25 <= ask(model)["witness"][0]["x"] < 123.251


@pytest.mark.parametrize(
    ("booster", "mark"),
    [
        (LGBMClassifier(zero_as_missing=True, min_child_samples=2, verbose=-1, n_jobs=1), 0),
        (XGBClassifier(missing=77.125, min_child_weight=0, n_jobs=1), 77.125),
    ],
)
def test_a_number_that_stands_for_a_gap_is_found(booster, mark):
    assert ask(sliver(booster, mark, 50))["witness"][0]["x"] == pytest.approx(mark, abs=1e-5)


def test_native_categories_take_only_the_values_that_were_learned():
    train = pd.DataFrame({"x": np.repeat([1, 5, 9], 60), "s": np.arange(180) % 2})
    model = HistGradientBoostingClassifier(max_iter=30, categorical_features=["x"])
    model.fit(train, (train.x == 5) & (train.s == 1))
    report = ask(model, train[train.x != 5])
    assert report["witness"][0]["x"] == 5
    assert "or that the model has learned: 'x'." in " ".join(report["assumptions"])
    assert ask(model, train)["verdict"] == "refuted"


def test_a_step_that_is_not_monotone_gets_no_certificate():
    model = make_pipeline(FunctionTransformer(np.sin), DecisionTreeClassifier())
    train = pd.DataFrame({"x": [-0.5, -0.5, 1.5, 1.5], "s": [0, 1, 0, 1]})
    report = ask(model.fit(train, [0, 0, 0, 1]), ENDS.assign(x=[-0.5, 3.5]))
    assert (report["verdict"], "FunctionTransformer" in report["reason"]) == ("unknown", True)


@pytest.mark.parametrize("weight", [1e-3, 1e-9])
def test_any_weight_matters_where_real_numbers_reach_the_threshold(weight):
    assert ask(linear({"x": 1, "s": weight}, -123.4))["verdict"] == "refuted"
    assert ask(linear({"x": 1, "s": weight}, -1234.5))["verdict"] == "certified"


def test_a_score_within_rounding_of_the_threshold_is_never_certified():
    assert ask(linear({"x": 1, "s": 1e-18}, -123.4))["verdict"] != "certified"
    table = pd.DataFrame({"x": [0, 9], "s": [0, 1]})
    assert ask(linear({"x": 0.1, "s": 1e-17}, -0.3), table)["verdict"] != "certified"


def test_points_that_never_tip_a_whole_score_are_certified():
    table = ENDS.assign(x=[0, 10**7])
    assert ask(linear({"x": 1, "s": 0.5}, -54321.75), table)["verdict"] == "certified"
    assert ask(linear({"x": 1, "s": 0.5}, -54321.25), table)["witness"][0]["x"] == 54321


@pytest.mark.parametrize("weights", [{"x": 0.1, "s": 0}, {"s": 0, "x": 0.1}])
def test_a_weight_of_zero_is_certified(weights):
    assert ask(linear(weights, -12.3))["verdict"] == "certified"


def test_ties_in_a_sum_of_trees_are_settled_by_predict():
    train = pd.DataFrame({"x": [0, 0, 1, 1], "s": [0, 1, 0, 1]})
    model = GradientBoostingClassifier(n_estimators=3, init="zero").fit(train, [0, 0, 0, 1])

    def with_leaves(values):
        for (tree,), (own, other) in zip(model.estimators_, values, strict=True):
            tree.tree_.value[:] = own
            tree.tree_.value[tree.apply(np.ones((1, 2), np.float32))] = other
        return ask(model, train)["verdict"], len(set(model.predict(train)))

    assert with_leaves([(0.3, 0.3), (-0.3, -0.3), (0, 1e-19)]) == ("certified", 1)
    assert with_leaves([(0.3, 0.3), (-0.3, -0.3), (0, -1e-19)]) == ("refuted", 2)


def test_a_black_box_is_refuted_or_unknown_unless_it_never_sees_the_column():
    def decide(rows):
        return (rows.income > 30_000) | ((rows.sex == "male") & (rows.age > 50))

    assert ask(decide, LOANS, protected=["sex"])["share"]["verified"] is None
    assert ask(decide, LOANS, protected=["sex"])["verdict"] == "refuted"
    assert ask(decide, LOANS, protected=["region"])["verdict"] == "unknown"
    blind = trained(KNeighborsClassifier(), BLIND)
    assert ask(blind, LOANS, protected=["sex"])["verdict"] == "certified"


def test_decisions_that_depend_on_the_batch_are_no_witness():
    report = eh.verify_individual(lambda rows: np.arange(len(rows)) % 2, ENDS, protected="s")
    assert report.verdict == "unknown"


def test_a_threshold_changes_the_question():
    model, table = linear({"x": 0.001, "s": 0.1}, 1.0), ENDS
    assert ask(model, table)["verdict"] == "certified"
    pair = pd.DataFrame(ask(model, table, threshold=0.8, favorable=1)["witness"])
    assert sorted(model.predict_proba(pair)[:, 1] >= 0.8) == [False, True]


def test_a_protected_column_of_many_numbers_needs_no_bins():
    report = ask(TREE, LOANS, protected=["age", "sex"])
    assert [entry["group"] for entry in report["groups"]] == [{"sex": "female"}, {"sex": "male"}]
    assert len(ask(TREE, LOANS, protected=["age"], bins={"age": [30, 50]})["groups"]) == 3


def test_running_out_of_time_is_unknown():
    report = ask(sliver(DecisionTreeClassifier(), 123.25, 0.001), time_limit=0)
    assert (report["verdict"], report["share"]["observed"]) == ("unknown", None)
    assert report["share"]["interval"] == [0, 1]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (TREE, {"protected": []}, "nothing to verify"),
        (TREE, {"protected": ["gender"]}, "no column 'gender'"),
        (TREE, {"tolerance": {"work": 1}}, "'work' does not hold numbers"),
        (TREE, {"tolerance": {"age": -1}}, "tolerance for 'age'"),
        (TREE, {"tolerance": {"age": 1}, "protected": ["age"]}, "Drop its tolerance"),
        (TREE, {"favorable": "yes"}, "not among the classes"),
        (TREE, {"threshold": 0.4}, "favorable is required"),
        (TREE, {"data": LOANS[LOANS.sex == "male"]}, "holds only 'male'"),
        ("loan", {}, "recorded decisions"),
        (lambda rows: rows.income / 7, {}, "Turn scores into decisions"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(eh.InputError, match=message):
        eh.verify_individual(model, **{"data": LOANS, "protected": ["sex"]} | options)


def test_the_command(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    skops.io.dump(TREE, "tree.skops")
    start = ["individual", "loans.csv", "--protected", "sex"]
    outcome = command(*start, "--model", "tree.skops", "--json", "--html", "page.html")
    income = str(outcome.json["witness"][0]["income"])
    assert (outcome.status, income in (tmp_path / "page.html").read_text()) == (1, False)
    command(*start, "--model", "tree.skops", "--html", "page.html", "--witnesses")
    assert income in (tmp_path / "page.html").read_text()
    assert command(*start, "--rules", "age > 30").status == 0
    assert command(*start, "--rules", "age > 30", "--tolerance", "age=1").status == 1
    assert command(*start, "--rules", "age > 30", "--tolerance", "age").status == 2
    assert command(*start, "--model", "tree.skops", "--time-limit", "0").status == 3
