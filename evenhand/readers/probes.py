"""Rows at a compiled model's thresholds, where a misreading of the model would show."""

from collections.abc import Iterator, Mapping

import numpy as np

from evenhand.ir.events import LEAF, AtLeast, Tree, total
from evenhand.ir.models import Model
from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Integers

_ROWS_NEAR_A_MARGIN = 16
_EDGES_OF_A_TEST = 4

_Change = tuple[Key, Integers, Integers]
"""A column, some rows, and the value to give each of them."""


def probes(
    model: Model, values: Assignments, sizes: Mapping[Key, int], count: int
) -> dict[Key, Integers]:
    """Real rows, each with one column moved to the nearest value on one side of a threshold."""
    changes = [change for tree in model.trees for change in _at_splits(tree, values, sizes, count)]
    changes += [change for each in model.margins for change in _at_margin(each, values, count)]
    rows = np.concatenate([np.zeros(1, dtype=np.int64), *(rows for _, rows, _ in changes)])
    changed = {column: codes[rows] for column, codes in values.items()}
    start = 1
    for column, _, new in changes:
        changed[column][start : start + len(new)] = new
        start += len(new)
    return changed


def _at_splits(
    tree: Tree, values: Assignments, sizes: Mapping[Key, int], count: int
) -> Iterator[_Change]:
    visitor = np.full(len(tree.test), -1)
    for rows, nodes in tree.walk(values, count):
        visitor[nodes] = rows
    moves: dict[Key, list[tuple[int, int]]] = {}
    for node in np.flatnonzero((visitor >= 0) & (tree.test != LEAF)):
        event = tree.events[tree.test[node]]
        # A gap comes last among a column's values, and has a direction of its own.
        near = {sizes[event.key] - 1}
        near.update(
            max(edge - back, 0) for edge in event.edges[:_EDGES_OF_A_TEST] for back in (0, 1)
        )
        moves.setdefault(event.key, []).extend((visitor[node], value) for value in near)
    for column, pairs in moves.items():
        rows, new = np.array(pairs).T
        yield column, rows, new


def _at_margin(margin: AtLeast, values: Assignments, count: int) -> Iterator[_Change]:
    surplus = total(margin.low, values, count) - margin.bound
    rows = np.argpartition(np.abs(surplus), min(_ROWS_NEAR_A_MARGIN, count - 1))
    rows = rows[:_ROWS_NEAR_A_MARGIN]
    for column, weights in margin.low.items():
        order = np.argsort(weights)
        enough = np.searchsorted(weights[order], weights[values[column][rows]] - surplus[rows])
        for position in (enough - 1, enough):
            yield column, rows, order[position.clip(0, len(order) - 1)]
