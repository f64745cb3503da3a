"""Claim: in each box, linear functions that are 0 or more only where networks have a certain sign.

For each sign there is one for ALL of the networks, and one for SOME. A box inherits its parent's
function for ALL as a cut: beyond it the sign is known, so bounds need only hold on the near side.
Copies of a network are bounded as one, merged, until their difference is most of the gap.
"""

import math
from typing import NamedTuple

from evenhand.ir.schema import Floats, Integers
from evenhand.solvers.ensembles.relu.boxes import ColumnTable
from evenhand.solvers.ensembles.relu.linear import (
    FeatureBox,
    copy,
    extremes,
    least_where,
    margin,
    mix,
    moments,
    normalize,
    standard_score,
)
from evenhand.solvers.ensembles.relu.relaxation import UnitTable, bound_output, bound_units

ALL, SOME = range(2)

_MOST_PASSES = 8
_LEAST_GAIN_OF_A_PASS = 0.1
_STEEP_CHORDS = (0.5, 0.9, 0.05)
_GOOD_SCORE = 3.0
_BLAME_OF_A_SLOPE = 0.02


class SignBatch(NamedTuple):
    ranges: Integers
    """(boxes, columns + 2, 2): starts and stops; 1 while merged; the column and place to cut."""
    functions: Floats
    """(boxes, 2, 2, features): for positive and negative, and ALL and SOME."""
    summaries: Floats
    """(boxes, 2, 2, 3): their least and greatest values, and about the shares where they hold."""
    chances: Floats
    """(contexts of all columns, boxes): of each range."""


def bound_signs(
    columns: ColumnTable, units: UnitTable, box: FeatureBox, batch: SignBatch, or_none: bool
) -> int:
    """Fill in the batch from its ranges and cuts, and return the work.

    Without `or_none`, the negative function for ALL says only that some network is negative.
    """
    work, blame = 0, box.spare[0]
    for at in range(len(batch.ranges)):
        _enter(columns, batch, at, box)
        ranges, functions = batch.ranges[at], batch.functions[at]
        while True:
            for feature in range(len(blame)):
                blame[feature] = 0.0
            is_merged = ranges[-2, 0] > 0
            for side in range(2):
                work += _improve(units, box, functions, side, is_merged, or_none or side == 0)
            merit = _choose_split(columns, ranges, box, blame)
            for feature in units.switches:
                merit -= blame[feature]
            if merit >= 0 or not is_merged:
                break
            ranges[-2, 0] = 0
        for side in range(2):
            for kind in range(2):
                function, summary = functions[side, kind], batch.summaries[at, side, kind]
                summary[0], summary[1] = extremes(box, function)
                summary[2] = _chance(standard_score(box, function))
    return work


def _improve(
    units: UnitTable,
    box: FeatureBox,
    functions: Floats,
    side: int,
    is_merged: bool,
    needs_all: bool,
) -> int:
    """Improve one side's functions, and return the work.

    A better cut gives better bounds, and they a better cut, so it goes on while that pays.
    """
    blame, own, every, other = box.spare[0], box.spare[1], box.spare[2], box.spare[3]
    cut, some, work = functions[side, ALL], functions[side, SOME], 0
    score, opposite = standard_score(box, cut), standard_score(box, functions[1 - side, ALL])
    count = len(units.starts) - 1 - (len(units.switches) > 0)
    first, stop = (count, count + 1) if is_merged else (0, count)
    for _ in range(_MOST_PASSES):
        if max(score, opposite) == math.inf:
            break
        for network in range(first, stop):
            work += bound_units(units, network, box, cut)
            _best_output(units, network, 1.0 - 2 * side, box, own, blame)
            least = most = 0.0  # A merged network's function has a slope for each other copy.
            for feature in units.switches:
                least, most = min(least, own[feature]), max(most, own[feature])
                own[feature] = 0.0
            copy(other, own)
            own[0] += least
            other[0] += most
            if is_merged:
                normalize(box, own)
                normalize(box, other)
            _keep_better(box, some, other)
            if network == first:
                copy(every, own)
            else:
                _both(box, every, own, other)
        before, score = score, _keep_better(box, cut, every if needs_all else some)
        gain, left = _chance(score) - _chance(before), _chance(-opposite) - _chance(score)
        if gain <= _LEAST_GAIN_OF_A_PASS * abs(left):
            break
    return work


def _chance(score: float) -> float:
    return math.erfc(-score / 2**0.5) / 2


