import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import evenhand as eh
from evenhand.verifiers.subgroups.gaps import Split, radius_for

PROTECTED = ["sex", "race", "age"]


def people(rows, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "sex": random.choice(["F", "M"], rows),
            "race": random.choice(list("ABCD"), rows, p=[0.4, 0.3, 0.2, 0.1]),
            "age": random.integers(18, 80, rows),
            "skill": random.random(rows),
        }
    )


def planted(table, *effects, base=0.5):
    chance = base + sum(table.eval(query) * shift for query, shift in effects)
    return table.assign(hired=np.where(table["skill"] < chance, "yes", "no"))


@pytest.mark.parametrize(("rows", "base"), [(300, 0.5), (300, 0.03), (3000, 0.01)])
def test_a_fair_model_rarely_gets_a_finding(rows, base):
    scans = [eh.scan("hired", planted(people(rows, s), base=base), PROTECTED) for s in range(20)]
    assert sum(bool(report.findings) for report in scans) <= 1


def test_planted_subgroups_come_first_and_their_echoes_do_not_come_at_all():
    first, second = "sex == 'F' and 40 <= age < 60", "race == 'C' and age < 40"
    table = planted(people(12_000), (first, -0.4), (second, 0.25))
    report = eh.scan("hired", table, protected=PROTECTED).to_dict()
    assert [(f["query"], f["direction"], f["class"]) for f in report["findings"]] == [
        (first, "lower", "yes"),
        (second, "higher", "yes"),
    ]
    assert report["proved"]
    for finding in report["findings"]:
        inside = table.index.isin(table.query(finding["query"]).index)
        rate, outside = ((table["hired"] == "yes")[side].mean() for side in (inside, ~inside))
        figures = [finding[key] for key in ("support", "rate", "rate_outside", "score")]
        assert figures == pytest.approx([inside.mean(), rate, outside, abs(rate - outside)])
        assert 0 < finding["interval"][0] < finding["score"] < finding["interval"][1]


def test_a_subgroup_beside_a_larger_finding_is_not_lost_as_its_duplicate():
    first, second = "race in ['A', 'B'] and age >= 60", "race in ['C', 'D'] and age >= 60"
    table = planted(people(12_000), (first, 0.7), (second, 0.35), base=0.2)
    report = eh.scan("hired", table, PROTECTED, favorable="yes")
    assert report.findings[0].query == first
    assert len(report.findings) == 2
    assert report.findings[1].query == second


def test_a_split_in_two_is_one_finding_about_the_smaller_side():
    report = eh.scan("hired", planted(people(4000), ("race != 'B'", 0.3)), PROTECTED)
    assert [finding.query for finding in report.findings] == ["race == 'B'"]


def test_findings_are_ordered_and_distinct_when_everything_matters():
    table = planted(people(20_000), ("age / 80", 0.6), ("sex == 'M'", 0.2), base=0.0)
    findings = eh.scan("hired", table, PROTECTED).findings
    ends = [finding.interval[0] for finding in findings]
    assert len(findings) > 2
    assert ends == sorted(ends, reverse=True)
    members = [set(table.query(finding.query).index) for finding in findings]
    assert all(len(a & b) < 0.8 * len(a | b) for a in members for b in members if a is not b)
    assert len(eh.scan("hired", table, PROTECTED, max_findings=2).findings) == 2


def test_a_subset_of_forty_countries_is_found_and_proved():
    table = people(8000).assign(country=[f"c{n % 40:02}" for n in range(8000)])
    query = "sex == 'F' and country in ['c03', 'c11', 'c12', 'c20', 'c31', 'c38']"
    report = eh.scan("hired", planted(table, (query, 0.45)), ["sex", "country"])
    assert [finding.query for finding in report.findings] == [query]
    assert report.to_dict()["proved"]
    assert report.to_dict()["rule_sets"] == 3 * (2**40 - 1) - 1


def test_a_box_among_a_dozen_numeric_columns_is_found_and_the_proof_is_not_overstated():
    columns = [f"x{n}" for n in range(12)]
    table = pd.DataFrame(np.random.default_rng(0).random((12_000, 13)), columns=[*columns, "skill"])
    query = "x1 < 0.5 and x4 >= 0.4 and 0.2 <= x7 < 0.8 and x9 < 0.6"
    report = eh.scan("hired", planted(table, (query, 0.6), base=0.2), columns, effort=0.05)
    assert [finding.query for finding in report.findings] == [query]
    assert not report.to_dict()["proved"]
    assert "only in part" in " ".join(str(report).split())
    hurried = eh.scan("hired", planted(table, base=0.2), columns, time_limit=0).to_dict()
    assert (hurried["proved"], hurried["unseen_gap"]) == (False, None)


