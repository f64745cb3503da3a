"""Claim: the share of a group on which two models differ lies within its proved bounds.

It follows from three rates: each model's, and that of both together.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds, weighted_sum
from evenhand.ir.events import PBConstraint, total
from evenhand.ir.models import Model
from evenhand.ir.network import Assignments
from evenhand.ir.schema import Column
from evenhand.solvers.feasibility.constraints import scaled_sum
from evenhand.solvers.goal import DEFAULT_WIDTH, SolverGoal
from evenhand.support.clock import Deadline
from evenhand.verifiers.common.shares import ShareSettings

_EFFORT = 0.5
_SIMILAR = 0.9


def prove_shares(
    first: Model,
    second: Model,
    columns: Mapping[str, Column],
    settings: ShareSettings,
    deadline: Deadline,
) -> list[Bounds]:
    """Each group's share. The outcomes of both models are the values of `columns`."""
    trees, margins = first.trees + second.trees, first.margins + second.margins
    both = Model(trees, margins, scores=first.scores + second.scores)
    goal = SolverGoal(DEFAULT_WIDTH / 4, deadline, effort=_EFFORT).share(3)
    pieces = [(both, goal)]
    if len(first.margins) == len(second.margins) == 1 and not (both.trees or both.scores):
        rows: Assignments = {name: column.codes for name, column in columns.items()}
        # The two pieces of similar margins get closer bounds from a goal that is within reach.
        loose = replace(goal, max_width=2 * min(len(settings.groups), 2) * DEFAULT_WIDTH)
        pieces = [(each, loose) for each in _by_lower_score(*margins, rows=rows)] or pieces
    alone = [(replace(each, inverted=False), goal) for each in (first, second)]
    rates = settings.prove([*alone, *pieces], columns, both)
    return [_differing_share(first, second, own) for own in rates]


def _by_lower_score(*margins: PBConstraint, rows: Assignments) -> list[Model]:
    """For two similar margins, both together: whichever has the lower score holds.

    Two borders that nearly coincide get wide bounds. The border of "scores lower" crosses both.
    """
    count = len(next(iter(rows.values())))
    scores = np.array([total(each.low, rows, count) for each in margins], dtype=float)
    spreads = np.abs(scores - np.median(scores, axis=1, keepdims=True)).mean(axis=1)
    if not spreads.all() or np.corrcoef(scores)[0, 1] < _SIMILAR:
        return []
    small, large = (margins[at] for at in np.argsort(spreads))
    scale = Fraction(spreads.min() / spreads.max())
    # Each score is measured from halfway between its bound and the whole number below.
    gap = scale * (large.bound - Fraction(1, 2)) - (small.bound - Fraction(1, 2))
    large_leads = PBConstraint(
        {key: -own for key, own in scaled_sum(large.negated().high, scale, small.high).items()},
        scaled_sum(large.high, scale, small.negated().high),
        math.ceil(gap),
    )
    return [Model(margins=(small, large_leads)), Model(margins=(large, large_leads.negated()))]


def _differing_share(first: Model, second: Model, rates: Sequence[Bounds]) -> Bounds:
    """From the rate of each one's conjunction, and then of disjoint pieces of both together."""
    own, other, *pieces = rates
    both = weighted_sum(pieces)
    least = max(own.lower - other.upper, other.lower - own.upper, Fraction(0))
    share = Bounds(
        max(own.lower + other.lower - 2 * both.upper, least),
        own.upper + other.upper - 2 * both.lower,
    )
    share &= ANY_PROBABILITY
    return share.complement if first.inverted != second.inverted else share
