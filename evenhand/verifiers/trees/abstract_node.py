"""The abstract domain for trees: one node, standing for that node on every allowed table.

Claim: whatever split an allowed table gives the node, a query that may then reach a target class
is on one of its `branches`. A cut is left out only if it costs more than any change can make up,
if split_domain.py rules it out, or if no threshold in its gap sends a query that way.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.verifiers.trees import split_domain, sweeps
from evenhand.verifiers.trees.bins import histogram, within_reach
from evenhand.verifiers.trees.budget import BiasBudget
from evenhand.verifiers.trees.impurity import (
    ADDITIONS,
    FLIPS,
    REMOVALS,
    ROWS,
    TIE,
    cost,
    dearest_row,
    share_ranges,
)
from evenhand.verifiers.trees.paths import NO_SPLIT, PathStep, Rival, SplitGap
from evenhand.verifiers.trees.sweeps import Positions

_FIRST_RIVALS = 4
_CLEARLY = 1e-3
_SHORTEST_RUN = 8


class AbstractNode:
    """The given rows that reach a point of the tree, and the splits that may be chosen there."""

    def __init__(self, budget: BiasBudget, order: Positions, level: int) -> None:
        self.budget, self.order, problem = budget, order, budget.problem
        self.tally = self._tally(order[0])
        counts, rules = self.tally[:, ROWS].copy(), (budget.rival_side, budget.rival_gap)
        table = order, np.arange(len(order)), problem.values, problem.labels
        self._costs, self._positions, sides, self._floors = sweeps.best_cuts(
            *table, *sweeps.no_additions(order), counts, problem.entropy, *rules
        )
        best = np.argsort(self._costs, kind="stable")[:_FIRST_RIVALS]
        best = best[np.isfinite(self._costs[best])]
        prices = [budget.rival_prices(each, budget.totals.sum() / 2 + 1e-3) for each in sides[best]]
        self.rivals = [
            Rival(level, SplitGap.at(budget, order, feature, self._positions[feature]), price)
            for feature, price in zip(best.tolist(), prices, strict=True)
        ]

    @property
    def votes(self) -> Flags:
        """The classes that the node may predict as a leaf."""
        return self._favored(self.tally, True)

    @property
    def may_stop(self) -> bool:
        """False if some split always has a gain, so that a node which is large enough is split."""
        return bool(self._least_saving <= TIE * self.order.shape[1])

    def stop(self) -> PathStep:
        tallies = np.array([self.tally, 0 * self.tally])
        size = self.order.shape[1]
        return PathStep(
            self.order, self._floors, NO_SPLIT, True, size, tallies, self._ranges(tallies), 1
        )

    def branches(
        self,
        queries: Integers,
        is_open: Flags,
        targets: Flags,
        is_last: bool,
        is_impossible: Callable[[PathStep], bool] | None = None,
    ) -> Iterator[tuple[PathStep, Integers, Flags]]:
        """Each way on, the likeliest first, with its open queries and the targets within reach.

        `targets` has, by query and class, whether that class is looked for. Under `root_prices`,
        `is_impossible` may rule out a step that stands for a run of nearby cuts.
        """
        asked = self.budget.problem.queries[:, queries].astype(np.float64)
        lines = self._contenders(asked, targets, is_last)
        for line in self._screened(lines, is_impossible) if is_impossible else lines:
            feature, position, left = int(line[0]), int(line[1]), not line[2]
            gap, values = SplitGap.at(self.budget, self.order, feature, position), asked[feature]
            middle, reach = gap.low / 2 + gap.high / 2, self._reach(gap, position, left)
            usual = (values <= middle) == left
            taken = is_open[queries] & ((values <= reach) == left)
            if not taken.any():
                continue
            step = self._step(line)
            reached = targets.any(axis=0) & self._favored(step.tallies[0], is_last)
            if (taken & usual).any():
                yield step, queries[taken & usual], reached
            if (moved := taken & ~usual & is_open[queries]).any():
                farthest = queries[moved][np.argmax(values[moved] * (1 if left else -1))]
                movers = self._movers(step, float(np.abs(values[moved] - middle).min()))
                yield replace(step, farthest=int(farthest), movers=movers), queries[moved], reached

    def at_risk(self, step: PathStep, queries: Integers, predicted: Integers) -> Integers:
        """The queries whose vote may turn after a step and at most one more."""
        problem, rows = self.budget.problem, self.order[step.gap.feature]
        at = step.size if step.left else len(rows) - step.size
        taken, other = (rows[:at], rows[at:]) if step.left else (rows[at:], rows[:at])
        if len(other) < len(taken):
            counts = self._histogram - self._count(other)
        else:
            counts = self._count(taken)
        asked = problem.queries, queries, predicted[queries]
        return queries[within_reach(problem.bins, counts, self.budget.totals, *asked)]

    def _step(self, line: Floats) -> PathStep:
        feature, position, left = int(line[0]), int(line[1]), not line[2]
        gap, turn = SplitGap.at(self.budget, self.order, feature, position), 1 if left else -1
        rows = position if left else self.order.shape[1] - position
        tallies, sign = line[5:].reshape(2, -1, 3)[::turn], turn * int(line[4])
        ranges, anchor = self._ranges(tallies), self._anchor(gap, position, left)
        return PathStep(self.order, self._floors, gap, left, rows, tallies, ranges, sign, anchor)

    def _screened(
        self, lines: Floats, is_impossible: Callable[[PathStep], bool]
    ) -> Iterator[Floats]:
        """The lines, but for those in a run on one side of a feature that is ruled out whole."""
        ranked = np.lexsort((lines[:, 1], lines[:, 2], lines[:, 0]))
        lines = lines[ranked]
        keys = 2 * lines[:, 0] + lines[:, 2]
        starts, stops = (np.searchsorted(keys, keys, end).tolist() for end in ("left", "right"))

        @cache
        def is_ruled_out(start: int, stop: int) -> bool:
            run, middle = lines[start:stop], lines[(start + stop) // 2]
            step, spread = self._step(middle), int(abs(run[:, 1] - middle[1]).max())
            sign = step.sign if (run[:, 4] == middle[4]).all() else 0
            return is_impossible(replace(step, sign=sign, spread=spread))

        for at in np.argsort(ranked).tolist():
            start, stop = starts[at], stops[at]
            while stop - start >= _SHORTEST_RUN and not is_ruled_out(start, stop):
                half = (start + stop) // 2
                start, stop = (start, half) if at < half else (half, stop)
            if stop - start < _SHORTEST_RUN:
                yield lines[at]

    @cached_property
    def _histogram(self) -> Floats:
        return self._count(self.order[0])

    def _count(self, rows: Positions) -> Floats:
        problem = self.budget.problem
        return histogram(problem.bins, rows, problem.labels, self.budget.classes)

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

    def _contenders(self, asked: Floats, targets: Flags, is_last: bool) -> Floats:
        budget, problem, rows = self.budget, self.budget.problem, self.order[0]
        gaps = [rival.gap for rival in self.rivals] or [NO_SPLIT]
        goes_right = np.array([problem.values[gap.feature] > gap.low for gap in gaps])
        lefts = [self._tally(rows[~flags[rows]]) for flags in goes_right]
        tallies = np.array([[left, self.tally - left] for left in lefts])
        # With no rival, a price above any cost lets every cut through.
        unbeatable = np.full((2, budget.classes), float(budget.classes + len(rows)))
        prices = np.array([rival.prices for rival in self.rivals] or [unbeatable])
        most_rows = len(rows) + budget.totals[ADDITIONS]
        changes = budget.totals.sum() + budget.totals[FLIPS]  # A flip moves both costs.
        swing = dearest_row(most_rows, problem.entropy) * changes + TIE * most_rows
        most_cost = self._costs.min() + swing
        hopeful = np.flatnonzero(self._floors <= most_cost)
        spans = np.empty((len(asked), 2, budget.classes))
        mirrored = np.stack([asked, -asked], axis=1)  # The right side is a mirrored left one.
        for label, sought in enumerate(targets.T):
            spans[..., label] = mirrored.min(axis=2, where=sought, initial=math.inf)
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
                self._least_saving,
                budget.totals,
                budget.addable,
                problem.entropy,
                budget.by_roots,
                budget.least_leaf,
                is_last,
                spans[feature],
            )
            for feature in hopeful
        ]
        features = np.repeat(hopeful, [len(lines) for lines in found])
        lines = np.column_stack([features, np.concatenate(found)])
        return np.asarray(lines[np.argsort(lines[:, 3], kind="stable")])

    @cached_property
    def _least_saving(self) -> float:
        totals, size = self.budget.totals, self.order.shape[1]
        if self.budget.problem.entropy or totals[REMOVALS] or totals[ADDITIONS]:
            return 0.0
        whole, savings = cost(self.tally[:, ROWS].copy(), False) - TIE * size, [0.0]
        for rival in self.rivals:
            left, saving = (
                self._positions[rival.gap.feature],
                whole - self._costs[rival.gap.feature],
            )
            savings.append(split_domain.saving_after(saving, left, size - left, -totals[FLIPS]))
        return max(savings)

    def _favored(self, tally: Floats, by_vote: bool) -> Flags:
        counts = tally[:, ROWS].copy()
        return np.asarray(counts >= split_domain.least_count(counts, self.budget.totals, by_vote))

    def _tally(self, rows: Positions) -> Floats:
        budget = self.budget
        return sweeps.tally(rows, budget.problem.labels, budget.traits, budget.classes)

    def _ranges(self, tallies: Floats) -> Floats:
        ranges = np.empty((2, self.budget.classes, 2))
        for side in range(2):
            share_ranges(tallies[side], self.budget.totals, self.budget.addable, ranges[side])
        return ranges
