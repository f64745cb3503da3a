"""Claim: bounds on the probability that several pseudo-Boolean constraints hold together.

One constraint is `threshold`'s job, and two are that of `pairs`. With more, the two that exclude
most give the upper bound. The lower bound takes off, for each other constraint, the chance that it
fails although one of those two holds. That is close if few others matter, and wide if many do.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula
from evenhand.ir.network import draw
from evenhand.solvers.goal import Goal
from evenhand.solvers.pairs import bound_pair
from evenhand.solvers.threshold import bound_threshold

_DRAWS = 2000


def solve(formula: Formula, goal: Goal) -> Bounds | None:
    constraints, network = formula.matrix.constraints, formula.network
    if formula.prefix or formula.matrix.clauses or not constraints:
        return None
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
    goal = replace(goal, max_width=max(goal.max_width, lost / 2) / (len(guards) + 1))

    if (both := bound_pair(network, constraints[main[0]], constraints[main[1]], goal)) is None:
        return None
    lower = both.lower
    for other, guard in guards.items():
        escapes = bound_pair(network, constraints[guard], constraints[other].negated(), goal)
        lower -= (escapes or ANY_PROBABILITY).upper
    return Bounds(lower, both.upper) & ANY_PROBABILITY
