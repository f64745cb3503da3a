"""Ranges, verdicts and witnesses under a shift, against trying every shift of a small table."""

import warnings
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import evenhand as eh
from evenhand.verifiers.groups.shift import verify

INPUTS = ["n", "x", "color"]
LEARNERS = {
    "tree": DecisionTreeClassifier(max_depth=5, random_state=0),
    "linear": LogisticRegression(),
    "forest": RandomForestClassifier(5, max_depth=3, random_state=0),
    "lightgbm": LGBMClassifier(n_estimators=8, min_child_samples=3, n_jobs=1, verbose=-1),
    "xgboost": XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1),
    "network": MLPClassifier((5,), solver="lbfgs", max_iter=30, random_state=0),
    "three classes": LogisticRegression(),
    "black box": KNeighborsClassifier(3),
    "pca": make_pipeline(PCA(3), LogisticRegression()),
    "products": make_pipeline(PolynomialFeatures(), LogisticRegression()),
    "ratio": make_pipeline(
        FunctionTransformer(lambda own: np.c_[own, own[:, 0] / np.clip(own[:, 1], 0.5, 3)]),
        RandomForestClassifier(3, max_depth=4, random_state=0),
    ),
    "averaged": CalibratedClassifierCV(LogisticRegression(), cv=2),
}
EXACT = {"tree", "linear", "forest", "lightgbm", "xgboost"}
REQUIREMENTS = {
    "disparate_impact": ("min_ratio", [0]),
    "statistical_parity": ("max_difference", [0]),
    "equalized_odds": ("max_odds_difference", [1, 2]),
    "opportunity_ratio": ("min_opportunity_ratio", [1]),
    "predictive_parity": ("max_predictive_difference", [3]),
}


@dataclass
class Case:
    """`drifts` and `moves` list the choices, which `apply(table, drift, move)` makes."""

    apply: object = lambda table, drift, move: table
    drifts: list = field(default_factory=lambda: [0])
    moves: list = field(default_factory=lambda: [0])
    own: float = 1
    by_color: float = 1


def steps(low, high, count=41):
    return list(np.linspace(low, high, count))


CASES = {
    "drift(n, -2, 3)": Case(lambda t, d, m: t.assign(n=t.n + d), range(-2, 4)),
    "drift(x, -40%, -10%)": Case(lambda t, d, m: t.assign(x=t.x * d), steps(0.6, 0.9, 301)),
    "drift(n, -1, 1, where=x > 3) + drift(n, 0, 2, where=color == 'red')": Case(
        lambda t, d, m: t.assign(n=t.n + d[0] * (t.x > 3) + d[1] * (t.color == "red")),
        list(product(range(-1, 2), range(3))),
    ),
    "move(n, -1, 1) + move(x, -0.5, 0.25)": Case(
        lambda t, d, m: t.assign(n=t.n + m[0], x=t.x + m[1]),
        moves=list(product(range(-1, 2), steps(-0.5, 0.25))),
    ),
    "move(color, where=n > 2)": Case(
        lambda t, d, m: t.assign(color=t.color.where(t.n <= 2, m)), moves=["red", "blue"]
    ),
    "drift(n, 0, 2) + move(n, -10%, 10%) + reweight(1.2)": Case(
        lambda t, d, m: t.assign(n=(t.n + d) * m), range(3), steps(0.9, 1.1), own=1.2
    ),
    "reweight(2, color) + drift(n, -1, 0)": Case(
        lambda t, d, m: t.assign(n=t.n + d), [-1, 0], by_color=2
    ),
}


def people(seed, rows):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "n": random.integers(0, 8, rows),
            "x": random.choice([np.nan, *np.arange(0.6, 7, 0.7)], rows),
            "color": np.resize(["red", "blue", "blue"], rows),
        }
    )
    score = table.n + table.x.fillna(3) + 2 * (table.color == "red") + random.normal(0, 1.5, rows)
    return table.assign(score=score)


@cache
def model_of(kind):
    train = people(0, 200)
    numbers = make_pipeline(SimpleImputer(), StandardScaler(with_mean=False))
    prepare = make_column_transformer((numbers, ["n", "x"]), (OneHotEncoder(), ["color"]))
    labels = np.digitize(train.score, [6, 10] if kind == "three classes" else [7.5])
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(prepare, LEARNERS[kind]).fit(train[INPUTS], labels)


def rates(decisions, weights, y):
    """The four kinds of rate, on the last axis."""
    shares = [(decisions, 1), (decisions, y), (decisions, ~y), (y, decisions)]
    with np.errstate(invalid="ignore"):
        found = [(weights * a * b).sum(-1) / (weights * b).sum(-1) for a, b in shares]
    return np.stack(np.broadcast_arrays(*found), axis=-1)


def metric_of(name, first, second):
    option, kinds = REQUIREMENTS[name]
    low, high = np.minimum(first, second)[..., kinds], np.maximum(first, second)[..., kinds]
    with np.errstate(invalid="ignore"):
        return (low / high if option.startswith("min") else high - low).max(axis=-1)


def brute_force(model, table, case):
    """For each shift that the groups share, the rates that each of the two can reach."""
    tables = [case.apply(table, d, m) for d in case.drifts for m in case.moves]
    favored = model.predict(pd.concat(tables)[INPUTS]) == 1
    favored = favored.reshape(len(case.drifts), len(case.moves), -1)
    reds = case.by_color ** np.linspace(-2, 2, 81 if case.by_color > 1 else 1)
    for own, red in product(np.unique(np.c_[favored.all(1), favored.any(1)], axis=0), reds):
        found = []
        for rows in table.groupby("g").indices.values():
            choices = product(*map(set, own.reshape(2, -1).T[rows].tolist()))
            weights = np.array(list(product({1 / case.own, case.own}, repeat=len(rows))))
            weights = weights * np.where(table.color.iloc[rows] == "red", red, 1)
            each = rates(np.array(list(choices))[:, None], weights, table.y.to_numpy()[rows] == 1)
            found.append(np.unique(each.reshape(-1, 4), axis=0))
        yield found


