import gzip

import numpy as np
import pandas as pd
import pytest

import evenhand as eh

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
        ("sex,sex\nF,M\n", "more than one column called 'sex'"),
        ("sex,pay,age\nF,1,30\nM,1,200,40\nF,3,50\n", "row 2 has more cells"),
        (CLEAN.encode("cp1252"), "not utf-8 text.*--encoding"),
        ('sex,pay\n"F,1\nM,2\n', "Cannot read"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(eh.InputError, match=message):
        read(tmp_path, content)
