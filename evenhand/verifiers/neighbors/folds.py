"""The neighbors of one fold's held-out rows, found once for every K and every labelling."""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from evenhand.ir.schema import Floats, Integers, distinct_rows
from evenhand.support.clock import Deadline
from evenhand.verifiers.neighbors.kernels import gather_below
from evenhand.verifiers.neighbors.learner import KNNLearner
from evenhand.verifiers.neighbors.space import Space, dense, distances

_LISTED_TIES = 32
_CELLS_AT_ONCE = 2**19
_ROWS_AT_ONCE = 1024
_SAMPLE_STRIDE = 16


class Fold:
    """For each held-out row and each K in ascending order: who surely votes, and who may.

    Comparing all pairs of rows is slow, so whatever does it raises OutOfTime at the deadline.
    """

    def __init__(
        self, recipe: KNNLearner, table: Any, deadline: Deadline, split: tuple[Integers, Integers]
    ) -> None:
        deadline.check()
        self.recipe, self._table, self._deadline = recipe, table, deadline
        train, held_out = split
        self.train, self.held_out = train, held_out
        self.ks = np.sort(recipe.ks)
        self.width = min(int(self.ks[-1]) + _LISTED_TIES, len(train))
        self.voters = np.empty((len(held_out), self.width), dtype=np.int32)
        """The nearest training rows, in order."""
        self.sure = np.empty((len(held_out), len(self.ks)), dtype=np.int64)
        """How many of them vote whatever the order of ties."""
        self.possible = np.empty_like(self.sure)
        """How many may vote; the same as `sure` if the ties run past the list."""
        self._chosen: tuple[Any, Integers] | None = None
        space, encoded = self._fit()
        queries, points = dense(encoded), space.points
        norms = (np.abs(queries) ** recipe.power).sum(axis=1, keepdims=True)
        if recipe.power == 2:  # One matrix product then gives every distance, less the norm.
            points = np.vstack([-2 * points.T, (points**2).sum(axis=1)])
            queries = np.column_stack([queries, np.ones(len(queries))])
        step = max(_CELLS_AT_ONCE // len(train), 16)
        for start in range(0, len(held_out), step):
            deadline.check()
            block = slice(start, start + step)
            if recipe.power == 2:
                lengths, order = _smallest(queries[block] @ points, self.width)
                lengths += norms[block]
            else:
                lengths, order = _smallest(distances(queries[block], points, 1), self.width)
            self.voters[block] = train[order]
            self._mark_ties(block, lengths, space.rounding(norms[block], lengths[:, -1:]))

    def _fit(self) -> tuple[Space, Any]:
        space = Space(self.recipe, self.recipe.inner_steps, _safe_indexing(self._table, self.train))
        return space, space.encode(_safe_indexing(self._table, self.held_out))

    def _mark_ties(self, block: slice, lengths: Floats, rounding: Floats) -> None:
        for level, k in enumerate(self.ks):
            if k == len(self.train):
                self.sure[block, level] = self.possible[block, level] = k
                continue
            sure = (lengths[:, :k] < lengths[:, k, None] - 2 * rounding).sum(axis=1)
            possible = k + (lengths[:, k:] <= lengths[:, k - 1, None] + 2 * rounding).sum(axis=1)
            is_cut_off = (possible == self.width) & (self.width < len(self.train))
            self.sure[block, level] = sure
            self.possible[block, level] = np.where(is_cut_off, sure, possible)

    def chosen(self) -> tuple[Any, Integers]:
        """The tied rows that scikit-learn seats, and where each vote's start among them."""
        # Before Python 3.12, `cached_property` would let only one fold at a time compute this.
        self._chosen = self._chosen or self._choose()
        return self._chosen

    def _choose(self) -> tuple[Any, Integers]:
        starts = np.zeros_like(self.sure)
        if (self.sure == self.ks).all():
            return np.empty(0, dtype=np.int32), starts
        space, encoded = self._fit()
        stored: dict[bytes, int] = {}  # Duplicate rows seat the same ones, which are kept once.
        size = 0
        for level in np.flatnonzero((self.sure < self.ks).any(axis=0)).tolist():
            self._deadline.check()
            tied = np.flatnonzero(self.sure[:, level] < self.ks[level])
            nearest, answer_of = _ask(space, encoded, tied, int(self.ks[level]))
            for start in range(0, len(tied), _ROWS_AT_ONCE):
                block = slice(start, start + _ROWS_AT_ONCE)
                seated = self._seated(tied[block], level, self.train[nearest[answer_of[block]]])
                for query, rows in zip(tied[block], seated, strict=True):
                    starts[query, level] = first = stored.setdefault(rows.tobytes(), size)
                    size += len(rows) * (first == size)
        return np.frombuffer(b"".join(stored), dtype=np.int32), starts

    def _seated(self, queries: Integers, level: int, nearest: Integers) -> list[Any]:
        """Each query's nearest rows, less the sure ones."""
        span, sure = int(self.train.max()) + 1, self.sure[queries, level]
        offsets = np.arange(len(queries))[:, None] * span
        known = (self.voters[queries] + offsets)[np.arange(self.width) < sure[:, None]]
        rest = (_without(nearest + offsets, known) % span).astype(np.int32)
        return np.split(rest, np.cumsum(self.ks[level] - sure)[:-1])


def _ask(space: Space, encoded: Any, queries: Integers, k: int) -> tuple[Integers, Integers]:
    """scikit-learn's lists of neighbors, and which of them is each query's."""
    # Brute force may order ties by the batch, so it gets the whole fold as in the real search.
    if space.voter(k)._fit_method == "brute":
        return space.neighbors(encoded, k), queries
    firsts, answer_of = distinct_rows(encoded[queries])
    return space.neighbors(encoded[queries[firsts]], k), answer_of


def _without(items: Integers, others: Integers) -> Integers:
    """The items in order, less one copy for each of the others, which are all among them."""
    items, others = np.sort(items, axis=None), np.sort(others)
    repeat = np.arange(len(others)) - np.searchsorted(others, others)
    return np.delete(items, np.searchsorted(items, others) + repeat)


def _smallest(keys: Floats, count: int) -> tuple[Floats, Integers]:
    """Each row's `count` smallest keys in order, and their positions."""
    rank = int(count / _SAMPLE_STRIDE + 3 * (count / _SAMPLE_STRIDE) ** 0.5) + 3
    capacity = int(_SAMPLE_STRIDE * (rank + 3 * rank**0.5))
    if keys.shape[1] < 2 * capacity:
        values, positions = keys, np.broadcast_to(np.arange(keys.shape[1]), keys.shape)
    else:
        # A sample gives a limit that almost always keeps enough keys, and few more.
        limits = np.partition(keys[:, ::_SAMPLE_STRIDE], rank, axis=1)[:, rank].copy()
        values = np.full((len(keys), capacity), np.inf)
        positions = np.zeros(values.shape, dtype=np.int64)
        found = gather_below(keys, limits, values, positions)
        for row in np.flatnonzero((found < count) | (found > capacity)):
            positions[row] = np.argpartition(keys[row], capacity)[:capacity]
            values[row] = keys[row, positions[row]]
        values = values[:, : max(found.max(), count)]
    order = np.argsort(values, axis=1)[:, :count]
    rows = np.arange(len(keys))[:, None]
    return values[rows, order], positions[rows, order]
