import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    QuantileTransformer,
    StandardScaler,
)

import evenhand as eh
from evenhand.learners.baselines import with_preparation
from evenhand.verifiers.neighbors import regions
from tests.verifiers.neighbors import oracle

KNN = KNeighborsClassifier


def line(places, labels, query):
    return pd.DataFrame({"x": places, "y": labels}), pd.DataFrame({"x": [query]})


def only_row(learner, tables, **options):
    return eh.certify(learner, *tables, label="y", **options).to_dict()["rows"][0]


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 70, 162),
            "pay": random.lognormal(10, 0.5, 162),
            "sex": pd.Categorical(random.choice(["F", "M"], 162)),
            "town": random.choice(np.array(["Ayr", "Rye", None]), 162),
        }
    )
    score = table.age + 12 * (table.sex == "M") + random.normal(0, 3, 162)
    table["y"] = np.where(score > 50, "yes", "no")
    return table[:150], table[150:].drop(columns="y").reset_index(drop=True)


@pytest.mark.parametrize(
    "options",
    [
        {"vary": ["sex", "town"]},
        {"tolerance": {"age": 4, "pay": "3%"}},
        {"vary": ["age"], "tolerance": {"age": 0.5}},
        {"bias": "flip(2, sex == 'F' and y == 'no')", "vary": ["sex"], "tolerance": {"age": 2}},
    ],
)
def test_a_pipeline_is_certified_in_the_users_own_columns(people, options):
    train, test = people
    learner = with_preparation(KNN(7), test)
    rows = eh.certify(learner, train, test, label="y", **options).to_dict()["rows"]
    random, moved = np.random.default_rng(1), test.loc[test.index.repeat(100)]
    for name, reach in options.get("tolerance", {}).items():
        reach = 0.03 * np.ptp(train[name]) if reach == "3%" else reach
        moved[name] = moved[name] + random.uniform(-reach, reach, len(moved))
    for name in options.get("vary", []):
        moved[name] = train[name].sample(len(moved), replace=True, random_state=random).array
    seen = learner.fit(train.drop(columns="y"), train.y).predict(moved).reshape(len(test), -1)
    assert any("witness" in row for row in rows)
    for at, row in enumerate(rows):
        if row["verdict"] == "certified":
            assert set(seen[at]) == {row["prediction"]}
        elif at < 5:
            changed = oracle.retrain(learner, train, test.iloc[[at]], row["witness"])
            assert changed != row["prediction"]


def test_added_rows_meet_a_target_on_a_column_that_is_no_feature(people):
    bias = "miss(3, town != 'Ayr' and sex == 'F' and age > 40.5)"
    report = eh.certify(KNN(5), *people, label="y", bias=bias, features=["age"])
    added = [new for row in report.rows if row.witness for new in row.witness.add]
    assert added
    assert all(new["town"] != "Ayr" and new["sex"] == "F" and new["age"] > 40.5 for new in added)


@pytest.mark.parametrize("p", [1, 2])
def test_a_sliver_inside_the_tolerance_is_found(p):
    tables = line([-3, 0.3699, 0.37, 0.3701, 3], [0, 0, 1, 0, 0], 0.0)
    row = only_row(KNN(1, p=p), tables, tolerance={"x": 1})
    assert row["witness"]["input"]["x"] == pytest.approx(0.37, abs=5e-5)
    assert only_row(KNN(1, p=p), tables, tolerance={"x": 0.3699})["verdict"] == "certified"


def test_under_a_tolerance_removals_let_farther_rows_vote():
    tables = line([1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1], 0.0)
    rows = [only_row(KNN(3), tables, bias=f"fake({n})", tolerance={"x": 0.1}) for n in (1, 2)]
    assert [row["verdict"] for row in rows] == ["certified", "refuted"]


