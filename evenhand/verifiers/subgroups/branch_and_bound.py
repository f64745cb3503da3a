"""Branch and bound over rule sets, by their number of rules.

Claim: when `branch_and_bound` returns d, no rule set with up to d rules beats the incumbent. Each
choice of columns is counted into a cube, whose columns get their rules one at a time. A partial
rule set is dropped only if it lacks the support, or if no union of the cells that it still holds
could win even at the least cost of the rules to come. All that remain are offered to the incumbent.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.ir.schema import Floats
from evenhand.verifiers.subgroups.axes import RuleAxis
from evenhand.verifiers.subgroups.grid import Grid, slots_of
from evenhand.verifiers.subgroups.incumbent import SIDES, Incumbent, facing
from evenhand.verifiers.subgroups.space import BudgetSpent, RuleSet, WorkBudget, choice_cost
from evenhand.verifiers.subgroups.subsets import is_wide, search_subsets

_LARGEST_CUBE = 2_000_000
_MOST_LISTED_RULES = 2**16
_BATCH = 60_000
_CALL_WORK = 5_000
_BOUND_WORK = 3
_CUBE_WORK = 1_000
_MOST_CHOICES = 256
# A level is given up once a share of the work shows that it needs several times what there is.
_TRIAL_SHARE = 0.1
_HOPELESS = 4

_Path = tuple[int, tuple[tuple[int, ...], ...]]
"""A partial rule set: its choice of columns, and the slots that it allows in the first of them."""


def branch_and_bound(
    grid: Grid, incumbent: Incumbent, counts: Floats, budget: WorkBudget, columns: Sequence[int]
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
                incumbent.any_union_within_reach(side, facing(side, counts)[:, None], least)[0]
                for side in SIDES
            ):
                return grid.most_rules if proved == rules - 1 else proved
            is_settled = _search_level(grid, incumbent, counts, budget, columns, rules)
            proved += is_settled and proved == rules - 1
    except BudgetSpent:
        pass
    return proved


def _search_level(
    grid: Grid,
    incumbent: Incumbent,
    counts: Floats,
    budget: WorkBudget,
    columns: Sequence[int],
    rules: int,
) -> bool:
    """Cover the rule sets with so many rules. False if some of them are too many."""
    choices, total = itertools.combinations(columns, rules), math.comb(len(columns), rules)
    available, done, is_settled = budget.work, 0, True
    # The first choices come in small batches, since they are the likeliest to raise the incumbent.
    while batch := list(itertools.islice(choices, min(done + 1, _MOST_CHOICES))):
        alike: dict[Hashable, list[list[int]]] = {}
        for chosen in batch:
            ordered = sorted(chosen, key=lambda column: grid.axes[column].rule_count)
            alike.setdefault(tuple(grid.axes[at].form for at in ordered), []).append(ordered)
        for own in alike.values():
            is_settled &= _search_alike(grid, incumbent, counts, budget, own)
        done, spent = done + len(batch), available - budget.work
        if spent > _TRIAL_SHARE * available and total > _HOPELESS * available / spent * done:
            raise BudgetSpent
    return is_settled


def _search_alike(
    grid: Grid,
    incumbent: Incumbent,
    counts: Floats,
    budget: WorkBudget,
    choices: Sequence[Sequence[int]],
) -> bool:
    """Cover, all at once, choices of columns whose axes have the same forms in the same order."""
    axes = [grid.axes[column] for column in choices[0]]
    if (size := math.prod(axis.size for axis in axes)) > _LARGEST_CUBE:
        budget.spend(_CUBE_WORK * len(choices))
        return False
    settled, step = [], max(_BATCH // size, 1)
    for batch in (choices[start : start + step] for start in range(0, len(choices), step)):
        cubes = np.empty((2, len(batch), size))
        for position, columns in enumerate(batch):
            budget.spend(_CUBE_WORK + counts.shape[1] / 4)
            cubes[:, position] = grid.cube(columns, counts).reshape(2, -1)
        costs = np.full(len(batch), choice_cost(len(grid.axes), len(axes)))
        settled += [
            _Descent(batch, incumbent, budget, side).run(
                axes, facing(side, cubes), costs, lambda at: (at, ())
            )
            for side in SIDES
        ]
    return all(settled)


@dataclass(frozen=True, eq=False)
class _Descent:
    choices: Sequence[Sequence[int]]
    incumbent: Incumbent
    budget: WorkBudget
    side: int

    def run(
        self,
        axes: Sequence[RuleAxis],
        cubes: Floats,
        costs: Floats,
        path_at: Callable[[int], _Path],
    ) -> bool:
        """Complete partial rule sets, each with its cube over `axes`, its cost and its path."""
        axis = axes[0]
        alive = self._promising(axes, cubes, costs)
        if not len(alive):
            return True
        if len(axes) == 1 and is_wide(axis):
            search_subsets(
                self.incumbent,
                self.budget,
                self.side,
                axis,
                cubes[:, alive],
                costs[alive],
                lambda at, allowed: self._rule_set(_longer(path_at(alive[at]), allowed)),
            )
            return True
        if axis.rule_count > _MOST_LISTED_RULES:
            return False
        width = cubes.shape[2] // axis.size
        rules_step = max(_BATCH // width, 1)
        step = max(_BATCH // (axis.rule_count * width), 1)
        settled = [
            self._extend(axes, cubes, costs, path_at, alive[start : start + step], listed)
            for start in range(0, len(alive), step)
            for listed in (slice(n, n + rules_step) for n in range(0, axis.rule_count, rules_step))
        ]
        return all(settled)

    def _rule_set(self, path: _Path) -> RuleSet:
        return tuple(sorted(zip(self.choices[path[0]], path[1], strict=True)))

    def _promising(self, axes: Sequence[RuleAxis], cubes: Floats, costs: Floats) -> np.ndarray:
        incumbent = self.incumbent
        least = costs + sum(axis.cost_range[0] for axis in axes)
        hits, misses = cubes @ np.ones(cubes.shape[2])
        alive = np.flatnonzero(hits + misses >= incumbent.least_rows)
        alive = alive[incumbent.within_reach(self.side, hits[alive], 0.0, least[alive])]
        self.budget.spend(_CALL_WORK + _BOUND_WORK * len(alive) * cubes.shape[2])
        return alive[incumbent.any_union_within_reach(self.side, cubes[:, alive], least[alive])]

    def _extend(
        self,
        axes: Sequence[RuleAxis],
        cubes: Floats,
        costs: Floats,
        path_at: Callable[[int], _Path],
        parents: np.ndarray,
        listed: slice,
    ) -> bool:
        """Give each of the parents each of the listed rules of the first column."""
        axis = axes[0]
        rules = axis.rules[listed]
        sliced = cubes[:, parents].reshape(2, len(parents), axis.size, -1)
        if len(axes) == 1:
            children = sliced[..., 0] @ rules.T.astype(float)
        else:
            children = rules.astype(float) @ sliced
        self.budget.spend(_CALL_WORK + children.size / 2)
        children = children.reshape(2, len(parents) * len(rules), -1)
        child_costs = np.add.outer(costs[parents], axis.rule_costs[listed]).ravel()

        def child_at(at: int) -> _Path:
            parent, rule = divmod(at, len(rules))
            return _longer(path_at(parents[parent]), slots_of(rules[rule]))

        if len(axes) > 1:
            return self.run(axes[1:], children, child_costs, child_at)
        counts = children[..., 0]
        self.incumbent.offer(
            self.side, counts, child_costs, lambda at: self._rule_set(child_at(at))
        )
        return True


def _longer(path: _Path, allowed: tuple[int, ...]) -> _Path:
    return path[0], (*path[1], allowed)