def _best_output(
    units: UnitTable, network: int, sign: float, box: FeatureBox, best: Floats, blame: Floats
) -> None:
    """Try some lower lines for the ReLUs, and put the best of the functions in `best`."""
    found, best_score = units.bound[: len(best)], -math.inf
    for steep in _STEEP_CHORDS:
        blamed = blame[: len(blame) * (steep == _STEEP_CHORDS[0])]
        bound_output(units, network, sign, box, steep, blamed)
        for feature in range(len(blamed)):
            blamed[feature] += _BLAME_OF_A_SLOPE * abs(found[feature])
        normalize(box, found)
        score = standard_score(box, found)
        if not score < best_score:  # Also if it is NaN, so that nothing old stays in `best`.
            best_score = score
            copy(best, found)
        if score > _GOOD_SCORE:
            break


def _enter(columns: ColumnTable, batch: SignBatch, at: int, box: FeatureBox) -> None:
    """Describe the batch's box `at` in `box`, and give its ranges their chances."""
    listed = 0
    for column in range(len(columns.firsts)):
        start, stop = batch.ranges[at, column, 0], batch.ranges[at, column, 1]
        for context in range(columns.contexts[column], columns.contexts[column + 1]):
            below = columns.below[columns.below_firsts[context] :]
            batch.chances[context, at] = (below[stop] - below[start]) / columns.totals[context]
        odds = columns.odds_below[columns.firsts[column] :]
        mass, first = max(odds[stop] - odds[start], 1e-13), columns.features[column]
        for feature in range(first, columns.features[column + 1]):
            if columns.is_listed[column]:
                outcome = feature - first
                chance = (start <= outcome < stop) * (odds[outcome + 1] - odds[outcome]) / mass
                box.means[feature] = box.variances[feature] = chance
                continue
            own = columns.moments[columns.feature_firsts[feature] :]
            box.low[feature] = min(own[start, 0], own[stop - 1, 0])
            box.high[feature] = max(own[start, 0], own[stop - 1, 0])
            mean = (own[stop, 1] - own[start, 1]) / mass
            variance = max((own[stop, 2] - own[start, 2]) / mass - mean * mean, 0.0)
            box.means[feature] = mean + own[0, 0]
            box.variances[feature] = variance * (stop - start > 1)
        if columns.is_listed[column]:
            box.listed[listed, 0], box.listed[listed, 1] = first + start, first + stop
            listed += 1


def _keep_better(box: FeatureBox, own: Floats, other: Floats) -> float:
    """Put the one with the higher standard score in `own`, and return that score."""
    score, other_score = standard_score(box, own), standard_score(box, other)
    if other_score >= score:
        copy(own, other)
    return max(score, other_score)


def _both(box: FeatureBox, own: Floats, other: Floats, between: Floats) -> None:
    """Make `own` a function that is 0 or more only where both are."""
    deepest, other_deepest = extremes(box, own)[0], extremes(box, other)[0]
    if deepest >= 0:
        copy(own, other)
    if deepest >= 0 or other_deepest >= 0:
        return
    # Any slopes would do. These follow the function that is mostly the lesser.
    scale, other_scale = 1 / moments(box, own)[1], 1 / moments(box, other)[1]
    mix(between, scale, own, -other_scale, other)
    least, most = extremes(box, between)
    weight = max(most, 1e-100) / (max(most, 1e-100) + max(-least, 1e-100))
    mix(between, (weight - 1) * scale, own, -weight * other_scale, other)
    normalize(box, between)
    least = min(
        least_where(box, between, own, deepest, math.inf),
        least_where(box, between, other, other_deepest, math.inf),
    )
    mix(own, -1.0, between, 0.0, other)
    own[0] += least - margin(own)
    normalize(box, own)


def _choose_split(columns: ColumnTable, ranges: Integers, box: FeatureBox, blame: Floats) -> float:
    """Choose the cut at a range's mean that should take away the most blame, and return that."""
    best, ranges[-1, 0] = 0.0, -1
    for column in range(len(columns.firsts)):
        start, stop, first = ranges[column, 0], ranges[column, 1], columns.firsts[column]
        if stop - start == 1:
            continue
        width = 0.0
        for feature in range(columns.features[column], columns.features[column + 1]):
            width += blame[feature] * (box.high[feature] - box.low[feature])
            if columns.is_listed[column] and box.means[feature] > 0:
                width += blame[feature] * 2 / (stop - start)
        if width <= best:
            continue
        odds, places = columns.odds_below[first:], columns.places[first:]
        mass = max(odds[stop] - odds[start], 1e-13)
        mean = (columns.places_below[first + stop] - columns.places_below[first + start]) / mass
        cut, last = start + 1, stop - 1
        while cut < last:
            middle = (cut + last) // 2
            cut, last = (middle + 1, last) if places[middle] < mean else (cut, middle)
        share = min((odds[cut] - odds[start]) / mass, 1.0)
        kept = share * (places[cut - 1] - places[start])
        kept += (1 - share) * (places[stop - 1] - places[cut])
        merit = width * max(1 - kept / max(places[stop - 1] - places[start], 1e-12), 0.01)
        if merit > best:
            best, ranges[-1, 0], ranges[-1, 1] = merit, column, cut
    return best
