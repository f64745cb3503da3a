"""Chooses among enumeration, `splitting` and `grids` for a formula with ensembles or networks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard
from weakref import WeakKeyDictionary

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import PBConstraint, Tree
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import BayesNet
from evenhand.ir.scores import LinkedSum, ReluNetwork, Score, TreeSum, counting
from evenhand.solvers.ensembles import grids, splitting
from evenhand.solvers.ensembles.forecast import is_out_of_reach
from evenhand.solvers.ensembles.tree_domain import cost_of_a_box
from evenhand.solvers.goal import DEFAULT_WIDTH, SolverGoal
from evenhand.solvers.inference import enumeration
from evenhand.solvers.inference.clause_trees import as_tree
from evenhand.support.jit import in_background, is_done_by

_MOST_EFFORT_IN_A_QUERY = 0.4
# A share of the effort, and a width. Bounds that are still wider by then are not worth the rest.
_HOPELESS = (0.3, 0.6)
_HOPELESS_WITH_MORE_TO_COME = (0.1, 0.05)
_MOST_LISTED = 2_000_000

_scores: WeakKeyDictionary[Matrix, list[Score]] = WeakKeyDictionary()


def solve(formula: Formula, goal: SolverGoal) -> Bounds | None:
    """A fixed amount of work comes first, and compiles nothing. None if the treewidth is high."""
    scores, network = as_scores(formula.matrix), formula.network
    effort = min(goal.effort, _MOST_EFFORT_IN_A_QUERY)
    affordable = effort * splitting.FIXED_WORK / sum(each.cost for each in scores)
    if listed := enumeration.solve(formula, goal, min(int(affordable), _MOST_LISTED)):
        return listed
    goes_on = goal.effort == math.inf
    if goes_on and not uses_threads(formula.matrix, goal):
        return splitting.bound_scores(scores, network, goal)
    bounds = _with_fixed_work(scores, network, replace(goal, effort=effort), goes_on=goes_on)
    if not goes_on or (bounds and goal.is_met(bounds)):
        return bounds
    sums = [each for each in scores if isinstance(each, TreeSum)]
    return _refined(sums, network, goal, bounds or ANY_PROBABILITY)


def _with_fixed_work(
    scores: Sequence[Score], network: BayesNet, goal: SolverGoal, *, goes_on: bool
) -> Bounds | None:
    work = goal.effort * splitting.FIXED_WORK
    if all(
        _is_plain_sum(each) and is_out_of_reach(each, network, work / cost_of_a_box(each) / 2)
        for each in scores
    ):
        return ANY_PROBABILITY
    # Unless a wider one was asked for, the fixed work goes on to the exact value.
    width = goal.max_width if goal.max_width > DEFAULT_WIDTH else 0.0
    trial, hopeless = _HOPELESS_WITH_MORE_TO_COME if goes_on else _HOPELESS
    return splitting.bound_scores(
        scores,
        network,
        replace(goal, max_width=width),
        lambda spent, so_far: spent > trial * goal.effort and so_far.width > hopeless,
    )


def _is_plain_sum(score: Score) -> TypeGuard[TreeSum]:
    return isinstance(score, TreeSum) and not isinstance(score, LinkedSum)


def uses_threads(matrix: Matrix, goal: SolverGoal) -> bool:
    """Whether `grids` would go on with the formulas of this matrix."""
    is_suited = not matrix.constraints and all(map(_is_plain_sum, matrix.scores))
    return bool(matrix.scores) and is_suited and goal.effort == math.inf


def _refined(sums: Sequence[TreeSum], network: BayesNet, goal: SolverGoal, known: Bounds) -> Bounds:
    """Narrow the `known` bounds with `grids`."""
    if not goal.is_met(known) and is_done_by(in_background(grids.load), goal.deadline):
        known &= grids.bound_sums(sums, network, goal) or known
    return known


def as_scores(matrix: Matrix) -> list[Score]:
    """The matrix as scores alone: clauses become a sum of trees, and constraints networks."""
    if matrix not in _scores:
        trees = [Tree.any_of(list(map(matrix.event, clause))) for clause in matrix.clauses]
        if trees and (whole := as_tree(matrix)) is not None:
            trees = [whole]
        clauses = [counting(trees)] if trees else []
        _scores[matrix] = [*matrix.scores, *clauses, *map(_as_score, matrix.constraints)]
    return _scores[matrix]


def _as_score(constraint: PBConstraint) -> Score:
    """One layer that adds up the low weights. The high ones lie within its error."""
    if not constraint.keys:
        return replace(counting([Tree.any_of([])]), bound=constraint.bound)
    low, high = constraint.low, constraint.high
    return ReluNetwork(
        {key: weights[:, None].astype(float) for key, weights in low.items()},
        [np.ones((len(low), 1))],
        [np.array([0.5 - constraint.bound])],
        float(sum(int((high[key] - low[key]).max()) for key in low)),
    )
