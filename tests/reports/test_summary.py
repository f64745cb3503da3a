"""The summary: its figures, its agreement with the chart and the table, and its next step."""

import json
import re
import shlex
import subprocess
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.ir.bounds import Bounds
from evenhand.reports.charts import IntervalChart
from evenhand.reports.document import TOO_WIDE, Details, Table, copyable, level, span_if_narrow
from tests.reports.samples import BAD, COLUMN, GOOD, MAKERS, certify, people, sample

WORDS = {"certified": "meets", "refuted": "falls short", "unknown": "undecided"}
RULES = [
    {"min_ratio": 0.8},
    {"min_ratio": 0.7, "reference": {"g": "group0"}},
    {"min_ratio": None, "max_difference": 0.15},
    {"min_ratio": 0.1, "max_odds_difference": 0.2},
    {"min_ratio": None, "min_opportunity_ratio": 0.8},
    {"min_ratio": 0.3, "max_predictive_difference": 0.2},
]
NUMBER = r"(\d[\d,]*(?:\.\d+)?)"


def first(report, kind):
    return next(block for block in report.blocks() if isinstance(block, kind))


def random_case(seed):
    random = np.random.default_rng(seed)
    sizes = [60, *random.choice([3, 15, 150, 600], random.integers(1, 5))]
    group = np.repeat(np.arange(len(sizes)), sizes)
    truth = random.random(len(group)) < random.uniform(0.3, 0.7, len(sizes))[group]
    spread = random.choice([0.03, 0.3])
    chances = random.uniform(0.5 - spread, 0.6 + spread, (len(sizes), 2))[group, truth.astype(int)]
    table = pd.DataFrame({"g": [f"group{each}" for each in group], "y": truth})
    table["d"] = random.random(len(group)) < chances
    table.loc[60 : 60 + random.choice([-1, -1, 1]), "g"] = None
    options = {
        "confidence": random.choice([0.95, None]),
        "min_group_size": int(random.choice([0, 10])),
        **RULES[seed % len(RULES)],
    }
    return table, eh.verify("d", table, protected=["g"], favorable=True, label="y", **options)


def counted(table, group, measure):
    """From the rows themselves."""
    rows = table[table["g"] == group["g"]]
    hits = {
        "selection_rate": rows["d"],
        "true_positive_rate": rows["d"][rows["y"]],
        "false_positive_rate": rows["d"][~rows["y"]],
        "positive_predictive_value": rows["y"][rows["d"]],
    }[measure]
    return int(hits.sum()), len(hits)


def numbers(pattern, text):
    return [Fraction(each.replace(",", "")) for each in re.search(pattern, text).groups()]


def check_headline(table, fields):
    summary = fields["summary"]
    worst, headline, finding = summary["worst"], summary["headline"], summary["finding"]
    groups = worst["group"], worst["compared_with"]["group"]
    (hits, rows), (other_hits, other_rows) = (counted(table, g, worst["measure"]) for g in groups)
    rate, other = Fraction(hits, rows), Fraction(other_hits, other_rows)
    assert re.findall(r"group\d", headline) == [each["g"] for each in groups]
    shown = numbers(f"{NUMBER}% .*against {NUMBER}%", headline)
    assert shown == pytest.approx([100 * rate, 100 * other], abs=0.051)
    counts = numbers(f"{NUMBER} of {NUMBER} .*against {NUMBER} of {NUMBER}", finding)
    assert counts == [hits, rows, other_hits, other_rows]

    figure, limit = numbers(f"a (?:ratio|gap) of {NUMBER}.*? at (?:least|most) {NUMBER}", finding)
    if "ratio" in worst:
        assert (figure, worst["ratio"]) == pytest.approx((rate / other,) * 2, abs=0.0051)
        assert figure < limit
    else:
        assert figure == pytest.approx(100 * (other - rate), abs=0.051)
        assert figure > limit
    assert worst["people"] == pytest.approx(float(other * rows - hits))
    assert fields["metrics"][worst["metric"]]["verdict"] == "refuted"


