from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import evenhand as eh
from evenhand.ir.bias import Bias
from evenhand.ir.certification import Task
from evenhand.ir.schema import Column
from evenhand.readers.languages.bias import read_bias
from evenhand.verifiers.neighbors.cv_scores import BEST, WORST
from evenhand.verifiers.neighbors.folds import _smallest
from evenhand.verifiers.neighbors.inputs import Inputs
from evenhand.verifiers.neighbors.joint import JointSearch
from evenhand.verifiers.neighbors.learner import read_recipe
from evenhand.verifiers.neighbors.regions import VoteBound
from evenhand.verifiers.neighbors.row_certifier import RowCertifier
from evenhand.verifiers.neighbors.selection import NO_FLIPS, Selection
from evenhand.verifiers.neighbors.space import Space
from tests.verifiers.neighbors import oracle

KS = [9, 2, 5]


def table(rows, levels, classes, seed=0):
    random = np.random.default_rng(seed)
    points = random.integers(0, levels, (rows, 2)) * [1.0, 7.0]
    signal = points[:, 0] / levels + random.normal(0, 0.25, rows)
    labels = signal.argsort().argsort() * classes // rows
    return pd.DataFrame(points, columns=["a", "b"]).assign(y=labels)


def search(*steps, ks=KS, algorithm="auto", p=2, **options):
    model = make_pipeline(*steps, KNeighborsClassifier(algorithm=algorithm, p=p))
    return GridSearchCV(model, {"kneighborsclassifier__n_neighbors": ks}, **options)


def selection_of(learner, train):
    task = Task(learner, train, train, ("a", "b"), "y", Bias())
    return Selection(task, read_recipe(task), Column.of(train["y"]))


@pytest.mark.parametrize(
    ("learner", "levels"),
    [
        (search(cv=KFold(9)), 2),
        (search(cv=3, algorithm="brute", p=1), 6),
        (search(StandardScaler(), cv=3, scoring="balanced_accuracy"), 30),
        (search(OneHotEncoder(), cv=ShuffleSplit(2, test_size=0.3, random_state=0)), 5),
        (search(cv=[(np.arange(150).repeat(2), np.arange(100, 200))]), 9),
        (make_pipeline(StandardScaler(), search(cv=KFold(2))), 30),
    ],
)
def test_scores_are_those_of_scikit_learn_to_the_last_bit(learner, levels):
    train = table(200, levels, 3)
    selection, flips = selection_of(learner, train), frozenset({(3, 0), (50, 1), (120, 2)})
    fitted = clone(learner).fit(train[["a", "b"]], selection.relabelled(flips))
    real = fitted if isinstance(fitted, GridSearchCV) else fitted[-1]
    expected = real.cv_results_["mean_test_score"][np.argsort(KS)]
    assert selection.cv_scores(flips, settled=True).scores.tolist() == [expected.tolist()] * 2
    worst, best = selection.cv_scores(flips).scores
    assert (worst <= expected).all()
    assert (expected <= best).all()
    assert selection.winner(flips) == KS[real.best_index_]


@pytest.mark.parametrize("ks", [[1, 3], [3, 1]])
def test_the_first_of_equal_scores_wins(ks):
    train = pd.DataFrame({"a": [0, 50, 1, 51, 3, 53, 7, 57], "b": 0, "y": [0, 1] * 4})
    assert selection_of(search(ks=ks, cv=LeaveOneOut()), train).winner(NO_FLIPS) == ks[0]


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy"])
@pytest.mark.parametrize("cv", [KFold(7), ShuffleSplit(3, test_size=9, random_state=0)])
@pytest.mark.parametrize(("levels", "classes"), [(6, 3), (999, 6)], ids=["tied", "untied"])
def test_the_effect_of_each_single_flip_is_exact(scoring, cv, levels, classes):
    selection = selection_of(search(cv=cv, scoring=scoring), table(30, levels, classes))
    predicted = selection.cv_scores(NO_FLIPS).after_one_flip
    for row, label in np.ndindex(30, classes):
        recounted = selection.cv_scores(frozenset({(row, label)})).scores
        np.testing.assert_allclose(predicted[:, :, row, label], recounted, atol=1e-12)


@pytest.mark.parametrize(
    ("scoring", "classes", "levels"),
    [("accuracy", 2, 99), ("accuracy", 3, 7), ("balanced_accuracy", 2, 99)],
)
def test_no_two_flips_gain_more_than_their_charges(scoring, classes, levels):
    train = table(32, levels, classes, seed=1)
    selection = selection_of(search(ks=[1, 3, 6], cv=KFold(2), scoring=scoring), train)
    assert_charges_cover_two_flips(selection, 32)


@pytest.mark.parametrize("levels", [3, 99])
def test_the_charges_for_one_vote_among_many_classes_suffice(levels):
    """With one held-out row, the charges for other votes cannot make up for a missing one."""
    for seed in range(16):
        train = table(9, levels, 4, seed).assign(y=np.random.default_rng(seed).integers(4, size=9))
        learner = search(ks=[2, 5, 7], cv=[(np.arange(8), np.array([8]))])
        assert_charges_cover_two_flips(selection_of(learner, train), 8)


def assert_charges_cover_two_flips(selection, size):
    reaches = [selection.cv_scores(NO_FLIPS).reach(level, 2) for level in range(3)]
    pairs = np.ndindex(size, len(selection.classes))
    for flips in combinations([(row, y) for row, y in pairs if y != selection.labels[row]], 2):
        if (rows := [row for row, _ in flips])[0] != rows[1]:
            scores = selection.cv_scores(frozenset(flips)).scores
            for level, (lead, charges) in enumerate(reaches):
                real = scores[BEST, level] - np.delete(scores[WORST], level)
                assert (real <= lead + charges[:, rows].sum(axis=1) + 1e-12).all()


