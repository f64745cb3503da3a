"""The limits of docs/limits.md on files and typed text. Each refusal names its limit."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import evenhand as eh
from evenhand.readers.languages.bias import read_bias
from evenhand.readers.languages.sdimacs import read_sdimacs
from evenhand.readers.tables import workbooks


def sparse_file(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def test_a_text_table(tmp_path):
    (tmp_path / "wide.csv").write_text(("1," * 50_000 + "1\n") * 2)
    with pytest.raises(eh.InputError, match="50,001 columns, and the limit is 50,000"):
        eh.read_table(tmp_path / "wide.csv")
    with pytest.raises(eh.InputError, match="line 1 is over 10,000,000 characters"):
        eh.read_table(sparse_file(tmp_path / "long.csv", 10**7 + 1))


def test_a_workbook_that_unpacks_to_far_more_than_its_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 21_000_000)
    with pytest.raises(eh.InputError, match=r"unpacks to 21,000,000 bytes.* 20,000,000"):
        eh.read_table(tmp_path / "book.xlsx")


def test_a_stray_cell_far_from_the_table(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MOST_CELLS", 100_000)
    book = openpyxl.Workbook()
    for row in [["sex", "pay"], *[["F", 1]] * 10]:
        book.active.append(row)
    book.active["XFD900"].number_format = "0.00"
    book.save(tmp_path / "book.xlsx")
    assert eh.read_table(tmp_path / "book.xlsx").shape == (10, 2)
    book.active["XFD900"] = "x"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(eh.InputError, match=r"limit of 100,000 cells.*stray cells"):
        eh.read_table(tmp_path / "book.xlsx")


def test_a_formula(tmp_path):
    with pytest.raises(eh.InputError, match=r"line 1: .* the limit is 20,000,000"):
        eh.solve("p cnf 1 20000001\n1 0\n")
    assert eh.solve(f"p cnf {10**17} 1\nr 0.5 {10**17} 0\n{10**17} 0\n").probability == 0.5


def test_the_size_of_a_file(tmp_path, command):
    with pytest.raises(eh.InputError, match="over 500,000,000 bytes"):
        read_sdimacs(sparse_file(tmp_path / "f.sdimacs", 5 * 10**8 + 1))
    with pytest.raises(eh.InputError, match="over 2,000,000 bytes"):
        eh.verify_program(sparse_file(tmp_path / "p.fr", 2 * 10**6 + 1))
    terms = sparse_file(tmp_path / "terms.toml", 10**6 + 1)
    assert "over 1,000,000 bytes" in command("scan", "t.csv", "--terms", terms).err


@pytest.mark.parametrize(
    ("bias", "message"),
    [
        ("flip(1)" + " " * 20_000, "the limit is 20,000"),
        (f"flip(1, {'not ' * 51}x > 0)", "at most 50 deep"),
        (" + ".join(["flip(1)"] * 9), "the limit is 8 terms"),
        ("miss(1000000001)", "the limit is 1,000,000,000"),
    ],
    ids=["length", "nesting", "terms", "rows"],
)
def test_a_bias_and_its_condition(bias, message):
    with pytest.raises(eh.InputError, match=message):
        read_bias(bias, pd.DataFrame({"x": [1], "y": [0]}), "y")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protected": [f"x{n}" for n in range(501)]}, "501 columns, and the limit is 500"),
        ({"protected": ["name"]}, "1,001 different values, and the limit is 1,000"),
        ({"protected": ["x0"], "bins": 101}, "between 2 and 100"),
        ({"text": "name", "terms": {n: [f"t{n}"] for n in range(13)}}, "1 to 12 categories"),
        ({"text": "name", "terms": {"a": [f"t{n}" for n in range(2001)]}}, "the limit is 2,000"),
    ],
)
def test_a_scan(options, message):
    table = pd.DataFrame(np.eye(1001, 501)).add_prefix("x")
    with pytest.raises(eh.InputError, match=message):
        eh.scan("x1", table.assign(name=[f"n{n}" for n in range(1001)]), **options)


def test_groups():
    table = pd.DataFrame({"name": [f"n{n}" for n in range(20_001)], "hired": True})
    with pytest.raises(eh.InputError, match="20,001 groups, and the limit is 20,000"):
        eh.verify("hired", table, protected=["name"], favorable=True)