def test_a_headlines_figures_give_its_ratio_and_no_two_parts_disagree():
    seen = set()
    for seed in range(60):
        table, report = random_case(seed)
        fields, worst = report.to_dict(), report.summary.worst
        expected = {
            each["group"]["g"] or "(missing)": "not judged"
            if each["left_out"]
            else WORDS[each["verdict"]]
            for each in fields["groups"]
        }
        chart = first(report, IntervalChart)
        assert {row.name: row.status.word for row in chart.rows} == expected
        assert {row[0]: row[-1].word for row in first(report, Table).rows} == expected
        assert all(row.status.cause for row in chart.rows if row.status.word == "undecided")
        headline = report.summary.headline
        assert ("falls short" in headline) == (report.verdict == "refuted") == bool(worst)
        assert ("falls short" in expected.values()) == (report.verdict == "refuted")
        assert (" meet the rule" in headline) == (report.verdict == "certified")
        if worst:
            check_headline(table, fields)
            (mark,) = (row for row in chart.rows if row.name == worst["group"]["g"])
            assert mark.status.word == "falls short"
            assert mark.value == pytest.approx(worst["rate"])
            assert mark.value < chart.threshold.value
        seen.add(worst["measure"] if worst else report.verdict)
    assert len(seen) == 6


def test_a_tiny_group_neither_leads_nor_sets_the_standard():
    counts = {"best": (2, 2), "worst": (0, 3), "high": (800, 1000), "lower": (400, 1000)}
    rows = [(name, at < hits) for name, (hits, size) in counts.items() for at in range(size)]
    report = eh.verify("d", pd.DataFrame(rows, columns=["g", "d"]), protected="g", favorable=True)
    worst = report.summary.worst
    assert (worst["group"], worst["compared_with"]["group"]) == ({"g": "lower"}, {"g": "high"})
    assert (worst["ratio"], worst["people"], worst["people_to_meet_rule"]) == (0.5, 400, 240)
    assert re.search(r"\nlower +<0.0001 +<0.0001 +yes", report.to_text(details=True))


