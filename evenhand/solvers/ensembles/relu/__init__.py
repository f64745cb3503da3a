"""Claim: bounds on the probability that some ReLU networks are all positive.

The outcomes are split into disjoint boxes. In each, CROWN gives a linear function that is positive
only where all the networks are, and one that is positive only where some network is not. The mass
of those two half-spaces is settled. So a box that the border crosses need not be split until it is
on one side, but only until the networks are nearly linear in it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from scipy.special import ndtr

from evenhand.ir.bounds import Bounds
from evenhand.ir.network import BayesNet
from evenhand.ir.schema import Floats, Integers
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers.ensembles.crown import rounding_slacks
from evenhand.solvers.ensembles.frontier import Frontier, SplitResult
from evenhand.solvers.ensembles.relu.boxes import RangeBoxes, SortedSpace
from evenhand.solvers.ensembles.relu.halfspaces import mass_above
from evenhand.solvers.ensembles.relu.signs import both, sign_of
from evenhand.solvers.goal import SolverGoal

# In units of about a nanosecond. They are counted and not timed, so that two runs agree.
_WORK_IN_A_ROUND = 1e8
_OVERHEAD_OF_A_COLUMN = 1e5
_NUMBERS_IN_CACHE = 2**17
_DEGREES = np.array([16, 64])
_LEAST_GAIN = 0.1
_FINE = 8.0
_LINEAR = 0.02


def bound_networks(
    networks: Sequence[ReluNetwork],
    population: BayesNet,
    goal: SolverGoal,
    work: float,
    gives_up: Callable[[float, Bounds], bool],
    *,
    or_none: bool = False,
) -> Bounds | None:
    """None where `SortedSpace.of` declines. `gives_up` sees the work spent, and the bounds so far.

    With `or_none`, the outcomes at which no network is positive count too.
    """
    if (space := SortedSpace.of(networks, population)) is None:
        return None
    splitter = _ReluSplitter(space, [rounding_slacks(each) for each in networks], or_none)

    def allowed(wanted: int, bounds: Bounds) -> int:
        if gives_up(splitter.spent, bounds):
            return 0
        cost = 2 * splitter.cost
        # A round is not interrupted, so the last ones before a deadline are short.
        in_round = min(_WORK_IN_A_ROUND, goal.deadline.remaining * 5e8)
        return int(min(wanted, max(in_round / cost, 1), (work - splitter.spent) / cost))

    whole = np.r_[np.zeros_like(space.sizes), space.sizes, 0, 0].astype(np.int32)
    return Frontier(splitter.classified(whole[None])).refine(splitter.split, goal, allowed)


class _ReluSplitter:
    """A box is a row: the starts of its ranges, their stops, and the column and place to cut."""

    def __init__(
        self, space: SortedSpace, slacks: Sequence[Sequence[Floats]], or_none: bool
    ) -> None:
        self.space, self.slacks, self.or_none = space, slacks, or_none
        # Covers the rounding of mixing two functions, and of scaling their terms to a grid.
        self.slack = 4 * sum(float(each[-1][0]) for each in slacks) + 1e-200
        listed = sum(len(each.table) for each in space.columns if each.is_listed)
        numbers = [
            (len(bias) if depth else 2) * (len(space.owner) + listed) + (4 + listed) * len(bias)
            for each in space.networks
            for depth, bias in enumerate(each.biases)
        ]
        self.batch = max(_NUMBERS_IN_CACHE // max(numbers), 64)
        self.cost_of_bounds = 8.0 * sum(numbers) + space.plan.cost + 200 * len(space.owner)
        self.cost_of_a_wave = 4 * space.plan.cost + 2.0 * np.minimum(space.sizes, 32).sum()
        self.spent, self.cost = 0.0, self.cost_of_bounds

    def split(self, boxes: Integers, _: Floats) -> SplitResult:
        first, second, rows = boxes.copy(), boxes.copy(), np.arange(len(boxes))
        column, cut = boxes[:, -2], boxes[:, -1]
        first[rows, len(self.space.columns) + column] = second[rows, column] = cut
        return self.classified(np.vstack([first, second]))

    def classified(self, boxes: Integers) -> SplitResult:
        space, before = self.space, self.spent
        starts, stops = np.hsplit(boxes[:, :-2].astype(np.int64), 2)
        parts = [
            self._bound(
                RangeBoxes(space, starts[at : at + self.batch], stops[at : at + self.batch])
            )
            for at in range(0, len(boxes), self.batch)
        ]
        functions, least, reach, degrees, cuts = map(np.concatenate, zip(*parts, strict=True))
        masses = space.masses(starts, stops)
        boxes[:, -2:] = cuts
        found = (least >= 0) * masses[:, None, None]
        for degree in _DEGREES.tolist():
            own = np.nonzero((degrees == degree) & (masses > 0)[:, None, None])
            if len(rows := own[0]):
                ranges = starts[rows], stops[rows]
                found[own] = mass_above(
                    space, ranges, functions[own], reach[own], masses[rows], degree
                )
                self.spent += len(rows) * degree * self.cost_of_a_wave
        self.spent += len(boxes) * self.cost_of_bounds
        self.cost = (self.spent - before) / len(boxes)
        self.spent += _OVERHEAD_OF_A_COLUMN * len(space.columns)

        # The conjunctions exclude each other, and a point is rejected if it fails them all.
        settled = found.sum(axis=1)
        settled[:, 1] = np.maximum(settled[:, 1] - (found.shape[1] - 1) * masses, 0)
        undecided = masses - settled.sum(axis=1)
        is_left = (undecided > 0) & (cuts[:, 0] >= 0)
        accepted, rejected = (math.fsum(own.tolist()) for own in settled[~is_left].T)
        shares = np.column_stack([settled[:, 1], undecided, settled[:, 0]])[is_left]
        # The boxes that count in the end are disjoint, so the first one's error covers them all.
        error = 0.0 if before else 8 * space.plan.rounding
        return SplitResult(boxes[is_left], shares, accepted, rejected, error)

    def _bound(self, boxes: RangeBoxes) -> tuple[Floats, Floats, Floats, Integers, Integers]:
        """The functions, their least values, reaches and degrees (0 for none), and the cuts.

        Each but the last has axes for the boxes, the conjunctions, and holding or failing.
        """
        own = list(map(partial(sign_of, boxes), self.space.networks, self.slacks))
        ways = [own, [each.negated() for each in own]] if self.or_none else [own]
        signs = [reduce(partial(both, boxes, self.slack), each) for each in ways]
        functions = np.concatenate([each.functions for each in signs], axis=1)
        functions[:, :, -1] -= self.slack
        shape = len(functions), len(signs), 2
        least, reach = boxes.least(functions).reshape(shape), boxes.most(functions).reshape(shape)
        reach = np.maximum(reach, -least)
        means, deviations = (each.reshape(shape) for each in boxes.moments(functions))

        gains = np.where(least >= 0, 1, ndtr(means / deviations))
        gains[:, :, 1] = (gains[:, :, 1].sum(axis=1) - (len(signs) - 1))[:, None]
        is_worth = (gains > _LEAST_GAIN) & (least < 0)
        gap = np.maximum(-means.sum(axis=2, keepdims=True), 1e-9 * reach) + self.slack
        wanted = _DEGREES.searchsorted(_FINE * reach / gap).clip(max=len(_DEGREES) - 1)

        blame = sum(each.blame for each in signs) + _LINEAR * abs(functions[:, :, :-1]).sum(axis=1)
        cuts, narrowing = boxes.cuts()
        merits = (blame * boxes.widths) @ self.space.owns * narrowing
        best, rows = merits.argmax(axis=1), np.arange(len(merits))
        chosen = np.column_stack([np.where(merits[rows, best] > 0, best, -1), cuts[rows, best]])
        functions = functions.reshape(*shape, -1)
        return functions, least, reach + 2 * self.slack, _DEGREES[wanted] * is_worth, chosen
