"""Chooses among enumeration, `splitting` and `depth_first` for ensembles and networks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import TypeGuard
from weakref import WeakKeyDictionary

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import PBConstraint, Tree
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import BayesNet
from evenhand.ir.scores import LinkedSum, ReluNetwork, Score, TreeSum, counting
from evenhand.solvers.ensembles import depth_first, splitting
from evenhand.solvers.ensembles.forecast import is_out_of_reach
from evenhand.solvers.ensembles.tree_domain import cost_of_a_box
from evenhand.solvers.goal import DEFAULT_WIDTH, SolverGoal
from evenhand.solvers.inference import enumeration
from evenhand.solvers.inference.clause_trees import as_tree

_MOST_EFFORT_IN_A_QUERY = 0.4
# A share of the effort, and a width. Bounds that are still wider by then are not worth the rest.
_HOPELESS = (0.3, 0.6)
_TRIAL = 0.1
_LONGEST_TRIAL = 8
_NO_HEADWAY = Fraction(99, 100)
_MOST_LISTED = 2_000_000

_scores: WeakKeyDictionary[Matrix, list[Score]] = WeakKeyDictionary()


def solve(formula: Formula, goal: SolverGoal) -> Bounds | None:
    """None if the treewidth is too high."""
    scores, network = as_scores(formula.matrix), formula.network
    effort = min(goal.effort, _MOST_EFFORT_IN_A_QUERY)
    affordable = effort * splitting.FIXED_WORK / sum(each.cost for each in scores)
    if listed := enumeration.solve(formula, goal, min(int(affordable), _MOST_LISTED)):
        return listed
    # Unless a wider one was asked for, fixed work goes on to the exact value.
    fixed = replace(
        goal, effort=effort, max_width=goal.max_width * (goal.max_width > DEFAULT_WIDTH)
    )
    rest = goal if goal.effort == math.inf else fixed
    sums = [each for each in scores if _is_plain_sum(each)]
    if len(sums) < len(scores):
        return _split(scores, network, rest)
    boxes = effort * splitting.FIXED_WORK / 2
    if not all(is_out_of_reach(each, network, boxes / cost_of_a_box(each)) for each in sums):
        return _race(sums, network, replace(rest, effort=effort * _TRIAL), rest)
    if rest is fixed:
        return ANY_PROBABILITY
    return depth_first.bound_sums(sums, network, goal) or _split(sums, network, goal)


def _split(scores: Sequence[Score], network: BayesNet, goal: SolverGoal) -> Bounds | None:
    return splitting.bound_scores(scores, network, goal, partial(_is_hopeless, goal))


def _is_hopeless(goal: SolverGoal, effort: float, bounds: Bounds) -> bool:
    return effort > _HOPELESS[0] * goal.effort and bounds.width > _HOPELESS[1]


def _race(
    sums: Sequence[TreeSum], network: BayesNet, trial: SolverGoal, goal: SolverGoal
) -> Bounds:
    """Each engine gets a trial, and the one that is ahead goes on.

    Splitting comes first, since it compiles nothing. It wins where few tests matter among many
    columns, which one order of the variables cannot exploit.
    """
    known = splitting.bound_scores(sums, network, trial) or ANY_PROBABILITY
    if goal.is_met(known):
        return known
    to_beat = min(known.width, _NO_HEADWAY)

    def gives_up(work: float, bounds: Bounds) -> bool:
        effort = work / splitting.FIXED_WORK
        is_behind = effort > trial.effort and bounds.width >= to_beat
        return is_behind or _is_hopeless(goal, effort, bounds)

    rest = replace(goal, effort=goal.effort - trial.effort)
    found = depth_first.bound_sums(
        sums, network, goal, rest.effort * splitting.FIXED_WORK, gives_up
    )
    if found and found.width < to_beat:
        return known & found
    if not found or known.width < _NO_HEADWAY:
        return known & (_split(sums, network, rest) or known)
    if goal.effort == math.inf and trial.effort < _LONGEST_TRIAL:
        found &= _race(sums, network, replace(trial, effort=4 * trial.effort), goal)
    return known & found


def _is_plain_sum(score: Score) -> TypeGuard[TreeSum]:
    return isinstance(score, TreeSum) and not isinstance(score, LinkedSum)


def uses_threads(matrix: Matrix, goal: SolverGoal) -> bool:
    """Whether `depth_first` would go on with the formulas of this matrix."""
    is_suited = not matrix.constraints and all(map(_is_plain_sum, matrix.scores))
    return bool(matrix.scores) and is_suited and goal.effort == math.inf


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
