"""Claim: the regions that come out cover every allowed amount of every drift, and each one's tally
bounds every person's decision throughout it.

This is branch and bound over the drifts' amounts. A person whose decision is settled in a region
is settled in its parts, so only the others are decided again. A region is split for as long as one
of its bounds is below what some single amount gives.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product, takewhile

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.shift import Shift
from evenhand.support.clock import Deadline
from evenhand.verifiers.groups.shift.decisions import BoxDecider, Decisions
from evenhand.verifiers.groups.shift.figures import Figures
from evenhand.verifiers.groups.shift.people import Mover, drift_ranges

_BOXES_IN_A_ROUND = 2**13
_MOST_PIECES = 16
_MOST_DRIFTS_WITH_CORNERS = 4
_MOST_NUMBERS_IN_TALLIES = 2**21
_WORK_OF_A_ROUND = 2000


@dataclass(frozen=True, eq=False)
class Scenario:
    """One shift of some people."""

    shift: Shift
    mover: Mover
    decider: BoxDecider
    figures: Figures
    deadline: Deadline

    def decide(self, rows: Integers, amounts: Floats) -> Decisions:
        """`amounts` is as for `Mover.boxes`."""
        return self.decider.decide(rows, *self.mover.boxes(self.shift, rows, amounts))

    def reached(self, rows: Integers, amounts: Floats, decisions: Decisions) -> Flags:
        """(2, rows): the decisions that everyone in a row or cell can get, at single amounts."""
        mover = self.mover
        if not mover.people.spans:
            return decisions.found
        reached = ~decisions.possible[::-1]
        for decision, targets in enumerate(decisions.values if self.shift.has_moves else ()):
            # Everyone in the cell moves as near as they can to where the decision was found.
            at = np.flatnonzero(decisions.found[decision] & ~reached[decision])
            own = amounts[:, at]
            ends = [
                mover.nearest(targets[at], *mover.boxes(self.shift, rows[at], own, (end, end)))
                for end in (mover.first, mover.last)
            ]
            there = self.decider.decide(rows[at], np.minimum(*ends), np.maximum(*ends))
            reached[decision, at] = ~there.possible[1 - decision]
        return reached

    def reached_at(self, amounts: Floats) -> Floats:
        """At each of these (points, drifts), the tally of the decisions that are known to occur."""
        everyone = self.everyone()
        tallies = [
            _parts(self, [everyone], np.array([[point]] * 2), at_points=True)[1]
            for point in takewhile(lambda _: not self.deadline.passed, amounts)
        ]
        return np.concatenate([np.empty((0, *self.figures.shape)), *tallies])

    def everyone(self) -> "DriftRange":
        nobody, rows = np.zeros(self.figures.shape), np.arange(len(self.mover.people))
        return DriftRange(drift_ranges(self.shift)[:, 0], nobody, nobody, rows)

    def corners(self) -> Floats:
        """(amounts, drifts): the ends of the ranges, in all combinations if the drifts are few."""
        low, high = drift_ranges(self.shift)[:, 0]
        if len(low) > _MOST_DRIFTS_WITH_CORNERS:
            return np.array([low, high])
        return np.array(sorted({*product(*zip(low.tolist(), high.tolist(), strict=True))}))


@dataclass(frozen=True, eq=False)
class DriftRange:
    amounts: Floats
    """(2, drifts): the least and the greatest."""
    settled: Floats
    """The tally of the people whose decision is the same throughout."""
    tally: Floats
    open: Integers
    """The other people."""


@dataclass(frozen=True, eq=False)
class Explored:
    tallies: Floats
    """Of the regions."""
    bounds: Floats
    """(objectives,): the least over the regions."""
    amounts: Floats
    """(points, drifts): the single amounts that were tried. The corners come first."""
    reached: Floats
    """Their tallies of the decisions that are known to occur."""
    undecided: int
    """The people for whom some decision was neither found nor ruled out, over all amounts."""


def explore(
    scenario: Scenario,
    objectives: Callable[[Floats], Floats],
    precision: float,
    most_work: float,
) -> Explored:
    """Bound the least of each objective over the drifts' amounts, to within `precision`.

    `objectives` takes tallies to lower bounds, as (regions, objectives).
    """
    figures, decider, ranges = scenario.figures, scenario.decider, drift_ranges(scenario.shift)
    everyone = scenario.everyone()
    if decider.why_no_proof:
        return _unproved(scenario, objectives)
    if not ranges.size:
        (only,), reached, undecided = _parts(scenario, [everyone], ranges, at_points=True)
        tallies = only.tally[None]
        return Explored(tallies, objectives(tallies)[0], ranges[0], reached, undecided)

    corners = scenario.corners()
    regions, _, undecided = _parts(scenario, [everyone], ranges)
    bounds = objectives(regions[0].tally[None])
    tried, amounts, parents = [], corners, regions * len(corners)
    best, is_final = np.full(bounds.shape[1], np.inf), np.zeros(1, dtype=bool)
    last_work = np.inf
    while True:
        points, reached, _ = _parts(scenario, parents, np.array([amounts] * 2), at_points=True)
        tried.append((amounts, reached))
        best = np.minimum(best, objectives(np.array([each.tally for each in points])).min(axis=0))
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(best - bounds).max(axis=1) * ~is_final
        order = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps > precision)]
        # The work counts from the first split, so that a large table gets some too.
        last_work = min(last_work, decider.work + figures.work + most_work) - _WORK_OF_A_ROUND
        room = _MOST_NUMBERS_IN_TALLIES // figures.size - len(regions)
        is_spent = decider.work + figures.work > last_work
        if not len(order) or room <= 0 or is_spent or scenario.deadline.passed:
            break
        loads = (
            np.cumsum([len(regions[at].open) + figures.size // 4 + 8 for at in order])
            * ranges.shape[2]
        )
        order = order[: min(int(loads.searchsorted(_BOXES_IN_A_ROUND)), room // _MOST_PIECES) + 1]
        pieces = int(np.clip(_BOXES_IN_A_ROUND // loads[len(order) - 1], 2, _MOST_PIECES))
        parents = _split(scenario, [regions[at] for at in order], pieces)
        kept = np.setdiff1d(np.arange(len(regions)), order)
        regions = [regions[at] for at in kept] + parents
        bounds = np.r_[bounds[kept], objectives(np.array([each.tally for each in parents]))]
        is_final = np.r_[is_final[kept], [_is_final(each) for each in parents]]
        amounts = rounded(scenario.shift, np.array([each.amounts.mean(0) for each in parents]))
    amounts, reached = map(np.concatenate, zip(*tried, strict=True))
    tallies = np.array([each.tally for each in regions])
    return Explored(tallies, bounds.min(axis=0), amounts, reached, undecided)


def _unproved(scenario: Scenario, objectives: Callable[[Floats], Floats]) -> Explored:
    """Without a proof, anyone who moves may get either decision."""
    rows, mover, shift = scenario.everyone().open, scenario.mover, scenario.shift
    stays = mover.is_today(rows, *mover.boxes(shift, rows, drift_ranges(shift)))
    flags = np.ones((2, len(rows)), dtype=bool)
    if (favored := mover.people.favored) is not None:
        flags = np.array([~favored, favored]) | ~stays
    tally, nothing = (
        scenario.figures.tally(0 * rows, 1, rows, flags),
        np.empty((0, len(shift.drifts))),
    )
    return Explored(tally, objectives(tally)[0], nothing, tally[:0], int(flags.all(axis=0).sum()))


def _parts(
    scenario: Scenario, parents: list[DriftRange], amounts: Floats, *, at_points: bool = False
) -> tuple[list[DriftRange], Floats, int]:
    """A part of each parent, with these (2, parents, drifts) amounts. Also, at single amounts, the
    tallies of what is known to occur, and the number of boxes that are not decided."""
    count, tally = len(parents), scenario.figures.tally
    rows = np.concatenate([each.open for each in parents])
    owners = np.repeat(np.arange(count), [len(each.open) for each in parents])
    decisions = scenario.decide(rows, amounts[:, owners])
    flags, before = decisions.possible, np.array([each.settled for each in parents])
    is_open = flags.all(axis=0)
    settled = before + tally(owners[~is_open], count, rows[~is_open], flags[:, ~is_open])
    whole = reached = settled + tally(owners[is_open], count, rows[is_open], flags[:, is_open])
    if at_points:
        known = scenario.reached(rows, amounts[:, owners], decisions)
        reached = before + tally(owners, count, rows, known)
    left = np.split(rows[is_open], np.searchsorted(owners[is_open], np.arange(1, count)))
    parts = list(map(DriftRange, amounts.transpose(1, 0, 2), settled, whole, left))
    return parts, reached, int(decisions.is_open.sum())


def _split(scenario: Scenario, regions: list[DriftRange], pieces: int) -> list[DriftRange]:
    """Each region in pieces, along the drift that leaves the fewest people open in them."""
    ranges = drift_ranges(scenario.shift)[:, 0]
    options = []
    for number, region in enumerate(regions):
        for drift in np.flatnonzero(region.amounts[0] < region.amounts[1]):
            is_whole = scenario.shift.drifts[drift].is_whole
            for ends in _pieces(region.amounts[:, drift], pieces, is_whole=is_whole):
                amounts = region.amounts.copy()
                amounts[:, drift] = ends
                options.append((number, drift, amounts))
    amounts = np.array([each[2] for each in options]).reshape(-1, *ranges.shape).transpose(1, 0, 2)
    parts = _parts(scenario, [regions[each[0]] for each in options], amounts)[0] if options else []
    splits: list[dict[int, list[DriftRange]]] = [{} for _ in regions]
    for (number, drift, _), part in zip(options, parts, strict=True):
        splits[number].setdefault(int(drift), []).append(part)

    def best(region: DriftRange, own: dict[int, list[DriftRange]]) -> list[DriftRange]:
        def cost(drift: int) -> tuple[float, float]:
            width = np.ptp(region.amounts[:, drift]) / np.ptp(ranges[:, drift])
            return float(np.mean([len(part.open) for part in own[drift]])), -width

        return own[min(own, key=cost)] if own else [region]

    return [part for each in zip(regions, splits, strict=True) for part in best(*each)]


def _pieces(ends: Floats, count: int, *, is_whole: bool) -> Floats:
    """(pieces, 2): ranges that hold each allowed amount between the two ends once."""
    low, high = ends
    starts = np.r_[np.linspace(low, high, count + 1)[:-1], (low + high) / 2]
    starts = np.ceil(starts) if is_whole else starts
    starts = np.unique(np.r_[low, starts.clip(low + 1 if is_whole else np.nextafter(low, high))])
    lasts = starts[1:] - 1 if is_whole else np.nextafter(starts[1:], -np.inf)
    return np.column_stack([starts, np.r_[lasts, high]])


def _is_final(region: DriftRange) -> bool:
    return not len(region.open) or bool((region.amounts[0] == region.amounts[1]).all())


def rounded(shift: Shift, amounts: Floats) -> Floats:
    return np.where([each.is_whole for each in shift.drifts], np.round(amounts), amounts)
