"""What helps a user act on a report: given edges, the columns at fault, rows needed, changes."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import evenhand as eh
from tests.oracles import contains, rate_by_predicting
from tests.verifiers.groups.test_judging import decisions, judged

LOANS = eh.loan_applications(4000)


def test_a_given_structure_keeps_just_the_stated_ties():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"u": random.integers(0, 2, 400), "group": ["a", "b"] * 200})
    table = table.assign(v=table.u, w=table.u, link=table.u)
    rules = eh.Rules("u == 1 and v == 1 and w == 1")
    share = table.u[::2].mean()
    for structure, expected in (
        ({}, share**3),
        ({"v": ["u", "group"]}, share**2),
        ({"link": ["u"], "v": ["link"], "w": ["link"]}, share),
        ({"w": ["u", "v"]}, share**2),
    ):
        report = eh.verify(rules, table, protected="group", favorable=True, structure=structure)
        assert report.to_dict()["groups"][0]["verified"] == pytest.approx([expected] * 2)
        rows, learner = report.population.groups[0].rows, report.population.learner
        bounds = report.result.groups[0].rate.figure["verified"]
        assert contains(bounds, rate_by_predicting(rules, list("uvw"), True, learner, rows))
    with pytest.raises(eh.InputError, match="circle"):
        eh.verify(
            rules, table, protected="group", favorable=True, structure={"u": ["v"], "v": ["u"]}
        )


def test_the_column_that_carries_the_disparity_comes_first(command, tmp_path):
    LOANS.to_csv(tmp_path / "loans.csv", index=False)
    options = ["--protected", "sex", "--favorable", "true", "--explain"]
    for rules, culprit in (
        ("debt < 9000 and income > 30000 and age > 25", "income"),
        ("age > 25 and work != 'part-time'", "work"),
    ):
        report = command(
            "verify", tmp_path / "loans.csv", "--rules", rules, *options, "--json"
        ).json
        before = report["metrics"]["disparate_impact"]["observed"]
        first, *others = report["attribution"]
        assert (first["column"], before < 0.75) == (culprit, True)
        assert first["disparate_impact"]["observed"] > 0.95
        assert first["disparate_impact"]["verified"][0] > 0.95
        for other in others:
            assert other["disparate_impact"]["observed"] == pytest.approx(before, abs=0.03)
    outcome = command("verify", tmp_path / "loans.csv", "--rules", rules, *options)
    assert "Which columns carry the disparity" in outcome.out


def test_rows_needed_is_the_least_that_reach_the_precision():
    def reach(rows):
        return binomtest(rows // 2, rows).proportion_ci(1 - 0.05 / 4).high - 0.5

    needed = eh.rows_needed(0.02, groups=4)
    assert reach(needed + needed % 2) <= 0.02 < reach(needed - 2 + needed % 2)
    assert eh.rows_needed(0.02, groups=4, rate=0.05) < needed / 3


def test_an_unknown_verdict_says_how_many_rows_would_decide_it():
    report = judged(decisions(a=(45, 100), b=(50, 100)))
    factor = report["rows_needed"] / 200
    assert "rows in all would decide it" in report["reason"]
    for times, verdict in ((int(factor * 0.85), "unknown"), (int(factor) + 1, "certified")):
        table = decisions(a=(45 * times, 100 * times), b=(50 * times, 100 * times))
        assert judged(table)["verdict"] == verdict
    assert judged(decisions(a=(40, 100), b=(50, 100)))["rows_needed"] is None


def test_before_and_after(command, tmp_path):
    before, after = (judged(decisions(a=(hired, 1000), b=(500, 1000))) for hired in (0, 500))
    change = eh.before_after(before, after).to_dict()
    assert (change["verdict_before"], change["verdict"]) == ("refuted", "certified")
    assert change["metrics"]["disparate_impact"]["change"] == 1
    assert [group["change"] for group in change["groups"]] == [0.5, 0]

    (tmp_path / "a.json").write_text(json.dumps(before))
    (tmp_path / "b.json").write_text(json.dumps(after), encoding="utf-16")
    outcome = command("diff", tmp_path / "a.json", tmp_path / "b.json")
    assert (outcome.status, "+50.0%" in outcome.out) == (0, True)
    (tmp_path / "b.json").write_text("[]")
    assert command("diff", tmp_path / "a.json", tmp_path / "b.json").status == 2
