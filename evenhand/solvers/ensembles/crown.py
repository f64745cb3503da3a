"""Claim: in a box, a ReLU network's output lies between two linear functions of its features.

This is CROWN (Zhang et al., 2018). An unstable ReLU lies under the chord of its range, and above 0
and its own input. Substituting those lines, from the last layer back, leaves a sum over columns,
and each term is bounded over its own side of the box. Every bound is widened by its rounding.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from evenhand.ir.events import Event
from evenhand.ir.network import Key
from evenhand.ir.schema import Floats, Integers
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers.ensembles.domains import BoxBounds, OutcomeSets, split_merit

_MOST_LISTED = 128
_NUMBERS_IN_CACHE = 2**19


def back_substitute(
    network: ReluNetwork, ranges: Sequence[tuple[Floats, Floats]]
) -> tuple[Floats, Floats, Floats]:
    """Linear lower bounds on the units of the layer after `ranges`, and then on their negations.

    `ranges` has each earlier layer's least and greatest inputs to its ReLUs, as (boxes, units).
    Returns the slopes (boxes, 2 * units, features), the offsets (boxes, 2 * units), and their
    sensitivity to the first layer (boxes, its units). The caller allows for rounding.
    """
    weights, biases, depth = network.weights, network.biases, len(ranges)
    slopes = np.concatenate([weights[depth].T, -weights[depth].T])[None]
    offsets = sensitivity = np.concatenate([biases[depth], -biases[depth]])[None]
    for below in reversed(range(depth)):
        low, high = ranges[below]
        positive, negative = np.maximum(high, 0), np.minimum(low, 0)
        chord = positive / np.maximum(positive - negative, math.ulp(0))
        falling = np.minimum(slopes, 0)
        offsets = offsets - (falling @ (chord * negative)[:, :, None])[:, :, 0]
        slopes = (slopes - falling) * (chord > 0.5)[:, None] + falling * chord[:, None]
        sensitivity = np.abs(slopes).sum(axis=1)
        offsets += slopes @ biases[below]
        flat = slopes.reshape(-1, slopes.shape[2]) @ weights[below].T
        slopes = flat.reshape(*slopes.shape[:2], -1)
    return slopes, offsets, sensitivity


def rounding_slacks(network: ReluNetwork) -> list[Floats]:
    """For each layer's units, how far rounding may move a bound from `back_substitute`."""
    sizes = np.concatenate([np.abs(table).max(axis=0) for table in network.inputs.values()])
    terms, slacks = 8, []
    for weights, bias in zip(network.weights, network.biases, strict=True):
        # A chord's offset at most doubles what passes through a layer.
        sizes = 2 * (sizes @ np.abs(weights) + np.abs(bias))
        terms += len(weights) + 8
        slacks.append(sizes * terms * 2.0**-51)
    return slacks


class _Column:
    """One column's features, and what is known of each set of its outcomes that has come up."""

    def __init__(self, position: int, sets: OutcomeSets, table: Floats, weights: Floats) -> None:
        self.position, self.sets, self.table, self.weights = position, sets, table, weights
        self.is_listed = table.shape[1] > 1 and len(table) <= _MOST_LISTED
        self._summaries: dict[int, tuple[Floats, ...]] = {}

    def summaries(self, boxes: Integers) -> list[Floats]:
        distinct, positions = np.unique(boxes[:, self.position], return_inverse=True)
        for number in set(distinct.tolist()) - self._summaries.keys():
            self._summaries[number] = self._summarize(number)
        known = zip(*(self._summaries[number] for number in distinct.tolist()), strict=True)
        return [np.array(each)[positions] for each in known]

    def _summarize(self, number: int) -> tuple[Floats, ...]:
        """Of a set: its least and greatest terms (units,), its mask or hull, and its `_cut`."""
        outcomes = np.arange(len(self.table))
        is_member = Event(None, self.sets.edges[number]).holds(outcomes) & (self.sets.int_odds > 0)
        # An empty side has no mass, so any bounds will do.
        members = np.flatnonzero(is_member) if is_member.any() else outcomes[:1]
        features, int_odds = self.table[members], self.sets.int_odds[members] + 1.0
        hull = np.array([features.min(axis=0), features.max(axis=0)])
        shares = (hull if self.table.shape[1] == 1 else features) @ self.weights
        cut, odds, narrowing = self._cut(members, features, int_odds / int_odds.sum())
        extent = np.where(is_member, 0, np.inf) if self.is_listed else hull
        return shares.min(axis=0), shares.max(axis=0), extent, np.array([cut, odds, narrowing])

    def _cut(self, members: Integers, features: Floats, odds: Floats) -> tuple[int, float, float]:
        """A set to cut by, its chance, and the share of the range that is expected to go."""
        spread = np.ptp(features, axis=0) * np.abs(self.weights).sum(axis=1)
        if not spread.any():
            return 0, 1.0, 0.0
        mean = odds @ features
        feature = features[
            :, np.argmax(odds @ np.abs(features - mean) * (spread > 0) + spread / 1e9)
        ]
        inside = feature <= np.clip(
            odds @ feature, feature.min(), np.nextafter(feature.max(), -np.inf)
        )
        kept = sum(
            odds[part].sum() * (np.ptp(features[part], axis=0) @ np.abs(self.weights).sum(axis=1))
            for part in (inside, ~inside)
        )
        # Outcomes that are not members follow their neighbors, which keeps the cut to few runs.
        nearest = np.searchsorted(members, np.arange(len(self.table))).clip(max=len(members) - 1)
        cut = self.sets.number(Event.where(None, inside[nearest]).edges)
        return cut, float(odds[inside].sum().clip(1e-12, 1 - 1e-12)), 1 - kept / spread.sum()

    def least(self, slopes: Floats, extent: Floats) -> Floats:
        """Minimize `slopes` (boxes, functions, features) over each box: (boxes, functions)."""
        if self.is_listed:
            values = slopes.reshape(-1, slopes.shape[2]) @ self.table.T
            return np.asarray((values.reshape(*slopes.shape[:2], -1) + extent[:, None]).min(axis=2))
        return np.asarray(np.minimum(slopes * extent[:, :1], slopes * extent[:, 1:]).sum(axis=2))


