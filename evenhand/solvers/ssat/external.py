"""The adapter for external SSAT solvers. It hands them only input that they read rightly.

The bounds hold if the program is right, up to its single-precision probabilities and the seven
digits that it prints. A value moves by no more than the sum of the changes in the probabilities.
"""

import os
import re
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
from pysat.solvers import Solver

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Clause, Formula, Matrix, Quantified, Quantifier
from evenhand.solvers.goal import PlainSolver, SolverGoal, SolverResult
from evenhand.solvers.inference.clause_trees import negated
from evenhand.solvers.ssat import lowering
from evenhand.solvers.ssat.cnf import (
    outer_assignment,
    outer_variables,
    proper_clauses,
    renumbered,
    shape,
    to_sdimacs,
)
from evenhand.solvers.ssat.functions import FunctionSolver
from evenhand.support.clock import NEVER, Deadline
from evenhand.support.errors import InputError

_CONFLICTS_BETWEEN_LOOKS = 5_000
_FILE = "formula.sdimacs"
_NUMBER = r"(-?\d+(?:\.\d*)?(?:e[-+]\d{1,3})?)[ \t\r]*\n"
_PRINTED_DIGITS = 7
_UNDERFLOW = Fraction(1, 10**300)
_LONGEST_WAIT = 0.2


def optimize(formula: Formula, goal: SolverGoal) -> SolverResult:
    """Ask the goal's solver. Any but a plain formula is lowered to CNF, with coarse weights."""
    assert goal.solver
    if formula.is_plain:
        return goal.solver.solve(formula, goal.deadline)
    is_universal = formula.decided_by is Quantifier.FOR_ALL
    # Not every program takes a universal block. The worst decisions are the negation's best.
    if is_universal and not formula.prefix and (opposite := negated(formula.matrix)):
        dual = optimize(replace(formula, matrix=opposite, decided_by=Quantifier.EXISTS), goal)
        return SolverResult(dual.bounds.complement, decisions=dual.decisions)
    coarse, _ = lowering.coarsened(formula)
    answers, plains = [], []
    for side in lowering.sides(coarse):
        plain, meanings = lowering.lower_with_meanings(coarse, side)
        answers.append(goal.solver.solve(plain, goal.deadline))
        plains.append(plain)
    attained = -1 if is_universal else 0
    true = answers[attained].assignment
    if true is None and formula.decision_variables and answers[attained].value is not None:
        outer = [v for v, each in meanings.items() if each.key in formula.decision_variables]
        ask = partial(goal.solver.solve, deadline=goal.deadline)
        true = _by_self_reduction(plains[attained], outer, ask)
    found = None if true is None else lowering.decisions_of(formula, meanings, set(true))
    return SolverResult(Bounds(answers[0].bounds.lower, answers[-1].bounds.upper), decisions=found)


def _by_self_reduction(
    formula: Formula, outer: Sequence[int], ask: Callable[[Formula], SolverResult]
) -> tuple[int, ...] | None:
    """The outermost player's best choice, from values alone: one variable after another."""
    chosen = []
    for variable in outer:
        yes, no = (ask(given_literal(formula, literal)).value for literal in (variable, -variable))
        if yes is None or no is None:
            return None
        is_better = yes < no if formula.prefix[0].quantifier is Quantifier.FOR_ALL else yes > no
        chosen.append(variable if is_better else -variable)
        formula = given_literal(formula, chosen[-1])
    return outer_assignment(formula, chosen)


