"""Claim: throughout each box, a score's surplus over its threshold lies within the bounds given.

A sum of trees lies between the sums of its least and greatest reachable leaves, and a linear score
between the sums of each column's extremes. Both are exact in whole numbers. A ReLU network is
bounded by CROWN, and every bound is widened by far more than its rounding.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.events import LEAF, PBConstraint
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.scores import ReluNetwork, Threshold, TreeSum
from evenhand.solvers.ensembles.crown import back_substitute
from evenhand.solvers.feasibility.batch.small_trees import SmallTrees
from evenhand.support.jit import compiled

_MARGIN = 1e-10
_NO_EDGE = 2**31 - 1
_NUMBERS_IN_A_BATCH = 2**20


class Boxes(NamedTuple):
    rows: Integers
    """(boxes,): whose outcomes the fixed columns take."""
    low: Integers
    high: Integers
    """(boxes, free columns): the first and the last outcome."""

    def take(self, at: Integers | Flags | slice) -> "Boxes":
        return Boxes(self.rows[at], self.low[at], self.high[at])


class ScoreBounds(NamedTuple):
    """Arrays over boxes. The threshold holds if `least` is not negative, and fails if `most` is."""

    least: Floats
    most: Floats
    column: Integers
    """The free column that is best to split, or -1 if no split can help."""
    cut: Integers
    """The last outcome of the first half."""
    is_flat: Flags
    """Where the bounds leave the threshold open: whether the score is the same throughout."""
    slopes: Floats
    """(boxes, free columns): about how much the score rises along each. For trees, 0."""

    @classmethod
    def constant(cls, boxes: Boxes) -> "ScoreBounds":
        """Of a threshold that always holds."""
        zeros, nowhere = np.zeros(len(boxes.rows)), np.full(len(boxes.rows), -1)
        return cls(zeros, zeros, nowhere, nowhere, zeros == 0, np.zeros(boxes.low.shape))


def bounder(
    part: Threshold, fixed: Mapping[Key, Integers], joined: Mapping[Key, Flags]
) -> Callable[[Boxes], ScoreBounds]:
    """The arguments are those of `BatchSearch`."""
    if isinstance(part, TreeSum):
        trees = (
            SmallTrees(part, part.masks, fixed, list(joined))
            if part.masks
            else _WalkedTrees(part, fixed, joined)
        )
        return partial(_bound_trees, trees, part.bound)
    if isinstance(part, PBConstraint):
        return _LinearBounder(part, fixed, joined)
    return _NetworkBounder(part, fixed, joined)


def _bound_trees(trees: "SmallTrees | _WalkedTrees", bound: int, boxes: Boxes) -> ScoreBounds:
    found = trees.bound(*boxes)
    least, most = (found[:2] - bound).astype(float)
    is_flat = (found[2] < 0) & (least < 0) & (most >= 0)
    return ScoreBounds(least, most, found[2], found[3], is_flat, np.zeros(boxes.low.shape))


class _WalkedTrees:
    def __init__(
        self, score: TreeSum, fixed: Mapping[Key, Integers], joined: Mapping[Key, Flags]
    ) -> None:
        position = {key: at for at, key in enumerate([*joined, *fixed])}
        starts = np.cumsum([0, *(len(each.edges) for each in score.events)])
        columns = np.array([*(position[each.key] for each in score.events), 0])
        self._score = score
        self._edges = np.fromiter(chain.from_iterable(e.edges for e in score.events), np.int32)
        own = (columns[score.test], starts[score.test], starts[score.test + 1])
        firsts = np.array(
            [(*each.edges, _NO_EDGE, _NO_EDGE)[:2] for each in score.events] + [(0, 0)]
        )
        nodes = [score.test, *own, score.no, score.yes, firsts[score.test]]
        self._nodes = np.column_stack(nodes).astype(np.int32)
        self._fixed = np.array(list(fixed.values()), np.int32, ndmin=2)[: len(fixed)].T.copy()

    def bound(self, rows: Integers, low: Integers, high: Integers) -> Integers:
        """As for `SmallTrees`."""
        score, found = self._score, np.empty((4, len(rows)), dtype=np.int64)
        given = (score.roots, score.low, score.high, rows, low, high)
        arrays = (np.ascontiguousarray(each, dtype=np.int64) for each in given)
        _tree_kernel()(self._nodes, self._edges, len(score.events), self._fixed, *arrays, found)
        return found


@cache
def _tree_kernel() -> Callable[..., None]:
    return compiled(_reachable_leaves)


def _reachable_leaves(
    nodes: NDArray[np.int32],
    edges: NDArray[np.int32],
    events: int,
    fixed: NDArray[np.int32],
    roots: Integers,
    low_values: Integers,
    high_values: Integers,
    rows: Integers,
    lows: Integers,
    highs: Integers,
    found: Integers,
) -> None:
    """Fills `found` (4, boxes) with the least and greatest sums, and the column and cut to split.

    A node is its event, the event's column, where its edges start and stop, its two children, and
    its first two edges, which most tests need alone. The split is at the open test that comes first
    in the trees with the widest ranges.
    """
    free = lows.shape[1]
    low = np.empty(free + fixed.shape[1], np.int64)
    high, stack = np.empty_like(low), np.empty(len(nodes) + 1, np.int64)
    gains, gained_in = np.zeros(events, np.int64), np.full(events, -1, np.int64)
    for box in range(len(rows)):
        for at in range(len(low)):
            low[at] = lows[box, at] if at < free else fixed[rows[box], at - free]
            high[at] = highs[box, at] if at < free else low[at]
        least, most, best_gain, best_column, best_cut = 0, 0, -1, -1, -1
        for root in roots:
            tree_least, tree_most, first_open, cut = 2**62, -(2**62), -1, -1
            stack[0], depth = root, 1
            while depth:
                depth -= 1
                node = stack[depth]
                while nodes[node, 0] != LEAF:
                    start, end = low[nodes[node, 1]], high[nodes[node, 1]]
                    one, two = nodes[node, 6], nodes[node, 7]
                    passed = np.int64(one <= start) ^ np.int64(two <= start)
                    above = one if one > start else two
                    if nodes[node, 3] - nodes[node, 2] > 2 and two <= start:
                        for at in range(nodes[node, 2] + 2, nodes[node, 3]):
                            above = edges[at]
                            if above > start:
                                break
                            passed ^= 1
                    if np.uint64(above - start - 1) < np.uint64(end - start):  # In the range.
                        if first_open < 0:
                            first_open, cut = node, above - 1
                        stack[depth] = nodes[node, 5 - passed]
                        depth += 1
                    node = nodes[node, 4 + passed]
                tree_least = min(tree_least, low_values[node])
                tree_most = max(tree_most, high_values[node])
            least, most = least + tree_least, most + tree_most
            if first_open >= 0:
                event = nodes[first_open, 0]
                if gained_in[event] != box:
                    gains[event], gained_in[event] = 0, box
                gains[event] += tree_most - tree_least
                if gains[event] > best_gain:
                    best_gain, best_column, best_cut = gains[event], nodes[first_open, 1], cut
        found[0, box], found[1, box] = least, most
        found[2, box], found[3, box] = best_column, best_cut


class _RangeMinimum:
    """A sparse table: the least of any run of rows, from two runs whose length is a power of 2."""

    def __init__(self, values: NDArray[Any]) -> None:
        levels = [values]
        while (step := 2 ** (len(levels) - 1)) < len(values):
            last = levels[-1]
            levels.append(np.concatenate([np.minimum(last[:-step], last[step:]), last[-step:]]))
        self._levels = np.array(levels)

    def __call__(self, first: Integers, last: Integers) -> NDArray[Any]:
        level = np.frexp(last - first + 1)[1] - 1
        ends = self._levels[level, first], self._levels[level, last + 1 - (1 << level)]
        return np.asarray(np.minimum(*ends))


def _bisecting(
    boxes: Boxes, joined: Mapping[Key, Flags], ends: tuple[Floats, Floats], *sizes: Floats
) -> ScoreBounds:
    """With a split of the widest column. `sizes` are the widths and the slopes, by column."""
    (widths, slopes), steps = sizes, boxes.high - boxes.low
    is_joined = np.column_stack([own[boxes.low[:, at]] for at, own in enumerate(joined.values())])
    merits = np.where(steps + is_joined > 1, widths, 0)
    column = np.where(merits.any(axis=1), merits.argmax(axis=1), -1)
    cut = (boxes.low + steps // 2)[np.arange(len(column)), column]
    return ScoreBounds(*ends, column, cut, np.asarray(~widths.any(axis=1)), slopes)


class _LinearBounder:
    def __init__(
        self, margin: PBConstraint, fixed: Mapping[Key, Integers], joined: Mapping[Key, Flags]
    ) -> None:
        self._margin, self._fixed, self._joined = margin, fixed, joined
        self._extremes = {
            key: _RangeMinimum(np.column_stack([margin.low[key], -margin.high[key]]))
            for key in joined
            if key in margin.low
        }

    def __call__(self, boxes: Boxes) -> ScoreBounds:
        margin = self._margin
        least, most = np.full((2, len(boxes.rows)), -margin.bound)
        for key in margin.low.keys() & self._fixed.keys():
            outcomes = self._fixed[key][boxes.rows]
            least, most = least + margin.low[key][outcomes], most + margin.high[key][outcomes]
        widths, slopes = np.zeros((2, *boxes.low.shape))
        for at, key in enumerate(self._joined):
            if key in self._extremes:
                first, last = boxes.low[:, at], boxes.high[:, at]
                low, negated_high = self._extremes[key](first, last).T
                least, most = least + low, most - negated_high
                widths[:, at] = (-negated_high - low) * (first < last)
                slopes[:, at] = margin.low[key][last] - margin.low[key][first]
        ends = least.astype(float), most.astype(float)
        return _bisecting(boxes, self._joined, ends, widths, slopes)


class _NetworkBounder:
    def __init__(
        self, network: ReluNetwork, fixed: Mapping[Key, Integers], joined: Mapping[Key, Flags]
    ) -> None:
        self._network, self._fixed, self._joined = network, fixed, joined
        ends = np.cumsum([0, *(table.shape[1] for table in network.inputs.values())])
        self._spans = dict(zip(network.inputs, map(slice, ends, ends[1:]), strict=True))
        self._extremes = {
            key: _RangeMinimum(np.stack([table, -table], axis=1))
            for key, table in network.inputs.items()
            if key in joined
        }
        size = np.concatenate([np.abs(table).max(axis=0) for table in network.inputs.values()])
        self._slacks = []
        for weights, bias in zip(network.weights, network.biases, strict=True):
            size = 2 * size @ np.abs(weights) + np.abs(bias)
            self._slacks.append(_MARGIN * size)
        functions = 2 * max(map(len, network.biases[1:] or network.biases))
        self._batch = max(_NUMBERS_IN_A_BATCH // (functions * max(map(len, network.weights))), 16)

    def __call__(self, boxes: Boxes) -> ScoreBounds:
        starts = range(0, max(len(boxes.rows), 1), self._batch)
        parts = (self._bound(boxes.take(slice(at, at + self._batch))) for at in starts)
        return ScoreBounds(*map(np.concatenate, zip(*parts, strict=True)))

    def _bound(self, boxes: Boxes) -> ScoreBounds:
        network, (count, free) = self._network, boxes.low.shape
        if not count:
            return ScoreBounds.constant(boxes)
        middle, radius, rise = np.zeros((3, count, len(network.weights[0])))
        position = {key: at for at, key in enumerate(self._joined)}
        for key, span in self._spans.items():
            table = network.inputs[key]
            if key in position:
                first, last = boxes.low[:, position[key]], boxes.high[:, position[key]]
                low, negated = self._extremes[key](first, last).transpose(1, 0, 2)
                middle[:, span], radius[:, span] = (low - negated) / 2, (-negated - low) / 2
                rise[:, span] = table[last] - table[first]
            else:
                middle[:, span] = table[self._fixed[key][boxes.rows]]

        ranges: list[tuple[Floats, Floats]] = []
        for slack in self._slacks:
            slopes, offsets, _ = back_substitute(network, ranges)
            terms = slopes @ middle[:, :, None] - np.abs(slopes) @ radius[:, :, None]
            low, negated = np.split(offsets + terms[:, :, 0], 2, axis=1)
            ranges.append((low - slack, slack - negated))
        # A feature that the relaxation gives no slope can still change the output.
        sway = (np.abs(slopes).sum(axis=1) + _MARGIN) * radius
        rise *= slopes[:, 0] - slopes[:, 1]
        widths, rises = np.zeros((2, count, free))
        for key, at in position.items():
            span = self._spans.get(key, slice(0))
            widths[:, at], rises[:, at] = sway[:, span].sum(axis=1), rise[:, span].sum(axis=1)
        least, most = ranges[-1]
        ends = np.nextafter(least[:, 0] - network.error, -np.inf), most[:, 0] + network.error
        return _bisecting(boxes, self._joined, ends, widths, rises)
