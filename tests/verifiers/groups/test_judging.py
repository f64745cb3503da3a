import json
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.ir.bounds import Bounds
from evenhand.verifiers.groups import metrics


def decisions(**groups):
    """A table with, for each group, (hired, rows)."""
    return pd.DataFrame(
        [
            {"group": name, "outcome": "hired" if row < hired else "rejected"}
            for name, (hired, rows) in groups.items()
            for row in range(rows)
        ]
    )


def judged(table, protected=("group",), **options):
    report = eh.verify("outcome", table, protected=protected, favorable="hired", **options)
    return json.loads(json.dumps(report.to_dict(), allow_nan=False))


def verdicts(report):
    return [group["verdict"] for group in report["groups"]]


def test_intervals_are_exact_and_share_the_risk():
    report = judged(decisions(a=(30, 100), b=(0, 20), c=(50, 50)))
    for group in report["groups"]:
        exact = binomtest(group["favored"], group["rows"]).proportion_ci(1 - 0.05 / 3)
        assert group["interval"] == pytest.approx(list(exact), abs=1e-9)
    assert (report["basis"], report["population_verdict"]) == (["statistics"], "unknown")
    assert report["groups"][0]["verified"] is None
    assert any("rows alone" in line for line in report["assumptions"])
    assert (report["most_favored"], report["least_favored"]) == ({"group": "c"}, {"group": "b"})


@pytest.mark.parametrize(
    ("hired", "verdict"), [(1000, "refuted"), (1600, "unknown"), (1990, "certified")]
)
def test_the_interval_decides(hired, verdict):
    assert judged(decisions(a=(hired, 4000), b=(2000, 4000)))["verdict"] == verdict


@pytest.mark.parametrize(("hired", "verdict"), [(8, "certified"), (7, "refuted")])
def test_a_census_compares_fractions(hired, verdict):
    # In floats, (8 / 21) / (10 / 21) is just under 0.8.
    report = judged(decisions(a=(hired, 21), b=(10, 21)), confidence=None)
    assert (report["verdict"], report["basis"]) == (verdict, ["proof"])


@pytest.mark.parametrize("confidence", [0.95, None])
@pytest.mark.parametrize("min_ratio", [0.8, 0])
def test_nobody_selected_is_undefined(confidence, min_ratio):
    report = judged(decisions(a=(0, 500), b=(0, 500)), confidence=confidence, min_ratio=min_ratio)
    assert report["verdict"] == "unknown"
    assert report["metrics"]["disparate_impact"]["observed"] is None
    assert "nobody" in report["reason"]


def test_a_tiny_group_does_not_hide_the_others():
    table = decisions(a=(2000, 4000), b=(1990, 4000), tiny=(0, 2))
    report = judged(table)
    assert report["verdict"] == "unknown"
    assert "group = tiny (2 rows)" in report["reason"]
    assert verdicts(judged(decisions(a=(2000, 4000), b=(500, 4000), tiny=(1, 2))))[1] == "refuted"

    report = judged(table, min_group_size=10)
    assert (report["verdict"], report["least_favored"]) == ("certified", {"group": "b"})
    assert verdicts(report) == ["certified", "certified", "unknown"]
    assert judged(table, min_group_size=4001)["verdict"] == "unknown"


@pytest.mark.parametrize("kind", [object, "str", "string", "category"])
def test_rows_with_a_gap_are_counted_but_not_compared(kind):
    table = decisions(a=(500, 1000), b=(500, 1000), gap=(0, 300))
    table["group"] = table.group.astype(kind).where(table.group != "gap")
    report = judged(table.assign(unrelated=np.nan), missing_groups="ignore")
    assert [(g["group"], g["rows"]) for g in report["groups"]][-1] == ({"group": None}, 300)
    assert (report["rows"], report["verdict"]) == (2300, "certified")


def test_a_reference_group_may_be_exceeded():
    report = judged(decisions(a=(60, 100), b=(90, 100), c=(40, 100)), reference={"group": "c"})
    assert report["metrics"]["disparate_impact"]["observed"] == 1.5
    assert report["metrics"]["statistical_parity"]["observed"] == 0.5
    assert report["verdict"] == "certified"


def test_a_reference_on_one_column_pools_its_groups():
    table = pd.concat(
        [
            decisions(a=(10, 100), b=(20, 100)).assign(sex="f"),
            decisions(a=(30, 100), b=(180, 300)).assign(sex="m"),
        ]
    )
    report = judged(table, ["group", "sex"], reference={"group": "b"}, confidence=None)
    assert report["metrics"]["disparate_impact"]["observed"] == 0.2


@pytest.mark.parametrize("options", [{}, {"confidence": None}, {"min_group_size": 60}])
def test_a_useless_reference_is_undefined(options):
    table = decisions(a=(50, 100), b=(0, 50), c=(50, 100))
    report = judged(table, reference={"group": "b"}, **options)
    assert report["verdict"] == "unknown"
    assert report["metrics"]["disparate_impact"]["observed"] is None
    assert "reference group (group = b)" in report["reason"]


def test_each_requirement_must_hold():
    table = decisions(a=(45, 100), b=(50, 100))
    assert judged(table, confidence=None, max_difference=0.05)["verdict"] == "certified"
    assert judged(table, confidence=None, max_difference=0.049)["verdict"] == "refuted"


