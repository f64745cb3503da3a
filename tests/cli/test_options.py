"""Options that are repeated, and those that several commands share."""

import re
import shlex
from pathlib import Path

import pytest
import skops.io
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.api.commands import COMMANDS, Invocation

LOANS = eh.loan_applications(300)
VERIFY = ("verify", "loans.csv", "--decision", "loan", "--favorable", "approved", "--json")
LISTS = {
    "amount_range",
    "bands",
    "bins",
    "categorical",
    "categories",
    "classes",
    "columns",
    "curve",
    "decreasing",
    "exclude",
    "features",
    "increasing",
    "neighbors",
    "protected",
    "reference",
    "structure",
    "tolerance",
    "unknown",
    "vary",
    "within",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "program"])
def test_no_repeated_option_loses_a_value(command, monkeypatch, name):
    seen = []
    monkeypatch.setattr(Invocation, "run", lambda self: seen.append(self.typed) or 1 / 0)
    keys = COMMANDS[name].keys.values()
    start = [*name.split(), *(key.name for key in keys if key.option.positional)]
    for key in (key for key in keys if not key.option.positional):
        flag = key.flag
        words = [flag] * 2 if key.form.typed_as is bool else [flag, "a=1", flag, '"b,c=2"']
        outcome = command(*start, *words)
        if key.name in LISTS and key.form.metavar != "N":
            assert seen.pop()[key.name] == 'a=1,"b,c=2"'
        else:
            assert all(words in outcome.err for words in (flag, "2 times"))


def test_repeated_values_for_all_columns_add_up():
    form = COMMANDS["certify bagflip"].keys["classes"].form
    assert form.merged(["no:maybe", "yes"]) == "no:maybe:yes"


def test_the_recorded_line_repeats_a_run_with_repeated_options(command):
    repeated = ["--protected", "age", "--bins", "age=40", "--protected=debt", "--bins", "debt=5000"]
    first = command(*VERIFY, *repeated, "--html", "p.html")
    assert first.json["groups"][0]["group"].keys() == {"age", "debt"}
    recorded = re.findall("<code>(.*)</code></pre>", Path("p.html").read_text("utf-8"))[-1]
    _, *words = shlex.split(re.sub("</?span>", "", recorded))
    assert command(*words, "--json").json == first.json
    assert "once for each column" in command(*VERIFY, *repeated, "--bins", "age=50").err


def test_columns_name_a_table_with_no_header_in_a_command_and_an_audit(command):
    expected = command(*VERIFY, "--protected", "sex").json
    LOANS.to_csv("loans.csv", index=False, header=False)
    options = ["--protected", "sex", "--columns", ",".join(LOANS)]
    assert command(*VERIFY, *options).json == expected
    assert command("init", *VERIFY[1:-1], *options).status == 0
    assert command("audit", "audit.toml", "--json").json["checks"][0]["report"] == expected


def checks(command, text):
    shared = 'data = "loans.csv"\nfavorable = "approved"\nprotected = ["sex"]\n'
    Path("audit.toml").write_text(shared + text)
    outcome = command("audit", "audit.toml", "--json")
    assert outcome.status in (0, 1, 3), outcome.err
    return outcome.json["checks"]


def test_verify_takes_its_own_training_table_and_never_the_shared_one(command):
    people = LOANS.assign(person=range(len(LOANS)))
    people.to_csv("loans.csv", index=False)
    people[:100].to_csv("train.csv", index=False)
    people[-2:].to_csv("test.csv", index=False)
    model = DecisionTreeClassifier(max_depth=2).fit(people[:100][["income"]], people.loan[:100])
    skops.io.dump(model, "m.skops")
    verify = '[[check]]\nrun = "verify"\nmodel = "m.skops"\npopulation = "rows"\n'
    certify = 'run = "certify knn"\ntest = "test.csv"\nlabel = "loan"\nbias = "flip(1)"\n'
    own = 'train = "train.csv"\nid = "person"\n'
    plain, trained, _ = checks(
        command, f'train = "train.csv"\n{verify}{verify}{own}[[check]]\n{certify}'
    )
    assert plain["unused"] == ["train"]
    assert [sum(g["rows"] for g in c["report"]["groups"]) for c in (plain, trained)] == [300, 200]
    assert "train" in [each["name"] for each in trained["provenance"]["inputs"]]


def test_fit_refuses_a_training_table(command):
    fit = ("--fit", "tree", "--label", "loan", "--protected", "sex", "--train", "loans.csv")
    outcome = command("verify", "loans.csv", *fit)
    assert (outcome.status, "holds out its own" in outcome.err) == (2, True)


def test_missing_groups_is_an_option_and_a_key(command):
    Path("loans.csv").write_text("sex,loan\n" + "F,approved\nM,approved\n,denied\n" * 20)
    line = (*VERIFY, "--protected", "sex", "--census")
    assert [command(*line, *more).status for more in ([], ["--missing-groups=ignore"])] == [3, 0]
    check = '[[check]]\nrun = "verify"\ndecision = "loan"\ncensus = true\nmissing_groups = "ignore"'
    assert checks(command, check)[0]["verdict"] == "certified"


def test_a_learned_population_decides_only_when_it_is_assumed(command):
    rules = "income > 0"
    eh.verify(eh.Rules(rules), LOANS, protected=["sex"], favorable=True).population.save("p.json")
    line = (
        "verify",
        "--rules",
        rules,
        "--protected=sex",
        "--favorable=true",
        "--population=p.json",
    )
    assert [command(*line, *more).status for more in ([], ["--assume-population"])] == [3, 0]
