from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

import evenhand as eh
from evenhand.ir.certification import Task
from evenhand.readers.languages.bias import read_bias
from evenhand.verifiers.neighbors.learner import read_recipe
from evenhand.verifiers.neighbors.scales import bound_scales, refitted_scalers
from evenhand.verifiers.neighbors.space import Space
from tests.verifiers.neighbors import oracle


@pytest.mark.parametrize("scaler", oracle.SCALERS, ids=repr)
@pytest.mark.parametrize(("removed", "added"), [(2, 0), (0, 2), (1, 1)])
def test_every_refitted_scale_lies_within_the_bounds(scaler, removed, added):
    values = np.array([-9, -4, -3.5, -2, -1, 0, 0.2, 0.5, 1, 2, 3.5, 6, 15])
    train = pd.DataFrame({"a": values, "y": values > 0})
    bias = read_bias(f"fake({removed}) + miss({added}, -12 <= a <= 20)", train, "y")
    task = Task(make_pipeline(scaler, KNeighborsClassifier(1)), train, train, ("a",), "y", bias)
    recipe = read_recipe(task)
    space = Space(recipe, recipe.steps, train[["a"]])
    scales = bound_scales(task, bias, space, refitted_scalers(task, space))
    assert not scales.unbounded

    def weight(column):
        return np.ptp(clone(scaler).fit(column[:, None]).transform([[0], [1]])) ** 2

    ratios = [
        weight(np.append(np.delete(values, list(gone)), [new] * added)) / weight(values)
        for gone in combinations([0, 1, 5, 7, 8, 11, 12], removed)
        for new in ([-12, 0.7, 20] if added else [0])
    ]
    low, high = scales.weights[:, 0]
    looseness = 6 if isinstance(scaler, RobustScaler) else 2
    assert low <= min(ratios) < looseness * low
    assert high / looseness < max(ratios) <= high


@pytest.fixture
def stripes():
    """Column a decides the label, and b is noise."""
    random = np.random.default_rng(0)
    labels = np.arange(220) % 2
    points = {"a": 6 * labels + random.random(220), "b": 7 * random.random(220)}
    table = pd.DataFrame(points).assign(y=labels)
    return table[:200], table[200:][["a", "b"]]


def certify(stripes, scaler, bias):
    learner = make_pipeline(scaler, KNeighborsClassifier(9))
    return learner, eh.certify(learner, *stripes, label="y", bias=bias).to_dict()


def test_one_outlier_changes_unanimous_votes(stripes):
    learner, report = certify(stripes, StandardScaler(), "miss(1)")
    assert report["certified"] == 0
    assert report["refuted"] >= 0.3
    at, row = next((at, row) for at, row in enumerate(report["rows"]) if "witness" in row)
    changed = oracle.retrain(learner, stripes[0], stripes[1].iloc[[at]], row["witness"])
    assert changed != row["prediction"]
    assert all("without bound" in row["reason"] for row in report["rows"] if "reason" in row)


def test_scales_that_cannot_run_away_are_certified(stripes):
    frozen = FrozenEstimator(StandardScaler().fit(stripes[1]))
    for scaler, bias in [
        (StandardScaler(), "miss(1, 0 <= a <= 8 and 0 <= b <= 8) + fake(2)"),
        (RobustScaler(), "miss(2) + fake(1)"),
        (frozen, "miss(4)"),
    ]:
        assert certify(stripes, scaler, bias)[1]["certified"] == 1


def test_removing_an_outlier_changes_a_unanimous_vote(stripes):
    train = stripes[0].copy()
    train.loc[0, "b"] = 1e4
    train.loc[train.y == 1, "b"] += 50
    test = pd.DataFrame({"a": [2.9], "b": [53.0]})
    row = certify((train, test), StandardScaler(), "fake(1)")[1]["rows"][0]
    assert row["witness"] == {"remove": [0]}
