"""Row weights: in the rates, their intervals and the learned populations."""

from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest

import evenhand as eh
from evenhand.stats.weights import Weights, weighted_intervals
from tests.verifiers.groups.test_judging import decisions, judged

LOANS = eh.loan_applications(600)
RULES = eh.Rules("debt < 9000 and income > 30000 or work == 'part-time'")


def intervals_of(units, patterns, confidence):
    weights, rows = Weights("w", np.array(units), Fraction(1)), np.arange(len(units))
    return weighted_intervals([weights.weigh(rows, hits) for hits in patterns], confidence, 1)


@pytest.mark.parametrize("seed", range(4))
def test_each_limit_keeps_its_risk_whatever_the_rows_chances(seed):
    """Over every outcome of eleven rows, whose chances may follow their weights."""
    random = np.random.default_rng(seed)
    units = np.sort(random.integers(1, [3, 10, 100, 10**6][seed], 11))
    patterns = np.array(list(product([False, True], repeat=11)))
    lowers, uppers = np.array([b.to_list() for b in intervals_of(units, patterns, 0.6)]).T
    candidates = [np.full(11, chance) for chance in np.linspace(0.02, 0.98, 49)]
    candidates += [np.sort(random.beta(0.5, 0.5, 11))[::way] for way in (1, -1) * 150]
    misses = []
    for chances in candidates:
        likelihoods = np.where(patterns, chances, 1 - chances).prod(axis=1)
        truth = chances @ units / units.sum()
        misses += [likelihoods[lowers > truth].sum(), likelihoods[uppers < truth].sum()]
    assert 0.04 < max(misses) <= 0.2


@pytest.mark.parametrize("rate", [0.02, 0.5])
def test_intervals_cover_and_are_not_much_wider_than_the_noise(rate):
    random = np.random.default_rng(0)
    units = np.ceil(random.lognormal(5, 0.6, 5000)).astype(int)
    chances = rate * np.where(units > np.median(units), 1.5, 0.5)
    found = intervals_of(units, random.random((300, 5000)) < chances, 0.9)
    truth = chances @ units / units.sum()
    noise = np.sqrt(units**2 @ (chances * (1 - chances))) / units.sum()
    assert np.mean([each.lower <= truth <= each.upper for each in found]) >= 0.9
    assert np.mean([float(each.width) for each in found]) < 2 * 4 * noise


@pytest.mark.parametrize("family", [1, 4])
def test_nearly_equal_weights_give_chernoffs_limits(family):
    """When all n rows hit, no valid limit is above the n-th root of the risk."""
    rows = np.arange(40)
    weighed = Weights("w", 10**6 + rows, Fraction(1)).weigh(rows, rows >= 0)
    (found,) = weighted_intervals([weighed], 0.9, family)
    exact = (0.05 / family) ** (1 / 40)
    assert exact - 0.02 < found.lower <= exact


def test_equal_weights_change_nothing_and_large_ones_add_no_certainty():
    table = decisions(a=(30, 100), b=(45, 90))
    plain = judged(table)["groups"]
    for weight in (1, 1e6, 1 / 3, table.group.map({"a": 0.5, "b": 70})):
        weighted = judged(table.assign(w=weight), weights="w")["groups"]
        for one, other in zip(plain, weighted, strict=True):
            assert (one["observed"], one["interval"]) == (other["observed"], other["interval"])


