"""Claim: moving a column one way never loses the favorable decision, or here is a pair that does.

A pair is two inputs that are equal but for the column, which is no gap. If trees lose the decision
between two cells, they lose it between two neighbors, so only those are searched. A linear score
whose terms all move the right way needs no search.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.ir.events import PBConstraint
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Floats
from evenhand.readers.models.directions import keeps_order, moves_one_way
from evenhand.readers.models.probes import spread
from evenhand.readers.models.ranges import Points
from evenhand.solvers.feasibility.constraints import ReluConstraint, SumConstraint
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError
from evenhand.verifiers.common.cells import Cells
from evenhand.verifiers.common.pairs import PairSums
from evenhand.verifiers.common.search import Candidate, find_witness, replays, times_alone
from evenhand.verifiers.properties.problem import Property, PropertyKind, PropertyProblem

_SEEDS = 256
_MOST_SEEDS = 4096
_VALUES_TRIED = 24
_MOST_REPLAYED = 3
_LOSS = np.array([True, False])


@dataclass(frozen=True, eq=False)
class MonotonySearch:
    """A witness is a favored input, and then the same with the column moved, which is not."""

    problem: PropertyProblem
    asked: Property

    @property
    def way(self) -> int:
        return 1 if self.asked.kind is PropertyKind.INCREASING else -1

    def at_rows(self, deadline: Deadline) -> Floats | None:
        """A witness that is a row of the table, but for the column."""
        return self.along(self.problem.rows[:_SEEDS], self._values)

    def by_proof(self, deadline: Deadline) -> Floats | None:
        """A witness, or None if there is none. Raises NotCompilable, Undecided or OutOfTime."""
        cells, name = self.problem.cells(deadline), self.asked.subject
        if name not in cells.first or not cells.matters(name) or self._score_follows(cells):
            return None
        return find_witness(MonotonyQuery(self, cells, deadline), deadline)

    def by_trial(self, deadline: Deadline) -> Floats | None:
        """As `at_rows`, with more rows, and with values that do not occur."""
        axis, rows = self.problem.axes[self.asked.subject], self.problem.rows[:_MOST_SEEDS]
        grid = axis.at_most(np.linspace(axis.low, axis.high, _VALUES_TRIED))
        for start in range(0, len(rows), _SEEDS):
            deadline.check()
            with suppress(InputError):  # A black box need not take values that never occur.
                pair = self.along(rows[start : start + _SEEDS], np.union1d(self._values, grid))
                if pair is not None:
                    return pair
        return None

    def along(self, seeds: Floats, values: Floats) -> Floats | None:
        """A witness at one of the seeds, with the column at its own value or at these."""
        at = list(self.problem.axes).index(self.asked.subject)
        own = np.nan_to_num(seeds[:, at], nan=values[0])
        steps = np.sort(np.column_stack([own, np.tile(values, (len(seeds), 1))]))[:, :: self.way]
        inputs = np.repeat(seeds[:, None], steps.shape[1], axis=1)
        inputs[:, :, at] = steps
        favored = self.problem.favors(inputs.reshape(-1, seeds.shape[1])).reshape(steps.shape)
        losses = np.argwhere(favored[:, :-1] & ~favored[:, 1:])[:_MOST_REPLAYED]
        pairs = (inputs[seed, step : step + 2] for seed, step in losses)
        return next(filter(self.confirms, pairs), None)

    def confirms(self, pair: Floats) -> bool:
        """Whether the column moves the right way, and the decision is lost whenever it is asked."""
        first, second = pair[:, list(self.problem.axes).index(self.asked.subject)]
        times = times_alone(self.problem.target.black_box)
        return bool(self.way * (second - first) > 0) and replays(
            self.problem.favors, pair, _LOSS, times
        )

    @cached_property
    def _values(self) -> Floats:
        present = self.problem.axes[self.asked.subject].present
        return present[spread(len(present), _VALUES_TRIED)]

    def _score_follows(self, cells: Cells) -> bool:
        """Whether the model is one linear score, which only gains as the column moves."""
        name, (model,), target = self.asked.subject, cells.models, self.problem.target
        margin, *others = model.parts
        if others or not isinstance(margin, PBConstraint) or name in cells.obstacles:
            return False
        margin = margin.negated() if model.inverted else margin
        start, end = np.flatnonzero(~np.isnan(cells.first[name]))[[0, -1]][:: self.way]
        if margin.low[name][end] <= margin.high[name][start]:
            return False
        no_rows = np.zeros(0, dtype=np.int64)
        columns = {
            key: Column(self.problem.axes[key].cells(np.union1d(own, cells.last[key])), no_rows)
            for key, own in cells.first.items()
        }
        return moves_one_way(target.model, target.black_box, columns, name)


@dataclass(frozen=True, eq=False)
class MonotonyQuery:
    """Keys are the model's inputs, and a second one for the column that moves."""

    search: MonotonySearch
    cells: Cells
    deadline: Deadline

    @cached_property
    def _sums(self) -> PairSums:
        name, way = self.search.asked.subject, self.search.way
        size = len(self.cells.first[name])
        count = int((~np.isnan(self.cells.first[name])).sum())
        reach = 1 if self.cells.is_stepwise else count
        ends = (sorted((at, min(max(at + way * reach, 0), count - 1))) for at in range(count))
        near = [(2 << last) - (1 << first) for first, last in ends]
        near += [1 << gap for gap in range(count, size)]
        is_ordered = keeps_order(self.search.problem.target.model)
        return PairSums(
            self.cells, {name: (name, "moved")}, {name: near}, self.deadline, is_ordered
        )

    @property
    def sizes(self) -> Mapping[Key, int]:
        return self._sums.sizes

    @property
    def copies(self) -> Sequence[Mapping[Key, Key]]:
        return {}, self._sums.second

    def cases(self, *, surely: bool = False) -> Iterator[list[SumConstraint | ReluConstraint]]:
        return self._sums.cases(surely=surely)

    def refined(self, cuts: Points) -> "MonotonyQuery":
        problem = self.search.problem
        return replace(
            self, cells=Cells.on_ranges([problem.target], problem.axes, cuts, self.deadline)
        )

    def witness_in(self, found: Candidate) -> Floats | None:
        return (
            pair if self.search.confirms(pair := self._pair_in(found, self.cells.first)) else None
        )

    def witness_near(self, found: Candidate) -> Floats | None:
        name, ends = self.search.asked.subject, (self.cells.first, self.cells.last)
        values = np.union1d(*(own[name] for own in ends))
        seeds = np.array([self._pair_in(found, own)[0] for own in ends])
        return self.search.along(seeds, values[~np.isnan(values)])

    def is_settled(self, found: Candidate) -> bool:
        name = self.search.asked.subject
        moved = {**found, name: found[self._sums.second[name]]}
        if self.cells.wide_columns(found) or self.cells.wide_columns(moved):
            return False
        # The order of a sum, and so a tie, may depend on whether a row is asked about alone.
        pair, favors = self._pair_in(found, self.cells.first), self.search.problem.favors
        decisions = favors(pair)
        return bool((decisions != _LOSS).any()) and replays(favors, pair, decisions, times=0)

    def _pair_in(self, found: Candidate, ends: Points) -> Floats:
        """The pair that moves farthest in these cells, with the other inputs at their `ends`."""
        problem, name = self.search.problem, self.search.asked.subject
        pair = problem.rows[[0, 0]]
        for at, key in enumerate(problem.axes):
            if key == name:
                start, end = (self.cells.first[key], self.cells.last[key])[:: self.search.way]
                pair[:, at] = start[found[key]], end[found[self._sums.second[key]]]
            elif key in ends:
                pair[:, at] = ends[key][found[key]]
        return pair
