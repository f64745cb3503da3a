"""Looking for twins with `predict` alone: at the rows, and where the decision changes near them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.axes import differ
from evenhand.ir.schema import Floats
from evenhand.verifiers.common.borders import combinations, search_borders
from evenhand.verifiers.individuals.problem import Pair, TwinProblem

_CELLS_IN_A_BATCH = 2**21
_MOST_COMBINATIONS = 32
_MOST_CORNERS = 8
_MOST_CONFIRMED = 64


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
    """Twins of which one is a seed with one value replaced. They straddle a decision's border."""
    changes = _changes(problem)
    return search_borders(
        problem.axes,
        seeds,
        np.flatnonzero(~problem.is_protected).tolist(),
        decide=problem.decide,
        sample=lambda inputs: among(problem, inputs[: max(4 * len(inputs) // len(changes), 256)]),
        attempt=lambda inputs: _try(problem, inputs, changes),
        halvings=halvings,
        deadline=problem.deadline,
    )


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
    for at in np.flatnonzero(decisions[len(inputs) :] != own[row])[:_MOST_CONFIRMED]:
        if problem.confirms(pair := np.array([inputs[row[at]], twins[change[at], row[at]]])):
            return own, pair
    return own, None
