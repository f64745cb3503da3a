from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import evenhand as eh
from evenhand.verifiers.poisoning.ensemble import VoteCounts
from evenhand.verifiers.poisoning.partitioned import _parts_to_spare
from tests.learners.stand_ins import Chaotic, Recorder, flags

TEST = pd.DataFrame({"x": np.zeros(300)})


def neighbors(train, kind):
    """Every table that is one change away, with added rows drawn from a small grid."""
    grid = [pd.DataFrame({"x": [x], "y": [y]}) for x, y in product([0, 1, 0.5], [-1, 0, 1])]
    if kind == "miss":
        return [pd.concat([train, row]) for row in grid]
    rows = train.drop_duplicates().index
    if kind == "fake":
        return [train.drop(index=row) for row in rows]
    if kind == "flip":
        return [train.assign(y=train.y.where(train.index != row, 1 - train.y)) for row in rows]
    return [pd.concat([train.drop(index=row), grid[new]]) for row in rows[:6] for new in (4, 8)]


@pytest.mark.parametrize("kind", ["miss", "fake", "flip", "poison"])
@pytest.mark.parametrize("distinct", [1, 2, 12])
def test_certified_rows_survive_retraining(kind, distinct):
    random = np.random.default_rng(distinct)
    train = pd.DataFrame({"x": np.arange(36) % distinct, "y": random.integers(2, size=36)})
    model = eh.PartitionEnsemble(Chaotic(), 7)
    rows = eh.certify(model, train, TEST, label="y", bias=f"{kind}(1)").to_frame()
    assert (model.fit(train[["x"]], train.y).predict(TEST) == rows.prediction).all()
    changed = np.zeros(len(TEST), dtype=bool)
    for table in neighbors(train, kind):
        changed |= model.fit(table[["x"]], table.y).predict(TEST) != rows.prediction
    certified = rows.verdict == "certified"
    assert certified.any()
    assert changed.any()
    assert not (changed & certified).any()


@pytest.mark.parametrize("late", [0, 1, 2])
def test_the_spare_parts_equal_a_brute_force(late):
    """Class 0 has no training rows, so it starts without votes and wins ties."""
    counts = np.array([c for c in product(range(7), repeat=3) if 0 < sum(c) <= 7])
    expected = []
    for votes in np.pad(counts, [(0, 0), (1, 0)]):
        unit, winner = np.eye(4, dtype=int), votes.argmax()
        falls = [
            moved
            for moved in range(8)
            for rival in range(4)
            if (votes + (moved + late) * unit[rival] - moved * unit[winner]).argmax() != winner
        ]
        expected.append(min(falls) - 1)
    assert _parts_to_spare(VoteCounts(np.arange(3), counts, late)).clip(-1).tolist() == expected


@pytest.mark.parametrize(
    ("bias", "copies", "radius"),
    [
        ("flip(10)", 1, 10),
        ("miss(5) + fake(5)", 400, 10),
        ("poison(5)", 1, 5),
        ("flip(8)", 6, 8),
        ("flip(5)", 400, 5),
        ("flip(5) + poison(5)", 1, 7),
    ],
)
def test_the_radius_of_a_unanimous_vote(bias, copies, radius):
    train = pd.DataFrame({"x": np.maximum(np.arange(400), copies - 1), "y": "same"})
    report = eh.certify(eh.PartitionEnsemble(Recorder(), 21), train, TEST, label="y", bias=bias)
    assert report.rows[0].radius == report.result.details["largest_possible_radius"] == radius
    assert (report.rows[0].verdict == "certified") == (radius >= report.task.bias.count())


def test_an_unsupported_learner_is_pointed_here_and_then_certified():
    train, test = flags(600), flags(20, seed=1)
    with pytest.raises(eh.InputError, match="PartitionEnsemble"):
        eh.certify(SVC(), train, test, label="y", bias="flip(1)")
    model = eh.PartitionEnsemble(SVC(), 15)
    report = eh.certify(model, train, test, label="y", bias="flip(1, x0 == 1) + miss(2)").to_dict()
    assert report["certified"] > 0.8
    assert (report["basis"], report["confidence"]) == (["proof"], None)
    assert "conditions in the bias are not used" in report["assumptions"][-1]
    with pytest.raises(eh.InputError, match="backdoor"):
        eh.certify(model, train, test, label="y", bias="backdoor(1)")
