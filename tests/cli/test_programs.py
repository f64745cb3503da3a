import pytest

from tests.programs import program


@pytest.fixture
def path(tmp_path):
    population = "u = step([(0, 2, 1)])\nsensitiveAttribute(u < 1)"
    (tmp_path / "p.fr").write_text(program(population, "fairnessTarget(u > 0.18)"))
    return tmp_path / "p.fr"


def test_the_exit_status_follows_the_verdict(command, path, tmp_path):
    passed = command("verify", path, "--json", "--html", tmp_path / "page.html")
    assert passed.status == 0
    assert passed.json["groups"][0]["verified"] == [0.82, 0.82]
    assert "82.0%" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert command("verify", path, "--min-ratio", 0.85).status == 1
    assert command("verify", path, "--max-difference", 0.1, "--max-width", 0.001).status == 1
    assert command("verify", path, "--time-limit", 0).status == 3


def test_options_for_tables_are_refused_by_name(command, path):
    outcome = command("verify", path, "--protected", "sex", "--confidence", 0.95, "--explain")
    assert outcome.status == 2
    assert "--protected, --confidence, --explain cannot be used" in outcome.err


def test_a_table_still_needs_its_arguments(command):
    assert "DATA" in command("verify", "--protected", "sex").err
    assert "--protected" in command("verify", "people.csv").err
    assert "--protected" in command("verify", "--population", "people.toml").err
