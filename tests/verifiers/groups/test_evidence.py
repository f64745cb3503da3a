"""A verdict claims no more than its evidence: on missing groups, populations and models."""

import json
from collections import Counter
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import evenhand as eh
from tests.verifiers.groups.test_judging import decisions, judged, verdicts

LIMITS = {
    "disparate_impact": "min_ratio",
    "statistical_parity": "max_difference",
    "equalized_odds": "max_odds_difference",
    "opportunity_ratio": "min_opportunity_ratio",
    "predictive_parity": "max_predictive_difference",
}


def rates_of(people, counts, is_hit):
    sizes, hits = Counter(), Counter()
    for person in filter(counts, people):
        sizes[person["a"], person["b"]] += person["weight"]
        hits[person["a"], person["b"]] += person["weight"] * is_hit(person)
    return {key: Fraction(hits[key], sizes[key]) for key in sizes}


def metric_of(people, name):
    def hired(person):
        return person["outcome"] == "hired"

    def good(person):
        return person["truth"] == "hired"

    kinds = {
        "equalized_odds": [(good, hired), (lambda person: not good(person), hired)],
        "opportunity_ratio": [(good, hired)],
        "predictive_parity": [(hired, good)],
    }.get(name, [(bool, hired)])
    rates = [rates_of(people, *kind).values() for kind in kinds]
    if LIMITS[name].startswith("min"):
        return min(rates[0]) / max(rates[0])
    return max(max(own) - min(own) for own in rates)


def placements(person):
    values = ([person[name]] if person[name] else "xy" for name in "ab")
    return [{**person, "a": a, "b": b} for a, b in product(*values)]


def people_with_gaps(random, weighted):
    def person(a, b, outcome=None, truth=None):
        outcome, truth = (own or random.choice(["hired", "no"]) for own in (outcome, truth))
        weight = int(random.integers(1, 4)) if weighted else 1
        return {"a": a, "b": b, "outcome": str(outcome), "truth": str(truth), "weight": weight}

    known = [
        person(a, b, *cell)
        for a, b in product("xy", "xy")
        for cell in [*product(["hired", "no"], repeat=2), *[(None, None)] * 2]
    ]
    patterns = [(None, "x"), (None, "y"), ("x", None), ("y", None), (None, None)]
    return known, [person(*patterns[at]) for at in random.integers(0, 5, 4)]


@pytest.mark.parametrize("seed", range(20))
def test_the_bounds_and_the_verdict_agree_with_every_placement(seed):
    random, name = np.random.default_rng(seed), list(LIMITS)[seed % 5]
    known, unplaced = people_with_gaps(random, weighted=seed % 2)
    values = [metric_of([*known, *own], name) for own in product(*map(placements, unplaced))]
    is_ratio = LIMITS[name].startswith("min")
    worst = min(values) if is_ratio else max(values)

    def judged_at(limit):
        limits = {"min_ratio": None, LIMITS[name]: min(max(float(limit), 0), 1)}
        options = {"label": "truth", "weights": "weight", "confidence": None, **limits}
        return judged(pd.DataFrame(known + unplaced), ["a", "b"], **options)

    step = Fraction(1 if is_ratio else -1, 10**6)
    least, greatest = judged_at(worst)["metrics"][name]["with_missing"]
    assert (least if is_ratio else greatest) == pytest.approx(float(worst))
    assert least - 1e-12 <= min(values) <= max(values) <= greatest + 1e-12
    among_known = metric_of(known, name)
    safe = min(worst, among_known) if is_ratio else max(worst, among_known)
    assert judged_at(safe - step)["verdict"] == "certified"
    if abs(safe - among_known) > abs(step):
        report = judged_at(limit := worst + step)
        fewest = next(
            size
            for size in range(1, 5)
            for some in combinations(unplaced, size)
            for own in product(*map(placements, some))
            if (metric_of([*known, *own], name) < limit) == is_ratio
        )
        assert report["verdict"] == "unknown"
        assert f"As few as {fewest} of them" in report["reason"]


def with_gaps(hired, rows, **groups):
    return pd.concat([decisions(**groups), decisions(gap=(hired, rows)).assign(group=None)])


def test_rejected_people_of_no_known_group_withhold_the_certificate():
    table = with_gaps(0, 2000, a=(1200, 2000), b=(2400, 4000))
    report = judged(table)
    assert (report["verdict"], report["rows_needed"]) == ("unknown", None)
    assert verdicts(report) == ["unknown"] * 3
    assert report["metrics"]["disparate_impact"]["with_missing"] == [0.5, 1]
    assert "As few as 501 of them" in report["reason"]
    ignoring = eh.verify(
        "outcome", table, protected="group", favorable="hired", missing_groups="ignore"
    )
    assert ignoring.verdict == "certified"
    assert "ignores the 2,000 people" in ignoring.summary.text


def test_a_few_missing_people_change_no_verdict_and_the_known_can_refute():
    assert judged(with_gaps(5, 20, a=(1200, 2000), b=(2400, 4000)))["verdict"] == "certified"
    assert judged(with_gaps(2000, 2000, a=(400, 2000), b=(2400, 4000)))["verdict"] == "refuted"


def test_the_intervals_cover_the_missing_people_too():
    table = with_gaps(0, 450, a=(1200, 2000), b=(2400, 4000))
    assert judged(table, confidence=None)["verdict"] == "certified"
    report = judged(table)
    assert report["verdict"] == "unknown"
    assert report["rows_needed"] > len(table)


