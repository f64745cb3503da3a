"""Small tables and fitted models, and a check of a compiled model on every possible row."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
import sklearn
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier
from xgboost import __version__ as xgboost_version

from evenhand.ir.events import LEAF
from evenhand.ir.scores import TreeSum
from evenhand.readers.estimators.features import rows_of
from evenhand.readers.releases import release_of
from evenhand.readers.subjects import read_subject

NUMBERS = ["size", "amount"]
INPUTS = [*NUMBERS, "color", "group"]
COLORS = ["red", "blue", "NA", "green", "amber"]
HAS_TEMPERATURE = pytest.mark.skipif(
    release_of(sklearn.__version__) < (1, 8), reason="Temperature scaling is from scikit-learn 1.8."
)
RECORDS_CATEGORIES = pytest.mark.skipif(
    release_of(xgboost_version) < (3, 1), reason="XGBoost records categories from 3.1."
)


def people(seed=0, rows=300, classes=2):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": random.integers(-2, 4, rows),
            "amount": random.choice([*random.normal(0, 2, 5), 0, np.nan], rows),
            "color": random.choice(np.array([*COLORS, np.nan], dtype=object), rows),
            "group": random.choice(["a", "b"], rows),
        }
    )
    effects = [random.normal(0, 1, 8)[pd.factorize(table[name])[0]] for name in INPUTS]
    rank = pd.Series(sum(effects) + random.normal(0, 1, rows)).rank() / (rows + 1)
    return table.assign(y=(rank**1.3 * classes).astype(int))


def categorical(table):
    """With the colors in an order that is not the alphabet's."""
    return table.astype({"color": pd.CategoricalDtype(COLORS), "group": "category"})


def xgboost(**options):
    return XGBClassifier(**{"n_estimators": 8, "max_depth": 3, "n_jobs": 1} | options)


def lightgbm(**options):
    small = {"n_estimators": 8, "num_leaves": 7, "min_child_samples": 3, "learning_rate": 0.3}
    categories = {"min_data_per_group": 3, "cat_smooth": 1}
    return LGBMClassifier(**small | categories | {"n_jobs": 1, "verbose": -1} | options)


def prepared(estimator, sparse=False):
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler(with_mean=False)), NUMBERS),
        (OneHotEncoder(), ["color", "group"]),
        sparse_threshold=float(sparse),
    )
    return make_pipeline(prepare, clone(estimator))


def fitted(model, table, inputs=INPUTS, **options):
    seeds = {name: 0 for name in model.get_params() if name.endswith("random_state")}
    with warnings.catch_warnings(action="ignore"):
        return model.set_params(**seeds).fit(table[inputs], table.y, **options)


def compiled_exactly(model, table, favorable=1, predict=None, features=None, undecided=0.0):
    """Compile, and compare with `predict` on every combination of the columns' values."""
    subject = read_subject(model, table, favorable, features=features)
    assert subject.compiled is not None, subject.why_not_compiled
    columns = {name: subject.columns[name] for name in subject.black_box.inputs}
    grid = np.array(list(product(*(range(len(column)) for column in columns.values()))))
    codes = dict(zip(columns, grid.T, strict=True))
    favored = (predict or model.predict)(rows_of(columns, codes)) == favorable
    surely, possibly = subject.compiled.favors(codes, len(grid))
    assert not (surely & ~favored).any()
    assert not (favored & ~possibly).any()
    assert (surely != possibly).mean() <= undecided
    for score in subject.compiled.scores:
        if isinstance(score, TreeSum):
            _check_invariants(score)
    return subject.compiled


def _check_invariants(score):
    tests = np.flatnonzero(score.test != LEAF)
    assert (np.minimum(score.yes, score.no)[tests] > tests).all()
    assert 2 * len(tests) + len(score.roots) == len(score.test)
    assert not score.low[tests].any()
    assert not score.high[tests].any()
    assert (score.low <= score.high).all()
    assert len(set(score.events)) == len(score.events) == len(set(score.test[tests]))
    assert np.maximum.reduceat(np.maximum(-score.low, score.high), score.roots).sum() < 2**53


def refusal(model, table, favorable=1):
    subject = read_subject(model, table, favorable, features=None)
    assert subject.compiled is None
    return subject.why_not_compiled
