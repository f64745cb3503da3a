"""Looking for twins with `predict` alone: at the rows, and where the decision changes near them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.axes import Axis, Kind, differ
from evenhand.ir.schema import Floats
from evenhand.verifiers.individuals.problem import Pair, TwinProblem, combinations

HALVINGS = 64
_CELLS_IN_A_BATCH = 2**21
_MOST_COMBINATIONS = 32
_MOST_CORNERS = 8
_VALUES_OF_A_COLUMN = 8
_MOST_CHANGED_INPUTS = 2**13
_MOST_BRACKETS = 64


def among(problem: TwinProblem, inputs: Floats) -> Pair | None:
    """An input and a twin, among listed protected values and tolerances at their ends."""
    changes = _changes(problem)
    batch = max(_CELLS_IN_A_BATCH // (len(changes) * inputs.shape[1]), 1)
    for start in range(0, len(inputs), batch):
        problem.deadline.check()
        if (pair := _try(problem, inputs[start : start + batch], changes)[1]) is not None:
            return pair
    return None


def near(problem: TwinProblem, seeds: Floats, halvings: int) -> Pair | None:
    """Twins of which one is a seed with one value replaced.

    Twins straddle the border between two decisions. So where a new number changes the decision,
    the stretch between the old and the new one is halved again and again.
    """
    free = np.flatnonzero(~problem.is_protected)
    options = [(at, value) for at in free for value in _spread(problem.by_position[at])]
    if not options:
        return None
    changes = _changes(problem)
    picks = combinations([np.arange(len(seeds)), np.arange(len(options))], _MOST_CHANGED_INPUTS)
    seed, option = np.random.default_rng(0).permutation(picks).astype(np.int64).T
    axis_of, new = np.array(options)[option].T
    axis_of, inputs = axis_of.astype(np.int64), seeds[seed]
    cell = np.arange(len(inputs)), axis_of
    old, inputs[cell] = inputs[cell], new
    if (pair := among(problem, inputs[: max(4 * len(inputs) // len(changes), 256)])) is not None:
        return pair

    decisions = problem.decide(seeds)[seed]
    is_range = np.array([axis.kind is not Kind.LISTED for axis in problem.by_position])
    crosses = (problem.decide(inputs) != decisions) & is_range[axis_of] & ~np.isnan(old + new)
    kept = np.flatnonzero(crosses)[:_MOST_BRACKETS]
    inputs, axis_of, old, new = inputs[kept], axis_of[kept], old[kept], new[kept]
    tried = new
    for _ in range(halvings if len(kept) else 0):
        problem.deadline.check()
        middle = old / 2 + new / 2
        for at in np.unique(axis_of):
            middle[axis_of == at] = problem.by_position[at].at_most(middle[axis_of == at])
        if not differ(middle, tried).any():
            break
        inputs[np.arange(len(inputs)), axis_of] = tried = middle
        there, pair = _try(problem, inputs, changes)
        if pair is not None:
            return pair
        is_as_seed = there == decisions[kept]
        old, new = np.where(is_as_seed, middle, old), np.where(is_as_seed, new, middle)
    return None


def _spread(axis: Axis) -> Floats:
    """A few of its values, with the least and the greatest."""
    shares = np.linspace(0, 1, _VALUES_OF_A_COLUMN)
    return np.unique(axis.present[(shares * (len(axis.present) - 1)).astype(np.int64)])


def _changes(problem: TwinProblem) -> list[tuple[Floats, Floats]]:
    """Protected values, each with a step for every axis. Smaller changes come first."""
    reach = problem.reach
    singles = np.diag(reach)[reach > 0]
    corners = combinations([np.unique([-each, each]) for each in reach], _MOST_CORNERS)
    steps = dict.fromkeys(map(tuple, np.vstack([0 * reach, singles, -singles, corners])))
    own = problem.protected_values([block.levels for block in problem.blocks], _MOST_COMBINATIONS)
    return [(protected, np.array(step)) for step in steps for protected in own]


def _try(
    problem: TwinProblem, inputs: Floats, changes: list[tuple[Floats, Floats]]
) -> tuple[NDArray[Any], Pair | None]:
    """The inputs' decisions, and the first pair that one of the changes splits."""
    twins = np.repeat(inputs[None], len(changes), axis=0)
    protected, steps = (np.array(each) for each in zip(*changes, strict=True))
    twins[:, :, problem.is_protected] = protected[:, None]
    for at in np.flatnonzero(problem.reach):
        twins[:, :, at] = problem.by_position[at].moved(twins[:, :, at], steps[:, at, None])
    change, row = np.nonzero(differ(twins, inputs).any(axis=2))
    decisions = problem.decide(np.vstack([inputs, twins[change, row]]))
    own = decisions[: len(inputs)]
    for at in np.flatnonzero(decisions[len(inputs) :] != own[row])[:_MOST_BRACKETS]:
        if problem.confirms(pair := np.array([inputs[row[at]], twins[change[at], row[at]]])):
            return own, pair
    return own, None
