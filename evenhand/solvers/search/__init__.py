"""The general engine: any prefix, by search with components, a cache and clause learning."""

import math
from dataclasses import replace
from fractions import Fraction

from evenhand.ir.bounds import Bounds
from evenhand.ir.clock import NEVER, Deadline
from evenhand.ir.formula import Formula
from evenhand.solvers.goal import Goal
from evenhand.solvers.lowering import lower, sides
from evenhand.solvers.search.preparation import Prepared, prepare
from evenhand.solvers.search.run import Run
from evenhand.solvers.solution import Solution, outer_assignment

CACHE_MB = 1024
# A formula is small if this much work, a second or two in fractions, solves it.
_SMALL_WORK = 5_000_000
_SMALL_CACHE_BYTES = 2**24
_NEAR_UNDERFLOW = Fraction(1, 2**900)


def solve(formula: Formula, goal: Goal) -> Bounds:
    """Bounds for any formula. For a small one with exact weights, they are one rational."""
    found = [_bound(lower(formula, side), goal.deadline) for side in sides(formula)]
    return Bounds(found[0].lower, found[-1].upper)


def solve_plain(
    formula: Formula, deadline: Deadline = NEVER, *, exact: bool = False, cache_mb: int = CACHE_MB
) -> Solution:
    """The value of a plain formula and its outer assignment, or bounds at the deadline."""
    return _solve(formula, prepare(formula, deadline), deadline, exact, cache_mb * 2**20)


def _bound(formula: Formula, deadline: Deadline) -> Bounds:
    prepared = prepare(formula, deadline)
    run = Run(prepared, True, _SMALL_CACHE_BYTES)
    if run.search(deadline, _SMALL_WORK):
        return run.bounds
    return run.bounds & _solve(formula, prepared, deadline, False, CACHE_MB * 2**20).bounds


def _solve(
    formula: Formula, prepared: Prepared, deadline: Deadline, exact: bool, cache_bytes: int
) -> Solution:
    def attempt(in_fractions: bool) -> Solution:
        run = Run(prepared, in_fractions, cache_bytes)
        finished = run.search(deadline)
        bounds = _pinned(run.bounds, prepared)
        value = bounds.lower if not bounds.width else run.found.lower if finished else None
        return Solution(bounds, value, outer_assignment(formula, run.true_variables))

    rounded = attempt(False)
    needs_fractions = exact or rounded.bounds.upper < _NEAR_UNDERFLOW
    if rounded.value is None or not rounded.bounds.width or not needs_fractions:
        return rounded
    rational = attempt(True)
    return rational if rational.value is not None else replace(rounded, value=None)


def _pinned(bounds: Bounds, formula: Prepared) -> Bounds:
    """The value is a multiple of one over the product of the denominators. Often just one fits."""
    denominator = 1
    for weight in formula.weights[::2]:
        denominator *= weight.denominator
        if denominator * bounds.width > 2 or not bounds.width:
            return bounds
    least, most = math.ceil(bounds.lower * denominator), math.floor(bounds.upper * denominator)
    return Bounds.exactly(Fraction(least, denominator)) if least == most else bounds
