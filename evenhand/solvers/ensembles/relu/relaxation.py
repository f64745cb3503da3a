"""Claim: in a region, a linear function is 0 or more only where a network has a given sign.

The region is the part of a box that a cut leaves. Units that are on or off throughout it are folded
away, so each unit is a linear function of the features and the earlier unstable units. Those are
replaced by lines, from the last back, as in CROWN (Zhang et al., 2018). The cut narrows every
unit's range, and so its lines, as in INVPROP (Kotha et al., 2023).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Floats, Integers
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers.ensembles.relu.linear import FeatureBox, extremes, least_where

_OFF, _ON = -2, -1


class UnitTable(NamedTuple):
    """The units of some networks, end to end, and room to work on them."""

    starts: Integers
    """Each network's first unit, and then their number. Its last is its output."""
    sources: Integers
    """(units, 2): the range of the layer before, which is empty for the first."""
    weights: Floats
    """A row for each unit: its bias, and its weights on that layer or the features."""
    slacks: Floats
    """How far rounding may move a unit's bounds. An output's includes the network's error."""
    switches: Integers
    """If any, the last network is the first, or another where just one of these features is 1."""
    rows: Floats
    """Each unit's input, as slopes on the features and then the unstable units."""
    lengths: Integers
    states: Integers
    """_OFF, _ON, or the unit's place in a row."""
    unstable: Integers
    """The unit at each place in a row."""
    ranges: Floats
    """(2, units): the least and greatest outputs."""
    lows: Floats
    """The least inputs."""
    chords: Floats
    """For each place, the slope of the line above its ReLU."""
    steepness: Floats
    """(places, features): about how fast the unit's input changes."""
    bound: Floats
    """The row that is being relaxed."""

    @classmethod
    def of(
        cls, networks: Sequence[ReluNetwork], slacks: Floats, features: int, switches: Integers
    ) -> "UnitTable":
        layers = [
            (np.column_stack([bias, weights.T]), len(weights) if depth else 0)
            for each in networks
            for depth, (weights, bias) in enumerate(zip(each.weights, each.biases, strict=True))
        ]
        widths = [len(own) for own, _ in layers]
        ends = np.cumsum([0, *widths])
        sources = np.repeat(np.c_[ends[:-1] - [n for _, n in layers], ends[:-1]], widths, axis=0)
        weights = np.zeros((ends[-1], max(features, *(own.shape[1] for own, _ in layers))))
        for start, (own, _) in zip(ends, layers, strict=False):
            weights[start : start + len(own), : own.shape[1]] = own
        counts = [sum(map(len, each.biases)) for each in networks]
        units, places = len(weights), features + max(counts)
        slacks[np.cumsum(counts) - 1] += [each.error for each in networks]
        return cls(
            starts=np.cumsum([0, *counts]),
            sources=np.ascontiguousarray(sources),
            weights=weights,
            slacks=slacks,
            switches=switches,
            rows=np.zeros((units, places)),
            lengths=np.zeros(units, dtype=np.int64),
            states=np.zeros(units, dtype=np.int64),
            unstable=np.zeros(places, dtype=np.int64),
            ranges=np.zeros((2, units)),
            lows=np.zeros(units),
            chords=np.zeros(places),
            steepness=np.zeros((places, features)),
            bound=np.zeros(places),
        )


