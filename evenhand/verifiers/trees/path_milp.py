"""The MILP that every change must satisfy if it makes the tree follow a path.

Its variables count the edits in each cell of given rows, and the added rows by how far along the
path they travel. Each step must cost no more than each of its rivals; with a secant for the step
and a tangent for the rival, that is linear and errs toward allowing a change. The steps and the
final vote draw on one budget. So if the program has no solution, no allowed change has the path.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.verifiers.trees import milp
from evenhand.verifiers.trees.budget import Addition, BiasBudget
from evenhand.verifiers.trees.impurity import ADDITIONS, FLIPS, ROOT_TIE, TIE, root_prices, secant
from evenhand.verifiers.trees.paths import NO_SPLIT, Path
from evenhand.verifiers.trees.sweeps import Values

# A solution that wins with room to spare is likelier to survive the rivals not yet listed.
_ROOM_PER_CHANGE = 0.1
_WORTH_OF_ROOM = 20.0
_QUICK_BRANCHES = 8
_WORK_PER_ENTRY = 15
"""To set a program up, in the solver's units."""
_LONGEST_SOLVE = 20_000_000
"""Branches times matrix entries. The deadline is not looked at during a solve."""


@dataclass(frozen=True)
class Goal:
    """What must hold at the end of the path: `target` wins the vote, or at least has a row."""

    target: int | None
    """None asks for no more than the path."""
    by_vote: bool
    most_rows: int | None = None


@dataclass(frozen=True)
class Limit:
    """One case of a case split: a class's share on one side of a step is above or below a value."""

    level: int
    side: int
    label: int
    share: float
    is_lower: bool


@dataclass(frozen=True, eq=False)
class Arrival:
    """Added rows that follow the first `depth` steps and no more, and so lie in `box`."""

    addition: Addition
    depth: int
    box: Values


@dataclass(frozen=True, eq=False)
class Solution:
    edits: list[tuple[int, int, int]]
    """A cell, an edit, and how many rows get it."""
    arrivals: list[tuple[Arrival, int]]
    counts: Floats
    """The rows after the change, by the number of steps that they follow, and by class."""


