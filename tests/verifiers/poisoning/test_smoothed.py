import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, binom, multinomial
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB
from sklearn.neighbors import KNeighborsClassifier

import evenhand as eh
from evenhand.learners.members import Recipe, Votes
from evenhand.learners.training import Plan
from evenhand.verifiers.poisoning.smoothed import leads_clearly, limits
from tests.learners.stand_ins import Recorder, flags

TRAIN, TEST = flags(2000, columns=16), flags(30, columns=16, seed=1)


def certify(bias="poison(0.5%)", train=TRAIN, test=TEST, **settings):
    model = eh.BagFlip(Recorder(), 60, bag_size=11).set_params(**settings)
    return eh.certify(model, train, test, label="y", bias=bias).to_dict()


@pytest.mark.parametrize(
    ("bias", "settings", "threat"),
    [
        ("poison(0.5%)", {}, {}),
        ("poison(3, changes=2) + poison(7)", {}, {"changes": 2}),
        ("poison(10, changes=50)", {}, {"changes": 16}),
        ("poison(10, changes=50)", {"smooth": "both"}, {"changes": 17}),
        ("poison(10, changes=4)", {"smooth": "labels"}, {}),
        ("flip(10)", {"smooth": "both", "classes": [0, 1, 2]}, {"categories": 3}),
        ("flip(10)", {"keep": 1}, {}),
        ("poison(10)", {"categories": {"x1": range(5)}}, {"categories": 5}),
        ("poison(10)", {"bins": [0.5, 2]}, {"categories": 3}),
        ("backdoor(10)", {"estimator": BernoulliNB(), "smooth_input": True}, {"backdoor": True}),
    ],
)
def test_radii_follow_from_the_votes_of_the_fitted_model(bias, settings, threat):
    model = eh.BagFlip(None, 150, bag_size=20).set_params(**settings)
    report = eh.certify(model, TRAIN, TEST, label="y", bias=bias, confidence=0.9).to_dict()
    votes = model.fit(TRAIN.drop(columns="y"), TRAIN.y).votes(TEST.drop(columns="y"))
    second, first = np.sort(votes)[:, -2:].T
    risk = 0.1 / len(TEST) / votes.shape[1]
    top = beta.ppf(risk, first, 150 - first + 1)
    rival = np.minimum(beta.isf(risk, second + 1, 150 - second), 1 - top)
    radii = eh.poisoning_radius(top, rival, rows=2000, bag_size=20, keep=model.keep, **threat)
    rarest = (
        math.inf if model.smooth == "features" or model.classes else min(TRAIN.y.value_counts())
    )
    rows = pd.DataFrame(report["rows"])
    assert rows.radius.tolist() == np.minimum(radii, rarest - 1).tolist()
    assert rows.prediction.tolist() == votes.argmax(axis=1).tolist()
    assert rows.verdict.tolist() == np.where(radii >= 10, "certified", "unknown").tolist()
    assert radii.max() >= 10
    assert report["details"]["changes"] == threat.get("changes", 1)
    assert (report["basis"], report["confidence"]) == (["proof", "statistics"], 0.9)


@pytest.mark.parametrize(
    "chances", [(0.5, 0.5), (0.8, 0.2), (0.34, 0.33, 0.33), (0.6, 0.2, 0.2), (0.45, 0.45, 0.1)]
)
@pytest.mark.parametrize("risk", [0.3, 0.02])
def test_the_limits_are_rarely_wrong(chances, risk):
    counts = np.array([c for c in product(range(41), repeat=len(chances)) if sum(c) == 40])
    order = np.argsort(-counts, kind="stable")
    top, rival = limits(*np.take_along_axis(counts, order, 1).T[:2], 40, risk / len(chances))
    true = np.array(chances)[order]
    wrong = (top > rival) & ((top > true[:, 0]) | (rival < true[:, 1:].max(axis=1)))
    assert 0 < multinomial.pmf(counts[wrong], 40, chances).sum() <= risk


def test_a_class_that_is_not_the_likeliest_rarely_leads_clearly():
    own = np.arange(41)
    passes = leads_clearly(own, 40 - own, 0.1)
    assert 0.02 < multinomial.pmf(np.c_[own, 40 - own][passes], 40, [0.5, 0.5]).sum() <= 0.05


def test_among_three_classes_the_winner_must_pass_the_sign_test_too(monkeypatch):
    top = np.arange(110, 140)
    votes = Votes(np.column_stack([top, 200 - top, 0 * top]), 200)
    monkeypatch.setattr(Plan, "train_and_vote", lambda *_: votes)
    report = certify("poison(0)", n_estimators=200, classes=[0, 1, 2])
    chance_of_the_lead, risk = binom.sf(top - 1, 200, 0.5), 0.05 / 30 / 3
    assert ((risk / 2 < chance_of_the_lead) & (chance_of_the_lead < risk)).any()
    passed = [row["verdict"] == "certified" for row in report["rows"]]
    assert passed == (chance_of_the_lead <= risk / 2).tolist()


