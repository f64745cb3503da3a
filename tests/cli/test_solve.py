from fractions import Fraction

import pytest

import evenhand as eh
from tests.solvers.stand_in import install

CHOICE = "p cnf 4 3\ne 1 2 0\nr 0.3 3 0\nr 0.6 4 0\n-1 3 0\n1 4 0\n-2 -4 0\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "choice.sdimacs").write_text(CHOICE)
    return tmp_path / "choice.sdimacs"


def test_the_command_prints_the_value_and_the_assignment(command, path):
    outcome = command("solve", path)
    assert outcome.status == 0
    assert "The probability is 0.6, or exactly 3/5." in outcome.out
    assert "outer block: -1 -2" in outcome.out


def test_json_is_the_dict_of_the_call(command, path):
    fields = command("solve", path, "--json").json
    for source in (path, CHOICE):
        assert fields == eh.solve(source).to_dict()
    assert (fields["probability"], fields["fraction"]) == (0.6, "3/5")
    assert (fields["assignment"], fields["prefix"]) == ([-1, -2], "ER")
    assert fields["bounds"][0] <= Fraction(3, 5) <= fields["bounds"][1]


def test_no_time_gives_bounds_and_the_status_for_unknown(command, path):
    outcome = command("solve", path, "--json", "--time-limit", 0)
    assert (outcome.status, outcome.json["probability"]) == (3, None)
    assert outcome.json["bounds"] == [0, 1]
    assert "between 0 and 1" in command("solve", path, "--time-limit", 0).out


@pytest.mark.parametrize(("file_name", "name"), [("SharpSSAT", "SharpSSAT"), ("abc", "ssatABC")])
def test_an_external_solver_is_used_and_named(command, path, tmp_path, file_name, name):
    program = install(tmp_path, file_name)
    fields = command("solve", path, "--solver", program, "--json").json
    assert (fields["probability"], fields["assignment"], fields["solver"]) == (0.6, [-1, -2], name)
    assert fields["bounds"][0] < 0.6 < fields["bounds"][1]
    assert f"0.6 by {name}" in command("solve", path, "--solver", program).out


def test_a_malformed_file_is_one_line_and_status_2(command, path):
    path.write_text(CHOICE.replace("0.3", "3"))
    outcome = command("solve", path)
    assert outcome.status == 2
    assert outcome.err == f"evenhand: {path}, line 3: the probability '3' is outside 0 to 1.\n"


def test_a_fraction_is_given_on_request(command, path):
    path.write_text("p cnf 3 1\nr 0.123456789 1 2 3 0\n1 2 3 0\n")
    value = 1 - (1 - Fraction("0.123456789")) ** 3
    assert eh.solve(path).fraction is None
    assert eh.solve(path).probability == pytest.approx(float(value), rel=1e-14)
    assert eh.solve(path, exact=True).fraction == value
    assert str(value) in command("solve", path, "--exact").out


def test_a_value_too_small_for_a_float_is_still_shown():
    report = eh.solve("p cnf 1 1\nr 1e-5000 1 0\n1 0\n")
    assert "The probability is 1e-5000." in str(report)
    assert report.to_dict()["fraction"] == "1/1" + "0" * 5000
    assert report.to_dict()["bounds"] == [0, 5e-324]


def test_a_formula_is_written_back_in_strict_form(path):
    eh.solve("p cnf 9 1\nr 5e-1 1 2 0\n1\n3 0").to_sdimacs(path)
    assert path.read_text() == "p cnf 3 1\ne 3 0\nr 0.5 1 0\nr 0.5 2 0\n1 3 0\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": 3}, "formula must be a path"),
        ({"formula": "a\0b"}, "Cannot read"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"cache_mb": 0}, "cache_mb must be"),
        ({"cache_mb": 10**9}, "cache_mb must be"),
        ({"exact": "no"}, "exact cannot be"),
        ({"solver": 3}, "solver must be"),
        ({"solver": "abc", "exact": True}, "exact needs the built-in solver"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(eh.InputError, match=message):
        eh.solve(**{"formula": CHOICE} | options)
