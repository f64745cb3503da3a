"""Claim: on every allowed table, each pair of groups has counts no worse than one of its corners.

A corner is `[low hits, low rows, high hits, high rows]`, for an ordered pair of groups. Counting
the rows that are surely and possibly favored gives one corner, and lets each row have a table of
its own. A joint bound on a weighted sum of the two rates cuts it into a staircase.

The requirements are certified if the test of `stats.comparisons` passes at every corner. That needs
no correction for their number, since all must pass (an intersection-union test).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from evenhand.ir.groups import Group
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Flags, Floats, Integers, Value
from evenhand.ir.verdict import Verdict
from evenhand.stats.comparisons import Comparison, compare_groups
from evenhand.stats.contrasts import lower_limits
from evenhand.stats.shares import Shares
from evenhand.support.errors import InputError

MOST_GROUPS = 30
_MOST_TESTED = 10
"""Corners of one staircase. More are merged, toward the unfair side."""


class GroupPair(NamedTuple):
    """One rate of the group `low`, against that of the group `high`."""

    kind: RateKind
    low: int
    high: int


@dataclass(frozen=True, eq=False)
class Requirements:
    groups: Sequence[Group]
    """Of the test rows. Some may have gaps."""
    favorable: tuple[Value, ...]
    limits: Mapping[Metric, Fraction]
    confidence: float | None
    truth: tuple[Flags, ...] = ()
    """The test rows whose label is favorable, and those with another."""
    bounds_missing: bool = True
    """Whether a certificate must hold however the people with a gap fall into groups."""
    caveat: str | None = None
    """A reason why nothing can be certified on these rows."""

    def __post_init__(self) -> None:
        if not 2 <= len(self.known) <= MOST_GROUPS:
            raise InputError(
                f"protected: a fairness verdict needs from 2 to {MOST_GROUPS} groups, and the test "
                f"table has {len(self.known):,}."
            )

    @cached_property
    def known(self) -> list[Group]:
        return [group for group in self.groups if not group.has_gap]

    @cached_property
    def unplaced(self) -> list[Group]:
        return [group for group in self.groups if group.has_gap]

    @property
    def metrics(self) -> list[Metric]:
        return [
            each for each in Metric if each in self.limits or each.rates == (RateKind.SELECTION,)
        ]

    def pairs(self, metric: Metric) -> list[GroupPair]:
        both = list(permutations(range(len(self.known)), 2))
        return [GroupPair(kind, *each) for kind in metric.rates for each in both]

    @cached_property
    def may_form_group(self) -> bool:
        """Whether someone with a gap may belong to a group of which no one is known."""
        seen = {
            name: {g.values[name] for g in self.groups} - {None} for name in self.known[0].values
        }
        ways = [
            math.prod(len(seen[name]) for name, value in group.values.items() if value is None)
            for group in self.unplaced
        ]
        return bool(np.any(self._places.sum(axis=1) < ways))

    def counts(self, kind: RateKind, surely: Flags, possibly: Flags) -> Integers:
        """(groups, 4): the hits and rows of each group's least rate, and of its greatest."""
        hit, miss, may_hit, may_miss = self._tallies(kind, surely, possibly)[:, : len(self.known)]
        return np.column_stack([hit, hit + may_miss, may_hit, may_hit + miss])

    def joining(self, pair: GroupPair, surely: Flags, possibly: Flags) -> Integers:
        """What the people with a gap add to a corner, if they join where they do most harm."""
        tallies = self._tallies(pair.kind, surely, possibly)[2:, len(self.known) :]
        may_hit, may_miss = tallies @ self._places
        return np.array([0, may_miss[pair.low], may_hit[pair.high], may_hit[pair.high]])

    def members(self, kind: RateKind, group: int) -> Flags:
        """The rows whose decisions make up a rate other than the predictive value."""
        return np.asarray((self._codes == group) & self._counted(kind))

    def observed(self, metric: Metric, favored: Flags) -> Fraction | None:
        """The metric among the people whose group is known. None if it is undefined."""
        values = []
        for kind in metric.rates:
            counts = self.counts(kind, favored, favored).tolist()
            rates = [Fraction(hits, rows) for hits, rows, _, _ in counts if rows]
            if len(rates) > 1 and (max(rates) or not metric.is_ratio):
                values.append(
                    min(rates) / max(rates) if metric.is_ratio else max(rates) - min(rates)
                )
        return max(values, default=None)

    def are_broken_by(self, favored: Flags) -> bool:
        """Whether `verify` refutes these decisions."""
        values = ((metric, self.observed(metric, favored)) for metric in self.limits)
        if not any(own is not None and not self._meets(metric, own) for metric, own in values):
            return False
        if self.confidence is None:
            return True
        asked = []
        for metric, limit in self.limits.items():
            for kind in metric.rates:
                shares = Shares.counted(*self.counts(kind, favored, favored).T[:2])
                asked.append(Comparison(shares, shares, metric.is_ratio, limit))
        found = zip(asked, compare_groups(asked, self.confidence), strict=True)
        return any(each.verdict(ranges.whole) is Verdict.REFUTED for each, ranges in found)

    def hold_at(self, metric: Metric, corners: Sequence[Integers]) -> bool:
        """Whether `verify` certifies a requirement at each pair's corners (k, 4)."""
        floor = self.limits[metric] if metric.is_ratio else -self.limits[metric]
        every = np.concatenate(corners)
        is_undefined = not every[:, [1, 3]].all() or (
            metric.is_ratio and not every[:, ::2].any(1).all()
        )
        if is_undefined or least_contrast(every, metric) < floor:
            return False
        if self.confidence is None:
            return True
        tested = np.concatenate([list(_merged(each)) for each in corners])
        low, high = Shares.counted(*tested.T[:2]), Shares.counted(*tested.T[2:])
        pairs, risk = np.column_stack([range(len(tested))] * 2), (1 - self.confidence) / 2
        return (
            Fraction(lower_limits(low, high, pairs, risk, is_ratio=metric.is_ratio).min()) >= floor
        )

    def _meets(self, metric: Metric, value: Fraction) -> bool:
        return value >= self.limits[metric] if metric.is_ratio else value <= self.limits[metric]

    def _counted(self, kind: RateKind) -> Flags | bool:
        return kind is RateKind.SELECTION or self.truth[kind is RateKind.FALSE_POSITIVE]

    def _tallies(self, kind: RateKind, surely: Flags, possibly: Flags) -> Integers:
        """By group: the sure hits, the sure misses, the possible hits and the possible misses."""
        hits = surely & self._counted(kind), possibly & self._counted(kind)
        misses = ~possibly & self._counted(kind), ~surely & self._counted(kind)
        if kind is RateKind.PREDICTIVE_VALUE:
            misses = surely & self.truth[1], possibly & self.truth[1]
        flags = (hits[0], misses[0], hits[1], misses[1])
        return np.array(
            [np.bincount(self._codes[own], minlength=len(self.groups)) for own in flags]
        )

    @cached_property
    def _codes(self) -> Integers:
        codes = np.empty(sum(len(group.rows) for group in self.groups), np.int64)
        for code, group in enumerate([*self.known, *self.unplaced]):
            codes[group.rows] = code
        return codes

    @cached_property
    def _places(self) -> Integers:
        """(unplaced, known): 1 where the known columns allow it."""
        fits = [
            all(value is None or value == group.values[name] for name, value in own.values.items())
            for own in self.unplaced
            for group in self.known
        ]
        return np.array(fits, np.int64).reshape(len(self.unplaced), len(self.known))


