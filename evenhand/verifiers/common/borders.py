"""Looking for a witness with `predict` alone, where the decision changes near some inputs."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.axes import Axes, Axis, ValueKind, differ
from evenhand.ir.schema import Floats
from evenhand.support.clock import Deadline

HALVINGS = 64
_VALUES_OF_A_COLUMN = 8
_MOST_CHANGED_INPUTS = 2**13
_MOST_BRACKETS = 64


def search_borders(
    axes: Axes,
    seeds: Floats,
    free: Sequence[int],
    *,
    decide: Callable[[Floats], NDArray[Any]],
    sample: Callable[[Floats], Floats | None],
    attempt: Callable[[Floats], tuple[NDArray[Any], Floats | None]],
    halvings: int,
    deadline: Deadline,
) -> Floats | None:
    """A witness at a seed that has one value replaced, on one of the axes at positions `free`.

    `sample` looks among many such inputs, which come in random order. Where a new number changes
    the decision, the stretch between the old and the new one is then bisected, and `attempt` gives
    the midpoints' decisions and any witness among them.
    """
    by_position = list(axes.values())
    options = [(at, value) for at in free for value in _spread(by_position[at])]
    if not options:
        return None
    picks = combinations([np.arange(len(seeds)), np.arange(len(options))], _MOST_CHANGED_INPUTS)
    seed, option = np.random.default_rng(0).permutation(picks).astype(np.int64).T
    axis_of, new = np.array(options)[option].T
    axis_of, inputs = axis_of.astype(np.int64), seeds[seed]
    cell = np.arange(len(inputs)), axis_of
    old, inputs[cell] = inputs[cell], new
    if (witness := sample(inputs)) is not None:
        return witness

    decisions = decide(seeds)[seed]
    is_range = np.array([axis.kind is not ValueKind.LISTED for axis in by_position])
    crosses = (decide(inputs) != decisions) & is_range[axis_of] & ~np.isnan(old + new)
    kept = np.flatnonzero(crosses)[:_MOST_BRACKETS]
    inputs, axis_of, old, new = inputs[kept], axis_of[kept], old[kept], new[kept]
    tried = new
    for _ in range(halvings if len(kept) else 0):
        deadline.check()
        middle = old / 2 + new / 2
        for at in np.unique(axis_of):
            middle[axis_of == at] = by_position[at].at_most(middle[axis_of == at])
        if not differ(middle, tried).any():
            break
        inputs[np.arange(len(inputs)), axis_of] = tried = middle
        there, witness = attempt(inputs)
        if witness is not None:
            return witness
        is_as_seed = there == decisions[kept]
        old, new = np.where(is_as_seed, middle, old), np.where(is_as_seed, new, middle)
    return None


def combinations(choices: Sequence[NDArray[Any]], most: int) -> Floats:
    """A row for each way to take one of each, or for so many of them, drawn at random."""
    if math.prod(map(len, choices)) <= most:
        return np.array(list(product(*choices)), dtype=float)
    random = np.random.default_rng(0)
    return np.column_stack(
        [random.permutation(np.resize(random.permutation(own), most)) for own in choices]
    )


def _spread(axis: Axis) -> Floats:
    """A few of its values, with the least and the greatest."""
    shares = np.linspace(0, 1, _VALUES_OF_A_COLUMN)
    return np.unique(axis.present[(shares * (len(axis.present) - 1)).astype(np.int64)])
