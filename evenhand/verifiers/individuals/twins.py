"""Claim: twins that get different decisions lie in cells that satisfy one of these sets of sums.

One twin possibly gets the class and the other possibly does not, and their cells are within the
tolerances. Two more sums follow from that, and spare the search the trees that both twins go
through alike: the score falls from the one to the other, and somewhere they take different paths.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice, product

import numpy as np

from evenhand.encoders.thresholds import Threshold, renamed, ways
from evenhand.ir.events import LEAF, AtLeast
from evenhand.ir.network import Key
from evenhand.ir.schema import Floats, Integers
from evenhand.ir.scores import TreeSum
from evenhand.solvers.satisfy import statements
from evenhand.solvers.satisfy.networks import Reaches
from evenhand.solvers.satisfy.sums import Box, Sum, Term, Trees, scaled_sum, together
from evenhand.verifiers.individuals.cells import Cells
from evenhand.verifiers.individuals.question import Pair, Question

_MOST_PAIRS_OF_LEAVES = 500_000

_Paths = list[list[tuple[int, int, Box]]]
"""For each tree in which twins may part, the nodes that they reach, and in which cells."""


@dataclass(frozen=True, eq=False)
class Twins:
    """Keys are the columns, and a second one for each column in which twins may differ."""

    question: Question
    cells: Cells

    @cached_property
    def second(self) -> dict[Key, Key]:
        varying = [*self.question.protected, *self.question.tolerance]
        return {name: (name, "twin") for name in varying if self.cells.matters(name)}

    @cached_property
    def sizes(self) -> dict[Key, int]:
        sizes: dict[Key, int] = {name: len(own) for name, own in self.cells.first.items()}
        return sizes | {twin: sizes[name] for name, twin in self.second.items()}

    @cached_property
    def near(self) -> dict[str, list[int]]:
        """For each cell of a column with a tolerance, the cells that it reaches."""
        first, last = self.cells.first, self.cells.last
        names = (name for name in self.question.tolerance if name in self.second)
        return {name: self._reached(name, first[name], last[name]) for name in names}

    def cases(self, *, surely: bool = False) -> Iterator[list[Sum | Reaches]]:
        """The sets of sums. With `surely`, a score within rounding of its threshold fails them."""
        parts, inverted = self.cells.parts, self.cells.inverted
        shared = [
            Sum(
                [[(0, {name: 1 << at, self.second[name]: to}) for at, to in enumerate(own)]],
                {},
                0,
                True,
            )
            for name, own in self.near.items()
        ]
        for way, other_way in product(ways(parts, not inverted), ways(parts, inverted)):
            other_way = {n: renamed(part, self.second) for n, part in other_way.items()}
            if surely:
                way, other_way = (
                    {number: statements.strictest(part) for number, part in each.items()}
                    for each in (way, other_way)
                )
            falls = [self._fall(n, way[n], other_way[n]) for n in way.keys() & other_way.keys()]
            yield [
                *shared,
                *filter(None, [self._parting, *falls]),
                *(self._possibly(part, n, {}) for n, part in way.items()),
                *(self._possibly(part, n, self.second) for n, part in other_way.items()),
            ]

    def pair_in(self, found: Mapping[Key, int]) -> Pair:
        """Twins in these cells, as near to each other as they can be."""
        pair = np.empty((2, len(self.cells.first)))
        for at, (name, first) in enumerate(self.cells.first.items()):
            own, other = found[name], found[self.second.get(name, name)]
            last = self.cells.last[name]
            pair[:, at] = (
                (last if own < other else first)[own],
                (last if other < own else first)[other],
            )
        return pair

    def elsewhere(self, found: Mapping[Key, int]) -> dict[Key, Integers]:
        """Weights that are 1 for the cells that would take either twin to another leaf."""
        box: Box = {}
        for part, names in product(self.cells.parts, ({}, self.second)):
            moved = renamed(part, names)
            assert isinstance(moved, TreeSum)
            box = Trees(moved, self.sizes).around(found, box)
        return {
            key: np.array([1 - (mask >> cell & 1) for cell in range(self.sizes[key])])
            for key, mask in box.items()
        }

    def at_a_row(self, rows: Floats) -> tuple[Sum, list[int]]:
        """That either twin is one of the rows. Also the row of each of the term's boxes."""
        masks: dict[Key, list[int]] = {}
        for name, values in zip(self.cells.first, rows.T, strict=True):
            if self.cells.matters(name):
                masks[name] = [1 << cell for cell in self.cells.holding(name, values).tolist()]
            if name in self.near:
                masks[self.second[name]] = self._reached(name, values, values)
        distinct = {own: row for row, own in enumerate(zip(*masks.values(), strict=True))}
        swap = self.second | {twin: name for name, twin in self.second.items()}
        orders = (list(masks), [swap.get(key, key) for key in masks])
        term = [(0, dict(zip(keys, own, strict=True))) for keys in orders for own in distinct]
        return Sum([term], is_relation=True), [*distinct.values()] * 2

    def _reached(self, name: str, lows: Floats, highs: Floats) -> list[int]:
        axis, reach = self.question.axes[name], self.question.tolerance[name]
        starts = self.cells.holding(name, axis.moved(lows, -reach)).tolist()
        stops = self.cells.holding(name, axis.moved(highs, reach)).tolist()
        return [(2 << stop) - (1 << start) for start, stop in zip(starts, stops, strict=True)]

    def _possibly(self, part: Threshold, number: int, names: Mapping[Key, Key]) -> Sum | Reaches:
        ends = self.cells.ends[number]
        return statements.possibly(part, self.sizes, ends and renamed(ends, names))

    def _fall(self, number: int, own: Threshold, other: Threshold) -> Sum | None:
        """The total of a threshold for one twin, and of its negation for the other."""
        if isinstance(own, AtLeast) and isinstance(other, AtLeast):
            weights = scaled_sum(own.high, Fraction(1), other.high)
            return Sum(weights=weights, bound=own.bound + other.bound)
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
        return Sum(terms, bound=own.bound + other.bound - sum(widths))

    @cached_property
    def _parting(self) -> Sum | None:
        """That the model does not compute the very same thing for both."""
        if not self.cells.is_stepwise:
            return Sum([self._unequal(n) for n in self.cells.first if n in self.second], bound=1)
        if not self._paths:
            return None
        trees = (paths for part in self._paths for paths in part if len(paths) > 1)
        return Sum([[(int(a != b), box) for a, b, box in paths] for paths in trees], bound=1)

    def _unequal(self, name: str) -> Term:
        whole, is_wide = (1 << self.sizes[name]) - 1, self.cells.first[name] < self.cells.last[name]
        others = [whole if wide else whole ^ 1 << cell for cell, wide in enumerate(is_wide)]
        apart = [(1, {name: 1 << at, self.second[name]: to}) for at, to in enumerate(others)]
        return [*apart, (0, {})]

    @cached_property
    def _paths(self) -> list[_Paths] | None:
        """For each part. None if they are too many, and the search must do without."""
        parts, left = [], _MOST_PAIRS_OF_LEAVES
        for part in self.cells.parts:
            assert isinstance(part, TreeSum)
            paths = []
            for walk in self._walks(part):
                self.question.deadline.check()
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
        first, second = Trees(part, self.sizes), Trees(twin, self.sizes)
        for tree in range(len(part.roots)):
            yield together(
                first, second, tree, lambda a, b: a == b and not below[a], self._may_be_near
            )

    def _may_be_near(self, box: Box) -> bool:
        for name, near in self.near.items():
            if (own := box.get(name)) and (other := box.get(self.second[name])):
                least, most = near[(own & -own).bit_length() - 1], near[own.bit_length() - 1]
                if not other & ((1 << most.bit_length()) - (least & -least)):
                    return False
        return True
