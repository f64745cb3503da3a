"""Rows at a compiled model's thresholds, where a misreading of the model would show."""

from collections.abc import Iterator, Mapping

import numpy as np

from evenhand.ir.events import LEAF, Branches, PBConstraint, total
from evenhand.ir.models import Model
from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Integers
from evenhand.ir.scores import LinkedSum, ReluNetwork, Score, TreeSum

_ROWS_NEAR_A_MARGIN = 16
_EDGES_OF_A_TEST = 4
_ROWS_SEARCHED = 1024
_PROBES_OF_A_SCORE = 2048
_VALUES_TRIED = 16
_WALKS_CHECKED = 2**20
_CELLS_PROBED = 2**22

_Change = tuple[Key, Integers, Integers]
"""A column, some rows, and the value to give each of them."""


def rows_to_check(model: Model, count: int) -> Integers:
    """All the rows, unless walking them through every tree would outlast the proof."""
    trees = sum(len(score.roots) for score in model.scores if isinstance(score, TreeSum))
    return spread(count, max(_WALKS_CHECKED // trees, 2 * _ROWS_SEARCHED) if trees else count)


def probes(
    model: Model, values: Assignments, sizes: Mapping[Key, int], count: int
) -> dict[Key, Integers]:
    """Real rows, each with one column moved to the nearest value on one side of a threshold."""
    changes = [
        change
        for tree in model.trees
        for change in _at_splits(tree, *_visits(tree, values, count), sizes)
    ]
    changes += [change for each in model.scores for change in _at_score(each, values, sizes, count)]
    changes += [change for each in model.margins for change in _at_margin(each, values, count)]
    rows = np.concatenate([np.zeros(1, dtype=np.int64), *(rows for _, rows, _ in changes)])
    # Each column brings probes and widens all of them, so a wide table gets a selection.
    kept = spread(len(rows), max(_CELLS_PROBED // max(len(values), 1), _ROWS_SEARCHED))
    changed = {column: codes[rows[kept]] for column, codes in values.items()}
    start = 1
    for column, _, new in changes:
        own = slice(*kept.searchsorted([start, start + len(new)]))
        changed[column][own] = new[kept[own] - start]
        start += len(new)
    return changed


def _visits(
    trees: Branches, values: Assignments, count: int, roots: Integers | tuple[int] = (0,)
) -> tuple[Integers, Integers]:
    """The tests that some row reaches, and such a row for each."""
    visitor = np.full(len(trees.test), -1)
    for rows, nodes in trees.walk(values, count, roots):
        visitor[nodes] = rows
    nodes = np.flatnonzero((visitor >= 0) & (trees.test != LEAF))
    return nodes, visitor[nodes]


def _at_splits(
    trees: Branches, nodes: Integers, visitors: Integers, sizes: Mapping[Key, int]
) -> Iterator[_Change]:
    moves: dict[Key, list[tuple[int, int]]] = {}
    for node, visitor in zip(nodes.tolist(), visitors.tolist(), strict=True):
        event = trees.events[trees.test[node]]
        # A gap comes last among a column's values, and has a direction of its own.
        near = {sizes[event.key] - 1}
        near.update(
            max(edge - back, 0) for edge in event.edges[:_EDGES_OF_A_TEST] for back in (0, 1)
        )
        moves.setdefault(event.key, []).extend((visitor, value) for value in near)
    for column, pairs in moves.items():
        rows, new = np.array(pairs).T
        yield column, rows, new


def _at_margin(margin: PBConstraint, values: Assignments, count: int) -> Iterator[_Change]:
    surplus = total(margin.low, values, count) - margin.bound
    rows = np.argpartition(np.abs(surplus), min(_ROWS_NEAR_A_MARGIN, count - 1))
    rows = rows[:_ROWS_NEAR_A_MARGIN]
    for column, weights in margin.low.items():
        order = np.argsort(weights)
        enough = np.searchsorted(weights[order], weights[values[column][rows]] - surplus[rows])
        for position in (enough - 1, enough):
            yield column, rows, order[position.clip(0, len(order) - 1)]


def _at_score(
    score: Score, values: Assignments, sizes: Mapping[Key, int], count: int
) -> Iterator[_Change]:
    """Only near the boundary does one misread split or weight change a decision."""
    score = score.unlinked if isinstance(score, LinkedSum) else score
    rows = spread(count, _ROWS_SEARCHED)
    searched = {key: values[key][rows] for key in score.keys}
    surplus = (
        score.totals(searched, len(rows))[0] - score.bound
        if isinstance(score, TreeSum)
        else score.output(searched, len(rows))
    )
    rows = rows[np.argsort(np.abs(surplus))[:_ROWS_NEAR_A_MARGIN]]
    near = {key: values[key][rows] for key in score.keys}
    if isinstance(score, ReluNetwork):
        tried = max(min(_PROBES_OF_A_SCORE // (len(rows) * len(near)), _VALUES_TRIED), 2)
        for column in near:
            new = spread(sizes[column], tried)
            yield column, np.repeat(rows, len(new)), np.tile(new, len(rows))
    else:
        nodes, visitors = _visits(score, near, len(rows), score.roots)
        # Each test once, however many trees ask it.
        distinct = np.unique(score.test[nodes], return_index=True)[1]
        chosen = distinct[spread(len(distinct), _PROBES_OF_A_SCORE // 3)]
        yield from _at_splits(score, nodes[chosen], rows[visitors[chosen]], sizes)


def spread(count: int, most: int) -> Integers:
    """Up to `most` of the positions below `count`, evenly spaced, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
