"""The best subset of a column with too many values to list its subsets.

Claim: every subset that could lead is offered to the incumbent. Values are taken or left one at a
time. A partial choice is dropped only if no union with the values to come could lead at the least
cost still possible, or if another has as many values and rows, and at least as many hits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeGuard

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.verifiers.subgroups.axes import Categories, RuleAxis
from evenhand.verifiers.subgroups.gaps import TIE
from evenhand.verifiers.subgroups.grid import slots_of
from evenhand.verifiers.subgroups.incumbent import Incumbent
from evenhand.verifiers.subgroups.space import RuleSet, WorkBudget

_MOST_LISTED_VALUES = 10
_BATCH = 400_000
_STEP_WORK = 10_000
_BOUND_WORK = 3


def is_wide(axis: RuleAxis) -> TypeGuard[Categories]:
    return isinstance(axis, Categories) and axis.size > _MOST_LISTED_VALUES


@dataclass(frozen=True, eq=False)
class _SubsetChoices:
    """Partial choices that have all decided the same number of values."""

    parents: Integers
    taken: Flags
    counts: Floats

    def __getitem__(self, which: Integers | Flags | slice) -> "_SubsetChoices":
        return _SubsetChoices(self.parents[which], self.taken[which], self.counts[:, which])

    def with_and_without(self, slots: Integers, counts: Floats) -> "_SubsetChoices":
        taken = self.taken.copy()
        taken[np.arange(len(slots)), slots] = True
        return _SubsetChoices(
            np.tile(self.parents, 2),
            np.vstack([self.taken, taken]),
            np.hstack([self.counts, self.counts + counts]),
        )

    def undominated(self) -> "_SubsetChoices":
        keys = np.array([self.counts.sum(axis=0), self.taken.sum(axis=1), self.parents])
        order = np.lexsort((-self.counts[0], *keys))
        return self[order[np.r_[True, np.diff(keys[:, order]).any(axis=0)]]]


def search_subsets(
    incumbent: Incumbent,
    budget: WorkBudget,
    side: int,
    axis: Categories,
    by_value: Floats,
    costs: Floats,
    completed: Callable[[int, tuple[int, ...]], RuleSet],
) -> None:
    """Complete partial rule sets, given each one's (hits, misses) by value and its cost."""
    # Deciding the values with the most rows first tightens the bound soonest.
    order = np.argsort(-by_value.sum(axis=0) - TIE * by_value[0], axis=-1, kind="stable")
    ranked = np.take_along_axis(by_value, order[None], axis=-1)

    def rule_set_at(choices: _SubsetChoices, at: int) -> RuleSet:
        return completed(choices.parents[at], slots_of(choices.taken[at]))

    nothing = np.zeros((len(costs), axis.size), dtype=bool)
    pending = [(0, _SubsetChoices(np.arange(len(costs)), nothing, np.zeros((2, len(costs)))))]
    while pending:
        decided, choices = pending.pop()
        if (half := len(choices.parents) // 2) * axis.size > _BATCH:
            pending += [(decided, choices[half:]), (decided, choices[:half])]
            continue
        left = axis.size - decided - 1
        budget.spend(_STEP_WORK + _BOUND_WORK * len(choices.parents) * (axis.size + left))
        slots, counts = order[choices.parents, decided], ranked[:, choices.parents, decided]
        choices = choices.with_and_without(slots, counts).undominated()
        sizes = choices.taken.sum(axis=1)
        if not left:
            proper = choices[(sizes > 0) & (sizes < axis.size)]
            total = costs[proper.parents] + axis.costs(proper.taken)
            incumbent.offer(side, proper.counts, total, partial(rule_set_at, proper))
            continue
        rest = ranked[:, choices.parents, decided + 1 :]
        # The cost is least at one end of the sizes still possible.
        ends = np.clip([sizes, sizes + left], 1, axis.size - 1)
        least = costs[choices.parents] + axis.size_costs[ends].min(axis=0)
        alive = incumbent.any_union_within_reach(side, rest, least, choices.counts)
        alive &= choices.counts.sum(axis=0) + rest.sum(axis=(0, 2)) >= incumbent.least_rows
        if alive.any():
            pending.append((decided + 1, choices[alive]))