@pytest.mark.parametrize("name", MAKERS)
def test_the_terminal_has_the_summary_and_one_table_in_80_columns(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    report = sample(name)
    lines = str(report).splitlines()
    assert [line for line in lines if cell_len(line) > 80 and not line.startswith("  ")] == []
    assert sum(line.startswith("──") for line in lines) <= 1
    summary = json.loads(json.dumps(report.to_dict(), allow_nan=False))["summary"]
    assert "".join(summary["headline"].split()) in "".join(str(report).split())
    assert report.to_text(details=True).count("\n") >= len(lines) - 1


def test_a_fitted_rate_is_labelled_and_kept_out_of_the_main_table_and_chart():
    report = sample("verify")
    assert not any("roved" in name for name in first(report, Table).columns)
    assert not any(row.proved for row in first(report, IntervalChart).rows)
    assert any(isinstance(b, Details) and "fitted" in b.title for b in report.blocks())
    assert all(row.proved for row in first(sample("program"), IntervalChart).rows)
    assert span_if_narrow(Bounds(Fraction(5, 100), Fraction(71, 100))) == TOO_WIDE


def test_a_population_that_was_learned_never_passes_for_a_declared_one():
    table = eh.loan_applications(300)
    model = DecisionTreeClassifier(max_depth=1).fit(table[["income"]], table["loan"])
    options = {"protected": ["sex"], "favorable": "approved"}
    learned = eh.verify(model, table, **options).population
    report = eh.verify(model, population=learned, **options)
    chart = first(report, IntervalChart)
    assert all("fitted" in each for each in (chart.title, first(report, Table).title))
    assert {(row.proved, row.status) for row in chart.rows} == {(None, "undecided: only fitted")}


@pytest.mark.parametrize(
    ("options", "step"),
    [
        ("--rules income>35000 --favorable true --protected sex", "--explain"),
        ("--decision loan --favorable approved --protected some", "--missing-groups ignore"),
        ("--decision loan --favorable approved --protected rare", "--min-group-size 30"),
        ("--decision loan --favorable approved --protected region --within tenth", "--pooled"),
        ("--decision loan --favorable approved --protected sex --label loan", "evenhand repair"),
    ],
)
def test_the_next_step_is_a_command_that_runs(options, step, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = eh.loan_applications(2000)
    table["some"], table["tenth"] = table["region"].mask(table.index < 900), table.index % 10
    table.assign(rare=table["region"].mask(table.index < 5, "isles")).to_csv(
        "my t.csv", index=False
    )
    printed = command("verify", "my t.csv", *options.split()).out.replace("\\\n", "")
    words = shlex.split(re.search(r"^  evenhand .*", printed, re.MULTILINE)[0])
    assert step in " ".join(words)
    assert command(*words[1:]).status in (0, 1, 3)


def test_the_label_and_its_good_value_are_named_as_the_table_spells_them():
    table = pd.DataFrame({"g": ["a", "b"] * 200, "d": ["yes", "no"] * 200, "y": [0, 0, 1, 1] * 100})
    options = {"label": "y", "favorable_label": "0", "max_opportunity_difference": 0.1}
    report = eh.verify("d", table, protected="g", favorable="yes", min_ratio=None, **options)
    assert "among people whose y is 0, 0.0% get 'yes'" in report.summary.headline


def test_a_command_with_a_line_break_can_be_pasted():
    words = ["--protected", "Stated\nsex's \\ \u202e", "a b"]
    shown = " ".join(copyable(f"evenhand {shlex.join(words)}"))
    assert shown.isprintable()
    echo = 'evenhand() { printf "%s|" "$@"; }; '
    assert subprocess.check_output(["bash", "-c", echo + shown]).decode() == "|".join([*words, ""])


def test_a_report_without_a_summary_still_opens():
    saved = [sample("plain").to_dict(), sample("verify").to_dict()]
    released = [{key: own for key, own in each.items() if key != "summary"} for each in saved]
    assert eh.before_after(*released).summary == eh.before_after(*saved).summary


def test_certify_names_the_group_and_lists_every_budget_and_each_change_once():
    budgets = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    report = certify(DecisionTreeClassifier(max_depth=1), bias="flip(9)", curve=budgets)
    assert [int(row[0]) for row in first(report, Table).rows] == budgets
    assert "is most exposed" in report.summary.text
    (examples,) = next(b.blocks for b in report.blocks() if b.title == "Examples")
    changes = [change for _, change in examples.rows]
    assert len(changes) == len(set(changes))
    altered = " ".join(rows for rows, _ in examples.rows)
    assert set(re.findall("from (.*?) to (.*?)\\.", altered)) <= {
        (repr(GOOD), repr(BAD)),
        (repr(BAD), repr(GOOD)),
    }
    assert f"({COLUMN} = " in altered


def test_compare_keeps_its_overall_share():
    fields = sample("agreement").to_dict()
    differing = sum(each["differing"] for each in fields["groups"])
    assert (fields["share"]["differing"], fields["share"]["rows"]) == (differing, len(people()))
    assert fields["summary"]["headline"].startswith(f"{differing:,} of 1,500 people")


def test_a_scan_counts_a_subgroup_once():
    table = pd.DataFrame({"g": ["a", "b"] * 200, "d": [1, 0] * 200, "y": [0, 0, 1, 1] * 100})
    report = eh.scan("d", table, ["g"], favorable=1, label="y")
    assert len(report.error_findings) == 2
    assert "1 subgroup is" in report.summary.text
    assert "2 subgroups" not in report.summary.text


def test_mitigate_says_when_another_gap_grew():
    def scanned(wrong):
        table = pd.DataFrame({"g": ["a"] * 400 + ["b"] * 400, "y": [0, 1] * 400})
        table["d"] = table["y"].mask(table.index < wrong, 1)
        return eh.scan("d", table, ["g"], favorable=1, label="y", confidence=None)

    report = sample("mitigate")
    before, after = (replace(report.before, scan=scanned(wrong)) for wrong in (80, 200))
    chosen = next(each for each in report.trials if each.source)
    summary = replace(report, before=before, after=after, chosen=chosen).summary
    assert summary.headline.endswith("but another gap grew.")
    assert "false positive rate rose from 20.0 to 50.0 points" in summary.text
    assert "grew" not in replace(report, before=after, after=before, chosen=chosen).summary.text


def test_a_confidence_is_rounded_down():
    assert list(map(level, [0.95, 0.9834, 0.995, 0.99876])) == [
        "95%",
        "over 98%",
        "99.5%",
        "over 99.8%",
    ]


def test_a_certificate_names_the_worst_group_that_it_leaves_out():
    rows = [("a", 0), ("a", 1), ("b", 0), ("b", 1)] * 500 + [("few", 1)] * 9 + [("tiny", 0)] * 30
    table = pd.DataFrame(rows, columns=["group", "hired"])
    report = eh.verify("hired", table, protected=["group"], favorable=1, min_group_share=0.02)
    assert report.summary.headline.endswith("left out, such as group = tiny (30 rows, 0.0%).")
