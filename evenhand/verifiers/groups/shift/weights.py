"""Claim: whatever weight each cell gets within its range, rates stay within the bounds given here.

A rate is linear-fractional in the weights, and Dinkelbach's iteration finds its extremes. Two rates
share the weights, so their contrast is bounded by branch and bound on the first rate: under a cap
on it, each step of the iteration for the second is a fractional knapsack, which sorting solves.
"""

from dataclasses import dataclass

import numpy as np

from evenhand.ir.schema import Floats, Integers

_MOST_STEPS = 60
_PIECES = 8
_ROUNDING = 1e-13
_MOST_CELLS_IN_A_ROUND = 100_000


@dataclass(frozen=True, eq=False)
class CellRates:
    """Some rates, each the weighted sum of `hits` over that of `sizes`. Both are (rates, cells)."""

    hits: Floats
    sizes: Floats

    def take(self, at: Integers) -> "CellRates":
        return CellRates(self.hits[at], self.sizes[at])

    def at(self, weights: Floats) -> Floats:
        """NaN where a rate is of nobody."""
        with np.errstate(invalid="ignore"):
            return np.asarray((self.hits * weights).sum(-1) / (self.sizes * weights).sum(-1))

    def extreme_weights(self, ends: Floats, sign: int) -> Floats:
        """Weights within `ends` (2, cells) that make each rate greatest (sign 1) or least (-1)."""
        weights = np.broadcast_to(ends[0], self.hits.shape)
        for _ in range(_MOST_STEPS):
            excess = self.hits - self.at(weights)[..., None] * self.sizes
            last, weights = weights, np.where(sign * excess > 0, ends[1], ends[0])
            if np.array_equal(last, weights):
                break
        return weights


@dataclass(frozen=True, eq=False)
class RateFrontier:
    """For each of some pairs of rates: corners such that, at any weights, the first rate is no
    lower and the second no higher than at some corner."""

    pair: Integers
    first: Floats
    second: Floats
    """These three run over the corners."""
    weights: Floats
    """(pairs, cells): those with the least contrast that was found."""


def contrast(first: Floats, second: Floats, *, is_ratio: bool) -> Floats:
    """The ratio or the difference. It is infinite where it is undefined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        value = first / second if is_ratio else first - second
    return np.where(np.isnan(value), np.inf, value)


def find_frontier(
    first: CellRates,
    second: CellRates,
    ends: Floats,
    precision: float,
    rivals: Integers | None = None,
    *,
    is_ratio: bool,
) -> RateFrontier:
    """The least contrast among a pair's corners is within `precision` of one that is reached
    by it, or by a pair with the same number in `rivals`, unless that would take too much work.
    No rate may be of nobody."""
    weights = second.extreme_weights(ends, 1).copy()
    pair, low = np.arange(len(weights)), first.at(first.extreme_weights(ends, -1))
    high, top = first.at(weights), second.at(weights)
    best, shares = contrast(high, top, is_ratio=is_ratio), np.arange(_PIECES + 1) / _PIECES
    most = _MOST_CELLS_IN_A_ROUND // (_PIECES * weights.shape[1]) + 1
    rivals = pair if rivals is None else rivals
    least = np.full(rivals.max(initial=0) + 1, np.inf)
    for _ in range(round(-np.log(precision) / np.log(_PIECES)) + 2):
        bounds = contrast(low, top, is_ratio=is_ratio)
        np.minimum.at(least, rivals, best)
        at = np.flatnonzero((bounds < least[rivals[pair]] - precision) & (low < high))
        if not len(at := at[np.argsort(bounds[at])[:most]]):
            break
        cuts = low[at, None] * (1 - shares) + high[at, None] * shares
        own = np.repeat(pair[at], _PIECES)
        lower, upper = first.take(own), second.take(own)
        tried = _greatest_under_cap(lower, upper, ends, cuts[:, 1:].ravel())
        reached = upper.at(tried)
        values = contrast(lower.at(tried), reached, is_ratio=is_ratio)
        better = np.flatnonzero(values < best[own])
        better = better[np.argsort(-values[better])]  # The last one to be assigned stays.
        best[own[better]], weights[own[better]] = values[better], tried[better]
        pair, top = np.r_[np.delete(pair, at), own], np.r_[np.delete(top, at), reached]
        low = np.r_[np.delete(low, at), cuts[:, :-1].ravel()]
        high = np.r_[np.delete(high, at), cuts[:, 1:].ravel()]
    return RateFrontier(pair, low, top, weights)


def _greatest_under_cap(first: CellRates, second: CellRates, ends: Floats, caps: Floats) -> Floats:
    """The weights that make the second rate greatest while the first stays within its cap."""
    costs = first.hits - (caps[:, None] + _ROUNDING) * first.sizes
    start = np.where(costs < 0, ends[1], ends[0])
    steps = np.where(costs < 0, -1, 1) * (ends[1] - ends[0])
    budget = np.maximum(-(costs * start).sum(axis=1, keepdims=True), 0)
    prices, rows = np.maximum(costs * steps, 1e-200), np.arange(len(caps))[:, None]
    weights, rate = start, second.at(start)
    for _ in range(_MOST_STEPS):
        gains = (second.hits - rate[:, None] * second.sizes) * steps
        order = np.argsort(-gains / prices, axis=1)
        ordered, taken = prices[rows, order], np.empty_like(prices)
        spent = np.c_[0 * budget, ordered.cumsum(axis=1)[:, :-1]]
        taken[rows, order] = ((budget + 1e-100 - spent) / ordered).clip(0, 1)
        weights = start + taken * (gains > 0) * steps
        last, rate = rate, second.at(weights)
        if (rate <= last + _ROUNDING).all():
            break
    return np.asarray(weights)
