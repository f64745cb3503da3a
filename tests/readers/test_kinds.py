"""Every kind of ensemble and network, against its own `predict` on the whole population."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.ir.schema import Column
from evenhand.readers.estimators.cutoffs import Decider, cut_scores
from evenhand.readers.estimators.features import tabulate
from evenhand.readers.models import xgboost_trees
from evenhand.readers.models.cuts import Cut, Question
from evenhand.verifiers.groups.results import View
from tests.oracles import contains, rate_by_predicting
from tests.readers.libraries import CUTOFF, LIBRARIES, OF_MANY_CLASSES, case_of, complete
from tests.readers.mixed import MIXED, borrowers, check_rates, model_of
from tests.readers.models import (
    INPUTS,
    NUMBERS,
    categorical,
    compiled_exactly,
    fitted,
    lightgbm,
    people,
    prepared,
    refusal,
    xgboost,
)

HISTOGRAM = ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3)
KINDS = {
    "forest": ensemble.RandomForestClassifier(7, max_depth=4),
    "weighted forest": ensemble.RandomForestClassifier(5, max_depth=3, class_weight="balanced"),
    "extra trees": ensemble.ExtraTreesClassifier(7, max_depth=4),
    "gradient boosting": ensemble.GradientBoostingClassifier(n_estimators=8, learning_rate=0.4),
    "from zero": ensemble.GradientBoostingClassifier(n_estimators=5, init="zero", subsample=0.7),
    "histogram": HISTOGRAM,
    "adaboost": ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=8),
    "xgboost": xgboost(),
    "xgboost dart": xgboost(booster="dart", rate_drop=0.5),
    "xgboost pruned": xgboost(tree_method="exact", gamma=2, max_depth=6),
    "xgboost forest": xgboost(n_estimators=2, num_parallel_tree=4, subsample=0.8),
    "lightgbm": lightgbm(),
    "lightgbm dart": lightgbm(boosting_type="dart", drop_rate=0.5, skip_drop=0),
    "lightgbm forest": lightgbm(boosting_type="rf", subsample=0.6, subsample_freq=1),
    "relu": MLPClassifier((6, 4), solver="lbfgs", max_iter=30),
    "identity": MLPClassifier((4, 3), activation="identity", solver="lbfgs", max_iter=30),
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_decides_as_predict_does(kind, classes):
    table = people(len(kind), classes=classes)
    model = fitted(prepared(KINDS[kind], sparse=classes == 3 and kind != "histogram"), table)
    for favorable in range(classes):
        compiled_exactly(model, table, favorable)


@pytest.mark.parametrize("kind", KINDS)
def test_verified_contains_the_enumerated_rate(kind):
    table = people(len(kind))
    model = fitted(prepared(KINDS[kind]), table)
    report = eh.verify(model, table.head(60), protected="group", favorable=1)
    for each in report.result.groups:
        bounds = each.rate.figure[View.VERIFIED]
        learner = report.population.learner
        assert contains(bounds, rate_by_predicting(model, INPUTS, 1, learner, each.group.rows))
        assert bounds.width <= 0.005


@pytest.mark.parametrize("kind", LIBRARIES)
def test_other_libraries_bounds_contain_the_enumerated_rate(kind):
    case, table = case_of(kind), complete(1).head(60)
    report = eh.verify(case.model, table, protected="group", **case.options)
    own, learner = SimpleNamespace(predict=case.decide), report.population.learner
    for each in report.result.groups:
        bounds = each.rate.figure[View.VERIFIED]
        assert bounds, report.circumstances.why_not_compiled
        assert contains(bounds, rate_by_predicting(own, case.inputs, 1, learner, each.group.rows))
        assert bounds.width <= 0.005


@pytest.mark.parametrize(
    ("kind", "classes"), [*((k, 2) for k in LIBRARIES), *((k, 3) for k in OF_MANY_CLASSES)]
)
def test_other_libraries_decide_as_their_own_predict_does(kind, classes):
    case, table = case_of(kind, classes), complete(classes=classes)
    assert len(set(case.decide(table))) > 1
    given = Decider(case.model, table, "high", case.inputs)
    model = cut_scores(given, CUTOFF).model if case.is_regressor else case.model
    for favorable in range(classes):
        compiled_exactly(model, table, favorable, case.decide, case.inputs)


@pytest.mark.parametrize("kind", MIXED)
def test_mixed_columns_and_averages_contain_the_enumerated_rate(kind):
    table = borrowers(len(kind))
    model = model_of(kind, table)
    compiled_exactly(model, table, 0, undecided=0.01)
    check_rates(model, table.head(80), 0.03)  # One row may be too near the cut of an average.


@pytest.mark.parametrize("kind", ["forest", "extra trees", "histogram", "xgboost", "lightgbm"])
@pytest.mark.parametrize("trained_with_gaps", [True, False])
def test_gaps_go_where_the_model_sends_them(kind, trained_with_gaps):
    for seed in range(3):
        table = people(seed)
        model = fitted(clone(KINDS[kind]), table if trained_with_gaps else table.dropna(), NUMBERS)
        compiled_exactly(model, table)


@pytest.mark.parametrize("classes", [2, 3])
def test_tied_votes_of_a_grown_forest_are_decided(classes):
    table = people(classes=classes).drop_duplicates(INPUTS)
    model = fitted(prepared(ensemble.RandomForestClassifier(4)), table)
    top = np.sort(model.predict_proba(table[INPUTS]))
    assert (top[:, -1] == top[:, -2]).any()
    for favorable in range(classes):
        for score in compiled_exactly(model, table, favorable).scores:
            assert np.array_equal(score.low, score.high)


def test_votes_that_tie_but_for_rounding_are_left_open():
    table = people(rows=900)
    model = fitted(prepared(ensemble.RandomForestClassifier(6)), table)
    for favorable in (0, 1):
        compiled_exactly(model, table, favorable, undecided=0.02)


@pytest.mark.parametrize(
    "model", [ensemble.GradientBoostingClassifier(n_estimators=2), HISTOGRAM, xgboost(), lightgbm()]
)
def test_a_score_of_exactly_zero_goes_where_the_model_sends_it(model):
    table = pd.DataFrame({"x": [0.0, 0.0, 1.0, 1.0] * 4, "y": [0, 1] * 8})
    model = fitted(clone(model), table, ["x"])
    assert (model.predict_proba(table[["x"]]) == 0.5).all()
    for favorable in (0, 1):
        compiled_exactly(model, table, favorable)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("relu", "identity")])
def test_values_at_a_split_and_a_rounding_away_from_it(kind):
    train = pd.DataFrame({"x": [0.1, 0.7] * 30, "y": [0, 1] * 30})
    model = fitted(clone(KINDS[kind]), train, ["x"])
    points = np.array([0.1, 0.4, 0.7])
    singles = points.astype(np.float32)
    near = [points, singles, *(np.nextafter(p, to) for p in (points, singles) for to in (0, 1))]
    table = pd.DataFrame({"x": np.concatenate([*near, points - 1e-9, points + 1e-9])})
    assert len(set(model.predict(table))) == 2
    compiled_exactly(model, table)


def test_histogram_boosting_takes_categories_in_any_form():
    table = people(rows=600)
    model = fitted(clone(HISTOGRAM), categorical(table))
    compiled_exactly(model, categorical(table))
    compiled_exactly(model, table.replace({"color": {"green": "never seen"}}))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_networks_error_covers_its_own_arithmetic(dtype):
    table = people().dropna().astype(dict.fromkeys(NUMBERS, dtype))
    model = fitted(MLPClassifier((30, 30), max_iter=40), table, NUMBERS)
    (network,) = compiled_exactly(model, table, undecided=0.03).scores
    assert 0 < network.error < {"float32": 1e-2, "float64": 1e-11}[dtype]
    codes = {name: Column.of(table[name]).codes for name in NUMBERS}
    model.out_activation_ = "identity"
    own = model.predict_proba(table[NUMBERS])[:, 1]
    assert np.abs(network.output(codes, len(table)) - own).max() <= network.error


@pytest.mark.parametrize("booster", ["gbtree", "dart"])
def test_leaves_bracket_a_long_sum_in_float32(booster):
    table = people(rows=60).dropna()
    model = xgboost(n_estimators=60, base_score=0.5, booster=booster)
    model = fitted(model, table, NUMBERS)
    columns = {name: Column.of(table[name]) for name in NUMBERS}
    features = tabulate([], NUMBERS, columns, lambda rows: rows, lambda rows: rows)
    codes = {name: column.codes for name, column in columns.items()}
    raw = model.predict(table[NUMBERS], output_margin=True).astype(float)
    for score in np.unique(raw)[::3]:
        for cut in (Cut.at_least(score), Cut.above(score)):
            compiled = xgboost_trees.read(model, features, Question(1, "decision_function", cut))
            surely, possibly = compiled.favors(codes, len(table))
            assert (surely <= (raw >= cut.surely)).all()
            assert (possibly >= (raw >= cut.surely)).all()


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (MLPClassifier(3, activation="tanh", max_iter=2), "activation tanh"),
        (ensemble.GradientBoostingClassifier(n_estimators=2, init=LogisticRegression()), "init"),
        (ensemble.AdaBoostClassifier(LogisticRegression(), n_estimators=2), "LogisticRegression"),
        (ensemble.BaggingClassifier(n_estimators=2), "BaggingClassifier"),
        (xgboost(booster="gblinear", max_depth=None), "gblinear"),
        (xgboost(multi_strategy="multi_output_tree"), "multi_output_tree"),
        (lightgbm(linear_tree=True), "linear_tree"),
        (lightgbm(objective="multiclassova"), "multiclassova"),
        (lightgbm(pred_early_stop=True), "pred_early_stop"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*`booster=gblinear` is deprecated")
def test_what_cannot_be_read_is_refused_by_name(model, named):
    table = people(classes=3)
    assert named in refusal(fitted(prepared(model), table), table)