class CrownDomain:
    cost_of_a_set = 1e5

    def __init__(self, network: ReluNetwork, sets: Mapping[Key, OutcomeSets]) -> None:
        self.network = network
        ends = np.cumsum([0, *(table.shape[1] for table in network.inputs.values())])
        self.spans = list(map(slice, ends, ends[1:]))
        position = {key: at for at, key in enumerate(sets)}
        self.columns = [
            _Column(position[key], sets[key], table, network.weights[0][span])
            for (key, table), span in zip(network.inputs.items(), self.spans, strict=True)
        ]
        self.slacks = rounding_slacks(network)
        widths = [len(weights) for weights in network.weights]
        self.functions = 2 * max(len(bias) for bias in network.biases[1:] or network.biases)
        self.numbers = self.functions * max(widths) + widths[-1] * len(self.columns)
        functions = 2 * sum(map(len, network.biases[1:]))
        self.cost = 8.0 * functions * sum(widths) + 10.0 * len(network.biases[0]) * len(
            self.columns
        )

    def bound_boxes(self, boxes: Integers) -> BoxBounds:
        batch = max(_NUMBERS_IN_CACHE // self.numbers, 64)
        parts = (self._bound_batch(boxes[at : at + batch]) for at in range(0, len(boxes), batch))
        return BoxBounds(*map(np.concatenate, zip(*parts, strict=True)))

    def _bound_batch(self, boxes: Integers) -> BoxBounds:
        network, count = self.network, len(boxes)
        lows, highs, extents, cuts = zip(
            *(each.summaries(boxes) for each in self.columns), strict=True
        )
        bias, slack = network.biases[0], self.slacks[0]
        ranges = [(sum(lows, bias - slack), sum(highs, bias + slack))]
        sensitivity = np.ones((count, 1))
        for depth in range(1, len(network.weights)):
            slopes, offsets, sensitivity = back_substitute(network, ranges)
            for column, span, extent in zip(self.columns, self.spans, extents, strict=True):
                offsets += column.least(slopes[:, :, span], extent)
            low, negated_high = np.split(offsets, 2, axis=1)
            ranges.append((low - self.slacks[depth], self.slacks[depth] - negated_high))
        least, most = ranges[-1][0][:, 0], ranges[-1][1][:, 0]

        cut, odds, share = np.array(cuts).transpose(2, 0, 1)
        widths = np.array(
            [((b - a) * sensitivity).sum(axis=1) for a, b in zip(lows, highs, strict=True)]
        )
        merits = split_merit(widths * share / (most - least + 1e-300), odds, 1 - odds)
        best, rows = merits.argmax(axis=0), np.arange(count)
        positions = np.array([each.position for each in self.columns])
        return BoxBounds(
            least > network.error,
            most < -network.error,
            merits[best, rows],
            positions[best],
            cut[best, rows].astype(np.int64),
        )
