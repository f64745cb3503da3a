"""Claim: bounds on the probability that pseudo-Boolean constraints, and clauses, hold together.

One constraint is `threshold`'s job, and two are that of `pairs`. With more, the two that exclude
most give the upper bound. The lower bound takes off, for each other constraint, the chance that it
fails although one of those two holds. That is close if few others matter, and wide if many do.
Where draws show that it would leave nothing, only the upper bound is proved.

Clauses and constraints together get Fréchet bounds from each alone. With one constraint and
disjoint boxes, the constraint is also bounded inside each box, the likeliest first.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import draw
from evenhand.ir.schema import Flags, Floats
from evenhand.solvers.goal import DEFAULT_WIDTH, SolverGoal
from evenhand.solvers.inference import boxes
from evenhand.solvers.pseudo_boolean.pairs import bound_pair
from evenhand.solvers.pseudo_boolean.threshold import bound_in_box, bound_threshold

_MOST_BOXES = 100
_DRAWS = 2000


def solve_constraints(formula: Formula, goal: SolverGoal) -> Bounds | None:
    constraints, network = formula.matrix.constraints, formula.network
    if len(constraints) == 1:
        return bound_threshold(network, constraints[0], goal)

    # Draws only choose which bounds to prove, and how finely.
    drawn = draw(network, _DRAWS, np.random.default_rng(0))
    holds = [constraint.holds(drawn, _DRAWS)[1] for constraint in constraints]
    main = min(
        combinations(range(len(holds)), 2), key=lambda two: (holds[two[0]] & holds[two[1]]).sum()
    )
    guards = {
        other: min(main, key=lambda one: (holds[one] & ~holds[other]).sum())
        for other in range(len(holds))
        if other not in main
    }
    lost = sum(float((holds[guard] & ~holds[other]).mean()) for other, guard in guards.items())
    if guards and lost > (holds[main[0]] & holds[main[1]]).mean():
        return _upper_bound(formula, holds, main, goal)
    goal = replace(goal, max_width=max(goal.max_width, lost / 2) / (len(guards) + 1))

    if (both := bound_pair(network, constraints[main[0]], constraints[main[1]], goal)) is None:
        return None
    lower = both.lower
    for other, guard in guards.items():
        escapes = bound_pair(network, constraints[guard], constraints[other].negated(), goal)
        lower -= (escapes or ANY_PROBABILITY).upper
    return Bounds(lower, both.upper) & ANY_PROBABILITY


def _upper_bound(
    formula: Formula, holds: Sequence[Flags], main: Sequence[int], goal: SolverGoal
) -> Bounds | None:
    """Where the lower bound would be 0. A fixed effort uses two only if they halve it."""
    constraints, network = formula.matrix.constraints, formula.network
    chances, both = np.mean(holds, axis=1), float((holds[main[0]] & holds[main[1]]).mean())
    goal = replace(goal, max_width=max(goal.max_width, both / 8))
    if goal.effort < math.inf and chances.min() < 2 * both:
        found = bound_threshold(network, constraints[chances.argmin()], goal, insist=False)
    else:
        found = bound_pair(network, constraints[main[0]], constraints[main[1]], goal)
    return found and Bounds(Fraction(0), found.upper)


def solve_with_clauses(formula: Formula, goal: SolverGoal) -> Bounds | None:
    matrix, network = formula.matrix, formula.network
    if (cover := boxes.signed_boxes(matrix)) is None:
        return None
    if (found := cover.masses(network, goal.deadline)) is None:
        return None
    if (tested := cover.value(*found)) == ANY_PROBABILITY:
        return tested
    best = Bounds(Fraction(0), tested.upper)
    if len(matrix.constraints) == 1 and (cover.signs > 0).all():
        best &= _box_by_box(formula, cover, *found, goal)
    if goal.is_met(best):
        return best
    alone = replace(formula, matrix=Matrix(constraints=matrix.constraints))
    weighed = solve_constraints(alone, replace(goal, max_width=max(goal.max_width, DEFAULT_WIDTH)))
    return best & Bounds(tested.lower + weighed.lower - 1, weighed.upper) if weighed else best


def _box_by_box(
    formula: Formula, cover: boxes.SignedBoxes, masses: Floats, rounding: float, goal: SolverGoal
) -> Bounds:
    (constraint,) = formula.matrix.constraints
    likeliest = set(np.argsort(-masses)[:_MOST_BOXES].tolist())
    # Half of the width is shared out by mass, and half evenly.
    shares = (masses / (masses.sum() or 1) + 1 / max(len(likeliest), 1)) / 2
    lower = upper = Fraction(0)
    for position, box in enumerate(cover.boxes):
        part = Bounds.probability(0, masses[position] * (1 + rounding) + boxes.UNDERFLOW)
        own = replace(goal, max_width=goal.max_width * shares[position])
        if position in likeliest and not own.is_met(part):
            part &= bound_in_box(formula.network, constraint, box, own) or ANY_PROBABILITY
        lower, upper = lower + part.lower, upper + part.upper
    return Bounds(lower, upper)
