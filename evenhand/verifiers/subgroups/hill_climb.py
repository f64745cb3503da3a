"""Hill climbing: best-first, one rule at a time. It finds a strong incumbent, and no proof."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Floats, Integers
from evenhand.verifiers.subgroups.axes import Categories
from evenhand.verifiers.subgroups.gaps import TIE
from evenhand.verifiers.subgroups.grid import Grid, slots_of
from evenhand.verifiers.subgroups.incumbent import SIDES, Incumbent, facing
from evenhand.verifiers.subgroups.space import RuleSet, WorkBudget, choice_cost
from evenhand.verifiers.subgroups.subsets import is_wide

_STARTS = 6
_STEPS_WITHOUT_GAIN = 3
_MOVES_PER_COLUMN = 2
_MOVES_PER_STEP = 12
# With many cells a step is slow, but the counts are so steady that few starts are needed.
_SLOTS_FOR_ONE_START = 3_000_000

_Move = tuple[float, RuleSet]
"""A rule set after its negated promise, so that the best sorts first."""


class _Options(NamedTuple):
    """Rule sets that differ in one column."""

    counts: Floats
    costs: Floats
    rule_set_at: Callable[[int], RuleSet]


def hill_climb(grid: Grid, incumbent: Incumbent, counts: Floats, budget: WorkBudget) -> list[int]:
    """Walk uphill from the best single rules. Returns the columns, the most telling first."""
    starts = max(
        min(_STARTS, _SLOTS_FOR_ONE_START // (counts.shape[1] * max(len(grid.axes), 10))), 1
    )
    singles: list[_Move] = []
    for side in SIDES:
        walk = _HillClimb(grid, incumbent, side, facing(side, counts))
        moves = sorted(walk.moves(()))
        singles += moves
        best_of_column = {move[1][0][0]: move for move in reversed(moves)}
        for start in sorted(best_of_column.values())[:starts]:
            walk.follow(start, budget)
    telling = [rule_set[0][0] for _, rule_set in sorted(singles)]
    return list(dict.fromkeys([*telling, *range(len(grid.axes))]))


class _HillClimb:
    def __init__(self, grid: Grid, incumbent: Incumbent, side: int, counts: Floats) -> None:
        self.grid, self.incumbent, self.side, self.counts = grid, incumbent, side, counts
        self.visited: set[RuleSet] = set()

    def follow(self, start: _Move, budget: WorkBudget) -> None:
        frontier, best, idle = [start], np.inf, 0
        while frontier and idle < _STEPS_WITHOUT_GAIN and not budget.deadline.passed:
            promise, rule_set = heapq.heappop(frontier)
            best, idle = (promise, 0) if promise < best else (best, idle + 1)
            if rule_set not in self.visited:
                self.visited.add(rule_set)
                for move in self.moves(rule_set):
                    if move[1] != rule_set:
                        heapq.heappush(frontier, move)

    def moves(self, rule_set: RuleSet) -> list[_Move]:
        """The best rule sets that add, change or drop one rule. The incumbent sees them all."""
        options = list(self._options(rule_set))
        starts = np.cumsum([0, *(len(own.costs) for own in options)])
        counts = np.hstack([own.counts for own in options])
        costs = np.concatenate([own.costs for own in options])

        def rule_set_at(at: int) -> RuleSet:
            which = bisect_right(starts, at) - 1
            return options[which].rule_set_at(at - starts[which])

        self.incumbent.offer(self.side, counts, costs, rule_set_at)
        promises = -self.incumbent.estimate(self.side, counts, costs)
        best = [
            start + at
            for start, stop in pairwise(starts)
            for at in promises[start:stop].argsort(kind="stable")[:_MOVES_PER_COLUMN]
        ]
        if rule_set:  # A walk ends long before it would come to the others.
            best = sorted(best, key=promises.__getitem__)[:_MOVES_PER_STEP]
        return [(float(promises[at]), rule_set_at(at)) for at in best if np.isfinite(promises[at])]

    def _options(self, rule_set: RuleSet) -> Iterator[_Options]:
        grid, failures = self.grid, self.grid.failures(rule_set)
        broken = failures.sum(axis=0, dtype=np.int16)
        rule_costs = [grid.rule_cost(column, allowed) for column, allowed in rule_set]
        for position, (column, _) in enumerate(rule_set):
            others = rule_set[:position] + rule_set[position + 1 :]
            cells = np.flatnonzero(broken == failures[position])
            counts, cost = self.counts[:, cells], sum(rule_costs) - rule_costs[position]
            yield self._with_a_rule(others, cost, column, cells, counts)
            if others:
                cost += choice_cost(len(grid.axes), len(others))
                total = counts.sum(axis=1, keepdims=True)
                yield _Options(total, np.array([cost]), [others].__getitem__)
        if len(rule_set) < grid.most_rules:
            cells, ruled = np.flatnonzero(broken == 0), dict(rule_set)
            counts = np.take(self.counts, cells, axis=1)
            for column in range(len(grid.axes)):
                if column not in ruled:
                    yield self._with_a_rule(rule_set, sum(rule_costs), column, cells, counts)

    def _with_a_rule(
        self, others: RuleSet, cost: float, column: int, cells: Integers, counts: Floats
    ) -> _Options:
        axis, slots = self.grid.axes[column], self.grid.slots[column].take(cells).astype(np.intp)
        by_slot = np.array([np.bincount(slots, row, axis.size) for row in counts], dtype=float)
        sums, costs, slots_at = (
            _likely_subsets(axis, by_slot)
            if is_wide(axis)
            else (
                by_slot @ axis.rule_matrix.T,
                axis.rule_costs,
                lambda at: slots_of(axis.rules[at]),
            )
        )
        cost += choice_cost(len(self.grid.axes), len(others) + 1)
        return _Options(
            sums, costs + cost, lambda at: tuple(sorted([*others, (column, slots_at(at))]))
        )


def _likely_subsets(
    axis: Categories, by_slot: Floats
) -> tuple[Floats, Floats, Callable[[int], tuple[int, ...]]]:
    """Single values, and the first few in order of their rate, their excess and its certainty."""
    rows = by_slot.sum(axis=0) + TIE
    excess = by_slot[0] - rows * by_slot[0].sum() / rows.sum()
    merits = np.array([excess / rows, excess, excess / np.sqrt(rows)])
    orders, sizes = np.argsort(-merits, axis=1, kind="stable"), np.arange(2, axis.size)
    prefixes = by_slot[:, orders].cumsum(axis=-1)[..., sizes - 1].reshape(2, -1)

    def slots_at(at: int) -> tuple[int, ...]:
        if at < axis.size:
            return (int(at),)
        order, position = divmod(at - axis.size, len(sizes))
        return tuple(sorted(orders[order, : sizes[position]].tolist()))

    costs = axis.size_costs[np.r_[[1] * axis.size, np.tile(sizes, len(orders))]]
    return np.hstack([by_slot, prefixes]), costs, slots_at
