"""Routes from the root that a query may take in a tree learned from a changed table.

Whatever rows are added or removed, a threshold lies in one gap between the values of the node's
given rows, or beyond them. That gap fixes where each given row goes, so the gaps are all the
splits there are. Only added rows, and queries, can lie inside one.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.verifiers.trees import sweeps
from evenhand.verifiers.trees.budget import BiasBudget
from evenhand.verifiers.trees.sweeps import Positions, Values


@dataclass(frozen=True)
class SplitGap:
    """A split on `feature` whose threshold is at least `low` and below `high`."""

    feature: int
    low: float
    high: float

    @classmethod
    def at(cls, budget: BiasBudget, order: Positions, feature: int, position: int) -> "SplitGap":
        column, rows = budget.problem.values[feature], order[feature]
        low = float(column[rows[position - 1]]) if position else -math.inf
        return cls(
            feature, low, float(column[rows[position]]) if position < len(rows) else math.inf
        )

    def side_of(self, box: Values, left: bool) -> Values | None:
        """The part of a box that may go to one side."""
        least, most = box[:, self.feature]
        if least >= self.high if left else most <= self.low:
            return None
        part = box.copy()
        if left and most >= self.high:
            part[1, self.feature] = np.nextafter(np.float32(self.high), least)
        elif not left and least <= self.low:
            part[0, self.feature] = np.nextafter(np.float32(self.low), most)
        return part


NO_SPLIT = SplitGap(0, math.inf, math.inf)
"""Everything goes left. A node becomes a leaf when this does as well as every legal split."""


@dataclass(frozen=True, eq=False)
class Rival:
    """A split that is legal after any change, so the chosen one must cost no more."""

    level: int
    gap: SplitGap
    prices: Floats
    """For the left side and for the right, from `BiasBudget.rival_prices`."""


@dataclass(frozen=True, eq=False)
class PathStep:
    order: Positions
    """The given rows of the node that is split."""
    floors: Floats
    """For each feature, the least cost of a cut through those rows."""
    gap: SplitGap
    left: bool
    size: int
    """The given rows on the side taken."""
    tallies: Floats
    """Of the side taken, and of the other."""
    ranges: Floats
    """The possible class shares on those sides."""
    sign: int
    """For `root_prices` on those sides: the sign that the step needs to win, or 0 for either."""
    anchor: float | None = None
    """If set, the side taken needs an added row, or a given one from the gap up to this value."""
    farthest: int | None = None
    """Set if the queries lie past the gap's middle: the one that needs the threshold moved most."""
    movers: Flags | None = None
    """With `farthest`: the classes whose added rows can move it."""
    spread: int = 0
    """Under `root_prices`, a last step also stands for the cuts up to this many rows away."""


@dataclass(frozen=True, eq=False)
class Path:
    """Steps, the rivals that they must beat, and the cells of rows that these treat alike."""

    steps: tuple[PathStep, ...]
    rivals: tuple[Rival, ...]
    cells: Positions
    sizes: Integers
    examples: Integers

    @classmethod
    def start(cls, budget: BiasBudget) -> "Path":
        problem, edits = budget.problem, budget.edits
        cells = edits.profiles, len(edits.allowed), problem.order[0], problem.values[0], math.inf
        return cls((), (), *sweeps.divide(*cells))

    def against(self, budget: BiasBudget, order: Positions, rivals: Iterable[Rival]) -> "Path":
        path = self
        for rival in rivals:
            path = path._divided(budget, order, rival.gap.feature, rival.gap.low)
            path = replace(path, rivals=(*path.rivals, rival))
        return path

    def then(self, budget: BiasBudget, step: PathStep) -> "Path":
        gap = step.gap
        path = self._divided(budget, step.order, gap.feature, gap.low)
        if step.anchor is not None:
            path = path._divided(budget, step.order, gap.feature, step.anchor)
        if step.farthest is not None and budget.removals:
            # The rows at the gap's far end get cells of their own: they may have to go.
            edge = gap.high if step.left else math.nextafter(gap.low, -math.inf)
            path = path._divided(budget, step.order, gap.feature, edge)
        return Path((*self.steps, step), self.rivals, path.cells, path.sizes, path.examples)

    def _divided(
        self, budget: BiasBudget, order: Positions, feature: int, threshold: float
    ) -> "Path":
        column = budget.problem.values[feature]
        cells = sweeps.divide(self.cells, len(self.sizes), order[0], column, threshold)
        return Path(self.steps, self.rivals, *cells)
