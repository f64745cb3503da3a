import csv
import re

import pandas as pd
import pytest

import evenhand as eh
from evenhand.reports.spreadsheets import write_csv
from tests.reports.samples import COLUMN, MAKERS, sample


def cells(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize("name", MAKERS)
def test_every_report_exports_its_numbers_and_no_formula(name, tmp_path):
    tables, paths = (
        sample(name).tables(witnesses=True),
        sample(name).to_csv(tmp_path, witnesses=True),
    )
    assert sorted(paths) == sorted(tmp_path.iterdir())
    assert name in ("property", "encoding") or any(
        len(frame.select_dtypes("float").dropna(axis=1).columns) for frame in tables.values()
    )
    for frame, path in zip(tables.values(), paths, strict=True):
        assert not any(isinstance(cell, list | dict | tuple) for cell in frame.to_numpy().flat)
        read = pd.read_csv(path).set_axis(frame.columns, axis=1)
        numbers = frame.select_dtypes("number").columns
        pd.testing.assert_frame_equal(read[numbers].astype(float), frame[numbers].astype(float))
        assert not [cell for row in cells(path) for cell in row if re.match(r"[=+@]|-\D", cell)]


def test_groups_and_metrics_are_the_numbers_of_the_json():
    fields, tables = sample("verify").to_dict(), sample("verify").tables()
    for group, (_, line) in zip(fields["groups"], tables["groups"].iterrows(), strict=True):
        assert line[COLUMN] == group["group"][COLUMN]
        assert [line["interval_lower"], line["interval_upper"]] == group["interval"]
        assert line["true_positive_rate_observed"] == group["true_positive_rate"]["observed"]
    observed = tables["metrics"].set_index("metric")["observed"].to_dict()
    assert observed == {name: metric["observed"] for name, metric in fields["metrics"].items()}


def test_an_undefined_number_is_a_gap_in_a_column_of_numbers():
    groups = sample("nobody favored").tables()["groups"]
    for name in ("ratio_observed", "verified_lower"):
        assert groups[name].dtype == float
        assert groups[name].isna().all()


@pytest.mark.parametrize(
    ("column", "exported"), [("rows", "rows (group)"), ("witness", "witness"), (3, 3)]
)
def test_a_protected_column_may_have_any_name(column, exported):
    table = pd.DataFrame({column: ["a", "b", "b"], "hired": [1, 0, 1]})
    groups = eh.verify("hired", table, protected=[column], favorable=1).tables()["groups"]
    assert (groups[exported].tolist(), groups["rows"].tolist()) == (["a", "b"], [1, 2])


def test_a_scan_that_finds_nothing_still_has_its_columns(tmp_path):
    report = eh.scan("hired", pd.DataFrame({"g": list("aabb"), "hired": [0, 1, 0, 1]}), ["g"])
    empty = report.tables()["findings"]
    assert (len(empty), list(empty)) == (0, list(sample("scan").tables()["findings"]))
    report.to_csv(tmp_path)
    assert cells(tmp_path / "scan-findings.csv") == [list(empty)]


@pytest.mark.parametrize(
    "text",
    ["=1+1", "+1", "-1+1", "@A1", "  =1", "\t=1", "\r=1", "\uff1d1", "a;=1", 'a;"=1', "a\n=1"],
)
def test_text_is_no_formula_in_a_cell_or_a_header_however_the_line_is_split(text, tmp_path):
    [path] = write_csv(tmp_path, {"t": pd.DataFrame({"first": ["x"], text: [text]})})
    assert [row[1].replace("'", "") for row in cells(path)] == [text, text]
    for delimiter in ",;\t":
        starts = {cell.strip()[:1] for row in cells(path, delimiter) for cell in row}
        assert starts.isdisjoint("=+-@\uff1d")


def test_numbers_and_ordinary_text_are_left_alone(tmp_path):
    row = {"a": -0.25, "b": -3, "c": "-1.5", "d": "25 - 45", "e": "<=50K", "f": "Zoë, 東京"}
    [path] = write_csv(tmp_path, {"t": pd.DataFrame([row])})
    assert cells(path)[1] == [str(cell) for cell in row.values()]
    assert path.read_text("utf-8-sig").splitlines()[1].startswith("-0.25,-3,")


def test_any_names_give_distinct_files_inside_the_folder(tmp_path):
    names = ["../a", "..\\a", "A b", "a/b", "東" * 300, "東" * 301]
    paths = write_csv(tmp_path / "new", {name: pd.DataFrame({"x": [1]}) for name in names})
    assert {path.parent for path in paths} == {tmp_path / "new"}
    assert len({path.name.casefold() for path in paths}) == len(names)


def test_a_folder_that_is_a_file_is_refused_and_kept(tmp_path):
    (tmp_path / "data").write_text("mine")
    with pytest.raises(eh.InputError, match="Cannot make the folder"):
        sample("solve").to_csv(tmp_path / "data")
    assert (tmp_path / "data").read_text() == "mine"
