"""Claim: bounds on the probability that several pseudo-Boolean constraints hold together.

One constraint is `threshold`'s job. For more, wherever two constraints both hold, so does any
positive mix of them, and inclusion and exclusion reduce the rest to such pairs. These bounds are
close when the constraints are nearly parallel, as those of ordered classes are; else they are wide.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import AtLeast, total
from evenhand.ir.formula import Formula
from evenhand.ir.network import Assignments, Key, draw
from evenhand.ir.schema import Integers
from evenhand.solvers.goal import Goal
from evenhand.solvers.threshold import bound_threshold

_DRAWS = 2000
_MIX_BITS = 6
_ROUGH = 0.04


def solve(formula: Formula, goal: Goal) -> Bounds | None:
    constraints, network = formula.matrix.constraints, formula.network
    if formula.prefix or formula.matrix.clauses or not constraints:
        return None
    if len(constraints) == 1:
        return bound_threshold(network, constraints[0], goal)

    # Most of the width comes from the angle between constraints, which no refinement removes.
    rough = _several(formula, replace(goal, max_width=max(goal.max_width, _ROUGH)))
    if rough is None or rough.width > 2 * _ROUGH or goal.is_met(rough):
        return rough
    return rough & (_several(formula, goal) or ANY_PROBABILITY)


def _several(formula: Formula, goal: Goal) -> Bounds | None:
    constraints, network = formula.matrix.constraints, formula.network
    goal = replace(goal, max_width=goal.max_width / (len(constraints) + 1))
    alone = []
    for constraint in constraints:
        if (bounds := bound_threshold(network, constraint, goal, insist=False)) is None:
            return None
        alone.append(bounds)
    # Draws only choose which mix to prove a bound for.
    drawn = draw(network, _DRAWS, np.random.default_rng(0))

    def both_at_most(first: AtLeast, second: AtLeast) -> Fraction:
        mix = _rarest_mix(first, second, drawn)
        return (bound_threshold(network, mix, goal, insist=False) or ANY_PROBABILITY).upper

    return _together(constraints, alone, both_at_most)


def _together(
    constraints: Sequence[AtLeast],
    alone: Sequence[Bounds],
    both_at_most: Callable[[AtLeast, AtLeast], Fraction],
) -> Bounds:
    rarest = min(range(len(alone)), key=lambda position: alone[position].upper)
    main, chance = constraints[rarest], alone[rarest]
    lower, upper = chance.lower, chance.upper
    for other, own in zip(constraints, alone, strict=True):
        if other is not main:
            lower -= min(1 - own.lower, both_at_most(main, other.negated()))
            neither = both_at_most(main.negated(), other.negated())
            upper = min(upper, both_at_most(main, other), chance.upper + own.upper - 1 + neither)
    return Bounds(lower, upper) & ANY_PROBABILITY


def _rarest_mix(first: AtLeast, second: AtLeast, drawn: Assignments) -> AtLeast:
    """A constraint that follows from the two, and holds in as few of the draws as possible."""
    margins = [
        (total(each.high, drawn, _DRAWS) - each.bound).astype(float) for each in (first, second)
    ]
    shares = np.arange(2**_MIX_BITS + 1)
    mixed = shares[:, None] * margins[0] + shares[::-1, None] * margins[1]
    # Among mixes that hold equally seldom, the one furthest from holding.
    distance = mixed.mean(axis=1) / (mixed.std(axis=1) + 1)
    share = int(np.lexsort([distance, (mixed >= 0).sum(axis=1)])[0])
    rest = 2**_MIX_BITS - share

    weights: dict[Key, Integers] = {}
    for key in {**first.high, **second.high}:
        scaled = share * first.high.get(key, 0) + rest * second.high.get(key, 0)
        weights[key] = -(-np.asarray(scaled) >> _MIX_BITS)
    return AtLeast(weights, weights, (share * first.bound + rest * second.bound) >> _MIX_BITS)
