import pytest

import evenhand as eh
from tests.api.test_scan import PROTECTED, people, planted
from tests.api.test_scan_sampling import comments


@pytest.fixture
def hiring(tmp_path):
    planted(people(3000), ("race == 'B'", -0.3)).to_csv(tmp_path / "hiring.csv", index=False)
    return tmp_path / "hiring.csv"


def test_the_command_reports_what_the_library_does(command, hiring, tmp_path):
    arguments = ["scan", hiring, "--decision", "hired", "--protected", "sex,race,age"]
    outcome = command(*arguments, "--json", "--html", tmp_path / "scan.html")
    assert outcome.status == 0
    called = eh.scan("hired", hiring, PROTECTED).to_dict()
    assert outcome.json == called
    assert "race is B" in (tmp_path / "scan.html").read_text()
    assert "race is B" in command(*arguments).out
    top = command(*arguments, "--census", "--json").json["findings"][0]
    assert top["interval"] == pytest.approx([top["score"]] * 2)


def test_a_fitted_model_can_be_sampled(command, hiring):
    fit = ["--fit", "logistic", "--label", "hired"]
    report = command("scan", hiring, *fit, "--protected", "race", "--sample", "--json").json
    assert report["findings"][0]["query"] == report["sampled"]["gaps"][0]["query"] == "race == 'B'"


def test_terms_come_from_a_file(command, tmp_path):
    table = comments().assign(flag=lambda t: t["comment"].str.contains("Jain|rude"))
    table.to_csv(tmp_path / "comments.csv", index=False)
    terms = tmp_path / "terms.toml"
    arguments = ["scan", tmp_path / "comments.csv", "--decision", "flag", "--text", "comment"]
    terms.write_text('faith = ["jain", "sikh"]')
    assert 'comment mentions "jain"' in command(*arguments, "--terms", terms).out
    terms.write_text("faith = [")
    outcome = command(*arguments, "--terms", terms)
    assert outcome.status == 2
    assert "terms.toml" in outcome.err


def test_scores_are_scanned_at_a_threshold(command, tmp_path):
    table = people(2000).eval("risk = skill + 0.4 * (sex == 'F')")
    table.to_excel(path := tmp_path / "risk.xlsx", index=False, sheet_name="May")
    options = ["--decision", "Risk", "--threshold", "0.7", "--favorable", "low", "--sheet", "May"]
    (top,) = command("scan", path, *options, "--protected", "SEX", "--json").json["findings"]
    assert top["count"] == (table.query(top["query"])["risk"] < 0.7).sum() > 0