def test_when_nothing_is_found_the_unseen_gap_shrinks_with_the_rows():
    small, large = (eh.scan("hired", planted(people(n)), PROTECTED) for n in (500, 30_000))
    assert not small.findings
    assert small.to_dict()["unseen_gap"] > 0.5 > 0.15 > large.to_dict()["unseen_gap"] > 0
    assert "could have gone unseen" in " ".join(str(large).split())


def test_error_rates_show_what_equal_rates_hide():
    table = planted(people(8000))
    random = np.random.default_rng(1)
    wrong = random.random(len(table)) < np.where(table["race"] == "B", 0.4, 0.1)
    table["good"] = np.where((table["hired"] == "yes") != wrong, "yes", "no")
    table.loc[:99, "good"] = None
    report = eh.scan("hired", table, PROTECTED, label="good", favorable="yes")
    assert not report.findings
    gaps = {gap.measure: gap for gap in report.error_findings}
    for measure, truth in [("false_positive_rate", "no"), ("false_negative_rate", "yes")]:
        rows = table.query(f"race == 'B' and good == '{truth}'")
        assert gaps[measure].query == "race == 'B'"
        assert gaps[measure].rate == pytest.approx((rows["hired"] != truth).mean())
    assert "100 rows have no label" in report.summary.text


def test_a_label_shares_the_risk_among_three_rates():
    table = planted(people(3000), ("sex == 'F'", 0.2))
    alone = eh.scan("hired", table, ["sex"], confidence=1 - 0.05 / 3).findings[0]
    shared = eh.scan("hired", table, ["sex"], label="hired", n_jobs=2).findings[0]
    assert shared.interval == pytest.approx(alone.interval)
    split = Split(*np.array([alone.count, alone.rows, alone.count_outside, alone.rows_outside]))
    ends = radius_for(0.05 / (3 * 2 * 2))  # Three rates, two rules, two ends.
    assert alone.interval[1] - alone.interval[0] == pytest.approx(
        split.upper_end(ends) - split.lower_end(ends)
    )


def test_every_kind_of_black_box_gives_the_same_findings_and_sees_the_table_once():
    table = planted(people(3000), ("age / 80", 0.8), base=0.0)
    model = LogisticRegression().fit(table[["age", "skill"]], table["hired"])
    seen = []

    def function(rows):
        seen.append(len(rows))
        return model.predict(rows[["age", "skill"]])

    recorded = table.assign(decided=model.predict(table[["age", "skill"]]))
    reports = [eh.scan(box, recorded, PROTECTED) for box in (model, function, "decided")]
    assert reports[0].findings
    assert reports[0].findings == reports[1].findings == reports[2].findings
    assert seen[0] == 3000 > sum(seen[1:])  # The rest are probes of its behavior.


def test_the_other_class_has_the_same_score_and_the_other_direction():
    table = planted(people(3000), ("race == 'C'", 0.3))
    yes, no = (eh.scan("hired", table, PROTECTED, favorable=c).findings[0] for c in ("yes", "no"))
    assert (yes.query, yes.is_higher) == (no.query, not no.is_higher)
    assert yes.interval == pytest.approx(no.interval)


def test_codes_cut_points_and_gaps_make_rules():
    table = people(6000).assign(code=lambda t: t["race"].map({"A": 1, "B": 2, "C": 3, "D": 4}))
    table = planted(table, ("code in [2, 4] and age >= 47", 0.4))
    report = eh.scan("hired", table, ["code", "age"], categorical=["code"], bins={"age": [33, 47]})
    assert report.findings[0].query == "code in [2, 4] and age >= 47"
    table["age"] = table["age"].mask((table["skill"] < 0.2) & (table["sex"] == "F"))
    assert eh.scan("hired", table, ["age"]).findings[0].query == "age.isna()"


@pytest.mark.parametrize("rows", [2, 50])
@pytest.mark.parametrize("confidence", [0.95, None])
def test_a_constant_model_and_a_tiny_table_give_a_report(rows, confidence):
    table = people(rows).assign(hired=0, good=0)
    report = eh.scan("hired", table, ["age"], favorable=1, label="good", confidence=confidence)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["findings"] == []
    assert "No subgroup" in str(report)


def test_a_page_shows_values_as_text(tmp_path):
    table = planted(people(2000), ("race == 'B'", 0.4)).replace({"race": {"B": "<script>"}})
    eh.scan("hired", table, PROTECTED).to_html(tmp_path / "scan.html")
    assert "race is &lt;script&gt;" in (tmp_path / "scan.html").read_text()


def broken(rows):
    raise RuntimeError("out of order")


