"""Twins cover a protected column's recodings and the values that the model learned."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import evenhand as eh
from evenhand.verifiers.individuals import shares, trials
from tests.readers.models import RECORDS_CATEGORIES

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "sex": RANDOM.choice(["F", "M", "X"], 600),
        "age": RANDOM.integers(20, 60, 600),
        "income": RANDOM.integers(0, 20, 600),
    }
)
CODE = PEOPLE.sex.map({"F": 1, "M": 2, "X": 9})
DUMMIES = pd.get_dummies(PEOPLE[["sex"]])
BIASED = ((PEOPLE.income > 9) & (PEOPLE.sex != "X")) * 1
RECODINGS = {
    "dummies": DUMMIES,
    "drop_first": pd.get_dummies(PEOPLE[["sex"]], drop_first=True, dtype=float),
    "no prefix": pd.get_dummies(PEOPLE.sex, dtype=int),
    "flag": pd.DataFrame({"v1": PEOPLE.sex == "X"}),
    "code": pd.DataFrame({"v1": CODE}),
    "scaled": pd.DataFrame({"v1": (CODE - CODE.mean()) / CODE.std(), "v2": CODE == 1}),
}


def tree():
    return DecisionTreeClassifier(max_depth=3, random_state=0)


def ask(model, table, protected="sex", **options):
    report = eh.verify_individual(model, table, protected=protected, **options).to_dict()
    if report["witness"]:
        pair = pd.DataFrame(report["witness"])
        assert report["decisions"][0] != report["decisions"][1]
        return report, pair
    return report, None


def rows_of(frame):
    return set(map(tuple, frame.astype(float).to_numpy()))


@pytest.mark.parametrize("name", RECODINGS)
def test_recodings_change_with_the_protected_column(name):
    recoded = RECODINGS[name]
    inputs = recoded.join(PEOPLE.income)
    model = tree().fit(inputs, BIASED)
    report, pair = ask(model, inputs.join(PEOPLE.sex))
    assert list(model.predict(pair)) == report["decisions"]
    assert rows_of(pair[recoded.columns]) <= rows_of(recoded)
    assert report["recodings"] == [{"protected": ["sex"], "inputs": list(recoded)}]
    assert report["share"]["depending"] == (PEOPLE.income > 9).sum()
    fair = tree().fit(inputs, PEOPLE.income > 9)
    assert ask(fair, inputs.join(PEOPLE.sex))[0]["verdict"] == "certified"


@pytest.mark.parametrize("name", ["dummies", "drop_first", "no prefix"])
@pytest.mark.parametrize("count", [1, 3])
def test_protected_dummies_stay_one_hot(name, count):
    inputs = RECODINGS[name].join(PEOPLE.income)
    first, second = inputs.columns[:2]
    protected = list(RECODINGS[name])[:count]
    both = eh.Rules(f"{first} == 1 and {second} == 1")
    assert ask(both, inputs, protected)[0]["verdict"] == "certified"
    assert ask(eh.Rules(f"{second} == 1"), inputs, protected)[0]["verdict"] == "refuted"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "classifier",
    [
        tree(),
        GradientBoostingClassifier(n_estimators=4, learning_rate=0.7, random_state=0),
        LogisticRegression(),
        MLPClassifier((4,), solver="lbfgs", max_iter=60, random_state=0),
    ],
)
def test_the_search_and_the_shares_match_brute_force_on_dummies(classifier, monkeypatch):
    inputs, levels, verdicts = DUMMIES.join(PEOPLE.income) * 1, np.eye(3, dtype=int), set()
    for seed in range(6):
        random = np.random.default_rng(seed)
        # Training rows set the dummies freely, so that impossible combinations matter.
        train = pd.DataFrame(random.integers(0, [2, 2, 2, 20], (200, 4)), columns=inputs.columns)
        model = classifier.fit(train, train @ [*random.integers(3, 7, 3), 1] > 15)
        table = inputs.join(PEOPLE.sex)[inputs.income.between(3 * seed, 3 * seed + 2)]
        depends = {
            income: np.ptp(
                model.predict(pd.DataFrame(np.c_[levels, [income] * 3], columns=inputs.columns)) * 1
            )
            for income in table.income.unique()
        }
        share = ask(model, table, population="rows")[0]["share"]
        truth = table.income.map(depends).mean()
        assert share["observed"] == pytest.approx(truth)
        assert share["verified"][0] - 1e-9 <= truth <= share["verified"][1] + 1e-9
        with monkeypatch.context() as patch:
            patch.setattr(trials, "among", lambda *_: None)
            patch.setattr(trials, "near", lambda *_: None)
            patch.setattr(shares, "_MOST_PREDICTIONS", 0)
            verdicts.add(verdict := ask(model, table, shares=False)[0]["verdict"])
        assert verdict == ("refuted" if truth else "certified"), seed
    assert len(verdicts) == 2


def test_a_dummy_that_no_row_sets_is_covered():
    inputs = DUMMIES.join(PEOPLE.income)
    model, table = tree().fit(inputs, BIASED), inputs.join(PEOPLE.sex)[PEOPLE.sex != "X"]
    assert ask(eh.Rules("sex_X == 1"), table)[0]["verdict"] == "refuted"
    for protected in ("sex", "sex_F", list(DUMMIES)):
        pair = ask(model, table, protected)[1]
        assert (list(pair[DUMMIES.columns].sum(axis=1)), pair.sex_X.sum()) == ([1, 1], 1)


@pytest.mark.parametrize("classifier", [tree(), GradientBoostingClassifier(n_estimators=9)])
def test_a_dropped_dummy_is_covered_if_the_trees_show_it(classifier):
    labels = (PEOPLE.income > 9) & (PEOPLE.sex != "F")
    inputs = RECODINGS["drop_first"].join(PEOPLE.income)
    table = inputs.join(PEOPLE.sex)[PEOPLE.sex != "F"]
    pair = ask(classifier.fit(inputs, labels), table)[1]
    assert list(pair.sex_M + pair.sex_X) == [1, 0]
    inputs = DUMMIES.join(PEOPLE.income)
    pair = ask(classifier.fit(inputs, labels), inputs.join(PEOPLE.sex))[1]
    assert list(pair[DUMMIES.columns].sum(axis=1)) == [1, 1]


def test_a_recoding_may_have_a_few_slips():
    table = PEOPLE.assign(v1=(PEOPLE.sex == "F") ^ (PEOPLE.index < 2), v2=PEOPLE.index == 7)
    assert ask(eh.Rules("v1 == True"), table)[0]["verdict"] == "refuted"
    assert ask(eh.Rules("v2 == True"), table)[0]["verdict"] == "certified"


def test_a_protected_flag_or_binning_moves_the_column_that_it_was_made_from():
    table = PEOPLE.assign(over_40=PEOPLE.age >= 40, is_F=PEOPLE.sex == "F")
    pair = ask(eh.Rules("age >= 25"), table, "over_40")[1]
    assert sorted(pair.age >= 40) == [False, True]
    assert set(ask(eh.Rules("sex == 'X'"), table, "is_F")[1].sex) == {"F", "X"}


def test_a_column_made_from_two_protected_ones_moves_with_them():
    table = PEOPLE.assign(old=PEOPLE.age // 40, v1=(PEOPLE.age >= 40) & (PEOPLE.sex == "F"))
    assert ask(eh.Rules("v1 == True"), table, ["sex", "old"])[0]["verdict"] == "refuted"


def test_a_proxy_is_no_recoding():
    table = PEOPLE.assign(height=CODE + RANDOM.random(600), job=(CODE == 1) ^ (PEOPLE.age < 22))
    report = ask(eh.Rules("height > 2 or job == True"), table)[0]
    assert (report["verdict"], report["recodings"]) == ("certified", [])
    unique = table.assign(wealth=RANDOM.random(600))
    assert ask(eh.Rules("income > 9"), unique, "wealth")[0]["verdict"] == "certified"


def test_a_learned_value_with_no_known_recoding_is_not_certified():
    table = PEOPLE.assign(v1=PEOPLE.sex == "F")[PEOPLE.sex != "X"]
    assert ask(eh.Rules("sex == 'X' and v1 == False"), table)[0]["verdict"] == "unknown"


def encoded(encoder):
    return make_pipeline(
        make_column_transformer((encoder, ["sex"]), remainder="passthrough"), tree()
    )


LIGHT = {"n_estimators": 5, "learning_rate": 0.9, "n_jobs": 1}
SEXES = {"text": PEOPLE.sex, "category": PEOPLE.sex.astype("category"), "code": CODE}


@pytest.mark.filterwarnings("ignore:.*categorical_feature")
@pytest.mark.parametrize(
    ("model", "kind"),
    [
        *product([encoded(OneHotEncoder()), encoded(OrdinalEncoder())], SEXES),
        (HistGradientBoostingClassifier(max_iter=20, categorical_features=["sex"]), "text"),
        (HistGradientBoostingClassifier(max_iter=20, categorical_features=["sex"]), "code"),
        (LGBMClassifier(**LIGHT, verbose=-1), "category"),
        (LGBMClassifier(**LIGHT, verbose=-1, categorical_feature=[0]), "code"),
        pytest.param(
            XGBClassifier(**LIGHT, enable_categorical=True), "category", marks=RECORDS_CATEGORIES
        ),
        (XGBClassifier(**LIGHT, enable_categorical=True, feature_types=["c", "q"]), "code"),
        (XGBClassifier(**LIGHT), "code"),
        (make_pipeline(StandardScaler(), tree()), "code"),
    ],
)
def test_a_value_that_only_the_model_knows_is_covered(model, kind):
    inputs = pd.DataFrame({"sex": SEXES[kind], "income": PEOPLE.income})
    table = inputs[PEOPLE.sex != "X"].astype({"sex": str} if kind == "category" else {})
    report, pair = ask(model.fit(inputs, BIASED), table, shares=False)
    assert report["verdict"] == "refuted"
    assert not pair.sex.isin(table.sex).all()
    assert ask(model.fit(inputs, PEOPLE.income > 9), table)[0]["verdict"] == "certified"


def test_a_code_that_a_scaler_saw_is_covered():
    model = make_pipeline(MinMaxScaler(), LogisticRegression()).fit(CODE.to_frame(), CODE == 9)
    assert ask(model, CODE[CODE < 9].to_frame())[0]["verdict"] == "refuted"


@pytest.mark.parametrize(
    ("rule", "protected"),
    [
        ("sex == 'Y'", "sex"),
        ("sex == None", "sex"),
        ("age == 99", "age"),
        ("age >= 65", "age"),
        ("age < 18", "age"),
        ("sex == 'F' and income == 77", "sex"),
    ],
)
def test_the_constants_of_rules_are_covered(rule, protected):
    report, pair = ask(eh.Rules(rule), PEOPLE, protected)
    assert list(eh.Rules(rule).predict(pair)) == report["decisions"]


@pytest.mark.parametrize("features", [["income"], ["income", "sex"]])
def test_chance_and_other_rows_give_no_verdict(features):
    random = np.random.default_rng(1)
    for model in (
        lambda rows: rows.income.to_numpy() > 20 * random.random(len(rows)),
        lambda rows: rows.income >= rows.income.median(),
    ):
        report = ask(model, PEOPLE, features=features)[0]
        assert (report["verdict"], report["share"]) == ("unknown", None)


def test_a_witness_that_does_not_replay_is_not_shown():
    """Only twins that are not in the table are decided at random."""
    table = PEOPLE[(PEOPLE.sex == "F") | (PEOPLE.age < 50)]
    for seed in range(4):
        random = np.random.default_rng(seed)

        def model(rows, random=random):
            return (rows.sex != "F") & (rows.age >= 50) & (random.random(len(rows)) < 0.6)

        assert ask(model, table)[0]["verdict"] == "unknown"
