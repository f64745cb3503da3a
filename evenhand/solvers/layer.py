"""The one way in: every query is a formula, and its structure picks the engines."""

from functools import partial

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula
from evenhand.solvers import boxes, enumeration, search, sums
from evenhand.solvers.goal import Engine, Goal

# In the order tried. Listing a few outcomes gives a rational, which can settle an exact tie.
STRUCTURED_ENGINES: tuple[Engine, ...] = (
    partial(enumeration.solve, most=2_000),
    boxes.solve,
    sums.solve,
    partial(enumeration.solve, most=4_000_000),
)


def solve(formula: Formula, goal: Goal) -> Bounds:
    """Proved bounds on the formula's value: as narrow as the goal asks, or the best reached."""
    if goal.deadline.passed:
        return ANY_PROBABILITY
    best = None
    for engine in STRUCTURED_ENGINES:
        if (bounds := engine(formula, goal)) is not None:
            best = bounds & (best or ANY_PROBABILITY)
            if goal.is_met(best):
                break
    return best or search.solve(formula, goal)
