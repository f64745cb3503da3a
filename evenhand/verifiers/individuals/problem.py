"""Which pairs of inputs are twins, and what the model itself says of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.axes import Axes, Axis, differ, rows_on, table_of
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.readers.estimators.decisions import BlackBox
from evenhand.readers.tables.recodings import Recoding
from evenhand.support.clock import Deadline
from evenhand.verifiers.common.borders import combinations

Pair = Floats
"""Two inputs, as the rows of an array."""


@dataclass(frozen=True, eq=False)
class Block:
    """Protected inputs that change together."""

    names: Sequence[str]
    levels: Floats
    """The ways to set them: a row for each, with a column for each name."""
    labels: Integers
    """For each level, a number that is equal where the protected values are."""
    is_complete: bool = True
    """Whether every value that the model has learned is in some level."""

    @classmethod
    def of(cls, recoding: Recoding, axes: Axes) -> "Block":
        names, labels = list(recoding.levels), recoding.labels
        levels = np.column_stack([axes[n].numbers_of(recoding.levels[n]) for n in names])
        learned = [
            axes[name].seen[differ(axes[name].seen[:, None], np.unique(own)).all(axis=1)]
            for name, own in zip(names, levels.T, strict=True)
        ]
        if len(names) > 1:
            return cls(names, levels, labels, recoding.is_complete and not any(map(len, learned)))
        more = labels.max() + 1 + np.arange(len(learned[0]))
        return cls(names, np.r_[levels, learned[0][:, None]], np.r_[labels, more])

    def level_of(self, values: Floats) -> Integers:
        """For each row of values, the position of its level, or -1 if it has none."""
        both = np.nan_to_num(np.r_[self.levels, values], nan=np.inf)
        _, first, which = np.unique(both, axis=0, return_index=True, return_inverse=True)
        found = first[which.ravel()[len(self.levels) :]]
        return np.where(found < len(self.levels), found, -1)


@dataclass(frozen=True, eq=False)
class TwinProblem:
    """A model and its twins. Arrays of inputs have a row for each, and a column for each axis."""

    model: Any
    black_box: BlackBox
    axes: Axes
    """The model's inputs."""
    protected: Sequence[str]
    """The inputs that are protected columns, or recodings of them."""
    tolerance: Mapping[str, float]
    """Like `protected`, only for inputs. No amount is zero, and no column is in both."""
    deadline: Deadline
    tied: Sequence[Block] = ()
    """The protected inputs that are recodings, or have some."""

    @cached_property
    def blocks(self) -> list[Block]:
        """The tied inputs, and each other protected input on its own, with its listed values."""
        tied = {name for block in self.tied for name in block.names}
        alone = {name: self.axes[name].seen for name in self.protected if name not in tied}
        singles = (Block([name], own[:, None], np.arange(len(own))) for name, own in alone.items())
        return [*singles, *self.tied]

    def positions(self, block: Block) -> list[int]:
        return [list(self.axes).index(name) for name in block.names]

    def protected_values(self, choices: Sequence[Floats], most: int) -> Floats:
        """Up to `most` rows of protected inputs. `choices` has some levels for each block."""
        picks = combinations([np.arange(len(own)) for own in choices], most).astype(np.int64)
        values = np.empty((len(picks), len(self.axes)))
        for block, levels, own in zip(self.blocks, choices, picks.T, strict=True):
            values[:, self.positions(block)] = levels[own]
        return values[:, self.is_protected]

    def is_consistent(self, inputs: Floats) -> Flags:
        """Which inputs have their tied columns at one of the levels."""
        found = (block.level_of(inputs[:, self.positions(block)]) >= 0 for block in self.tied)
        return np.asarray(np.all([np.ones(len(inputs), dtype=bool), *found], axis=0))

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
        """Which of the pairs are consistent, and get different decisions."""
        own, other = np.split(self.decide(np.vstack([firsts, seconds])), 2)
        return np.asarray((own != other) & self.is_consistent(firsts) & self.is_consistent(seconds))

    def confirms(self, pair: Pair) -> bool:
        """Whether they are twins with different decisions, asked together and asked alone."""
        first, second = pair
        moved = differ(first, second)
        is_allowed = ~moved | self.is_protected | (np.abs(first - second) <= self.reach)
        if not (moved.any() and is_allowed.all() and self.is_consistent(pair).all()):
            return False
        together, alone = self.decide(pair), [self.decide(each[None])[0] for each in pair]
        return bool(together[0] != together[1]) and list(together) == alone
