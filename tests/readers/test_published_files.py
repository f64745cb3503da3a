"""Files as their publishers saved them: every row and code is kept, or the refusal says why."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.support.files import expanded, write_text

PEOPLE = "".join(f"{20 + i},{'FM'[i % 2]},{['yes', 'no'][i % 3 > 0]}\n" for i in range(40))
NAMES = ["age", "sex", "hired"]
CLEAN = "age,sex,hired\n" + PEOPLE
QUESTION = {"protected": ["sex"], "favorable": "yes"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, name="t.csv", **options):
    Path(name).write_text(text, encoding="utf-8")
    return eh.read_table(name, **options)


def dropped(table):
    return {each["reason"]: each["lines"] for each in table.attrs.get("dropped_lines", ())}


def xlsx(rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("t.xlsx")
    return "t.xlsx"


def edited(path, old, new):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile("edited.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(old, new, source.read(name)))
    return "edited.xlsx"


@pytest.mark.parametrize(
    "text",
    [
        PEOPLE,
        "?,F,yes\n" + PEOPLE,
        "99,Other,yes\n" + PEOPLE,
        ",,no\n" + PEOPLE,
        "|1x3 Cross validator\n" + PEOPLE,
        "F,yes\nM,no\n" * 10,
        "Other,yes\n" + "F,yes\nM,no\n" * 10,
        "white,hired\nblack,hired\nblack,rejected\nwhite,rejected\n",
        "0,1,2\n1,1,0\n0,0,2\n",
        "P01,Ada\nP02,Bo\nP03,Cy\n",
        "a@example.org,Ada\nb@example.org,Bo\n",
        "A11 6 A34\nA12 48 A32\nA14 12 A34\n",
    ],
)
def test_a_first_person_is_never_taken_for_the_header(text):
    with pytest.raises(eh.InputError, match=r"no header.*columns= \(--columns\)"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "sex,hired\n" + "F,hired\nM,rejected\n" * 10,
        "sex,y\n" + "F,y\nM,n\n" * 10,
        "sex,2019,2020\nF,1500,2500\nM,1700,2100\n",
        "0,1,2\n0.5,7,1\n0.25,8,0\n",
        "1st_score,2nd_score\n5,7\n6,8\n",
        "x1,x2,y\n1,2,0\n3,4,1\n",
    ],
)
def test_unusual_names_are_still_a_header(text):
    assert list(read(text)) == text.partition("\n")[0].split(",")


@pytest.mark.parametrize("above", ["", "|1x3 Crossed\n", "Hiring, 2026\n\n", "Age,SEX,hired\n"])
@pytest.mark.parametrize("separator", [",", ", ", " ", "   ", "\t"])
def test_columns_name_a_file_with_no_header(above, separator):
    above = above.replace(",", separator) if "SEX" in above else above
    assert read(above + PEOPLE.replace(",", separator), columns=NAMES).equals(read(CLEAN))


def test_columns_keep_first_people_with_gaps():
    assert len(read(",,no\n,X,maybe\n" + PEOPLE, columns=NAMES)) == 42
    assert len(eh.read_table(xlsx([[20, "F"], [30, "M"]]), columns=["age", "sex"])) == 2


def test_spaces_and_tabs_together():
    table = read('  18.0   8\t"a car"\n  15.0   6\t"a van"\n', columns=["mpg", "size", "name"])
    assert table.to_numpy().tolist() == [[18, 8, "a car"], [15, 6, "a van"]]
    with pytest.raises(eh.InputError, match="row 41 has too few cells"):
        read(PEOPLE.replace(",", " ") + "F yes\n", columns=NAMES)


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (PEOPLE, NAMES[:2], "has 3 columns.*names 2"),
        (PEOPLE, [*NAMES, "pay"], "has 3 columns.*names 4"),
        (PEOPLE, "age,sex,hired", "must list"),
        (PEOPLE, ["age", "sex", "sex"], "'sex' twice"),
        (CLEAN, ["sex", "age", "hired"], "header with other names"),
    ],
)
def test_columns_must_suit_the_file(text, columns, message):
    with pytest.raises(eh.InputError, match=message):
        read(text, columns=columns)


def test_codes_above_the_names():
    table = read("X1,X2,Y\n" + CLEAN)
    assert table.equals(read(CLEAN))
    assert dropped(table) == {"above the table": 1}


def test_codes_stay_text():
    table = read(
        'zip,part,mark,pay\n02134,"1.1","5",0.5\n2134,"1.10","10",1.50\nNA,"2.1","5",1.5\n'
    )
    assert table["zip"].dropna().tolist() == ["02134", "2134"]
    assert table["part"].tolist() == ["1.1", "1.10", "2.1"]
    assert (table["mark"].tolist(), table["pay"].tolist()) == ([5, 10, 5], [0.5, 1.5, 1.5])
    assert read('month,state\n05,"01"\n12,"12"\n').to_numpy().tolist() == [[5, "01"], [12, "12"]]
    table = eh.read_table(xlsx([["part", "pay"], ["1.1", "7"], ["1.10", "8"]]))
    assert table.to_numpy().tolist() == [["1.1", 7], ["1.10", 8]]


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize(
    "rows",
    [
        '"big,F,0\nfine,M,1\n5",M,0\n',
        '"big,F,0\n5",M,0\n',
        '"big,F,0\nfine,M,1\n"a" b,M,0\n',
        '"big,F,0\nok,M",0\n',
        'ok,F,"0\nok,M,0"\n',
        '"big,F",0\n',
        '"big,F,0\n',
    ],
)
def test_stray_quotation_marks_are_refused(rows, separator):
    clean = "ok,F,1\nfine,M,0\n" * 5
    with pytest.raises(eh.InputError, match="quotation mark"):
        read(f"note,sex,y\n{clean}{rows}{clean}".replace(",", separator))


def test_proper_quotation_marks_are_read():
    address = "1 High St\n\nLeeds, Yorkshire, UK"
    table = read("sex,y,note\n" + f'F,1,"{address}"\nM,0,5" tall\nF,1,"a ""b"", c"\n' * 5 + "\n")
    assert table["note"].tolist() == [address, '5" tall', 'a "b", c'] * 5
    assert dropped(table) == {"blank": 1}


def test_formulas_need_their_results():
    path = xlsx([["debt", "ratio"], [1, "=A2/4"], [2, "=A3/4"]])
    for book in (path, edited(path, rb"<v ?/>|<v></v>", b"<v>0</v>")):
        with pytest.raises(eh.InputError, match="never calculated in the column 'ratio'"):
            eh.verify("ratio", book, protected=["debt"], favorable=0)
        with pytest.raises(eh.InputError, match="never calculated in the column 'ratio'"):
            eh.verify(lambda rows: rows["ratio"] > 0, book, protected=["debt"], favorable=True)
        assert eh.read_table(book)["debt"].tolist() == [1, 2]
    calculated = edited(path, rb"<v ?/>|<v></v>", b"<v>0.25</v>")
    assert eh.read_table(calculated)["ratio"].tolist() == [0.25, 0.25]
    totals = xlsx([["sex", "pay"], ["F", 1], ["M", 2], ["Total", "=SUM(B2:B3)"]])
    assert eh.read_table(totals)["pay"].tolist() == [1, 2]


def test_merged_cells_hold_their_value_throughout():
    rows = [
        ["Hiring"],
        ["sex", "Tests", None],
        [None, "first", "second"],
        ["F", 1, 2],
        [None, 3, None],
        [],
        ["M", 4, "#SPILL!"],
        [None, 5, 6],
        ["Source: payroll"],
    ]
    table = eh.read_table(
        xlsx(rows, ["A1:C1", "A2:A3", "B2:C2", "A4:A6", "B5:C5", "A7:A8", "A9:C9"])
    )
    expected = {"sex": list("FFMM"), "first": [1, 3, 4, 5], "second": [2, 3, np.nan, 6]}
    assert table.equals(pd.DataFrame(expected))
    assert dropped(table) == {"above the table": 2, "blank": 1, "of notes below the table": 1}


def test_an_old_workbook_and_files_that_only_have_its_name():
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate([["sex", "code", "pay"], [None, "01", 5], [None, "1", 7]]):
        for column, cell in enumerate(cells):
            if cell is not None:
                sheet.write(row, column, cell)
    sheet.write_merge(1, 2, 0, 0, "F")
    book.save("t.xls")
    assert eh.read_table("t.xls").to_numpy().tolist() == [["F", "01", 5], ["F", "1", 7]]
    assert read(CLEAN.replace(",", "\t"), "t.xls").equals(read(CLEAN))
    assert len(eh.read_table(Path(xlsx([["sex", "pay"], ["F", 1]])).replace("t.xls"))) == 1


def test_stata_spss_and_arff():
    expected = pd.DataFrame(
        {
            "sex": ["F", "Mâle", np.nan],
            "pay": [1.5, None, 2],
            "zip": ["01", "1", np.nan],
            "n": [1, 2, 3],
        }
    )
    coded = expected.assign(sex=[1, 2, None], zip=["01", "1", ""])
    labels = {"sex": {1: "F", 2: "Mâle"}}
    coded.astype({"n": "int8"}).to_stata(
        "t.dta", write_index=False, value_labels=labels, version=118
    )
    missing = {"pay": [-9]}
    pyreadstat.write_sav(
        coded.fillna({"pay": -9}), "t.sav", variable_value_labels=labels, missing_ranges=missing
    )
    Path("t.arff").write_text(
        "% A comment\n@relation r\n@attribute sex {F,'Mâle'}\n@attribute pay numeric\n"
        "@attribute zip string\n@attribute n {1,2,3}\n@data\nF,1.5,01,1\n'Mâle',?,1,2\n?,2,?,3\n",
        encoding="utf-8",
    )
    for name in ("t.dta", "t.sav", "t.arff"):
        pd.testing.assert_frame_equal(table := eh.read_table(name), expected)
        assert not table.attrs
    header = '@relation r\n@attribute n INTEGER\n@attribute "due date" date "yyyy-MM"\n@data\n'
    assert read(header + "1.5,2020-01\n", "t.arff").to_numpy().tolist() == [[1.5, "2020-01"]]


@pytest.mark.parametrize("as_file", [False, True])
def test_a_repeated_name_is_refused_only_if_it_is_used_and_its_copies_differ(as_file):
    people = read(CLEAN)
    data = pd.concat([people, people["sex"], people["age"] + 1], axis=1)
    if as_file:
        data.to_csv(data := "twice.csv", index=False)
    assert (
        eh.verify("hired", data, **QUESTION).to_dict()
        == eh.verify("hired", people, **QUESTION).to_dict()
    )
    tree = DecisionTreeClassifier(max_depth=1).fit(people[["age"]], people["hired"])
    for use in (
        lambda: eh.verify(tree, data, **QUESTION),
        lambda: eh.verify(eh.Rules("age > 30"), data, protected=["sex"], favorable=True),
        lambda: eh.verify("hired", data, protected=["age"], favorable="yes"),
        lambda: eh.certify(tree, data, data, label="hired", bias="flip(1)"),
    ):
        with pytest.raises(eh.InputError, match="more than one column called 'age'"):
            use()
    with pytest.raises(eh.InputError, match="age"):
        eh.verify(lambda rows: rows["age"] > 30, data, protected=["sex"], favorable=True)


MESSY = f"Hiring\n\nage,sex,hired\nyears,,\n{PEOPLE}\n,,\n{CLEAN}Total,,28\n\nSource: payroll\n"
COUNTS = {
    "above the table": 1,
    "of units or dashes": 1,
    "repeating the header": 1,
    "blank": 4,
    "of totals": 1,
    "of notes below the table": 1,
}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_line_is_a_row_or_the_header_or_counted(end):
    table = read(MESSY.replace("\n", end))
    assert dropped(table) == COUNTS
    assert len(table) + 1 + sum(COUNTS.values()) == MESSY.count("\n")
    assert (
        dropped(
            eh.read_table(
                xlsx([cell or None for cell in line.split(",")] for line in MESSY.splitlines())
            )
        )
        == COUNTS
    )


def test_reports_count_the_dropped_lines(command):
    table = read(MESSY)
    expected = [{"file": "t.csv", "reason": why, "lines": n} for why, n in COUNTS.items()]
    for data in ("t.csv", table, eh.read_table(table)):
        report = eh.verify("hired", data, **QUESTION)
        assert report.to_dict()["dropped_lines"] == expected
    report.to_html("page.html")
    assert "4 blank" in " ".join(str(report).split())
    assert "4 blank" in Path("page.html").read_text(encoding="utf-8")
    assert "payroll" not in str(report)

    options = ["t.csv", "--protected", "sex", "--favorable", "yes", "--json"]
    for subject in (["--decision", "hired"], ["--fit", "tree", "--label", "hired"]):
        assert json.loads(command("verify", *options, *subject).out)["dropped_lines"] == expected
    check = '[[check]]\nrun = "verify"\nname = "{}"\n'
    shared = 'data = "t.csv"\ndecision = "hired"\nprotected = "sex"\nfavorable = "yes"\n'
    Path("audit.toml").write_text(shared + check.format("one") + check.format("two"))
    fields = eh.audit("audit.toml").to_dict()
    reports = [fields, *(each["report"] for each in fields["checks"])]
    assert [each["dropped_lines"] for each in reports] == [expected] * 3

    assert "dropped_lines" not in eh.verify("hired", read(CLEAN), **QUESTION).to_dict()


@pytest.mark.parametrize("name", ["~t.csv", "~root", "~$t.csv"])
def test_a_name_that_starts_with_a_tilde(name, tmp_path, monkeypatch):
    write_text(Path(name), CLEAN)
    assert (tmp_path / name).is_file()
    assert len(eh.read_table(f"./{name}")) == len(eh.read_table(Path(name))) == 40
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert expanded("~/t.csv") == tmp_path / "home" / "t.csv"
    assert expanded(expanded("./~/t.csv")) == tmp_path / "~" / "t.csv"


def test_a_rule_finds_a_code_by_its_number_or_its_text():
    read("code,sex\n" + "007,F\n010,M\n" * 10)
    for rule in ("code == 7", "code == '007'", "code < 8"):
        report = eh.verify(eh.Rules(rule), "t.csv", protected=["sex"], favorable=True)
        assert [group["favored"] for group in report.to_dict()["groups"]] == [10, 0]


def test_a_model_fitted_on_all_columns_uses_the_repeated_ones(command):
    read("age,sex,hired,age\n" + PEOPLE.replace("\n", ",1\n"))
    options = ["--fit", "tree", "--label", "hired", "--protected", "sex", "--favorable", "yes"]
    assert "more than one column called 'age'" in command("verify", "t.csv", *options).err
