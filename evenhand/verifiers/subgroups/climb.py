"""A best-first walk that changes one rule at a time. It finds a strong leader, proving nothing."""

import heapq
from collections.abc import Iterator
from functools import partial

import numpy as np

from evenhand.ir.schema import Flags, Floats
from evenhand.verifiers.subgroups.axes import Axis
from evenhand.verifiers.subgroups.gaps import TIE
from evenhand.verifiers.subgroups.grid import Grid, slots_of
from evenhand.verifiers.subgroups.leader import SIDES, Leader, facing
from evenhand.verifiers.subgroups.space import Budget, RuleSet, choice_cost
from evenhand.verifiers.subgroups.subsets import is_wide

_STARTS = 6
_STEPS_WITHOUT_GAIN = 3
_MOVES_PER_COLUMN = 2
# With many cells a step is slow, but the counts are so steady that few starts are needed.
_CELLS_FOR_ONE_START = 300_000

_Move = tuple[float, RuleSet]
"""A rule set after its negated promise, so that the best sorts first."""


def climb(grid: Grid, leader: Leader, counts: Floats, budget: Budget) -> list[int]:
    """Walk uphill from the best single rules. Returns the columns, the most telling first."""
    starts = max(min(_STARTS, _CELLS_FOR_ONE_START // counts.shape[1]), 1)
    singles: list[_Move] = []
    for side in SIDES:
        walk = _Walk(grid, leader, side, facing(side, counts))
        moves = sorted(walk.moves(()))
        singles += moves
        best_of_column = {move[1][0][0]: move for move in reversed(moves)}
        for start in sorted(best_of_column.values())[:starts]:
            walk.follow(start, budget)
    telling = [rule_set[0][0] for _, rule_set in sorted(singles)]
    return list(dict.fromkeys([*telling, *range(len(grid.axes))]))


class _Walk:
    def __init__(self, grid: Grid, leader: Leader, side: int, counts: Floats) -> None:
        self.grid, self.leader, self.side, self.counts = grid, leader, side, counts
        self.visited: set[RuleSet] = set()

    def follow(self, start: _Move, budget: Budget) -> None:
        frontier, best, idle = [start], np.inf, 0
        while frontier and idle < _STEPS_WITHOUT_GAIN and not budget.deadline.passed:
            promise, rule_set = heapq.heappop(frontier)
            best, idle = (promise, 0) if promise < best else (best, idle + 1)
            if rule_set not in self.visited:
                self.visited.add(rule_set)
                for move in self.moves(rule_set):
                    if move[1] != rule_set:
                        heapq.heappush(frontier, move)

    def moves(self, rule_set: RuleSet) -> Iterator[_Move]:
        """The best rule sets that add, change or drop one rule. The leader sees them all."""
        grid, failures = self.grid, self.grid.failures(rule_set)
        broken = failures.sum(axis=0, dtype=np.int8)
        inside = np.flatnonzero(broken == 0)
        ruled = {column: position for position, (column, _) in enumerate(rule_set)}
        rule_costs = {column: grid.rule_cost(column, allowed) for column, allowed in rule_set}
        for column, axis in enumerate(grid.axes):
            others = tuple(rule for rule in rule_set if rule[0] != column)
            if len(others) == grid.most_rules:
                continue
            cells = np.flatnonzero(broken == failures[ruled[column]]) if column in ruled else inside
            slots = grid.slots[column, cells]
            sums = [np.bincount(slots, row[cells], axis.size) for row in self.counts]
            by_slot = np.array(sums, dtype=float)
            rules = _likely_subsets(axis, by_slot) if is_wide(axis) else axis.rules
            base = sum(rule_costs[other] for other, _ in others)
            costs = axis.costs(rules) if is_wide(axis) else axis.rule_costs
            costs = costs + base + choice_cost(len(grid.axes), len(others) + 1)
            counts = by_slot @ rules.T
            if others and column in ruled:
                counts = np.c_[counts, by_slot.sum(axis=1)]
                costs = np.r_[costs, base + choice_cost(len(grid.axes), len(others))]
            rule_set_at = partial(_changed, others, column, rules)
            self.leader.offer(self.side, counts, costs, rule_set_at)
            promises = self.leader.estimate(self.side, counts, costs)
            for at in np.argsort(-promises, kind="stable")[:_MOVES_PER_COLUMN]:
                if np.isfinite(promises[at]):
                    yield -float(promises[at]), rule_set_at(at)


def _changed(others: RuleSet, column: int, rules: Flags, at: int) -> RuleSet:
    """The position after the last rule stands for no rule on the column."""
    return others if at == len(rules) else tuple(sorted([*others, (column, slots_of(rules[at]))]))


def _likely_subsets(axis: Axis, by_slot: Floats) -> Flags:
    """Single values, and the first few in order of their rate, their excess and its certainty."""
    rows = by_slot.sum(axis=0) + TIE
    excess = by_slot[0] - rows * by_slot[0].sum() / rows.sum()
    merits = np.array([excess / rows, excess, excess / np.sqrt(rows)])
    ranks = np.argsort(np.argsort(-merits, axis=1, kind="stable"), axis=1)
    prefixes = ranks[:, None, :] < np.arange(2, axis.size)[:, None]
    return np.vstack([np.eye(axis.size, dtype=bool), *prefixes])
