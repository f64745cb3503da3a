"""Candidate witnesses from flips that send one query down another path. Retraining decides.

A local search over paths: it redraws the lower part of its path, spends the flips on making that
path's splits win and its leaf turn, and keeps the new path if it came about as close.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from evenhand.ir.certification import Witness
from evenhand.ir.schema import Floats, Integers
from evenhand.verifiers.trees.bins import histogram
from evenhand.verifiers.trees.budget import BiasBudget
from evenhand.verifiers.trees.cegar import WORK_PER_VALUE
from evenhand.verifiers.trees.changes import ChangedTable
from evenhand.verifiers.trees.impurity import FLIPS
from evenhand.verifiers.trees.paths import SplitGap
from evenhand.verifiers.trees.routes import Route, descend, force
from evenhand.verifiers.trees.sweeps import best_cuts, narrow, no_additions

_DEEPEST = 8
_MOST_COUNTS, _MOST_FLIPS = 2_000_000, 20_000
"""These keep the work on one path, during which the deadline is not looked at, below a second."""
_NOISE_IN_CHOICE, _NOISE_IN_KEEPING = 0.7, 0.3


def suits_local_search(budget: BiasBudget) -> bool:
    depth = budget.problem.tree.max_depth
    flips = min(budget.totals[FLIPS], budget.size)
    if not (0 < flips <= _MOST_FLIPS and depth and depth <= _DEEPEST and budget.classes > 1):
        return False
    return bool(depth * len(budget.problem.bins.lows) * budget.classes <= _MOST_COUNTS)


class PathLocalSearch:
    def __init__(self, budget: BiasBudget, random: np.random.Generator) -> None:
        problem, bins, depth = budget.problem, budget.problem.bins, budget.problem.tree.max_depth
        self.budget, self.problem, self.random, self.work = budget, problem, random, 0.0
        self._flips = min(budget.totals[FLIPS], budget.size)
        self._rules = problem.entropy, budget.least_leaf
        self._payers = lru_cache(8)(self._payers_of)
        self._root = Route(
            np.arange(budget.size, dtype=np.int32),
            np.full(depth + 1, budget.size),
            np.zeros((depth, 2), np.int64),
            np.zeros((depth + 1, len(bins.lows), budget.classes)),
            np.zeros((depth + 1, budget.classes)),
        )
        self._root.totals[0] = np.bincount(problem.labels)
        self._root.counts[0] = histogram(bins, self._root.rows, problem.labels, budget.classes)
        self._sweep_work = self._root.counts.size * WORK_PER_VALUE * (1 + 2 * problem.entropy)

    def witnesses(self, query: int, prediction: int) -> Iterator[Witness | None]:
        """For each of an endless number of paths, flips that seem to turn the query, or None."""
        random, depth, labels = self.random, len(self._root.cuts), self.problem.labels
        values = self.problem.queries[:, query].astype(float)
        kept, least = self._root, math.inf
        while True:
            # About half of the splits stay the learner's own.
            stakes = self._flips * random.random(depth) * (random.random(depth) < 0.5)
            first = 0 if kept is self._root else int(random.integers(depth))
            stakes[first] = 0 if kept is self._root else self._flips * random.random()
            stakes[-1] = self._flips
            route, witness = kept.copy(), None
            lacking = self._descend(route, first, labels, values, prediction, stakes)
            if lacking <= 2 * self._flips + 2:
                lacking, witness = self._force(route.copy(), values, prediction)
            else:
                lacking += self.budget.size  # A mere guess never displaces a path that was tried.
            if witness:  # Should the search go on, it was no good.
                kept, least = self._root, math.inf
            elif lacking < (least + 0.5) * random.lognormal(0, _NOISE_IN_KEEPING):
                kept, least = route, lacking
            yield witness

    def _descend(
        self,
        route: Route,
        first: int,
        labels: Integers,
        values: Floats,
        prediction: int,
        stakes: Floats,
    ) -> float:
        self.work += 60 + 2 * self._sweep_work + self.problem.values.size * WORK_PER_VALUE / 20
        dislikes = self.random.lognormal(0, _NOISE_IN_CHOICE, (len(stakes), len(values)))
        asked = values, prediction, *self._rules
        return descend(self.problem.bins, route, first, labels, *asked, stakes, dislikes)

    def _force(self, route: Route, values: Floats, prediction: int) -> tuple[float, Witness | None]:
        """About how many flips the route lacks, and the flips if they turn the query anyway."""
        budget, labels = self.budget, self.problem.labels.copy()
        self.work += 100 + 12 * self._sweep_work + 7 * self._flips
        votes = np.where(np.arange(budget.classes) == prediction, -1, route.totals[-1])
        pair, seed = (prediction, int(votes.argmax())), int(self.random.integers(2**31))
        terms = self._payers(pair), np.minimum(budget.counts, budget.size)
        lacking = force(self.problem.bins, route, labels, pair, *terms, *self._rules, seed)
        if lacking <= 2 + self._flips / 3:
            self._descend(route, 0, labels, values, prediction, np.zeros(len(route.cuts)))
            if route.totals[-1].argmax() != prediction != self._vote(labels, values):
                return lacking, ChangedTable(labels, labels, []).witness(self.problem)
        return lacking, None

    def _vote(self, labels: Integers, values: Floats) -> int:
        """The learner's answer without bins, up to ties, at a small part of a retraining's cost."""
        budget, problem, order = self.budget, self.problem, self.problem.order
        for level in range(problem.tree.max_depth + 1):
            counts = np.bincount(labels[order[0]], minlength=budget.classes).astype(float)
            if level == problem.tree.max_depth or order.shape[1] < budget.least_split:
                break
            self.work += 50 + order.size * WORK_PER_VALUE
            table = order, np.arange(len(order)), problem.values, labels, *no_additions(order)
            costs, positions, _, _ = best_cuts(*table, counts, *self._rules, budget.rival_gap)
            if not np.isfinite(costs[feature := int(costs.argmin())]):
                break
            gap = SplitGap.at(budget, order, feature, positions[feature])
            left = bool(values[feature] <= gap.low / 2 + gap.high / 2)
            size = positions[feature] if left else order.shape[1] - positions[feature]
            order = narrow(order, problem.values[feature], gap.low, left, size)
        return int(counts.argmax())

    def _payers_of(self, pair: tuple[int, int]) -> Integers:
        """For each row, a term that may flip it from one of two classes to the other, or -1."""
        edits = self.budget.edits
        payers = np.full(len(edits.allowed), -1)
        for edit in np.flatnonzero(np.isin(edits.old, pair) & np.isin(edits.new, pair)):
            payers[edits.allowed[:, edit]] = edits.uses[edit].argmax()
        return np.asarray(payers[edits.profiles])
