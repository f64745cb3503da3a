"""Pipelines and options: each is either modelled or refused by name."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as steps
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier as Tree
from sklearn.tree import ExtraTreeClassifier

import evenhand as eh

NUMBERS = pd.DataFrame({"a": np.arange(20.0), "b": np.arange(20) % 3, "y": [0] * 10 + [1] * 10})
JOBS = pd.DataFrame({"job": list("aaaacceegggg"), "y": list("nnnnnnyyyyyy")})


def verdicts(learner, train, test, bias, **options):
    report = eh.certify(learner, train, test, label="y", bias=bias, **options)
    return [row.verdict.value for row in report.rows]


def before_tree(*transformers, depth=2):
    return make_pipeline(*transformers, Tree(max_depth=depth, random_state=0))


class OwnFit(Tree):
    def fit(self, inputs, labels):
        return super().fit(inputs, labels[::-1])


@pytest.mark.parametrize(
    ("learner", "bias", "named"),
    [
        (Tree(max_features=1), "flip(1)", "max_features=1"),
        (Tree(splitter="random"), "flip(1)", "splitter"),
        (Tree(class_weight="balanced"), "flip(1)", "class_weight"),
        (Tree(ccp_alpha=0.1), "flip(1)", "ccp_alpha"),
        (Tree(max_leaf_nodes=3), "flip(1)", "max_leaf_nodes"),
        (Tree(min_impurity_decrease=0.1), "flip(1)", "min_impurity_decrease"),
        (Tree(monotonic_cst=np.array([1, 0])), "flip(1)", "monotonic_cst"),
        (Tree(max_depth=-1), "flip(1)", "max_depth"),
        (ExtraTreeClassifier(), "flip(1)", "is not modelled"),
        (OwnFit(), "flip(1)", "OwnFit"),
        (GridSearchCV(Tree(), {"max_depth": [1]}), "flip(1)", "GridSearchCV"),
        (Tree(), "poison(1)", "poison"),
        (before_tree(SelectKBest(k=1)), "flip(1)", "SelectKBest"),
        (before_tree(steps.TargetEncoder()), "flip(1)", "TargetEncoder"),
        (before_tree(steps.StandardScaler()), "miss(1)", "StandardScaler is refitted"),
        (
            before_tree(make_column_transformer((make_pipeline(steps.MinMaxScaler()), ["a"]))),
            "fake(1)",
            "MinMaxScaler is refitted",
        ),
        (before_tree(steps.OneHotEncoder(drop="first")), "fake(1)", "with drop"),
        (before_tree(steps.OneHotEncoder(max_categories=2)), "miss(1)", "max_categories"),
        (before_tree(steps.OrdinalEncoder(), steps.Binarizer()), "fake(1)", "another step"),
        (before_tree(steps.FunctionTransformer(lambda t: t - t.mean())), "fake(1)", "Function"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(learner, bias, named):
    with pytest.raises(eh.InputError, match=named):
        verdicts(learner, NUMBERS, NUMBERS, bias)


def test_tolerance_is_refused():
    with pytest.raises(eh.InputError, match="tolerance"):
        verdicts(Tree(), NUMBERS, NUMBERS, "flip(1)", tolerance={"a": 1})


def test_gaps_need_an_imputer_that_the_bias_cannot_move():
    train, test = NUMBERS.assign(b=NUMBERS["b"].replace(2, np.nan)), NUMBERS.iloc[[3]]
    with pytest.raises(eh.InputError, match="gaps in 'b'"):
        verdicts(Tree(), train, test, "flip(1)")
    with pytest.raises(eh.InputError, match="the mean that fills the gaps moves"):
        verdicts(before_tree(SimpleImputer()), train, test, "fake(1)")
    assert verdicts(before_tree(SimpleImputer()), NUMBERS, test, "fake(1)") == ["certified"]
    constant = before_tree(SimpleImputer(strategy="constant"))
    assert verdicts(constant, train, test, "fake(1)") == ["certified"]


@pytest.mark.parametrize(
    ("step", "bias"),
    [
        (steps.StandardScaler(), "flip(1)"),
        (PCA(1), "flip(1)"),
        (FrozenEstimator(steps.StandardScaler().fit(NUMBERS[["a", "b"]])), "miss(1) + fake(1)"),
    ],
)
def test_steps_that_the_bias_leaves_alone_are_accepted(step, bias):
    found = verdicts(before_tree(step, depth=1), NUMBERS, NUMBERS.iloc[[3, 10]], bias)
    assert found == ["certified", "refuted"]


@pytest.mark.parametrize(
    ("encoder", "asked", "bias"),
    [
        (steps.OneHotEncoder(handle_unknown="ignore"), "acegz", "miss(1)"),
        (steps.OneHotEncoder(handle_unknown="ignore"), "acegz", "fake(1)"),
        (steps.OneHotEncoder(handle_unknown="ignore"), "acegz", "miss(3, job == 'c')"),
        (steps.OrdinalEncoder(), "aceg", "miss(3, y == 'y')"),
    ],
)
def test_refitted_encoders_agree_with_retraining(encoder, asked, bias):
    learner, test = before_tree(encoder, depth=3), pd.DataFrame({"job": list(asked)})
    if bias == "fake(1)":
        tables = [JOBS.drop(index=row) for row in JOBS.index]
    else:
        added = product("c" if "job" in bias else "abcdefgz", "y" if "y ==" in bias else "ny")
        copies = [pd.DataFrame([row] * int(bias[5]), columns=JOBS.columns) for row in added]
        tables = [pd.concat([JOBS, rows]) for rows in copies]
    answers = np.array(
        [clone(learner).fit(t[["job"]], t["y"]).predict(test) for t in [JOBS, *tables]]
    )
    truth = ["certified" if same else "refuted" for same in (answers == answers[0]).all(axis=0)]
    assert verdicts(learner, JOBS, test, bias) == truth


def test_a_missing_row_may_bring_a_new_category():
    train = pd.DataFrame({"job": ["a"] * 8 + ["b"] * 2, "y": [0] * 8 + [1] * 2})
    learner = before_tree(steps.OneHotEncoder(categories="auto", handle_unknown="ignore"))
    train, test = train.assign(job=list("aabbccddee")), pd.DataFrame({"job": ["new"]})
    (row,) = eh.certify(learner, train, test, label="y", bias="miss(1)").rows
    assert row.witness.add == ({"job": "new", "y": 1},)


def test_a_gap_is_one_of_the_values_that_a_text_column_varies_over():
    train = pd.DataFrame({"job": ["a"] * 5 + [np.nan] * 5, "y": [0] * 5 + [1] * 5})
    learner = before_tree(steps.OneHotEncoder())
    report = eh.certify(learner, train, train[:1], label="y", vary=["job"])
    assert report.to_dict()["rows"][0]["witness"] == {"input": {"job": None}}


def test_a_vanished_category_renumbers_the_others():
    rows = [("a", 0, 0), ("e", 0, 1)] * 6 + [("b", 1, 2), ("c", 1, 2)] * 8 + [("d", 1, 2)]
    train = pd.DataFrame(rows, columns=["job", "site", "y"])
    learner, test = before_tree(steps.OrdinalEncoder()), pd.DataFrame({"job": ["c"], "site": [0]})
    answers = [
        clone(learner).fit(t[["job", "site"]], t["y"]).predict(test) for t in (train, train[:-1])
    ]
    assert answers == [0, 1]
    assert verdicts(learner, train, test, "fake(1)") != ["certified"]


def test_a_step_that_works_in_place_leaves_the_tables_alone():
    train, test = NUMBERS.astype(float), NUMBERS.astype(float).iloc[[3, 10]]
    before = train.copy(), test.copy()
    learner = before_tree(steps.StandardScaler(copy=False), depth=1)
    assert verdicts(learner, train, test, "flip(1)") == ["certified", "refuted"]
    assert train.equals(before[0])
    assert test.equals(before[1])
