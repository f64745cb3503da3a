import gzip
import os
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import evenhand as eh
from evenhand.readers.tables import delimited

CLEAN = (
    "sex,region,score,pay,hired\nF,NA,0.5,1200,True\nF,Émeraude,,35000,False\nF,EU,12.25,900,True\n"
)
EXPECTED = pd.DataFrame(
    {
        "sex": ["F", "F", "F"],
        "region": ["NA", "Émeraude", "EU"],
        "score": [0.5, np.nan, 12.25],
        "pay": [1200, 35000, 900],
        "hired": [True, False, True],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("35000", "35.000"),
    "thousands spaces": EUROPEAN.replace("35000", "35\u00a0000"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Hiring, 2026\n\n" + CLEAN,
    "padded title": "Hiring;;;;\n;;;;\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("True\n", "True\n,,,,\n\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "footnote": CLEAN + "\nSource: payroll\n",
    "units": CLEAN.replace("hired\n", "hired\n,,-,$,\n"),
    "totals": CLEAN + "Total,,12.75,37100,\n",
    "a word for the gap": CLEAN.replace(",,", ",N/A,"),
    "a question mark for the gap": CLEAN.replace(",,", ",?,"),
    "separate accents": CLEAN.replace("É", "E\u0301"),
    "unseen characters": CLEAN.replace("EU", "EU\u200b").replace("NA", "\u00a0NA"),
    "a spreadsheet's error": CLEAN.replace(",,", ",#DIV/0!,"),
    "titles with commas": "Hiring, 2026\nOffice: Paris, Lyon\nBy HR, May\n" + EUROPEAN,
    "a title of two lines": '"Hiring\nin 2026"\n' + CLEAN,
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("12.25", '"12,25"'),
    "a repeated header": CLEAN.replace("False\n", "False\n\ufeffsex,region,score,pay,hired\n"),
    "group names": "Person,Person,Test,Job,Job\n" + CLEAN,
    "a Markdown table": "| "
    + CLEAN.replace(",", " | ")
    .replace("\n", " |\n| ")[:-2]
    .replace("hired |\n", "hired |\n|---|---|---|--:|---|\n")
    .replace("--:", "---:"),
    "a code fence": f"```csv\n{CLEAN}```\n",
}


def read(folder, text, name="table.csv", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return eh.read_table(folder / name, **options)


@pytest.mark.parametrize("form", AS_SAVED)
def test_files_as_people_save_them(tmp_path, form):
    pd.testing.assert_frame_equal(read(tmp_path, AS_SAVED[form]), EXPECTED)


def test_other_containers(tmp_path):
    EXPECTED.to_excel(tmp_path / "table.xlsx", index=False, startrow=2)
    pd.testing.assert_frame_equal(eh.read_table(tmp_path / "table.xlsx"), EXPECTED)
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "table.csv.gz").equals(EXPECTED)
    assert read(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16").equals(EXPECTED)


def test_a_saved_index_is_not_taken_for_a_title(tmp_path):
    table = read(tmp_path, EXPECTED[["sex", "pay"]].to_csv())
    assert list(table) == ["Unnamed: 0", "sex", "pay"]


def test_a_first_row_with_gaps_is_kept(tmp_path):
    assert len(read(tmp_path, CLEAN.replace("hired\n", "hired\nF,,n/a,?,\n"))) == 4


def test_a_last_row_with_only_its_first_value_is_kept(tmp_path):
    assert len(read(tmp_path, CLEAN + "F,,,,\n")) == 4


@pytest.mark.parametrize("number", ["1.200", "1,200"])
def test_an_ambiguous_number_is_refused_until_the_mark_is_named(tmp_path, number):
    text = f"sex;pay\nF;{number}\nM;900\n"
    with pytest.raises(eh.InputError, match=f"{number} in the column 'pay'"):
        read(tmp_path, text)
    found = {mark: read(tmp_path, text, decimal=mark).pay[0] for mark in ".,"}
    assert sorted(found.values()) == [1.2, 1200]
    assert found[number[1]] == 1.2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("sex,pay\n", "no rows"),
        ("sex,pay,age\nF,1,30\nM,1,200,40\nF,3,50\n", "row 2 has more cells"),
        (CLEAN.encode("cp1252"), "not utf-8 text.*--encoding"),
        ('sex,pay\n"F,1\nM,2\n', "Cannot read"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(eh.InputError, match=message):
        read(tmp_path, content)


@pytest.fixture
def in_small_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "_CELLS_IN_A_CHUNK", 0)
    monkeypatch.setattr(delimited, "_LEAST_ROWS_IN_A_CHUNK", 2)
    monkeypatch.setattr(delimited, "ROWS_EXAMINED", 8)


@pytest.mark.parametrize("form", AS_SAVED)
def test_chunks_change_nothing(tmp_path, form, in_small_chunks):
    pd.testing.assert_frame_equal(read(tmp_path, AS_SAVED[form]), EXPECTED)


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("007", "A07", ["007", "A07"]),
        ("A07", "007", ["A07", "007"]),
        ("7", "1" + "0" * 20, [7, 1e20]),
        ("7", "07", ["7", "07"]),
        ("7", '"07"', ["7", "07"]),
        ("7", " 07", ["7", "07"]),
        ("7", "n/a", [7, np.nan]),
        ("7", "0,5", [7, 0.5]),
        ("7", "1.234,5", [7, 1234.5]),
        ("0,5", "1.200", [0.5, 1200]),
        ("", "x", [np.nan, "x"]),
        ("x", "", ["x", np.nan]),
        ("x", "TRUE", ["x", "TRUE"]),
        ("x", "x ", ["x", "x"]),
        ("true", "", [True, np.nan]),
        ("true", "1", ["true", "1"]),
    ],
)
def test_a_late_value_decides_its_columns_type(tmp_path, early, late, expected, in_small_chunks):
    table = read(tmp_path, "sex;code\n" + f"F;{early}\n" * 12 + f"M;{late}\n" * 2)
    wanted = pd.Series([expected[0]] * 12 + [expected[1]] * 2, name="code")
    pd.testing.assert_series_equal(table["code"], wanted)


def test_a_late_ambiguous_number_is_refused(tmp_path, in_small_chunks):
    with pytest.raises(eh.InputError, match=r"1.200 in the column 'pay'"):
        read(tmp_path, "sex;pay\n" + "F;900\n" * 12 + "M;1.200\n")


@pytest.mark.parametrize("before", [12, 13])
@pytest.mark.parametrize("surplus", [",200", ",200,000"])
def test_a_late_surplus_cell_is_refused(tmp_path, before, surplus, in_small_chunks):
    with pytest.raises(eh.InputError, match="more cells than the header"):
        read(tmp_path, "sex,pay\n" + "F,900\n" * before + f"M,1{surplus}\nF,900\n")


@pytest.mark.parametrize(
    "above", ["Hiring, 2026\n", "Hiring,Paris\n\n", "Exported by:,HR\nRows:,20\n", "Report\n"]
)
def test_a_title_may_be_as_wide_as_a_narrow_table(tmp_path, above):
    clean = "sex,hired\n" + "F,yes\nM,no\n" * 10
    assert read(tmp_path, above + clean).equals(read(tmp_path, clean))


@pytest.mark.parametrize("gap", ["", "\n"])
def test_an_unusual_row_is_not_taken_for_the_header(tmp_path, gap):
    table = read(tmp_path, f"sex,hired\nF,yes\n{gap}X,maybe\n" + "F,yes\nM,no\n" * 10)
    assert (list(table), len(table)) == (["sex", "hired"], 22)


def test_a_note_below_names_is_dropped_but_a_name_is_not(tmp_path):
    names = "name,sex\nAda,F\nBo,M\n"
    assert len(read(tmp_path, names + "Source: payroll\n")) == 2
    assert len(read(tmp_path, names + "Cy,\n")) == 3


def test_spaces_separate_columns_only_if_every_line_agrees(tmp_path):
    assert read(tmp_path, "sex  pay\nF    1200\nM     900\n").pay.tolist() == [1200, 900]
    assert list(read(tmp_path, "the comment\nall fine\nnot so fine\n")) == ["the comment"]
    assert list(read(tmp_path, "full name\nAda L\nBo K\n")) == ["full name"]


def test_a_long_cell_is_read(tmp_path):
    assert len(read(tmp_path, f"sex,essay\nF,{'word ' * 40_000}end\n").essay[0]) == 200_003


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ROWS = [list(EXPECTED), *EXPECTED.astype(object).where(EXPECTED.notna(), None).to_numpy().tolist()]


@pytest.mark.parametrize(
    "before",
    [
        {"empty": []},
        {"notes": [["About this file"], ["Made by HR"]]},
        {"legend": [["column", "meaning"], ["sex", "as stated"], ["pay", "per month"]]},
        {"hidden": ROWS[:2]},
    ],
)
def test_the_sheet_with_the_table_is_found(tmp_path, before, caplog):
    data = [["Hiring"], [], *([None, *row] for row in ROWS), [], [None, "Source: payroll"]]
    path = workbook(tmp_path / "book.xlsx", **before, data=data, more=[["Made by HR"]])
    pd.testing.assert_frame_equal(eh.read_table(path), EXPECTED)
    assert not caplog.text


def test_of_like_sheets_the_first_is_read_unless_another_is_named(tmp_path, caplog):
    path = workbook(tmp_path / "book.xlsx", May=ROWS[:3], June=ROWS)
    assert len(eh.read_table(path)) == 2
    assert "'May' of book.xlsx, and not 'June'" in caplog.text
    assert eh.read_table(path, sheet="june").equals(EXPECTED)
    with pytest.raises(eh.InputError, match=r"no sheet 'Juno'. Did you mean 'June'"):
        eh.read_table(path, sheet="Juno")


def test_a_sheet_may_mix_numbers_with_text(tmp_path):
    rows = [["sex", "pay"], ["F", 0.5], ["M", " 1,200.5"], ["#N/A", 2], ["M", "#REF!"], ["F", 3]]
    expected = pd.DataFrame({"sex": ["F", "M", None, "M", "F"], "pay": [0.5, 1200.5, 2, None, 3]})
    assert eh.read_table(workbook(tmp_path / "book.xlsx", data=rows)).equals(expected)


def test_frames_and_typed_files(tmp_path):
    frame = pl.from_pandas(EXPECTED)
    frame.write_parquet(tmp_path / "polars.parquet")
    frame.write_ipc(tmp_path / "polars.arrow")
    EXPECTED.set_index("sex").to_parquet(tmp_path / "indexed.parquet")
    decimals = frame.with_columns(score=pl.Series([Decimal("0.50"), None, Decimal("12.25")]))
    for source in (frame, frame.lazy(), frame.to_arrow(), decimals, *tmp_path.iterdir()):
        pd.testing.assert_frame_equal(eh.read_table(source), EXPECTED)


@pytest.mark.parametrize(
    "kind", ["xlsx", "xls", "ods", "parquet", "feather", "csv.gz", "dta", "sav", "arff"]
)
def test_a_damaged_file_is_named(tmp_path, kind):
    name = f"t.{kind}"
    with pytest.raises(eh.InputError, match=f"Cannot read .*{name}"):
        read(tmp_path, b"\xd0\xcf\x11\xe0" * 10, name)


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="This system has no names for pipes.")
def test_a_pipe():
    reading, writing = os.pipe()
    with open(reading), open(writing, "w", encoding="utf-8") as pipe:  # noqa: PTH123
        pipe.write(CLEAN)
        pipe.close()
        assert eh.read_table(f"/dev/fd/{reading}").equals(EXPECTED)


def test_a_sheets_title_may_be_as_wide_as_its_table(tmp_path):
    rows = [["Hiring", "Paris"], [], ["sex", "hired"], *[["F", True], [], ["M", False]] * 10]
    expected = pd.DataFrame({"sex": ["F", "M"] * 10, "hired": [True, False] * 10})
    assert eh.read_table(workbook(tmp_path / "book.xlsx", data=rows)).equals(expected)
