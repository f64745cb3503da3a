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
from evenhand.solvers.ssat.preprocessing import Preprocessed, preprocess
from evenhand.support.clock import NEVER, Deadline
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
    return _solve(formula, preprocess(formula, goal.deadline), goal)


def _bound(formula: Formula, goal: SolverGoal) -> Bounds:
    """Bounds for a plain formula: a short search in fractions, and then one in floats."""
    preprocessed = preprocess(formula, goal.deadline)
    run = SearchRun(preprocessed, True, _SMALL_CACHE_BYTES)
    if run.search(goal.deadline, _SMALL_WORK):
        return run.bounds
    return run.bounds & _solve(formula, preprocessed, goal).bounds


def _solve(formula: Formula, preprocessed: Preprocessed, goal: SolverGoal) -> SolverResult:
    def attempt(in_fractions: bool) -> SolverResult:
        run = SearchRun(preprocessed, in_fractions, goal.cache_mb * 2**20)
        finished = run.search(goal.deadline)
        bounds = _pinned(run.bounds, preprocessed)
        value = bounds.lower if not bounds.width else run.found.lower if finished else None
        return SolverResult(bounds, value, outer_assignment(formula, run.true_variables))

    rounded = attempt(False)
    needs_fractions = goal.exact or rounded.bounds.upper < _NEAR_UNDERFLOW
    if rounded.value is None or not rounded.bounds.width or not needs_fractions:
        return rounded
    rational = attempt(True)
    return rational if rational.value is not None else replace(rounded, value=None)


def _pinned(bounds: Bounds, formula: Preprocessed) -> Bounds:
    """The one multiple of 1 / (the product of the denominators) in the bounds, or the bounds."""
    denominator = 1
    for weight in formula.weights[::2]:
        denominator *= weight.denominator
        if denominator * bounds.width > 2 or not bounds.width:
            return bounds
    least, most = math.ceil(bounds.lower * denominator), math.floor(bounds.upper * denominator)
    return Bounds.exactly(Fraction(least, denominator)) if least == most else bounds


class SearchRun:
    """One search, in fractions or in floats. Floats give the same bits interpreted or compiled."""

    def __init__(self, formula: Preprocessed, exact: bool, cache_bytes: int) -> None:
        self.formula, self.exact = formula, exact
        self.memory = lay_out(formula, exact, cache_bytes)
        self.counters = self.memory[1].counters

    def search(self, deadline: Deadline, most_work: float = math.inf) -> bool:
        """Whether it reached the end. If not, it is closed with the bounds that it has."""
        compile_at = time.monotonic() + _SECONDS_BEFORE_COMPILING
        compiled = False
        while self.counters[trail.DEPTH]:
            is_due = load_compiled.cache_info().currsize or time.monotonic() >= compile_at
            if is_due and not (self.exact or compiled):
                compiled = _is_loaded_by(deadline)
            stop = deadline.passed or bool(self.counters[trail.WORK] >= most_work)
            self._advance(compiled, stop)
            if stop:
                return False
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
        roundings = 4 * kinds.count(trail.RANDOM) + kinds.count(trail.DEFINED)
        # Twice the first-order error covers the higher orders.
        error = Fraction(roundings, 2**52)
        return Bounds(found.lower * (1 - error), found.upper * (1 + error)) & ANY_PROBABILITY

    @property
    def true_variables(self) -> list[int]:
        chosen = self.memory[2].chosen[1 : self.formula.outer + 1].tolist()
        return [self.formula.names[literal // 2] for literal in chosen if not literal & 1]

    def _advance(self, compiled: bool, stop: bool) -> None:
        cnf, cdcl, components, known, stack = self.memory
        if self.counters[trail.SAVED_END] + cnf.outer > len(stack.saved):
            stack = stack._replace(saved=np.resize(stack.saved, 2 * len(stack.saved)))
            self.memory = cnf, cdcl, components, known, stack
        done = int(self.counters[trail.WORK])
        if compiled:
            load_compiled()(*self.memory, done + _COMPILED_SLICE, stop)
        else:
            search.advance(*_for_interpreter(self.memory), done + _INTERPRETED_SLICE, stop)


@functools.cache
def load_compiled() -> Callable[..., object]:
    """The compiled search, ready to run."""
    advance = machine_code(search.advance, (trail, cdcl, components, component_cache, search))
    advance(*lay_out(preprocess(Formula(Matrix()), NEVER), False, 0), 0, True)
    return advance


def _is_loaded_by(deadline: Deadline) -> bool:
    is_loaded = load_compiled.cache_info().currsize
    return bool(is_loaded) or is_done_by(in_background(load_compiled), deadline)


def _for_interpreter(memory: Memory) -> Memory:
    """The same arrays as memoryviews, which index faster and give Python's own numbers."""

    def view(field: Any) -> Any:
        return field.data if isinstance(field, np.ndarray) and not field.dtype.hasobject else field

    return cast(Memory, tuple(type(each)(*map(view, each)) for each in memory))
