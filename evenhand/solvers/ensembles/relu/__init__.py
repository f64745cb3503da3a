"""Claim: bounds on the probability that some ReLU networks are all positive.

The outcomes are split into disjoint boxes. In each, `signs` gives a linear function that is
positive only where all the networks are, and one that is positive only where some network is not.
The mass of those two half-spaces is settled. So a box that the border crosses need not be split
until it is on one side, but only until the networks are nearly linear in it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.network import BayesNet
from evenhand.ir.schema import Floats
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers.ensembles.crown import rounding_slacks
from evenhand.solvers.ensembles.frontier import Frontier, SplitResult
from evenhand.solvers.ensembles.relu import linear, relaxation, signs
from evenhand.solvers.ensembles.relu.boxes import SortedSpace
from evenhand.solvers.ensembles.relu.halfspaces import WAVES, mass_above
from evenhand.solvers.ensembles.relu.linear import FeatureBox
from evenhand.solvers.ensembles.relu.relaxation import UnitTable
from evenhand.solvers.ensembles.relu.signs import ALL, SOME, SignBatch
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import OutOfTime
from evenhand.support.jit import machine_code

# In units of about a nanosecond. They are counted and not timed, so that two runs agree.
_WORK_IN_A_ROUND = 1e8
_OVERHEAD_OF_A_COLUMN = 1e5
_MOST_COST_OF_A_PASS = 4e8
_EXTRA_IN_A_ROUND = 64
_LEAST_GAIN = 0.1


def bound_networks(
    networks: Sequence[ReluNetwork],
    population: BayesNet,
    goal: SolverGoal,
    work: float,
    gives_up: Callable[[float, Bounds], bool],
    *,
    or_none: bool = False,
) -> Bounds | None:
    """None for very large networks, and where `SortedSpace.of` declines.

    `gives_up` sees the work spent, and the bounds so far. With `or_none`, the outcomes at
    which no network is positive count too.
    """
    if sum(map(_cost_of_a_pass, networks)) > _MOST_COST_OF_A_PASS:
        return None
    if (space := SortedSpace.of(networks, population)) is None:
        return None
    splitter = _ReluSplitter(space, list(map(_slacks, networks)), or_none)

    def allowed(wanted: int, bounds: Bounds) -> int:
        if gives_up(splitter.spent, bounds):
            return 0
        cost = 2 * splitter.cost
        # A round is not interrupted, so the last ones before a deadline are short.
        in_round = min(_WORK_IN_A_ROUND, goal.deadline.remaining * 8e8)
        return int(min(wanted, max(in_round / cost, 1), (work - splitter.spent) / cost))

    try:
        frontier = Frontier(splitter.classified(splitter.whole))
        return frontier.refine(splitter.split, goal, allowed, _EXTRA_IN_A_ROUND)
    except OutOfTime:  # Ctrl-C while compiling.
        return ANY_PROBABILITY


class _ReluSplitter:
    """A box is a row: the `ranges` of a `SignBatch`, and then its functions for ALL."""

    def __init__(self, space: SortedSpace, slacks: list[Floats], or_none: bool) -> None:
        self.space, self.or_none = space, or_none
        tables = space.networks[0].inputs.values()
        sizes = np.concatenate([[1.0], *(np.abs(each).max(axis=0) for each in tables)])
        networks, switches = list(space.networks), np.arange(0)
        if merged := _merged(networks):
            switches = len(sizes) + np.arange(len(networks) - 1)
            networks, slacks = [*networks, merged], [*slacks, 2 * len(slacks) * np.max(slacks, 0)]
        sizes = np.r_[sizes, np.ones(len(switches))]
        sizes = np.pad(sizes, (0, -len(sizes) % 8))  # Loops then run in whole vectors.
        low, high, means = np.tile(np.eye(1, len(sizes)), (3, 1))
        high[switches] = 1
        listed = np.zeros((space.columns.is_listed.sum(), 2), dtype=np.int64)
        self.box = FeatureBox(low, high, listed, means, 0 * means, sizes, np.zeros((4, len(sizes))))
        self.units = UnitTable.of(networks, np.concatenate(slacks), len(sizes), switches)
        ranges = np.ravel([*([0, len(each)] for each in tables), [len(switches) > 0, 0], [0, 0]])
        self.edge, self.whole = len(ranges), np.r_[ranges, -low, -low][None]
        self.spent = self.cost = 0.0
        indicators = np.diff(space.columns.features)[space.columns.is_listed].sum()
        self.pace = (1 + 2 * indicators / len(sizes)) / 9  # Their loops are the slow ones.

    def split(self, boxes: Floats, _: Floats) -> SplitResult:
        parts, rows = np.repeat(boxes, 2, axis=0), 2 * np.arange(len(boxes))
        column, cut = boxes[:, self.edge - 2 : self.edge].T.astype(np.int64)
        parts[rows, 2 * column + 1] = parts[rows + 1, 2 * column] = cut
        return self.classified(parts)

    def classified(self, boxes: Floats) -> SplitResult:
        space, count, edge = self.space, len(boxes), self.edge
        batch = SignBatch(
            boxes[:, :edge].astype(np.int64).reshape(count, -1, 2),
            np.repeat(boxes[:, edge:].reshape(count, 2, 1, -1), 2, axis=2),
            np.empty((count, 2, 2, 3)),
            np.empty((len(space.columns.totals), count)),
        )
        bound_signs = machine_code(signs.bound_signs, (linear, relaxation, signs), reorders=True)
        work = self.pace * bound_signs(space.columns, self.units, self.box, batch, self.or_none)
        masses = space.expect(batch.chances)
        least, most, gains = batch.summaries.transpose(3, 0, 1, 2)
        found = (least >= 0) * masses[:, None, None]
        gains[:, :, SOME] = self.or_none * (gains[:, :, SOME].sum(axis=1, keepdims=True) - 1)
        own = np.nonzero((gains > _LEAST_GAIN) & (least < 0) & (most > 0))
        reach, rows = np.maximum(most, -least)[own] + linear.margin(self.box.low), own[0]
        found[own] = mass_above(
            space, batch.ranges[rows], batch.functions[own], reach, masses[rows]
        )
        work += len(rows) * WAVES * (4 * space.plan.cost + 6 * edge) + count * 60 * edge
        is_first, self.cost = not self.spent, work / count
        self.spent += work + _OVERHEAD_OF_A_COLUMN * len(space.position)

        accepted, rejected = found[:, :, ALL].T
        if self.or_none:  # Where some are positive and some negative, both masses count a point.
            accepted, rejected = accepted + rejected, found[:, :, SOME].sum(axis=1) - masses
            rejected = np.maximum(rejected, 0)
        shares = np.column_stack([rejected, masses - accepted - rejected, accepted])
        is_left = (shares[:, 1] > 0) & (batch.ranges[:, -1, 0] >= 0)
        boxes[:, :edge] = batch.ranges.reshape(count, -1)
        boxes[:, edge:] = batch.functions[:, :, ALL].reshape(count, -1)
        gained, lost = (math.fsum(each[~is_left].tolist()) for each in (accepted, rejected))
        # The boxes that count in the end are disjoint, so the first one's error covers them all.
        error = is_first * 8 * space.plan.rounding
        return SplitResult(boxes[is_left], shares[is_left], gained, lost, error)


def _slacks(network: ReluNetwork) -> Floats:
    """For each unit. A sum here may run over all earlier units, once in each layer."""
    return np.concatenate(rounding_slacks(network)) * 16 * len(network.biases) + 1e-200


def _merged(networks: Sequence[ReluNetwork]) -> ReluNetwork | None:
    """If they differ only in their first biases: the first, with a feature for each difference."""
    first, *others = networks
    own, *rests = ([*each.weights, *each.biases[1:]] for each in networks)
    if not rests or not all(len(r) == len(own) and all(map(np.array_equal, r, own)) for r in rests):
        return None
    weights = np.vstack([first.weights[0], *(each.biases[0] - first.biases[0] for each in others)])
    error = max(each.error for each in networks)
    return replace(first, weights=(weights, *first.weights[1:]), error=error)


def _cost_of_a_pass(network: ReluNetwork) -> int:
    """At worst, each unit past the first layer is relaxed through all the others."""
    return (sum(map(len, network.biases[1:])) + 8) * sum(map(len, network.weights)) ** 2
