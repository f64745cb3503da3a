"""Each group's rates on the rows, with exact intervals that all hold together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.groups import Group
from evenhand.ir.metrics import RateKind
from evenhand.ir.schema import Flags, Floats, Integers, Value
from evenhand.stats.intervals import intervals
from evenhand.stats.weights import Weighed, weighted_intervals
from evenhand.verifiers.groups.metrics import Rates
from evenhand.verifiers.groups.predictive import with_predictive_values
from evenhand.verifiers.groups.results import (
    ESTIMATES,
    NO_FIGURE,
    GroupRates,
    Rate,
    Settings,
    Tally,
    View,
)

_UNITS_OF_THE_HEAVIEST = 2.0**40


def row_sets(groups: Sequence[Group], truth: Sequence[Flags]) -> list[Integers]:
    """The rows behind each rate: every group's for the first `RateKind`, then for the next.

    `truth` marks the rows whose label is favorable, then those whose label is not; or is empty.
    """
    by_label = [group.rows[flags[group.rows]] for flags in truth for group in groups]
    return [*(group.rows for group in groups), *by_label]


def count_rates(
    groups: Sequence[Group],
    rows: Sequence[Integers],
    verified: Rates,
    favored: Flags,
    settings: Settings,
    like: Sequence[GroupRates] = (),
) -> list[GroupRates]:
    """`rows` and `verified` are in the order of `row_sets`. For a part of a table, `like` has the
    same groups in the whole, which settle who is left out."""
    found = bare_rates(groups, rows, verified, favored, settings, like)
    return list(map(with_predictive_values, _measured(found, settings)))


def bare_rates(
    groups: Sequence[Group],
    rows: Sequence[Integers],
    verified: Rates,
    favored: Flags,
    settings: Settings,
    like: Sequence[GroupRates] = (),
) -> list[GroupRates]:
    """As `count_rates`, without the figures that come from the rows."""
    size = len(groups)
    counted = [
        count(own, favored[own], settings, bounds)
        if settings.chances is None
        else _expected(own, settings.chances[own], settings, bounds)
        for own, bounds in zip(rows, verified, strict=True)
    ]
    total = sum(rate.size for rate in counted[:size])
    found = []
    for at, group in enumerate(groups):
        rate, *odds = counted[at::size]
        left_out = like[at].left_out if like else _why_left_out(group, rate, total, settings)
        is_control = bool(
            settings.reference
            and not left_out
            and settings.reference.items() <= group.values.items()
        )
        precision = _precision(rows[at::size][1:], favored, settings) if odds else None
        shares = tuple(Bounds.exactly(Fraction(each.size) / (rate.size or 1)) for each in odds)
        found.append(GroupRates(group, rate, tuple(odds), left_out, is_control, precision, shares))
    return found


def measured(tally: Tally, settings: Settings) -> Tally:
    """With the figures that come from the rows."""
    family = _family(RateKind.SELECTION, tally.groups, settings)
    reference = tally.reference and _with_intervals([tally.reference], settings, family)[0]
    return Tally(_measured(tally.groups, settings), reference)


def declared_rates(
    groups: Sequence[Mapping[str, Value]],
    verified: Rates,
    settings: Settings,
    label_shares: Sequence[Rates] = (),
) -> list[GroupRates]:
    """The groups of a declared population, which have no rows. None is an undefined rate.

    `label_shares` has each group's share with a favorable label, then with an unfavorable one.
    """
    no_rows = np.empty(0, dtype=np.int64)
    listed = [Group(values, no_rows) for values in groups]
    found = count_rates(listed, [no_rows] * len(verified), verified, no_rows > 0, settings)
    shares = [tuple(own[at] or ANY_PROBABILITY for own in label_shares) for at in range(len(found))]
    return [
        with_predictive_values(replace(each, label_shares=own))
        for each, own in zip(found, shares, strict=True)
    ]


def scaled(groups: Sequence[GroupRates], factor: float, settings: Settings) -> list[GroupRates]:
    """The same observed rates with that many times the rows, and no proof."""

    def grown(rate: Rate) -> Rate:
        weighed = rate.weighed and rate.weighed.repeated(factor)
        favored, rows = round(rate.favored * factor), round(rate.rows * factor)
        return Rate(favored, rows, NO_FIGURE, weighed, highest=rate.highest and grown(rate.highest))

    larger = [g.with_rates({kind: grown(rate) for kind, rate in g.rates.items()}) for g in groups]
    return _measured(larger, settings)


def pooled(control: Sequence[Rate], groups: Sequence[GroupRates], settings: Settings) -> Rate:
    """The rate of the control groups as one."""
    if len(control) == 1:
        return control[0]

    whole, draws = sum(control[1:], control[0]), sum(rate.draws for rate in control)

    def mixed(view: View) -> Bounds | None:
        lower = upper = Fraction(0)
        for rate in control:
            if (bounds := rate.seen_as(view)) is None:
                return None
            lower, upper = lower + rate.size * bounds.lower, upper + rate.size * bounds.upper
        return Bounds(lower / whole.size, upper / whole.size)

    views = {view: mixed(view) for view in (View.VERIFIED, *(ESTIMATES if draws else ()))}
    whole = replace(whole, figure={**NO_FIGURE, **views}, draws=draws)
    return _with_intervals([whole], settings, _family(RateKind.SELECTION, groups, settings))[0]


def count(rows: Integers, hits: Flags, settings: Settings, verified: Bounds | None = None) -> Rate:
    """`hits` has a flag for each of `rows`."""
    if settings.counts is not None:
        people = settings.counts[rows]
        return Rate(
            int(people[hits].sum()), int(people.sum()), {**NO_FIGURE, View.VERIFIED: verified}
        )
    weighed = settings.weights.weigh(rows, hits) if settings.weights else None
    if weighed and not weighed.total:
        verified = None
    if settings.clusters and settings.clusters.count < len(settings.clusters.numbers):
        units = settings.weights.units[rows] if settings.weights else np.ones(len(rows))
        weighed = weighed or Weighed.counted(int(hits.sum()), len(rows))
        weighed = weighed.in_clusters(settings.clusters.numbers[rows], units.astype(float))
    return Rate(int(hits.sum()), len(rows), {**NO_FIGURE, View.VERIFIED: verified}, weighed)


def _expected(
    rows: Integers,
    chances: Floats,
    settings: Settings,
    verified: Bounds | None = None,
    parts: Floats | float = 1.0,
) -> Rate:
    """Each row is a hit with its chance, and counts for its part of its weight."""
    weights, parts = settings.weights, np.broadcast_to(parts, len(rows))
    masses = parts * (weights.units[rows] * float(weights.unit) if weights else 1.0)
    hits, total = (Fraction(math.fsum(own)) for own in (masses * chances, masses))
    # Like a cluster, a row is then a unit with any value from 0 to 1.
    units = masses * (_UNITS_OF_THE_HEAVIEST / masses.max()) if total else masses
    weighed = replace(Weighed.counted(0, 0), hits=hits, total=total).in_clusters(rows, units)
    figure = {**NO_FIGURE, View.VERIFIED: verified if total else None}
    return Rate(round(float(parts @ chances)), round(parts.sum()), figure, weighed)


def no_rate(settings: Settings) -> Rate:
    """The rate of no rows."""
    return count(np.empty(0, dtype=np.int64), np.empty(0, dtype=bool), settings)


def _precision(by_label: Sequence[Integers], favored: Flags, settings: Settings) -> Rate:
    if settings.chances is not None:
        rows = np.concatenate(by_label)
        is_right = np.arange(len(rows)) < len(by_label[0])
        return _expected(rows, is_right.astype(float), settings, parts=settings.chances[rows])
    right, wrong = (own[favored[own]] for own in by_label)
    rows = np.concatenate([right, wrong])
    return count(rows, np.arange(len(rows)) < len(right), settings)


def _why_left_out(
    group: Group, rate: Rate, total: Fraction | int, settings: Settings
) -> str | None:
    if group.is_remainder:
        return "their groups are too many and too small to list"
    if group.has_gap:
        return "a protected value is missing"
    return why_too_small(rate, total, settings)


def why_too_small(rate: Rate, total: Fraction | int, settings: Settings) -> str | None:
    if rate.rows < settings.min_group_size:
        return f"the group has fewer than {settings.min_group_size:,} rows"
    if rate.size < settings.min_group_share * total:
        whole = "weight" if settings.weights else "rows"
        return f"the group has under {float(settings.min_group_share * 100):g}% of the {whole}"
    if rate.weighed and not rate.size:
        return "the group has no weight"
    return None


def _measured(groups: Sequence[GroupRates], settings: Settings) -> list[GroupRates]:
    """With the views of every rate that come from the rows."""
    measured = {
        kind: _with_intervals(
            [g.rates[kind] for g in groups], settings, _family(kind, groups, settings)
        )
        for kind in groups[0].rates
    }
    return [
        g.with_rates({kind: own[at] for kind, own in measured.items()})
        for at, g in enumerate(groups)
    ]


def _family(kind: RateKind, groups: Sequence[GroupRates], settings: Settings) -> int:
    """How many intervals share the risk with those of this kind.

    Those that a verdict depends on are one family, so a label alone widens no interval.
    """
    size, required = len(groups), settings.rates_required
    if kind in required:
        return size * len(required) + (sum(each.is_control for each in groups) > 1)
    return size if kind is RateKind.PREDICTIVE_VALUE else 2 * size


def _with_intervals(rates: Sequence[Rate], settings: Settings, family: int) -> list[Rate]:
    lowest = _as_counted(rates, settings, family)
    if not any(rate.highest for rate in rates):
        return lowest
    highest = _as_counted([rate.highest or rate for rate in rates], settings, family)
    return list(map(_span, lowest, highest))


def _span(lowest: Rate, highest: Rate) -> Rate:
    """From one rate to the other. If only one has rows, it is the only value that can occur."""
    views = {}
    for view in (View.OBSERVED, View.INTERVAL):
        low, high = lowest.figure[view], highest.figure[view]
        views[view] = Bounds(low.lower, high.upper) if low and high else low or high
    return replace(lowest, figure={**lowest.figure, **views})


def _as_counted(rates: Sequence[Rate], settings: Settings, family: int) -> list[Rate]:
    observed = [None if rate.share is None else Bounds.exactly(rate.share) for rate in rates]
    ranges: Rates = observed
    if settings.confidence is not None and any(rate.weighed for rate in rates):
        weighed = [rate.as_weighed for rate in rates]
        ranges = weighted_intervals(weighed, settings.confidence, family)
    elif settings.confidence is not None:
        hits, rows = np.array([(rate.favored, rate.rows) for rate in rates]).T
        ranges = intervals(hits, rows, settings.confidence, family)
    return [
        replace(rate, figure={**rate.figure, View.OBSERVED: own, View.INTERVAL: interval})
        for rate, own, interval in zip(rates, observed, ranges, strict=True)
    ]
