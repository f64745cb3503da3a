import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    Normalizer,
    OneHotEncoder,
    StandardScaler,
    TargetEncoder,
)

import evenhand as eh
from tests.learners.stand_ins import flags

TRAIN, TEST = flags(200, columns=3), flags(20, columns=3, seed=1)
FEATURES = ["x0", "x1", "x2"]


def certify(learner, bias="poison(1)", **options):
    return eh.certify(learner, TRAIN, TEST, label="y", bias=bias, **options)


@pytest.mark.parametrize(
    ("step", "changes"),
    [
        (Binarizer(threshold=0.5), 1),
        (FunctionTransformer(np.log1p), 1),
        (SimpleImputer(strategy="constant", keep_empty_features=True), 1),
        (FrozenEstimator(StandardScaler().fit(TEST[FEATURES])), 1),
        (OneHotEncoder(categories=[[0, 1]] * 3), 2),
        (make_union(Binarizer(), Binarizer()), 2),
        (make_column_transformer((Binarizer(), ["x0"]), remainder="passthrough"), 1),
        (Normalizer(), 3),
    ],
)
def test_steps_that_learn_nothing_are_modelled(step, changes):
    learner = make_pipeline(step, eh.BagFlip(n_estimators=5))
    report = certify(learner)
    assert report.result.details["changes"] == changes
    predictions = learner.fit(TRAIN[FEATURES], TRAIN.y).predict(TEST[FEATURES])
    assert [row.prediction for row in report.rows] == predictions.tolist()


@pytest.mark.parametrize("ensemble", [eh.BagFlip(), eh.PartitionEnsemble()])
@pytest.mark.parametrize(
    ("step", "name"),
    [
        (StandardScaler(), "StandardScaler"),
        (OneHotEncoder(), "OneHotEncoder"),
        (OneHotEncoder(categories=[[0, 1]] * 3, min_frequency=5), "OneHotEncoder"),
        (SimpleImputer(), "SimpleImputer"),
        (FunctionTransformer(lambda rows: rows - rows.mean()), "FunctionTransformer"),
        (make_column_transformer((Binarizer(), ["x0"]), remainder=StandardScaler()), "Standard"),
        (make_column_transformer((Binarizer(), lambda rows: rows.any())), "ColumnTransformer"),
        (make_pipeline(Binarizer(), StandardScaler()), "StandardScaler"),
    ],
)
def test_steps_that_poison_can_reach_are_refused_by_name(step, name, ensemble):
    with pytest.raises(eh.InputError, match=f"The step {name}"):
        certify(make_pipeline(step, ensemble))


def test_flips_reach_only_steps_that_read_labels():
    parts = eh.PartitionEnsemble(n_estimators=9)
    assert certify(make_pipeline(StandardScaler(), parts), "flip(1)").to_dict()["certified"] > 0.5
    for step, bias in [
        (TargetEncoder(), "flip(1)"),
        (SelectKBest(k=1), "flip(1)"),
        (StandardScaler(), "flip(1) + fake(1)"),
    ]:
        with pytest.raises(eh.InputError, match=type(step).__name__):
            certify(make_pipeline(step, parts), bias)


def test_a_search_around_the_ensemble_is_refused():
    with pytest.raises(eh.InputError, match="GridSearchCV"):
        certify(GridSearchCV(eh.BagFlip(), {"keep": [0.8, 0.9]}))


def test_vary_is_refused():
    with pytest.raises(eh.InputError, match="vary and tolerance"):
        certify(eh.BagFlip(), vary=["x0"])
