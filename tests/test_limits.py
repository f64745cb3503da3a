"""Large inputs keep to their time and memory. Work is counted here, and never timed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier

import evenhand as eh
from evenhand.ir.events import PBConstraint
from evenhand.ir.models import Model
from evenhand.ir.schema import Column
from evenhand.readers import subjects
from evenhand.readers.digests import object_digest
from evenhand.readers.models import probes
from evenhand.readers.populations import structure
from evenhand.support import clock
from evenhand.verifiers.neighbors import certifier

RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame(RNG.integers(9, size=(300, 60))).add_prefix("x")
GOOD = PEOPLE.x0 + PEOPLE.x1 + RNG.integers(4, size=300) > 9
COLUMNS = {name: Column.of(cells) for name, cells in PEOPLE.items()}
CODES = {name: column.codes for name, column in COLUMNS.items()}


def margin(seed, names):
    low = {
        name: np.random.default_rng([seed, at]).integers(-9, 9, 9) for at, name in enumerate(names)
    }
    return PBConstraint(low, {name: own + 1 for name, own in low.items()}, -20)


def test_a_wide_table_gets_a_selection_of_the_same_probes(monkeypatch):
    given = Model(margins=(margin(0, CODES),)), CODES, dict.fromkeys(CODES, 9), len(PEOPLE)
    every = pd.DataFrame(probes.probes(*given))
    monkeypatch.setattr(probes, "_CELLS_PROBED", 1100 * len(CODES))
    some = pd.DataFrame(probes.probes(*given))
    assert len(every) > len(some) == 1100
    assert np.array_equal(some, every.iloc[probes.spread(len(every), 1100)])


@pytest.mark.parametrize("inverted", [False, True])
def test_the_influences_on_margins_are_those_of_whole_sums(inverted):
    model = Model(margins=(margin(0, CODES), margin(1, ["x0", "x1"])), inverted=inverted)
    whole = [model.favors(CODES | {n: np.roll(own, 1)}, len(own))[0] for n, own in CODES.items()]
    assert 0 < np.mean(whole) < 1
    assert np.array_equal(list(structure._shuffled_sums(model, CODES, len(PEOPLE))), whole)


def test_a_digest_does_not_follow_the_global_generator():
    model = GradientBoostingClassifier(n_estimators=2).fit(PEOPLE, GOOD)
    before = object_digest(model)
    other = GradientBoostingClassifier(n_estimators=2).fit(PEOPLE, ~GOOD)
    assert None is not before == object_digest(model) != object_digest(other)


@pytest.fixture(scope="module")
def booster():
    model = GradientBoostingClassifier(n_estimators=3, random_state=0)
    return model.fit(PEOPLE.iloc[:, :4], GOOD)


def observed(report):
    return [group["observed"] for group in report.to_dict()["groups"]]


def exhausted(*_):
    raise MemoryError


@pytest.mark.parametrize("lacking", ["time", "memory"])
def test_a_model_that_cannot_be_read_in_full_is_judged_on_the_rows(booster, monkeypatch, lacking):
    asked = {"protected": "x2", "favorable": True}
    whole = eh.verify(booster, PEOPLE, **asked)
    monkeypatch.setattr(clock, "_GRACE_SECONDS", 0)
    if lacking == "memory":
        monkeypatch.setattr(subjects, "compile_model", exhausted)
    report = eh.verify(booster, PEOPLE, time_limit=0, **asked)
    assert report.circumstances.why_not_compiled == f"{lacking} ran out while it was read"
    assert report.verdict == whole.verdict
    assert observed(report) == observed(whole)
    assert eh.check_encoding(booster, PEOPLE, favorable=True, time_limit=0).verdict == "unknown"
    assert eh.compare(booster, booster, PEOPLE, favorable=True, time_limit=0).verdict == "unknown"


def test_learning_a_network_stops_at_the_deadline(monkeypatch):
    monkeypatch.setattr(clock, "_GRACE_SECONDS", 0)
    given = PEOPLE.to_numpy(np.uint8).T[:5], [9] * 5, [1.0] * 5
    with clock.reading_until(clock.Deadline(0)), pytest.raises(clock.OutOfTime):
        list(structure.find_parents(*given))
    assert len(list(structure.find_parents(*given))) == 5


def test_neighbors_predict_in_batches_until_the_deadline(monkeypatch):
    monkeypatch.setattr(clock, "_GRACE_SECONDS", 0)
    monkeypatch.setattr(certifier, "_DISTANCES_AT_ONCE", 3 * len(PEOPLE))
    table, learner = PEOPLE.assign(good=GOOD), KNeighborsClassifier()

    def predictions(time_limit):
        asked = {"label": "good", "bias": "flip(1)", "refute": False, "time_limit": time_limit}
        return [
            row.prediction for row in eh.certify(learner, table, table[:8], **asked).result.rows
        ]

    assert predictions(10**6) == learner.fit(PEOPLE, GOOD).predict(PEOPLE[:8]).tolist()
    assert predictions(0) == [None] * 8
