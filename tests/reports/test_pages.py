import importlib
import pkgutil
import re

import pandas as pd
import pytest

import evenhand as eh
import evenhand.reports
from evenhand.reports.charts import MOST_ROWS, ChartAxis, CurveChart, IntervalChart
from evenhand.reports.document import Notes, Section, Table, percent
from evenhand.reports.html import to_page
from evenhand.reports.report import Report
from evenhand.reports.summary import Summary
from evenhand.reports.terminal import to_text
from tests.reports.samples import COLUMN, MAKERS, PRIVATE, VALUES, sample


def chart_of(report, kind=IntervalChart):
    return next(block for block in report.blocks() if isinstance(block, kind))


def everywhere(text):
    blocks = [Summary(None, text), Table(text, [text], [[text]], caption=text), Notes(text, [text])]
    return [Section(text, None, blocks)]


def test_every_kind_of_report_has_a_sample():
    for module in pkgutil.iter_modules(evenhand.reports.__path__):
        importlib.import_module(f"evenhand.reports.{module.name}")
    kinds = {kind for kind in Report.__subclasses__() if kind.__module__.startswith("evenhand.")}
    assert kinds == {type(sample(name)) for name in MAKERS}


@pytest.mark.parametrize("name", ["certify", "agreement", "individual", "property"])
def test_values_of_single_rows_are_written_only_on_request(name, tmp_path):
    def written(**options):
        report.to_html(tmp_path / "page.html", **options)
        tables = report.to_csv(tmp_path, **options)
        texts = [path.read_text("utf-8") for path in [tmp_path / "page.html", *tables]]
        return [bool(private.search(text)) for text in (texts[0], "".join(texts[1:]))]

    report, private = sample(name), re.compile(rf"(?<![\w.])\d+0,?{PRIVATE[0]},?{PRIVATE[1:]}\b")
    assert written() == [False, False]
    assert not private.search(report._repr_html_())
    assert written(witnesses=True) == [True, True]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[red]a[/red] :smile: [/] \\[", "[red]a[/red] :smile: [/] \\["),
        ("\x1b[2J\x9b\x07", r"\x1b[2J\x9b\x07"),
        ("a\rb\nc\u2028d", r"a\rb\nc\u2028d"),
        ("\u202eab\udc80", r"\u202eab\udc80"),
    ],
    ids=["markup", "escapes", "line ends", "direction"],
)
def test_markup_and_control_characters_are_shown_and_not_obeyed(text, shown):
    assert to_text(everywhere(text), details=True).count(shown) == 8
    page = to_page(text, everywhere(text))
    assert page.encode().count(shown.encode()) == 11


def test_the_terminal_shows_no_chart_witness_list_or_provenance():
    text = sample("certify").to_text(details=True)
    assert "Certified share by the number" in text
    assert not re.search("Which predictions survive|Changes that alter|SHA-256|\n\n\n", text)


def test_a_finding_of_scan_selects_its_rows_whatever_they_are_called():
    # pandas 2 has no way to name a column that holds a quotation mark.
    name = COLUMN.replace('"', "") if pd.__version__.startswith("2.") else COLUMN
    for value in VALUES:
        table = pd.DataFrame({name: [value, "a", "b"] * 100, "hired": [1, 0, 0] * 100})
        query = eh.scan("hired", table, [name]).tables()["findings"]["query"][0]
        assert len(table.query(query).groupby("hired")) == 1
        assert len(table.query(query)) in (100, 200)


@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ({}, 0.8 * 0.6),
        ({"reference": {"g": "b"}}, 0.8 * 0.5),
        ({"max_difference": 0.05}, 0.55),
        ({"min_ratio": None, "max_difference": 0.3}, 0.3),
    ],
)
def test_the_threshold_is_the_lowest_rate_that_passes(options, threshold):
    hired = [int(row < count) for count in (60, 50, 35) for row in range(100)]
    table = pd.DataFrame({"g": ["a"] * 100 + ["b"] * 100 + ["c"] * 100, "hired": hired})
    report = eh.verify("hired", table, protected=["g"], favorable=1, confidence=None, **options)
    chart = chart_of(report)
    assert chart.threshold.value == pytest.approx(threshold)
    assert [row.name for row in chart.rows] == ["c", "b", "a"]
    assert [row.status.word == "falls short" for row in chart.rows] == [
        row.value < threshold for row in chart.rows
    ]


def test_a_sample_has_no_band_that_could_disagree_with_its_verdicts():
    chart = chart_of(sample("verify"))
    assert chart.threshold.interval is None
    refuted = [row for row in chart.rows if row.status.verdict == "refuted"]
    assert max(row.value for row in refuted) < chart.threshold.value


def test_a_chart_of_many_groups_keeps_the_refuted_ones_and_says_what_it_omits():
    rows = [(f"tiny {n}", 0) for n in range(300)] + [("low", int(n < 100)) for n in range(500)]
    table = pd.DataFrame(rows + [("high", int(n < 400)) for n in range(500)], columns=["g", "d"])
    chart = chart_of(eh.verify("d", table, protected=["g"], favorable=1))
    verdicts = {row.name: row.status.verdict for row in chart.rows}
    assert (len(verdicts), verdicts["low"], "high" in verdicts) == (MOST_ROWS, "refuted", True)
    assert "20 of 302 groups" in chart.caption


def test_no_threshold_is_drawn_where_the_ratio_is_undefined():
    assert chart_of(sample("nobody favored")).threshold is None


def test_a_scan_of_scores_states_its_cutoff_and_the_labels_own_value():
    table = pd.DataFrame({"g": ["a", "b"] * 200, "score": [1, 9] * 200, "y": [0, 0, 1, 1] * 100})
    options = {"threshold": "median", "favorable": "high", "label": "y", "favorable_label": 0}
    report = eh.scan("score", table, ["g"], **options)
    threshold = report.to_dict()["threshold"]
    assert threshold["is_median"]
    assert any(threshold["rule"] in line for line in report.assumptions())
    assert "False negative rate, among the rows where y is 0\n" in report.to_text(details=True)


def test_a_gap_is_drawn_on_its_own_side_of_zero():
    report = sample("scan")
    for row, gap in zip(chart_of(report).rows, report.findings, strict=True):
        assert row.value == pytest.approx(gap.rate - gap.rate_outside)
        assert row.interval[0] < row.value < row.interval[1]


@pytest.mark.parametrize("name", ["certify", "radii"])
def test_the_drawn_curve_is_the_reported_one(name):
    chart = chart_of(sample(name), CurveChart)
    for _, line in sample(name).curve(range(chart.last_budget + 1)).iterrows():

        def drawn(steps, budget=line["budget"]):
            return [share for start, share in steps if start <= budget][-1]

        assert drawn(chart.overall.certified) == line["certified"]
        assert drawn(chart.overall.not_refuted) == 1 - line["refuted"]
        assert all(drawn(group.certified) == line[group.name] for group in chart.groups)


@pytest.mark.parametrize("ends", [(0, 0), (0, 1), (0, 0.003), (-0.37, 0.6), (0, 0.7), (-1, 0)])
def test_an_axis_holds_its_numbers_in_a_few_steps(ends):
    axis = ChartAxis.around(*ends)
    assert axis.low <= ends[0] <= ends[1] <= axis.high + 1e-12
    assert 2 <= len(axis.ticks) <= 8


def test_nearly_all_is_not_shown_as_all():
    shares = [0, 1e-5, 0.5, 0.99999, 1, None]
    assert list(map(percent, shares)) == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%", "n/a"]
