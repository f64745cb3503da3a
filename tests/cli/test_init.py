import tomllib
from pathlib import Path

import pytest

import evenhand as eh

LOANS = eh.loan_applications(600)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.assign(name=[f"person-{n}" for n in range(600)]).to_csv("loans.csv", index=False)


def keys(path="audit.toml"):
    return tomllib.loads(Path(path).read_text("utf-8"))


def test_two_commands_lead_from_a_spreadsheet_to_a_page(command):
    LOANS.rename(columns={"sex": "Applicant Sex"}).to_excel("loans.xlsx", index=False)
    started = command("init", "loans.xlsx", "--decision", "loan", "--favorable", "approved")
    assert started.status == 0
    assert '["Applicant Sex"]' in started.err
    assert command(*started.err.rpartition("evenhand ")[2].split()).status in (1, 3)
    women = LOANS.query("sex == 'female'")["loan"] == "approved"
    assert f"{women.mean():.1%}" in Path("report.html").read_text("utf-8")


def test_the_decision_and_the_favorable_value_are_never_guessed(command):
    assert "Fill in 'decision', 'favorable'" in command("init", "loans.csv").err
    assert not keys().keys() & {"decision", "favorable", "model"}
    text = Path("audit.toml").read_text("utf-8")
    assert '"loan": "approved", "denied"' in text
    assert "person-" not in text
    assert "needs the key favorable" in command("audit", "audit.toml").err


def test_no_file_is_replaced(command):
    Path("audit.toml").write_text("mine")
    assert command("init", "loans.csv").status == 2
    assert Path("audit.toml").read_text() == "mine"
    assert command("init", "loans.csv", "--to", "loans.csv").status == 2
    assert len(eh.read_table("loans.csv")) == 600


def test_scores_bins_and_an_encoding_carry_over_to_another_folder(command):
    odd = 'a "b"\\\n[[check]]\x7f é'
    LOANS.assign(**{odd: LOANS["sex"] + "\nx = 1"}).to_csv(
        "old.csv", index=False, encoding="cp1252"
    )
    Path("audits").mkdir()
    command(
        *("init", "old.csv", "--to", "audits/a.toml", "--encoding", "cp1252", "--bins", "age=40"),
        *("--decision", "debt", "--threshold", "5000,median", "--favorable", "low"),
        *("--label", "loan", "--favorable-label", "approved"),
    )
    fields = keys("audits/a.toml")
    assert (fields["data"], fields["protected"]) == ("../old.csv", ["sex", "age"])
    assert len(fields["check"]) == 1
    assert len(eh.audit("audits/a.toml").reports) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--decision lone", "Did you mean 'loan'?"),
        ("--decision loan --favorable yes", "'approved', 'denied'"),
        ("--decision income --favorable high", "needs --threshold"),
        ("--decision income --threshold 5 --favorable 1", "'high', 'low'"),
        ("--decision income --threshold five", "numbers or 'median'"),
        ("--decision income --threshold nan", "numbers or 'median'"),
        ("--decision loan --threshold 5", "does not hold numbers"),
        ("--decision income --threshold 5 --label loan", "--favorable-label"),
        ("--decision loan --favorable approved --label sex", "--favorable-label"),
        ("--decision loan --label sex --favorable-label x", "'female', 'male'"),
        ("--decision loan --favorable-label x", "needs --label"),
        ("--protected age", "Give bins"),
    ],
)
def test_a_choice_that_the_table_contradicts_writes_nothing(command, options, message):
    outcome = command("init", "loans.csv", *options.split())
    assert (outcome.status, Path("audit.toml").exists()) == (2, False)
    assert message in outcome.err
