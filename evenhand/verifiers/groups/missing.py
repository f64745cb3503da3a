"""Claim: however the people whose group is missing fall into groups, each rate is within bounds.

A group's rate is lowest if it gets every such person who was not favored and whose known columns
allow it, and highest if it gets every one who was. These are Manski's worst-case bounds. Two groups
can take opposite ends at once, so the unfair end of each metric is reached. Each end is the rate of
a fixed set of people, and opposite ends of two groups share nobody, so the usual limits apply.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from evenhand.ir.groups import Group
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Flags, Floats, Integers, Value
from evenhand.readers.tables.strata import one_by_one
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.counting import count, scaled, why_too_small
from evenhand.verifiers.groups.results import GroupRates, Rate, Settings, Tally

_MOST_PLACEMENTS = 200_000
_MOST_PAIRED = 6
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class _Sides:
    """For each kind of rate, some rows that lower it and some that raise it."""

    rows: Mapping[RateKind, tuple[Integers, Integers]]
    counts: Mapping[RateKind, tuple[Rate, Rate]]


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A group, with its own people and the sets of people who may belong to it."""

    rates: GroupRates
    possible: Sequence[_Sides]

    def extreme(self, side: int) -> GroupRates:
        """With everyone who lowers each rate (side 0), or who raises it (side 1)."""
        own = self.rates.rates
        return self.rates.with_rates(
            {
                kind: sum((each.counts[kind][side] for each in self.possible), own[kind])
                for kind in own
            }
        )

    def between_extremes(self) -> GroupRates:
        lowest, highest = self.extreme(0).rates, self.extreme(1).rates
        return self.rates.with_rates({k: replace(lowest[k], highest=highest[k]) for k in lowest})


