"""Linear functions on one box, as loops for numba.

A function is an array of slopes. Feature 0 is the constant 1, so its slope is the offset.
"""

import math
from typing import NamedTuple

from evenhand.ir.schema import Floats, Integers

_STEPS_OF_THE_DUAL = 2


class FeatureBox(NamedTuple):
    low: Floats
    high: Floats
    """Each feature's extremes, but 0 for the indicators of a listed column's outcomes."""
    listed: Integers
    """(listed columns, 2): the range of indicators of which one is 1."""
    means: Floats
    variances: Floats
    """They only steer. For an indicator, both are its chance."""
    sizes: Floats
    """Each feature's greatest absolute value in any box."""
    spare: Floats
    """Room for four functions."""


def extremes(box: FeatureBox, function: Floats) -> tuple[float, float]:
    least = most = 0.0
    for at in range(len(box.low)):
        one, other = function[at] * box.low[at], function[at] * box.high[at]
        least += one if one < other else other
        most += other if one < other else one
    for column in range(len(box.listed)):
        low = high = function[box.listed[column, 0]]
        for at in range(box.listed[column, 0] + 1, box.listed[column, 1]):
            low, high = min(low, function[at]), max(high, function[at])
        least, most = least + low, most + high
    return least, most


def _at_least_corner(
    box: FeatureBox, own: Floats, other: Floats, weight: float
) -> tuple[float, float]:
    """The two functions' values where `own + weight * other` is least."""
    first = second = 0.0
    for at in range(len(box.low)):
        low, high = box.low[at], box.high[at]
        value = low if own[at] + weight * other[at] > 0 else high
        first += own[at] * value
        second += other[at] * value
    for column in range(len(box.listed)):
        best = box.listed[column, 0]
        for at in range(best + 1, box.listed[column, 1]):
            if own[at] + weight * other[at] < own[best] + weight * other[best]:
                best = at
        first += own[best]
        second += other[best]
    return first, second


def least_where(
    box: FeatureBox, function: Floats, cut: Floats, deepest: float, enough: float
) -> float:
    """A lower bound where a normalized `cut` is negative, given `deepest`, the cut's least value.

    By weak duality, any weight of the cut gives one. The search for a good one ends at `enough`.
    """
    best, outside = _at_least_corner(box, function, cut, 0.0)
    if best >= enough or outside <= 0:
        return best
    before, after, inside = best, _at_least_corner(box, cut, function, 0.0)[1], deepest
    for _ in range(_STEPS_OF_THE_DUAL):
        weight = max((after - before) / (outside - inside), 0.0)
        value, side = _at_least_corner(box, function, cut, weight)
        best = max(best, value + weight * side)
        if side > 0:
            before, outside = value, side
        else:
            after, inside = value, side
    return best


def moments(box: FeatureBox, function: Floats) -> tuple[float, float]:
    """About its mean and its standard deviation, which is positive."""
    mean = variance = 0.0
    for at in range(len(box.low)):
        mean += function[at] * box.means[at]
        variance += function[at] * function[at] * box.variances[at]
    for column in range(len(box.listed)):
        own = 0.0
        for at in range(box.listed[column, 0], box.listed[column, 1]):
            own += function[at] * box.means[at]
        variance -= own * own
    return mean, math.sqrt(abs(variance)) + 1e-9 * abs(mean) + 1e-100


def standard_score(box: FeatureBox, function: Floats) -> float:
    """Its mean in deviations, or infinity if it is nowhere negative."""
    mean, deviation = moments(box, function)
    return math.inf if extremes(box, function)[0] >= 0 else mean / deviation


def copy(into: Floats, function: Floats) -> None:
    for at in range(len(into)):
        into[at] = function[at]


def mix(into: Floats, weight: float, own: Floats, other_weight: float, other: Floats) -> None:
    for at in range(len(into)):
        into[at] = weight * own[at] + other_weight * other[at]


def normalize(box: FeatureBox, function: Floats) -> None:
    """Scale its terms to a total of 1, and lower it by its `margin`.

    So where it is a cut with a weight, it pays for its own part of the rounding.
    """
    total = 1e-200
    for at in range(len(function)):
        total += abs(function[at]) * box.sizes[at]
    for at in range(len(function)):
        function[at] *= 1 / total
    function[0] -= margin(function)


def margin(function: Floats) -> float:
    """Exceeds the rounding of a few sums of its terms, if their absolute values total 1."""
    return (len(function) + 16) * 2.0**-48
