"""Class counts by bins of each feature's values, and the votes that one more split can bring.

Claim: a query that `within_reach` leaves out keeps its class in the node and on its side of any
split of the node, on every allowed table. A threshold from a bin's least value up to the next
bin's has the earlier bins on its left and the later ones on its right, so each side's counts are
known but for that one bin.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.jit import compiled
from evenhand.verifiers.trees.split_domain import least_count
from evenhand.verifiers.trees.sweeps import Positions, Values

MOST_BINS = 128


class ValueBins(NamedTuple):
    """The bins of all features are numbered in one sequence."""

    codes: NDArray[np.uint8]
    """By row and feature: the bin, counted from the feature's first."""
    starts: Integers
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, values: Values, order: Positions) -> "ValueBins":
        # Small leaves are cut from the ends of a feature, so the bins are finer there.
        shares = (1 - np.cos(np.linspace(0, np.pi, MOST_BINS))) / 2
        codes, lows, highs = np.empty(values.shape[::-1], np.uint8), [], []
        for feature, column in enumerate(values):
            ascending = column[order[feature]]
            firsts = np.flatnonzero(np.append(True, ascending[1:] > ascending[:-1]))
            if len(firsts) > MOST_BINS:
                wanted = (shares * (len(column) - 1)).astype(int)
                firsts = np.unique(firsts[np.searchsorted(firsts, wanted, "right") - 1])
            ends = np.append(firsts[1:], len(column))
            codes[order[feature], feature] = np.repeat(np.arange(len(firsts)), ends - firsts)
            lows.append(ascending[firsts])
            highs.append(ascending[ends - 1])
        starts = np.cumsum([0, *map(len, lows)], dtype=np.int64)
        return cls(codes, starts, *(np.concatenate(each, dtype=float) for each in (lows, highs)))


@compiled
def histogram(bins: ValueBins, rows: Positions, labels: Integers, classes: int) -> Floats:
    counts = np.zeros((len(bins.lows), classes))
    for row in rows:
        for feature in range(bins.codes.shape[1]):
            counts[bins.starts[feature] + bins.codes[row, feature], labels[row]] += 1
    return counts


@compiled
def within_reach(
    bins: ValueBins,
    counts: Floats,
    totals: Integers,
    values: Values,
    queries: Integers,
    own: Integers,
) -> Flags:
    """Which queries may lose their `own` class in the node of this histogram, or one level down."""
    classes, found = counts.shape[1], np.zeros(len(queries), np.bool_)
    passed, reach = np.zeros(classes), np.zeros(classes)
    for feature in range(len(values)):
        first, end = bins.starts[feature], bins.starts[feature + 1]
        for sign in (1, -1):  # The right side is the left side of the mirrored feature.
            for label in range(classes):
                passed[label], reach[label] = 0, -math.inf
            for step in range(end - first + 1):
                slot = first + step - 1 if sign > 0 else end - step
                least = least_count(passed, totals, True)
                if step:
                    for label in range(classes):
                        passed[label] += counts[slot, label]
                    if bins.lows[slot] == bins.highs[slot]:
                        least = least_count(passed, totals, True)
                edge = math.inf
                if step < end - first:
                    edge = bins.lows[slot + 1] if sign > 0 else -bins.highs[slot - 1]
                for label in range(classes):
                    if passed[label] >= least:
                        reach[label] = edge
            for at in range(len(queries)):
                value = sign * np.float64(values[feature, queries[at]])
                for label in range(classes):
                    found[at] |= value < reach[label] and label != own[at]
    return found
