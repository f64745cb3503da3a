"""Abstract interpretation of tree learning: one walk over every tree that the bias allows, shared
by many queries (test rows).

A changed table that alters a query's prediction sends it down some path to a leaf that votes for
another class. The walk follows every path that is not proved impossible.
A query is certified only if the walk ends without it having met such a leaf or run out of work.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import islice

import numpy as np

from evenhand.ir.certification import Outcome, UnknownReason, Witness
from evenhand.ir.schema import Flags, Integers
from evenhand.verifiers.common.replay import confirms
from evenhand.verifiers.trees.abstract_node import AbstractNode
from evenhand.verifiers.trees.budget import BiasBudget
from evenhand.verifiers.trees.cegar import WORK_PER_VALUE, Attempt, Status, attempt, is_impossible
from evenhand.verifiers.trees.changes import change_nearby
from evenhand.verifiers.trees.impurity import FLIPS
from evenhand.verifiers.trees.local_search import PathLocalSearch, suits_local_search
from evenhand.verifiers.trees.path_milp import Goal
from evenhand.verifiers.trees.paths import Path, PathStep
from evenhand.verifiers.trees.sweeps import Positions, narrow

DEEPEST = 100
_WORK_PER_NODE = 600
_WORK_PER_STEP = 150
_SWEEPS_PER_NODE = 2
_VALUES_PER_FLIP = 200
_WORK_PER_REPLAY = 5000
_PATIENCE_ON_THE_WAY = 6
_LEAST_PATIENCE = 32
_MISSES_IN_A_ROW = 4
_FIRST_PATHS = 4
_SHARE_FOR_LOCAL_SEARCH = 0.25
_PRICE_OF_SUCCESS = 0.1
"""The part of its work that is charged for a replay which refutes a row."""


@dataclass(frozen=True)
class Effort:
    allowance: float
    """The work that one query may cause. Queries on the same path split its cost."""
    patience: int
    """Solutions to try for one path before moving on."""
    refute: bool
    guesses: int
    """Changes to try around each query, apart from the walk."""


def search(
    budget: BiasBudget, queries: Integers, predicted: Integers, effort: Effort
) -> list[Outcome]:
    """The outcomes for some test rows. `predicted` has the classes of all of them."""
    walk = _AbstractInterpreter(budget, queries, predicted, effort)
    try:
        # Each guess costs a retraining, so once they keep missing, the walk goes first.
        guesses = iter(
            np.tile(queries, 0 if walk.is_local_search_enough else effort.guesses)[:, None]
        )
        walk.guess(guesses, _MISSES_IN_A_ROW)
        walk.visit(Path.start(budget), budget.problem.order, queries)
        walk.reopen_unknown()
        if walk.searches_locally and UnknownReason.WORK in walk.outcomes.values():
            walk.search_locally()
        walk.guess(guesses, math.inf)
    except MemoryError:
        walk.close(queries, UnknownReason.MEMORY)
    return [walk.outcomes.get(query) for query in queries.tolist()]


class _AbstractInterpreter:
    def __init__(
        self, budget: BiasBudget, queries: Integers, predicted: Integers, effort: Effort
    ) -> None:
        self.budget, self.problem, self.effort = budget, budget.problem, effort
        self.predicted = predicted
        self.searches_locally = effort.refute and suits_local_search(budget)
        self.is_local_search_enough = (
            self.searches_locally and budget.totals[FLIPS] == budget.totals.sum()
        )
        """Whether it can use the whole bias, and so does better than blind tries."""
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
                prediction = int(self.predicted[query[0]])
                self._replay(change_nearby(self.budget, query[0], prediction, self.random))
                self._charge(query, self._replay_work)
                misses = misses + 1 if self.is_open[query] else 0
        self.spent[:] = 0

    def search_locally(self) -> None:
        """Try more and more paths for each open query, on work that they all share."""
        local, paths = PathLocalSearch(self.budget, self.random), _FIRST_PATHS
        most_work = _SHARE_FOR_LOCAL_SEARCH * self.effort.allowance * self.is_open.sum()
        while paths <= 2 * self.effort.patience:
            for query in np.flatnonzero(self.is_open).tolist():
                tries = local.witnesses(query, int(self.predicted[query]))
                for witness in islice(tries, paths if self.is_open[query] else 0):
                    if witness:
                        self._replay(witness)
                        price = 1 if self.is_open[query] else _PRICE_OF_SUCCESS
                        local.work += price * self._replay_work
                    if local.work > most_work or self.problem.task.deadline.passed:
                        return
                    if not self.is_open[query]:
                        break
            paths *= 2

    def reopen_unknown(self) -> None:
        """After the walk, leave open just the queries that a witness could still decide."""
        self.is_open[:] = False
        for query, outcome in self.outcomes.items():
            self.is_open[query] = outcome in (UnknownReason.WORK, UnknownReason.UNCONFIRMED)

    def visit(self, path: Path, order: Positions, queries: Integers) -> None:
        budget, level, size = self.budget, len(path.steps), order.shape[1]
        targets = self._targets(queries)
        if not size:  # Added rows alone can form any subtree.
            self._try_leaves(path, targets, queries)
            self._try_leaves(path, targets, queries, by_vote=False)
            return
        if level >= DEEPEST:
            self.close(queries, UnknownReason.WORK)
        work = _WORK_PER_NODE + _SWEEPS_PER_NODE * order.size * WORK_PER_VALUE
        if not targets.any() or not self._charge(queries, work):
            return
        node = AbstractNode(budget, order, level)
        votes = targets & node.votes
        if budget.surely_split > max(size - budget.removals, 2):
            self._try_leaves(path, votes, queries, most_rows=budget.surely_split - 1)
        path = path.against(budget, order, node.rivals)
        if votes.any() and node.may_stop:
            self._try_leaves(path.then(budget, node.stop()), votes, queries)

        queries = queries[self.is_open[queries]]
        if not len(queries):
            return
        is_last = level + 1 == self.problem.tree.max_depth
        others = self.predicted[queries, None] != np.arange(budget.classes)
        screen = partial(self._is_impossible, path, queries) if budget.by_roots else None
        followed: dict[bytes, Integers] = {}
        for step, taking, reached in node.branches(queries, self.is_open, others, is_last, screen):
            if level + 2 == self.problem.tree.max_depth:
                rows = min(step.size, size - step.size) + len(taking)
                counts = len(order) * rows / 4 + 2 * len(self.problem.bins.lows) * budget.classes
                self._charge(taking, _WORK_PER_STEP + counts * WORK_PER_VALUE)
                taking = node.at_risk(step, taking[self.is_open[taking]], self.predicted)
            if len(taking) and not (is_last or budget.removals or budget.additions):
                taking = self._new_to(step, taking, followed)
            wanted = np.flatnonzero(reached & self._targets(taking)).tolist()
            if not wanted:
                continue
            longer, target = path.then(budget, step), wanted[0] if len(wanted) == 1 else None
            if target is not None:
                taking = taking[self.predicted[taking] != target]
            if is_last:
                self._try_leaves(longer, reached, taking)
            elif way := self._follow(longer, target, taking):
                column = self.problem.values[step.gap.feature]
                rows = narrow(order, column, step.gap.low, step.left, step.size)
                self.visit(way, rows, taking[self.is_open[taking]])
            if not self.is_open[queries].any():
                return

    def close(self, queries: Integers, outcome: Outcome) -> None:
        self.outcomes.update(dict.fromkeys(queries[self.is_open[queries]].tolist(), outcome))
        self.is_open[queries] = False

    def _targets(self, queries: Integers) -> Flags:
        """The classes that would overturn some of these queries."""
        counts = np.bincount(self.predicted[queries], minlength=self.budget.classes)
        return np.asarray(counts < len(queries))

    def _new_to(
        self, step: PathStep, queries: Integers, followed: dict[bytes, Integers]
    ) -> Integers:
        """The queries that have not followed these same rows by a cut on another feature."""
        goes_left = self.problem.values[step.gap.feature, step.order[0]] <= step.gap.low
        rows = sha256(np.packbits(goes_left == step.left).tobytes()).digest()
        earlier = followed.setdefault(rows, queries)
        return queries if earlier is queries else np.setdiff1d(queries, earlier)

    def _is_impossible(self, path: Path, queries: Integers, step: PathStep) -> bool:
        """Whether it is proved that the step brings none of the open queries another class."""
        if not self.is_open[queries].any():
            return True
        longer, goals = path.then(self.budget, step), [Goal(None, by_vote=False)]
        if len(longer.steps) == self.problem.tree.max_depth:
            targets = self._targets(queries[self.is_open[queries]])
            goals = [Goal(target, by_vote=True) for target in np.flatnonzero(targets).tolist()]
        charge = partial(self._charge, queries)
        return all(is_impossible(self.budget, longer, goal, charge) for goal in goals)

    def _follow(self, path: Path, target: int | None, queries: Integers) -> Path | None:
        """The path with the rivals found for it, or None if it is proved impossible."""
        step, flips = path.steps[-1], len(path.sizes) * (self.budget.classes - 2)
        is_before_last = len(path.steps) + 1 == self.problem.tree.max_depth
        if is_before_last and flips * _VALUES_PER_FLIP > step.size * len(step.order):
            return path  # With many classes, the program costs more than the node it may spare.
        way = self._attempt(path, Goal(target, by_vote=False), queries)
        return way.path if way else None

    def _attempt(self, path: Path, goal: Goal, queries: Integers) -> Attempt | None:
        patience = self.effort.patience if goal.by_vote else _PATIENCE_ON_THE_WAY
        # A case split narrows one class's share, so with many classes it seldom settles a path.
        patience = min(patience, max(2 * patience // self.budget.classes, _LEAST_PATIENCE))
        charge = partial(self._charge, queries)
        return attempt(self.budget, path, goal, patience, self.random, charge)

    def _try_leaves(
        self,
        path: Path,
        targets: Flags,
        queries: Integers,
        by_vote: bool = True,
        most_rows: int | None = None,
    ) -> None:
        for target in np.flatnonzero(targets).tolist():
            others = queries[self.predicted[queries] != target]
            self._try_leaf(path, Goal(target, by_vote, most_rows), others)

    def _try_leaf(self, path: Path, goal: Goal, queries: Integers) -> None:
        if not self.is_open[queries].any() or not (found := self._attempt(path, goal, queries)):
            return
        is_finished = found.status is not Status.UNFINISHED
        if self.effort.refute and (is_finished or not self.is_local_search_enough):
            self._replay(found.change.witness(self.problem))
            self._charge(queries, self._replay_work)
        elif is_finished:
            self.close(queries, UnknownReason.NOT_SOUGHT)
        # These cannot be certified now, but another path may still give them a witness.
        reason = UnknownReason.UNCONFIRMED if is_finished else UnknownReason.WORK
        for query in queries[self.is_open[queries]].tolist():
            if self.outcomes.get(query) is not UnknownReason.WORK:
                self.outcomes[query] = reason

    def _replay(self, witness: Witness) -> None:
        """One retraining is tried on every open query."""
        if len(rows := np.flatnonzero(self.is_open)):
            predictions = [self.problem.classes[each] for each in self.predicted[rows]]
            refuted = confirms(self.problem.task, witness, rows.tolist(), predictions)
            self.close(rows[refuted], witness)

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