def require_allowed(rows, table, case):
    """One drift explains all the rows, each with a move of its own."""
    assert rows[["g", "y"]].equals(table[["g", "y"]])
    if len(case.drifts) > 100:
        ratios = (rows.x / table.x).dropna()
        assert np.ptp(ratios) < 1e-12
        assert case.drifts[0] - 1e-12 <= ratios.min() <= case.drifts[-1] + 1e-12
        return

    def explains(drift):
        reached = pd.concat([case.apply(table, drift, m) for m in case.moves]).groupby(level=0)
        low, high, own = reached[["n", "x"]].min(), reached[["n", "x"]].max(), rows[["n", "x"]]
        colors = (
            color in each for color, each in zip(rows.color, reached.color.agg(set), strict=True)
        )
        return all(colors) and not ((own < low - 1e-9) | (own > high + 1e-9)).any(axis=None)

    assert any(map(explains, case.drifts))
    most = case.own * case.by_color
    assert rows.weight.between(1 / most - 1e-12, most + 1e-12).all()
    assert case.own > 1 or rows.groupby("color").weight.nunique().max() == 1


def check(kind, text, seed):
    model, case = model_of(kind), CASES[text]
    table = people(seed, 10).assign(g=[*"aaaaabbbbb"], y=[1, 1, 1, 0, 0] * 2)
    reached = list(brute_force(model, table, case))
    values = {
        name: np.concatenate([metric_of(name, a[:, None], b[None]).ravel() for a, b in reached])
        for name in REQUIREMENTS
    }
    name = list(REQUIREMENTS)[seed % len(REQUIREMENTS)]
    option, limit = REQUIREMENTS[name][0], np.random.default_rng(seed).choice([0.27, 0.47, 0.63])
    options = {"min_ratio": None, option: limit, "label": "y", "population": "rows"}
    report = eh.verify(
        model, table, protected=["g"], favorable=1, shift=text, confidence=None, **options
    )
    found, is_exact = report.to_dict(), kind in EXACT
    slack = 0.01 if case.by_color > 1 else 1e-9

    for at, group in enumerate(found["groups"]):
        own = np.concatenate([each[at][:, 0] for each in reached])
        assert group["shifted"][0] <= own.min() + 1e-12
        assert group["shifted"][1] >= own.max() - 1e-12
        assert not is_exact or group["shifted"] == pytest.approx([own.min(), own.max()], abs=slack)
    for each in values.keys() & found["metrics"].keys():
        if np.isnan(values[each]).all():
            continue
        least, most = np.nanmin(values[each]), np.nanmax(values[each])
        low, high = found["metrics"][each]["shifted"]
        assert low - 1e-12 <= least <= most <= high + 1e-12, each
        if is_exact and not np.isnan(values[each]).any():
            is_ratio = REQUIREMENTS[each][0].startswith("min")
            assert (low - least if is_ratio else high - most) == pytest.approx(0, abs=slack), each
            if case.own == case.by_color == 1 and len(REQUIREMENTS[each][1]) == 1:
                assert each == "predictive_parity" or [low, high] == pytest.approx([least, most])

    def breaks(value):
        return value < limit if option.startswith("min") else value > limit

    if found["verdict"] == "certified":
        assert kind != "black box"
        assert not (breaks(values[name]) | np.isnan(values[name])).any()
    elif found["verdict"] == "refuted":
        rows = report.shifted_rows()
        require_allowed(rows, table, case)
        own = (
            rates(model.predict(each[INPUTS]) == 1, each.weight.to_numpy(), each.y.to_numpy() == 1)
            for _, each in rows.groupby("g")
        )
        assert breaks(metric_of(name, *own))
    else:
        assert not is_exact or np.isnan(values[name]).any()
    return found["verdict"]


@pytest.mark.parametrize("kind", LEARNERS)
def test_ranges_and_witnesses(kind, monkeypatch):
    monkeypatch.setattr(verify, "_SIZES", ())  # The curve would take most of the time.
    first = len(CASES) * (position := list(LEARNERS).index(kind))
    cases = list(enumerate(CASES, first))
    if kind != "tree":  # The others take turns.
        cases = cases[position % 3 :: 3]
    verdicts = {check(kind, text, seed) for seed, text in cases}
    assert verdicts != {"unknown"} or kind not in EXACT


def test_rounding_the_corners_apart_changes_no_verdict_or_margin(monkeypatch):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, [2, 4], (900, 2)), columns=["g", "site"])
    table["hired"] = random.random(len(table)) < 0.75 + table.site / 20

    def judged():
        report = eh.verify("hired", table, protected="g", favorable=True, shift="reweight(2, site)")
        return report.verdict, report.shift_margin

    # Or a test of many corners is coarser than one of a few.
    monkeypatch.setattr("evenhand.stats.contrasts._MOST_CUTS", 40)
    monkeypatch.setattr("evenhand.verifiers.groups.shift.certifying._MANY_CORNERS", 1)
    verdict, margin = judged()
    monkeypatch.setattr("evenhand.verifiers.groups.shift.certifying._GRIDS", ())
    assert 0 < margin < 4
    assert judged() == (verdict, pytest.approx(margin, abs=0.01))
