"""Claim: each constraint for `find_model` that is built here holds wherever its sources do.

Trees become their leaves. Two constraints also imply their total, in which two similar trees are
walked together, so that what they share cancels before any search. A ReLU network is relaxed by
CROWN, with a margin far above the rounding.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, reduce
from operator import xor
from typing import Any

import numpy as np

from evenhand.ir.events import LEAF, PBConstraint, Tree
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.scores import ReluNetwork, Threshold, TreeSum
from evenhand.solvers.ensembles.crown import back_substitute

_MARGIN = 1e-10
_BITS = 50

Box = Mapping[Key, int]
"""For some keys, a bit for each outcome that is allowed."""
Term = Sequence[tuple[int, Box]]
"""Values, each on a box. A point gets the greatest that covers it, and some box must cover it."""


@dataclass(frozen=True, eq=False)
class SumConstraint:
    """The terms, and the weights of the outcomes that occur, add up to `bound` or more."""

    terms: Sequence[Term] = ()
    weights: Mapping[Key, Integers] = field(default_factory=dict)
    bound: int = 0
    is_relation: bool = False
    """Whether it is a table constraint, which only forbids the points that no box covers."""


@dataclass(frozen=True, eq=False)
class ReluConstraint:
    """The network's output is at least `least`, for some features that the outcomes stand for."""

    network: ReluNetwork
    ends: Mapping[Key, Floats]
    """An outcome stands for the features on the line from the network's own to these."""
    least: float

    @cached_property
    def _margins(self) -> list[Floats]:
        """For each layer (2 * units): far more than the rounding of its bounds."""
        tables = self.network.inputs.items()
        sizes = [np.hstack([np.fmax(abs(own), abs(self.ends[k])).max(0) for k, own in tables])]
        for weights, bias in zip(self.network.weights, self.network.biases, strict=True):
            sizes.append(2 * sizes[-1] @ abs(weights) + abs(bias))
        return [np.tile(_MARGIN * size, 2) for size in sizes[1:]]

    def relaxed(self, box: Mapping[Key, Flags]) -> SumConstraint:
        """A linear constraint that this one implies in the box, which flags each key's outcomes."""
        tables = self.network.inputs.items()
        ends = {key: (table[box[key]], self.ends[key][box[key]]) for key, table in tables}
        ranges: list[tuple[Floats, Floats]] = []
        for margin in self._margins:
            slopes, offsets, _ = back_substitute(self.network, ranges)
            shares, start = {}, 0
            for key, (near, far) in ends.items():
                own, start = slopes[0, :, start : start + near.shape[1]].T, start + near.shape[1]
                shares[key] = np.minimum(near @ own, far @ own)
            rest = offsets - margin
            least = rest + sum(own.min(0) for own in shares.values())
            ranges.append((least[:, : len(margin) // 2], -least[:, len(margin) // 2 :]))
        # The last function lies under the negated output.
        needed = self.least + rest[0, 1]
        largest = abs(needed) + sum(abs(own[:, 1]).max() for own in shares.values())
        shift = _BITS - int(np.frexp(largest)[1])
        weights = {key: np.zeros(len(box[key]), dtype=np.int64) for key in shares}
        for key, own in shares.items():
            weights[key][box[key]] = np.ceil(np.ldexp(-own[:, 1], shift))
        return SumConstraint(weights=weights, bound=int(np.floor(np.ldexp(needed, shift))))


@dataclass(frozen=True, eq=False)
class Miter:
    """For equivalence checking: one of two conjunctions surely holds, and one surely fails."""

    sides: Sequence[tuple[Sequence[Tree], Sequence[PBConstraint], bool]]
    """For each of the two: its trees, its constraints, and whether it is negated."""


class TreeWalker:
    """A sum of trees by its high values, in a form that is quick to walk."""

    def __init__(self, score: TreeSum, sizes: Mapping[Key, int]) -> None:
        self.roots: list[int] = score.roots.tolist()
        self.values: list[int] = score.high.tolist()
        self.bound = score.bound
        self._test, self._yes, self._no = score.test.tolist(), score.yes.tolist(), score.no.tolist()
        self._events = [
            (event.key, reduce(xor, (-1 << edge for edge in event.edges), 0))
            for event in score.events
        ]
        self._whole = {key: (1 << sizes[key]) - 1 for key in score.keys}

    def is_leaf(self, node: int) -> bool:
        return bool(self._test[node] == LEAF)

    def children(self, node: int, box: Box) -> Sequence[tuple[int, Box]]:
        """Those that can be reached in the box, each with its part of it. A leaf is its own."""
        if (test := self._test[node]) == LEAF:
            return ((node, box),)
        key, passing = self._events[test]
        side = box.get(key) or self._whole[key]
        if (inside := side & passing) in (0, side):
            return ((self._yes[node] if inside else self._no[node], box),)
        return (
            (self._yes[node], {**box, key: inside}),
            (self._no[node], {**box, key: side ^ inside}),
        )

    def leaves(self, root: int) -> Term:
        pending: list[tuple[int, Box]] = [(root, {})]
        leaves = []
        while pending:
            node, box = pending.pop()
            if self._test[node] == LEAF:
                leaves.append((self.values[node], box))
            else:
                pending += self.children(node, box)
        return leaves

    def around(self, point: Mapping[Key, int], box: Box) -> Box:
        """The part of the box, which holds the point, that reaches the same leaves."""
        for node in self.roots:
            while not self.is_leaf(node):
                key = self._events[self._test[node]][0]
                *others, (node, box) = self.children(node, box)
                if others and not box[key] >> point[key] & 1:
                    node, box = others[0]
        return box

    def as_sum(self) -> SumConstraint:
        return SumConstraint([self.leaves(root) for root in self.roots], bound=self.bound)


def joint_leaves(
    first: TreeWalker,
    second: TreeWalker,
    tree: int,
    stops: Callable[[int, int], bool] = lambda own, other: False,
    allows: Callable[[Box], bool] = lambda box: True,
) -> Iterator[tuple[int, int, Box]]:
    """The pairs of leaves, or of nodes at which it `stops`, that the two trees reach at once."""
    pending: list[tuple[int, int, Box]] = [(first.roots[tree], second.roots[tree], {})]
    while pending:
        own, other, box = pending.pop()
        if stops(own, other) or (first.is_leaf(own) and second.is_leaf(other)):
            yield own, other, box
            continue
        for child, part in first.children(own, box):
            for other_child, shared in second.children(other, part):
                if shared is box or allows(shared):
                    pending.append((child, other_child, shared))


def total_of_trees(first: TreeWalker, second: TreeWalker) -> SumConstraint:
    """Both sums on one scale, with the trees paired off in order."""
    count = min(len(first.roots), len(second.roots))
    pairs = [list(joint_leaves(first, second, tree)) for tree in range(count)]
    scale = _scale(
        sum(_extent([first.values[own] for own, _, _ in each]) for each in pairs),
        sum(_extent([second.values[other] for _, other, _ in each]) for each in pairs),
    )
    # Readers scale by powers of two. Scaling down, and rounding up, cannot overflow.
    shift = round(float(np.log2(float(scale))))
    down, other_down = max(-shift, 0), max(shift, 0)

    def up(value: int, bits: int) -> int:
        return -(-value >> bits)

    terms: list[Term] = [
        [
            (up(first.values[own], down) + up(second.values[other], other_down), box)
            for own, other, box in each
        ]
        for each in pairs
    ]
    for trees, bits in ((first, down), (second, other_down)):
        terms += [
            [(up(value, bits), box) for value, box in trees.leaves(root)]
            for root in trees.roots[count:]
        ]
    return SumConstraint(terms, bound=up(first.bound, down) + up(second.bound, other_down))


def total_of_margins(first: PBConstraint, second: PBConstraint) -> SumConstraint:
    """Both sums by their high weights, the one of greater extent scaled down to the other's."""
    extents = [sum(int(np.ptp(own)) for own in each.high.values()) for each in (first, second)]
    scale = _scale(*extents)
    if scale > 1:
        first, second, scale = second, first, 1 / scale
    weights = scaled_sum(first.high, scale, second.high)
    return SumConstraint(weights=weights, bound=math.ceil(first.bound * scale) + second.bound)


def scaled_sum(
    weights: Mapping[Key, Integers], scale: Fraction, others: Mapping[Key, Integers]
) -> dict[Key, Integers]:
    """The weights times a scale of at most 1, rounded up, plus the others."""
    scaled = {
        key: (-(-own.astype(object) * scale.numerator // scale.denominator)).astype(np.int64)
        for key, own in weights.items()
    }
    return scaled | {key: own + scaled.get(key, 0) for key, own in others.items()}


def _extent(values: Sequence[int]) -> int:
    return max(values) - min(values)


def _scale(extent: int, other_extent: int) -> Fraction:
    return Fraction(other_extent, extent) if extent and other_extent else Fraction(1)


def as_constraint(
    part: Threshold, sizes: Mapping[Key, int], ends: Threshold | None = None
) -> SumConstraint | ReluConstraint:
    """That the part possibly holds. For a network, `ends` has the far end of each outcome."""
    if isinstance(part, TreeSum):
        return TreeWalker(part, sizes).as_sum()
    if isinstance(part, PBConstraint):
        return SumConstraint(weights=part.high, bound=part.bound)
    far = ends if isinstance(ends, ReluNetwork) else part
    return ReluConstraint(part, far.inputs, -2 * part.error)


def under_approximation(part: Threshold) -> Threshold:
    """A threshold that `as_constraint` reads as "the part surely holds"."""
    if isinstance(part, ReluNetwork):
        return replace(part, error=-part.error)
    low: Any = part.low
    return replace(part, high=low)