class PathMILP:
    def __init__(self, budget: BiasBudget, path: Path, goal: Goal) -> None:
        self.budget, self.path, self.goal, self.work = budget, path, goal, 0
        self.is_solved = False
        problem, edits, steps = budget.problem, budget.edits, path.steps
        self.arrivals = _arrivals(budget, path)
        self.labels = problem.labels[path.examples]
        self.cells, self.edits = np.nonzero(edits.allowed[edits.profiles[path.examples]])

        # A place is a cell or an arrival. Each variable takes a row from a class there, or gives.
        gaps = [step.gap for step in steps] + [rival.gap for rival in path.rivals]
        features = np.array([gap.feature for gap in gaps], dtype=np.int64)
        lows = np.array([gap.low for gap in gaps])[:, None]
        self.values = problem.values[features[:, None], path.examples]
        goes_left = self.values <= lows
        follows = goes_left[: len(steps)] == np.array([step.left for step in steps])[:, None]
        self.depths: Integers = np.logical_and.accumulate(follows).sum(axis=0)
        self.places, self.old, self.new = self.cells, edits.old[self.edits], edits.new[self.edits]
        self.uses, self.upper = edits.uses[self.edits], path.sizes[self.cells].astype(float)
        may_left, may_right = goes_left, ~goes_left
        if self.arrivals:
            boxes = np.array([arrival.box[:, features] for arrival in self.arrivals])
            least, most = boxes.transpose(1, 2, 0)
            highs = np.array([gap.high for gap in gaps])[:, None]
            # A rival's threshold is ours to choose, and a legal one lies near each end of its gap.
            near_low, near_high = lows + budget.rival_gap, highs - budget.rival_gap
            at_top = ((lows < most) & (most < near_high)).any(axis=1, keepdims=True)
            may_left = np.hstack([may_left, np.where(at_top, least < highs, least <= near_low)])
            may_right = np.hstack([may_right, np.where(at_top, most >= near_high, most > lows)])
            self._append_arrivals()

        self.levels = np.array([rival.level for rival in path.rivals], dtype=np.int64)
        self.rival_prices = self._rival_prices(may_left[len(steps) :], may_right[len(steps) :])
        levels = np.arange(len(steps))[:, None]
        self.sides: Flags = np.stack([self.depths > levels, self.depths == levels], axis=1)
        self.opponents = self._opponents()
        self.fixed = self._fixed_constraints()

    def solve(
        self, prices: Floats, limits: tuple[Limit, ...], most_branches: int
    ) -> Solution | None:
        """A change that may have the path if its steps cost at least `prices`, or None."""
        budget = self.budget
        own = np.einsum("lsp,lsc->lpc", self.sides, prices)
        wins = self._linear(self.rival_prices - own[self.levels])
        wins[:, -1] += TIE * (budget.size + budget.totals[ADDITIONS])
        lines = [wins, self.fixed]
        if limits:
            lines.append(self._linear(np.array([self._limit(limit) for limit in limits])))
        system = np.concatenate(lines)
        roomy = len(wins) + len(self.opponents)
        while (amounts := self._solve(system, roomy, most_branches)) is not None:
            # Few cells have several edits competing for their rows, so these limits come late.
            drawn = np.bincount(self.cells, amounts[: len(self.cells)], len(self.path.sizes))
            overdrawn = np.flatnonzero(drawn > self.path.sizes)
            if not len(overdrawn):
                return self._solution(amounts)
            supplies = [-1.0 * (self.places == overdrawn[:, None]), self.path.sizes[overdrawn]]
            system = np.concatenate([system, np.column_stack(supplies)])
        return None

    def secants(self, ranges: Floats) -> Floats:
        prices, rules = (
            np.empty(ranges.shape[:3]),
            (self.budget.totals, self.budget.problem.entropy),
        )
        for level, step in enumerate(self.path.steps):
            for side in range(2):
                secant(ranges[level, side], step.tallies[side], *rules, prices[level, side])
        return prices

    def roots(self, signs: tuple[int, ...]) -> Floats:
        """A step whose sign is still open costs nothing, and so beats every rival."""
        prices = np.zeros((len(signs), 2, 2))
        for step, sign, own in zip(self.path.steps, signs, prices, strict=True):
            if sign:
                rest = step.order.shape[1] - step.size
                root_prices(float(step.size), float(rest), float(sign), own)
                # Moving a cut past a row changes its root by no more than flipping a row does.
                own -= step.spread / np.sqrt(max(step.size * rest, 1))
        return prices - ROOT_TIE

    def _append_arrivals(self) -> None:
        count, additions = len(self.arrivals), [arrival.addition for arrival in self.arrivals]
        self.places = np.append(self.places, len(self.depths) + np.arange(count))
        self.depths = np.append(self.depths, [arrival.depth for arrival in self.arrivals])
        self.old = np.append(self.old, [self.budget.classes] * count)
        self.new = np.append(self.new, [addition.label for addition in additions])
        self.uses = np.vstack([self.uses, *(addition.uses for addition in additions)])
        self.upper = np.append(self.upper, [self.budget.totals[ADDITIONS]] * count)

    def _rival_prices(self, may_left: Flags, may_right: Flags) -> Floats:
        """By rival, place and class. An added row takes whichever side costs the rival more."""
        rivals = self.path.rivals
        prices = np.array([rival.prices for rival in rivals]).reshape(-1, 2, 1, self.budget.classes)
        reaches = self.depths >= self.levels[:, None]
        left, right = (may_left & reaches)[..., None], (may_right & reaches)[..., None]
        return np.asarray(np.maximum(prices[:, 0] * left, prices[:, 1] * right))

    def _linear(self, prices: Floats) -> Floats:
        """Totals of prices by place and class, as slopes for the variables and then a constant."""
        padded = np.zeros((*prices.shape[:2], self.budget.classes + 1))
        padded[..., :-1] = prices
        lines = np.empty((len(prices), len(self.places) + 1))
        lines[:, :-1] = padded[:, self.places, self.new] - padded[:, self.places, self.old]
        lines[:, -1] = prices[:, np.arange(len(self.labels)), self.labels] @ self.path.sizes
        return lines

    def _opponents(self) -> list[int]:
        """The classes that may outvote the target. Leaving one out could only allow more."""
        budget, target = self.budget, self.goal.target
        if target is None or not self.goal.by_vote:
            return []
        rows = self.path.sizes * (self.depths[: len(self.labels)] == len(self.path.steps))
        votes = np.bincount(self.labels, rows, budget.classes)
        close = votes + budget.totals.sum() + budget.totals[FLIPS] >= votes[target]
        return [other for other in np.flatnonzero(close).tolist() if other != target]

    def _fixed_constraints(self) -> Floats:
        """The goal, the least sizes, the budgets, and what it takes to move a threshold."""
        budget, goal, steps = self.budget, self.goal, self.path.steps
        each, everyone = np.eye(budget.classes), np.ones(budget.classes)
        at_end = self.depths == len(steps)
        target = everyone if goal.target is None else each[goal.target]
        # A tied vote goes to the lowest class.
        needs = [(at_end, target - each[c], int(c < target.argmax())) for c in self.opponents]
        needs.append((at_end, target, 1))
        if goal.most_rows is not None:
            needs.append((at_end, -everyone, -goal.most_rows))
        for level, step in enumerate(steps):
            if step.gap is NO_SPLIT:
                continue
            size, in_node = step.order.shape[1], self.depths >= level
            for side, rows in enumerate((step.size, size - step.size)):
                if rows - budget.removals < budget.least_leaf:
                    needs.append((self.sides[level, side], everyone, budget.least_leaf))
            if size - budget.removals < budget.least_split:
                needs.append((in_node, everyone, budget.least_split))
            if level >= len(steps) - 2 and goal.target is not None:  # A pure node is not split.
                needs.append((in_node, everyone - target, 1))
        places, prices, least = map(np.array, zip(*needs, strict=True))
        lines = self._linear(places[:, :, None] * prices[:, None, :])
        lines[:, -1] += sum(step.spread for step in steps) - least
        placed = [line for level in range(len(steps)) for line in self._places_threshold(level)]
        return np.vstack([lines, np.column_stack([-self.uses.T, budget.counts]), *placed])

    def _places_threshold(self, level: int) -> Iterator[Floats]:
        """What it takes for the midpoint to fall in the step's gap, on the queries' far side."""
        step, values, gone = self.path.steps[level], self.values[level], self.budget.classes
        if not self.budget.has_midpoints or (step.anchor is None and step.farthest is None):
            return
        depths, adds = (
            self.depths[: len(values)],
            (self.old == gone) & (self.depths[self.places] > level),
        )

        def removals(cells: Flags) -> tuple[Flags, int]:
            chosen = np.isin(self.places, np.flatnonzero(cells)) & (self.new == gone)
            return chosen, int(self.path.sizes[cells].sum())

        if step.anchor is not None:  # A row is added, or one near the gap stays.
            removed, rows = removals(
                (depths > level) & ((values > np.float64(step.anchor)) == step.left)
            )
            yield np.append(1.0 * adds - removed, rows - 1)
        if step.movers is not None:  # A row is added, or all at the gap's other end go.
            adds &= np.append(step.movers, False)[self.new]
            edge = step.gap.high if step.left else step.gap.low
            removed, rows = removals((depths == level) & (values == edge))
            yield np.append(max(rows, 1) * adds + 1.0 * removed, -max(rows, 1))

    def _limit(self, limit: Limit) -> Floats:
        excess = (np.arange(self.budget.classes) == limit.label) - limit.share
        prices = (excess if limit.is_lower else -excess) + TIE
        return np.outer(self.sides[limit.level, limit.side], prices)

    def _solve(self, system: Floats, roomy: int, most_branches: int) -> Floats | None:
        """The last variable is the room by which the first `roomy` constraints hold."""
        matrix, constants = system.copy(), system[:, -1].copy()
        matrix[:, -1] = 0
        matrix[:roomy, -1] = -np.abs(matrix[:roomy]).max(axis=1)
        room = 1 + _ROOM_PER_CHANGE * min(self.budget.counts.sum(), self.budget.size)
        costs = 1 + np.arange(matrix.shape[1]) * 0.618 % 0.01  # Unequal, against cycling.
        costs[-1] = -_WORTH_OF_ROOM
        upper = np.append(self.upper, room)
        branches = min(most_branches, _QUICK_BRANCHES)
        status, point, work = milp.solve(matrix, constants, upper, costs, 0, branches)
        if status == milp.UNDECIDED and branches < most_branches:
            # Cells are too alike for branching on one to settle much, so branch on their sums.
            named = np.zeros(self.budget.classes + 1, np.int64)  # Other classes count as one.
            named[[self.goal.target or 0, -1]] = 1, 2
            kinds = 9 * self.depths[self.places] + 3 * named[self.old] + named[self.new]
            groups = np.unique(kinds, return_inverse=True)[1]
            branches = min(most_branches, _LONGEST_SOLVE // matrix.size + 1)
            status, point, more = milp.solve_by_sums(
                matrix, constants, upper, costs, groups, branches
            )
            work += more
        self.work += work + _WORK_PER_ENTRY * matrix.size
        self.is_solved = status == milp.SOLVED
        return None if status == milp.INFEASIBLE else np.floor(point[:-1] + 1e-5)

    def _solution(self, amounts: Floats) -> Solution:
        counts = np.zeros((len(self.path.steps) + 1, self.budget.classes + 1))
        np.add.at(counts, (self.depths[: len(self.labels)], self.labels), self.path.sizes)
        edits, arrivals = [], []
        for variable in np.flatnonzero(amounts > 0).tolist():
            amount, depth = int(amounts[variable]), self.depths[self.places[variable]]
            counts[depth, self.old[variable]] -= amount
            counts[depth, self.new[variable]] += amount
            if variable < len(self.cells):
                edits.append((self.cells[variable], self.edits[variable], amount))
            else:
                arrivals.append((self.arrivals[variable - len(self.cells)], amount))
        return Solution(edits, arrivals, counts[:, :-1].copy())


def _arrivals(budget: BiasBudget, path: Path) -> list[Arrival]:
    found = []
    for addition in budget.additions:
        box: Values | None = addition.box
        for depth, step in enumerate(path.steps):
            if box is None:
                break
            if (leaving := step.gap.side_of(box, not step.left)) is not None:
                found.append(Arrival(addition, depth, leaving))
            box = step.gap.side_of(box, step.left)
        if box is not None:
            found.append(Arrival(addition, len(path.steps), box))
    return found
