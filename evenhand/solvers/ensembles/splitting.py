"""Claim: bounds on the probability that scores hold, by input splitting over abstract domains.

The outcomes are split into disjoint boxes. The lower bound is the mass of the boxes in which every
score holds throughout, and the upper bound leaves out those in which one fails throughout. Variable
elimination gives one part of each split its mass, and the other gets the rest, so each rounding
error reaches at most two boxes.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.network import BayesNet, Key
from evenhand.ir.schema import Floats, Integers
from evenhand.ir.scores import ReluNetwork, Score, TreeSum
from evenhand.solvers.ensembles import relu
from evenhand.solvers.ensembles.crown import CrownDomain
from evenhand.solvers.ensembles.domains import AbstractDomain, OutcomeSets
from evenhand.solvers.ensembles.frontier import Frontier, SplitResult
from evenhand.solvers.ensembles.tree_domain import TreeSumDomain, cost_of_a_box
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.inference import elimination

# In units of about a nanosecond. They are counted and not timed, so that two runs agree.
FIXED_WORK = 4.5e9
_WORK_IN_A_ROUND = 2e8
_OVERHEAD_OF_A_COLUMN = 1.5e5
_SETUP_OF_A_TEST = 3e3


def bound_scores(
    scores: Sequence[Score],
    network: BayesNet,
    goal: SolverGoal,
    gives_up: Callable[[float, Bounds], bool] = lambda spent, bounds: False,
) -> Bounds | None:
    """None if the network is too wide. `gives_up` sees the effort spent, and the bounds so far."""
    keys = list(dict.fromkeys(key for score in scores for key in score.keys))
    sums = [each for each in scores if isinstance(each, TreeSum)]
    tests = sum(len(each.events) for each in sums)
    spent = _OVERHEAD_OF_A_COLUMN * 4 * len(keys) + _SETUP_OF_A_TEST * tests
    # With less than a split for each tree, hardly a box is decided.
    least = spent + sum(2 * len(each.roots) * cost_of_a_box(each) for each in sums)
    if (work := goal.effort * FIXED_WORK) < least:
        return ANY_PROBABILITY
    networks = [each for each in scores if isinstance(each, ReluNetwork)]
    if not sums and (
        bounds := relu.bound_networks(
            networks, network, goal, work, lambda done, known: gives_up(done / FIXED_WORK, known)
        )
    ):
        return bounds
    if (plan := elimination.plan(network, keys)) is None:
        return None
    odds = elimination.approximate_marginals(network)
    sets = {key: OutcomeSets(network[key], odds[key]) for key in keys}
    domains: list[AbstractDomain] = [
        TreeSumDomain(score, sets) if isinstance(score, TreeSum) else CrownDomain(score, sets)
        for score in scores
    ]
    cost = 2 * sum(each.cost for each in domains) + plan.cost + 100 * len(keys) + 1

    of_a_set = sum(each.cost_of_a_set for each in domains)
    set_costs = np.array([of_a_set + 20 * network[key].size for key in keys])
    known = np.array([len(each.edges) for each in sets.values()])

    def allowed(wanted: int, bounds: Bounds) -> int:
        nonlocal spent, known
        sizes = np.array([len(each.edges) for each in sets.values()])
        spent, known = spent + float((sizes - known) @ set_costs), sizes
        if gives_up(spent / FIXED_WORK, bounds):
            return 0
        spent += _OVERHEAD_OF_A_COLUMN * len(keys)
        count = int(min(wanted, max(_WORK_IN_A_ROUND / cost, 4), (work - spent) / cost))
        spent += count * cost
        return count

    splitter = _Splitter(domains, sets, plan)
    whole = splitter.classified(np.zeros((1, len(keys) + 2), dtype=np.int32), np.ones(1), 0.0)
    return Frontier(whole).refine(splitter.split, goal, allowed)


class _Splitter:
    """Boxes are (boxes, columns + 2): a set for each column, then the column and set to cut by."""

    def __init__(
        self,
        domains: Sequence[AbstractDomain],
        sets: Mapping[Key, OutcomeSets],
        plan: elimination.EliminationPlan,
    ) -> None:
        self.domains, self.sets, self.plan = domains, sets, plan
        self.position = {key: at for at, key in enumerate(sets)}

    def split(self, boxes: Integers, masses: Floats) -> SplitResult:
        inside, outside = boxes.copy(), boxes.copy()
        for column, sets in enumerate(self.sets.values()):
            if len(own := np.flatnonzero(boxes[:, -2] == column)):
                inside[own, column], outside[own, column] = sets.parts(
                    boxes[own, column], boxes[own, -1]
                )
        found = self.plan.expect(
            lambda key, part: self.sets[key].chances(inside[part, self.position[key]]),
            len(boxes),
            None,
        )
        error = 2 * self.plan.rounding * found.sum() + 2.0**-50 * np.abs(masses).sum()
        return self.classified(np.r_[inside, outside], np.r_[found, masses - found], float(error))

    def classified(self, boxes: Integers, masses: Floats, error: float) -> SplitResult:
        boxes, masses = boxes[masses != 0], masses[masses != 0]
        if not len(boxes):
            return SplitResult(boxes, np.empty((0, 3)), 0.0, 0.0, error)
        results = [each.bound_boxes(boxes) for each in self.domains]
        holds, fails, merits, columns, cuts = map(np.array, zip(*results, strict=True))
        rejected = fails.any(axis=0)
        accepted = holds.all(axis=0) & ~rejected
        merits = np.where(holds | rejected, 0, merits)
        left = np.flatnonzero(merits.max(axis=0) > 0)
        best = merits.argmax(axis=0)[left]
        boxes[left, -2], boxes[left, -1] = columns[best, left], cuts[best, left]
        gained, lost = (math.fsum(masses[flags].tolist()) for flags in (accepted, rejected))
        return SplitResult(boxes[left], np.outer(masses[left], [0, 1, 0]), gained, lost, error)
