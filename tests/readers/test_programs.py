from fractions import Fraction

import pytest

from evenhand import InputError
from evenhand.readers.languages.programs import parse_program, read_program
from tests.programs import program

POPULATION = "age = gaussian(40, 100)\nsensitiveAttribute(age > 60)"
DECISION = "fairnessTarget(age > 30)"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("while age > 0: pass", "'while age > 0:' is not supported"),
        ("import os", "'import os' is not supported"),
        ("x = age ** 2", r"'age \*\* 2' is not supported"),
        ("x = max(age, 1)", r"'max\(age, 1\)' is not supported"),
        ("x = 'old'", "is not supported"),
        ("x, y = 1, 2", "assigns one name"),
        ("if age: x = 1", "A condition compares"),
        ("if age in [1]: x = 1", "A condition compares"),
        ("qualifed(age > 1)", "Did you mean 'qualified'"),
        ("qualified()", r"must have the form qualified\(condition\)"),
        ("x = agee + 1", "'agee' is not defined. Did you mean 'age'"),
        ("x += 1", "'x' is not defined"),
        ("x = 1e999", "below 1e300"),
        ("x = gaussian(0, -1)", "the variance '-1' is negative"),
        ("x = gaussian(0, age)", "'age' must be written as a number"),
        ("x = gaussian(0, variance=1)", r"the form gaussian\(mean, variance\)"),
        ("x = step([(0, 1, 0.5), (1, 2, 0.4)])", "sum to 0.9, not 1"),
        ("x = step([])", "sum to 0, not 1"),
        ("x = step([(0, 1, 1.5), (1, 2, -0.5)])", "negative mass"),
        ("x = step([(1, 1, 1)])", "low end"),
        ("x = step([(0, 1)])", r"list of \(low, high, mass\)"),
        ("x = = 1", "invalid syntax"),
    ],
)
def test_a_fault_gets_its_line_and_cause(line, cause):
    with pytest.raises(InputError, match=f"^p.fr, line 5: .*{cause}"):
        parse_program(program(POPULATION, f"{line}\n{DECISION}"), "p.fr")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "does not define popModel"),
        ("\0", "zero byte"),
        (program(POPULATION, "pass"), "never calls fairnessTarget"),
        (program(POPULATION, DECISION) * 2, "line 6: popModel.. is defined twice"),
        (program(POPULATION, DECISION).replace("F()", "F(age)"), "line 4: F.. takes no arguments"),
        (program(POPULATION, "x = " + "-" * 50_000 + "1"), "too deeply"),
    ],
    ids=range(6),
)
def test_a_malformed_file_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_program(text, "p.fr")


def test_a_file_is_never_executed(tmp_path):
    call = f"open({str(tmp_path / 'touched')!r}, 'w')"
    parse_program(program(POPULATION, f"return {call}\n{DECISION}"), "p.fr")
    for text in (call, program(POPULATION, f"x = gaussian({call}, 1)")):
        with pytest.raises(InputError, match="not supported"):
            parse_program(text, "p.fr")
    assert not list(tmp_path.iterdir())


def test_pieces_may_overlap_and_leave_gaps_and_their_masses_are_normalized():
    pieces = "x = step([(5, 6, 0.333333), (0, 2, 0.333333), (1, 3, 0.333333)])"
    draw = parse_program(program(POPULATION, f"{pieces}\n{DECISION}"), "p.fr").draws[-1]
    assert draw.edges == [0, 1, 2, 3, 5, 6]
    assert draw.masses == [Fraction(sixths, 6) for sixths in (1, 2, 1, 0, 2)]


def test_files(tmp_path):
    path = tmp_path / "p.fr"
    with pytest.raises(InputError, match="No such file"):
        read_program(path)
    path.write_text(program(POPULATION, DECISION), encoding="utf-8-sig", newline="\r\n")
    assert len(read_program(path).draws) == 1
    path.write_text("#" * 2_000_001)
    with pytest.raises(InputError, match="over 2,000,000 bytes"):
        read_program(path)
