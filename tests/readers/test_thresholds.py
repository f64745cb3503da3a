"""Thresholds and calibrations around every kind of model, against their own `predict`."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.readers.estimators.thresholds import at_threshold
from evenhand.readers.models.questions import CALIBRATES_LOGITS, interpolation_wavers
from tests.readers.models import (
    HAS_TEMPERATURE,
    INPUTS,
    NUMBERS,
    compiled_exactly,
    fitted,
    lightgbm,
    people,
    prepared,
    refusal,
    xgboost,
)

TABLE = people(5).dropna()
FOREST = ensemble.RandomForestClassifier(5, max_depth=3)
KINDS = {
    "tree": DecisionTreeClassifier(max_depth=3),
    "logistic": linear_model.LogisticRegression(),
    "huber": linear_model.SGDClassifier(loss="modified_huber", alpha=0.1),
    "discriminant": LinearDiscriminantAnalysis(),
    "svc": svm.SVC(kernel="linear"),
    "forest": FOREST,
    "exponential": ensemble.GradientBoostingClassifier(n_estimators=5, loss="exponential"),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=5),
    "adaboost": ensemble.AdaBoostClassifier(n_estimators=6),
    "xgboost": xgboost(),
    "lightgbm": lightgbm(sigmoid=2),
    "lightgbm forest": lightgbm(boosting_type="rf", subsample=0.6, subsample_freq=1),
    "relu": MLPClassifier(4, solver="lbfgs", max_iter=10),
}


def trained(kind, table=TABLE):
    return fitted(KINDS[kind], table, NUMBERS)


@pytest.mark.parametrize("kind", KINDS)
def test_fixed_thresholds_on_each_response_of_each_class(kind):
    model = trained(kind)
    for method in filter(lambda name: hasattr(model, name), ["predict_proba", "decision_function"]):
        responses = getattr(model, method)(TABLE[NUMBERS])
        for positive in (0, 1):
            own = responses[:, positive] if responses.ndim > 1 else responses * (2 * positive - 1)
            # One threshold is a row's very response, and only rounding decides such rows.
            reached = np.sort(own)[len(own) // 2]
            for threshold in (float(reached), reached + 1e-4, "auto"):
                wrapped = FixedThresholdClassifier(
                    model, threshold=threshold, pos_label=positive, response_method=method
                )
                favorable = int(threshold == "auto")
                compiled_exactly(wrapped, TABLE, favorable, undecided=0.6 * (threshold == reached))


@pytest.mark.parametrize(
    "method", ["sigmoid", "isotonic", pytest.param("temperature", marks=HAS_TEMPERATURE)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_calibration(kind, method):
    model = CalibratedClassifierCV(FrozenEstimator(trained(kind)), method=method)
    model.fit(TABLE[NUMBERS], TABLE.y)
    # The scores that it was fitted on are its knots, and a plateau may lie at the threshold.
    undecided = 0.25 if method == "isotonic" or kind == "tree" else 0
    for decider in (model, at_threshold(model, 0.3, 1), at_threshold(model, 0.8, 0)):
        compiled_exactly(decider, TABLE, int(decider is not model), undecided=undecided)


@pytest.mark.parametrize("method", ["sigmoid", pytest.param("temperature", marks=HAS_TEMPERATURE)])
@pytest.mark.parametrize("kind", ["tree", "huber", "logistic", "xgboost", "relu"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_threshold_at_the_very_probability_that_a_calibration_gives(kind, method, dtype):
    # Labels without noise carry probabilities to 0 and 1, where they are clipped.
    table = TABLE.astype(dict.fromkeys(NUMBERS, dtype)).assign(y=(TABLE["size"] > 0) * 1)
    model = CalibratedClassifierCV(FrozenEstimator(trained(kind, table)), method=method)
    model.fit(table[NUMBERS], table.y.where(np.arange(len(table)) % 7 > 0, 1 - table.y))
    chances = np.sort(model.predict_proba(table[NUMBERS])[:, 1])
    for reached in chances[[0, len(chances) // 2, -1]]:
        for threshold in (reached, np.nextafter(reached, 1)):
            compiled_exactly(at_threshold(model, float(threshold), 1), table, undecided=1)


@pytest.mark.skipif(
    not hasattr(linear_model.LogisticRegression(), "multi_class"),
    reason="scikit-learn 1.8 removed the option.",
)
@pytest.mark.filterwarnings("ignore:'multi_class' was deprecated")
def test_a_multinomial_model_of_two_classes_has_steeper_probabilities():
    model = fitted(linear_model.LogisticRegression(multi_class="multinomial"), TABLE, NUMBERS)
    for threshold in (0.3, 0.7):
        compiled_exactly(at_threshold(model, threshold, 1), TABLE)


def test_a_calibration_that_reverses_the_scores():
    model = CalibratedClassifierCV(FrozenEstimator(trained("forest")))
    model.fit(TABLE[NUMBERS], 1 - TABLE.y)
    assert model.calibrated_classifiers_[0].calibrators[0].a_ > 0
    compiled_exactly(model, TABLE)


def test_an_isotonic_calibration_of_a_constant_score():
    constant = fitted(lightgbm(min_child_samples=1000), TABLE, NUMBERS)
    model = CalibratedClassifierCV(FrozenEstimator(constant), method="isotonic")
    compiled_exactly(model.fit(TABLE[NUMBERS], TABLE.y), TABLE)


@pytest.mark.parametrize("kind", ["logistic", "xgboost"])
def test_an_isotonic_plateau_exactly_at_the_threshold_is_decided(kind):
    model = CalibratedClassifierCV(FrozenEstimator(trained(kind)), method="isotonic")
    model.fit(TABLE[NUMBERS], TABLE.y)
    (calibrator,) = model.calibrated_classifiers_[0].calibrators
    raw = getattr(model.estimator, "decision_function", model.estimator.predict_proba)
    raw = model.estimator.predict_proba if CALIBRATES_LOGITS else raw
    scores = raw(TABLE[NUMBERS]).reshape(len(TABLE), -1)[:, -1]
    # One plateau, whose ends lie clear of every row's score.
    ends = (np.quantile(scores, [0.3, 0.7]) + 1e-3).astype(scores.dtype)
    knots = np.r_[scores.min() - 1, ends, scores.max() + 1]
    calibrator.fit(knots, np.array([0, 0.5, 0.5, 1], dtype=scores.dtype))
    assert 0.2 < (model.predict_proba(TABLE[NUMBERS])[:, 1] == 0.5).mean() < 0.7
    for decider in (model, at_threshold(model, 0.5, 0), at_threshold(model, 0.5, 1)):
        compiled_exactly(decider, TABLE, undecided=0.7 * interpolation_wavers(scores.dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_interpolation_that_does_not_waver_keeps_every_plateau_level(dtype):
    random, is_level = np.random.default_rng(0), True
    for level in random.random(20).astype(dtype):
        ends = np.sort(random.normal(0, 3, 2)).astype(dtype)
        plateau = IsotonicRegression(out_of_bounds="clip").fit(ends, np.full(2, level))
        is_level &= (plateau.predict(random.uniform(*ends, 1000).astype(dtype)) == level).all()
    assert is_level != interpolation_wavers(dtype)


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "f1"])
def test_a_tuned_threshold_around_a_pipeline_around_a_calibration(scoring):
    inner = prepared(CalibratedClassifierCV(FOREST, ensemble=False, cv=2))
    model = fitted(TunedThresholdClassifierCV(inner, scoring=scoring, cv=2, thresholds=9), TABLE)
    compiled_exactly(model, TABLE)
    compiled_exactly(at_threshold(model, 0.6, 1), TABLE)


@pytest.mark.parametrize("classes", [2, 3])
def test_votes_exactly_at_the_threshold_are_decided(classes):
    table = people(classes=classes).drop_duplicates(INPUTS)
    model = fitted(prepared(ensemble.RandomForestClassifier(10)), table)
    assert (model.predict_proba(table[INPUTS])[:, 0] == 0.3).any()
    for threshold in (0, 0.3, 0.7, 1):
        decider = at_threshold(model, threshold, "0")
        compiled_exactly(decider, table, 0)
        favored = model.predict_proba(table[INPUTS])[:, 0] >= threshold
        assert np.array_equal(decider.predict(table[INPUTS]) == 0, favored)


@pytest.mark.parametrize("kind", ["logistic", "xgboost", "relu"])
def test_thresholds_that_everyone_or_nobody_reaches(kind):
    for threshold in (-np.inf, 0, 1.5):
        compiled_exactly(FixedThresholdClassifier(trained(kind), threshold=threshold), TABLE)


def test_what_is_not_one_monotone_cut_is_refused_by_name():
    three = people(classes=3).dropna()
    of_three = fitted(CalibratedClassifierCV(FOREST, cv=2, ensemble=False), three, NUMBERS)
    assert "only for two classes" in refusal(of_three, three)
    assert "more than two" in refusal(at_threshold(trained("logistic", three), 0.4, 1), three)
    assert "only the one" in refusal(at_threshold(trained("forest", three), 0.4, 2), three)


@pytest.mark.parametrize(
    ("model", "threshold", "favorable", "cause"),
    [
        ("tree", 50, 1, "from 0 to 1, not 50"),
        ("tree", np.nan, 1, "from 0 to 1"),
        ("tree", 0.5, "yes", "not among the classes"),
        ("svc", 0.5, 1, "predict_proba"),
        (DecisionTreeClassifier(), 0.5, 1, "not fitted"),
    ],
)
def test_bad_thresholds_name_their_cause(model, threshold, favorable, cause):
    with pytest.raises(eh.InputError, match=cause):
        at_threshold(trained(model) if isinstance(model, str) else model, threshold, favorable)
