"""Claim: if each person's decision and weight lie within their bounds, so does every figure here.

A rate is least when everyone who can miss does, at their greatest weight, and the others have their
least. Two groups share nobody, so one can be at its least while the other is at its greatest. Only
the weights of cells bind them, which `weights` allows for. People whose group is missing join a
group's least rate as misses, and its greatest as hits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Column, Flags, Floats, Integers, joint_codes
from evenhand.ir.shift import Reweighting, Shift
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.results import GroupRates, Settings
from evenhand.verifiers.groups.shift.people import People
from evenhand.verifiers.groups.shift.weights import CellRates, contrast, find_frontier

MOST_GROUPS = 100
MOST_CELLS_OF_PAIRS = 400_000
_MOST_PAIRS_REFINED = 12
_NUMBERS_IN_A_BOX, _STEPS_OF_A_CORNER = 100, 10
_MOST_COUNTS_TRIED = 2_000_000


class Layout:
    """Who is compared with whom. The units are the listed groups, and then the reference."""

    def __init__(self, groups: Sequence[GroupRates], settings: Settings) -> None:
        if len(groups) > MOST_GROUPS:
            raise InputError(
                f"With shift, the limit is {MOST_GROUPS} groups, and there are {len(groups):,}."
            )
        self.settings, self.groups = settings, groups
        self.metrics = settings.metrics(has_label=groups[0].precision is not None)
        self.is_counted = np.array([not each.left_out for each in groups])
        self.is_control = np.array([each.is_control for each in groups])
        self.members = np.r_[np.eye(len(groups)), self.is_control[None]]
        """(units, groups)"""
        values = [list(each.group.values.values()) for each in groups]
        may_join = [
            [
                None in own and all(v in (None, w) for v, w in zip(own, to, strict=True))
                for own in values
            ]
            for to in values
        ]
        self.joiners = (self.members @ (may_join * self.is_counted[:, None])).clip(max=1)
        """(units, groups): the sets of people with a missing group who may belong to each."""

    def has_reference(self, metric: Metric) -> bool:
        return bool(self.settings.reference) and metric is Metric.DISPARATE_IMPACT

    def pairs(self, metric: Metric) -> Integers:
        """(pairs, 2): the units whose rate may be too low, and too high."""
        if self.has_reference(metric):
            others = np.flatnonzero(self.is_counted & ~self.is_control)
            return np.column_stack([others, np.full(len(others), len(self.groups))])
        return np.argwhere(np.outer(self.is_counted, self.is_counted) > np.eye(len(self.groups)))

    def bar(self, metric: Metric) -> float:
        """The least contrast that a requirement allows: a ratio, or a gap negated."""
        return float(self.settings.limits[metric]) * (1 if metric.is_ratio else -1)


def _cells_of(table: pd.DataFrame, term: Reweighting) -> Integers:
    """Who shares a weight, numbered from 1. Those whom the term leaves alone have 0."""
    codes = joint_codes((Column.of(table[name]).codes for name in term.columns), len(table))
    return (codes + 1) * term.where.holds(table)


class Weighting:
    """Who gets which of a shift's weights. Where several terms have cells, each combination of
    their cells is taken to have a weight of its own, which only widens the bounds."""

    def __init__(self, people: People, shift: Shift) -> None:
        self.term_cells = [_cells_of(people.table, each) for each in shift.reweightings]
        self.cell = np.zeros(len(people), dtype=np.int64)
        for term, own in zip(shift.reweightings, self.term_cells, strict=True):
            if term.columns:
                self.cell = pd.factorize(self.cell * (own.max() + 1) + own)[0]
        self._examples = np.unique(self.cell, return_index=True)[1]

    def factors(self, shift: Shift) -> tuple[Floats, Floats]:
        """The greatest weight of each person's own, and of each cell. The least are 1 over them."""
        own, shared = np.ones((2, len(self.cell)))
        for term, cells in zip(shift.reweightings, self.term_cells, strict=True):
            (shared if term.columns else own)[cells > 0] *= term.factor
        return own, shared[self._examples]


