"""Passes over a node's rows, which `order` lists once for each feature, sorted by that feature.

A cut at position p has the first p rows on its left.
"""

import math

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.schema import Floats, Integers
from evenhand.support.jit import compiled
from evenhand.verifiers.trees.impurity import cost

Values = NDArray[np.float32]
Positions = NDArray[np.int32]
_Sums = tuple[float, float, float]
"""The rows left of a cut, and the sum of squared class counts on each side."""


@compiled
def narrow(order: Positions, column: Values, threshold: float, left: bool, size: int) -> Positions:
    """The order of the `size` rows on one side of a cut."""
    kept = np.empty((len(order), size), np.int32)
    for feature in range(len(order)):
        filled = 0
        for row in order[feature]:
            if filled < size:
                kept[feature, filled] = row
                filled += (column[row] <= threshold) == left
    return kept


@compiled
def tally(rows: Positions, labels: Integers, traits: Floats, classes: int) -> Floats:
    sums = np.zeros((classes, 3))
    for row in rows:
        for trait in range(3):
            sums[labels[row], trait] += traits[row, trait]
    return sums


@compiled
def divide(
    cells: Positions, count: int, rows: Positions, column: Values, threshold: float
) -> tuple[Positions, Integers, Integers]:
    """Split cells by a cut on `rows`. Returns each row's cell, and each cell's size and example."""
    divided = np.empty(len(cells), np.int32)
    for row in range(len(cells)):
        divided[row] = 2 * cells[row]
    for row in rows:
        divided[row] += column[row] <= threshold
    names, sizes = np.zeros(2 * count, np.int64), np.zeros(2 * count, np.int64)
    examples = np.zeros(2 * count, np.int64)
    used = 0
    for row in range(len(cells)):
        if not names[divided[row]]:
            examples[used] = row
            used += 1
            names[divided[row]] = used
        divided[row] = names[divided[row]] - 1
        sizes[divided[row]] += 1
    return divided, sizes[:used], examples[:used]


@compiled
def leading_run(order: Positions, column: Values) -> int:
    """How many rows share the least value, if most do, as in a one-hot feature. Otherwise 1.

    No cut lies among them, so a sweep counts the other rows and subtracts.
    """
    low, high = len(order) // 2, len(order)
    if not high or column[order[low]] != column[order[0]]:
        return 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if column[order[middle]] == column[order[0]] else (low, middle)
    return high


def no_additions(order: Positions) -> tuple[Values, Integers]:
    return np.empty((len(order), 0), np.float32), np.empty((len(order), 0), np.int64)


@compiled
def _pass(label: int, rows: float, left: Floats, counts: Floats, sums: _Sums) -> _Sums:
    """Move rows to the left of a cut. With `sums`, Gini needs no loop over the classes."""
    if label == len(left):
        return sums
    before = left[label]
    left[label] += rows
    gained = rows * (2 * before + rows)
    return sums[0] + rows, sums[1] + gained, sums[2] + gained - 2 * rows * counts[label]


@compiled
def best_cuts(
    order: Positions,
    features: Integers,
    values: Values,
    labels: Integers,
    added_values: Values,
    added_labels: Integers,
    counts: Floats,
    entropy: bool,
    least_side: int,
    least_gap: float,
) -> tuple[Floats, Integers, Floats, Floats]:
    """The cheapest legal cut on each of `features`: its cost, its position, and the class counts
    on its sides. Last comes a floor under the cost of every cut on the feature, legal or not.

    Removed rows have a label past the last class. Added rows are sorted for each feature.
    """
    width, size = order.shape
    classes = len(counts)
    costs, floors = np.full(width, math.inf), np.full(width, cost(counts, entropy))
    positions, sides = np.zeros(width, np.int64), np.zeros((width, 2, classes))
    given, left, right = np.zeros(classes + 1), np.zeros(classes), np.zeros(classes)
    whole = squares = 0.0
    for count in counts:
        whole, squares = whole + count, squares + count * count
    for row in order[0]:
        given[labels[row]] += 1
    for feature in features:
        rows, column, merged = order[feature], values[feature], 0
        first = leading_run(rows, column)
        sums = 0.0, 0.0, squares
        for label in range(classes):
            left[label] = 0
            sums = _pass(label, given[label] if first > 1 else 0.0, left, counts, sums)
        for row in rows[first - 1 if first > 1 else size :]:
            sums = _pass(labels[row], -1.0, left, counts, sums)
        for position in range(first, size):
            sums = _pass(labels[rows[position - 1]], 1.0, left, counts, sums)
            low, high = np.float64(column[rows[position - 1]]), np.float64(column[rows[position]])
            if low == high:
                continue
            while merged < added_labels.shape[1] and added_values[feature, merged] <= (
                low / 2 + high / 2
            ):
                sums = _pass(added_labels[feature, merged], 1.0, left, counts, sums)
                merged += 1
            total = whole - sums[1] / max(sums[0], 1) - sums[2] / max(whole - sums[0], 1)
            if entropy:
                for label in range(classes):
                    right[label] = counts[label] - left[label]
                total = cost(left, entropy) + cost(right, entropy)
            floors[feature] = min(floors[feature], total)
            is_legal = high - low > least_gap and least_side <= position <= size - least_side
            if is_legal and total < costs[feature]:
                costs[feature], positions[feature] = total, position
                for label in range(classes):
                    sides[feature, 0, label] = left[label]
                    sides[feature, 1, label] = counts[label] - left[label]
    return costs, positions, sides, floors
