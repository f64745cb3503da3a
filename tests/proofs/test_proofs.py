"""Each proof is accepted, and its claim is true of the real model."""

import copy
import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import evenhand as eh
from evenhand.learners.baselines import with_preparation
from evenhand.proofs import rate_steps
from tests.oracles import rate_by_predicting
from tests.proofs.cases import EVERY_INPUT, INPUTS, KINDS, fitted, proof_of, table
from tests.proofs.meaning import SIDES, decides, encloses, is_true

LOANS = eh.loan_applications(600)
OPTIONS = [
    {},
    {"population": "independent", "min_ratio": 0.3, "weights": "w"},
    {"population": "rows", "protected": ["s", "g"], "reference": {"s": 1}, "min_ratio": 0.5},
    {"label": "y", "min_ratio": None, "max_odds_difference": 0.5, "max_predictive_difference": 0.4},
    {"protected": ["g"], "min_group_size": 95, "max_difference": 0.2, "structure": {"a": ["b"]}},
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(len(OPTIONS)))
def test_rates_are_those_of_predict(kind, seed, tmp_path, monkeypatch):
    monkeypatch.setattr(rate_steps, "_MOST_LISTED", 1 if seed != 1 else 2**12)
    model = fitted(kind, rows := table(seed, classes=2 + (seed == 4)))
    report = eh.verify(model, rows, **{"protected": ["s"], "favorable": 1} | OPTIONS[seed])
    proof, people = proof_of(report, tmp_path), report.population
    assert is_true(proof)
    assert proof["claim"]["population_verdict"] == report.population_verdict != "unknown"
    inputs = [name for name in INPUTS if name in people.learner.columns]
    for group, claimed in zip(people.groups, proof["claim"]["groups"], strict=True):
        rate = rate_by_predicting(model, inputs, 1, people.learner, group.rows)
        assert claimed["group"] == group.values
        assert claimed["verified"]
        assert encloses(claimed["verified"], rate)


def declared(seed):
    random = np.random.default_rng(seed)

    def chances(size):
        counts = random.multinomial(100 - size, [1 / size] * size) + 1
        return eh.Categorical(dict(enumerate((counts / 100).tolist())))

    def given(parent, count, size):
        return eh.Given([parent], {(at,): chances(size) for at in range(count)})

    return {
        "_hidden": chances(2),
        "s": given("_hidden", 2, 2),
        "a": given("_hidden", 2, 6),
        "b": given("s", 2, 4),
        "c": chances(3),
        "y": given("a", 6, 2),
    }


@pytest.mark.parametrize(("kind", "listed"), [("rules", 1), ("linear", 1), ("boosted", 2**12)])
def test_a_declared_mix(kind, listed, tmp_path, monkeypatch):
    monkeypatch.setattr(rate_steps, "_MOST_LISTED", listed)
    people = eh.DeclaredPopulation([(0.3, declared(0)), (0.7, declared(1))])
    options = {"protected": ["s"], "favorable": 1, "label": "y", "max_odds_difference": 0.5}
    report = eh.verify(fitted(kind, table(0)), population=people, **options)
    proof = proof_of(report, tmp_path)
    assert is_true(proof)
    assert proof["claim"]["population_verdict"] == report.verdict != "unknown"


def test_several_favorable_classes(tmp_path):
    model = fitted("tree", rows := table(0, classes=3))
    proof = proof_of(eh.verify(model, rows, protected=["s"], favorable=[0, 2]), tmp_path)
    assert proof["model"]["models"][0]["decides"] == [0, 2]
    assert_models_predict(proof, [model])


def test_a_ratio_exactly_at_its_limit_is_claimed_in_fractions(tmp_path):
    rows = pd.DataFrame({"s": [0] * 3 + [1] * 3, "x": [1, 0, 0, 1, 1, 0]})
    options = {"protected": ["s"], "favorable": True, "population": "rows", "min_ratio": 0.5}
    claim = proof_of(eh.verify(eh.Rules("x > 0"), rows, **options), tmp_path)["claim"]
    assert claim["population_verdict"] == "certified"
    assert [Fraction(each["verified"][0]) for each in claim["groups"]] == [
        Fraction(1, 3),
        Fraction(2, 3),
    ]