def test_a_search_that_is_cut_short_is_unknown(monkeypatch):
    monkeypatch.setattr(regions, "MOST_SPLITS", 1)
    tables = line([-3, 0.3699, 0.37, 0.3701, 3], [0, 0, 1, 0, 0], 0.0)
    assert "tolerances" in only_row(KNN(1), tables, tolerance={"x": 1})["reason"]


def test_a_prediction_that_rests_on_the_order_of_duplicates_is_unknown():
    places = [0, 1, 2, 3, 3, 9, 9, 9, 9, 9]
    verdicts = set()
    for pair in ([0, 1], [1, 0]):
        row = only_row(KNN(4), line(places, [0, 0, 0, *pair] + [1] * 5, 0), bias="flip(2)")
        assert row["verdict"] == "refuted" or "tied distances" in row["reason"]
        verdicts.add(row["verdict"])
    assert verdicts == {"refuted", "unknown"}


def test_distances_that_rounding_can_reorder_count_as_tied():
    """Brute force expands the square, and loses the difference between these two rows."""
    train, _ = line([1e9, 1e9 + 3], [0, 1], 0)
    test = pd.DataFrame({"x": 1e9 + np.linspace(0.1, 2.9, 20)})
    rows = eh.certify(KNN(1, algorithm="brute"), train, test, label="y", bias="flip(0)").rows
    assert [row.prediction for row in rows] != (test.x > 1e9 + 1.5).tolist()
    assert not any(row.verdict == "certified" for row in rows)


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "b", "a", "b"],
        [True, True, False, True],
        [7.0, 7.0, -1.0, 7.0],
        pd.Categorical(["b", "b", "a", "b"], categories=["unused", "b", "a"]),
        pd.array([2, 2, 1, 2], dtype="Int64"),
    ],
)
def test_a_tied_vote_goes_to_the_class_that_sorts_first(labels):
    row = only_row(KNN(4), line([0, 1, 2, 3], labels, 0), bias="flip(1)")
    assert (row["prediction"], row["witness"]) == (labels[0], {"flip": [[0, labels[2]]]})


def test_an_added_row_of_a_third_class_pushes_out_a_vote():
    tables = line(range(6), [0, 0, 1, 1, 1, 2], 0)
    row = only_row(KNN(5), tables, bias="miss(1, y == 2)")
    assert row["witness"] == {"add": [{"x": 0, "y": 2}]}
    assert only_row(KNN(5), tables, bias="miss(1, y == 1)")["verdict"] == "certified"


def test_an_added_row_may_be_flipped_too():
    tables = line(range(6), [0, 0, 0, 0, 1, 1], 0)
    for target, verdict in [("x < 0", "unknown"), ("y == 1", "certified")]:
        row = only_row(KNN(1), tables, bias=f"miss(1, y == 0) + flip(1, {target})")
        assert row["verdict"] == verdict


def test_a_gap_is_one_of_the_values_that_a_varied_column_takes():
    tables = line(["a", "a", np.nan, np.nan, "b", "b"], [0, 0, 1, 1, 0, 0], "a")
    assert (
        only_row(make_pipeline(OneHotEncoder(), KNN(2)), tables, vary=["x"])["verdict"]
        != "certified"
    )


def test_a_table_of_one_class_cannot_change():
    assert only_row(KNN(1), line([0, 1], [3, 3], 0), bias="flip(2)")["verdict"] == "certified"


@pytest.mark.parametrize(("kind", "radius"), [("flip", 2), ("miss", 2), ("fake", 5)])
@pytest.mark.parametrize("count", [0, 3, 10**9])
def test_the_radius_is_the_largest_certified_budget(kind, radius, count):
    tables = line(range(20), [0] * 8 + [1] * 12, 0)
    row = only_row(KNN(5), tables, bias=f"{kind}({count})", radius=True)
    assert row["radius"] == radius
    assert row["verdict"] == ("certified" if count <= radius else "refuted")


