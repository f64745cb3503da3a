"""Which pairs of inputs are twins, and what the model itself says of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.axes import Axes, Axis, differ, rows_on, table_of
from evenhand.ir.clock import Deadline
from evenhand.ir.schema import Flags, Floats
from evenhand.readers.estimators.decisions import BlackBox

Pair = Floats
"""Two inputs, as the rows of an array."""


@dataclass(frozen=True, eq=False)
class TwinProblem:
    """A model and its twins. Arrays of inputs have a row for each, and a column for each axis."""

    model: Any
    black_box: BlackBox
    axes: Axes
    """The model's inputs."""
    protected: Sequence[str]
    tolerance: Mapping[str, float]
    """Like `protected`, only for inputs. No amount is zero, and no column is in both."""
    deadline: Deadline

    @cached_property
    def rows(self) -> Floats:
        return rows_on(self.axes)

    @cached_property
    def by_position(self) -> list[Axis]:
        return list(self.axes.values())

    @cached_property
    def is_protected(self) -> Flags:
        return np.array([name in self.protected for name in self.axes])

    @cached_property
    def reach(self) -> Floats:
        """Each axis's tolerance."""
        return np.array([self.tolerance.get(name, 0.0) for name in self.axes])

    def decide(self, inputs: Floats) -> NDArray[Any]:
        return np.asarray(self.black_box.decide(table_of(self.axes, inputs)))

    def split(self, firsts: Floats, seconds: Floats) -> Flags:
        """Which of the pairs get different decisions."""
        own, other = np.split(self.decide(np.vstack([firsts, seconds])), 2)
        return np.asarray(own != other)

    def confirms(self, pair: Pair) -> bool:
        """Whether they are twins with different decisions, asked together and asked alone."""
        first, second = pair
        moved = differ(first, second)
        is_allowed = ~moved | self.is_protected | (np.abs(first - second) <= self.reach)
        if not (moved.any() and is_allowed.all()):
            return False
        together, alone = self.decide(pair), [self.decide(each[None])[0] for each in pair]
        return bool(together[0] != together[1]) and list(together) == alone


def combinations(choices: Sequence[NDArray[Any]], most: int) -> Floats:
    """A row for each way to take one of each, or for so many of them, drawn at random."""
    if math.prod(map(len, choices)) <= most:
        return np.array(list(product(*choices)), dtype=float)
    random = np.random.default_rng(0)
    return np.column_stack(
        [random.permutation(np.resize(random.permutation(own), most)) for own in choices]
    )
