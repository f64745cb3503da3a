"""Each group's rates on the rows, with exact intervals that all hold together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import Bounds
from evenhand.ir.groups import Group
from evenhand.ir.intervals import intervals
from evenhand.ir.schema import Flags, Integers, Value
from evenhand.verifiers.groups.metrics import Rates
from evenhand.verifiers.groups.results import GroupRates, Metric, Rate, Settings, View

RATE_NAMES = ("selection", "true_positive", "false_positive")


def row_sets(groups: Sequence[Group], truth: Sequence[Flags]) -> list[Integers]:
    """The rows behind each rate: every group's for the first of RATE_NAMES, then for the next.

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
) -> list[GroupRates]:
    """`rows` and `verified` are in the order of `row_sets`."""
    size = len(groups)
    left_out = [_why_left_out(group, settings) for group in groups]
    is_control = [
        not out
        and bool(settings.reference)
        and (settings.reference or {}).items() <= g.values.items()
        for g, out in zip(groups, left_out, strict=True)
    ]
    counts = [(int(favored[own].sum()), len(own)) for own in rows]
    families = _families(size, sum(is_control), len(rows) - size, settings)
    rates = _rates(counts[:size], verified[:size], settings, families[0])
    odds = _rates(counts[size:], verified[size:], settings, families[1])
    return [
        GroupRates(group, rates[at], tuple(odds[at::size]), left_out[at], is_control[at])
        for at, group in enumerate(groups)
    ]


def scaled(groups: Sequence[GroupRates], factor: float, settings: Settings) -> list[GroupRates]:
    """The same observed rates with that many times the rows, and no proof."""
    size, controls = len(groups), sum(each.is_control for each in groups)
    families = _families(size, controls, size * len(groups[0].odds), settings)

    def grown(rates: Sequence[Rate], family: int) -> list[Rate]:
        counts = [(round(rate.favored * factor), round(rate.rows * factor)) for rate in rates]
        return _rates(counts, [None] * len(rates), settings, family)

    rates = grown([each.rate for each in groups], families[0])
    return [
        replace(each, rate=rate, odds=tuple(grown(each.odds, families[1])))
        for each, rate in zip(groups, rates, strict=True)
    ]


def declared_rates(
    groups: Sequence[Mapping[str, Value]], verified: Rates, settings: Settings
) -> list[GroupRates]:
    """The groups of a declared population, which have no rows. None is an undefined rate."""
    no_rows = np.empty(0, dtype=np.int64)
    listed = [Group(values, no_rows) for values in groups]
    return count_rates(listed, [no_rows] * len(verified), verified, no_rows > 0, settings)


def pooled(control: Sequence[Rate], groups: Sequence[GroupRates], settings: Settings) -> Rate:
    """The rate of the control groups as one."""
    if len(control) == 1:
        return control[0]
    favored, rows = sum(rate.favored for rate in control), sum(rate.rows for rate in control)
    parts = [
        (Fraction(r.rows, rows), bounds) for r in control if (bounds := r.figure[View.VERIFIED])
    ]
    verified = Bounds(
        sum((share * bounds.lower for share, bounds in parts), Fraction(0)),
        sum((share * bounds.upper for share, bounds in parts), Fraction(0)),
    )
    family, _ = _families(len(groups), len(control), len(groups) * len(groups[0].odds), settings)
    return _rates([(favored, rows)], [verified if parts else None], settings, family)[0]


def _families(groups: int, controls: int, error_rates: int, settings: Settings) -> tuple[int, int]:
    """How many intervals share the risk: of selection rates, and of error rates.

    They are one family only if a verdict depends on both, so a label alone widens no interval.
    """
    selection_rates = groups + (controls > 1)
    if Metric.EQUALIZED_ODDS in settings.limits:
        return selection_rates + error_rates, selection_rates + error_rates
    return selection_rates, error_rates


def _why_left_out(group: Group, settings: Settings) -> str | None:
    if group.is_remainder:
        return "their groups are too many and too small to list"
    if group.has_gap:
        return "a protected value is missing"
    if len(group.rows) < settings.min_group_size:
        return f"the group has fewer than {settings.min_group_size:,} rows"
    return None


def _rates(
    counts: Sequence[tuple[int, int]], verified: Rates, settings: Settings, family: int
) -> list[Rate]:
    observed = [Bounds.exactly(Fraction(*count)) if count[1] else None for count in counts]
    ranges: Rates = observed
    if settings.confidence is not None and counts:
        hits, rows = np.array(counts).T
        ranges = intervals(hits, rows, settings.confidence, family)
    views = zip(observed, verified, ranges, strict=True)
    return [
        Rate(*count, dict(zip(View, figure, strict=True)))
        for count, figure in zip(counts, views, strict=True)
    ]
