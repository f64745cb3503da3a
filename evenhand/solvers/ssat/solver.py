"""Claim: bounds on an SSAT formula's value, by `search`, that hold despite rounding.

In floats the search only adds, multiplies and compares numbers from 0 to 1, so errors are relative
and never cancel digits. Only random variables bring in numbers other than 0 and 1, and each
accounts for at most four roundings on the way to the answer: its weight, a product with it, a
product of components, and a sum. A sum over a defined variable adds one more. Nothing underflows:
near that point a lower bound becomes 0, and an upper bound stops falling.
"""

import functools
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, cast

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula, Matrix
from evenhand.solvers.goal import SolverGoal, SolverResult
from evenhand.solvers.ssat import cdcl, component_cache, components, search, trail
from evenhand.solvers.ssat.cnf import outer_assignment
from evenhand.solvers.ssat.layout import Memory, lay_out
from evenhand.solvers.ssat.lowering import lower, sides
from evenhand.solvers.ssat.narrow import solve_narrow
from evenhand.solvers.ssat.preprocessing import Preprocessed, preprocess, renumber
from evenhand.support.clock import NEVER, Deadline, OutOfTime
from evenhand.support.jit import in_background, is_done_by, machine_code

# Work between looks at the clock. A unit is about one literal visited.
_INTERPRETED_SLICE = 20_000
_COMPILED_SLICE = 4_000_000
_SECONDS_BEFORE_COMPILING = 1.0
# A network of real size is out of this search's reach, and must not hang a default call.
_SECONDS_FOR_A_NETWORK = 20
_MOST_CPT_ENTRIES = 20_000
# A formula is small if this much work, a second or two in fractions, solves it.
_SMALL_WORK = 5_000_000
_SMALL_CACHE_BYTES = 2**24
# For each literal, the work of the searches that come before preprocessing. Then that of a turn.
_FIRST_WORK = 20
_FIRST_QBF_WORK = 1_000
_SECOND_WORK = 300
_TURN_WORK = 1_000_000
_NEAR_UNDERFLOW = Fraction(1, 2**900)


def solve(formula: Formula, goal: SolverGoal) -> Bounds:
    """Bounds for any formula. For a small one with exact weights, they are one rational."""
    if sum(len(cpt.counts) for cpt in formula.network.values()) > _MOST_CPT_ENTRIES:
        return ANY_PROBABILITY
    if formula.network and goal.deadline == NEVER:
        goal = replace(goal, deadline=Deadline.after(_SECONDS_FOR_A_NETWORK))
    found = [_bound(lower(formula, side), goal) for side in sides(formula)]
    return Bounds(found[0].lower, found[-1].upper)


def optimize(formula: Formula, goal: SolverGoal) -> SolverResult:
    """The value of a plain formula and its outer assignment, or bounds at the deadline."""
    plain = renumber(formula, formula.matrix.clauses)
    with suppress(OutOfTime):
        if narrow := solve_narrow(plain, goal):
            assignment = outer_assignment(formula, narrow.true_variables)
            return SolverResult(narrow.bounds, narrow.value, assignment)
    return _result(formula, _portfolio(formula, plain, goal), goal)


def _bound(formula: Formula, goal: SolverGoal) -> Bounds:
    """Bounds for a plain formula: a short search in fractions, and then one in floats."""
    preprocessed = preprocess(formula, goal.deadline)
    run = SearchRun(preprocessed, True, _SMALL_CACHE_BYTES)
    if run.search(goal.deadline, _SMALL_WORK):
        return run.bounds
    rounded = SearchRun(preprocessed, False, goal.cache_mb * 2**20)
    rounded.search(goal.deadline)
    return run.bounds & _result(formula, rounded, goal).bounds


def _portfolio(formula: Formula, plain: Preprocessed, goal: SolverGoal) -> "SearchRun":
    """The first search in floats to finish, or at the deadline the last one, closed.

    Many formulas are solved in less time than preprocessing takes. Many others are worth 1, which
    is far easier to prove of their QBF, so that search takes turns with the general one.
    """
    deadline, size, quarter = goal.deadline, len(plain.literals), goal.cache_mb * 2**18
    run = SearchRun(plain, False, 3 * quarter)
    if run.proceed(deadline, _FIRST_WORK * size):
        return run
    # Q-resolution prunes only the choices that come before a draw.
    has_choices = (plain.kinds[1 : plain.innermost] == trail.EXISTS).any()
    qbf = SearchRun(plain.as_qbf(), False, quarter, run.compile_at) if has_choices else None
    if qbf and qbf.proceed(deadline, _FIRST_QBF_WORK * size) and qbf.found.lower == 1:
        return qbf
    if run.search(deadline, _SECOND_WORK * size) or deadline.passed:
        return run
    run = SearchRun(preprocess(formula, deadline), False, 3 * quarter, run.compile_at)
    while not (run.proceed(deadline, _TURN_WORK) or deadline.passed):
        if qbf and qbf.proceed(deadline, _TURN_WORK) and qbf.found.lower == 1:
            return qbf
    run.search(deadline)
    return run


