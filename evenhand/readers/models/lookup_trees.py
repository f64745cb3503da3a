"""A table of values over the bins of a few features, as a decision tree that looks them up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.schema import Floats, Integers
from evenhand.readers.models.splits import Nodes


@dataclass(frozen=True, eq=False)
class TableAxis:
    """One axis of a table. Bin i holds the values above threshold i - 1, up to threshold i."""

    feature: int
    thresholds: Floats


def lookup_tree(table: NDArray[Any], axes: Sequence[TableAxis]) -> tuple[Nodes, NDArray[Any]]:
    """The tree, and its values (nodes, scores), from `table` (bins of each axis..., scores).

    It halves one axis after another, and never parts neighboring bins that hold the same values.
    Axes along which the values change most often come first, which leaves long runs to the rest.
    """
    order = np.argsort([-_share_changing(table, at) for at in range(len(axes))], kind="stable")
    table = np.ascontiguousarray(table.transpose(*order, len(axes)))
    splits: list[tuple[Integers, int, Floats, Integers]] = []
    # The nodes that are still open, and the cell of the axes so far that each stands for.
    nodes, cells, count = np.zeros(1, np.int64), np.zeros(1, np.int64), 1
    for depth, axis in enumerate(axes[at] for at in order):
        size = table.shape[depth]
        slices = table.reshape(-1, size, table[(0,) * (depth + 1)].size)[cells]
        is_start = np.ones((len(cells), size), dtype=bool)
        is_start[:, 1:] = (slices[:, 1:] != slices[:, :-1]).any(axis=2)
        owners, starts = np.nonzero(is_start)
        stop = is_start.sum(axis=1).cumsum()
        first, runs = np.r_[0, stop[:-1]], np.empty(len(starts), np.int64)
        while True:
            runs[first] = nodes
            if not (is_wide := stop - first > 1).any():
                break
            nodes, first, stop = nodes[is_wide], first[is_wide], stop[is_wide]
            middle, children = (first + stop) // 2, count + np.arange(2 * len(nodes))
            splits.append((nodes, axis.feature, axis.thresholds[starts[middle] - 1], children))
            nodes, count = children, count + len(children)
            first, stop = np.concatenate([first, middle]), np.concatenate([middle, stop])
        nodes, cells = runs, cells[owners] * size + starts

    feature, threshold = np.zeros(count, np.int64), np.zeros(count)
    sides, values = np.full((2, count), -1), np.zeros((count, table.shape[-1]), table.dtype)
    for parents, tested, thresholds, children in splits:
        feature[parents], threshold[parents] = tested, thresholds
        sides[:, parents] = children.reshape(2, -1)
    values[nodes] = table.reshape(-1, table.shape[-1])[cells]
    return Nodes(feature, threshold, False, sides[0], sides[1]), values


def _share_changing(table: NDArray[Any], axis: int) -> float:
    slices = np.moveaxis(table, axis, 0)
    return np.count_nonzero(slices[1:] != slices[:-1]) / max(slices[1:].size, 1)