def test_the_best_attack_on_a_majority_learner_needs_more_rows_than_the_radius():
    train = pd.DataFrame({"x": 0, "y": [0] * 30 + [1] * 170})
    model = eh.BagFlip(Recorder(), 3000, bag_size=1, keep=0.8, smooth="labels", classes=[0, 1])
    report = eh.certify(model, train, train[:1], label="y", bias="flip(1)", confidence=0.9999)
    radius = report.rows[0].radius
    # With 70 flips the classes are level.
    assert 55 < radius < 70
    for flips, prediction in [(radius - 1, 1), (85, 0)]:
        attacked = train.y.mask(train.index < 30 + flips, 0)
        assert model.fit(train[["x"]], attacked).predict(train[["x"]][:1]) == prediction


def test_a_split_vote_abstains():
    report = certify()
    assert {row["radius"] for row in report["rows"]} == {-1}
    assert report["rows"][0]["reason"].startswith("Abstained")
    assert (report["unknown"], report["details"]["abstained"]) == (1, 30)


def test_a_budget_beyond_reach_says_so():
    report = certify("poison(50%)")
    best = report["details"]["largest_possible_radius"]
    assert f"unanimous vote would certify at most {best} " in report["rows"][0]["reason"]


def test_backdoor_turns_on_noise_for_the_test_rows():
    settings = {"estimator": None, "keep": 0.6}
    report = certify("backdoor(1)", **settings)
    explicit = certify("backdoor(1)", smooth_input=True, **settings)
    assert report == explicit
    assert "smooth_input=True" in report["method"]


@pytest.mark.parametrize(
    ("bias", "train", "test", "categories"),
    [
        ("poison(1)", TRAIN.assign(x0=TRAIN.x0 * 2), TEST, None),
        ("poison(1)", TRAIN.assign(x0="word"), TEST.assign(x0="word"), None),
        ("poison(1)", TRAIN, TEST.assign(x0=2), 2),
        ("backdoor(1)", TRAIN, TEST.assign(x0=2), None),
    ],
)
def test_only_columns_of_0_and_1_count_as_two_categories(bias, train, test, categories):
    assert certify(bias, train, test, n_estimators=2)["details"]["categories"] == categories


def test_a_class_that_could_vanish_limits_the_radius():
    train = TRAIN.assign(y=(TRAIN.index < 3).astype(int))
    row = certify("flip(3)", train, smooth="labels")["rows"][0]
    assert (row["radius"], row["verdict"]) == (2, "unknown")
    assert "rarest class has 3 rows" in row["reason"]
    assert certify("flip(3)", train, smooth="labels", classes=[0, 1])["certified"] == 1


def test_late_votes_count_for_the_rival(monkeypatch):
    train = TRAIN.assign(y=np.resize([0] * 98 + [1, 2], 2000))
    fitted = []
    real = Recipe.train
    monkeypatch.setattr(Recipe, "train", lambda *given: fitted.append(1) or real(*given))
    monkeypatch.setattr(
        "evenhand.support.clock.Deadline.passed", property(lambda _: len(fitted) >= 29)
    )
    report = certify(train=train)
    assert (report["details"]["models_voted"], report["certified"]) == (29, 0)
    assert "31 of the models still to vote" in report["rows"][0]["reason"]
    assert report["rows"][0]["prediction"] == 0


def test_no_time_at_all():
    report = eh.certify(eh.BagFlip(), TRAIN, TEST, label="y", bias="poison(0)", time_limit=0)
    assert {(row.prediction, row.verdict, row.radius) for row in report.rows} == {
        (None, "unknown", -1)
    }


def test_groups_and_curve():
    model = eh.BagFlip(LogisticRegression(), 40, bag_size=20)
    report = eh.certify(model, TRAIN, TEST, label="y", bias="poison(0.5%)", protected=["x0"])
    at_budget = report.curve([10]).iloc[0]
    groups = report.to_dict()["groups"]
    assert [at_budget["x0 = 0"], at_budget["x0 = 1"]] == [group["certified"] for group in groups]
    assert 0.5 < at_budget["accuracy"] <= at_budget["certified"]


@pytest.mark.parametrize(
    ("bias", "settings", "message"),
    [
        ("flip(1)", {}, "smooth='labels' or 'both'"),
        ("poison(1) + miss(1)", {}, "not miss.*PartitionEnsemble"),
        ("fake(1)", {"keep": 1}, "not fake"),
        ("backdoor(1)", {"smooth": "labels"}, "smooth='labels'"),
        ("backdoor(1)", {"keep": 1}, "keep=1"),
        ("backdoor(1)", {"smooth_input": False}, "smooth_input=False"),
        ("poison(1)", {"keep": "most"}, "keep"),
        ("poison(1)", {"estimator": KNeighborsClassifier(50)}, "BagFlip fails .* n_neighbors"),
    ],
)
def test_refusals(bias, settings, message):
    with pytest.raises(eh.InputError, match=message):
        certify(bias, **settings)
