"""Claim: the bounds of a search hold despite rounding.

In floats the search only adds, multiplies and compares numbers from 0 to 1, so errors are relative
and never cancel digits. Only random variables bring in numbers other than 0 and 1, and each
accounts for at most four roundings on the way to the answer: its weight, a product with it, a
product of parts, and a sum. A sum over a defined variable adds one more. Nothing underflows:
near that point a lower bound becomes 0, and an upper bound stops falling.
"""

import functools
import math
import time
from collections.abc import Callable
from fractions import Fraction
from typing import Any, cast

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.clock import NEVER, Deadline
from evenhand.ir.formula import Formula, Matrix
from evenhand.solvers.machine_code import in_background, is_done_by, machine_code
from evenhand.solvers.search import cache, choice, parts, sat, state, tree
from evenhand.solvers.search.layout import Memory, lay_out
from evenhand.solvers.search.preparation import Prepared, prepare

# Work between looks at the clock. A unit is about one literal visited.
_INTERPRETED_SLICE = 20_000
_COMPILED_SLICE = 4_000_000
_SECONDS_BEFORE_COMPILING = 1.0


class Run:
    """One search, in fractions or in floats. Floats give the same bits interpreted or compiled."""

    def __init__(self, formula: Prepared, exact: bool, cache_bytes: int) -> None:
        self.formula, self.exact = formula, exact
        self.memory = lay_out(formula, exact, cache_bytes)
        self.counters = self.memory[1].counters

    def search(self, deadline: Deadline, most_work: float = math.inf) -> bool:
        """Whether it reached the end. If not, it is closed with the bounds that it has."""
        compile_at = time.monotonic() + _SECONDS_BEFORE_COMPILING
        compiled = False
        while self.counters[state.DEPTH]:
            is_due = load_compiled.cache_info().currsize or time.monotonic() >= compile_at
            if is_due and not (self.exact or compiled):
                compiled = _is_loaded_by(deadline)
            stop = deadline.passed or bool(self.counters[state.WORK] >= most_work)
            self._advance(compiled, stop)
            if stop:
                return False
        return True

    @property
    def found(self) -> Bounds:
        """The bounds as computed, before rounding is allowed for."""
        numbers = self.memory[4].numbers
        return Bounds(Fraction(numbers[0, state.LOW]), Fraction(numbers[0, state.HIGH]))

    @property
    def bounds(self) -> Bounds:
        found, kinds = self.found, self.formula.kinds
        if self.exact:
            return found
        roundings = 4 * kinds.count(state.RANDOM) + kinds.count(state.DEFINED)
        # Twice the first-order error covers the higher orders.
        error = Fraction(roundings, 2**52)
        return Bounds(found.lower * (1 - error), found.upper * (1 + error)) & ANY_PROBABILITY

    @property
    def true_variables(self) -> list[int]:
        chosen = self.memory[2].chosen[1 : self.formula.outer + 1].tolist()
        return [self.formula.names[literal // 2] for literal in chosen if not literal & 1]

    def _advance(self, compiled: bool, stop: bool) -> None:
        problem, sat, parts, known, stack = self.memory
        if self.counters[state.SAVED_END] + problem.outer > len(stack.saved):
            stack = stack._replace(saved=np.resize(stack.saved, 2 * len(stack.saved)))
            self.memory = problem, sat, parts, known, stack
        done = int(self.counters[state.WORK])
        if compiled:
            load_compiled()(*self.memory, done + _COMPILED_SLICE, stop)
        else:
            tree.advance(*_for_interpreter(self.memory), done + _INTERPRETED_SLICE, stop)


@functools.cache
def load_compiled() -> Callable[..., object]:
    """The compiled search, ready to run."""
    advance = machine_code(tree.advance, (state, sat, parts, cache, choice, tree))
    advance(*lay_out(prepare(Formula(Matrix()), NEVER), False, 0), 0, True)
    return advance


def _is_loaded_by(deadline: Deadline) -> bool:
    is_loaded = load_compiled.cache_info().currsize
    return bool(is_loaded) or is_done_by(in_background(load_compiled), deadline)


def _for_interpreter(memory: Memory) -> Memory:
    """The same arrays as memoryviews, which index faster and give Python's own numbers."""

    def view(field: Any) -> Any:
        return field.data if isinstance(field, np.ndarray) and not field.dtype.hasobject else field

    return cast(Memory, tuple(type(each)(*map(view, each)) for each in memory))
