"""Equal opportunity and predictive parity."""

from dataclasses import replace
from fractions import Fraction

import pandas as pd
import pytest
from scipy.stats import binomtest

import evenhand as eh
from evenhand.ir.bounds import Bounds
from evenhand.verifiers.groups.predictive import with_predictive_values
from evenhand.verifiers.groups.results import View
from tests.verifiers.groups.test_declared import PEOPLE
from tests.verifiers.groups.test_judging import decisions, judged

LABELLED = pd.concat(
    [
        decisions(a=(90, 100), b=(80, 100)).assign(truth="hired"),
        decisions(a=(10, 100), b=(80, 100)).assign(truth="rejected"),
    ]
)


@pytest.mark.parametrize(
    ("argument", "metric", "gap"),
    [
        ("max_opportunity_difference", "equal_opportunity", 0.1),
        ("max_predictive_difference", "predictive_parity", 0.4),
    ],
)
def test_each_has_its_own_requirement(argument, metric, gap):
    options = {"label": "truth", "min_ratio": None, "confidence": None}
    for limit, verdict in ((gap, "certified"), (gap - 1e-9, "refuted")):
        report = judged(LABELLED, **options, **{argument: limit})
        assert (report["verdict"], report["metrics"][metric]["observed"]) == (verdict, gap)
    with pytest.raises(eh.InputError, match=f"{argument} needs label"):
        judged(LABELLED, **{argument: gap})


def test_the_opportunity_ratio_is_the_lowest_true_positive_rate_over_the_highest():
    options = {"label": "truth", "min_ratio": None, "confidence": None}
    for limit, verdict in ((0.88, "certified"), (0.89, "refuted")):
        report = judged(LABELLED, **options, min_opportunity_ratio=limit)
        metric = report["metrics"]["opportunity_ratio"]
        assert (report["verdict"], metric["observed"]) == (verdict, 80 / 90)
    nobody = decisions(a=(0, 100), b=(0, 100)).assign(truth="hired")
    nobody = pd.concat([nobody, decisions(a=(5, 9), b=(5, 9)).assign(truth="rejected")])
    report = judged(nobody, **options, min_opportunity_ratio=0.8)
    assert report["verdict"] == "unknown"
    assert "every true positive rate is 0" in report["reason"]


@pytest.mark.parametrize(
    ("limits", "family"),
    [
        ({}, 2),
        ({"max_predictive_difference": 0.1}, 4),
        ({"max_predictive_difference": 0.1, "max_opportunity_difference": 0.1}, 6),
        ({"max_predictive_difference": 0.1, "max_odds_difference": 0.1}, 8),
    ],
)
def test_the_intervals_behind_a_verdict_share_the_risk(limits, family):
    group = judged(LABELLED, label="truth", **limits)["groups"][0]
    for rate in (group, group["positive_predictive_value"]):
        exact = binomtest(rate["favored"], rate["rows"]).proportion_ci(1 - 0.05 / family)
        assert rate["interval"] == pytest.approx(list(exact))


@pytest.mark.parametrize("confidence", [0.95, None])
def test_a_group_with_no_favorable_decision_is_never_a_pass(confidence):
    table = pd.DataFrame({"g": list("aabbcc"), "x": [1, 1, 1, 1, 0, 0], "y": [True, False] * 3})
    options = {"protected": "g", "favorable": True, "label": "y", "confidence": confidence}
    report = eh.verify(
        eh.Rules("x > 0"), table, **options, min_ratio=None, max_predictive_difference=1
    )
    assert (report.verdict, report.population_verdict) == ("unknown", "unknown")
    assert "predictive value is undefined for g = c" in report.to_dict()["reason"]


def test_under_the_rows_the_proved_values_are_the_observed_ones():
    table = eh.loan_applications(500)
    table["loan"] = table.loan.where(table.index % 7 > 0)
    options = {"protected": ["sex"], "favorable": True, "population": "rows", "label": "loan"}
    rules = eh.Rules("income > 35000")
    report = eh.verify(rules, table, favorable_label="approved", **options).to_dict()
    values = [group["positive_predictive_value"] for group in report["groups"]]
    for figure in (*values, *report["metrics"].values()):
        assert figure["verified"] == [figure["observed"]] * 2


def test_a_declared_population_agrees_with_its_samples():
    rules = eh.Rules("pay > 18 or age > 60")
    options = {"protected": ["sex"], "favorable": True, "label": "y"}
    proved = eh.verify(rules, population=PEOPLE, **options).to_dict()
    drawn = eh.verify(rules, PEOPLE.sample(40_000), **options).to_dict()
    for one, other in zip(proved["groups"], drawn["groups"], strict=True):
        lower, upper = one["positive_predictive_value"]["verified"]
        least, most = other["positive_predictive_value"]["interval"]
        assert least < lower <= upper < min(most, lower + 1e-6)


def test_wide_error_rates_give_the_extremes_of_bayes_rule():
    report = eh.verify("outcome", LABELLED, protected="group", favorable="hired", label="truth")
    group = report.result.groups[0]
    wide = Bounds(Fraction(1, 2), Fraction(3, 4)), Bounds(Fraction(1, 8), Fraction(1, 4))
    odds = [
        replace(rate, figure={**rate.figure, View.VERIFIED: bounds})
        for rate, bounds in zip(group.odds, wide, strict=True)
    ]
    value = with_predictive_values(replace(group, odds=tuple(odds))).precision
    assert value.figure[View.VERIFIED] == Bounds(Fraction(2, 3), Fraction(6, 7))
