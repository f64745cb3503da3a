"""What a family of rule sets offers to the scan, and how the risk is shared among its members.

A rule set with cost c gets the share exp(-c) of the risk. The shares add up to at most 1, so the
intervals hold for all rule sets together. Simple rule sets are few, so each gets a larger share.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Protocol

from evenhand.ir.conditions import Condition
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.clock import Deadline

if TYPE_CHECKING:
    from evenhand.verifiers.subgroups.incumbent import Incumbent

RuleSet = tuple[tuple[int, tuple[int, ...]], ...]
"""For each column or category that has a rule, in order: its position and the slots allowed."""


@cache
def choice_cost(columns: int, rules: int) -> float:
    """The cost of choosing which `rules` of the columns have a rule."""
    harmonic = sum(1 / size for size in range(1, columns + 1))
    return math.log(harmonic * rules * math.comb(columns, rules))


class BudgetSpent(Exception):
    """The search has used its budget."""


@dataclass
class WorkBudget:
    """Work, in about the time it takes to score one rule set, so that runs repeat exactly."""

    work: float
    deadline: Deadline

    def spend(self, work: float) -> None:
        self.work -= work
        if self.work < 0 or self.deadline.passed:
            raise BudgetSpent


class RuleSpace(Protocol):
    @property
    def cells(self) -> Integers:
        """Each row's cell, from 0. No rule tells apart the rows of one cell."""

    @property
    def most_rules(self) -> int: ...

    def least_rows(self, rows: int) -> int:
        """The size of the smallest subgroup to consider among so many rows."""

    @property
    def count(self) -> tuple[int, bool]:
        """The number of rule sets with enough support, or else (and False) of all rule sets."""

    def search(self, incumbent: "Incumbent", counts: Floats, budget: WorkBudget) -> int:
        """Find the incumbent for each cell's (hits, misses). Returns the number of rules up to
        which no rule set beats it."""

    def members(self, rule_set: RuleSet) -> Flags:
        """The cells of a subgroup."""

    def narrowed(self, rule_set: RuleSet, kept: Flags) -> list[RuleSet]:
        """Rule sets with one rule tightened or added, that still hold the cells `kept`."""

    def cost(self, rule_set: RuleSet) -> float: ...

    def highest_cost(self, rules: int) -> float:
        """The cost of the dearest rule set with up to so many rules."""

    def condition(self, rule_set: RuleSet) -> Condition: ...


def rows_for(support: float, rows: int) -> int:
    """The fewest rows that make up the share `support`."""
    return max(math.ceil(round(support * rows, 6)), 1)
