"""The abstract domain for trees: one node, standing for that node on every allowed table.

Claim: whatever split an allowed table gives the node, a query that may then reach the target class
is on one of its `branches`. A cut is left out only if it costs more than any change can make up,
if split_domain.py rules it out, or if no threshold in its gap sends a query that way.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.verifiers.trees import split_domain, sweeps
from evenhand.verifiers.trees.budget import BiasBudget
from evenhand.verifiers.trees.impurity import (
    ADDITIONS,
    FLIPS,
    ROWS,
    TIE,
    dearest_row,
    share_ranges,
    tangent,
)
from evenhand.verifiers.trees.paths import NO_SPLIT, PathStep, Rival, SplitGap
from evenhand.verifiers.trees.sweeps import Positions

_FIRST_RIVALS = 4
_CLEARLY = 1e-3


class AbstractNode:
    """The given rows that reach a point of the tree, and the splits that may be chosen there."""

    def __init__(self, budget: BiasBudget, order: Positions, level: int) -> None:
        self.budget, self.order, problem = budget, order, budget.problem
        self.tally = self._tally(order[0])
        nobody = np.empty((len(order), 0), np.float32), np.empty((len(order), 0), np.int64)
        counts, rules = self.tally[:, ROWS].copy(), (budget.rival_side, budget.rival_gap)
        table = order, np.arange(len(order)), problem.values, problem.labels
        self._costs, self._positions, sides, self._floors = sweeps.best_cuts(
            *table, *nobody, counts, problem.entropy, *rules
        )
        best = np.argsort(self._costs, kind="stable")[:_FIRST_RIVALS]
        best = best[np.isfinite(self._costs[best])]
        prices = tangent(sides[best], problem.entropy, budget.totals.sum() / 2 + 1e-3)
        self.rivals = [
            Rival(level, SplitGap.at(budget, order, feature, self._positions[feature]), price)
            for feature, price in zip(best.tolist(), prices, strict=True)
        ]

    def may_stop(self, target: int) -> bool:
        return split_domain.may_favor(self.tally, self.budget.totals, target, True)

    def stop(self) -> PathStep:
        tallies = np.array([self.tally, 0 * self.tally])
        size = self.order.shape[1]
        return PathStep(self.order, self._floors, NO_SPLIT, True, size, self._ranges(tallies))

    def branches(
        self, queries: Integers, is_open: Flags, target: int, is_last: bool
    ) -> Iterator[tuple[PathStep, Integers]]:
        """Each way on that may lead to `target`, the likeliest first, with its open queries."""
        budget, size = self.budget, self.order.shape[1]
        asked = budget.problem.queries[:, queries].astype(np.float64)
        for line in self._contenders(asked, target, is_last):
            feature, position, left = int(line[0]), int(line[1]), not line[2]
            gap, values = SplitGap.at(budget, self.order, feature, position), asked[feature]
            middle, reach = gap.low / 2 + gap.high / 2, self._reach(gap, position, left)
            usual = (values <= middle) == left
            taken = is_open[queries] & ((values <= reach) == left)
            if not taken.any():
                continue
            tallies = line[4:].reshape(2, -1, 3)[:: 1 if left else -1]
            rows, anchor = position if left else size - position, self._anchor(gap, position, left)
            step = PathStep(
                self.order, self._floors, gap, left, rows, self._ranges(tallies), anchor
            )
            if (taken & usual).any():
                yield step, queries[taken & usual]
            if (moved := taken & ~usual & is_open[queries]).any():
                farthest = queries[moved][np.argmax(values[moved] * (1 if left else -1))]
                movers = self._movers(step, float(np.abs(values[moved] - middle).min()))
                yield replace(step, farthest=int(farthest), movers=movers), queries[moved]

    def _movers(self, step: PathStep, distance: float) -> Flags:
        """The classes whose added rows can push a threshold at least `distance` off the middle.

        Such rows lie in the gap, so a legal split hands them to the other side. That split is
        cheaper if each row's class has a larger share there, since the cost is concave.
        """
        budget, (taken, other) = self.budget, step.ranges
        applies = budget.problem.entropy or budget.classes == 2
        applies &= distance > budget.rival_gap and step.size >= budget.rival_side
        return np.asarray((other[:, 0] <= taken[:, 1] + _CLEARLY) | (not applies))

    def _reach(self, gap: SplitGap, position: int, left: bool) -> float:
        """The threshold that sends the most queries to one side."""
        budget = self.budget
        end = math.nextafter(gap.high, -math.inf) if left else gap.low
        if not budget.has_midpoints:
            return end
        far = self._survivor(gap.feature, position, not left)
        least, most = budget.added_extent[:, gap.feature].tolist()
        if left:
            return min(max(gap.low, most) / 2 + far / 2, end)
        return max(min(gap.high, least) / 2 + far / 2, end)

    def _anchor(self, gap: SplitGap, position: int, left: bool) -> float | None:
        """The midpoint stays in the gap only if the side taken keeps a row this near to it."""
        budget = self.budget
        if not (budget.removals and budget.has_midpoints and 0 < position < self.order.shape[1]):
            return None
        edge = gap.low if left else gap.high
        bound = 2 * edge - self._survivor(gap.feature, position, not left)
        bound += (bound - edge) * 1e-9 + math.copysign(edge * 1e-9, bound - edge)
        near = self._survivor(gap.feature, position, left)
        return bound if (near < bound if left else near > bound) else None

    def _survivor(self, feature: int, position: int, left: bool) -> float:
        """How far from a cut the nearest row on one side can be, once rows are removed."""
        budget, rows = self.budget, self.order[feature]
        at = position - 1 - budget.removals if left else position + budget.removals
        if budget.additions and not 0 <= at < len(rows):
            return -math.inf if left else math.inf
        return float(budget.problem.values[feature, rows[min(max(at, 0), len(rows) - 1)]])

    def _contenders(self, asked: Floats, target: int, is_last: bool) -> Floats:
        budget, problem, rows = self.budget, self.budget.problem, self.order[0]
        gaps = [rival.gap for rival in self.rivals] or [NO_SPLIT]
        goes_right = np.array([problem.values[gap.feature] > gap.low for gap in gaps])
        lefts = [self._tally(rows[~flags[rows]]) for flags in goes_right]
        tallies = np.array([[left, self.tally - left] for left in lefts])
        # With no rival, a price above any cost lets every cut through.
        unbeatable = np.full((2, budget.classes), float(budget.classes))
        prices = np.array([rival.prices for rival in self.rivals] or [unbeatable])
        most_rows = len(rows) + budget.totals[ADDITIONS]
        changes = budget.totals.sum() + budget.totals[FLIPS]  # A flip moves both costs.
        swing = dearest_row(most_rows, problem.entropy) * changes + TIE * most_rows
        most_cost = self._costs.min() + swing
        hopeful = np.flatnonzero(self._floors <= most_cost)
        spans = np.column_stack([asked.min(axis=1), asked.max(axis=1)])
        rival_features = np.array([gap.feature for gap in gaps])
        rival_positions = self._positions[rival_features] if self.rivals else -1
        found = [
            split_domain.contenders(
                self.order[feature],
                problem.values[feature],
                problem.labels,
                budget.traits,
                goes_right,
                tallies,
                prices,
                np.where(rival_features == feature, rival_positions, -1),
                most_cost,
                budget.totals,
                budget.addable,
                problem.entropy,
                budget.least_leaf,
                target,
                is_last,
                spans[feature],
            )
            for feature in hopeful
        ]
        features = np.repeat(hopeful, [len(lines) for lines in found])
        lines = np.column_stack([features, np.concatenate(found)])
        return np.asarray(lines[np.argsort(lines[:, 3], kind="stable")])

    def _tally(self, rows: Positions) -> Floats:
        budget = self.budget
        return sweeps.tally(rows, budget.problem.labels, budget.traits, budget.classes)

    def _ranges(self, tallies: Floats) -> Floats:
        ranges = np.empty((2, self.budget.classes, 2))
        for side in range(2):
            share_ranges(tallies[side], self.budget.totals, self.budget.addable, ranges[side])
        return ranges
