"""Boosters show their training rows in their leaves, and fresh rows are not taken for them."""

import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone

import evenhand as eh
from evenhand.readers.estimators.boosters import lightgbm_of, xgboost_of
from evenhand.readers.estimators.thresholds import at_threshold
from evenhand.readers.estimators.training import sign_of_training
from tests.readers.models import fitted, lightgbm, xgboost

INPUTS = ["age", "income", "debt", "region"]


def loans(rows, seed):
    table = eh.loan_applications(rows, random_state=seed)
    return table.assign(y=(table.loan == "approved") * 1, region=(table.region == "north") * 1)


TRAIN = loans(2000, 0)
FRESH = [loans(rows, seed)[INPUTS] for seed, rows in enumerate([500, 2000, 2001, 2600, 9000], 1)]
DEEP = {"n_estimators": 50, "max_depth": 6}
MODELS = {
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=20),
    "histogram, stopping early": ensemble.HistGradientBoostingClassifier(early_stopping=True),
    "lightgbm": lightgbm(),
    "lightgbm, bagging": lightgbm(**DEEP, num_leaves=31, subsample=0.8, subsample_freq=1),
    "xgboost": xgboost(),
    "xgboost, sampling": xgboost(**DEEP, subsample=0.8),
    "xgboost, weighted": xgboost(scale_pos_weight=2.5),
    "xgboost, pruned": xgboost(tree_method="exact", gamma=3, max_depth=6),
    "xgboost, dart": xgboost(booster="dart", rate_drop=0.5),
}


@pytest.mark.parametrize("kind", MODELS)
def test_training_rows_are_told_from_fresh_ones(kind):
    model = fitted(clone(MODELS[kind]), TRAIN, INPUTS)
    native = xgboost_of(model) or lightgbm_of(model) or model
    for own in (model, native, at_threshold(model, 0.3, 1)):
        assert "fill the leaves" in sign_of_training(own, TRAIN[INPUTS][::-1])
    assert not any(sign_of_training(model, rows) for rows in FRESH)


@pytest.mark.parametrize("model", [xgboost(**DEEP), lightgbm(**DEEP, num_leaves=31)])
@pytest.mark.parametrize("classes", [2, 3])
def test_training_rows_are_noticed_among_others(model, classes):
    model = fitted(clone(model), TRAIN.assign(y=TRAIN.y + (classes - 2) * TRAIN.region), INPUTS)
    assert sign_of_training(model, pd.concat([TRAIN[INPUTS], FRESH[0]]))


def test_trees_that_drew_half_of_the_rows_do_not_take_fresh_ones_for_them():
    model = ensemble.GradientBoostingClassifier(n_estimators=10, max_depth=2, subsample=0.5)
    assert sign_of_training(fitted(model, TRAIN, INPUTS), loans(1900, 9)[INPUTS]) is None
    assert sign_of_training(model, TRAIN[INPUTS])


def test_a_shallow_forest_shows_its_rows_by_its_own_draws():
    model = fitted(ensemble.RandomForestClassifier(5, max_depth=2), TRAIN, INPUTS)
    assert sign_of_training(model, TRAIN[INPUTS])
    assert sign_of_training(model, pd.concat([TRAIN[INPUTS], FRESH[1]]))
    assert not any(sign_of_training(model, rows) for rows in FRESH)


def test_rows_that_xgboost_could_not_have_trained_on():
    rows = TRAIN[INPUTS].assign(debt=float("inf"))
    assert sign_of_training(fitted(xgboost(), TRAIN, INPUTS), rows) is None