@dataclass(frozen=True, eq=False)
class Corners:
    """Pairs of rates that are at least as far apart as any that occur. Arrays run over corners."""

    region: Integers
    pair: Integers
    rates: Floats
    """(2, corners): the lower unit's, and the higher one's."""
    sizes: Floats
    """(2, corners): the least mass behind each, over the most that one of its people can have."""
    contrasts: Floats


class Figures:
    """Tallies of people's decisions under one shift, and the figures that follow from them.

    A tally is (regions, 4, 2, groups, labels, cells): the mass of people by their state, at their
    least and at their greatest weight. A state is 1 if the decision may be unfavorable, plus 2 if
    it may be favorable.
    """

    def __init__(
        self, people: People, layout: Layout, weighting: Weighting, shift: Shift, *, places: bool
    ) -> None:
        """`places` lets the people whose group is missing join the groups."""
        self.layout, (self.own_factor, shared) = layout, weighting.factors(shift)
        self.ends = np.array([1 / shared, shared])
        self.precision = 1e-4 if shift.drifts else 1e-9
        """Of the search over the cells' weights, which each range of drifts repeats."""
        self.work = 0.0
        """So far, in the units of `BoxDecider.work`."""
        self._joiners = layout.joiners * places
        label = 2 - 2 * people.truth[0] - people.truth[1] if people.truth else 0
        groups = len(layout.groups)
        self.shape = (4, 2, groups, 3 if people.truth else 1, len(shared))
        self.size = max(int(np.prod(self.shape)), groups**2 * len(shared))
        """The most numbers that one array holds for each region."""
        if groups**2 * len(shared) > MOST_CELLS_OF_PAIRS:
            raise InputError(
                f"shift: reweight makes {len(shared):,} cells, and with {groups} groups the limit "
                f"is {MOST_CELLS_OF_PAIRS // groups**2:,}. Name columns with fewer values."
            )
        self._slot = (people.group * self.shape[3] + label) * len(shared) + weighting.cell
        self._masses = people.mass / self.own_factor, people.mass * self.own_factor
        self._error = people.error * float(self.own_factor.max())
        factors, heaviest = self.own_factor * shared[weighting.cell], np.zeros(groups)
        np.maximum.at(heaviest, people.group, people.mass * factors)
        self._heaviest = ((layout.members + self._joiners) * heaviest).max(axis=1).clip(min=1e-300)
        self.greatest_factor = float(factors.max())
        is_weighted = self.greatest_factor > 1
        self._is_counting = not is_weighted and bool((people.mass == 1).all())
        is_whole = not (people.mass % 1).any() and people.mass.sum() < 2**25
        self.rounding = 0.0 if is_whole and not is_weighted else 1e-10
        """How far a contrast may be off. From whole counts it is rounded once, as a limit is."""

    def tally(self, regions: Integers, count: int, rows: Integers, flags: Flags) -> Floats:
        """`flags` is (2, rows): whether each may be unfavorable, and whether favorable."""
        size = int(np.prod(self.shape[2:]))
        slots = (regions * 4 + flags[0] + 2 * flags[1]) * size + self._slot[rows]
        sums = [np.bincount(slots, own[rows], count * 4 * size) for own in self._masses]
        return np.stack([own.reshape(count, 4, *self.shape[2:]) for own in sums], axis=2)

    def sides(self, tally: Floats, kind: RateKind) -> list[CellRates]:
        """The units' least rates, and their greatest, with arrays of (regions, units, cells)."""
        neither, miss, hit, either = tally.transpose(1, 2, 4, 0, 3, 5)
        # Each is (weights, labels, regions, groups, cells).
        sure, may_miss, may_hit, never = hit + neither, miss + either, hit + either, miss + neither
        if kind is RateKind.PREDICTIVE_VALUE:
            sides = [(sure[0, 0], may_hit[1, 1]), (may_hit[1, 0], sure[0, 1])]
        else:
            own = {RateKind.TRUE_POSITIVE: slice(1), RateKind.FALSE_POSITIVE: slice(1, 2)}
            at = own.get(kind, slice(None))
            sides = [(sure[0, at], may_miss[1, at]), (may_hit[1, at], never[0, at])]
            sides = [(hits.sum(axis=0), misses.sum(axis=0)) for hits, misses in sides]
        members, joined = self.layout.members, self.layout.members + self._joiners
        found: list[CellRates] = []
        for (hits, misses), units in zip(
            sides, [(members, joined), (joined, members)], strict=True
        ):
            error = self._error * (1 if found else -1)
            own_hits, own_misses = units[0] @ hits + error, units[1] @ misses - error
            found.append(CellRates(own_hits.clip(0), own_hits.clip(0) + own_misses.clip(0)))
        return found

    def corners(self, tally: Floats, kind: RateKind, pairs: Integers, is_ratio: bool) -> Corners:
        low, high = self.sides(tally, kind)
        region, pair = np.divmod(np.arange(len(tally) * len(pairs)), max(len(pairs), 1))
        first, second = (
            CellRates(side.hits[region, own], side.sizes[region, own])
            for side, own in zip((low, high), pairs[pair].T, strict=True)
        )
        sizes = np.array([first.sizes @ self.ends[0], second.sizes @ self.ends[0]])
        if self.shape[-1] == 1 or (self.ends == 1).all():
            (a, n), (b, m) = ((own.hits.sum(-1), own.sizes.sum(-1)) for own in (first, second))
            rates = np.array([first.at(self.ends[0]), second.at(self.ends[0])])
            fraction = (a * m, b * n) if is_ratio else (a * m - b * n, n * m)
            contrasts = contrast(*fraction, is_ratio=True)
            self.work += first.hits.size / _NUMBERS_IN_A_BOX
        else:
            defined, undefined = np.flatnonzero(sizes.all(axis=0)), np.flatnonzero(~sizes.all(0))
            # Among many pairs, only the worst are worth tight bounds.
            rivals = region[defined] if len(pairs) > _MOST_PAIRS_REFINED else None
            own = first.take(defined), second.take(defined), self.ends, self.precision
            found = find_frontier(*own, rivals, is_ratio=is_ratio)
            self.work += len(found.pair) * self.shape[-1] * _STEPS_OF_A_CORNER / _NUMBERS_IN_A_BOX
            at = np.r_[defined[found.pair], undefined]
            region, pair, sizes = region[at], pair[at], sizes[:, at]
            rates = np.c_[[found.first, found.second], np.full((2, len(undefined)), np.nan)]
            contrasts = contrast(rates[0], rates[1], is_ratio=is_ratio)
        return Corners(region, pair, rates, sizes / self._heaviest[pairs[pair].T], contrasts)

    def least_contrasts(
        self, tally: Floats, kind: RateKind, pairs: Integers, is_ratio: bool
    ) -> Floats:
        """(regions, pairs)"""
        corners = self.corners(tally, kind, pairs, is_ratio)
        found = np.full((len(tally), len(pairs)), np.inf)
        np.minimum.at(found, (corners.region, corners.pair), corners.contrasts)
        return found

    def unfair_ends(self, tally: Floats, metrics: Sequence[Metric]) -> Floats:
        """(regions, metrics): the least contrast, which is infinite if it is undefined."""
        ends = []
        for metric in metrics:
            pairs = self.layout.pairs(metric)
            own = [self.least_contrasts(tally, k, pairs, metric.is_ratio) for k in metric.rates]
            ends.append(np.concatenate(own, axis=1).min(axis=1, initial=np.inf))
        return np.column_stack(ends)

    def may_be_undefined(self, tally: Floats, metric: Metric) -> Flags:
        """(regions,)"""
        pairs = self.layout.pairs(metric)
        undefined = np.full(len(tally), not len(pairs))
        for kind in metric.rates:
            low, high = self.sides(tally, kind)
            # The favored whom the least and the greatest predictive value are sure of.
            sure = low.hits + (high.sizes - high.hits)
            sizes = sure if kind is RateKind.PREDICTIVE_VALUE else low.sizes
            undefined |= ~(sizes.sum(axis=2) > 0)[:, np.unique(pairs)].all(axis=1)
            if metric.is_ratio:
                undefined |= ~(low.hits.sum(axis=2) > 0)[:, np.unique(pairs[:, 1])].any(axis=1)
        return undefined

    def all_ends(self, tally: Floats) -> Floats:
        """(regions, 2 * (metrics + groups)): for each metric's contrast, and then each group's
        rate, the least and the greatest negated. Both are infinite where it is undefined."""
        layout, ends = self.layout, []

        @cache
        def both_ends(kind: RateKind, is_ratio: bool, has_reference: bool) -> tuple[Floats, Floats]:
            pairs = layout.pairs(
                Metric.DISPARATE_IMPACT if has_reference else Metric.EQUALIZED_ODDS
            )
            asked = np.r_[pairs, pairs[:, ::-1]] if has_reference else pairs
            found = self.least_contrasts(tally, kind, asked, is_ratio)
            least = found[:, : len(pairs)].min(axis=1, initial=np.inf)
            turned = found[:, len(pairs) :] if has_reference else found
            with np.errstate(divide="ignore"):
                greatest = 1 / turned if is_ratio else np.where(np.isinf(turned), np.inf, -turned)
            greatest = greatest.min(axis=1, initial=np.inf)
            if not has_reference:
                greatest = np.minimum(greatest, self._most_even(tally, kind, is_ratio=is_ratio))
            return least, greatest

        for metric in layout.metrics:
            own = [
                both_ends(k, metric.is_ratio, layout.has_reference(metric)) for k in metric.rates
            ]
            least, greatest = np.min(own, axis=0)
            ends += [least, np.where(np.isinf(least), np.inf, -np.maximum(greatest, least))]
        low, high = self.sides(tally, RateKind.SELECTION)
        rates = [
            s * own.at(own.extreme_weights(self.ends, -s)) for own, s in ((low, 1), (high, -1))
        ]
        by_group = np.stack(rates, axis=2)[:, :-1].reshape(len(tally), -1)
        return np.column_stack([*ends, np.nan_to_num(by_group, nan=np.inf)])

    def _most_even(self, tally: Floats, kind: RateKind, *, is_ratio: bool) -> Floats | float:
        """(regions,): at least the greatest contrast. Rates that are counts may never be equal."""
        if not self._is_counting or kind is RateKind.PREDICTIVE_VALUE:
            return float(is_ratio)
        low, high = self.sides(tally, kind)
        groups = np.flatnonzero(self.layout.is_counted & low.sizes[0, :-1].any(axis=1))
        least, most, sizes = (own[:, groups].sum(2) for own in (low.hits, high.hits, low.sizes))
        counts = [np.arange(least[:, at].min(), most[:, at].max() + 1) for at in range(len(groups))]
        if not 0 < sum(map(len, counts)) * least.size <= _MOST_COUNTS_TRIED:
            return float(is_ratio)
        # With each rate that occurs as a floor, every group takes its first count from there.
        floors = np.concatenate([own / size for own, size in zip(counts, sizes[0], strict=True)])
        hits = np.maximum(np.ceil(floors[:, None] * sizes[0] - 1e-9), least[:, None])
        rates = np.where(hits <= most[:, None], hits / sizes[0], np.nan)
        values = contrast(rates.min(axis=2), rates.max(axis=2), is_ratio=is_ratio)
        return np.asarray(np.where(np.isinf(values), -np.inf, values).max(axis=1))
