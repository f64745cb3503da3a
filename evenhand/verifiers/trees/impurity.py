"""Linear bounds on the cost of one side of a split: its size times its impurity.

The cost is the size times a sum over classes of one concave function of the class's share. So it
lies under every tangent plane, and over the sum of that function's chords on any ranges that hold
the shares. Both are linear in the class counts, that is, they charge each row a price by class.

With Gini, two classes and flips alone, nothing need be lost. The root of the cost that a cut saves
is then a fixed multiple of the distance between its sides' shares. Given the sign of that
difference, the root is linear in the counts, and it ranks the cuts of a node as their costs do.
"""

import math

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.jit import compiled

ROWS, FLIPPABLE, REMOVABLE = range(3)
"""The last axis of a tally, whose axis before it is the class."""
FLIPS, REMOVALS, ADDITIONS = range(3)
"""The entries of a budget's totals."""
TIE = 1e-9
"""Costs this close, for each row counted, are a tie. It is far above any rounding error."""
ROOT_TIE = 1e-7
"""The same for `root_prices`, since a root magnifies the rounding of a saving near 0."""


@compiled
def class_impurity(share: float, entropy: bool) -> float:
    if entropy:
        return -share * math.log(share) if share > 0 else 0.0
    return share * (1 - share)


@compiled
def cost(counts: Floats, entropy: bool) -> float:
    size = squares = impurity = 0.0
    for label in range(len(counts)):
        size += counts[label]
        squares += counts[label] * counts[label]
    if size <= 0:
        return 0.0
    if not entropy:
        return size - squares / size
    for label in range(len(counts)):
        impurity += class_impurity(counts[label] / size, entropy)
    return size * impurity


def dearest_row(rows: float, entropy: bool) -> float:
    """The most that one row adds to the cost of a side of up to `rows`. It never lowers it."""
    return 1 + math.log(rows) if entropy else 2


def tangent(counts: Floats, entropy: bool, least: float) -> Floats:
    """Prices that never total less than the cost, and equal it at `counts`.

    Entropy would put an infinite price on an absent class, so it counts at least `least` of each.
    """
    counts = np.maximum(counts, least if entropy else 1e-12)
    shares = counts / counts.sum(axis=-1, keepdims=True)
    if entropy:
        return np.asarray(-np.log(shares))
    return np.asarray(1 - 2 * shares + (shares * shares).sum(axis=-1, keepdims=True))


@compiled
def secant(ranges: Floats, tally: Floats, totals: Integers, entropy: bool, prices: Floats) -> None:
    """Write prices that never total more than the cost while each share is in its range.

    At the given shares each chord sags below its curve. A share closes that gap at most in
    proportion to how far it moves toward an end of its range, and the changes move only so much
    share in all. With many classes, most of the sag is therefore left, and is added back.
    """
    base = size = sags = rising = falling = 0.0
    for label in range(len(prices)):
        size += tally[label, ROWS]
    for label in range(len(prices)):
        low, high = ranges[label, 0], ranges[label, 1]
        at_low, at_high = class_impurity(low, entropy), class_impurity(high, entropy)
        if high - low > 1e-12:
            prices[label] = (at_high - at_low) / (high - low)
            base += at_low - prices[label] * low
        else:
            prices[label] = 0.0
            base += min(at_low, at_high)
        share = tally[label, ROWS] / max(size, 1)
        if low + 1e-12 < share < high - 1e-12:
            sag = class_impurity(share, entropy) - at_low - prices[label] * (share - low)
            sags += sag
            rising, falling = max(rising, sag / (high - share)), max(falling, sag / (share - low))
    moved = (totals[FLIPS] + totals[REMOVALS] + totals[ADDITIONS]) / max(
        size + totals[ADDITIONS], 1
    )
    base += max(sags - moved * (rising + falling), 0)
    for label in range(len(prices)):
        prices[label] += base


@compiled
def root_prices(first: float, second: float, sign: float, prices: Floats) -> None:
    """Write prices, by side and class, for a cut into sides of these sizes.

    Their total is a constant of the node less the scaled root of the saving, if `sign` is that of
    class 1's share on the first side less its share on the second. Otherwise it is greater.
    """
    level = math.sqrt(first + second)  # It keeps every price above 0.
    prices[0, 0] = prices[1, 0] = level
    prices[0, 1] = level - sign * math.sqrt(second / max(first, 1))
    prices[1, 1] = level + sign * math.sqrt(first / max(second, 1))


@compiled
def share_ranges(tally: Floats, totals: Integers, addable: Flags, ranges: Floats) -> None:
    """Write the least and the greatest share that each class can have after the changes."""
    size = flippable = removable = 0.0
    addable_classes = 0
    for label in range(len(tally)):
        size += tally[label, ROWS]
        flippable += tally[label, FLIPPABLE]
        removable += tally[label, REMOVABLE]
        addable_classes += addable[label]
    for label in range(len(tally)):
        rows, flips, removals = tally[label, ROWS], tally[label, FLIPPABLE], tally[label, REMOVABLE]
        diluted = addable_classes > addable[label]
        ranges[label, 0] = _least_share(rows, flips, removals, diluted, size, totals)
        ranges[label, 1] = 1 - _least_share(
            size - rows, flippable - flips, removable - removals, addable[label], size, totals
        )


@compiled
def _least_share(
    rows: float, flippable: float, removable: float, diluted: bool, size: float, totals: Integers
) -> float:
    removed = min(removable, totals[REMOVALS])
    kept = rows - removed - min(flippable, totals[FLIPS])
    return float(kept / (size - removed + diluted * totals[ADDITIONS])) if kept > 0 else 0.0
