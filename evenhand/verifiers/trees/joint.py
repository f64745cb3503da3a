"""Claim: no allowed table gives the favored test rows a greater total weight than `most` says.

The walk of `search` is made once for all the rows, and keeps what it finds as a tree of choices:
each node's possible splits, and each leaf's possible classes. A retrained tree makes one choice at
each node, for all the rows there, so dynamic programming bounds the total. A node that the work
does not reach lets each of its rows have any class.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.ir.certification import Witness
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.clock import Deadline
from evenhand.verifiers.trees.abstract_node import AbstractNode
from evenhand.verifiers.trees.budget import BiasBudget
from evenhand.verifiers.trees.cegar import WORK_PER_VALUE, Attempt, attempt
from evenhand.verifiers.trees.path_milp import Goal
from evenhand.verifiers.trees.paths import Path, PathStep, SplitGap
from evenhand.verifiers.trees.problem import Problem
from evenhand.verifiers.trees.sweeps import Positions, narrow

_WORK = 2e7
_DEEPEST = 4
_PATIENCE, _PATIENCE_ON_THE_WAY = 32, 6
_MOST_CANDIDATES = 24


@dataclass(eq=False)
class _Choices:
    """What a node may be. `queries` are the rows that surely reach it."""

    queries: Integers
    leaves: dict[int, Attempt] = field(default_factory=dict)
    """The classes that it may predict as a leaf."""
    splits: list[tuple[list["_Choices"], Integers]] = field(default_factory=list)
    """Each with its sides, and the rows that may take either."""
    is_free: bool = False


@dataclass(eq=False)
class TreeSums:
    problem: Problem
    is_favored: Callable[[Sequence[Any]], Flags]
    rows: Integers
    deadline: Deadline
    _spent: float = 0.0

    def most(self, weights: Floats) -> tuple[float, list[Witness]]:
        spread = np.zeros(self.problem.queries.shape[1])
        spread[self.rows] = weights
        found = self._best(self._root, spread, self.is_favored(self.problem.classes))
        if not found:
            return math.inf, []
        leaves = dict.fromkeys(leaf for _, own in found for leaf in own)
        changes = [leaf.change.witness(self.problem) for leaf in list(leaves)[:_MOST_CANDIDATES]]
        return found[0][0], changes

    def _best(
        self, node: _Choices, weights: Floats, favored: Flags
    ) -> list[tuple[float, list[Attempt]]]:
        """Each choice's greatest total and the leaves that give it, the best first."""
        own = weights[node.queries]
        if node.is_free:
            return [(float(own.clip(0).sum()), [])]
        found = [(float(own.sum() * favored[label]), [leaf]) for label, leaf in node.leaves.items()]
        for sides, loose in node.splits:
            if all(below := [self._best(side, weights, favored) for side in sides]):
                total = weights[loose].clip(0).sum() + sum(each[0][0] for each in below)
                found.append((float(total), [leaf for each in below for leaf in each[0][1]]))
        return sorted(found, key=lambda each: -each[0])

    @cached_property
    def _budget(self) -> BiasBudget:
        return BiasBudget(self.problem, self.problem.task.bias)

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.problem.task.random_state)

    @cached_property
    def _root(self) -> _Choices:
        targets = list(range(self._budget.classes))
        return self._visit(Path.start(self._budget), self.problem.order, self.rows, targets)

    def _visit(
        self, path: Path, order: Positions, queries: Integers, targets: list[int]
    ) -> _Choices:
        budget, level, size = self._budget, len(path.steps), order.shape[1]
        if not size or level >= _DEEPEST or not self._charge(4 * order.size * WORK_PER_VALUE):
            return _Choices(queries, is_free=True)
        choices, node = _Choices(queries), AbstractNode(budget, order, level)
        if budget.surely_split > max(size - budget.removals, 2):
            choices.leaves |= self._leaves(path, targets, budget.surely_split - 1)
        path = path.against(budget, order, node.rivals)
        stopping = [each for each in targets if each not in choices.leaves and node.votes[each]]
        choices.leaves |= self._leaves(path.then(budget, node.stop()), stopping)

        is_last = level + 1 == self.problem.tree.max_depth
        is_open = np.ones(self.problem.queries.shape[1], bool)
        ways: dict[SplitGap, dict[bool, tuple[PathStep, set[int], set[int]]]] = {}
        wanted = np.tile(np.isin(np.arange(budget.classes), targets), (len(queries), 1))
        for step, taking, reached in node.branches(queries, is_open, wanted, is_last):
            if self.deadline.passed:
                return _Choices(queries, is_free=True)
            # Without what it takes to move the threshold, a step serves every query.
            way = replace(step, farthest=None, movers=None), set[int](), set[int]()
            _, rows, labels = ways.setdefault(step.gap, {}).setdefault(step.left, way)
            rows.update(taking.tolist())
            labels.update(np.flatnonzero(reached).tolist())
        for both in ways.values():
            reaching = [rows for _, rows, _ in both.values()]
            if len(set.union(*reaching)) < len(queries):  # A row could then have no class at all.
                continue
            loose = set.intersection(*reaching) if len(both) == 2 else set()
            sides = [
                self._side(path, step, np.array(sorted(rows - loose)), sorted(labels), is_last)
                for step, rows, labels in both.values()
                if rows - loose
            ]
            choices.splits.append((sides, np.array(sorted(loose), np.int64)))
        return choices

    def _side(
        self, path: Path, step: PathStep, queries: Integers, targets: list[int], is_last: bool
    ) -> _Choices:
        if not self._charge(0):
            return _Choices(queries, is_free=True)
        longer = path.then(self._budget, step)
        if is_last:
            return _Choices(queries, self._leaves(longer, targets))
        ways = {each: self._attempt(longer, Goal(each, by_vote=False)) for each in targets}
        if not (found := {each: way for each, way in ways.items() if way}):
            return _Choices(queries)
        column = self.problem.values[step.gap.feature]
        order = narrow(step.order, column, step.gap.low, step.left, step.size)
        return self._visit(next(iter(found.values())).path, order, queries, list(found))

    def _leaves(
        self, path: Path, targets: list[int], most: int | None = None
    ) -> dict[int, Attempt]:
        found = {each: self._attempt(path, Goal(each, True, most)) for each in targets}
        return {each: leaf for each, leaf in found.items() if leaf}

    def _attempt(self, path: Path, goal: Goal) -> Attempt | None:
        patience = _PATIENCE if goal.by_vote else _PATIENCE_ON_THE_WAY
        return attempt(self._budget, path, goal, patience, self._random, self._charge)

    def _charge(self, work: float) -> bool:
        self._spent += work
        return self._spent < _WORK and not self.deadline.passed