def test_a_step_that_works_in_place_harms_nothing():
    case = oracle.draw(np.random.default_rng(0), 20, ks=[5], terms=[("flip", 1, None)])
    train, test = case.train, case.test
    before = train.copy(), test.copy()
    reports = [
        eh.certify(make_pipeline(scaler, KNN()), train, test, label="y", bias="flip(1)").rows
        for scaler in (StandardScaler(), StandardScaler(copy=False))
    ]
    assert reports[0] == reports[1]
    assert train.equals(before[0])
    assert test.equals(before[1])


def test_rows_left_at_the_time_limit_are_unknown():
    row = only_row(KNN(3), line(range(9), [0] * 8 + [1], 0), bias="flip(1)", time_limit=0)
    assert row["prediction"] == 0
    assert "time limit" in row["reason"]


def test_workers_give_the_same_report():
    case = oracle.search_case(np.random.default_rng(3))
    case.cv = KFold(3)
    with parallel_config("threading"):
        assert case.certify(n_jobs=2).to_dict() == case.certify().to_dict()


def grid(values=None, **options):
    return GridSearchCV(KNN(), values or {"n_neighbors": [1, 3]}, **options)


def piped(step):
    return make_pipeline(step, KNN())


FITTED = KNN(1).fit(pd.DataFrame({"age": [0, 1], "pay": [0, 1]}), [0, 1])
TWICE = make_column_transformer(("passthrough", ["age"]), (StandardScaler(), ["age"]))
BINS = KBinsDiscretizer(strategy="uniform")


@pytest.mark.parametrize(
    ("learner", "options", "named"),
    [
        (KNN(weights="distance"), {}, "weights='distance'"),
        (KNN(metric="cosine"), {}, "metric='cosine'"),
        (KNN(p=3), {}, "p=3"),
        (KNN(metric_params={"w": [1, 2]}), {}, "metric_params"),
        (KNN(151), {}, "150 training rows"),
        (KNN(0), {}, "n_neighbors"),
        (KNN(), {"features": ["town"]}, "fails on these tables"),
        (KNN(), {"bias": "poison(1)"}, "poison"),
        (GridSearchCV(FrozenEstimator(FITTED), {}), {}, "never retrained"),
        (grid(), {"bias": "fake(1)"}, "fake moves the folds"),
        (grid(scoring="f1_macro"), {}, "f1_macro"),
        (grid(refit=False), {}, "refit"),
        (grid(cv=KFold(shuffle=True)), {}, "random_state"),
        (grid(cv=GroupKFold()), {}, "groups"),
        (grid({"n_neighbors": [1, 149]}), {}, "a fold trains on 120"),
        (grid({"n_neighbors": [1, 3], "p": [1, 2]}), {}, "not over 'p'"),
        (grid([{"n_neighbors": [1]}, {"p": [1]}]), {}, "not over 'p'"),
        (piped(SelectKBest(k=1)), {}, "SelectKBest"),
        (piped(FunctionTransformer(lambda rows: rows - rows.mean())), {}, "FunctionTransformer"),
        (piped(PCA()), {"tolerance": {"age": 1}}, "PCA"),
        (piped(BINS), {"tolerance": {"age": 1}}, "KBinsDiscretizer"),
        (piped(FunctionTransformer(np.sin)), {"tolerance": {"age": 1}}, "FunctionTransformer"),
        (piped(FunctionTransformer(np.log)), {"tolerance": {"age": 99}}, "tolerance allows"),
        (piped(TWICE), {"tolerance": {"age": 1}}, "several features"),
        (piped(QuantileTransformer(n_quantiles=9)), {"bias": "fake(1)"}, "QuantileTransformer"),
        (piped(OneHotEncoder(drop="first")), {"bias": "miss(1)", "features": ["sex"]}, "OneHot"),
        (KNN(), {"vary": ["age", "pay"]}, "combinations"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(people, learner, options, named):
    options = {"bias": "flip(1)", "features": ["age", "pay"], **options}
    with pytest.raises(eh.InputError, match=named):
        eh.certify(learner, *people, label="y", **options)