def test_equalized_odds_is_the_wider_of_two_gaps():
    table = pd.concat(
        [
            decisions(a=(90, 100), b=(80, 100)).assign(truth="hired"),
            decisions(a=(10, 100), b=(40, 100)).assign(truth="rejected"),
            decisions(a=(7, 7)).assign(truth=None),
        ]
    )
    report = judged(table, label="truth", max_odds_difference=0.05, min_ratio=None)
    assert report["metrics"]["equalized_odds"]["observed"] == 0.3
    assert report["groups"][0]["false_positive_rate"]["rows"] == 100
    assert report["verdict"] == "refuted"
    exact = binomtest(10, 100).proportion_ci(1 - 0.05 / 6)
    assert report["groups"][0]["false_positive_rate"]["interval"] == pytest.approx(list(exact))


def test_an_undefined_error_rate_is_never_a_pass():
    table = decisions(a=(50, 100), b=(50, 100), c=(50, 100))
    table["truth"] = table.outcome.where(table.group != "c", "hired")
    report = judged(table, label="truth", max_odds_difference=0.6, confidence=None)
    assert report["verdict"] == "unknown"
    assert "undefined for group = c" in report["reason"]


def test_numbers_are_binned_as_asked_and_keep_their_spelling():
    table = decisions(a=(50, 100)).assign(age=np.arange(100), code=[1, 2, 2, np.nan] * 25)
    with pytest.raises(eh.InputError, match="Give bins"):
        judged(table, ["age"])
    groups = judged(table, ["age"], bins={"age": [25, 60]})["groups"]
    assert [(g["group"]["age"], g["rows"]) for g in groups] == [
        ("under 25", 25),
        ("25 to under 60", 35),
        ("60 or more", 40),
    ]
    assert len(judged(table, ["age"], bins={"age": "each"})["groups"]) == 100
    assert [repr(g["group"]["code"]) for g in judged(table, ["code"])["groups"]] == [
        "1",
        "2",
        "None",
    ]


def test_comparisons_contain_every_choice_of_rates():
    random = np.random.default_rng(0)
    for _ in range(300):
        ends = np.sort(random.integers(0, 6, (3, 2))).tolist()
        rates = [Bounds(Fraction(low, 5), Fraction(high, 5)) for low, high in ends]
        corners = list(product(*(range(low, high + 1) for low, high in ends)))
        gaps = [Fraction(max(corner) - min(corner), 5) for corner in corners]
        assert metrics.greatest(metrics.shortfalls(rates)) == Bounds(min(gaps), max(gaps))
        ratio = metrics.least(metrics.ratios_to_best(rates))
        if all(map(max, corners)):
            ratios = [Fraction(min(corner), max(corner)) for corner in corners]
            assert ratio == Bounds(min(ratios), max(ratios))
        else:
            assert ratio is None


def parity_model():
    """Favors an odd number of ones, which no network of small families can capture."""
    inputs = pd.DataFrame(product([0, 1], repeat=6), columns=list("uvwxyz"))
    return DecisionTreeClassifier(random_state=0).fit(inputs, inputs.sum(axis=1) % 2)


def parity_rows(random, rates, rows):
    bits = random.integers(0, 2, (2 * rows, 6))
    bits[:, -1] = (
        bits[:, :-1].sum(axis=1) + (random.random(2 * rows) < np.repeat(rates, rows))
    ) % 2
    return pd.DataFrame(bits, columns=list("uvwxyz")).assign(group=np.repeat(["a", "b"], rows))


@pytest.mark.parametrize("population", ["network", "independent"])
def test_few_verdicts_are_wrong_even_when_the_population_fits_badly(population):
    model, random = parity_model(), np.random.default_rng(0)
    wrong = wrong_proofs = runs = 0
    for ratio, rows, _ in product([0.7, 0.79, 0.81, 0.9], [40, 300, 3000], range(5)):
        table = parity_rows(random, [0.7 * ratio, 0.7], rows)
        report = eh.verify(model, table, protected="group", favorable=1, population=population)
        false = "certified" if ratio < 0.8 else "refuted"
        wrong += report.verdict == false
        wrong_proofs += report.population_verdict == false
        runs += 1
    assert wrong <= 0.05 * runs < wrong_proofs


def test_clear_cases_are_decided():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0.0, 1.0]}), [1, 0])
    random = np.random.default_rng(0)
    for (ratio, verdict), _ in product([(0.6, "refuted"), (1.0, "certified")], range(10)):
        x = random.random(4000) / np.repeat([ratio, 1.0], 2000)
        table = pd.DataFrame({"x": x, "group": np.repeat(["a", "b"], 2000)})
        report = eh.verify(model, table, protected="group", favorable=1)
        assert (report.verdict, report.population_verdict) == (verdict, verdict)


def test_a_proof_that_contradicts_the_rows_withdraws_the_verdict():
    table = parity_rows(np.random.default_rng(0), [0.2, 0.8], 1000)
    options = {"protected": "group", "favorable": 1, "population": "independent"}
    report = eh.verify(parity_model(), table, **options).to_dict()
    assert (report["verdict"], report["population_verdict"]) == ("unknown", "certified")
    assert "disagree" in report["reason"]
    assert eh.verify(parity_model(), table, **options, confidence=None).verdict == "refuted"


def test_a_time_limit_leaves_the_intervals_to_decide():
    table = parity_rows(np.random.default_rng(0), [0.2, 0.8], 1000)
    report = eh.verify(
        parity_model(), table, protected="group", favorable=1, time_limit=0
    ).to_dict()
    assert (report["verdict"], report["population_verdict"]) == ("refuted", "unknown")
    assert report["groups"][0]["verified"] == [0, 1]
    assert any("time limit" in line for line in report["assumptions"])
