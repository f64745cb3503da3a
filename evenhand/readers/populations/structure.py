"""The shape of a learned network: the bins of each column, and which columns depend on which.

A column's parents are always some of an earlier column's family. Such a network reproduces the
rows' joint distribution of every family exactly, and a query costs no more than its tables.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.events import total
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Flags, Floats, Integers, is_numeric
from evenhand.support.clock import check_reading

MOST_BINS = 16

_MOST_CONTEXTS = MOST_BINS**2
_MOST_PARENTS = 4
_MOST_OFFERS = 400
_OFFERS_TIMES_COLUMNS = 80_000
# Enough rows to rank columns and dependencies. The tables themselves are counted on all rows.
_ROWS_FOR_INFLUENCE = 2000
_ROWS_FOR_STRUCTURE = 8000
_WORK_FOR_INFLUENCE = 3e8
_LEAST_INFLUENCE = 0.002


def bins_of(column: Column, most: int = MOST_BINS) -> Integers:
    """The bin of each distinct value: ranges for numbers, and a pool of rare categories."""
    counts = np.bincount(column.codes, minlength=len(column))
    if len(column) <= most:
        return np.arange(len(column))
    if not is_numeric(column.values):
        rank = np.argsort(np.argsort(-counts, kind="stable"))
        return np.minimum(rank, most - 1)
    present = int(column.values.notna().sum())
    ranges = _ranges(counts[:present], most - (present < len(column)))
    return np.concatenate([ranges, np.full(len(column) - present, most - 1)])


def _ranges(counts: Integers, most: int) -> Integers:
    """Runs of about equal weight, where a dominant value, such as a zero, gets one to itself."""
    weights = counts.astype(float)
    for _ in range(most):
        weights = np.minimum(weights, weights.sum() / most * 1.0001)
    middles = np.cumsum(weights) - weights / 2
    return np.asarray(middles * most / weights.sum(), dtype=np.int64)


def influences(model: Model, columns: Mapping[str, Column]) -> list[float]:
    """For each of the model's columns: how often a decision changes when it alone is shuffled."""
    cost = 1 + len(columns) * sum(score.cost for score in model.scores)
    most = int(np.clip(_WORK_FOR_INFLUENCE / cost, _ROWS_FOR_INFLUENCE // 8, _ROWS_FOR_INFLUENCE))
    rows = _some_rows(len(next(iter(columns.values())).codes), most, len(columns))
    values: dict[Key, Integers] = {name: column.codes[rows] for name, column in columns.items()}
    before = model.favors(values, len(rows))[0]
    shuffled = _shuffled if model.trees or model.scores else _shuffled_sums
    return [float(np.mean(each != before)) for each in shuffled(model, values, len(rows))]


def _shuffled(model: Model, values: Mapping[Key, Integers], count: int) -> Iterator[Flags]:
    """Whom the model surely favors as each column is shuffled."""
    for name, own in values.items():
        check_reading()
        yield model.favors({**values, name: np.roll(own, 1)}, count)[0]


def _shuffled_sums(model: Model, values: Mapping[Key, Integers], count: int) -> Iterator[Flags]:
    """The same for a model of margins alone, in each of which just one term changes."""
    sides = [each.high if model.inverted else each.low for each in model.margins]
    surpluses = [
        total(side, values, count) - each.bound
        for side, each in zip(sides, model.margins, strict=True)
    ]
    for name, own in values.items():
        holds = np.ones(count, dtype=bool)
        for side, surplus in zip(sides, surpluses, strict=True):
            change = side[name][np.roll(own, 1)] - side[name][own] if name in side else 0
            holds &= surplus + change >= 0
        yield holds != model.inverted


def _some_rows(count: int, most: int, columns: int) -> Integers:
    """Rows in random order: fewer for a wide table, since the work goes with pairs of columns."""
    most = max(min(most, most * 100**2 // max(columns, 1) ** 2), most // 8)
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def find_parents(
    bins: NDArray[np.uint8], sizes: Sequence[int], influence: Sequence[float]
) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each column with its parents, in order. `bins` has one row for each column.

    The first columns have an `influence`. They are placed as if the others were not there.
    """
    yield from ((column, ()) for column, size in enumerate(sizes) if size == 1)
    varying = np.flatnonzero(np.array(sizes) > 1)
    leading, others = varying[varying < len(influence)], varying[varying >= len(influence)]
    rows = _some_rows(bins.shape[1], _ROWS_FOR_STRUCTURE, len(influence))
    growth = _Growth(bins[:, rows], sizes)
    yield from growth.place(leading, np.array(influence)[leading] + _LEAST_INFLUENCE)
    yield from growth.place(others, np.ones(len(others)))


class _Growth:
    """Adds one column at a time: the one whose best parents add most, weighted by its influence."""

    def __init__(self, bins: NDArray[np.uint8], sizes: Sequence[int]) -> None:
        self.bins, self.sizes = bins, sizes
        self.offers: list[tuple[int, ...]] = [()]
        """The sets of parents that a new column may take."""
        counts = np.arange(bins.shape[1] + 1)
        # The log-likelihood that a table cell adds, less the half that one adds by chance.
        self.cell_score = counts * np.log(np.maximum(counts, 1)) - (counts > 0) / 2

    def place(self, waiting: Integers, weights: Floats) -> Iterator[tuple[int, tuple[int, ...]]]:
        if not len(waiting):
            return
        alone = self._scores((), waiting)
        gains, best = np.zeros(len(waiting)), np.zeros(len(waiting), dtype=np.int64)
        left, scored = np.arange(len(waiting)), 1
        most = min(_OFFERS_TIMES_COLUMNS // len(waiting), _MOST_OFFERS)
        while len(left):
            for offer in range(scored, min(len(self.offers), most)):
                gain = self._scores(self.offers[offer], waiting[left]) - alone[left]
                best[left[gain > gains[left]]] = offer
                gains[left] = np.maximum(gains[left], gain)
            scored = len(self.offers)
            chosen = left[np.argmax((gains[left] + 1e-6) * weights[left])]
            child, parents = int(waiting[chosen]), self.offers[best[chosen]]
            yield child, parents
            self.offers += self._offers(child, parents)
            left = left[left != chosen]

    def _offers(self, child: int, parents: tuple[int, ...]) -> list[tuple[int, ...]]:
        """The child with as many of its parents as a table has room for."""
        offers: list[tuple[int, ...]] = []
        for count in range(min(len(parents), _MOST_PARENTS - 1), -1, -1):
            for some in combinations(parents, count):
                contexts = math.prod(self.sizes[column] for column in (*some, child))
                if contexts <= _MOST_CONTEXTS and not any({*some} <= {*each} for each in offers):
                    offers.append((*some, child))
        return offers

    def _scores(self, parents: tuple[int, ...], children: Integers) -> Floats:
        """How well each child is predicted from the parents."""
        check_reading()
        contexts = np.zeros(self.bins.shape[1], dtype=np.int64)
        for parent in parents:
            contexts = contexts * self.sizes[parent] + self.bins[parent]
        context_counts = np.bincount(contexts)
        occurring = np.cumsum(context_counts > 0) - 1
        cell_count = (int(occurring[-1]) + 1) * MOST_BINS
        cells = self.bins[children] + occurring[contexts] * MOST_BINS
        cells += np.arange(len(children))[:, None] * cell_count
        counts = np.bincount(cells.ravel(), minlength=len(children) * cell_count)
        joint = self.cell_score[counts].reshape(len(children), cell_count).sum(axis=1)
        return np.asarray(joint - self.cell_score[context_counts].sum())