def least_contrast(corners: Integers, metric: Metric) -> Fraction | float:
    """The least low rate over, or minus, the high rate. A rate of no rows may be anything."""

    def contrast(hits: int, rows: int, other_hits: int, other_rows: int) -> Fraction | float:
        low = Fraction(hits, rows or 1)
        high = Fraction(other_hits, other_rows) if other_rows else Fraction(1)
        if not metric.is_ratio:
            return low - high
        return low / high if high else math.inf if low else Fraction(0)

    return min(contrast(*corner) for corner in corners.tolist())


def staircase(low: Integers, high: Integers, cuts: Floats) -> Integers:
    """The corners for two groups' `counts`, where `slope * high rate - low rate <= most`.

    `cuts` (k, 2) holds each slope and most.
    """
    highs = np.arange(high[0], high[2] + 1)
    needed = (np.outer(highs / high[3], cuts[:, 0]) - cuts[:, 1]).max(axis=1) * low[1]
    lows = np.maximum(np.ceil(needed - 1e-6), low[0]).astype(np.int64)
    corners = np.column_stack([lows, 0 * lows + low[1], highs, 0 * highs + high[3]])
    return np.asarray(corners[lows <= low[2]])


def _merged(corners: Integers) -> Iterator[list[int]]:
    ordered = corners[np.argsort(corners[:, 2], kind="stable")]
    for some in np.array_split(ordered, min(len(ordered), _MOST_TESTED)):
        hits, misses = some[:, ::2], some[:, 1::2] - some[:, ::2]
        low, high = hits[:, 0].min(), hits[:, 1].max()
        yield [low, low + misses[:, 0].max(), high, high + misses[:, 1].min()]
