"""Claim: bounds on the best, or worst, value over all of a formula's picks, without listing them.

Branch and bound: the picks found are worth at least the lower bound, and every other set of picks
lies in a branch whose ceiling is no higher than the upper bound.
"""

import heapq
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from itertools import count

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula, Quantifier
from evenhand.solvers.goal import Goal
from evenhand.solvers.relaxations import Picked, relax

_MOST_TREE_BRANCHES = 30_000
_MOST_SUM_BRANCHES = 150
_TIE = 1e-12


def optimize(
    formula: Formula, goal: Goal, solve: Callable[[Formula, Goal], Bounds]
) -> tuple[Bounds, Picked]:
    """The value, and picks whose own value lies within those bounds. `solve` takes no picks."""
    highest = formula.picked_by is Quantifier.EXISTS
    has_sums = bool(formula.matrix.constraints or formula.matrix.scores)
    # Of the width: a third for the value found, a third for the ceilings, a third between them.
    inner = replace(goal, max_width=goal.max_width / 3, effort=goal.effort / _MOST_SUM_BRANCHES)
    tolerance = 2 * inner.max_width if has_sums else _TIE
    ceiling, guess, impact = relax(formula, inner)
    used = {parent for choice in formula.network.values() for parent in choice.parents}
    order = sorted((key for key in formula.picks if key in used), key=impact, reverse=True)

    def worth(picked: Picked) -> Bounds:
        value = solve(formula.given(picked), inner)
        return value if highest else value.complement

    best, best_picks, settled = worth(guess), guess, 0.0
    serial = count()
    waiting: list[tuple[float, int, Picked]] = [(-ceiling({}), next(serial), {})]
    budget = _MOST_SUM_BRANCHES if has_sums else _MOST_TREE_BRANCHES
    while waiting and -waiting[0][0] > best.lower + tolerance:
        if budget <= 0 or goal.deadline.passed:
            break
        # From the most promising branch, dive to a full set of picks if it stays promising.
        negated, _, picked = heapq.heappop(waiting)
        while len(picked) < len(order) and -negated > best.lower + tolerance:
            key, budget = order[len(picked)], budget - 1
            branches = [{**picked, key: value} for value in range(formula.picks[key])]
            ranked = sorted((-ceiling(each), next(serial), each) for each in branches)
            (negated, _, picked), *others = ranked
            for other in others:
                heapq.heappush(waiting, other)
        if -negated <= best.lower + tolerance:
            settled = max(settled, -negated)
            continue
        value, budget = worth({**guess, **picked}), budget - 1
        settled = max(settled, min(-negated, float(value.upper) + 2.0**-52))
        if value.lower > best.lower + tolerance / 2:
            best, best_picks = value, {**guess, **picked}

    upper = max(best.lower, Fraction(settled), Fraction(-waiting[0][0] if waiting else 0))
    bounds = Bounds(best.lower, upper) & ANY_PROBABILITY
    return bounds if highest else bounds.complement, best_picks
