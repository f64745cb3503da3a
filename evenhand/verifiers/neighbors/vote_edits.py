"""Choosing the flips and removals that turn one vote, given the neighbors in order."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from evenhand.ir.schema import Floats, Integers
from evenhand.verifiers.neighbors.votes import Adversary

_ESSENTIAL = 1e4


@dataclass(frozen=True)
class RowEdit:
    """A row to change, and the term that pays for it."""

    row: int
    term: int


@dataclass(frozen=True, eq=False)
class VotePlanner:
    """The predicted class against one rival. Rows past the training table are added ones."""

    adversary: Adversary
    prediction: int
    rival: int

    def shortfall(self, votes: Integers) -> int:
        """How many votes the rival lacks. A tie goes to the lower class."""
        lead = np.count_nonzero(votes == self.prediction) - np.count_nonzero(votes == self.rival)
        return int(lead) + (self.rival > self.prediction)

    def plan(
        self,
        order: Integers,
        labels: Integers,
        k: int,
        counts: Integers,
        merit: Floats | None = None,
    ) -> list[RowEdit] | None:
        """Steps that let the rival win within `counts` of each term, or None.

        Among equal flips it takes the rows of most merit, or else the nearest, and puts them first.
        """
        flips = int(counts[self.adversary.is_flip].sum())
        for removed in range(min(int(counts.sum()) - flips, len(order) - k) + 1):
            rows = order[: k + removed]
            lacking = self.shortfall(labels[rows])
            if lacking <= 0 and not removed:
                return []
            if lacking <= 2 * flips + removed:
                steps = self._assign(rows, labels[rows], counts, removed, merit)
                if steps is not None:
                    return steps
        return None

    def _assign(
        self, rows: Integers, votes: Integers, counts: Integers, removed: int, merit: Floats | None
    ) -> list[RowEdit] | None:
        """Match rows to units of the budget, with exactly `removed` removals."""
        takes, is_flip = self.adversary.takes, self.adversary.is_flip
        units = np.repeat(
            np.arange(len(counts)), np.minimum(counts, np.where(is_flip, len(rows), removed))
        )
        worth = (votes == self.rival).astype(int) - (votes == self.prediction)
        gains = np.where(is_flip[units], 1, 0) - worth[:, None]
        allowed = takes[np.minimum(rows, len(takes) - 1)][:, units] & (rows < len(takes))[:, None]
        ranks = (
            np.arange(len(rows))
            if merit is None
            else (-merit[rows]).argsort(kind="stable").argsort()
        )
        liking = -ranks / (len(rows) * (len(units) + 1.0))
        values = np.where(allowed, gains + liking[:, None] + _ESSENTIAL * ~is_flip[units], 0).clip(
            0
        )
        # Stand-ins use up the removals that are not wanted.
        spare = max(int(np.count_nonzero(~is_flip[units])) - removed, 0)
        stand_ins = np.tile(2 * _ESSENTIAL * ~is_flip[units], (spare, 1))
        matched = zip(
            *linear_sum_assignment(np.vstack([values, stand_ins]), maximize=True), strict=True
        )
        pairs = [(at, unit) for at, unit in matched if at < len(rows) and values[at, unit] > 0]
        if sum(not is_flip[units[unit]] for _, unit in pairs) != removed:
            return None
        steps, lacking = [], self.shortfall(votes)
        for at, unit in sorted(pairs, key=lambda pair: -values[pair]):
            if lacking > 0 or not is_flip[units[unit]]:
                steps.append(RowEdit(int(rows[at]), int(units[unit])))
                lacking -= gains[at, unit]
        return steps if lacking <= 0 else None