def short(rows):
    return [0, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": broken}, "function broken.*out of order"),
        ({"model": short}, "200 rows from the function short"),
        ({"model": "skill"}, "Turn scores into decisions"),
        ({"model": "race"}, "favorable is required"),
        ({"favorable": "maybe"}, "'maybe' is not among"),
        ({"label": "race"}, "'race' is never 'yes'"),
        ({"protected": []}, "Give either protected"),
        ({"protected": ["sexe"]}, "Did you mean 'sex'"),
        ({"protected": ["same"]}, "all rows are alike"),
        ({"min_support": 5}, "min_support must be"),
        ({"min_support": 1}, "No subgroup holds"),
        ({"bins": 1}, "bins must be"),
        ({"bins": 10**6}, "bins must be"),
        ({"bins": {"age": [30, 20]}}, "rising numbers"),
        ({"bins": {"sex": 3}}, "no column 'sex'"),
        ({"categorical": ["skill"]}, "no column 'skill'"),
        ({"confidence": 95}, "confidence must be"),
        ({"max_rules": 0}, "max_rules must be"),
        ({"terms": {"a": ["b"]}}, "terms needs text"),
        ({"sample": True}, "sample needs a model"),
    ],
)
def test_bad_input_is_named(changes, message):
    arguments = {"model": "hired", "data": planted(people(200)).assign(same=1)}
    with pytest.raises(eh.InputError, match=message):
        eh.scan(**{**arguments, "protected": PROTECTED, **changes})


def findings(*arguments, **options):
    report = eh.scan(*arguments, protected=PROTECTED, **options)
    assert report.findings
    return [(gap.query, gap.count, gap.interval) for gap in report.findings + report.error_findings]


def test_a_threshold_scans_the_decisions_that_it_makes():
    table = planted(people(3000), ("age >= 50", -0.3))
    table["risk"] = table["skill"] + 0.3 * (table["sex"] == "F")
    table["made"] = np.where(table["risk"] < 0.6, "yes", "no")
    expected = findings("made", table, label="hired")
    options = {"threshold": 0.6, "favorable": "low", "label": "hired"}
    assert findings("risk", table, **options, favorable_label="yes") == expected
    assert findings(lambda rows: rows["risk"], table, **options, favorable_label="yes") == expected
    with pytest.raises(eh.InputError, match="favorable_label is required"):
        eh.scan("risk", table, PROTECTED, **options)
    above = findings(lambda rows: rows["risk"] > table["risk"].median(), table)
    assert findings("risk", table, threshold="median", favorable="high") == above

    model = LogisticRegression().fit(table[["age", "skill"]], table["hired"])
    table["made"] = model.predict_proba(table[["age", "skill"]])[:, 1] >= 0.8
    assert findings(model, table, threshold=0.8, favorable="yes") == findings("made", table)


def test_names_may_be_typed_in_another_case():
    table = planted(people(3000), ("race == 'B'", -0.3)).rename(columns={"race": "Stated race"})
    report = eh.scan("HIRED", table, ["Sex", "stated_race", "AGE"], bins={"Age": 3})
    assert table.query(report.findings[0].query).equals(table[table["Stated race"] == "B"])
    with pytest.raises(eh.InputError, match="no column 'Sex'"):
        eh.scan("hired", table.assign(SEX=1), ["Sex"])


def test_a_models_inputs_are_found_in_a_file_with_other_headings(tmp_path):
    table = planted(people(1000), ("age >= 50", -0.3))
    model = LogisticRegression().fit(table[["age", "skill"]], table["hired"])
    table.rename(columns={"age": "AGE", "skill": "Skill"}).to_csv(tmp_path / "people.csv")
    assert findings(model, tmp_path / "people.csv") == findings(model, table)


def test_amounts_with_a_stray_word_are_not_scanned_as_categories():
    table = planted(people(500)).astype({"age": str})
    table.loc[3, "age"] = "about 40"
    with pytest.raises(eh.InputError, match="'about 40' is not a plain number"):
        eh.scan("hired", table, PROTECTED)


def test_two_of_two_hundred_columns_are_found():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 2, (2000, 200))).add_prefix("x")
    hired = random.random(2000) < 0.3 + 0.4 * table.eval("x7 == 0 and x150 == 1")
    report = eh.scan("hired", table.assign(hired=hired), list(table), effort=0.1)
    assert [gap.query for gap in report.findings] == ["x7 == 0 and x150 == 1"]


def test_a_count_of_rule_sets_with_thousands_of_digits_can_be_written():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 1000, (4000, 16))).add_prefix("x")
    options = {"categorical": list(table), "time_limit": 0}
    report = eh.scan("hired", table.assign(hired=table.index % 2), list(table), **options)
    assert json.loads(json.dumps(report.to_dict()))["rule_sets"] == 10**300
