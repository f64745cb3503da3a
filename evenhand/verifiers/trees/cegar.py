"""Whether an allowed change makes the tree follow one path, by CEGAR (counterexample-guided
abstraction refinement).

Each solution of the path's program is tried on actual rows. If another split then wins, it joins
the rivals; if the step only seemed to win because its secant was loose, the range of a class share
is split in two, as is an open sign of `root_prices`. None of this excludes a true solution, so a
path whose cases all fail is impossible.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import product
from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Floats
from evenhand.verifiers.trees.budget import BiasBudget
from evenhand.verifiers.trees.changes import ChangedTable
from evenhand.verifiers.trees.impurity import TIE, class_impurity, cost, dearest_row
from evenhand.verifiers.trees.path_milp import Goal, Limit, PathMILP, Solution
from evenhand.verifiers.trees.paths import Path, Rival, SplitGap
from evenhand.verifiers.trees.sweeps import best_cuts

_MOST_STALLS = 3
_TRIES_PER_SIGN = 0.25
_SIGNS_SPLIT = 3
# Work is counted in units of about a microsecond, but from sizes, so that runs repeat exactly.
_WORK_PER_PROGRAM = 500
_WORK_PER_LEVEL = 300
WORK_PER_VALUE = 0.01


class Status(Enum):
    REACHED = auto()
    """The change has the path under some tie-break, if thresholds fall as needed."""
    STALLED = auto()
    """The program allows the path, and refining it gains nothing."""
    UNFINISHED = auto()


@dataclass(frozen=True, eq=False)
class Attempt:
    status: Status
    path: Path
    """With the rivals found on the way."""
    change: ChangedTable


class _Case(NamedTuple):
    ranges: Floats
    limits: tuple[Limit, ...]
    signs: tuple[int, ...]


def attempt(
    budget: BiasBudget,
    path: Path,
    goal: Goal,
    patience: int,
    random: np.random.Generator,
    charge: Callable[[float], bool],
) -> Attempt | None:
    """None if the path is impossible. `charge` takes the work done and says whether to go on."""
    widest = np.array([step.ranges for step in path.steps]).reshape(-1, 2, budget.classes, 2)
    cases = [_Case(widest, (), tuple(step.sign for step in path.steps))]
    program, tries, stalls = PathMILP(budget, path, goal), 0.0, 0
    # On the way, exact prices leave little to learn about the steps before the last.
    first = len(path.steps) - 1 if budget.by_roots and not goal.by_vote else 0
    while cases:
        ranges, limits, signs = case = cases.pop()
        prices = program.roots(signs) if budget.by_roots else program.secants(ranges)
        solution = program.solve(prices, limits, 4 * patience)
        go_on = charge(_work(program))
        if solution is None:
            continue
        if budget.by_roots and 0 in signs and tries < patience and go_on:
            at, tries = signs.index(0), tries + _TRIES_PER_SIGN
            cases += [case._replace(signs=(*signs[:at], s, *signs[at + 1 :])) for s in (-1, 1)]
            continue
        change, tries = ChangedTable.of(budget, path, solution, random), tries + 1
        swept = sum(step.order.size for step in path.steps[first:]) / 3  # Few features can compete.
        charge(_WORK_PER_LEVEL * len(path.steps[first:]) + swept * WORK_PER_VALUE)
        losses = _losses(budget, path, solution, change, first)
        if not losses and _meets(goal, solution.counts[-1]):
            return Attempt(Status.REACHED, path, change)
        if tries >= patience or not go_on:
            return Attempt(Status.UNFINISHED, path, change)

        known = len(path.rivals)
        for rival, _ in losses:
            if not any(_same(rival, other) for other in path.rivals):
                path = path.against(budget, path.steps[rival.level].order, [rival])
        halves = [] if budget.by_roots else _halves(program, solution, ranges, losses)
        cases += [_Case(_narrowed(ranges, h), (*limits, h), signs) for h in halves] or [case]
        if len(path.rivals) > known:
            program = PathMILP(budget, path, goal)
        elif not halves and (stalls := stalls + 1) >= _MOST_STALLS:
            return Attempt(Status.STALLED if program.is_solved else Status.UNFINISHED, path, change)
    return None


def is_impossible(
    budget: BiasBudget, path: Path, goal: Goal, charge: Callable[[float], bool]
) -> bool:
    """A quick test for `root_prices`, with no new rivals, and cases for only the last signs."""
    program, first = PathMILP(budget, path, goal), len(path.steps) - _SIGNS_SPLIT
    choices = [
        (1, -1) if at >= first and not step.sign else (step.sign,)
        for at, step in enumerate(path.steps)
    ]
    fails = all(program.solve(program.roots(signs), (), 1) is None for signs in product(*choices))
    charge(_work(program))
    return fails


def _work(program: PathMILP) -> float:
    work, program.work = program.work, 0
    return _WORK_PER_PROGRAM + work / 1000 + program.budget.size * WORK_PER_VALUE


def _meets(goal: Goal, counts: Floats) -> bool:
    if goal.target is None:
        return True
    return bool(counts[goal.target] > 0 and (not goal.by_vote or counts.argmax() == goal.target))


def _sides(solution: Solution, level: int) -> Floats:
    return np.array([solution.counts[level + 1 :].sum(axis=0), solution.counts[level]])


def _losses(
    budget: BiasBudget, path: Path, solution: Solution, change: ChangedTable, first: int
) -> list[tuple[Rival, float]]:
    """Splits that beat a step from level `first` on after the change, each with its lead."""
    problem, found = budget.problem, []
    edited = sum(amount for _, _, amount in solution.edits)
    most_saved = edited * dearest_row(budget.size, problem.entropy)
    for level, step in enumerate(path.steps[first:], first):
        sides = _sides(solution, level)
        own = cost(sides[0], problem.entropy) + cost(sides[1], problem.entropy)
        costs, positions, counts, _ = best_cuts(
            step.order,
            np.flatnonzero(step.floors - most_saved < own),
            problem.values,
            change.labels,
            *change.sorted_additions(level, step.order),
            sides.sum(axis=0),
            problem.entropy,
            budget.rival_side,
            budget.rival_gap,
        )
        for feature in dict.fromkeys([int(costs.argmin()), step.gap.feature]):
            gap = SplitGap.at(budget, step.order, feature, positions[feature])
            if (lead := own - costs[feature]) > 4 * TIE * budget.size and gap != step.gap:
                prices = budget.rival_prices(counts[feature], min(lead / 8, 0.1))
                found.append((Rival(level, gap, prices), lead))
    return found


def _same(rival: Rival, other: Rival) -> bool:
    if (rival.level, rival.gap) != (other.level, other.gap):
        return False
    return bool(np.abs(rival.prices - other.prices).max() < 1e-6)


def _halves(
    program: PathMILP, solution: Solution, ranges: Floats, losses: list[tuple[Rival, float]]
) -> list[Limit]:
    """Two cases that cover all shares, if a secant's error explains much of a loss."""
    entropy, secants = program.budget.problem.entropy, program.secants(ranges)
    for rival, lead in losses:
        level, sides = rival.level, _sides(solution, rival.level)
        errors = [cost(sides[s], entropy) - sides[s] @ secants[level, s] for s in range(2)]
        if sum(errors) < lead / 2:
            continue
        side = int(np.argmax(errors))
        shares, (lows, highs) = sides[side] / sides[side].sum(), ranges[level, side].T
        label = int(
            np.argmax([_sag(*each, entropy) for each in zip(shares, lows, highs, strict=True)])
        )
        share = float(shares[label])
        return [Limit(level, side, label, share, is_lower) for is_lower in (False, True)]
    return []


def _sag(share: float, low: float, high: float, entropy: bool) -> float:
    """How far one class's chord lies under its impurity."""
    if not low < share < high:
        return 0.0
    at_low, at_high = class_impurity(low, entropy), class_impurity(high, entropy)
    chord = at_low + (at_high - at_low) * (share - low) / (high - low)
    return float(class_impurity(share, entropy) - chord)


def _narrowed(ranges: Floats, limit: Limit) -> Floats:
    """The ranges within one case. Shares add up to 1, so one bound tightens the others."""
    ranges = ranges.copy()
    lows, highs = ranges[limit.level, limit.side].T
    share = min(max(limit.share, lows[limit.label]), highs[limit.label])
    (lows if limit.is_lower else highs)[limit.label] = share
    highs[:] = np.maximum(np.minimum(highs, 1 - lows.sum() + lows), lows)
    lows[:] = np.minimum(np.maximum(lows, 1 - highs.sum() + highs), highs)
    return ranges
