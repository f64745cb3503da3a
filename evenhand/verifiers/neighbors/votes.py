"""The most that a bias can do to one vote, when each distance is known only to an interval.

Claim: if `Adversary.advantage` is negative for every rival, the predicted class keeps the vote,
for all distances in the intervals, every order of ties, and every change that the bias allows.

Why: let t be the K-th distance after the changes. A row surely nearer than t votes or is removed,
a row surely farther does not vote, and the others are optional. A vote is worth +1 for the rival,
-1 for the prediction and 0 otherwise. Put a price on a seat among the K, and a price of at least 0
on a unit of each term. Letting every row take its best option at those prices, and refunding the
whole budget, can only overstate the total (weak duality). We take the least total over a grid of
prices, and the greatest over t. The choice is a network flow with small whole gains, so whole
prices lose next to nothing.
"""

from collections import Counter
from itertools import product

import numpy as np

from evenhand.ir.bias import Bias, Kind
from evenhand.ir.certification import Task
from evenhand.ir.conditions import Condition
from evenhand.ir.schema import Column, Flags, Floats, Integers
from evenhand.verifiers.common.targets import admitted_labels

_NEVER = -1e9
_CELLS_AT_ONCE = 2**22


class Adversary:
    """A bias as budgets: for each flip and fake term, its count and the rows that it may take."""

    def __init__(self, task: Task, bias: Bias, classes: Column) -> None:
        self.bias = bias
        self.class_count = len(classes)
        merged: Counter[tuple[Kind, Condition]] = Counter()
        for term in bias.terms:
            if term.count and term.kind is not Kind.MISS:
                merged[term.kind, term.target] += term.count
        size = len(task.train)
        takes = [target.holds(task.train) for _, target in merged]
        # A flip could bring a row into a fake term's target, but that row then does more by
        # staying as a vote for the rival. So targets are judged on the given labels.
        self.takes: Flags = np.array(takes, dtype=bool).reshape(len(merged), size).T
        self.counts: Integers = np.array([min(n, size) for n in merged.values()], dtype=np.int64)
        self.is_flip: Flags = np.array([kind is Kind.FLIP for kind, _ in merged], dtype=bool)
        self.flippable: Flags = np.asarray(self.takes[:, self.is_flip].any(axis=1))
        self.flips = int(self.counts[self.is_flip].sum())
        self.removals = int(self.counts[~self.is_flip].sum())
        self._additions = [
            (min(term.count, size), admitted_labels(term.target, task.label, classes))
            for term in bias.of_kind(Kind.MISS)
        ]
        relabels = [admitted_labels(target, task.label, classes) for _, target in merged]
        self._relabels = np.array(relabels, dtype=bool).reshape(len(merged), len(classes))
        self.additions = sum(count for count, _ in self._additions)
        codes = self.takes @ (1 << np.arange(len(merged)))
        _, examples, self._pattern_of = np.unique(codes, return_index=True, return_inverse=True)
        self._patterns = self.takes[examples]
        self._removable = np.asarray(self.takes[:, ~self.is_flip].any(axis=1))
        prices = np.array(list(product((-1, 0, 1), *[(0, 1, 2)] * len(merged))), dtype=float)
        self._seat_price, self._term_prices = prices[:, 0], prices[:, 1:]
        self._worth = self._worth_at_each_price(self._patterns)
        self._refunds: dict[int, Floats] = {}

    def advantage(
        self,
        rows: Integers,
        bounds: tuple[Floats, Floats],
        labels: Integers,
        prediction: int,
        ks: Integers,
    ) -> Floats:
        """For each K and class, a bound on the votes it has to spare in beating the prediction."""
        low, high = bounds
        cuts = np.concatenate([[-np.inf], np.sort(low)])
        reached = np.searchsorted(cuts, cuts, "right") - 1
        forced = np.searchsorted(np.sort(high), cuts)
        if self.removals:
            removable = np.searchsorted(np.sort(high[self._removable[rows]]), cuts)
            forced -= np.minimum(removable, self.removals)
        fits = (forced[:, None] <= ks) & (reached[:, None] + self.additions >= ks)
        useful = fits.any(axis=1) & (reached == np.arange(len(cuts)))
        cuts, fits = cuts[useful], fits[useful]

        shape = (len(cuts) + 1, self.class_count, len(self._patterns))
        kinds = labels[rows] * shape[2] + self._pattern_of[rows]

        def running_counts(first_cut: Integers) -> Integers:
            cells = np.bincount(first_cut * shape[1] * shape[2] + kinds, minlength=np.prod(shape))
            return cells.reshape(shape).cumsum(axis=0)[:-1]

        certain = running_counts(np.searchsorted(cuts, high, "right"))
        optional = running_counts(np.searchsorted(cuts, low)) - certain
        counts = np.concatenate([certain, optional], axis=2)
        best = np.full((len(ks), self.class_count), _NEVER)
        step = max(_CELLS_AT_ONCE // (self.class_count * len(self._seat_price) * len(ks)), 1)
        for start in range(0, len(cuts), step):
            totals = self._totals(counts[start : start + step], prediction, ks)
            best = np.maximum(
                best, np.where(fits[start : start + step, :, None], totals, _NEVER).max(axis=0)
            )
        # A tied vote goes to the lower class.
        best -= np.arange(self.class_count) > prediction
        best[:, prediction] = _NEVER
        return best

    def _totals(self, counts: Integers, prediction: int, ks: Integers) -> Floats:
        """The least priced total for each cut, K and rival."""
        as_prediction, as_other, as_rival = self._worth
        shared = counts.sum(axis=1) @ as_other + counts[:, prediction] @ (as_prediction - as_other)
        totals = shared[:, None] + counts @ (as_rival - as_other) + self._refund(prediction)
        return np.asarray((totals[:, None] + ks[:, None, None] * self._seat_price).min(axis=3))

    def _worth_at_each_price(self, patterns: Flags) -> Floats:
        """By a row's vote (-1, 0, +1), its pattern (certain, then optional), and the price."""
        cost = np.where(patterns[:, None], self._term_prices, np.inf)
        flipped = 1 - cost[..., self.is_flip].min(axis=2, initial=np.inf)
        removed = -cost[..., ~self.is_flip].min(axis=2, initial=np.inf)
        seated = np.maximum(np.array([-1, 0, 1])[:, None, None], flipped) - self._seat_price
        certain = np.maximum(seated, removed)
        return np.concatenate([certain, np.maximum(certain, 0)], axis=1)

    def _refund(self, prediction: int) -> Floats:
        """The budget's worth for each rival and price. An added row may be at any distance."""
        if prediction not in self._refunds:
            refund = np.tile(self._term_prices @ self.counts, (self.class_count, 1))
            for count, admitted in self._additions:
                can_flip_it = self.is_flip & self._relabels[:, admitted].any(axis=1)
                added = self._worth_at_each_price(can_flip_it[None])[:, 1]
                has_other = np.delete(admitted, prediction).any()
                refund += count * added[np.where(admitted, 2, int(has_other))]
            self._refunds[prediction] = refund
        return self._refunds[prediction]