def _result(formula: Formula, rounded: "SearchRun", goal: SolverGoal) -> SolverResult:
    """What a search in floats found, or one in fractions where that is not enough."""

    def result_of(run: SearchRun) -> SolverResult:
        bounds = _pinned(run.bounds, run.formula)
        value = bounds.lower if not bounds.width else None if run.is_cut_short else run.found.lower
        return SolverResult(bounds, value, outer_assignment(formula, run.true_variables))

    result = result_of(rounded)
    needs_fractions = goal.exact or result.bounds.upper < _NEAR_UNDERFLOW
    if result.value is None or not result.bounds.width or not needs_fractions:
        return result
    rational = SearchRun(rounded.formula, True, goal.cache_mb * 2**20)
    return result_of(rational) if rational.search(goal.deadline) else replace(result, value=None)


def _pinned(bounds: Bounds, formula: Preprocessed) -> Bounds:
    """The one multiple of 1 / (the product of the denominators) in the bounds, or the bounds."""
    denominator, width = 1, bounds.width
    for chance in formula.chances.values():
        denominator *= chance.denominator
        if denominator * width > 2 or not width:
            return bounds
    least, most = math.ceil(bounds.lower * denominator), math.floor(bounds.upper * denominator)
    return Bounds.exactly(Fraction(least, denominator)) if least == most else bounds


class SearchRun:
    """One search, in fractions or in floats. Floats give the same bits interpreted or compiled."""

    def __init__(
        self, formula: Preprocessed, exact: bool, cache_bytes: int, compile_at: float | None = None
    ) -> None:
        self.formula, self.exact, self.is_cut_short = formula, exact, False
        self.compile_at = compile_at or time.monotonic() + _SECONDS_BEFORE_COMPILING
        self.memory = lay_out(formula, exact, cache_bytes)
        self.counters = self.memory[1].counters
        self._is_compiled = False

    def search(self, deadline: Deadline, most_work: float = math.inf) -> bool:
        """Whether it reached the end. If not, it is closed with the bounds that it has."""
        if not self.proceed(deadline, most_work):
            self.is_cut_short = True
            self._advance(0, stop=True)
        return not self.is_cut_short

    def proceed(self, deadline: Deadline, more_work: float) -> bool:
        """Whether it reached the end. If not, it can go on later."""
        until = int(self.counters[trail.WORK]) + more_work
        while self.counters[trail.DEPTH]:
            is_due = load_compiled.cache_info().currsize or time.monotonic() >= self.compile_at
            if is_due and not (self.exact or self._is_compiled):
                self._is_compiled = _is_loaded_by(deadline)
            done = int(self.counters[trail.WORK])
            if deadline.passed or done >= until:
                return False
            step = _COMPILED_SLICE if self._is_compiled else _INTERPRETED_SLICE
            self._advance(int(min(done + step, until)), stop=False)
        return True

    @property
    def found(self) -> Bounds:
        """The bounds as computed, before rounding is allowed for."""
        numbers = self.memory[4].numbers
        return Bounds(Fraction(numbers[0, trail.LOW]), Fraction(numbers[0, trail.HIGH]))

    @property
    def bounds(self) -> Bounds:
        found, kinds = self.found, self.formula.kinds
        if self.exact:
            return found
        roundings = 4 * len(self.formula.chances) + int((kinds == trail.DEFINED).sum())
        # Twice the first-order error covers the higher orders.
        error = Fraction(roundings, 2**52)
        return Bounds(found.lower * (1 - error), found.upper * (1 + error)) & ANY_PROBABILITY

    @property
    def true_variables(self) -> list[int]:
        chosen = self.memory[2].chosen[1 : self.formula.outer + 1].tolist()
        return [self.formula.names[literal // 2] for literal in chosen if not literal & 1]

    def _advance(self, until: int, stop: bool) -> None:
        cnf, cdcl, components, known, stack = self.memory
        if self.counters[trail.SAVED_END] + cnf.outer > len(stack.saved):
            stack = stack._replace(saved=np.resize(stack.saved, 2 * len(stack.saved)))
            self.memory = cnf, cdcl, components, known, stack
        if self._is_compiled:
            load_compiled()(*self.memory, until, stop)
        else:
            search.advance(*_for_interpreter(self.memory), until, stop)


@functools.cache
def load_compiled() -> Callable[..., object]:
    """The compiled search, ready to run."""
    advance = machine_code(search.advance, (trail, cdcl, components, component_cache, search))
    advance(*lay_out(renumber(Formula(Matrix()), []), False, 0), 0, True)
    return advance


def _is_loaded_by(deadline: Deadline) -> bool:
    is_loaded = load_compiled.cache_info().currsize
    return bool(is_loaded) or is_done_by(in_background(load_compiled), deadline)


def _for_interpreter(memory: Memory) -> Memory:
    """The same arrays as memoryviews, which index faster and give Python's own numbers."""

    def view(field: Any) -> Any:
        return field.data if isinstance(field, np.ndarray) and not field.dtype.hasobject else field

    return cast(Memory, tuple(type(each)(*map(view, each)) for each in memory))
