"""`verify` on the models and tables that users bring."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.learners.baselines import with_preparation

INPUTS = ["u", "v"]


def fair_table(seed, rows=2000):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=INPUTS)
    table["sex"] = random.choice(["F", "M"], rows)
    table["y"] = (table.u + table.v + random.normal(size=rows) > -1).astype(int)
    return table


TRAIN, FRESH = fair_table(0), fair_table(1)


def fitted(model, inputs=INPUTS):
    return model.fit(TRAIN[inputs], TRAIN.y)


def verified(model, table=FRESH, **options):
    report = eh.verify(model, table, **{"protected": ["sex"], "favorable": 1} | options)
    return report.to_dict()


def test_columns_are_found_by_name_and_the_table_is_left_alone():
    model = fitted(LogisticRegression())
    shuffled = FRESH[["y", "v", "sex", "u"]].assign(extra="x").set_axis([7] * len(FRESH))
    before = shuffled.copy()
    assert verified(model, shuffled) == verified(model)
    assert shuffled.equals(before)


def test_a_step_that_works_in_place_changes_nothing():
    table = FRESH.copy()
    in_place, copying = (
        make_pipeline(StandardScaler(copy=copy), DecisionTreeClassifier(random_state=0))
        for copy in (False, True)
    )
    in_place.fit(TRAIN[INPUTS].copy() * 3, TRAIN.y)
    assert verified(in_place, table) == verified(copying.fit(TRAIN[INPUTS] * 3, TRAIN.y))
    assert table.equals(FRESH)


def test_a_model_fitted_on_an_array_needs_features():
    model = DecisionTreeClassifier(max_depth=3, random_state=0)
    named = verified(fitted(model))
    model.fit(TRAIN[INPUTS].to_numpy(), TRAIN.y)
    assert verified(model, features=INPUTS) == named
    with pytest.raises(eh.InputError, match="features must list the 2 columns"):
        verified(model)


def test_columns_that_a_transformer_drops_need_not_be_there():
    prepare = make_column_transformer((StandardScaler(), ["v"]), ("passthrough", ["u"]))
    model = make_pipeline(prepare, LogisticRegression()).fit(TRAIN.assign(id=1), TRAIN.y)
    assert verified(model, FRESH.drop(columns="y"))["compiled"]
    with pytest.raises(eh.InputError, match="'v'"):
        verified(model, FRESH.drop(columns="v"))


@pytest.mark.parametrize("kind", ["Int64", "Float64", "boolean", "category", "bool", "uint8"])
def test_every_dtype_compiles(kind):
    def cast(table):
        return table.assign(u=(table.u > 0).astype(int).astype(kind))

    for classifier in (DecisionTreeClassifier(max_depth=3), LogisticRegression()):
        model = with_preparation(classifier, cast(TRAIN)[INPUTS]).fit(cast(TRAIN)[INPUTS], TRAIN.y)
        report = verified(model, cast(FRESH), protected=["u"], population="rows")
        assert all(group["verified"] == [group["observed"]] * 2 for group in report["groups"])


def test_nested_pipelines_with_pandas_output_compile():
    prepare = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["sex"]), remainder="passthrough"
    )
    inner = make_pipeline(StandardScaler(), LogisticRegression())
    model = Pipeline([("skip", "passthrough"), ("prepare", prepare), ("inner", inner)])
    model.set_output(transform="pandas")
    assert verified(fitted(model, ["u", "sex", "v"]))["population_verdict"] == "certified"


def test_a_model_that_decides_nothing_is_exact():
    model = fitted(DecisionTreeClassifier(min_samples_split=10**6))
    assert [group["verified"] for group in verified(model)["groups"]] == [[1, 1], [1, 1]]
    report = verified(model, favorable=0)
    assert (report["verdict"], report["population_verdict"]) == ("unknown", "unknown")
    assert report["metrics"]["disparate_impact"]["verified"] is None


class OwnRule:
    def predict(self, table):
        return (table.u > 0).astype(int)


class OwnThreshold(LogisticRegression):
    def predict(self, table):
        return (self.decision_function(table) > 1).astype(int)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (fitted(make_pipeline(KernelPCA(), LogisticRegression())), "KernelPCA"),
        (fitted(KNeighborsClassifier()), "KNeighborsClassifier"),
        (fitted(OwnThreshold()), "OwnThreshold"),
        (OwnRule(), "OwnRule"),
    ],
)
def test_other_models_are_judged_on_the_rows(model, cause):
    report = verified(model)
    rates = pd.Series(model.predict(FRESH[INPUTS])).groupby(FRESH.sex).mean()
    assert [group["observed"] for group in report["groups"]] == pytest.approx(list(rates))
    assert [group["verified"] for group in report["groups"]] == [None, None]
    assert any("rows alone" in line and cause in line for line in report["assumptions"])


@pytest.mark.parametrize("model", [DecisionTreeClassifier(max_depth=3), LogisticRegression()])
def test_a_mismatch_on_the_rows_is_an_error(model):
    honest = fitted(model).predict
    model.predict = lambda table: np.where(table.u > 2, 0, honest(table))
    with pytest.raises(eh.InputError, match="disagrees"):
        verified(model)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(max_depth=3), LogisticRegression()])
def test_a_mismatch_only_at_the_thresholds_is_an_error(model):
    honest, real = fitted(model).predict, set(FRESH.u + FRESH.v)
    model.predict = lambda table: np.where((table.u + table.v).isin(real), honest(table), 1)
    with pytest.raises(eh.InputError, match="disagrees"):
        verified(model)


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=3),
        make_pipeline(StandardScaler(), LogisticRegression()),
        RandomForestClassifier(5, random_state=0),
        GradientBoostingClassifier(n_estimators=10, subsample=0.8, random_state=0),
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [5]}, cv=2),
        SVC(),
        with_preparation(LogisticRegression(), TRAIN[INPUTS]),
        FixedThresholdClassifier(RandomForestClassifier(5, random_state=0), threshold=0.4),
    ],
)
def test_training_rows_are_never_certified(model):
    fitted(model)
    assert verified(model)["verdict"] == "certified"
    assert verified(model, fair_table(2, 10_000))["verdict"] == "certified"
    report = verified(model, TRAIN)
    assert report["verdict"] == "unknown"
    assert "trained on them" in report["reason"]
    assert verified(model, TRAIN, confidence=None)["verdict"] == "certified"
    assert verified(model, TRAIN.assign(sex=TRAIN.u > 0))["verdict"] == "refuted"


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(5)])
def test_training_rows_are_noticed_shuffled_among_others(model):
    mixed = pd.concat([TRAIN, FRESH.head(700)]).sample(frac=1, random_state=0)
    assert verified(fitted(model), mixed)["verdict"] == "unknown"


def test_results_do_not_depend_on_workers_and_samples_repeat():
    options = {"protected": ["sex"], "favorable": 1, "label": "y"}
    report = eh.verify(fitted(LogisticRegression()), FRESH, **options)
    on_two_cores = verified(fitted(LogisticRegression()), n_jobs=2, **options)
    assert report.to_dict() == on_two_cores
    assert report.population.sample(50).equals(report.population.sample(50, random_state=0))
    assert list(report.population.sample(5)) == ["u", "v", "sex"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"protected": ["sexx"]}, "no column 'sexx'. Did you mean 'sex'"),
        ({"protected": []}, "at least one column"),
        ({"protected": ["sex", "sex"]}, "twice"),
        ({"favorable": None}, "favorable is required: which of 0, 1"),
        ({"favorable": "yes"}, "'yes' is not among the classes 0, 1"),
        ({"label": "outcome"}, "no column 'outcome'"),
        ({"label": "sex"}, "'sex' is never 1"),
        ({"model": LogisticRegression()}, "not fitted"),
        ({"model": make_pipeline(StandardScaler(), LogisticRegression())}, "not fitted"),
        ({"model": GridSearchCV(LogisticRegression(), {})}, "not fitted"),
        ({"model": fitted(LinearRegression())}, "regressor"),
        ({"model": DecisionTreeClassifier().fit(TRAIN[INPUTS], 0 * TRAIN.y)}, "classes 0"),
        ({"model": lambda table: table.u.clip(0, 1)}, "Turn scores into decisions"),
        ({"table": FRESH.assign(sex=[["F"], ["M"]] * 1000)}, "cannot be compared"),
        ({"model": 5}, "model must be"),
        ({"model": "decision"}, "no column 'decision'"),
        ({"table": FRESH.head(0)}, "no rows"),
        ({"table": FRESH.to_numpy()}, "DataFrame or a path"),
        ({"table": FRESH.assign(sex="F")}, "only sex = F"),
        ({"table": FRESH.assign(sex=["F", "f"] * 1000)}, "both 'F' and 'f'"),
        ({"table": FRESH.drop(columns="u")}, "no column 'u'"),
        ({"table": FRESH.assign(u=np.nan)}, "NaN"),
        ({"model": "y", "table": FRESH.assign(y=[1, None] * 1000)}, "no decision .* for 1,000"),
        ({"population": "netwrok"}, "Did you mean 'network'"),
        ({"min_ratio": 80}, "min_ratio must be a number between 0 and 1, not 80"),
        ({"min_ratio": float("nan")}, "min_ratio"),
        ({"min_ratio": None}, "Set one of"),
        ({"max_odds_difference": 0.1}, "needs label"),
        ({"confidence": 1}, "confidence"),
        ({"reference": {"sex": "X"}}, "'X' is not among"),
        ({"reference": {"y": 1}}, "protected has no column 'y'"),
        ({"bins": {"sex": [1]}}, "does not hold numbers"),
        ({"time_limit": -1}, "time_limit"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(eh.InputError, match=message) as raised:
        verified(**{"model": fitted(LogisticRegression())} | changes)
    assert "\n" not in str(raised.value)
