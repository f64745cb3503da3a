"""The adapter, against stand-ins that fail in every way that a program can."""

import fcntl
import pickle
from fractions import Fraction

import pytest

from evenhand import InputError
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.readers.languages.sdimacs import parse_sdimacs
from evenhand.solvers.goal import SolverResult
from evenhand.solvers.ssat.external import find_solver
from evenhand.support.clock import Deadline
from tests.oracles import contains
from tests.solvers.stand_in import install

RE = parse_sdimacs("p cnf 2 1\nr 0.5 1 2 0\n1 2 0")
ER = parse_sdimacs("p cnf 3 2\ne 1 0\nr 0.5 2 3 0\n1 2 3 0\n-1 2 0")
SAYS = "print('# satisfying probability = {}')"


def test_a_solver_is_found_by_path_or_on_the_path_and_can_be_sent_to_a_worker(
    tmp_path, monkeypatch
):
    path = install(tmp_path, "abc")
    install(tmp_path, "SharpSSAT")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_solver("sharpssat").name == "SharpSSAT"
    assert find_solver("ssatABC") == find_solver(path) == find_solver("abc")
    monkeypatch.setenv("PATH", "")
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickle.dumps(find_solver("./abc"))).solve(RE).value == 0.75


@pytest.mark.parametrize(
    ("name", "cause"),
    [("SharpSSAT", "not a program"), ("gone/abc", "not a program"), ("minisat", "not recognized")],
)
def test_a_solver_that_is_absent_or_unknown_is_refused(name, cause, tmp_path, monkeypatch):
    install(tmp_path, "minisat")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=cause):
        find_solver(name)


@pytest.mark.parametrize(
    ("name", "formula", "body", "cause"),
    [
        ("SharpSSAT", RE, "import os; os.kill(os.getpid(), 9)", "signal 9"),
        ("SharpSSAT", RE, SAYS.format(0.75) + "; raise SystemExit('No memory')", "1: 'No memory'"),
        ("SharpSSAT", RE, "print('End of Solving')", "no answer"),
        ("SharpSSAT", RE, SAYS.format("nan"), "no answer"),
        ("SharpSSAT", RE, SAYS.format("0.7junk"), "no answer"),
        ("SharpSSAT", RE, SAYS.format(0.75) + ";" + SAYS.format(0.5), "no answer"),
        ("SharpSSAT", RE, SAYS.format(1.5), "not a probability"),
        ("SharpSSAT", RE, SAYS.format(-0.25), "not a probability"),
        ("SharpSSAT", ER, SAYS.format(0.75), "no readable strategy"),
        ("abc", RE, "print('Best upper bound: 1.000000e+00')", "no answer"),
        ("abc", ER, "print('Satisfying probability: 7.5e-01')", "no assignment"),
    ],
)
def test_a_failure_is_never_read_as_a_probability(name, formula, body, cause, tmp_path):
    solver = find_solver(install(tmp_path, name, body))
    with pytest.raises(InputError, match=f"{solver.name}.*{cause}"):
        solver.solve(formula)


def test_a_file_that_cannot_run_is_named(tmp_path):
    install(tmp_path, "abc").write_bytes(b"\0\0")
    with pytest.raises(InputError, match=r"ssatABC.*cannot be run"):
        find_solver(tmp_path / "abc").solve(RE)


def test_ssatabc_is_not_given_a_prefix_that_it_cannot_solve(tmp_path):
    formula = parse_sdimacs("p cnf 3 1\nr 0.3 1 0\ne 2 0\nr 0.6 3 0\n1 2 3 0")
    with pytest.raises(InputError, match="not RER"):
        find_solver(install(tmp_path, "abc")).solve(formula)


@pytest.mark.parametrize("name", ["SharpSSAT", "abc"])
@pytest.mark.parametrize(
    ("clauses", "value"), [("0 1 0", 0), ("1 0 -1 0", 0), ("1 -1 0 -1 1 0", 1)]
)
def test_formulas_that_crash_a_solver_are_answered_for_it(name, clauses, value, tmp_path):
    formula = parse_sdimacs(f"p cnf 1 2\nr 0.5 1 0\n{clauses}")
    assert find_solver(install(tmp_path, name)).solve(formula).bounds == Bounds.exactly(value)


@pytest.mark.parametrize("name", ["SharpSSAT", "abc"])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("p cnf 1 1\nr 1e-05 1 0\n1 0", Fraction(1, 10**5)),
        ("p cnf 1 1\nr 0.999999999 1 0\n-1 0", Fraction(1, 10**9)),
        ("p cnf 1 1\nr 4095/4096 1 0\n1 0", Fraction(4095, 4096)),
        (
            "p cnf 200 200\n"
            + "".join(f"r 0.5 {v} 0\n" for v in range(1, 201))
            + "".join(f"{v} 0\n" for v in range(1, 201)),
            Fraction(1, 2**200),
        ),
    ],
    ids=["exponent", "single precision", "seven digits", "underflow"],
)
def test_bounds_allow_for_a_solvers_rounding(name, text, value, tmp_path):
    assert contains(find_solver(install(tmp_path, name)).solve(parse_sdimacs(text)).bounds, value)


def test_ssatabc_is_told_of_forced_random_literals(tmp_path):
    formula = parse_sdimacs("p cnf 2 2\ne 1 0\nr 0.25 2 0\n1 -2 0\n-1 -2 0")
    assert find_solver(install(tmp_path, "abc")).solve(formula).value == 0.75


def test_sharpssat_is_spared_a_forced_universal_literal(tmp_path):
    formula = parse_sdimacs("p cnf 2 2\nr 0.5 1 0\na 2 0\n1 0\n-1 2 0")
    crashing = find_solver(install(tmp_path, "SharpSSAT", "raise SystemExit(1)"))
    assert crashing.solve(formula).bounds == Bounds.exactly(0)


def test_the_time_limit_ends_the_program_and_what_it_started(tmp_path):
    lock = tmp_path / "lock"
    body = f"""import fcntl, os, time
file = open({str(lock)!r}, "w")
fcntl.flock(file, fcntl.LOCK_EX)
if os.fork():
    time.sleep(20)
time.sleep(20)
print("survived", file=file, flush=True)
"""
    solver = find_solver(install(tmp_path, "SharpSSAT", body))
    assert solver.solve(RE, Deadline.after(0.5)) == SolverResult(ANY_PROBABILITY)
    with lock.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert not lock.read_text()
