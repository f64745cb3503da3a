"""Claim: within a box, a ReLU network's output is at most a sum with one weight for each key.

Each ReLU lies between two lines over the range of its input. Replacing it by the right one, layer
by layer from the output, leaves a linear function of the features, whose greatest value on each
outcome is at one of its ends. A margin far above the rounding of these sums is added throughout.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Floats
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers.satisfy.sums import Sum

_MARGIN = 1e-10
_BITS = 50

_Lines = tuple[Floats, Floats, Floats]
"""For each ReLU of a layer: the slope of the line below, and the slope and height of that above."""


@dataclass(frozen=True, eq=False)
class Reaches:
    """The network's output is at least `least`, for some features that the outcomes stand for."""

    network: ReluNetwork
    ends: Mapping[Key, Floats]
    """An outcome stands for the features on the line from the network's own to these."""
    least: float

    @cached_property
    def _magnitudes(self) -> list[Floats]:
        """For each layer, what the sums of its units can come to, signs aside."""
        tables = self.network.inputs.items()
        sizes = [np.hstack([np.fmax(abs(own), abs(self.ends[k])).max(0) for k, own in tables])]
        for weights, bias in zip(self.network.weights, self.network.biases, strict=True):
            sizes.append(2 * sizes[-1] @ abs(weights) + abs(bias))
        return sizes[1:]

    def relaxed(self, box: Mapping[Key, Flags]) -> Sum:
        """A sum that holds wherever this does, within the box."""
        lines: list[_Lines] = []
        for bias in self.network.biases[:-1]:
            both_ways = np.hstack([np.eye(len(bias)), -np.eye(len(bias))])
            shares, rest = self._above(both_ways, lines, box)
            high, minus_low = np.split(rest + sum(own.max(0) for own in shares.values()), 2)
            lines.append(_lines(-minus_low, high))
        shares, rest = self._above(np.ones((1, 1)), lines, box)
        needed = self.least - rest[0]
        largest = abs(needed) + sum(abs(own).max() for own in shares.values())
        shift = _BITS - int(np.frexp(largest)[1])
        weights = {key: np.zeros(len(box[key]), dtype=np.int64) for key in shares}
        for key, own in shares.items():
            weights[key][box[key]] = np.ceil(np.ldexp(own[:, 0], shift))
        return Sum(weights=weights, bound=int(np.floor(np.ldexp(needed, shift))))

    def _above(
        self, factors: Floats, lines: Sequence[_Lines], box: Mapping[Key, Flags]
    ) -> tuple[dict[Key, Floats], Floats]:
        """Each outcome's share, and a constant, that bound sums of the next layer's units."""
        rest = _MARGIN * self._magnitudes[len(lines)] @ abs(factors)
        for depth in range(len(lines), -1, -1):
            rest = rest + self.network.biases[depth] @ factors
            factors = self.network.weights[depth] @ factors
            if depth:
                below, above, height = lines[depth - 1]
                rest = rest + height @ np.maximum(factors, 0)
                factors = factors * np.where(factors > 0, above[:, None], below[:, None])
        shares, start = {}, 0
        for key, table in self.network.inputs.items():
            own, start = factors[start : start + table.shape[1]], start + table.shape[1]
            shares[key] = np.maximum(table[box[key]] @ own, self.ends[key][box[key]] @ own)
        return shares, rest


def _lines(low: Floats, high: Floats) -> _Lines:
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    slope = np.divide(high, high - low, out=np.zeros(len(low)), where=high > low)
    return (high > -low).astype(float), slope, np.maximum(-slope * low, high - slope * high)
