"""Linear maps, features of several columns and averaged calibration, against `predict`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import decomposition
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.ir.expressions import FUNCTIONS, Enclosure, Operand, applied, enclose, evaluate
from evenhand.readers.models import averages, partitions
from evenhand.readers.models.monotone import known_edges
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.subjects import read_subject
from evenhand.solvers.inference import enumeration
from evenhand.verifiers.groups.shift import enclosing, verify
from evenhand.verifiers.groups.shift.decisions import predict
from evenhand.verifiers.groups.shift.enclosing import Encloser
from tests.readers.mixed import NUMBERS, RULES, borrowers, check_rates, model_of, network
from tests.readers.models import compiled_exactly, fitted, refusal


@pytest.mark.parametrize("kind", ["products", "ratio, linear", "ratio, tree", "array", *RULES[:2]])
def test_too_few_nodes_cost_only_width(kind, monkeypatch):
    monkeypatch.setattr(partitions, "MOST_NEW_NODES", 60)
    table = borrowers()
    for favorable in (0, 1):
        assert compiled_exactly(model_of(kind, table), table, favorable, undecided=1).is_coarse


@pytest.mark.parametrize(("kind", "threshold"), [("sigmoids", 0.8), ("isotonic", 0.5)])
def test_the_mean_score_brackets_an_average(kind, threshold, monkeypatch):
    monkeypatch.setattr(averages, "_MOST_JOINT_VALUES", 0)
    table = borrowers(rows=150)
    model = FixedThresholdClassifier(FrozenEstimator(model_of(kind, table)), threshold=threshold)
    assert compiled_exactly(model, table, int(threshold > 0.5), undecided=0.3).margins


@pytest.mark.parametrize("kind", ["calibrated tree", "sigmoids"])
def test_splitting_bounds_an_average(kind, monkeypatch):
    monkeypatch.setattr(enumeration, "solve", lambda *_: None)
    table = borrowers()
    check_rates(model_of(kind, table), table.head(80), 0.03)


def test_enclosures_cover_every_value():
    random = np.random.default_rng(0)
    numbers = np.array([-np.inf, -3, -1, -0.1, 0, 0.1, 1, 2, 1e300, np.inf, np.nan])
    arity = {"where": 3, "fill": 2, "rounded": 1}

    def drawn(depth):
        if not depth:
            return (
                Operand(int(random.integers(2)))
                if random.random() < 0.8
                else float(random.choice(numbers))
            )
        name = str(random.choice(list(FUNCTIONS)))
        count = arity.get(name) or FUNCTIONS[name].nin
        return applied(name, *(drawn(random.integers(depth)) for _ in range(count)))

    first, inside, last = np.sort(random.integers(len(numbers), size=(3, 2, 1500)), axis=0)
    ends = numbers[first], numbers[np.where(first < 10, np.minimum(last, 9), last)], last == 10
    for _ in range(600):
        expression = drawn(3)
        low, high, may_be_gap = enclose(expression, lambda at: Enclosure(*(e[at] for e in ends)))
        value = evaluate(expression, dict(enumerate(numbers[inside])))
        assert np.where(np.isnan(value), may_be_gap, (low <= value) & (value <= high)).all(), (
            expression
        )


def guarded(frame):
    try:
        return frame / 2
    except Exception:
        return frame


def in_place(frame):
    frame["debt"] = frame.debt * frame.age
    return frame


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda frame: frame - 0 * frame.mean(), ".mean"),
        (lambda frame: frame if len(frame) else 2 * frame, "len"),
        (lambda frame: frame * 2 if isinstance(frame, pd.DataFrame) else frame, "isinstance"),
        (lambda frame: frame + 0 * np.random.default_rng(0).random(), "numpy.random"),
        (lambda frame: frame.assign(old=(frame.age > 22) + (frame.debt > 3)), "flags"),
        (lambda frame: frame.apply(lambda row: row, axis=1), ".apply"),
        (guarded, "try"),
    ],
)
def test_a_function_is_refused_by_what_it_uses(function, named):
    table = borrowers()
    model = fitted(make_pipeline(FunctionTransformer(function), LinearSVC()), table, NUMBERS)
    assert named in refusal(model, table)


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([decomposition.PCA(2), DecisionTreeClassifier()], "linear model or a network"),
        ([decomposition.PCA(2), PolynomialFeatures(), LinearSVC()], "outputs of PCA"),
        ([decomposition.PCA(2), MinMaxScaler(clip=True), LinearSVC()], "MinMaxScaler follows PCA"),
        ([PolynomialFeatures(), network()], "trees or a linear model"),
        ([PolynomialFeatures(), KBinsDiscretizer(2), LinearSVC()], "KBinsDiscretizer follows"),
        ([make_union(FunctionTransformer(in_place), StandardScaler()), LinearSVC()], "copy it"),
        ([CalibratedClassifierCV(network(), cv=2)], "ensemble=False"),
    ],
)
def test_what_is_not_followed_is_refused_by_name(steps, named):
    table = borrowers()
    assert named in refusal(fitted(make_pipeline(*steps), table, NUMBERS), table)


def test_small_integers_that_may_wrap_around_are_refused():
    table = borrowers().astype({"debt": "int8", "age": "int8"})
    product = FunctionTransformer(lambda frame: frame.assign(both=frame.debt * frame.age))
    assert refusal(fitted(make_pipeline(product, LinearSVC()), table, NUMBERS), table)


@pytest.mark.parametrize("kind", ["pca", "clip", "ratio, tree", "products", "sigmoids", RULES[1]])
def test_twins_and_differences_are_found(kind):
    table = borrowers()
    model = model_of(kind, table)
    assert eh.verify_individual(model, table, protected="group", favorable=1).verdict == "refuted"
    other = eh.Rules("debt < 6", then=1, otherwise=0)
    assert eh.compare(model, other, table, favorable=1).verdict == "refuted"


def test_rules_are_compared_on_all_whole_numbers_but_not_between_fractions():
    table = borrowers().assign(income=lambda own: own.income.round().astype(int) + 1)
    same = eh.Rules("debt / income < 0.5"), eh.Rules("2 * debt < income")
    assert eh.compare(*same, table, favorable=True).verdict == "certified"
    assert eh.compare(*same, borrowers().query("income > 0"), favorable=True).verdict == "unknown"


def test_an_effect_between_the_values_that_occur_is_not_certified_away():
    table = pd.DataFrame({"income": [0.5, 99.5] * 20, "sex": [0, 0, 1, 1] * 10})
    rules = eh.Rules("abs(income + sex / 1000000 - 41.3) < 0.000000001")
    assert (
        eh.verify_individual(rules, table, protected="sex", favorable=True).verdict != "certified"
    )


@pytest.mark.parametrize(
    "kind", ["products", "ratio, linear", "new frame", "calibrated boosting", *RULES]
)
def test_a_decision_that_a_shift_cannot_reach_is_not_reached(kind, monkeypatch):
    table, seen = borrowers().query("income > 0").reset_index(drop=True), []
    decide = Encloser.decide

    def checked(self, rows, low, high):
        known = decide(self, rows, low, high)
        for share in np.random.default_rng(0).random((6, *low.shape)):
            values = self._mover.nearest(low + share * (high - low), low, high)
            reached = predict(self._subject, self._mover, rows, values).astype(int)
            assert known.possible[reached, np.arange(len(rows))].all()
        seen.append(known.is_open.mean())
        return known

    monkeypatch.setattr(enclosing, "_POINTS", 8)
    monkeypatch.setattr(verify, "_SIZES", ())  # The curve would take most of the time.
    monkeypatch.setattr(Encloser, "decide", checked)
    shift = "move(income, -5%, 5%) + move(debt, 0, 1)"
    eh.verify(model_of(kind, table), table, protected="group", favorable=1, shift=shift)
    assert min(seen) < 0.7


def polars_ratio(frame):
    return frame.select((pl.col("debt") / (pl.col("income") + 1)).alias("ratio"), "age")


def test_a_step_of_polars_expressions_is_handed_polars():
    table = borrowers()
    frame = pl.from_pandas(table)
    model = make_pipeline(FunctionTransformer(polars_ratio), LogisticRegression())
    favored = model.fit(frame[NUMBERS], table.y).predict(frame[NUMBERS])
    for data in (frame, table):
        report = eh.verify(model, data, protected="group", favorable=1)
        assert (
            report.verdict
            == eh.verify("own", table.assign(own=favored), protected="group", favorable=1).verdict
        )
    assert (read_subject(model, table, 1, features=None).outcomes.favored == favored).all()
    assert "polars" in refusal(model, table)


def test_a_null_that_an_encoder_learned_from_polars_is_not_an_unknown_category():
    frame = pl.DataFrame({"job": ["a", "b", None, "a"] * 20, "group": ["a"] * 40 + ["b"] * 40})
    labels = frame["job"].is_null().to_numpy()
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    model.fit(frame[["job"]], labels)
    subject = read_subject(model, eh.read_table(frame), True, features=None)
    assert (subject.outcomes.favored == labels).all()
    assert subject.compiled is not None


@pytest.mark.parametrize(
    "function",
    [
        lambda f: f.assign(r=(f.debt / -(f.income * 1.0)).fillna(0).clip(-2, 2)),
        lambda f: f.assign(r=(f.debt / f.income).replace([np.inf, -np.inf], 9).fillna(-1)),
        lambda f: f.assign(r=f.debt**3 * np.sqrt(f.income) / f.age**0.5),
        lambda f: f.assign(r=((f.debt > 4) & ~(f.income <= 9)).astype(int)).drop(columns="debt"),
        lambda f: pd.concat([f, np.maximum(f.debt, f.income).rename("r")], axis=1),
        lambda f: np.column_stack([f.age, f.debt.where(f.income > 5, 0).to_numpy() / f.age]),
    ],
)
def test_ways_to_write_a_function(function):
    table = borrowers()
    for last in (LogisticRegression(), DecisionTreeClassifier(max_depth=6)):
        model = make_pipeline(FunctionTransformer(function), StandardScaler(), last)
        compiled_exactly(fitted(model, table, NUMBERS), table, undecided=0.1)


def test_a_function_that_loses_the_index_is_refused():
    def shuffled(frame):
        return pd.concat([frame, pd.DataFrame({"r": frame.debt.to_numpy() * 1.0})], axis=1)

    table = borrowers()
    assert refusal(
        fitted(make_pipeline(FunctionTransformer(shuffled), LinearSVC()), table, NUMBERS), table
    )


def test_only_arithmetic_that_cannot_wrap_around_is_monotone():
    table = borrowers()
    safe, wrapping = (
        fitted(make_pipeline(FunctionTransformer(each), LinearSVC()), table, ["debt"])
        for each in (lambda f: f.clip(0, 9) / 3 - 1, lambda f: f * 3)
    )
    assert not len(known_edges(safe, ["debt"], "debt"))
    with pytest.raises(NotCompilable):
        known_edges(wrapping, ["debt"], "debt")