@pytest.mark.parametrize("population", ["rows", "independent", "network"])
def test_whole_weights_are_repeated_rows(population):
    table = LOANS.assign(w=np.random.default_rng(0).integers(0, 5, 600) + 5 * (LOANS.debt < 5000))
    table = table.assign(debt=table.debt // 6000 * 6000, income=table.income // 30000 * 30001)
    options = {"protected": ["sex"], "favorable": True, "population": population}
    options |= {"label": "loan", "favorable_label": "approved"}
    if population == "network":
        options["structure"] = {"debt": ["income", "work"]}
    weighted = eh.verify(RULES, table, weights="w", **options).to_dict()
    repeated = eh.verify(RULES, table.loc[table.index.repeat(table.w)], **options).to_dict()
    for view in ("observed", "verified"):
        for one, other in zip(weighted["groups"], repeated["groups"], strict=True):
            assert one[view] == pytest.approx(other[view])
            assert (one["weight"], one["favored_weight"]) == (other["rows"], other["favored"])
        for name, metric in weighted["metrics"].items():
            assert metric[view] == pytest.approx(repeated["metrics"][name][view])
    assert (weighted["rows"], weighted["significance"]) == (600, None)


def test_the_population_follows_weights_with_many_digits():
    table = LOANS.assign(w=np.exp(-LOANS.debt / 5000) * np.where(LOANS.sex == "male", 9, 1))
    report = eh.verify(RULES, table, protected=["sex"], favorable=True, weights="w")
    people = report.population.sample(40_000)
    groups = report.to_dict()["groups"]
    assert (people.sex == "male").mean() == pytest.approx(groups[1]["share"], abs=0.01)
    assert people.debt.mean() == pytest.approx(np.average(table.debt, weights=table.w), rel=0.02)
    favored = RULES.predict(people)[people.sex == "male"].mean()
    assert groups[1]["verified"] == pytest.approx([favored] * 2, abs=0.01)
    declared = eh.verify(RULES, protected=["sex"], favorable=True, population=report.population)
    assert declared.to_dict()["groups"][1]["verified"] == pytest.approx(groups[1]["verified"])


def test_decimal_weights_are_compared_as_written():
    table = decisions(a=(1, 2), b=(1, 2)).assign(w=[0.08, 0.13, 0.1, 0.11])
    assert judged(table, weights="w", confidence=None)["verdict"] == "certified"
    table.loc[0, "w"] = 0.079999999
    assert judged(table, weights="w", confidence=None)["verdict"] == "refuted"


def test_a_pooled_reference_and_shares_go_by_weight():
    table = pd.concat(
        [
            decisions(a=(10, 100), b=(20, 100), c=(0, 100)).assign(sex="f", w=1.0),
            decisions(a=(30, 100), b=(60, 100)).assign(sex="m", w=3),
        ]
    )
    table.loc[table.group == "c", "w"] = 0.1
    options = {"reference": {"group": "b"}, "weights": "w", "min_group_share": 0.02}
    report = judged(table, ["group", "sex"], **options)
    assert report["compared_with"]["observed"] == 0.5
    assert report["metrics"]["disparate_impact"]["observed"] == 0.2
    assert report["groups"][-1]["left_out"] == "the group has under 2% of the weight"


def test_a_group_without_weight_has_no_rate():
    table = LOANS.assign(w=(LOANS.sex == "male") * 1.0)
    report = eh.verify(RULES, table, protected=["sex"], favorable=True, weights="w").to_dict()
    assert (report["groups"][0]["observed"], report["groups"][0]["verified"]) == (None, None)
    assert (report["verdict"], report["population_verdict"]) == ("unknown", "unknown")
    assert "no weight" in report["reason"]


def test_explaining_evens_out_the_weighted_distributions():
    even = pd.DataFrame(product("ab", ["no", "yes"] * 500), columns=["group", "x"])
    table = even.assign(w=np.where((even.group == "a") & (even.x == "yes"), 4, 1))
    for column, rule in ((table.x, "x == 'yes'"), ((table.x == "yes") * 1, "x > 0")):
        options = {"protected": ["group"], "favorable": True, "weights": "w", "explain": True}
        report = eh.verify(eh.Rules(rule), table.assign(x=column), **options).to_dict()
        assert report["metrics"]["disparate_impact"]["observed"] == 0.625
        assert report["attribution"][0]["disparate_impact"]["observed"] > 0.99


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1, 1], "-2 in row 2"),
        ([1, 1, np.nan, 1], "no finite number for 1 of the rows, first for row 3"),
        ([1, 1, 1, np.inf], "row 4"),
        ([1, 1, 1e308, 1e308], "from 0 to"),
        ([0, 0, 0, 0], "no row any weight"),
        (["1", "2", "heavy", "1"], "'heavy'"),
        ([1e-20, 3e-20, 1 / 3, 1], "group = a are too small"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(eh.InputError, match=message):
        judged(decisions(a=(1, 2), b=(1, 2)).assign(w=weights), weights="w")
