"""Claim: two inputs, of which only the first gets a class, lie in cells that satisfy these sums.

The first possibly gets the class, the second possibly does not, and their cells are related. Two
more sums follow from that, and spare the search the trees that both go through alike: the score
falls from the one to the other, and somewhere they take different paths.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice, product

import numpy as np

from evenhand.encoders.models import renamed, ways
from evenhand.ir.events import LEAF, PBConstraint
from evenhand.ir.float_sums import FloatSum
from evenhand.ir.network import Key
from evenhand.ir.scores import Threshold, TreeSum
from evenhand.solvers.feasibility import constraints
from evenhand.solvers.feasibility.constraints import (
    Box,
    ReluConstraint,
    SumConstraint,
    Term,
    TreeWalker,
    joint_leaves,
    scaled_sum,
)
from evenhand.support.clock import Deadline
from evenhand.verifiers.common.cells import CellModel, Cells
from evenhand.verifiers.common.search import Undecided

_MOST_PAIRS_OF_LEAVES = 500_000
_MOST_CELLS = 2**13

_Paths = list[list[tuple[int, int, Box]]]
"""For each tree in which the two may part, the nodes that they reach, and in which cells."""


@dataclass(frozen=True, eq=False)
class PairSums:
    cells: Cells
    second: Mapping[Key, Key]
    """The second input's key for each column in which the two may differ."""
    near: Mapping[str, Sequence[int]]
    """For some of those columns and each of the first's cells, a bit for each that the second may
    have. They make a run, whose ends never fall from one cell to the next."""
    deadline: Deadline
    keeps_order: bool = False
    """Whether to rely on the claim of a `FloatSum`."""

    @property
    def model(self) -> CellModel:
        return self.cells.models[0]

    @cached_property
    def sizes(self) -> dict[Key, int]:
        sizes: dict[Key, int] = {name: len(own) for name, own in self.cells.first.items()}
        return sizes | {twin: sizes[name] for name, twin in self.second.items()}

    def cases(
        self, relations: Sequence[SumConstraint] = (), *, surely: bool = False
    ) -> Iterator[list[SumConstraint | ReluConstraint]]:
        """The sets of sums. With `surely`, a score within rounding of its threshold fails them."""
        for name in self.second:
            if self.sizes[name] > _MOST_CELLS:
                raise Undecided(f"the model tells over {_MOST_CELLS:,} values of {name!r} apart")
        parts, inverted = self.model.parts, self.model.inverted
        shared = [
            SumConstraint(
                [[(0, {name: 1 << at, self.second[name]: to}) for at, to in enumerate(own)]],
                {},
                0,
                True,
            )
            for name, own in self.near.items()
        ]
        shared += relations
        for way, other_way in product(ways(parts, not inverted), ways(parts, inverted)):
            other_way = {n: renamed(part, self.second) for n, part in other_way.items()}
            if surely:
                way, other_way = (
                    {number: constraints.under_approximation(part) for number, part in each.items()}
                    for each in (way, other_way)
                )
            falls = [self._fall(n, way[n], other_way[n]) for n in way.keys() & other_way.keys()]
            yield [
                *shared,
                *filter(None, [self._parting, *falls]),
                *(self._possibly(part, n, {}) for n, part in way.items()),
                *(self._possibly(part, n, self.second) for n, part in other_way.items()),
            ]

    def _possibly(
        self, part: Threshold, number: int, names: Mapping[Key, Key]
    ) -> SumConstraint | ReluConstraint:
        ends = self.model.ends[number]
        return constraints.as_constraint(part, self.sizes, ends and renamed(ends, names))

    def _fall(self, number: int, own: Threshold, other: Threshold) -> SumConstraint | None:
        """The total of a threshold for one twin, and of its negation for the other."""
        if isinstance(own, PBConstraint) and isinstance(other, PBConstraint):
            weights = scaled_sum(own.high, Fraction(1), other.high)
            return SumConstraint(weights=weights, bound=own.bound + other.bound)
        if not (isinstance(own, TreeSum) and isinstance(other, TreeSum) and self._paths):
            return None
        # Where both take one path, a tree adds at most the width of one of its leaves.
        widths = np.maximum.reduceat(own.high + other.high, own.roots).tolist()
        values, other_values = own.high.tolist(), other.high.tolist()
        terms: list[Term] = [
            [(0 if a == b else values[a] + other_values[b] - width, box) for a, b, box in paths]
            for paths, width in zip(self._paths[number], widths, strict=True)
            if len(paths) > 1
        ]
        return SumConstraint(terms, bound=own.bound + other.bound - sum(widths))

    @cached_property
    def _parting(self) -> SumConstraint | None:
        """That what the model computes for the second is neither the same, nor only better."""
        if not self.cells.is_stepwise:
            return SumConstraint(
                [self._unequal(n) for n in self.cells.first if n in self.second], bound=1
            )
        if not self._paths:
            return None
        terms: list[Term] = []
        for part, trees in zip(self.model.parts, self._paths, strict=True):
            may_lose: Callable[[int, int], bool] = operator.ne
            if self.keeps_order and isinstance(part, FloatSum):
                may_lose = (part.negated() if self.model.inverted else part).may_fall
            terms += [
                [(int(may_lose(a, b)), box) for a, b, box in paths]
                for paths in trees
                if len(paths) > 1
            ]
        return SumConstraint(terms, bound=1)

    def _unequal(self, name: str) -> Term:
        whole, is_wide = (1 << self.sizes[name]) - 1, self.cells.first[name] < self.cells.last[name]
        others = [whole if wide else whole ^ 1 << cell for cell, wide in enumerate(is_wide)]
        apart = [(1, {name: 1 << at, self.second[name]: to}) for at, to in enumerate(others)]
        return [*apart, (0, {})]

    @cached_property
    def _paths(self) -> list[_Paths] | None:
        """For each part. None if they are too many, and the search must do without."""
        parts, left = [], _MOST_PAIRS_OF_LEAVES
        for part in self.model.parts:
            assert isinstance(part, TreeSum)
            paths = []
            for walk in self._walks(part):
                self.deadline.check()
                paths.append(list(islice(walk, left)))
                if (left := left - len(paths[-1])) <= 0:
                    return None
            parts.append(paths)
        return parts

    def _walks(self, part: TreeSum) -> Iterator[Iterator[tuple[int, int, Box]]]:
        twin = renamed(part, self.second)
        assert isinstance(twin, TreeSum)
        may_part = np.array([event.key in self.second for event in part.events] + [False])
        below = may_part[part.test].tolist()
        tests = np.flatnonzero(part.test != LEAF)[::-1]
        for node, yes, no in zip(
            *(each.tolist() for each in (tests, part.yes[tests], part.no[tests])), strict=True
        ):
            below[node] = below[node] or below[yes] or below[no]
        first, second = TreeWalker(part, self.sizes), TreeWalker(twin, self.sizes)
        for tree in range(len(part.roots)):
            yield joint_leaves(
                first, second, tree, lambda a, b: a == b and not below[a], self._may_be_near
            )

    def _may_be_near(self, box: Box) -> bool:
        for name, near in self.near.items():
            if (own := box.get(name)) and (other := box.get(self.second[name])):
                least, most = near[(own & -own).bit_length() - 1], near[own.bit_length() - 1]
                if not other & ((1 << most.bit_length()) - (least & -least)):
                    return False
        return True
