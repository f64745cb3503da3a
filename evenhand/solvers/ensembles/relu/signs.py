"""Claim: in each box, one linear function is 0 or more only where some networks are all positive,
and another only where one of them is not."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Floats
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers.ensembles.crown import back_substitute
from evenhand.solvers.ensembles.relu.boxes import RangeBoxes, products


class Sign(NamedTuple):
    functions: Floats
    """(boxes, 2, features + 1): the slopes and offset of that for holding, and that for failing."""
    least: Floats
    """(boxes, 2): their least values."""
    blame: Floats
    """(boxes, features): about how far apart a unit of each feature's range moves them."""

    def negated(self) -> "Sign":
        return Sign(self.functions[:, ::-1], self.least[:, ::-1], self.blame)


def sign_of(boxes: RangeBoxes, network: ReluNetwork, slacks: Sequence[Floats]) -> Sign:
    """Of one network. `slacks` are its `rounding_slacks`."""
    ranges, chords, steepness = _hidden_ranges(boxes, network, slacks)
    slopes, offsets, _ = back_substitute(network, [(a.T, b.T) for a, b in ranges])
    functions = np.empty((len(boxes.means), 2, slopes.shape[2] + 1), order="F")
    functions[:, :, :-1], functions[:, :, -1] = slopes, offsets - (slacks[-1][0] + network.error)

    blame, gradient = np.zeros_like(boxes.widths), np.ones((1, 1))
    for weights, chord, own in zip(
        network.weights[:0:-1], chords[::-1], steepness[::-1], strict=True
    ):
        gradient = (weights @ gradient) * chord
        blame += products(own.transpose(2, 0, 1), (abs(gradient) * (1 - chord)).T)
    return Sign(functions, boxes.least(functions), blame)


def _hidden_ranges(
    boxes: RangeBoxes, network: ReluNetwork, slacks: Sequence[Floats]
) -> tuple[list[tuple[Floats, Floats]], list[Floats], list[Floats]]:
    """For each hidden layer: its range and its chords' slopes (units, boxes), and how steep it is.

    Linear bounds (features + 1, units, boxes) are carried forward, which costs far less than to
    substitute back from every layer.
    """
    ranges, chords, steepness = [], [], []
    lower = upper = np.vstack([network.weights[0], network.biases[0]])[:, :, None]
    floor, ceiling = np.full(1, -np.inf), np.full(1, np.inf)
    for depth, slack in enumerate(slacks[:-1], start=1):
        low = np.maximum(boxes.least(lower.T).T, floor) - slack[:, None]
        high = np.minimum(boxes.most(upper.T).T, ceiling) + slack[:, None]
        positive, negative = np.maximum(high, 0), np.minimum(low, 0)
        chord = positive / np.maximum(positive - negative, math.ulp(0))
        ranges.append((low, high))
        chords.append(chord)
        steepness.append(abs(upper[:-1]))
        if depth < len(slacks) - 1:
            # A ReLU is above 0, and above its input: the line that is higher on average is taken.
            is_active = (products(lower[:-1].T, boxes.means).T + lower[-1] > 0) | (low > 0)
            lower, upper = lower * is_active, upper * chord
            upper[-1] -= chord * negative
            weights, bias = network.weights[depth], network.biases[depth][:, None]
            lower, upper = _through(weights, lower, upper)
            lower[-1] += bias
            upper[-1] += bias
            # In a deep network, plain intervals are at times the tighter.
            floor, ceiling = (own + bias for own in _through(weights, low - negative, positive))
    return ranges, chords, steepness


def _through(weights: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """From bounds (..., units, boxes) on a layer's inputs, bounds on their weighted sums."""
    middle, radius = weights.T / 2 @ (upper + lower), abs(weights.T) / 2 @ (upper - lower)
    return middle - radius, middle + radius


def both(boxes: RangeBoxes, slack: float, first: Sign, second: Sign) -> Sign:
    """The conjunction. `slack` covers the rounding of a mix of their functions."""
    own, other = first.functions[:, 0], second.functions[:, 0]
    # The lesser of the two is own - relu(excess), and a ReLU lies under its chord.
    excess = own - other
    below = np.maximum(slack - boxes.least(excess[:, None])[:, 0], 0)
    above = np.maximum(slack + boxes.most(excess[:, None])[:, 0], 0)
    chord = above / (above + below)
    first_holds, second_holds = first.least[:, 0] > slack, second.least[:, 0] > slack
    weight = np.where(first_holds, 1, np.where(second_holds, 0, chord))[:, None]
    holds = (1 - weight) * own + weight * other
    holds[:, -1] -= np.where(first_holds | second_holds, 0, chord * below) + slack

    odds = [
        np.where(
            each.least[:, 1:] > slack, np.inf, np.divide(*boxes.moments(each.functions[:, 1:]))
        )
        for each in (first, second)
    ]
    functions = np.empty_like(first.functions)
    functions[:, 0] = holds
    functions[:, 1] = np.where(odds[0] >= odds[1], first.functions[:, 1], second.functions[:, 1])
    least = boxes.least(functions)
    # Where neither is the lesser throughout, the chord leaves a gap too.
    crossing = 2 * weight * (1 - weight) * abs(excess[:, :-1])
    return Sign(functions, least, (1 - weight) * first.blame + weight * second.blame + crossing)
