"""Claim: twins that get different decisions lie in cells that satisfy one of these sets of sums.

One twin possibly gets the class and the other possibly does not, their cells are within the
tolerances, and each has its tied columns at one level.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from evenhand.ir.network import Key
from evenhand.ir.schema import Floats, Integers, Value
from evenhand.readers.models.ranges import Points
from evenhand.solvers import MOST_ADDED, find_model
from evenhand.solvers.feasibility.constraints import (
    Box,
    ReluConstraint,
    SumConstraint,
)
from evenhand.support.clock import OutOfTime
from evenhand.verifiers.common.borders import HALVINGS
from evenhand.verifiers.common.cells import Cells, Target
from evenhand.verifiers.common.pairs import PairSums
from evenhand.verifiers.common.search import Candidate
from evenhand.verifiers.individuals import trials
from evenhand.verifiers.individuals.problem import Block, Pair, TwinProblem

_STEPS_FOR_A_ROW = 20_000


@dataclass(frozen=True, eq=False)
class TwinQuery:
    """The search for twins of which just one gets `label`.

    Keys are the columns, and a second one for each column in which twins may differ.
    """

    problem: TwinProblem
    label: Value
    cells: Cells

    @classmethod
    def of(cls, problem: TwinProblem, label: Value, cuts: Points) -> "TwinQuery":
        target = Target(problem.model, problem.black_box, label)
        return cls(problem, label, Cells.on_ranges([target], problem.axes, cuts, problem.deadline))

    def refined(self, cuts: Points) -> "TwinQuery":
        return self.of(self.problem, self.label, cuts)

    @property
    def copies(self) -> Sequence[Mapping[Key, Key]]:
        return {}, self.second

    @cached_property
    def second(self) -> dict[Key, Key]:
        varying = [*self.problem.protected, *self.problem.tolerance]
        return {name: (name, "twin") for name in varying if self.cells.matters(name)}

    @property
    def sizes(self) -> dict[Key, int]:
        return self._sums.sizes

    @cached_property
    def near(self) -> dict[str, list[int]]:
        """For each cell of a column with a tolerance, the cells that it reaches."""
        first, last = self.cells.first, self.cells.last
        names = (name for name in self.problem.tolerance if name in self.second)
        return {name: self._reached(name, first[name], last[name]) for name in names}

    @cached_property
    def _sums(self) -> PairSums:
        return PairSums(self.cells, self.second, self.near, self.problem.deadline)

    def cases(self, *, surely: bool = False) -> Iterator[list[SumConstraint | ReluConstraint]]:
        at_levels = [
            SumConstraint([[(0, box) for box in self._level_boxes(block, names)]], is_relation=True)
            for block, names in product(self.problem.tied, self.copies)
            if len(block.names) > 1
        ]
        return self._sums.cases(at_levels, surely=surely)

    def _pair_in(self, found: Candidate) -> Pair:
        """Twins in these cells, as near to each other as they can be."""
        pair = np.empty((2, len(self.cells.first)))
        for at, (name, first) in enumerate(self.cells.first.items()):
            own, other = found[name], found[self.second.get(name, name)]
            last = self.cells.last[name]
            pair[:, at] = (
                (last if own < other else first)[own],
                (last if other < own else first)[other],
            )
        for point, names in zip(pair, self.copies, strict=True):
            self._set_levels(point, found, names)
        return pair

    def _level_cells(self, block: Block) -> Integers:
        """The cell of each of the block's values, in the shape of its levels."""
        columns = zip(block.names, block.levels.T, strict=True)
        return np.column_stack([self.cells.holding(name, own) for name, own in columns])

    def _level_boxes(self, block: Block, names: Mapping[Key, Key]) -> Iterator[Box]:
        keys = [names.get(name, name) for name in block.names]
        for cells in np.unique(self._level_cells(block), axis=0).tolist():
            yield {key: 1 << cell for key, cell in zip(keys, cells, strict=True)}

    def _set_levels(self, point: Floats, found: Candidate, names: Mapping[Key, Key]) -> None:
        """Put the point's tied columns at a level that lies in the cells of one of the `copies`."""
        for block in self.problem.tied:
            cells = [found[names.get(name, name)] for name in block.names]
            level = (self._level_cells(block) == cells).all(axis=1).argmax()
            point[self.problem.positions(block)] = block.levels[level]

    def witness_in(self, found: Candidate) -> Pair | None:
        return pair if self.problem.confirms(pair := self._pair_in(found)) else None

    def witness_near(self, found: Candidate) -> Pair | None:
        seeds = self._pair_in(found)
        pair = trials.among(self.problem, seeds)
        return trials.near(self.problem, seeds, HALVINGS) if pair is None else pair

    def is_settled(self, found: Candidate) -> bool:
        """All inputs that reach the same leaves get the same decision."""
        return self.cells.is_stepwise and not self.problem.split(*self._pair_in(found)[:, None])

    def witness_at(self, rows: Floats) -> Pair | None:
        """For trees: one of the rows and any twin of it, if a short search finds such a pair."""
        at_a_row, positions = self._at_a_row(rows)
        for case in self.cases():
            search = find_model(self.sizes, [at_a_row, *case])
            with suppress(OutOfTime):
                for _ in range(MOST_ADDED):
                    found = search.find(self.problem.deadline, _STEPS_FOR_A_ROW - search.steps)
                    if found is None:
                        break
                    leaf = next(
                        at
                        for at, (_, box) in enumerate(at_a_row.terms[0])
                        if all(mask >> found[key] & 1 for key, mask in box.items())
                    )
                    names = self.second if leaf < len(positions) // 2 else {}
                    row = rows[positions[leaf]]
                    pair = np.array([row, self._moved_into(row, found, names)])
                    if self.problem.confirms(pair):
                        return pair
        return None

    def _moved_into(self, row: Floats, found: Candidate, names: Mapping[Key, Key]) -> Floats:
        """The row's nearest twin in the cells of one of the `copies`."""
        twin = row.copy()
        for at, name in enumerate(self.problem.axes):
            if name in self.second:
                cell = found[names.get(name, name)]
                first, last = self.cells.first[name][cell], self.cells.last[name][cell]
                twin[at] = first if np.isnan(row[at]) else np.clip(row[at], first, last)
        self._set_levels(twin, found, names)
        return twin

    def _at_a_row(self, rows: Floats) -> tuple[SumConstraint, list[int]]:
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
        return SumConstraint([term], is_relation=True), [*distinct.values()] * 2

    def _reached(self, name: str, lows: Floats, highs: Floats) -> list[int]:
        axis, reach = self.problem.axes[name], self.problem.tolerance[name]
        starts = self.cells.holding(name, axis.moved(lows, -reach)).tolist()
        stops = self.cells.holding(name, axis.moved(highs, reach)).tolist()
        return [(2 << stop) - (1 << start) for start, stop in zip(starts, stops, strict=True)]
