"""The combinations of slots that occur in a table, and counting over them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.ir.schema import Flags, Floats
from evenhand.verifiers.subgroups.axes import RuleAxis, Slots
from evenhand.verifiers.subgroups.space import RuleSet, choice_cost


def slots_of(rule: Flags) -> tuple[int, ...]:
    return tuple(np.flatnonzero(rule).tolist())


@dataclass(frozen=True, eq=False)
class Grid:
    axes: tuple[RuleAxis, ...]
    slots: Slots
    """By column, each cell's slot."""
    most_rules: int

    def cube(self, columns: Sequence[int], counts: Floats) -> Floats:
        """Each row of `counts`, summed over the cells that agree on `columns`."""
        shape = [self.axes[column].size for column in columns]
        places = self.slots[columns[0]].astype(np.intp)
        for column, size in zip(columns[1:], shape[1:], strict=True):
            places *= size
            places += self.slots[column]
        sums = [np.bincount(places, row, math.prod(shape)) for row in counts]
        return np.reshape(sums, (len(counts), *shape))

    def failures(self, rule_set: RuleSet) -> Flags:
        """By rule, the cells that break it."""
        broken = [~self._flags(column, allowed)[self.slots[column]] for column, allowed in rule_set]
        return np.array(broken, dtype=bool).reshape(len(rule_set), self.slots.shape[1])

    def rule_cost(self, column: int, allowed: Sequence[int]) -> float:
        return float(self.axes[column].costs(self._flags(column, allowed)))

    def cost(self, rule_set: RuleSet) -> float:
        rules = sum(self.rule_cost(column, allowed) for column, allowed in rule_set)
        return choice_cost(len(self.axes), len(rule_set)) + rules

    def _flags(self, column: int, allowed: Sequence[int]) -> Flags:
        flags = np.zeros(self.axes[column].size, dtype=bool)
        flags[list(allowed)] = True
        return flags
