import re
from fractions import Fraction
from random import Random

import pytest

from evenhand import InputError
from evenhand.ir.formula import Formula, Matrix, Quantified, Quantifier
from evenhand.readers.languages.sdimacs import parse_sdimacs, read_sdimacs
from evenhand.solvers import optimize
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.ssat.cnf import to_sdimacs
from tests.solvers.formulas import assert_true_of, random_formula


def entries(formula):
    return [(each.quantifier, each.variable, each.chance) for each in formula.prefix]


def test_the_liberties_of_public_files_are_read(tmp_path):
    path = tmp_path / "loose.sdimacs"
    path.write_bytes(
        b"\xef\xbb\xbfc caf\xe9\r\n\r\np  cnf 9 3 \r\nr 1e-1\t2 3  0\r\nr 1/3 6 0\r\ne 0\r\n"
        b"a 4 0\r\nc between\r\n 2 -5\r\n3 0 -4 1 0\r\n0"
    )
    formula = read_sdimacs(path)
    assert list(formula.matrix.clauses) == [[2, -5, 3], [-4, 1], []]
    tenth = Fraction(1, 10)
    assert entries(formula) == [
        ("e", 1, None),
        ("e", 5, None),
        ("r", 2, tenth),
        ("r", 3, tenth),
        ("r", 6, Fraction(1, 3)),
        ("a", 4, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the header .* is missing"),
        ("c hello\n1 2 0", "line 2: expected the header"),
        ("p cnf 2", "line 1: the header must be"),
        ("p wcnf 2 1", "line 1: the header must be"),
        ("p cnf -2 1", "line 1: the header must be"),
        ("p cnf 2 1\np cnf 2 1", "line 2: a second header"),
        ("p cnf 2 1\n1 x 0", "line 2: expected a whole number, not 'x'"),
        ("p cnf 2 1\n1-2 0", "line 2: expected a whole number, not '1-2'"),
        ("p cnf 20 1\n1_0 0", "line 2: expected a whole number, not '1_0'"),
        (f"p cnf 2 1\n{'9' * 5000} 0", r"line 2: expected a whole number, not '9{40}\.\.\.'"),
        ("p cnf 2 1\nr 1.5 1 0", "line 2: the probability '1.5' is outside 0 to 1"),
        ("p cnf 2 1\nr -0.1 1 0", "line 2: the probability '-0.1' is outside 0 to 1"),
        ("p cnf 2 1\nr nan 1 0", "line 2: expected a probability, not 'nan'"),
        ("p cnf 2 1\nr 1/0 1 0", "line 2: expected a probability"),
        ("p cnf 2 1\nr 1e-999999999 1 0", "line 2: expected a probability"),
        ("p cnf 2 1\nr 1 0\n1 0", "line 2: the line has no variable"),
        ("p cnf 2 1\ne 1 0\nr 0.5 1 0", "line 3: variable 1 is quantified twice, first on line 2"),
        ("p cnf 2 1\ne 1 2", "line 2: the quantifier line does not end in 0"),
        ("p cnf 2 1\ne -1 0", "line 2: a quantified variable must be positive, not -1"),
        ("p cnf 2 1\n1 0\ne 2 0", "line 3: a quantifier comes after a clause"),
        ("p cnf 2 1\n1 -3 0", "line 2: variable 3 is above the header's count, 2"),
        ("p cnf 2 1\n1 2\n\n", "line 2: the last clause does not end in 0"),
        ("c\np cnf 2 1\n1 0\n2 0", "line 2: the header's clause count is 1, but the file has 2"),
        ("p cnf 2 3\n1 0\n2 0", "line 1: the header's clause count is 3, but the file has 2"),
    ],
    ids=lambda text: text[:30],
)
def test_a_malformed_file_gets_its_line_and_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_sdimacs(text)


def test_clauses_read_at_once_are_those_read_line_by_line():
    def outcome(text):
        try:
            formula = parse_sdimacs(text)
        except InputError as error:
            return str(error)
        return list(formula.matrix.clauses), entries(formula)

    random, read = Random(0), 0
    words = [*"0011223", "-1", "-2", "-3", "-0", "4", "-", "--1", "2-", "02", "9" * 20]
    for _ in range(1500):
        body = "".join(random.choice(words) + random.choice("  \n\t") for _ in range(4))
        text = f"p cnf 3 2\ne 2 0\n{body}0"
        # A comment among the clauses rules out reading them at once.
        found = outcome(text)
        assert found == outcome(f"{text}\nc")
        read += not isinstance(found, str)
    assert read > 50


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*gone\.sdimacs"):
        read_sdimacs(tmp_path / "gone.sdimacs")


def test_what_is_written_is_read_back():
    for seed in range(50):
        formula = random_formula(seed)
        read = parse_sdimacs(to_sdimacs(formula, ["a name with\n1 0\rin it", ""]))
        assert list(read.matrix.clauses) == formula.matrix.clauses
        for (*ours, chance), (*theirs, given) in zip(entries(read), entries(formula), strict=True):
            assert ours == theirs
            assert chance == given or abs(chance - given) < 1e-29


def test_a_small_probability_is_written_without_an_exponent():
    formula = Formula(Matrix([[1]]), [Quantified(Quantifier.RANDOM, 1, Fraction(1, 10**9))])
    assert to_sdimacs(formula) == "p cnf 1 1\nr 0.000000001 1 0\n1 0\n"


def test_a_damaged_file_is_refused_in_one_line_or_solved_rightly():
    junk = [*"0123456789-+.e/ \n\tacprx\0\u0663\u00b2", "", "", " 0\n", "1e999", "p cnf "]
    refusals = []
    for seed in range(1500):
        random = Random(seed)
        text = to_sdimacs(random_formula(seed, most_variables=5))
        for _ in range(random.randint(1, 2)):
            place = random.randrange(len(text))
            text = text[:place] + random.choice(junk) + text[place + random.randint(0, 2) :]
        try:
            formula = parse_sdimacs(text)
        except InputError as error:
            refusals.append(str(error))
            continue
        solution = optimize(formula, SolverGoal(cache_mb=1))
        assert_true_of(formula, solution.bounds, solution.assignment)
    assert 500 < len(refusals) < 1450
    assert all(re.fullmatch(r"The formula, line \d+: .{10,200}\.", each) for each in refusals)
