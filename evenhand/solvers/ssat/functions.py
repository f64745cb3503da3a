"""A function of the user's as the solver of plain formulas. Its answers are taken on trust."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula
from evenhand.solvers.goal import SolverResult
from evenhand.solvers.ssat.cnf import proper_clauses, to_sdimacs
from evenhand.support.clock import NEVER, Deadline
from evenhand.support.errors import InputError, first_line

_ERROR_OF_A_FLOAT = Fraction(1, 10**9)


@dataclass(frozen=True, eq=False)
class SSATQuery:
    """What a function that is given as `solver` is asked: the value of an SSAT formula.

    It returns the probability, a pair of bounds on it, or None if it gives up. A Fraction is taken
    as exact, and a float as right to within 1e-9.
    """

    _formula: Formula
    _deadline: Deadline

    @property
    def prefix(self) -> list[tuple[str, int, Fraction | None]]:
        """From the outside in: "e", "a" or "r", a variable, and for "r" its chance to be true."""
        return [(own.quantifier.value, own.variable, own.chance) for own in self._formula.prefix]

    @property
    def clauses(self) -> list[list[int]]:
        """Each is a list of literals, of which one must be true."""
        return list(map(list, self._formula.matrix.clauses))

    @property
    def seconds_left(self) -> float:
        """Until `time_limit`, which only the function itself can keep. It may be infinite."""
        return self._deadline.remaining

    def to_sdimacs(self) -> str:
        """The formula as SDIMACS text."""
        return to_sdimacs(self._formula)


@dataclass(frozen=True, eq=False)
class FunctionSolver:
    function: Callable[[SSATQuery], Any]

    @property
    def name(self) -> str:
        return f"the function {getattr(self.function, '__name__', type(self.function).__name__)}"

    def solve(self, formula: Formula, deadline: Deadline = NEVER) -> SolverResult:
        if deadline.passed:
            return SolverResult(ANY_PROBABILITY)
        if not (clauses := proper_clauses(formula)) or not all(clauses):
            return SolverResult(Bounds.exactly(Fraction(not clauses)), Fraction(not clauses))
        try:
            answer = self.function(SSATQuery(formula, deadline))
        except Exception as error:
            raise InputError(f"solver: {self.name} failed: {first_line(error)}") from error
        if answer is None:
            return SolverResult(ANY_PROBABILITY)
        is_pair = isinstance(answer, Sequence) and len(answer) == 2
        low, high = map(self._around, answer if is_pair else (answer, answer))
        if low.lower > high.upper:
            raise InputError(f"solver: {self.name} gave a lower bound above its upper one.")
        bounds = Bounds(low.lower, high.upper) & ANY_PROBABILITY
        middle = (low.lower + high.upper) / 2
        return SolverResult(bounds, min(max(middle, bounds.lower), bounds.upper))

    def _around(self, number: object) -> Bounds:
        if isinstance(number, Real) and math.isfinite(number):
            value, error = Fraction(float(number)), _ERROR_OF_A_FLOAT
            if isinstance(number, Rational):
                value, error = Fraction(int(number.numerator), int(number.denominator)), Fraction(0)
            if -error <= value <= 1 + error:
                return Bounds(value - error, value + error)
        raise InputError(
            f"solver: {self.name} must return a probability, a pair or None, not {number!r}."
        )