@dataclass(frozen=True, eq=False)
class MissingGroups:
    """Every group that could count, once the people whose group is missing are placed."""

    people: int
    candidates: Sequence[_Candidate]
    control: _Candidate | None
    """The reference groups as one."""
    settings: Settings
    total: float
    """The size of the whole table."""

    @classmethod
    def of(
        cls,
        groups: Sequence[GroupRates],
        favored: Flags,
        truth: Sequence[Flags],
        settings: Settings,
        like: "MissingGroups | None" = None,
    ) -> "MissingGroups | None":
        """None if everyone's group is known, or if not all groups are listed.

        For a part of a table, `like` is the whole's, which settles the groups that could count.
        """
        unplaced = [each for each in groups if each.group.has_gap]
        if not unplaced or any(each.group.is_remainder for each in groups):
            return None
        nobody = _sides(np.empty(0, dtype=np.int64), favored, truth, settings)
        empty = unplaced[0].with_rates({kind: own[0] for kind, own in nobody.counts.items()})
        listed = {tuple(g.group.values.values()): g for g in groups if not g.group.has_gap}
        columns = [_values(name, groups) for name in settings.protected]
        places = [_places(each.group, columns) for each in unplaced]
        if sum(math.prod(map(len, own)) for own in places) > _MOST_PLACEMENTS:
            raise InputError(
                "The people whose group is missing could fall into groups in over "
                f"{_MOST_PLACEMENTS:,} ways. Name fewer protected columns, or judge the others "
                "alone with missing_groups='ignore'."
            )
        options = {
            _sides(each.group.rows, favored, truth, settings): set(product(*own))
            for each, own in zip(unplaced, places, strict=True)
        }
        reaching: dict[tuple[Value, ...], list[_Sides]] = {key: [] for key in listed}
        for people, keys in options.items():
            for key in sorted(keys, key=repr):
                reaching.setdefault(key, []).append(people)

        def candidate(keys: set[tuple[Value, ...]], values: Mapping[str, Value]) -> _Candidate:
            near = dict.fromkeys(people for key in keys for people in reaching[key])
            forced = [people for people in near if options[people] <= keys]
            rates = {
                kind: sum((listed[key].rates[kind] for key in keys if key in listed), none)
                for kind, none in empty.rates.items()
            }
            for people, kind in product(forced, rates):
                rates[kind] = sum(people.counts[kind], rates[kind])
            is_control = bool(settings.reference and settings.reference.items() <= values.items())
            own = replace(empty, group=replace(empty.group, values=values), left_out=None)
            own = replace(own.with_rates(rates), is_control=is_control)
            return _Candidate(own, [people for people in near if people not in forced])

        total = sum(each.rate.size for each in groups)
        counted = {}
        settled = {tuple(c.rates.group.values.values()) for c in like.candidates} if like else ()
        for key in reaching:
            each = candidate({key}, dict(zip(settings.protected, key, strict=True)))
            sides = (side for own in each.possible for side in own.counts[RateKind.SELECTION])
            largest = sum(sides, each.rates.rate)
            if key in settled if like else not why_too_small(largest, total, settings):
                counted[key] = each
        control = {key for key, each in counted.items() if each.rates.is_control}
        return cls(
            sum(each.rate.rows for each in unplaced),
            list(counted.values()),
            candidate(control, {}) if control else None,
            settings,
            float(total),
        )

    def spans(self) -> Tally:
        """The rates between their extremes over every placement, with no figures."""
        control = self.control.between_extremes().rate if self.control else None
        return Tally([each.between_extremes() for each in self.candidates], control)

    def bounds(self, factor: float = 1) -> tuple[list[GroupRates], Rate | None]:
        """The groups and the reference rate, with figures that span every placement.

        `factor` multiplies the rows behind the intervals.
        """
        everyone = [*self.candidates, *[self.control] * bool(self.control)]
        spans = scaled(
            [each.between_extremes() for each in everyone if each], factor, self.settings
        )
        return spans[: len(self.candidates)], spans[-1].rate if self.control else None

    def fewest_to_break(self) -> int | None:
        """A least number of these people found to break a requirement on the rows, if any can."""
        counts = (
            self._fewest(metric, kind, low, high)
            for metric in self.settings.limits
            for kind in metric.rates
            for low, high in self._pairs(metric, kind)
        )
        return min((each for each in counts if each is not None), default=None)

    def _pairs(self, metric: Metric, kind: RateKind) -> Iterator[tuple[_Candidate, _Candidate]]:
        """Groups to lower and to raise: those at the extremes now, and those that can get there."""

        def leading(side: int, among: Sequence[_Candidate]) -> list[_Candidate]:
            def place(rates: GroupRates) -> float:
                return (1 - 2 * side) * float(rates.rates[kind].share or 0)

            now = sorted(among, key=lambda each: place(each.rates))
            then = sorted(among, key=lambda each: place(each.extreme(side)))
            return list(dict.fromkeys(now[:_MOST_PAIRED] + then[:_MOST_PAIRED]))

        if self.settings.reference and metric is Metric.DISPARATE_IMPACT:
            others = [each for each in self.candidates if not each.rates.is_control]
            return product(leading(0, others), [self.control] if self.control else [])
        pairs = product(leading(0, self.candidates), leading(1, self.candidates))
        return (pair for pair in pairs if pair[0] is not pair[1])

    def _fewest(
        self, metric: Metric, kind: RateKind, low: _Candidate, high: _Candidate
    ) -> int | None:
        limit = float(self.settings.limits[metric])
        lowered, raised = (
            self._rates_as_they_join(low, kind, 0),
            self._rates_as_they_join(high, kind, 1),
        )
        bar = (limit * raised if metric.is_ratio else raised - limit) - _ROUNDING
        needed = np.searchsorted(np.nan_to_num(bar, nan=-1), lowered, side="right")
        totals = (np.arange(len(lowered)) + needed)[needed < len(raised)]
        return int(totals.min()) if len(totals) else None

    def _rates_as_they_join(self, each: _Candidate, kind: RateKind, side: int) -> Floats:
        """The rate after 0, 1, 2, ... people join, heaviest first. NaN while it does not count."""
        rate, whole, weights = each.rates.rates[kind], each.rates.rate, self.settings.weights
        rows = np.concatenate(
            [np.empty(0, np.int64), *(own.rows[kind][side] for own in each.possible)]
        )
        rows = one_by_one(rows, self.settings.counts)
        sizes = (
            -np.sort(-weights.units[rows]) * float(weights.unit) if weights else np.ones(len(rows))
        )
        added = np.cumsum(np.r_[0, sizes])
        counts = whole.rows + np.arange(len(added)) >= self.settings.min_group_size
        counts &= float(whole.size) + added >= float(self.settings.min_group_share) * self.total
        with np.errstate(invalid="ignore"):
            rates = (float(rate.hits) + side * added) / (float(rate.size) + added)
        return np.where(counts, rates, np.nan)


def _values(name: str, groups: Sequence[GroupRates]) -> list[Value]:
    seen = dict.fromkeys(each.group.values[name] for each in groups)
    return [value for value in seen if value is not None]


def _places(group: Group, columns: Sequence[list[Value]]) -> list[list[Value]]:
    """For each protected column, the values that these people may have."""
    pairs = zip(group.values.values(), columns, strict=True)
    return [values if own is None else [own] for own, values in pairs]


def _sides(rows: Integers, favored: Flags, truth: Sequence[Flags], settings: Settings) -> _Sides:
    def by_decision(own: Integers) -> tuple[Integers, Integers]:
        return own[~favored[own]], own[favored[own]]

    parts = [by_decision(rows), *(by_decision(rows[flags[rows]]) for flags in truth)]
    if truth:  # The favored with an unfavorable label lower the predictive value.
        parts.append((parts[2][1], parts[1][1]))
    sides = dict(zip(RateKind, parts, strict=False))
    counts = {
        kind: (
            count(low, np.zeros(len(low), bool), settings),
            count(high, np.ones(len(high), bool), settings),
        )
        for kind, (low, high) in sides.items()
    }
    return _Sides(sides, counts)
