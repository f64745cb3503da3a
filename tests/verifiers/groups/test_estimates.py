"""Estimates, where an engine leaves the bounds wide."""

import math
from functools import partial

import pytest
from scipy.stats import binomtest
from sklearn.ensemble import GradientBoostingClassifier

import evenhand as eh
from evenhand.ir.bounds import ANY_PROBABILITY
from evenhand.learners.baselines import with_preparation
from evenhand.verifiers.common import rates
from evenhand.verifiers.groups import declared, estimates, proofs
from tests.verifiers.groups.test_declared import PEOPLE

LOANS = eh.loan_applications(1500)
RULES = eh.Rules("debt < 9000 and income > 30000 or work == 'part-time'")
BY_SEX = {"protected": ["sex"], "favorable": True}
RATES = ["selection", "true_positive_rate", "false_positive_rate", "positive_predictive_value"]


@pytest.fixture
def give_up(monkeypatch):
    """From its call on, no rate is proved. It returns the goals that the solver was given."""

    def start():
        goals = []

        def solve(formula, goal):
            goals.append(goal)
            return ANY_PROBABILITY

        honest = declared.probability
        monkeypatch.setattr(proofs, "prove_rates", partial(rates.prove_rates, solve=solve))
        # The queries on the label alone have one event.
        monkeypatch.setattr(
            declared,
            "probability",
            lambda f, goal: (solve if len(f.matrix.events) > 1 else honest)(f, goal),
        )
        monkeypatch.setattr(estimates, "_MOST_DRAWS", 30_000)
        return goals

    return start


def figures(report):
    rates = [group.get(name, group) for group in report["groups"] for name in RATES]
    return [*rates, *(group["ratio"] for group in report["groups"]), *report["metrics"].values()]


def assert_estimates_hold(estimated, exact):
    for guess, truth in zip(figures(estimated), figures(exact), strict=True):
        lower, upper = guess["estimate"]["interval"]
        assert lower <= truth["verified"][0] <= upper < lower + 0.25
        assert lower <= guess["estimate"]["value"] <= upper
        assert truth["estimate"] is None


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"population": "independent", "weights": "age"},
        {"protected": ["sex", "age"], "bins": {"age": [40]}, "reference": {"sex": "male"}},
    ],
)
def test_estimates_hold_the_exact_figures_and_decide_nothing(give_up, options):
    options = (
        BY_SEX | {"label": "loan", "favorable_label": "approved", "confidence": 0.999} | options
    )
    exact = eh.verify(RULES, LOANS, **options).to_dict()
    give_up()
    report = eh.verify(RULES, LOANS, **options)
    estimated = report.to_dict()
    assert_estimates_hold(estimated, exact)
    assert all(group["verified"] == [0, 1] for group in estimated["groups"])
    assert (estimated["population_verdict"], estimated["verdict"]) == ("unknown", exact["verdict"])
    assert (estimated["estimate"]["draws"], exact["estimate"]) == (30_000, None)
    assert "Estimates are statistical" in report.to_text(details=True)


@pytest.mark.parametrize("options", [{}, {"protected": ["age"], "bins": {"age": [35]}}])
def test_a_declared_population_gets_estimates_but_no_verdict_from_them(give_up, options):
    options = (
        BY_SEX
        | {"population": PEOPLE, "label": "y", "min_ratio": 0.1, "confidence": 0.999}
        | options
    )
    rules = eh.Rules("pay > 18 or age > 60")
    exact = eh.verify(rules, **options).to_dict()
    give_up()
    report = eh.verify(rules, **options)
    assert_estimates_hold(report.to_dict(), exact)
    assert (exact["verdict"], report.verdict, report.basis) == ("certified", "unknown", ["proof"])
    assert report.to_dict()["least_favored"] == exact["least_favored"]
    assert "too wide" in report.to_dict()["reason"]
    assert "statistical estimate, which is no proof" in " ".join(str(report).split())


def test_intervals_are_exact_and_follow_the_seed(give_up):
    give_up()
    first, again, other = (
        eh.verify(RULES, LOANS, **BY_SEX, confidence=0.9, random_state=seed).to_dict()["groups"][0]
        for seed in (0, 0, 1)
    )
    assert first == again != other
    assert first | {"estimate": 0, "ratio": 0} == other | {"estimate": 0, "ratio": 0}
    value, interval, draws = first["estimate"].values()
    exact = binomtest(round(value * draws), draws).proportion_ci(0.95)
    assert interval == pytest.approx(list(exact))


def test_a_booster_is_estimated_with_inputs_that_it_ignores(give_up):
    table = LOANS.assign(constant="same")
    inputs = table[["work", "constant", "income", "debt"]]
    model = with_preparation(GradientBoostingClassifier(n_estimators=5, random_state=0), inputs)
    model.fit(inputs, table.loan)
    give_up()
    report = eh.verify(model, table, protected=["sex"], favorable="approved", population="rows")
    for group in report.to_dict()["groups"]:
        assert group["estimate"]["value"] == pytest.approx(group["observed"], abs=0.015)


@pytest.mark.parametrize(
    ("options", "effort"),
    [({}, 1), ({"max_width": 0.01}, math.inf), ({"time_limit": 99}, math.inf)],
)
def test_the_work_is_fixed_unless_a_width_or_a_time_is_given(give_up, monkeypatch, options, effort):
    give_up()
    efforts, prove = [], proofs.prove_rates

    def watched(encoding, learner, rows, goal, n_jobs):
        efforts.append(goal.effort)
        return prove(encoding, learner, rows, goal, n_jobs)

    monkeypatch.setattr(proofs, "prove_rates", watched)
    eh.verify(RULES, LOANS, **BY_SEX, explain=True, **options)
    assert efforts == [effort, *[effort / 3] * 3]


def test_a_declared_rate_that_time_cut_off_still_counts(monkeypatch):
    def only_men(*arguments):
        keys, rates = declared.prove_declared(*arguments)
        return keys, [None if at > 1 and at % 2 == 0 else rate for at, rate in enumerate(rates)]

    monkeypatch.setattr("evenhand.verifiers.groups.verify.prove_declared", only_men)
    options = BY_SEX | {"population": PEOPLE, "label": "y", "time_limit": 0}
    report = eh.verify(eh.Rules("pay > 18"), **options).to_dict()
    assert report["groups"][0]["true_positive_rate"]["verified"] == [0, 1]
    assert report["metrics"]["equal_opportunity"]["verified"][1] >= 0.5
    assert report["estimate"] is None