@dataclass(frozen=True)
class ExternalSolver(ABC):
    path: Path
    name: ClassVar[str]
    file_names: ClassVar[tuple[str, ...]]

    def solve(self, formula: Formula, deadline: Deadline = NEVER) -> SolverResult:
        """Bounds on a plain formula's value. They are 0 to 1 if time runs out."""
        first = formula.prefix[0].quantifier if formula.prefix else None
        answer = self._solve(formula, first is Quantifier.EXISTS, deadline)
        if first is Quantifier.FOR_ALL and answer.value is not None:
            # SharpSSAT's universal strategies can be wrong.
            ask = partial(self._solve, assign=False, deadline=deadline)
            worst = _by_self_reduction(formula, outer_variables(formula), ask)
            return replace(answer, assignment=worst)
        return answer

    def _solve(self, formula: Formula, assign: bool, deadline: Deadline) -> SolverResult:
        if deadline.passed:
            return SolverResult(ANY_PROBABILITY)
        clauses = proper_clauses(formula)
        if not clauses or unit_propagation_fails(clauses, formula.prefix):
            value = Fraction(not clauses)
            return SolverResult(Bounds.exactly(value), value, outer_assignment(formula, ()))

        clauses, kept = renumbered(clauses, formula.prefix)
        numbered = list(enumerate(kept, start=1))
        tidy = Formula(Matrix(clauses), [replace(each, variable=new) for new, each in numbered])
        assign = assign and kept[0].variable in outer_variables(formula)
        with TemporaryDirectory(prefix="evenhand-") as folder:
            try:
                answer, true = self._answer(tidy, assign, Path(folder), deadline)
            except (subprocess.TimeoutExpired, TimeoutError):
                return SolverResult(ANY_PROBABILITY)
        chosen = (each.variable for new, each in numbered if new in true)
        return replace(answer, assignment=outer_assignment(formula, chosen))

    @abstractmethod
    def _answer(
        self, formula: Formula, assign: bool, folder: Path, deadline: Deadline
    ) -> tuple[SolverResult, set[int]]:
        """The answer and, if `assign` is set, the outer variables that are true."""

    def _run(self, formula: Formula, options: list[str], folder: Path, deadline: Deadline) -> str:
        (folder / _FILE).write_text(to_sdimacs(formula), encoding="ascii")
        try:
            child = subprocess.Popen(
                [self.path, *options],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise self._failure(f"cannot be run: {error.strerror}") from error
        with child:
            try:
                output, complaints = _wait_for(child, deadline)
            except BaseException:
                _end(child)
                raise
        if status := child.returncode:
            how = f"signal {-status}" if status < 0 else f"exit status {status}"
            last = complaints.strip().rpartition("\n")[2][:200]
            raise self._failure(f"failed with {how}" + (f": {last!r}" if last else ""))
        return output

    def _probability(self, label: str, output: str, error: Fraction) -> SolverResult:
        """The number after the label, which had this error before it was printed."""
        found = re.findall(re.escape(label) + " *" + _NUMBER, output)
        if len(found) != 1:
            raise self._failure("gave no answer")
        printed = Decimal(found[0])
        if printed:
            error += Fraction(10) ** (printed.adjusted() + 1 - _PRINTED_DIGITS)
        bounds = Bounds(Fraction(printed) - error, Fraction(printed) + error) & ANY_PROBABILITY
        if bounds.width < 0:
            raise self._failure(f"answered {found[0]}, which is not a probability")
        return SolverResult(bounds, min(max(Fraction(printed), bounds.lower), bounds.upper))

    def _failure(self, what: str) -> InputError:
        return InputError(f"The solver {self.name} ({self.path}) {what}.")


class SharpSSAT(ExternalSolver):
    name = "SharpSSAT"
    file_names = ("SharpSSAT", "sharpssat")

    def _answer(
        self, formula: Formula, assign: bool, folder: Path, deadline: Deadline
    ) -> tuple[SolverResult, set[int]]:
        universal = any(each.quantifier is Quantifier.FOR_ALL for each in formula.prefix)
        options = ["-s", "-p", *["-u"] * universal, *["-k"] * assign, _FILE]
        output = self._run(formula, options, folder, deadline)
        error = _single_precision_error(formula) + _UNDERFLOW
        answer = self._probability("# satisfying probability =", output, error)
        if not assign:
            return answer, set()
        ending = "_exist" if universal else ""
        try:
            signals = _signals((folder / f"formula{ending}.blif").read_text("ascii"))
            return answer, {v for v in outer_variables(formula) if signals[f"e{v}"]}
        except (OSError, LookupError, ValueError) as error:
            raise self._failure("wrote no readable strategy") from error


class SsatABC(ExternalSolver):
    name = "ssatABC"
    file_names = ("ssatABC", "ssatabc", "abc")

    def _answer(
        self, formula: Formula, assign: bool, folder: Path, deadline: Deadline
    ) -> tuple[SolverResult, set[int]]:
        letters = shape(formula.prefix)
        if letters not in ("E", "R", "RE", "ER", "ERE"):
            raise self._failure(f"takes the prefixes RE, ER and ERE, not {letters}")
        spare = len(formula.prefix) + 1
        # It needs two blocks.
        padding = {
            "E": [Quantified(Quantifier.RANDOM, spare, Fraction(1, 2))],
            "R": [Quantified(Quantifier.EXISTS, spare)],
        }
        # Under an outer variable, it forgets the chance of a literal that it finds forced midway.
        units = (
            [[literal] for literal in random_backbone(formula, deadline)] if "ER" in letters else []
        )
        matrix = Matrix([*units, *formula.matrix.clauses])
        padded = Formula(matrix, [*formula.prefix, *padding.get(letters, [])])
        # -s turns off its subsumption step, which can lose the best assignment.
        output = self._run(padded, ["-c", f"ssat -s {'-v ' * assign}{_FILE}"], folder, deadline)
        # For an unsatisfiable formula it prints only bounds.
        if re.search(r"Best upper bound: 0\.0+e\+00\n", output):
            output += "\nSatisfying probability: 0\n"
        # It also sums in single precision, with up to four roundings for each variable.
        drawn = sum(each.chance is not None for each in formula.prefix)
        error = _single_precision_error(formula) + Fraction(drawn + 1, 2**23)
        answer = self._probability("Satisfying probability:", output, error)
        if not assign:
            return answer, set()
        found = re.search(r"optimizing assignment to exist vars:\s+((?:-?\d+ +)*)0\n", output)
        if found is None and answer.bounds.lower > 0:
            raise self._failure("gave no assignment")
        return answer, set(map(int, found[1].split())) if found else set()


_KINDS = (SharpSSAT, SsatABC)


def find_solver(name_or_path: str | os.PathLike[str] | Callable[..., Any]) -> PlainSolver:
    """A function, or the program at a path or on PATH, whose file name says which solver it is."""
    if callable(name_or_path):
        return FunctionSolver(name_or_path)
    if not isinstance(name_or_path, str | os.PathLike):
        raise InputError(
            f"solver must be a program's name or path, or a function, not {name_or_path!r}."
        )
    given = os.fspath(name_or_path)
    file_name = Path(given).name.casefold()
    kind = next((k for k in _KINDS if any(n.casefold() in file_name for n in k.file_names)), None)
    if kind is None:
        raise InputError(
            f"The solver {given!r} is not recognized: its file name must contain SharpSSAT or abc."
        )
    spellings = kind.file_names if given.casefold() == kind.name.casefold() else ()
    for candidate in (given, *spellings, Path(given).absolute()):
        if found := shutil.which(candidate):
            return kind(Path(found).absolute())
    raise InputError(f"The solver {given!r} is not a program, at that path or on PATH.")


def _wait_for(child: subprocess.Popen[str], deadline: Deadline) -> tuple[str, str]:
    """In short waits, since Ctrl-C makes the deadline pass at any moment."""
    while True:
        try:
            return child.communicate(timeout=min(deadline.remaining, _LONGEST_WAIT))
        except subprocess.TimeoutExpired:
            if deadline.passed:
                raise


def _end(child: "subprocess.Popen[str]") -> None:
    """End the program and, as it may be a wrapper script, whatever it started."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()


def _single_precision_error(formula: Formula) -> Fraction:
    chances = (each.chance for each in formula.prefix if each.chance is not None)
    inexact = sum(Fraction(float(np.float32(float(chance)))) != chance for chance in chances)
    return Fraction(inexact, 2**24)


def _signals(blif: str) -> dict[str, bool]:
    """The value of each wire of a BLIF circuit with all inputs false. Gates come in order."""
    values: dict[str, bool] = {}
    for statement in blif.split("\n."):
        head, *rows = statement.splitlines()
        keyword, *wires = head.split()
        if keyword == "inputs":
            values |= dict.fromkeys(wires, False)
        elif keyword == "names":
            bits = ["1" if values[wire] else "0" for wire in wires[:-1]]
            cubes = ["".join(row.split()) for row in rows if row.strip()]
            covered = any(all(map(lambda c, bit: c in ("-", bit), cube, bits)) for cube in cubes)
            values[wires[-1]] = bool(cubes) and covered == (cubes[0][-1] == "1")
    return values


def unit_propagation_fails(clauses: Sequence[Clause], prefix: Sequence[Quantified]) -> bool:
    """Whether it forces a contradiction or a universal literal, which crash some solvers."""
    universal = {each.variable for each in prefix if each.quantifier is Quantifier.FOR_ALL}
    left = [set(clause) for clause in clauses]
    holders = defaultdict(list)
    for clause in left:
        for literal in clause:
            holders[literal].append(clause)
    short = [clause for clause in left if len(clause) < 2]
    while short:
        unit = next(iter(short.pop()), 0)
        if not unit or abs(unit) in universal:
            return True
        for clause in holders.pop(-unit, ()):
            clause.remove(-unit)
            if len(clause) < 2:
                short.append(clause)
    return False


def given_literal(formula: Formula, literal: int) -> Formula:
    unmet = (clause for clause in formula.matrix.clauses if literal not in clause)
    return Formula(
        Matrix([[x for x in clause if x != -literal] for clause in unmet]), formula.prefix
    )


def random_backbone(formula: Formula, deadline: Deadline) -> list[int]:
    """The random literals that every model has. Raises TimeoutError at the deadline."""
    drawn = [each.variable for each in formula.prefix if each.chance is not None]
    candidates, forced = {*drawn, *(-variable for variable in drawn)}, []
    with Solver(name="glucose4", bootstrap_with=list(formula.matrix.clauses)) as solver:
        while candidates:
            if deadline.passed:
                raise TimeoutError
            literal = next(iter(candidates))
            solver.set_phases([-each for each in candidates])
            solver.conf_budget(_CONFLICTS_BETWEEN_LOOKS)
            avoidable = solver.solve_limited([-literal])
            if avoidable:
                candidates.intersection_update(solver.get_model())
            elif avoidable is not None:
                candidates.remove(literal)
                forced.append(literal)
    return forced
