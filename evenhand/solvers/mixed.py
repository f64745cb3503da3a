"""Claim: bounds on the probability that clauses over events and constraints hold together.

Each part alone limits the two together (Fréchet). With one constraint and few boxes, the boxes
are disjoint, so the constraint is bounded inside each, the likeliest first.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.schema import Floats
from evenhand.solvers import boxes, sums
from evenhand.solvers.goal import DEFAULT_WIDTH, Goal
from evenhand.solvers.threshold import bound_in_box

_MOST_BOXES = 100


def solve(formula: Formula, goal: Goal) -> Bounds | None:
    matrix, network = formula.matrix, formula.network
    if formula.prefix or not (matrix.clauses and matrix.constraints):
        return None
    if (cover := boxes.cover_of(matrix)) is None:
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
    weighed = sums.solve(alone, replace(goal, max_width=max(goal.max_width, DEFAULT_WIDTH)))
    return best & Bounds(tested.lower + weighed.lower - 1, weighed.upper) if weighed else best


def _box_by_box(
    formula: Formula, cover: boxes.Cover, masses: Floats, rounding: float, goal: Goal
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
