"""Claim: bounds on the probability that clauses over events and constraints hold together.

Each part alone limits the two together (Fréchet). With one constraint and few boxes, the boxes
are disjoint, so the constraint is bounded inside each, the likeliest first.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula, Matrix
from evenhand.solvers import boxes, sums
from evenhand.solvers.goal import Goal
from evenhand.solvers.threshold import bound_in_box

_MOST_BOXES = 100


def solve(formula: Formula, goal: Goal) -> Bounds | None:
    matrix, network = formula.matrix, formula.network
    if formula.prefix or not (matrix.clauses and matrix.constraints):
        return None
    if (cover := boxes.cover_of(matrix)) is None:
        return None
    found = cover.masses(network, goal.deadline)
    weighed = sums.solve(replace(formula, matrix=Matrix(constraints=matrix.constraints)), goal)
    if found is None or weighed is None or (tested := cover.value(*found)) == ANY_PROBABILITY:
        return weighed and Bounds(Fraction(0), weighed.upper)
    apart = Bounds(tested.lower + weighed.lower - 1, min(tested.upper, weighed.upper))
    if len(matrix.constraints) > 1 or (cover.signs < 0).any():
        return apart & ANY_PROBABILITY

    masses, rounding = found
    likeliest = set(np.argsort(-masses)[:_MOST_BOXES].tolist())
    # Half of the width is shared out by mass, and half evenly.
    shares = (masses / (masses.sum() or 1) + 1 / max(len(likeliest), 1)) / 2
    lower = upper = Fraction(0)
    for position, box in enumerate(cover.boxes):
        part = Bounds.probability(0, masses[position] * (1 + rounding) + boxes.UNDERFLOW)
        own = replace(goal, max_width=goal.max_width * shares[position])
        if position in likeliest and not own.is_met(part):
            part &= bound_in_box(network, matrix.constraints[0], box, own) or ANY_PROBABILITY
        lower, upper = lower + part.lower, upper + part.upper
    return apart & Bounds(lower, upper)