def test_the_quick_selection_of_nearest_rows_is_exact():
    keys = np.random.default_rng(0).random((4, 6000))
    keys[1] = keys[1].round()  # The sample's limit keeps too many,
    keys[2, ::16] -= 1  # and here too few.
    values, positions = _smallest(keys, 40)
    assert (values == np.sort(keys)[:, :40]).all()
    assert (np.take_along_axis(keys, positions, axis=1) == values).all()
    assert all(len(set(row)) == 40 for row in positions)


def test_a_k_that_cannot_win_is_ruled_out():
    """One flip turns any vote with K = 1, so these certificates need the cross-validation."""
    train = table(600, 10**6, 2)
    test = pd.DataFrame({"a": [1e4, 99e4], "b": 3e6})
    learner = search(StandardScaler(), ks=[1, 41], cv=KFold(5))
    assert eh.certify(learner, train, test, label="y", bias="flip(3)").to_dict()["certified"] == 1


def test_flips_are_steered_so_that_another_k_wins():
    train, test = table(300, 10**6, 2), table(40, 10**6, 2, seed=1)[["a", "b"]]
    learner = search(StandardScaler(), ks=[11, 41], cv=KFold(3))
    report = eh.certify(learner, train, test, label="y", bias="flip(6)").to_dict()
    assert report["details"]["n_neighbors"] == 41
    fixed = make_pipeline(StandardScaler(), KNeighborsClassifier(41))
    safe = eh.certify(fixed, train, test, label="y", bias="flip(6)").rows
    steered = [
        (at, row)
        for at, row in enumerate(report["rows"])
        if row["verdict"] == "refuted" and safe[at].verdict == "certified"
    ]
    assert len(steered) >= 5
    for at, row in steered[:3]:
        assert oracle.retrain(learner, train, test.iloc[[at]], row["witness"]) != row["prediction"]


def test_ties_too_many_to_list_may_seat_any_class():
    train = pd.DataFrame({"a": 0, "b": 0, "y": np.arange(800) % 400 == 333})
    worst, _ = selection_of(search(ks=[1, 3], cv=KFold(2)), train).cv_scores(NO_FLIPS).scores
    assert worst[0] == 0


def test_charges_cover_the_weight_that_a_flip_shifts_within_a_class():
    """Only K = 1 finds the small class. One of its rows is missed, and the flip takes that out."""
    half = pd.DataFrame({"a": [*range(20), 100, 200, 300, -1000], "b": 0, "y": [0] * 20 + [1] * 4})
    train = pd.concat([half, half[:-1].assign(b=0.1)], ignore_index=True)
    folds = [(np.arange(24, 47), np.arange(24))]
    selection = selection_of(search(ks=[1, 15], cv=folds, scoring="balanced_accuracy"), train)
    scores = selection.cv_scores(frozenset({(23, 0)})).scores[BEST]
    assert scores[0] - scores[1] == 0.5
    lead, _ = selection.cv_scores(NO_FLIPS).reach(0, 1)
    assert lead >= 0.5  # The three rows that it finds are weighed as a class of three.


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy"])
def test_the_joint_search_skips_no_set_of_flips_that_does_both(scoring):
    train, test = table(20, 10**6, 2, seed=4), pd.DataFrame({"a": [3e5], "b": 3e6})
    learner = search(ks=[3, 9], cv=KFold(2), scoring=scoring)
    task = Task(learner, train, test, ("a", "b"), "y", read_bias("flip(3)", train, "y"))
    selection = selection_of(learner, train)
    inputs = Inputs(task, Space(selection.recipe, [], train[["a", "b"]]))
    certifier = RowCertifier(inputs, selection.classes, selection, task.bias, refute=False)
    region = certifier.regions.region(next(inputs.variants([0]))[0], 0)
    nearest = np.argsort(((train[["a", "b"]] - test.iloc[0]) ** 2).sum(axis=1).to_numpy())
    moves = list(enumerate(1 - selection.labels))
    sets = [frozenset(flips) for size in range(4) for flips in combinations(moves, size)]
    for level, k in enumerate(selection.ks):
        prediction = np.bincount(selection.labels[nearest[:k]]).argmax()
        expected = {
            flips
            for flips in sets
            if np.bincount(selection.relabelled(flips)[nearest[:k]]).argmax() != prediction
            and selection.possible(flips)[level]
        }
        vote_bound = VoteBound(certifier.adversary, selection.labels, prediction)
        assert expected
        assert set(JointSearch(task, selection, vote_bound, [region], k).threats()) == expected


def test_the_first_pass_of_a_search_stops_at_the_time_limit(monkeypatch):
    blocks = []
    monkeypatch.setattr("evenhand.verifiers.neighbors.folds._CELLS_AT_ONCE", 1)
    monkeypatch.setattr(
        "evenhand.verifiers.neighbors.folds._smallest",
        lambda *given: blocks.append(1) or _smallest(*given),
    )
    monkeypatch.setattr(
        "evenhand.support.clock.Deadline.passed", property(lambda _: len(blocks) >= 2)
    )
    train = table(200, 30, 2)
    report = eh.certify(search(cv=KFold(2)), train, train[:3], label="y", bias="flip(1)", require=1)
    assert (len(blocks), report.verdict) == (2, "unknown")
    assert {(row.prediction, "time limit" in row.reason) for row in report.rows} == {(None, True)}
    assert "time limit" in report.summary.text
