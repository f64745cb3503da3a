"""Canaries in a table's cells, which no page, CSV or JUnit file may hold unasked."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.api.commands import COMMANDS
from evenhand.support.errors import InputError
from evenhand.support.redaction import redacted_error, revealed
from evenhand.testing import assert_certified

pytestmark = pytest.mark.filterwarnings("ignore")

CANARY = re.compile(r"canary|(?<![\w.])7,?31\d,?\d{3}|(?<![\w.])7\.31\d*e\+?0?6", re.IGNORECASE)
FILES = ("--html", "out/page.html", "--junit", "out/tests.xml", "--csv", "out")
JUDGED = "t.csv --protected sex --favorable 1"
TRAINED = "train.csv test.csv --label y --protected sex --bias flip(8) --features pay,sex"
LINES = [
    f"verify {JUDGED} --decision y",
    f"verify {JUDGED} --fit logistic --label y --explain",
    f"verify {JUDGED} --fit rules --label y --features pay,email",
    f"verify {JUDGED} --model lenient.skops --label y",
    "individual t.csv --protected sex --model lenient.skops --no-shares",
    "individual t.csv --protected sex --model deep.skops --tolerance pay=1%",
    f"scan {JUDGED} --model lenient.skops --label y",
    "compare t.csv lenient.skops deep.skops --protected sex --favorable 1",
    "check t.csv --model lenient.skops --favorable 1",
    f"certify tree {TRAINED},email --max-depth 1 --time-limit 1",
    f"certify knn {TRAINED}",
    f"certify linear {TRAINED} --time-limit 1",
    "encode t.csv --model deep.skops --favorable 1 --save deep.cnf",
    "property t.csv --model deep.skops --favorable 1 --decreasing pay",
    f"repair {JUDGED} --fit logistic --label y",
    f"certify bagflip {TRAINED},email --partitions 3",
]
FAULTS = [
    'run = "verify"\ndecision = "email"\ndata = "test.csv"',
    'run = "verify"\ndecision = "pay"\ndata = "test.csv"',
    'run = "verify"\ndecision = "y"\nlabel = "email"',
    'run = "verify"\ndecision = "pay"\nthreshold = 5\nfavorable = "high"\nlabel = "pay"',
    'run = "verify"\ndecision = "y"\nweights = "email"',
    'run = "verify"\nmodel = "strict.skops"',
    'run = "verify"\nmodel = "deep.skops"\ndata = "stray.csv"',
    'run = "verify"\ndecision = "y"\ndata = "headless.csv"',
    'run = "scan"\ndecision = "email"\ndata = "test.csv"',
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("canaries"), np.random.default_rng(0)
    table = pd.DataFrame({"email": [f"canary{i}@example.org" for i in range(120)]})
    table["sex"], table["pay"] = ["F", "M"] * 60, 7_310_001 + 7 * random.permutation(120)
    table["y"] = (table.pay + 300 * (table.sex == "M") > 7_310_500).astype(int)
    stray = table.assign(pay=["canary's pay", *table.pay[1:]])
    for name, rows in {"t": table, "train": table[:60], "test": table[-4:], "stray": stray}.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    table[["email", "sex"]].to_csv(folder / "headless.csv", index=False, header=False)
    for name, unknown, texts, last in [
        ("lenient", "ignore", ["email", "sex"], LogisticRegression()),
        ("strict", "error", ["email", "sex"], LogisticRegression()),
        ("deep", "ignore", ["sex"], DecisionTreeClassifier(max_depth=3)),
    ]:
        codes = (OneHotEncoder(handle_unknown=unknown), texts)
        model = make_pipeline(make_column_transformer(codes, remainder="passthrough"), last)
        skops.io.dump(
            model.fit(table[[*texts, "pay"]][:60], table.y[:60]), folder / f"{name}.skops"
        )
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)
    Path("out").mkdir(exist_ok=True)
    for path in Path("out").iterdir():
        path.unlink()


def leaks():
    """By the kind of file, the text around its first canary."""
    texts = {path: path.read_text("utf-8") for path in Path("out").iterdir()}
    assert {path.suffix for path in texts} == {".html", ".xml", ".csv"}
    return {
        path.suffix: text[max(found.start() - 80, 0) : found.end() + 40]
        for path, text in texts.items()
        if (found := CANARY.search(text))
    }


def audit(check):
    shared = 'data = "t.csv"\nprotected = ["sex"]\nfavorable = 1\n'
    checks = f'[[check]]\n{check}\n[[check]]\nrun = "verify"\ndecision = "y"\nmin_ratio = 0\n'
    Path("audit.toml").write_text(shared + checks)
    return "audit.toml"


def test_every_command_that_reads_a_table_is_tried():
    reading = [name for name, kind in COMMANDS.items() if "columns" in kind.keys]
    assert len(reading) >= 8
    assert all(any(line.startswith(name) for line in LINES) for name in reading)


@pytest.mark.parametrize("line", LINES)
def test_no_command_writes_a_cell(command, line):
    outcome = command(*line.split(), *FILES)
    assert outcome.status in (0, 1, 3), outcome.err
    assert not leaks()


def test_values_that_the_model_never_saw_are_shown_only_on_request(command):
    line = f"verify {JUDGED} --model lenient.skops".split()
    Path("before.json").write_text(command(*line, "--json").out)
    command("diff", "before.json", "before.json", *FILES)
    assert "canary60@" in command(*line, *FILES).out
    assert "never saw 60 of the values in the column" in Path("out/tests.xml").read_text("utf-8")
    assert not leaks()
    command(*line, *FILES, "--witnesses")
    assert len(leaks()) == 3


@pytest.mark.parametrize("verb", ["verify", "scan", "init"])
def test_a_rare_decision_or_label_is_named_only_on_request(command, verb):
    decisions = ["yes", "no"] * 30 + ["canary left"]
    table = pd.DataFrame({"sex": ["F"] * 30 + ["M"] * 31, "d": decisions, "y": decisions[::-1]})
    table.to_csv("rare.csv", index=False)
    line = f"{verb} rare.csv --protected sex --decision d --label y --favorable yes".split()
    if verb == "init":  # The audit's page holds the file, and so its notes on the columns.
        command(*line, "--to", "rare.toml")
        line = ["audit", "rare.toml"]
    assert "canary left" in command(*line, *FILES, "--json").out
    assert not leaks()
    assert "unfavorable: &#39;no&#39;, &#39;[...]" in Path("out/page.html").read_text("utf-8")
    command(*line, *FILES, "--witnesses")
    assert len(leaks()) == 3


@pytest.mark.parametrize("check", FAULTS)
def test_no_failed_check_writes_a_cell(command, check):
    outcome = command("audit", audit(check), *FILES)
    assert outcome.status == 2
    assert CANARY.search(outcome.err) or "headless" in check
    assert not leaks()


def test_a_failed_check_stays_useful_and_is_whole_on_request(command):
    command("audit", audit(FAULTS[2]), *FILES)
    junit = " ".join(Path("out/tests.xml").read_text("utf-8").split())
    assert all(words in junit for words in ("label: the column 'email'", "run: evenhand verify"))
    with pytest.raises(AssertionError) as failure:
        assert_certified(eh.audit("audit.toml"))
    assert not CANARY.search(str(failure.value))
    assert CANARY.search(command("audit", "audit.toml", *FILES, "--witnesses").out)
    assert len(leaks()) == 3


@pytest.mark.parametrize("kind", [KeyError, InputError])
def test_a_message_from_other_code_is_left_out(command, monkeypatch, kind):
    def fail(*_, **__):
        raise kind("no canary in the row")

    monkeypatch.setattr("evenhand.api.scan.scan", fail)
    assert "canary" in command("audit", audit('run = "scan"\ndecision = "y"'), *FILES).err
    assert not leaks()


def test_a_known_name_inside_a_cell_shows_nothing_of_the_cell():
    error = InputError("label: 'my sex is', label 4.5 and 'sex'.")
    text = redacted_error(error, ["sex"], ["label"])
    assert text == "label: [...] 'sex'."
    assert "4.5" in revealed(text)
