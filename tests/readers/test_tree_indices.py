"""Saved models whose trees point outside themselves. None of them is ever asked to predict."""

import json
import re

import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

X = np.random.default_rng(0).integers(0, 5, (200, 3)).astype(float)
Y = (X.sum(axis=1) % 3 > 0).astype(int)


def load(model, folder):
    skops.io.dump(model, folder / "model.skops")
    return eh.load_model(folder / "model.skops")


def assert_refused_once_damaged(model, array, value, folder):
    assert (load(model, folder).predict(X) == model.predict(X)).all()
    array[0] = value
    with pytest.raises(eh.InputError, match="damaged"):
        load(model, folder)


@pytest.mark.parametrize(
    ("field", "value"),
    [("children_left", 10**6), ("children_right", -1), ("children_left", 0), ("feature", 3)],
)
def test_a_tree(tmp_path, field, value):
    model = DecisionTreeClassifier(max_leaf_nodes=20, ccp_alpha=0.001).fit(X, Y)
    assert_refused_once_damaged(model, getattr(model.tree_, field), value, tmp_path)


@pytest.mark.parametrize(
    ("model", "last_tree"),
    [
        (ensemble.RandomForestClassifier(2), lambda m: m.estimators_[-1]),
        (ensemble.GradientBoostingClassifier(n_estimators=2), lambda m: m.estimators_[-1, 0]),
        (ensemble.BaggingClassifier(n_estimators=2, max_features=2), lambda m: m.estimators_[-1]),
        (ensemble.IsolationForest(n_estimators=2, max_features=2), lambda m: m.estimators_[-1]),
        (
            CalibratedClassifierCV(DecisionTreeClassifier(), cv=2),
            lambda m: m.calibrated_classifiers_[-1].estimator,
        ),
        (
            make_pipeline(SelectFromModel(DecisionTreeClassifier()), KNeighborsClassifier()),
            lambda m: m[0].estimator_,
        ),
    ],
)
def test_a_tree_inside_another_model(tmp_path, model, last_tree):
    assert_refused_once_damaged(model, last_tree(model.fit(X, Y)).tree_.feature, -1, tmp_path)


def test_a_member_that_is_wider_than_its_forest(tmp_path):
    model = ensemble.RandomForestClassifier(2).fit(X, Y)
    model.estimators_[1] = DecisionTreeClassifier().fit(np.c_[X, Y], Y)
    with pytest.raises(eh.InputError, match="other features"):
        load(model, tmp_path)


@pytest.mark.parametrize(
    ("field", "value"), [("left", 999), ("right", 0), ("feature_idx", 3), ("bitset_idx", 999)]
)
def test_histogram_boosting(tmp_path, field, value):
    model = ensemble.HistGradientBoostingClassifier(max_iter=2, categorical_features=[0, 1, 2])
    nodes = model.fit(X, Y)._predictors[-1][0].nodes
    assert_refused_once_damaged(model, nodes[field], value, tmp_path)


@pytest.mark.parametrize(("algorithm", "field"), [("kd_tree", None), ("ball_tree", "idx_end")])
def test_a_tree_of_neighbors(tmp_path, algorithm, field):
    model = KNeighborsClassifier(algorithm=algorithm).fit(X, Y)
    _, order, nodes, _ = model._tree.get_arrays()
    assert_refused_once_damaged(model, nodes[field] if field else order, 201, tmp_path)


@pytest.mark.parametrize(
    ("field", "value"), [("left_children", 9999), ("right_children", 0), ("split_indices", 3)]
)
def test_xgboost(tmp_path, field, value):
    saved = json.loads(xgboost.XGBClassifier(n_estimators=2).fit(X, Y)._Booster.save_raw("json"))
    saved["learner"]["gradient_booster"]["model"]["trees"][-1][field][0] = value
    (tmp_path / "model.json").write_text(json.dumps(saved))
    with pytest.raises(eh.InputError, match=r"damaged|cannot read"):
        eh.load_model(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("field", "value"),
    [("left_child", 9999), ("left_child", -9999), ("right_child", 0), ("split_feature", 3)],
)
def test_lightgbm(tmp_path, field, value):
    text = (
        lightgbm.LGBMClassifier(n_estimators=2, verbosity=-1).fit(X, Y).booster_.model_to_string()
    )
    (tmp_path / "model.txt").write_text(re.sub(rf"\n{field}=\S+", f"\n{field}={value}", text))
    with pytest.raises(eh.InputError, match="damaged"):
        eh.load_model(tmp_path / "model.txt")


def test_lightgbm_in_a_skops_file(tmp_path, monkeypatch):
    model = lightgbm.LGBMClassifier(n_estimators=2, verbosity=-1).fit(X, Y)
    text = re.sub(r"\nsplit_feature=\d", "\nsplit_feature=3", model.booster_.model_to_string())
    monkeypatch.setattr(lightgbm.Booster, "model_to_string", lambda *_, **__: text)
    with pytest.raises(eh.InputError, match="damaged"):
        load(model, tmp_path)