def assert_models_predict(proof, models):
    """The proof's models decide as the real ones do, on every input."""
    columns = proof["model"]["columns"]

    def position(name, value):
        cells = columns[name]["values"]
        if columns[name]["range"]:
            return next(at for at, (first, last) in enumerate(cells) if first <= value <= last)
        return cells.index(value)

    points = [{n: position(n, row[n]) for n in columns} for row in EVERY_INPUT.to_dict("records")]
    for own, model in zip(proof["model"]["models"], models, strict=False):
        for point, decision in zip(points, model.predict(EVERY_INPUT), strict=True):
            assert (decision in own["decides"]) in {decides(own, point, side) for side in SIDES}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", [0, 2])
def test_twins(kind, seed, tmp_path):
    rows = table(seed, classes=2 + (seed == 2), effect=0)
    model = fitted(kind, rows)
    for options in ({"protected": ["s"]}, {"tolerance": {"c": 1}}, {"tolerance": {"a": 0.5}}):
        report = eh.verify_individual(model, rows, shares=False, **options)
        proof = proof_of(report, tmp_path)
        assert proof["claim"]["verdict"] == report.verdict
        assert is_true(proof)
    assert_models_predict(proof, [model] * 2)


@pytest.mark.parametrize("kind", KINDS)
def test_comparisons(kind, tmp_path):
    model = fitted(kind, rows := table(0))
    imitation = DecisionTreeClassifier().fit(EVERY_INPUT, model.predict(EVERY_INPUT))
    others = [copy.deepcopy(model), imitation, fitted("linear", table(1))]
    for other, verdict in zip(others, ["certified", "certified", "refuted"], strict=True):
        proof = proof_of(eh.compare(model, other, rows, favorable=1), tmp_path)
        assert proof["claim"]["verdict"] == verdict
        assert is_true(proof)
        assert_models_predict(proof, [model, other])


PROPERTIES = [
    {"always": "a > 4 and b > 2 and c > 0", "never": "a < 1 and b < 1 and c < 2"},
    {"increasing": ["a", "b", "g"]},
    {"increasing": ["c"], "always": "a > 1 or g == 2"},
    {"decreasing": ["s"]},
]


@pytest.mark.parametrize("kind", KINDS)
def test_properties(kind, tmp_path):
    model, verdicts = fitted(kind, rows := table(1)), set()
    for options, favorable in [*((each, 1) for each in PROPERTIES), ({"decreasing": ["a"]}, 0)]:
        report = eh.verify_property(model, rows, favorable=favorable, **options)
        proof = proof_of(report, tmp_path)
        assert proof["claim"]["verdict"] == report.verdict
        assert is_true(proof)
        verdicts.add(report.verdict)
    assert verdicts == {"certified", "refuted"}


@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(max_iter=500),
        LGBMClassifier(n_estimators=30, monotone_constraints=[0, 1, -1], verbose=-1, n_jobs=1),
    ],
    ids=lambda each: type(each).__name__,
)
def test_monotony_on_wide_ranges_needs_no_split(classifier, tmp_path):
    rows = LOANS[["age", "income", "debt"]] / 7
    model = classifier.fit(rows, LOANS.loan)
    options = {"favorable": "approved", "increasing": ["income"], "decreasing": ["debt"]}
    assert (
        proof_of(eh.verify_property(model, rows, **options), tmp_path)["steps"] == [["paired"]] * 2
    )


def test_dummies_of_one_column_change_together(tmp_path):
    rows = table(0).assign(g1=lambda own: own.g.eq(1) * 1, g2=lambda own: own.g.eq(2) * 1)
    model = eh.Rules("a > 2 or (g1 == 1 and g2 == 1)")
    proof = proof_of(eh.verify_individual(model, rows, protected=["g"], shares=False), tmp_path)
    assert proof["claim"]["verdict"] == "certified"
    assert is_true(proof)


