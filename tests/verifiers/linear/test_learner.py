import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import evenhand as eh
from tests.verifiers.biased_tables import FEATURES, tables

TRAIN, TEST = tables(0, 300)


def ask(learner, train=TRAIN, test=TEST, **options):
    usual = {"label": "y", "features": FEATURES, "bias": "flip(3)"}
    return eh.certify(learner, train, test, **usual | options)


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        (LogisticRegression(l1_ratio=1, solver="saga"), {}, "l1_ratio=1.*L2 penalty"),
        (LogisticRegression(C=np.inf), {}, "C=inf"),
        (LogisticRegression(class_weight="balanced"), {}, "class_weight='balanced'"),
        (LogisticRegression(solver="liblinear"), {}, "solver.*liblinear"),
        (LogisticRegressionCV(), {}, "LogisticRegressionCV"),
        (GridSearchCV(RidgeClassifier(), {"alpha": [1, 2]}), {}, "GridSearchCV"),
        (RidgeClassifier(positive=True), {}, "positive=True"),
        (RidgeClassifier(alpha=0), {}, "alpha=0"),
        (make_pipeline(TargetEncoder(), RidgeClassifier()), {}, "may read the labels"),
        (LogisticRegression(), {"bias": "miss(1)"}, "the bias miss"),
        (RidgeClassifier(), {"bias": "miss(1, a > 50)"}, "outside the range of 'a'"),
        (RidgeClassifier(), {"tolerance": {"a": 1}}, "tolerance"),
        (RidgeClassifier(), {"train": TRAIN.astype(dict.fromkeys(FEATURES, "f4"))}, "float32"),
        (LogisticRegression(), {"train": tables(0, 60, classes=3)[0]}, "3 classes"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(learner, options, message):
    with pytest.raises(eh.InputError, match=message):
        ask(learner, **options)


@pytest.mark.parametrize("learner", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.parametrize("bias", ["flip(3)", "fake(3)"])
def test_rare_categories_do_not_wipe_out_the_certificates(learner, bias):
    encode = OneHotEncoder(handle_unknown="ignore"), ["kind"]
    steps = make_column_transformer(encode, (StandardScaler(), FEATURES))
    train, test = (own.assign(kind=np.minimum(own.index // 2, 4)) for own in (TRAIN, TEST))
    features = [*FEATURES, "kind"]
    report = ask(make_pipeline(steps, learner), train, test, features=features, bias=bias).to_dict()
    assert report["certified"] > 0.7
    assert report["unknown"] <= 0.1


def test_a_solver_without_iterations_to_spare_gets_no_certificate():
    used = LogisticRegression().fit(TRAIN[FEATURES], TRAIN["y"]).n_iter_[0]
    rows = ask(LogisticRegression(max_iter=used + 1), refute=False).rows
    assert all("raise max_iter" in row.reason for row in rows)


@pytest.mark.parametrize("learner", [LogisticRegression(), RidgeClassifier()])
def test_radii_stay_below_the_witnesses_of_a_curve(learner):
    radii = [row.radius for row in ask(learner, test=TEST[:12], radius=True).rows]
    curve = ask(learner, test=TEST[:12], curve=[1, 6, 12]).reaches
    assert len(set(radii)) > 2
    assert all(r.verdict_at(n) != "refuted" for n, r in zip(radii, curve, strict=True))


def test_vary_tries_the_other_values():
    plain, varied = (ask(RidgeClassifier(), vary=own).to_dict() for own in ([], ["rare"]))
    assert varied["certified"] < plain["certified"]
    assert any("input" in row.get("witness", {}) for row in varied["rows"])


def test_no_time_gives_unknown():
    assert ask(LogisticRegression(), time_limit=0).to_dict()["unknown"] == 1
