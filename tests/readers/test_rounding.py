"""Each allowance for a model's rounding, on numbers at which that rounding decides."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import ensemble
from sklearn.neural_network import MLPClassifier

from evenhand.ir.schema import Column
from evenhand.readers.estimators.boosters import as_classifier
from evenhand.readers.estimators.features import tabulate
from evenhand.readers.estimators.wrappers import Thresholded
from evenhand.readers.models import ensembles, lightgbm_trees, networks, questions, xgboost_trees
from evenhand.readers.models.cuts import SINGLE, Cut, Question, logistic
from evenhand.readers.models.splits import Nodes, read_grove
from evenhand.readers.models.tree_sums import Boosted, tree_sum
from tests.readers.models import NUMBERS, fitted, people, xgboost

TABLE = people(rows=120).dropna()
STUMP = Nodes([0] * 3, [0.5] * 3, False, [1, -1, -1], [2, -1, -1])
BOTH = {"x": np.arange(2)}


def tabulated(rows):
    columns = {name: Column.of(rows[name]) for name in rows}
    features = tabulate([], list(rows), columns, lambda rows: rows, lambda rows: rows)
    return features, {name: column.codes for name, column in columns.items()}


FLAG, _ = tabulated(pd.DataFrame({"x": [0, 1]}))


def assert_brackets(answers, truth):
    surely, possibly = answers
    assert (surely <= truth).all()
    assert (truth <= possibly).all()


def assert_brackets_at_each_response(read, model, method, responses):
    features, codes = tabulated(TABLE[NUMBERS])
    for response in np.unique(responses).astype(float)[:12]:
        for cut in (Cut.at_least(response), Cut.above(response)):
            compiled = read(model, features, Question(1, method, cut))
            assert_brackets(compiled.favors(codes, len(TABLE)), responses >= np.float64(cut.surely))


def test_a_score_between_the_ends_of_a_cut_is_left_open():
    score = tree_sum(read_grove([STUMP], FLAG), np.array([0, 1.0, 3]), np.zeros(3), Cut(0.5, 2))
    assert np.array_equal(score.holds(BOTH, 2), [[False, True], [True, True]])


@pytest.mark.parametrize("threshold", [2.0**-55, 2.0**-65])
def test_a_leaf_below_one_unit_rounds_outward(threshold):
    leaves, cut = np.array([0, 2.0**-60, 1]), Cut.at_least(threshold)
    score = tree_sum(read_grove([STUMP], FLAG), leaves, np.zeros(3), cut)
    assert_brackets(score.holds(BOTH, 2), leaves[1:] >= threshold)


def test_a_large_base_swallows_small_leaves():
    leaves = np.array([0, -1e-5, 1e-5])
    boosted = Boosted([STUMP], [leaves], [0], np.array([1e3]), FLAG, precision=SINGLE)
    sums = (np.float32(1e3) + leaves[1:].astype(np.float32)).astype(float)
    for cut in (Cut.at_least(1e3), Cut.above(1e3)):
        assert_brackets(boosted.of_two(cut).favors(BOTH, 2), sums >= cut.surely)


def test_xgboosts_base_score_cancels_near_one():
    model = fitted(xgboost(n_estimators=1, base_score=0.99993), TABLE, NUMBERS)
    raw = model.predict(TABLE[NUMBERS], output_margin=True)
    assert_brackets_at_each_response(xgboost_trees.read, model, "decision_function", raw)


def test_a_forests_tie_is_broken_by_the_order_of_its_sum():
    model = fitted(ensemble.RandomForestClassifier(3, max_depth=1), TABLE, NUMBERS)
    first, tiny, last = model.estimators_
    first.tree_.value[:], tiny.tree_.value[:], last.tree_.value[:] = [1, 0], 2.0**-54, [0, 1]
    model.estimators_ = [first, *[tiny] * 16, last]
    assert (model.predict(TABLE[NUMBERS]) == 1).all()
    features, codes = tabulated(TABLE[NUMBERS])
    for label in (0, 1):
        compiled = ensembles.read_forest(model, features, Question(label))
        assert_brackets(compiled.favors(codes, len(TABLE)), label == 1)


def test_adaboosts_votes_add_up_with_rounding():
    model = fitted(ensemble.AdaBoostClassifier(n_estimators=2), TABLE, NUMBERS)
    for share in np.arange(1, 8) / 16:
        model.estimator_weights_ = np.array([share, 1 - share]) * 0.7
        raw = model.decision_function(TABLE[NUMBERS])
        assert_brackets_at_each_response(ensembles.read_adaboost, model, "decision_function", raw)


def test_lightgbms_text_has_six_digits_of_its_steepness():
    options = {"objective": "binary", "sigmoid": 1.2345649, "verbose": -1, "num_threads": 1}
    rows = lgb.Dataset(TABLE[NUMBERS], TABLE.y)
    booster = lgb.train(options, rows, 2, keep_training_booster=True)
    chances, model = booster.predict(TABLE[NUMBERS]), as_classifier(booster)
    assert_brackets_at_each_response(lightgbm_trees.read, model, "predict_proba", chances)


def assert_brackets_in_single_precision(rows, coefs, intercepts):
    classes = max(len(intercepts[-1]), 2)
    train = pd.DataFrame({"x": np.arange(classes), "y": np.arange(classes)})
    model = fitted(MLPClassifier(1, max_iter=1), train, ["x"])
    model.coefs_ = [np.array(each, dtype=np.float32) for each in coefs]
    model.intercepts_ = [np.array(each, dtype=np.float32) for each in intercepts]
    features, codes = tabulated(rows)
    for label in range(classes):
        compiled = networks.read(model, features, Question(label))
        assert_brackets(compiled.favors(codes, len(rows)), model.predict(rows) == label)


@pytest.mark.parametrize("last", [[1e-9], [0, 1e-9, -1e-9]])
def test_outputs_that_differ_can_get_equal_probabilities(last):
    rows = pd.DataFrame({"x": np.float32([1, 2])})
    assert_brackets_in_single_precision(rows, [[[1]], [last]], [[0], np.zeros(len(last))])


def test_a_layer_passes_on_the_rounding_of_the_one_before():
    rows = pd.DataFrame({"x": np.float32(30001 + np.arange(20) / 512)})
    for offset in np.arange(10, 20) * 2e-4:
        assert_brackets_in_single_precision(rows, [[[1 / 3]], [[1]]], [[-10000.333], [-offset]])


@pytest.mark.parametrize(
    ("link", "computed", "span"),
    [
        (logistic(SINGLE), expit, (-9, 9)),
        (questions._affine(0.3, 0.7, SINGLE), lambda score: 0.3 * score + 0.7, (-9, 9)),
        (questions._log_odds(SINGLE), lambda p: np.log(p) - np.log(1 - p), (0.01, 0.99)),
    ],
    ids=["logistic", "affine", "log odds"],
)
def test_a_link_encloses_single_precision(link, computed, span):
    for score in np.linspace(*span, 50, dtype=np.float32):
        low, high = link(float(score))
        assert low <= float(computed(score)) <= high


def test_a_threshold_may_be_rounded_to_the_type_of_the_responses():
    assert np.array([0.7], np.float32) >= 0.7
    cut = questions.question_for([Thresholded(None, 0.7, 1)], [0, 1], Question(1), SINGLE).cut
    assert (cut.possibly, cut.surely) == (float(np.float32(0.7)), 0.7)


def test_a_mirrored_cut_keeps_its_tie():
    assert Cut.at_least(1.0).mirrored() == Cut.above(-1.0).negated()
