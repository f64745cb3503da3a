"""The rule sets over a table's protected columns: one rule or none for each column."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from evenhand.ir.conditions import AllOf, Condition
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.verifiers.subgroups.axes import RuleAxis
from evenhand.verifiers.subgroups.branch_and_bound import branch_and_bound
from evenhand.verifiers.subgroups.grid import Grid, slots_of
from evenhand.verifiers.subgroups.hill_climb import hill_climb
from evenhand.verifiers.subgroups.incumbent import SIDES, Incumbent, facing
from evenhand.verifiers.subgroups.space import RuleSet, WorkBudget, choice_cost, rows_for

_MOST_ENUMERATED = 200_000
_LARGEST_COUNT = 10**300  # Readers of JSON take no larger number.


def _cells(axes: Sequence[RuleAxis]) -> Integers:
    """For each row, the number of its combination of slots among those that occur."""
    codes, possible = np.zeros(len(axes[0].slots), dtype=np.int64), 1
    for axis in axes:
        if possible * axis.size >= 2**63:
            codes, distinct = pd.factorize(codes)
            possible = len(distinct)
        codes *= axis.size
        codes += axis.slots
        possible *= axis.size
    return np.asarray(pd.factorize(codes)[0])


class TableSpace:
    """A small space is scored whole. A large one is searched, with bounds."""

    def __init__(
        self, axes: Sequence[RuleAxis], min_support: float, most_rules: int | None
    ) -> None:
        self.axes = tuple(axes)
        self.min_support = min_support
        self.most_rules = min(most_rules or len(axes), len(axes))
        self.cells = cells = _cells(axes)
        examples = np.empty(cells.max() + 1, dtype=np.int64)
        examples[cells] = np.arange(len(cells))
        slots = np.array([axis.slots[examples] for axis in axes])
        self._grid = Grid(self.axes, slots, self.most_rules)
        self._is_small = math.prod(axis.rule_count + 1 for axis in axes) <= _MOST_ENUMERATED

    def least_rows(self, rows: int) -> int:
        return rows_for(self.min_support, rows)

    @cached_property
    def count(self) -> tuple[int, bool]:
        if self._is_small:
            rows = self._count_all(np.bincount(self.cells)[None].astype(float))[0]
            eligible = (rows >= self.least_rows(len(self.cells))) & (rows < len(self.cells))
            return int((eligible & np.isfinite(self._all_costs)).sum()), True
        by_rules = [1] + [0] * self.most_rules
        for axis in self.axes:
            for rules in range(self.most_rules, 0, -1):
                by_rules[rules] += by_rules[rules - 1] * axis.rule_count
        return min(sum(by_rules[1:]), _LARGEST_COUNT), False

    def search(self, incumbent: Incumbent, counts: Floats, budget: WorkBudget) -> int:
        if not self._is_small:
            occupied = np.flatnonzero(counts.any(axis=0))
            grid = Grid(self.axes, self._grid.slots[:, occupied], self.most_rules)
            columns = hill_climb(grid, incumbent, counts[:, occupied], budget)
            return branch_and_bound(grid, incumbent, counts[:, occupied], budget, columns)
        allowed = np.flatnonzero(np.isfinite(self._all_costs))
        totals, costs = self._count_all(counts)[:, allowed], self._all_costs[allowed]
        for side in SIDES:
            incumbent.offer(
                side, facing(side, totals), costs, lambda at: self._numbered(allowed[at])
            )
        return self.most_rules

    def members(self, rule_set: RuleSet) -> Flags:
        return np.asarray(self._grid.failures(rule_set).sum(axis=0) == 0)

    def narrowed(self, rule_set: RuleSet, kept: Flags) -> list[RuleSet]:
        options = []
        for column, axis in enumerate(self.axes):
            allowed = axis.tightest(np.unique(self._grid.slots[column, kept]).tolist())
            rules = dict(rule_set) | {column: allowed}
            if len(allowed) < axis.size and len(rules) <= self.most_rules:
                options.append(tuple(sorted(rules.items())))
        return options

    def cost(self, rule_set: RuleSet) -> float:
        return self._grid.cost(rule_set)

    def highest_cost(self, rules: int) -> float:
        dearest = sorted((axis.cost_range[1] for axis in self.axes), reverse=True)
        return max(choice_cost(len(dearest), n) + sum(dearest[:n]) for n in range(1, rules + 1))

    def condition(self, rule_set: RuleSet) -> Condition:
        return AllOf(tuple(self.axes[column].condition(allowed) for column, allowed in rule_set))

    def _count_all(self, counts: Floats) -> Floats:
        """The counts of every rule set. Along each column, position 0 stands for no rule."""
        cube = self._grid.cube(range(len(self.axes)), counts)
        for axis in self.axes:
            cube = np.tensordot(cube, np.vstack([np.ones(axis.size), axis.rules]), (1, 1))
        return cube.reshape(len(counts), -1)

    @cached_property
    def _all_costs(self) -> Floats:
        """In the order of `_count_all`; infinite for no rules, and for too many."""
        costs, rules = np.zeros(1), np.zeros(1, dtype=np.int64)
        for axis in self.axes:
            costs = np.add.outer(costs, np.r_[0, axis.rule_costs]).ravel()
            rules = np.add.outer(rules, np.arange(axis.rule_count + 1) > 0).ravel()
        choices = np.full(len(self.axes) + 1, np.inf)
        for number in range(1, self.most_rules + 1):
            choices[number] = choice_cost(len(self.axes), number)
        return np.asarray(costs + choices[rules])

    def _numbered(self, number: int) -> RuleSet:
        positions = np.unravel_index(number, [axis.rule_count + 1 for axis in self.axes])
        return tuple(
            (column, slots_of(self.axes[column].rules[position - 1]))
            for column, position in enumerate(positions)
            if position
        )