def test_missing_people_can_make_a_small_or_an_unseen_group_count():
    table = with_gaps(0, 10, a=(600, 1000), b=(600, 1000), c=(5, 15))
    assert judged(table, min_group_size=26, confidence=None)["verdict"] == "certified"
    assert judged(table, min_group_size=25, confidence=None)["verdict"] == "unknown"
    crossed = decisions(a=(600, 1000), b=(600, 1000)).assign(region=["north", "south"] * 1000)
    crossed = pd.concat([crossed, decisions(c=(0, 50)).assign(region=None)])
    assert judged(crossed, ["group", "region"], confidence=None)["verdict"] == "unknown"


def test_a_pooled_reference_takes_each_missing_person_once():
    table = with_gaps(10, 30, a=(50, 100), b=(50, 100)).assign(region=["north", "south"] * 115)
    report = judged(table, ["group", "region"], reference={"group": "a"}, confidence=None)
    assert report["metrics"]["disparate_impact"]["with_missing"][0] == pytest.approx(
        (25 / 60) / (60 / 110)
    )


def test_the_finding_names_what_was_left_out():
    table = decisions(a=(500, 1000), b=(500, 1000), tiny=(0, 30)).assign(truth="hired")
    table.loc[:6, "truth"] = None
    report = eh.verify(
        "outcome", table, protected="group", favorable="hired", label="truth", min_group_size=50
    )
    assert "group = tiny (30 rows, 0.0%)" in report.summary.text
    assert "7 rows are left out of the error rates" in report.summary.text


RULE, OPTIONS = eh.Rules("score >= 1"), {"protected": ["sex"], "favorable": True}


def learned(population="network"):
    table = pd.DataFrame({"sex": ["F", "M"] * 20, "score": [0, 0, 1, 1] * 10})
    return eh.verify(RULE, table, population=population, **OPTIONS).population


@pytest.mark.parametrize("kind", ["network", "independent", "rows"])
def test_a_learned_population_stays_learned(kind, tmp_path):
    learned(kind).save(path := tmp_path / "people.json")
    edited = eh.DeclaredPopulation.load(path).shifted("score", 0.5).replaced("age", eh.Normal(0, 1))
    edited.save(again := tmp_path / "edited.json")
    fields = json.loads(again.read_text())
    del fields["learned"]
    (released := tmp_path / "released.json").write_text(json.dumps(fields | {"format_version": 1}))
    for population in (learned(kind), path, edited, again, released):
        report = eh.verify(RULE, population=population, **OPTIONS)
        assert (report.verdict, report.population_verdict) == ("unknown", "certified")
        assert verdicts(report.to_dict()) == ["unknown"] * 2
    assumed = eh.verify(RULE, population=path, assume_population=True, **OPTIONS)
    assert assumed.verdict == "certified"
    assert "assumed" in assumed.summary.text


def test_a_declared_population_with_people_of_no_group_is_not_certified():
    sex = eh.Categorical({"F": 0.3, "M": 0.3, None: 0.4})
    score = eh.Given(["sex"], {(None,): eh.Categorical({0: 1})}, eh.Categorical({0: 0.5, 1: 0.5}))
    people = eh.DeclaredPopulation({"sex": sex, "score": score})
    assert eh.verify(RULE, population=people, **OPTIONS).verdict == "unknown"
    ignoring = eh.verify(RULE, population=people, missing_groups="ignore", **OPTIONS)
    assert ignoring.verdict == "certified"


def test_training_rows_are_left_out_by_id_or_else_withhold_the_certificate():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=6000), "sex": ["F", "M"] * 3000})
    table["person"] = range(6000)
    train = table[:1000]
    model = LogisticRegression().fit(train[["x"]], train.x > 0)
    assert eh.verify(model, table[1000:], train=train, **OPTIONS).verdict == "certified"
    mixed = eh.verify(model, table[500:], train=train, **OPTIONS)
    assert (mixed.verdict, mixed.to_dict()["rows"]) == ("unknown", 5500)
    assert "500 of its rows match" in mixed.to_dict()["reason"]
    settled = eh.verify(model, table[500:], train=train, id="Person", **OPTIONS)
    assert (settled.verdict, settled.to_dict()["rows"]) == ("certified", 5000)
    assert "500 rows are left out" in settled.summary.text
    assert list(settled.rows_left_out().row) == list(range(500))


def test_random_decisions_are_no_proof_and_a_ranking_is_judged_as_a_whole():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"sex": ["F", "M"] * 3000, "score": random.random(6000)})

    def coin(rows):
        return rows.score.to_numpy() > random.random(len(rows))

    def upper_half(rows):
        return rows.score >= rows.score.median()

    drawn = eh.verify(coin, table, confidence=None, **OPTIONS).to_dict()
    assert (drawn["verdict"], drawn["basis"]) == ("certified", ["statistics"])
    assert eh.verify(coin, table[:20], confidence=None, **OPTIONS).verdict == "unknown"
    assert eh.verify(upper_half, table, **OPTIONS).verdict == "unknown"
    assert eh.verify(upper_half, table, confidence=None, **OPTIONS).verdict == "certified"


def test_the_report_lists_what_counts_as_unfavorable():
    table = decisions(a=(50, 100), b=(50, 100)).assign(truth=["good", "bad"] * 100)
    table.loc[60:70, "outcome"] = "waiting"
    report = judged(table, label="truth", favorable_label="good")
    assert (report["unfavorable"], report["unfavorable_labels"]) == (
        ["rejected", "waiting"],
        ["bad"],
    )
