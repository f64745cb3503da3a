"""Claim: the value of a narrow formula, by dynamic programming along its prefix.

Once the variables up to some place are set, all that matters is which of the clauses that span that
place are still open. If few clauses span each place, as in a chain, there are few such states, and
the time is linear in the length. One pass lists the states, and a pass back gives their values.
"""

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from decimal import MIN_EMIN, Context, Decimal, localcontext
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.ssat.preprocessing import Preprocessed
from evenhand.solvers.ssat.trail import EXISTS, Number
from evenhand.support.clock import Deadline

_FEWEST_VARIABLES = 100
_MOST_SPANNING = 64
_MOST_STATES = 4_096
_STATE_BYTES = 4
# Whole numbers grow with the length. They are used unasked while states times bits stay below this.
_MOST_EXACT_WORK = 2 * 10**9
_DIGITS = 28
# What one variable adds to the relative error: a weight, a product and a sum, with room to spare.
_ERROR = Fraction(4, 10 ** (_DIGITS - 1))

Layer = tuple[Sequence[int], Sequence[int]]
"""For each state before a variable, the next one if it is true, and if false. State 0 has lost."""


class NarrowSolution(NamedTuple):
    bounds: Bounds
    value: Fraction
    true_variables: list[int]


def solve_narrow(formula: Preprocessed, goal: SolverGoal) -> NarrowSolution | None:
    """None if the formula is short or not narrow. Raises OutOfTime."""
    if not _is_narrow(formula) or (layers := _layers(formula, goal)) is None:
        return None
    ratios = {v: chance.as_integer_ratio() for v, chance in formula.chances.items()}
    bits = sum(whole.bit_length() for _, whole in ratios.values())
    if goal.exact or bits * sum(len(yes) for yes, _ in layers) <= _MOST_EXACT_WORK:
        weights = {v: (part, whole - part) for v, (part, whole) in ratios.items()}
        total, true = _evaluate(formula, layers, weights, goal.deadline)
        value = Fraction(total, math.prod(whole for _, whole in ratios.values()))
        return NarrowSolution(Bounds.exactly(value), value, true)
    # Unlike floats, these never underflow.
    with localcontext(Context(_DIGITS, Emin=MIN_EMIN)):
        shares = {v: (Decimal(a) / b, Decimal(b - a) / b) for v, (a, b) in ratios.items()}
        total, true = _evaluate(formula, layers, shares, goal.deadline)
    value, error = min(Fraction(total), Fraction(1)), _ERROR * len(ratios)
    bounds = Bounds(value * (1 - error), value * (1 + error)) & ANY_PROBABILITY
    return NarrowSolution(bounds, value, true)


def _is_narrow(formula: Preprocessed) -> bool:
    starts, count = formula.clause_starts, len(formula.names)
    if count <= _FEWEST_VARIABLES or not np.diff(starts).all():
        return False
    first, last = formula.literals[starts[:-1]] >> 1, formula.literals[starts[1:] - 1] >> 1
    spanning = np.cumsum(np.bincount(first, minlength=count) - np.bincount(last, minlength=count))
    return bool(spanning.max() <= _MOST_SPANNING)


def _masks(formula: Preprocessed) -> Iterator[tuple[int, int, int, int]]:
    """For each variable the clauses that it begins, ends, and satisfies if true and if false.

    A clause has one bit, which passes to another clause after its last variable.
    """
    starts = formula.clause_starts.tolist()
    owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts)).tolist()
    literals, order = formula.literals.tolist(), np.argsort(formula.literals).tolist()
    bits, taken, place = {}, 0, 0
    for variable in range(1, len(formula.names)):
        begun, ended, satisfied = 0, 0, [0, 0]
        while place < len(order) and literals[at := order[place]] >> 1 == variable:
            clause, place = owners[at], place + 1
            if at == starts[clause]:
                bits[clause] = ~taken & (taken + 1)
                begun, taken = begun | bits[clause], taken | bits[clause]
            satisfied[literals[at] & 1] |= bits[clause]
            if at == starts[clause + 1] - 1:
                ended |= bits.pop(clause)
        taken &= ~ended
        yield begun, ended, satisfied[0], satisfied[1]


def _layers(formula: Preprocessed, goal: SolverGoal) -> list[Layer] | None:
    layers: list[Layer] = []
    states, room = [0], goal.cache_mb * 2**20 // _STATE_BYTES
    for begun, ended, *satisfied in _masks(formula):
        goal.deadline.check()
        numbers: dict[int, int] = {}
        yes, no = array("H", [0]), array("H", [0])
        for successors, closed in zip((yes, no), satisfied, strict=True):
            successors.extend(
                [
                    0 if left & ended else numbers.setdefault(left, len(numbers) + 1)
                    for left in [(state | begun) & ~closed for state in states]
                ]
            )
        layers.append((yes, no))
        states, room = list(numbers), room - len(yes)
        if len(states) > _MOST_STATES or room < 0:
            return None
    return layers


def _evaluate(
    formula: Preprocessed,
    layers: Sequence[Layer],
    weights: dict[int, tuple[Number, Number]],
    deadline: Deadline,
) -> tuple[Number, list[int]]:
    """The value under these weights, and the true outer variables of an assignment that has it."""
    values: list[Number] = [0, 1]
    takes_yes: list[bytes] = []
    for variable in range(len(layers), 0, -1):
        deadline.check()
        after, (yes, no) = values, layers[variable - 1]
        if variable in weights:
            if_yes, if_no = weights[variable]
            values = [if_yes * after[a] + if_no * after[b] for a, b in zip(yes, no, strict=True)]
            continue
        best: Callable[..., Number] = max if formula.kinds[variable] == EXISTS else min
        values = list(map(best, map(after.__getitem__, no), map(after.__getitem__, yes)))
        if variable <= formula.outer:
            takes_yes.append(bytes(v != after[b] for v, b in zip(values, no, strict=True)))
    state, true = 1, []
    for name, (yes, no), flags in zip(formula.names[1:], layers, takes_yes[::-1], strict=False):
        true += [name] * flags[state]
        state = (yes if flags[state] else no)[state]
    return values[1], true
