"""Branch and bound over rule sets, by their number of rules.

Claim: when `prove` returns d, no rule set with up to d rules beats the leader. Each choice of
columns is counted into a cube, whose columns get their rules one at a time. A partial rule set is
dropped only if it lacks the support, or if no union of the cells that it still holds could lead
even at the least cost of the rules to come. All that remain are offered to the leader.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.ir.schema import Floats
from evenhand.verifiers.subgroups.grid import Grid, slots_of
from evenhand.verifiers.subgroups.leader import SIDES, Leader, facing
from evenhand.verifiers.subgroups.space import Budget, OutOfWork, RuleSet, choice_cost
from evenhand.verifiers.subgroups.subsets import is_wide, search_subsets

_LARGEST_CUBE = 2_000_000
_MOST_LISTED_RULES = 2**16
_BATCH = 60_000
_CALL_WORK = 5_000
_BOUND_WORK = 3


def prove(
    grid: Grid, leader: Leader, counts: Floats, budget: Budget, columns: Sequence[int]
) -> int:
    """Search until the budget ends, taking `columns` in the order given."""
    cheapest = sorted(axis.cost_range[0] for axis in grid.axes)
    least_costs = [
        choice_cost(len(cheapest), rules) + sum(cheapest[:rules])
        for rules in range(1, grid.most_rules + 1)
    ]
    proved = 0
    try:
        for rules in range(1, grid.most_rules + 1):
            least = min(least_costs[rules - 1 :])
            if not any(
                leader.any_union_within_reach(side, facing(side, counts)[:, None], least)[0]
                for side in SIDES
            ):
                return grid.most_rules if proved == rules - 1 else proved
            settled = [
                _search_columns(grid, leader, counts, budget, chosen)
                for chosen in itertools.combinations(columns, rules)
            ]
            proved += all(settled) and proved == rules - 1
    except OutOfWork:
        pass
    return proved


def _search_columns(
    grid: Grid, leader: Leader, counts: Floats, budget: Budget, chosen: Sequence[int]
) -> bool:
    """Cover the rule sets with a rule on each of these columns. False if they are too many."""
    columns = sorted(chosen, key=lambda column: grid.axes[column].rule_count)
    budget.spend(_CALL_WORK + counts.shape[1] / 2)
    if math.prod(grid.axes[column].size for column in columns) > _LARGEST_CUBE:
        return False
    cube = grid.cube(columns, counts).reshape(2, 1, -1)
    cost = np.array([choice_cost(len(grid.axes), len(columns))])
    settled = [
        _Descent(grid, leader, budget, side).run(columns, facing(side, cube), cost, lambda _: ())
        for side in SIDES
    ]
    return all(settled)


@dataclass(frozen=True, eq=False)
class _Descent:
    grid: Grid
    leader: Leader
    budget: Budget
    side: int

    def run(
        self,
        columns: Sequence[int],
        cubes: Floats,
        costs: Floats,
        rules_at: Callable[[int], RuleSet],
    ) -> bool:
        """Complete partial rule sets, each with its cube over `columns`, its cost and its rules."""
        column, axis = columns[0], self.grid.axes[columns[0]]
        alive = self._promising(columns, cubes, costs)
        if not len(alive):
            return True
        if len(columns) == 1 and is_wide(axis):
            search_subsets(
                self.leader,
                self.budget,
                self.side,
                axis,
                cubes[:, alive],
                costs[alive],
                lambda at, allowed: tuple(sorted([*rules_at(alive[at]), (column, allowed)])),
            )
            return True
        if axis.rule_count > _MOST_LISTED_RULES:
            return False
        width = cubes.shape[2] // axis.size
        rules_step = max(_BATCH // width, 1)
        step = max(_BATCH // (axis.rule_count * width), 1)
        settled = [
            self._extend(columns, cubes, costs, rules_at, alive[start : start + step], listed)
            for start in range(0, len(alive), step)
            for listed in (slice(n, n + rules_step) for n in range(0, axis.rule_count, rules_step))
        ]
        return all(settled)

    def _promising(self, columns: Sequence[int], cubes: Floats, costs: Floats) -> np.ndarray:
        leader, axes = self.leader, [self.grid.axes[column] for column in columns]
        least = costs + sum(axis.cost_range[0] for axis in axes)
        hits, misses = cubes @ np.ones(cubes.shape[2])
        alive = np.flatnonzero(hits + misses >= leader.least_rows)
        alive = alive[leader.within_reach(self.side, hits[alive], 0.0, least[alive])]
        self.budget.spend(_CALL_WORK + _BOUND_WORK * len(alive) * cubes.shape[2])
        return alive[leader.any_union_within_reach(self.side, cubes[:, alive], least[alive])]

    def _extend(
        self,
        columns: Sequence[int],
        cubes: Floats,
        costs: Floats,
        rules_at: Callable[[int], RuleSet],
        parents: np.ndarray,
        listed: slice,
    ) -> bool:
        """Give each of the parents each of the listed rules of the first column."""
        column, axis = columns[0], self.grid.axes[columns[0]]
        rules = axis.rules[listed]
        sliced = cubes[:, parents].reshape(2, len(parents), axis.size, -1)
        if len(columns) == 1:
            children = sliced[..., 0] @ rules.T.astype(float)
        else:
            children = rules.astype(float) @ sliced
        self.budget.spend(_CALL_WORK + children.size / 2)
        children = children.reshape(2, len(parents) * len(rules), -1)
        child_costs = np.add.outer(costs[parents], axis.rule_costs[listed]).ravel()

        def child_at(at: int) -> RuleSet:
            parent, rule = divmod(at, len(rules))
            return tuple(sorted([*rules_at(parents[parent]), (column, slots_of(rules[rule]))]))

        if len(columns) > 1:
            return self.run(columns[1:], children, child_costs, child_at)
        self.leader.offer(self.side, children[..., 0], child_costs, child_at)
        return True
