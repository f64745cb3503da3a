"""Models that memorize show most of their training rows, and those among fresh ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, RobustScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from evenhand.readers.estimators.training import sign_of_training
from evenhand.readers.preprocessing.pipelines import seeded
from tests.readers.models import lightgbm, xgboost

ROWS = 3000
TREE, FOREST, NEIGHBORS = (
    DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(10),
    KNeighborsClassifier(3),
)
MODELS = {
    "tree": TREE,
    "forest": FOREST,
    "extra trees": ensemble.ExtraTreesClassifier(10),
    "bagged trees": ensemble.BaggingClassifier(TREE, max_features=3),
    "bagged neighbors": ensemble.BaggingClassifier(NEIGHBORS, 2),
    "adaboost": ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=10), n_estimators=8),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=20),
    "xgboost": xgboost(n_estimators=20, max_depth=8),
    "lightgbm": lightgbm(n_estimators=20, num_leaves=63),
    "neighbors": NEIGHBORS,
    "kernel": SVC(gamma=3),
    "voting": ensemble.VotingClassifier([("a", LogisticRegression()), ("b", FOREST)]),
    "stacking": ensemble.StackingClassifier([("a", LogisticRegression()), ("b", NEIGHBORS)], cv=2),
    "calibrated": CalibratedClassifierCV(NEIGHBORS, cv=3),
    "search": GridSearchCV(NEIGHBORS, {"n_neighbors": [1]}, cv=2),
}


def trained(name, change=lambda table: table):
    """The model, its training rows, and fresh ones."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(3 * ROWS, 4)), columns=list("abcd"))
    labels, table = (table.a + random.normal(0, 2, len(table)) > 0) * 1, change(table)
    model = seeded(make_pipeline(RobustScaler(), MODELS[name]), 0)
    return model.fit(table[:ROWS], labels[:ROWS]), table[:ROWS], table[ROWS:]


def mixed(train, fresh, share):
    count = int(share * ROWS)
    return pd.concat([train[:count], fresh[count:ROWS]]).sample(frac=1, random_state=0)


def assert_fresh(model, fresh):
    assert not any(
        sign_of_training(model, fresh[:count]) for count in (1, 2, 60, 500, ROWS, 2 * ROWS)
    )


@pytest.mark.parametrize("name", MODELS)
def test_most_training_rows_and_a_fifth_of_the_table(name):
    model, train, fresh = trained(name)
    assert sign_of_training(model, train.sample(frac=0.8, random_state=0))
    assert sign_of_training(model, mixed(train, fresh, 0.2))
    assert_fresh(model, fresh)


@pytest.mark.parametrize("name", ["forest", "extra trees"])
def test_rounded_values_show_in_the_peaks_of_confidence(name):
    model, train, fresh = trained(name, lambda table: table.round(1))
    assert "surer" in sign_of_training(model, mixed(train, fresh, 0.4))
    assert_fresh(model, fresh)


@pytest.mark.parametrize("name", ["tree", "forest", "extra trees", "neighbors", "kernel"])
def test_fresh_people_who_equal_training_rows_are_not_taken_for_them(name):
    model, train, fresh = trained(name, lambda table: (2 * table).round())
    assert len(fresh.merge(train.drop_duplicates())) > 0.4 * len(fresh)
    assert sign_of_training(model, train.sample(frac=0.8, random_state=0))
    assert_fresh(model, fresh)


def test_thresholds_show_in_sparse_features_and_in_regressors():
    _, train, fresh = trained("neighbors")
    labels = np.random.default_rng(1).integers(0, 2, ROWS)
    regressor = pytest.importorskip("xgboost").XGBRegressor(n_estimators=5)
    for model in (make_pipeline(FunctionTransformer(csr_matrix), TREE), regressor):
        model = seeded(model, 0).fit(train, labels)
        assert "thresholds" in sign_of_training(model, mixed(train, fresh, 0.3))
        assert_fresh(model, fresh)
    linear = seeded(regressor, 0).set_params(booster="gblinear").fit(train, labels)
    assert sign_of_training(linear, train) is None