@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(),
        LGBMClassifier(n_estimators=5, learning_rate=0.5, verbose=-1, n_jobs=1),
        XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1),
    ],
    ids=lambda each: type(each).__name__,
)
def test_pipelines_on_text_gaps_and_wide_ranges(classifier, tmp_path):
    rows = LOANS.assign(debt=(LOANS.debt / 7).astype("float32").mask(LOANS.index % 9 == 0))
    inputs = rows[["age", "work", "income", "debt"]]
    model = with_preparation(classifier, inputs).fit(inputs, (rows.loan == "approved") * 1)
    reports = [
        eh.verify_individual(model, rows, protected=["sex"], shares=False),
        eh.verify_individual(model, rows, tolerance={"income": 50, "debt": 0.01}),
        eh.verify_individual(model, rows, protected=["work"], favorable=1, threshold=0.6),
    ]
    verdicts = [proof_of(report, tmp_path)["claim"]["verdict"] for report in reports]
    assert verdicts == [report.verdict for report in reports]
    assert verdicts[:2] == ["certified", "refuted"]
    report = eh.verify(model, rows, protected=["sex"], favorable=1, threshold=0.4, min_ratio=0.2)
    proof = proof_of(report, tmp_path)
    assert proof["claim"]["population_verdict"] == "certified"
    assert "threshold 0.4" in proof["model"]["models"][0]["name"]


def by_groups(model, rows, **options):
    return eh.verify(model, rows, protected=["s"], favorable=1, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_rest_is_refused_by_name(tmp_path):
    tree = fitted("tree", rows := table(0))
    network = MLPClassifier((2,), max_iter=5, random_state=0).fit(rows[INPUTS], rows.y)
    neighbors = KNeighborsClassifier().fit(rows[INPUTS], rows.y)
    continuous = eh.DeclaredPopulation(declared(0) | {"c": eh.Normal(1, 1)})
    reports = {
        "neural networks": by_groups(network, rows, population="rows"),
        "no reader for KNeighborsClassifier": eh.compare(tree, neighbors, rows, favorable=1),
        "recorded decisions": by_groups("y", rows),
        "a search for the extreme groups": by_groups(tree, rows, groups="search"),
        "continuous variables, such as 'c'": by_groups(tree, None, population=continuous),
        "the option shift": by_groups(tree, rows, shift="reweight(1.1)"),
        "the option within": by_groups(tree, rows, within=["g"]),
        "every cut-off is judged": by_groups(tree, rows, threshold="all", max_difference=0.1),
        "a black box": eh.verify_individual(lambda own: own.s > 0, rows, protected=["s"]),
        "an unknown verdict": eh.verify_individual(lambda own: own.a > 0, rows, protected=["s"]),
        "this 'agreement' report": eh.check_encoding(tree, rows, favorable=1),
    }
    for words, report in reports.items():
        with pytest.raises(eh.InputError, match=f"do not cover.*{words}"):
            report.save_proof(tmp_path / "proof.json")
    assert not list(tmp_path.iterdir())


def test_the_search_gives_up_at_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(rate_steps, "_MOST_LISTED", 1)
    monkeypatch.setattr(rate_steps, "MOST_VISITS", 10)
    report = by_groups(fitted("boosted", rows := table(0)), rows, population="independent")
    with pytest.raises(eh.InputError, match="no proof that the checker has time for"):
        report.save_proof(tmp_path / "proof.json")


def test_a_model_that_was_fitted_again_cannot_borrow_a_certificate(tmp_path):
    tree = fitted("tree", rows := table(0, effect=0))
    tree.fit(rows[INPUTS], rows.a > 2)
    report = eh.verify_individual(tree, rows, protected=["s"], shares=False)
    assert report.verdict == "certified"
    tree.fit(rows[INPUTS], rows.s > 0)
    with pytest.raises(eh.InputError, match="found no proof"):
        report.save_proof(tmp_path / "proof.json")


def test_a_report_is_pickled_without_its_model():
    report = eh.verify_individual(lambda own: own.s > 0, table(0), protected=["s"])
    assert json.dumps(pickle.loads(pickle.dumps(report)).to_dict()) == json.dumps(report.to_dict())
