import hashlib
import html
import inspect
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.api import calls
from evenhand.readers.digests import object_digest, table_digest
from evenhand.reports.report import Report

LOANS = eh.loan_applications(300)
INPUTS = LOANS[["age", "debt"]]


def provenance(model="loan", data=LOANS, **options):
    options = {"protected": ["sex"], "favorable": "approved"} | options
    return eh.verify(model, data, **options).provenance.to_dict()


def digest(data, model="loan", **options):
    return provenance(model, data, **options)["inputs"][-1]["sha256"]


def test_every_public_function_that_returns_a_report_is_a_verb():
    functions = [each for name in eh.__all__ if inspect.isfunction(each := getattr(eh, name))]
    returned = {each: inspect.signature(each).return_annotation for each in functions}
    verbs = [
        f for f, kind in returned.items() if inspect.isclass(kind) and issubclass(kind, Report)
    ]
    assert len(verbs) >= 10
    assert [each for each in verbs if each.__code__.co_filename != calls.__file__] == []


def test_the_call_repeats_the_report():
    model = DecisionTreeClassifier(max_depth=2).fit(INPUTS, LOANS["loan"])
    report = eh.verify(
        model, LOANS, protected=np.array(["age"]), favorable="approved", bins={"age": (40,)}
    )
    line = report.provenance.reproduce
    again = eval(line, {"evenhand": eh, "model": model, "data": LOANS})
    assert json.dumps(again.to_dict(), allow_nan=False) == json.dumps(report.to_dict())
    assert (report.provenance.seed, report.provenance.settings["min_ratio"]) == (0, 0.8)
    assert report.provenance.to_dict()["versions"]["pandas"] == pd.__version__


def test_a_command_records_its_line_and_its_files_as_typed(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("my loans.csv", index=False)
    options = ["--protected", "sex", "--favorable", "approved", "--label", "loan", "--seed", "3"]
    first = command(
        "verify", "--fit", "tree", "my loans.csv", *options, "--json", "--html", "p.html"
    )
    page = Path("p.html").read_text("utf-8")
    sha256 = hashlib.sha256(Path("my loans.csv").read_bytes()).hexdigest()
    assert sha256 in page
    shown = re.search(r"Run</h3>\s*<pre.*?</pre>", page)[0].removeprefix("Run")
    line = html.unescape(re.sub("<.*?>", "", shown)).strip()
    assert command(*shlex.split(line)[1:], "--json").out == first.out
    assert str(tmp_path) not in first.out + page
    assert digest("my loans.csv") == sha256


def test_a_tables_digest_follows_the_columns_that_matter():
    changed = LOANS.assign(sex=LOANS["sex"].mask(LOANS.index == 7, "other"))
    same = LOANS[LOANS.columns[::-1]].assign(debt=0, extra=1).set_axis(LOANS.index + 5)
    assert digest(LOANS) == digest(same) != digest(changed)
    assert digest(LOANS, protected=["SEX"]) == digest(LOANS)
    assert digest(pl.from_pandas(LOANS)) == digest(LOANS)
    model = LogisticRegression().fit(INPUTS / 1000, LOANS["loan"])
    for reader in (model, lambda rows: rows["loan"]):
        assert digest(LOANS, reader) != digest(LOANS.assign(debt=LOANS["debt"] + 1), reader)


@pytest.mark.parametrize("dtype", ["str", "string[python]", object, "category"])
def test_different_texts_have_different_digests_however_they_are_stored(dtype):
    columns = [["ab", "c"], ["a", "bc"], ["c", "ab"], ["abc", ""], ["abc", None], ["ab", "c", ""]]
    tables = [pd.DataFrame({"x": pd.Series(cells, dtype=dtype)}) for cells in columns]
    assert len(set(map(table_digest, tables))) == len(columns)
    assert table_digest(
        pd.concat([tables[1][:0], tables[-1][:1], tables[0][1:]]).astype(dtype)
    ) == (table_digest(tables[0]))


def test_a_models_digest_follows_its_fit_and_not_its_use():
    model = KNeighborsClassifier(algorithm="kd_tree").fit(INPUTS, LOANS["loan"])
    assert provenance(model) == provenance(model, n_jobs=2)
    other = KNeighborsClassifier(algorithm="kd_tree").fit(INPUTS + 1, LOANS["loan"])
    assert None is not object_digest(model) != object_digest(other)


def test_a_population_has_one_digest_before_and_after_use():
    model = DecisionTreeClassifier(max_depth=2).fit(INPUTS, LOANS["loan"])
    people = eh.verify(model, LOANS, protected=["sex"], favorable="approved").population
    for population in (people.declared(), people):
        first, second = (provenance(model, None, population=population) for _ in range(2))
        assert first == second
        assert first["inputs"][0]["sha256"]


def test_no_value_of_a_row_and_no_address_is_recorded():
    table = LOANS.assign(name="Zebedee")
    record = json.dumps(provenance(lambda rows: rows["loan"], table))
    assert "Zebedee" not in record
    assert "0x" not in record
