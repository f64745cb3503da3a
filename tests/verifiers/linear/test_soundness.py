"""No false verdict, and most true ones, against retraining on every allowed change."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import evenhand as eh
from evenhand.ir.bias import Kind
from evenhand.verifiers.common import enumeration
from evenhand.verifiers.linear.cases import split_by_block
from evenhand.verifiers.linear.enclosure import choose_anchors, enclose
from evenhand.verifiers.linear.problem import Changes, PenalizedFit, Pool
from tests.verifiers.biased_tables import FEATURES, retrained, spelled, tables

FLIP, FAKE = ("flip", 1, ""), ("fake", 1, "")
RIDGE, LOGISTIC = RidgeClassifier(), LogisticRegression()


def outcome(learner, terms, **table):
    """Which rows are certified, which are refuted, and which are truly robust."""
    train, test = tables(**table)
    report = eh.certify(learner, train, test, label="y", features=FEATURES, bias=spelled(terms))
    verdicts = report.to_frame()["verdict"].to_numpy()
    predictions = retrained(learner, train, test, terms)
    robust = (predictions == predictions[0]).all(axis=0)
    assert robust[verdicts == "certified"].all()
    assert "miss" in spelled(terms) or not robust[verdicts == "refuted"].any()
    return verdicts == "certified", verdicts == "refuted", robust


@pytest.fixture
def by_bounds_alone(monkeypatch):
    monkeypatch.setattr(enumeration, "MOST_TABLES", 0)


@pytest.mark.parametrize(
    ("learner", "terms", "classes"),
    [
        (RIDGE, [("flip", 2, "")], 2),
        (RIDGE, [("flip", 1, ", y == 1"), ("flip", 1, ", rare == 1")], 2),
        (RidgeClassifier(0.01, fit_intercept=False), [("flip", 2, ", a > 0")], 2),
        (RIDGE, [FLIP], 3),
    ],
)
def test_ridge_is_exact_under_flips(by_bounds_alone, learner, terms, classes):
    certified, refuted, robust = outcome(learner, terms, seed=3, size=15, classes=classes)
    assert robust.any()
    assert (certified | refuted).all()


@pytest.mark.parametrize(
    ("learner", "terms", "noise"),
    [
        (LOGISTIC, [FLIP], 1),
        (LOGISTIC, [FLIP], 0),
        (LOGISTIC, [("flip", 2, ", rare == 1"), ("fake", 1, ", a > 0 and y == 0")], 1),
        (LogisticRegression(solver="newton-cholesky", C=0.3), [FAKE], 0),
        (make_pipeline(StandardScaler(), LOGISTIC), [FAKE], 1),
        (make_pipeline(StandardScaler(), RIDGE), [("fake", 2, ", rare == 1")], 1),
        (make_pipeline(MinMaxScaler(), RIDGE), [FAKE], 0),
        (RIDGE, [("miss", 1, "")], 1),
        (make_pipeline(StandardScaler(), RIDGE), [("miss", 1, ", y == 1")], 0),
    ],
)
def test_the_bounds_are_sound_and_useful(by_bounds_alone, learner, terms, noise):
    certified, refuted, robust = outcome(learner, terms, seed=noise, size=36, noise=noise)
    assert certified.sum() >= 0.75 * robust.sum()
    assert refuted.sum() >= 0.75 * (~robust).sum()


@pytest.mark.parametrize(
    "learner", [LogisticRegression(tol=0.03), RidgeClassifier(solver="sparse_cg", tol=0.2)]
)
def test_a_certificate_covers_a_solver_that_stops_early(by_bounds_alone, learner):
    certified, _, _ = outcome(learner, [FLIP], seed=5, size=40, queries=400)
    assert certified.any()


def test_small_tables_are_decided_even_if_separable_and_barely_penalized():
    learner = LogisticRegression(C=100)
    certified, refuted, robust = outcome(learner, [FLIP], seed=1, size=30, noise=0)
    assert robust.any()
    assert (certified | refuted).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_enclosure_holds_every_table_with_two_flips_and_is_not_slack(seed):
    random, size = np.random.default_rng(seed), 45
    design = np.column_stack([random.normal(size=(size, 2)), np.ones(size)])
    targets = 1.0 * (design[:, 0] + 2 * random.logistic(size=size) > 0)
    fit = PenalizedFit(design, targets, 1 - targets[:, None], np.array([3, 3, 0.0]), True)
    found = enclose(fit, Changes((Pool(Kind.FLIP, 2, np.ones(size, bool)),)), choose_anchors(fit))
    flipped = (np.isin(range(size), pair) for pair in combinations_with_replacement(range(size), 2))
    moves = np.array([replace(fit, targets=np.abs(targets - own)).scores for own in flipped])
    moves -= fit.scores
    for bound, reached in [
        (found.rows.high, moves.max(axis=0)),
        (-found.rows.low, -moves.min(axis=0)),
        (found.upper(design), moves.max(axis=0)),
    ]:
        assert np.all(reached <= bound)
        assert np.median(reached / bound) > 0.8


def test_anchors_and_cases_hold_the_moves_of_the_worst_flips():
    random = np.random.default_rng(0)
    design = np.column_stack([random.normal(size=(600, 3)), np.ones(600)])
    design[:12, 0] = 12
    targets = 1.0 * (design[:, :3].sum(axis=1) + 2 * random.logistic(size=600) > 0)
    fit = PenalizedFit(design, targets, 1 - targets[:, None], np.array([1, 1, 1, 0.0]), True)
    changes = Changes((Pool(Kind.FLIP, 4, np.ones(600, bool)),))
    cases, _ = split_by_block(fit, changes)
    assert [(case.least, case.most) for case in cases] == [(k, k) for k in range(5)]
    effects = design @ np.linalg.inv(fit.hessian(fit.slopes(fit.scores))) @ design.T
    for case in cases[::2]:
        center = case.centered(fit)
        found = enclose(center, case.narrowed(changes), choose_anchors(fit, 40))
        for row, sign in zip(range(0, 600, 20), [1, -1] * 15, strict=True):
            order = np.argsort(-sign * effects[row] * (1 - 2 * targets))
            inside = case.block[order]
            flips = np.r_[order[inside][: case.least], order[~inside][: 4 - case.least]]
            changed = replace(fit, targets=np.abs(targets - np.isin(range(600), flips)))
            moves = changed.scores - center.scores
            assert np.all((found.rows.low <= moves) & (moves <= found.rows.high))


def test_rows_that_the_anchors_do_not_span_are_held_too():
    random, size = np.random.default_rng(0), 80
    design = np.column_stack([random.normal(size=(size, 3)), np.ones(size)])
    targets = 1.0 * (random.random(size) < 0.5)
    fit = PenalizedFit(design, targets, 1 - targets[:, None], np.array([3, 3, 3, 0.0]), True)
    changes = Changes((Pool(Kind.FLIP, 1, np.ones(size, bool)),))
    rows = enclose(fit, changes, choose_anchors(fit, 2)).rows
    for flip in np.eye(size):
        moves = replace(fit, targets=np.abs(targets - flip)).scores - fit.scores
        assert np.all((rows.low <= moves) & (moves <= rows.high))
