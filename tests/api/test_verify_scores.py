"""`verify` with a threshold, on columns of scores and on models."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from tests.api.test_verify import FRESH, INPUTS, fitted, verified
from tests.readers.models import RECORDS_CATEGORIES

SCORES = pd.DataFrame(
    {"sex": list("FFFFFMMMM"), "score": [1, 2, 4, 4, 5, 4, 5, 7, 9], "again": [0, 1, 0] * 3}
)


def favored(report):
    return [group["favored"] for group in report["groups"]]


@pytest.mark.parametrize("kind", ["int64", "Int8", "float32", "category", object, "str"])
@pytest.mark.parametrize(
    ("threshold", "side", "counts", "rule"),
    [
        (5, "high", [1, 3], "score at least 5"),
        (5, "low", [4, 1], "score below 5"),
        ("median", "high", [1, 3], "score above the median of 4"),
        ("median", "low", [2, 0], "score below the median of 4"),
    ],
)
def test_a_column_of_scores(kind, threshold, side, counts, rule):
    table = SCORES.astype({"score": kind})
    report = verified("score", table, threshold=threshold, favorable=side)
    assert (favored(report), report["threshold"]["rule"]) == (counts, rule)
    assert report["favorable"] == side
    assert table.equals(SCORES.astype({"score": kind}))


@pytest.mark.parametrize("kind", ["float64", "float32", "Float32", "float32[pyarrow]", "float16"])
def test_a_score_that_is_written_as_the_threshold_reaches_it(kind):
    table = SCORES.assign(score=SCORES.score / 10).astype({"score": kind})
    assert favored(verified("score", table, threshold=0.7, favorable="high")) == [0, 2]
    assert favored(verified("score", table, threshold=0.9, favorable="high")) == [0, 1]


@pytest.mark.parametrize("seed", range(10))
def test_a_weighted_median_is_that_of_repeated_rows(seed):
    table = SCORES.assign(w=np.random.default_rng(seed).integers(0, 3, 9))
    report = verified("score", table, threshold="median", favorable="high", weights="w")
    assert report["threshold"]["value"] == table.score.repeat(table.w).median()


def test_ranges_at_the_rows_own_median_still_cover():
    random, covered = np.random.default_rng(0), []
    for _ in range(100):
        table = pd.DataFrame({"sex": ["F"] * 150 + ["M"] * 50, "score": random.random(200)})
        table["score"] **= np.where(table.sex == "F", 2, 1)
        report = verified("score", table, threshold="median", favorable="low", confidence=0.8)
        rates = [report["threshold"]["value"] ** power for power in (0.5, 1)]
        ranges = [group["interval"] for group in report["groups"]]
        covered.append(all(a <= rate <= b for rate, (a, b) in zip(rates, ranges, strict=True)))
    assert np.mean(covered) >= 0.8


def test_the_command_takes_low_scores_as_good_with_their_own_label(command, tmp_path):
    SCORES.to_csv(tmp_path / "scores.csv", index=False)
    options = ["verify", tmp_path / "scores.csv", "--decision", "score", "--protected", "sex"]
    options += ["--threshold", 5, "--favorable", "low", "--label", "again", "--census"]
    assert "which value of 'again' is the good outcome? It has 0, 1" in command(*options).err
    outcome = command(*options, "--favorable-label", 0, "--json")
    rates = [group["true_positive_rate"] for group in outcome.json["groups"]]
    assert (outcome.status, [(r["favored"], r["rows"]) for r in rates]) == (1, [(3, 3), (1, 3)])
    assert "25.0% get 'score below 5'" in " ".join(
        command(*options, "--favorable-label", 0).out.split()
    )


@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier(max_depth=2)])
@pytest.mark.parametrize(("threshold", "good"), [(0.8, 1), (0.3, 0), ("median", 1), ("median", 0)])
def test_a_model_is_proved_at_the_threshold(model, threshold, good):
    chances = pd.Series(fitted(model).predict_proba(FRESH[INPUTS])[:, good])
    passed = chances > chances.median() if threshold == "median" else chances >= threshold
    report = verified(model, threshold=threshold, favorable=good, population="rows")
    for group, rate in zip(report["groups"], passed.groupby(FRESH.sex).mean(), strict=True):
        assert [group["observed"], *group["verified"]] == pytest.approx([rate] * 3)


@pytest.mark.parametrize("library", [pytest.param("xgboost", marks=RECORDS_CATEGORIES), "lightgbm"])
def test_a_booster_with_categories_is_cut_at_its_median(library):
    module = pytest.importorskip(library)
    if library == "xgboost":
        model = module.XGBClassifier(n_estimators=4, max_depth=2, enable_categorical=True)
    else:
        model = module.LGBMClassifier(n_estimators=4, max_depth=2, verbose=-1)
    table = FRESH.assign(u=pd.cut(FRESH.u, 4, labels=list("dbca")))
    chances = pd.Series(model.fit(table[INPUTS], table.y).predict_proba(table[INPUTS])[:, 1])
    expected = list((chances > chances.median()).groupby(table.sex).sum())
    report = verified(model, table.astype({"u": str}), threshold="median", population="rows")
    assert favored(report) == expected


def test_a_declared_population_takes_a_number_but_no_median():
    model = fitted(LogisticRegression())
    normal = eh.Normal(0, 1)
    people = eh.DeclaredPopulation(
        {"sex": eh.Categorical({"F": 0.5, "M": 0.5}), "u": normal, "v": normal}
    )
    at_the_centre = model.predict_proba(FRESH[INPUTS] * 0)[0, 1]
    lower, upper = verified(model, population=people, threshold=at_the_centre)["groups"][0][
        "verified"
    ]
    assert 0.49 < lower <= 0.5 <= upper < 0.51
    with pytest.raises(eh.InputError, match="no rows to take a median of"):
        verified(model, population=people, threshold="median")


def test_regressors_and_functions_give_scores():
    regressor = fitted(LinearRegression())
    scored = FRESH.assign(score=regressor.predict(FRESH[INPUTS]))
    options = {"threshold": "median", "favorable": "low"}
    expected = favored(verified("score", scored, **options))
    assert sum(expected) == 1000
    assert favored(verified(regressor, **options)) == expected
    assert favored(verified(lambda rows: rows.score, scored, **options)) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"favorable": None}, "'high' or 'low', not None"),
        ({"favorable": 1}, "'high' or 'low', not 1"),
        ({"threshold": "mean"}, "a number or 'median', not 'mean'"),
        ({"threshold": float("nan")}, "a number or 'median'"),
        ({"threshold": [1, 2]}, "a number or 'median'"),
        ({"model": "sex"}, "does not hold numbers. It has 'F'"),
        ({"table": FRESH.assign(u=FRESH.u.where(FRESH.index != 4))}, "first for row 5"),
        ({"label": "y", "favorable_label": 2}, "2 is not among the values of 'y'"),
        ({"favorable_label": 1}, "needs label"),
        ({"model": fitted(LinearSVC()), "favorable": 1}, "predict_proba"),
        ({"model": LogisticRegression(), "favorable": 1}, "not fitted"),
        ({"model": fitted(LogisticRegression())}, "not among the classes"),
        ({"model": fitted(LogisticRegression()), "favorable": 1, "threshold": 60}, "probability"),
    ],
)
def test_bad_scores_and_thresholds_name_their_cause(changes, message):
    with pytest.raises(eh.InputError, match=message):
        verified(**{"model": "u", "threshold": 0.5, "favorable": "high"} | changes)
