"""Claim: when the search ends without a model, no outcomes satisfy all the constraints.

It is branch and bound over boxes of outcomes, in whole numbers (see `kernel`). A ReLU network is
replaced, in each box, by its CROWN relaxation there.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, chain

import numpy as np

from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Integers
from evenhand.solvers import MOST_ADDED
from evenhand.solvers.feasibility.constraints import ReluConstraint, SumConstraint
from evenhand.support.clock import Deadline, OutOfTime

_FIRST_DEPTH = 32
_ENTRIES_BETWEEN_CLOCKS = 2**22


class BoxSearch:
    """A `ModelSearch` for sums of trees, linear constraints and ReLU networks."""

    def __init__(
        self, sizes: Mapping[Key, int], constraints: Sequence[SumConstraint | ReluConstraint]
    ) -> None:
        from evenhand.solvers.feasibility.kernel import PackedSums

        self._sizes = sizes
        self._keys = {key: position for position, key in enumerate(sizes)}
        self._words = [0, *accumulate((size + 63) // 64 for size in sizes.values())]
        self._networks = {
            at: s for at, s in enumerate(constraints) if isinstance(s, ReluConstraint)
        }
        self._count = len(constraints)
        self.steps = 0

        later = SumConstraint(is_relation=True)
        sums = [each if isinstance(each, SumConstraint) else later for each in constraints]
        sums += [SumConstraint()] * MOST_ADDED
        terms = [sorted(term, key=lambda leaf: -leaf[0]) for each in sums for term in each.terms]
        leaves = list(chain.from_iterable(terms))
        numbers: dict[tuple[Key, int], int] = {}
        sides = [numbers.setdefault(s, len(numbers)) for _, box in leaves for s in box.items()]
        masks = [self._bytes(key, mask) for key, mask in numbers]
        keys = np.array([self._keys[key] for key, _ in numbers], dtype=np.int64)
        first_word = np.array(self._words)
        self._sums = PackedSums(
            first_word,
            _starts([len(each.terms) for each in sums]),
            _starts([len(term) for term in terms]),
            _starts([len(box) for _, box in leaves]),
            np.array([value for value, _ in leaves], dtype=np.int64),
            keys[sides],
            (_starts([len(mask) // 8 for mask in masks])[:-1] - first_word[keys])[sides],
            np.frombuffer(b"".join(masks), "<u8").astype(np.uint64),
            np.zeros((len(sums), 64 * self._words[-1]), dtype=np.int64),
            np.zeros((len(sums), len(sizes)), dtype=bool),
            np.zeros(len(sums), dtype=np.int64),
            np.array([each.is_relation for each in sums]),
        )
        for position, each in enumerate(sums):
            self._weigh(position, each)
        self._boxes = np.zeros((_FIRST_DEPTH, self._words[-1]), dtype=np.uint64)
        self._closed = np.zeros((_FIRST_DEPTH, len(leaves) + len(sums)), dtype=bool)
        whole = b"".join(self._bytes(key, (1 << size) - 1) for key, size in sizes.items())
        self._boxes[0], self._depth = np.frombuffer(whole, "<u8"), 1

    def require(self, weights: Mapping[Key, Integers], bound: int) -> None:
        self._weigh(self._count, SumConstraint(weights=weights, bound=bound))
        self._count += 1

    def find(self, deadline: Deadline, most_steps: int = 2**62) -> dict[Key, int] | None:
        from evenhand.solvers.feasibility.kernel import FOUND, advance

        entries = self._closed.shape[1] + self._sums.weights.shape[1]
        stride = 1 if self._networks else max(_ENTRIES_BETWEEN_CLOCKS // entries, 1)
        last = self.steps + most_steps
        while self._depth:
            if deadline.passed or self.steps >= last:
                raise OutOfTime
            if self._depth == len(self._boxes):
                self._boxes = np.vstack([self._boxes, self._boxes])
                self._closed = np.vstack([self._closed, self._closed])
            for position, network in self._networks.items():
                self._weigh(position, network.relaxed(self._box(self._depth - 1)))
            steps = min(stride, last - self.steps)
            status, self._depth, left = advance(
                self._sums, self._count, self._boxes, self._closed, self._depth, steps
            )
            self.steps += steps - left
            if status == FOUND:
                return {key: int(own.argmax()) for key, own in self._box(self._depth).items()}
        return None

    def _bytes(self, key: Key, mask: int) -> bytes:
        at = self._keys[key]
        return mask.to_bytes(8 * (self._words[at + 1] - self._words[at]), "little")

    def _cells(self, key: Key) -> slice:
        start = 64 * self._words[self._keys[key]]
        return slice(start, start + self._sizes[key])

    def _box(self, depth: int) -> dict[Key, Flags]:
        bits = np.unpackbits(self._boxes[depth].astype("<u8").view(np.uint8), bitorder="little")
        return {key: bits[self._cells(key)].view(bool) for key in self._keys}

    def _weigh(self, position: int, constraint: SumConstraint) -> None:
        self._sums.bound[position] = constraint.bound
        for key, weights in constraint.weights.items():
            self._sums.weights[position, self._cells(key)] = weights
            self._sums.is_weighed[position, self._keys[key]] = True


def _starts(lengths: Sequence[int]) -> Integers:
    return np.cumsum([0, *lengths], dtype=np.int64)
