"""Verdicts, witnesses and shares against the model's own predict on every input."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import evenhand as eh
from evenhand.encoders import models
from evenhand.readers.models import ranges
from evenhand.verifiers.individuals import shares, trials

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SMALL = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
KINDS = {
    "tree": lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(**SMALL),
    "extra": lambda: ensemble.ExtraTreesClassifier(**SMALL),
    "boosting": lambda: ensemble.GradientBoostingClassifier(**SMALL, learning_rate=0.5),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=4, learning_rate=0.5, max_depth=3, min_samples_leaf=3
    ),
    "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=8, random_state=0),
    "xgboost": lambda: XGBClassifier(**SMALL, min_child_weight=0, n_jobs=1),
    "lightgbm": lambda: LGBMClassifier(
        **SMALL, learning_rate=0.5, min_child_samples=3, verbose=-1, n_jobs=1
    ),
    "linear": lambda: LogisticRegression(),
    "network": lambda: MLPClassifier((4, 3), solver="lbfgs", max_iter=30, random_state=1),
}
SMOOTH, WITH_GAPS = ("linear", "network"), ("tree", "histogram", "xgboost", "lightgbm")
COLUMNS = ["u", "s", "v"]
SEEDS = 12


def case(kind, seed, unit=1, weights=(0.3, 2)):
    """A model of many rows, and a table of four whose ranges hold values that it never shows."""
    random = np.random.default_rng(seed)
    train = pd.DataFrame(random.integers(0, [20, 3, 20], (120, 3)), columns=COLUMNS)
    score = train.u + train.v + random.choice(weights) * (train.s - 1) + random.normal(0, 3, 120)
    labels = np.digitize(score, [14, 25] if seed % 4 == 3 else [20])
    low = random.integers(0, 14, 2)
    high = low + random.integers(1, 7, 2)
    table = pd.DataFrame(random.integers([low[0], 0, low[1]], [high[0], 3, high[1]], (4, 3)))
    table.iloc[:2] = [[low[0], 0, high[1]], [high[0], 2, low[1]]]
    table.columns = COLUMNS
    for each in (train, table):
        each["u"] = (each.u - 5) * unit + unit % 1 / 2
    if kind in WITH_GAPS and seed % 5 < 2:
        train["v"], table["v"] = train.v.mask(train.index < 20), table.v.mask(table.index == 3)
    tolerance = [{}, {}, {"u": 2 * unit}, {"u": unit, "v": 1}][random.integers(4)]
    return KINDS[kind]().fit(train, labels), table, tolerance


def has_split_twins(model, table, tolerance, step):
    values = [
        np.arange(table[name].min(), table[name].max() + 1e-9, step if name == "u" else 1)
        for name in COLUMNS
    ]
    if table.v.isna().any():
        values[2] = np.r_[values[2], np.nan]
    inputs = pd.DataFrame(product(*values), columns=COLUMNS)
    decisions = model.predict(inputs)
    u, v = inputs.u.to_numpy(), inputs.v.fillna(-99).to_numpy()
    twins = (abs(u - u[:, None]) <= tolerance.get("u", 0)) & (
        abs(v - v[:, None]) <= tolerance.get("v", 0)
    )
    split = twins & (decisions != decisions[:, None])
    is_row = [(inputs.fillna(-99) == row).all(axis=1) for _, row in table.fillna(-99).iterrows()]
    return split.any(), split[np.any(is_row, axis=0)].any()


def check_witness(report, model, table, tolerance):
    pair = pd.DataFrame(report["witness"], dtype=float)
    assert list(model.predict(pair)) == report["decisions"]
    assert len(set(report["decisions"])) == 2
    assert not ((pair < table.min()) | (pair > table.max())).any(axis=None)
    for name in "uv":
        assert np.ptp(pair[name].fillna(-99)) <= tolerance.get(name, 0)
        assert (table[name] % 1).any() or not (pair[name] % 1).any()


@pytest.mark.parametrize("kind", KINDS)
def test_the_search_alone_matches_brute_force(kind, monkeypatch):
    monkeypatch.setattr(ranges, "_FIRST_CELLS", 2)
    monkeypatch.setattr(ranges, "_POINTS_IN_A_ROUND", 512)
    monkeypatch.setattr(trials, "among", lambda *_: None)
    monkeypatch.setattr(trials, "near", lambda *_: None)
    monkeypatch.setattr(shares, "_MOST_PREDICTIONS", 0)
    verdicts = set()
    for seed in range(SEEDS):
        # Whole numbers that are listed, whole numbers in cells, and real numbers.
        unit, listed = [(1, 4096), (3, 0), (0.5, 0)][seed % 3]
        monkeypatch.setattr(ranges, "_ALWAYS_LISTED", listed)
        model, table, tolerance = case(kind, seed, unit)
        options = {"protected": ["s"], "tolerance": tolerance, "shares": False}
        report = eh.verify_individual(model, table, **options).to_dict()
        exists, at_a_row = has_split_twins(model, table, tolerance, 1 if unit >= 1 else unit / 4)
        verdicts.add(report["verdict"])
        if report["verdict"] == "refuted":
            check_witness(report, model, table, tolerance)
            assert not at_a_row or kind in SMOOTH or not report["nearest_row"]["changed"], seed
        else:
            assert (report["verdict"], exists) == ("certified", False), seed
    assert verdicts == {"certified", "refuted"}


@pytest.mark.parametrize("kind", [*KINDS, "large tree", "rules"])
def test_shares_match_brute_force(kind, monkeypatch):
    if kind == "large tree":
        monkeypatch.setattr(models, "_MOST_NODES", 0)
        monkeypatch.setattr(models, "_NODES_OF_A_CLAUSE", 0)
        kind = "tree"
    depending = 0
    for seed in (2, 3):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.integers([6, 0, 6], [14, 3, 14], (24, 3)), columns=COLUMNS)
        model = eh.Rules("u > 9 and s == 1 or v > 10 and s > 0 or u > 12")
        if kind != "rules":
            model = case(kind, seed, weights=[6])[0]
            table["u"] -= 5

        def depends(rows, model=model):
            decisions = np.array([model.predict(rows.assign(s=value)) for value in range(3)])
            return (decisions != decisions[0]).any(axis=0)

        report = eh.verify_individual(model, table, protected="s", population="independent")
        report, overall = report.to_dict(), 0
        for entry, (_, rows) in zip(report["groups"], table.groupby("s"), strict=True):
            share = depends(pd.DataFrame(product(rows.u, [0], rows.v), columns=COLUMNS)).mean()
            lower, upper = entry["verified"]
            assert upper - 0.01 <= lower - 1e-9 <= share <= upper + 1e-9
            assert entry["depending"] == depends(rows).sum()
            overall += share * len(rows) / len(table)
        lower, upper = report["share"]["verified"]
        assert lower - 1e-9 <= overall <= upper + 1e-9
        depending += report["share"]["depending"]
    assert depending
