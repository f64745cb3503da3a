"""Abstract interpretation of tree learning: one walk over every tree that the bias allows, shared
by queries (test rows) with the same prediction.

A changed table that alters a query's prediction sends it down some path to a leaf that votes for
another class. The walk follows every path that is not proved impossible, for each other class.
A query is certified only if the walk ends without it having met such a leaf or run out of work.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from evenhand.ir.certification import Outcome, UnknownReason, Witness
from evenhand.ir.schema import Integers
from evenhand.verifiers.common.replay import confirms
from evenhand.verifiers.trees.abstract_node import AbstractNode
from evenhand.verifiers.trees.budget import BiasBudget
from evenhand.verifiers.trees.cegar import WORK_PER_VALUE, Attempt, Status, attempt
from evenhand.verifiers.trees.changes import change_nearby
from evenhand.verifiers.trees.path_milp import Goal
from evenhand.verifiers.trees.paths import Path
from evenhand.verifiers.trees.sweeps import Positions, narrow

DEEPEST = 100
_WORK_PER_NODE = 600
_WORK_PER_REPLAY = 5000
_PATIENCE_ON_THE_WAY = 6
_MISSES_IN_A_ROW = 4


@dataclass(frozen=True)
class Effort:
    allowance: float
    """The work that one query may cause. Queries on the same path split its cost."""
    patience: int
    """Solutions to try for one path before moving on."""
    refute: bool
    guesses: int
    """Changes to try around each query, apart from the walk."""


def search(budget: BiasBudget, queries: Integers, prediction: int, effort: Effort) -> list[Outcome]:
    """The outcomes for test rows that share a prediction."""
    walk = _AbstractInterpreter(budget, queries, prediction, effort)
    try:
        # Each guess costs a retraining, so once they keep missing, the walk goes first.
        guesses = iter(np.tile(queries, effort.guesses)[:, None])
        walk.guess(guesses, _MISSES_IN_A_ROW)
        for target in range(budget.classes):
            if target != prediction:
                walk.visit(Path.start(budget), budget.problem.order, queries, target)
        walk.reopen_unknown()
        walk.guess(guesses, math.inf)
    except MemoryError:
        walk.close(queries, UnknownReason.MEMORY)
    return [walk.outcomes.get(query) for query in queries.tolist()]


class _AbstractInterpreter:
    def __init__(
        self, budget: BiasBudget, queries: Integers, prediction: int, effort: Effort
    ) -> None:
        self.budget, self.problem, self.effort = budget, budget.problem, effort
        self.prediction = prediction
        self.is_open = np.zeros(self.problem.queries.shape[1], dtype=bool)
        self.is_open[queries] = True
        self.spent = np.zeros(len(self.is_open))
        self.outcomes: dict[int, Outcome] = {}
        self.random = np.random.default_rng([self.problem.task.random_state, effort.patience])
        fitting = 3 * self.problem.tree.get_depth() * self.problem.values.size * WORK_PER_VALUE
        self._replay_work = _WORK_PER_REPLAY + fitting

    def guess(self, queries: Iterator[Integers], most_misses: float) -> None:
        """Try a change around each open query, until too many in a row have failed."""
        self.spent[:] = misses = 0
        while misses < most_misses and (query := next(queries, None)) is not None:
            can_pay = self.spent[query] + self._replay_work < self.effort.allowance
            if self.is_open[query] and can_pay:
                witness = change_nearby(self.budget, query[0], self.prediction, self.random)
                self._replay(witness, query)
                misses = misses + 1 if self.is_open[query] else 0
        self.spent[:] = 0

    def reopen_unknown(self) -> None:
        """After the walk, leave open just the queries that a witness could still decide."""
        self.is_open[:] = False
        for query, outcome in self.outcomes.items():
            self.is_open[query] = outcome in (UnknownReason.WORK, UnknownReason.UNCONFIRMED)

    def visit(self, path: Path, order: Positions, queries: Integers, target: int) -> None:
        budget, level, size = self.budget, len(path.steps), order.shape[1]
        if not size:  # Added rows alone can form any subtree.
            self._try_leaf(path, Goal(target, by_vote=True), queries)
            self._try_leaf(path, Goal(target, by_vote=False), queries)
            return
        if level >= DEEPEST:
            self.close(queries, UnknownReason.WORK)
        if not self._charge(queries, _WORK_PER_NODE + 4 * order.size * WORK_PER_VALUE):
            return
        if budget.surely_split > max(size - budget.removals, 2):
            self._try_leaf(path, Goal(target, True, most_rows=budget.surely_split - 1), queries)
        node = AbstractNode(budget, order, level)
        path = path.against(budget, order, node.rivals)
        if node.may_stop(target):
            self._try_leaf(path.then(budget, node.stop()), Goal(target, by_vote=True), queries)

        queries = queries[self.is_open[queries]]
        if not len(queries):
            return
        is_last = level + 1 == self.problem.tree.max_depth
        for step, taking in node.branches(queries, self.is_open, target, is_last):
            longer = path.then(budget, step)
            if is_last:
                self._try_leaf(longer, Goal(target, by_vote=True), taking)
            elif way := self._attempt(longer, Goal(target, by_vote=False), taking):
                column = self.problem.values[step.gap.feature]
                rows = narrow(order, column, step.gap.low, step.left, step.size)
                self.visit(way.path, rows, taking[self.is_open[taking]], target)
            if not self.is_open[queries].any():
                return

    def close(self, queries: Integers, outcome: Outcome) -> None:
        self.outcomes.update(dict.fromkeys(queries[self.is_open[queries]].tolist(), outcome))
        self.is_open[queries] = False

    def _attempt(self, path: Path, goal: Goal, queries: Integers) -> Attempt | None:
        patience = self.effort.patience if goal.by_vote else _PATIENCE_ON_THE_WAY
        charge = partial(self._charge, queries)
        return attempt(self.budget, path, goal, patience, self.random, charge)

    def _try_leaf(self, path: Path, goal: Goal, queries: Integers) -> None:
        if not self.is_open[queries].any() or not (found := self._attempt(path, goal, queries)):
            return
        if self.effort.refute:
            self._replay(found.change.witness(self.problem), queries)
        elif found.status is not Status.UNFINISHED:
            self.close(queries, UnknownReason.NOT_SOUGHT)
        # These cannot be certified now, but another path may still give them a witness.
        reason = (
            UnknownReason.WORK if found.status is Status.UNFINISHED else UnknownReason.UNCONFIRMED
        )
        for query in queries[self.is_open[queries]].tolist():
            if self.outcomes.get(query) is not UnknownReason.WORK:
                self.outcomes[query] = reason

    def _replay(self, witness: Witness, queries: Integers) -> None:
        """One retraining is tried on every open query, and charged to those that asked for it."""
        if len(rows := np.flatnonzero(self.is_open)):
            predictions = [self.problem.classes[self.prediction]] * len(rows)
            refuted = confirms(self.problem.task, witness, rows.tolist(), predictions)
            self.close(rows[refuted], witness)
            self._charge(queries, self._replay_work)

    def _charge(self, queries: Integers, work: float) -> bool:
        """Share out work among the open queries, and say whether any of them may go on."""
        if self.problem.task.deadline.passed:
            self.close(np.flatnonzero(self.is_open), UnknownReason.TIME)
        paying = queries[self.is_open[queries]]
        if not len(paying):
            return False
        self.spent[paying] += work / len(paying)
        exhausted = paying[self.spent[paying] > self.effort.allowance]
        if len(exhausted):
            self.close(exhausted, UnknownReason.WORK)
        return len(exhausted) < len(paying)