def bound_units(units: UnitTable, network: int, box: FeatureBox, cut: Floats) -> int:
    """Fold a network's units and bound them where `cut` is negative. Returns the work."""
    features = length = places = len(cut)
    deepest = extremes(box, cut)[0]
    bound, output, work = units.bound, units.starts[network + 1] - 1, 0
    for unit in range(units.starts[network], output):
        first, stop = units.sources[unit, 0], units.sources[unit, 1]
        if unit == stop:
            length = places
        low, high = _interval(units, unit)
        state, steepness = _ON, units.steepness[places]
        for sign in (-1.0, 1.0):
            if high <= 0 or (sign > 0 and low >= 0):
                break
            if sign < 0:
                _fold(units, unit, length)
            _relax(units, unit, sign, features)
            least = least_where(box, bound, cut, deepest, 0.0) - units.slacks[unit]
            low, high = (low, min(high, -least)) if sign < 0 else (max(low, least), high)
            for at in range(features):
                steepness[at] = abs(bound[at]) + (steepness[at] if sign > 0 else 0.0)
            work += ((stop - first) // 4 + length - features + 8) * (length + 32)
        if high <= 0:
            state = _OFF
        elif low < 0:
            state, places = places, places + 1
            units.unstable[state], units.chords[state] = unit, high / (high - low)
        units.states[unit], units.lows[unit] = state, low
        units.ranges[0, unit], units.ranges[1, unit] = max(low, 0.0), max(high, 0.0)
    _fold(units, output, places)
    return work + (places - features + 4) * (places + 256)


def bound_output(
    units: UnitTable, network: int, sign: float, box: FeatureBox, steep: float, blame: Floats
) -> None:
    """Put in `units.bound` a function that is not negative only where `sign` is the output's.

    A ReLU's lower line is its input if its chord is over `steep`, and else 0. `blame` grows by
    about how much of the lines' gaps is due to a unit of each feature's range.
    """
    output, features, bound = units.starts[network + 1] - 1, len(box.low), units.bound
    for at in range(units.lengths[output]):
        bound[at] = sign * units.rows[output, at]
    bound[0] -= units.slacks[output]
    for place in range(units.lengths[output] - 1, features - 1, -1):
        weight, chord, unit = bound[place], units.chords[place], units.unstable[place]
        gap = max(-weight, weight / 32) * chord * (1 - chord)
        for at in range(len(blame)):
            blame[at] += gap * units.steepness[place, at]
        if weight < 0:
            least, most = extremes(box, bound)
            for at in range(features, place):
                term = bound[at] * units.ranges[1, units.unstable[at]]
                least, most = least + min(term, 0.0), most + max(term, 0.0)
            # If the other terms are positive, only a unit that is on can outweigh them. Once it
            # outweighs their greatest value, the sign is lost however high the line is.
            if least <= units.slacks[output]:
                high = min(units.ranges[1, unit], max(most + units.slacks[output], 0.0) / -weight)
                weight *= high / (high - units.lows[unit])
                bound[0] -= weight * units.lows[unit]
        elif chord <= steep:
            continue
        _add(bound, weight, units, unit)


def _interval(units: UnitTable, unit: int) -> tuple[float, float]:
    """Its input's range, from those of the layer before. That is at times the tighter."""
    first, stop = units.sources[unit, 0], units.sources[unit, 1]
    if first == stop:
        return -math.inf, math.inf
    weights, lows, highs = units.weights[unit, 1:], units.ranges[0, first:], units.ranges[1, first:]
    low = high = units.weights[unit, 0]
    for at in range(stop - first):
        one, other = weights[at] * lows[at], weights[at] * highs[at]
        low += min(one, other)
        high += max(one, other)
    return low - units.slacks[unit], high + units.slacks[unit]


def _fold(units: UnitTable, unit: int, length: int) -> None:
    first, stop = units.sources[unit, 0], units.sources[unit, 1]
    row, weights = units.rows[unit], units.weights[unit]
    units.lengths[unit] = length
    if first == stop:
        for at in range(length):
            row[at] = weights[at]
        return
    for at in range(length):
        row[at] = 0.0
    row[0] = weights[0]
    for source in range(first, stop):
        state, weight = units.states[source], weights[1 + source - first]
        if state == _ON:
            _add(row, weight, units, source)
        elif state != _OFF:
            row[state] = weight


def _relax(units: UnitTable, unit: int, sign: float, features: int) -> None:
    """Put a function below `sign` times the unit's input in `units.bound`."""
    bound, row, offset = units.bound, units.rows[unit], 0.0
    for at in range(units.lengths[unit]):
        bound[at] = sign * row[at]
    for place in range(units.lengths[unit] - 1, features - 1, -1):
        chord, source = units.chords[place], units.unstable[place]
        weight = min(bound[place], 0.0) * chord
        offset -= weight * units.lows[source]
        weight += max(bound[place], 0.0) * (chord > 0.5)
        if weight != 0:
            _add(bound, weight, units, source)
    bound[0] += offset


def _add(into: Floats, weight: float, units: UnitTable, unit: int) -> None:
    row = units.rows[unit]
    for at in range(units.lengths[unit]):
        into[at] += weight * row[at]
