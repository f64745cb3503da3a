"""Claim: except with the stated risk, the rows beyond the population's quantile are the first few
in order of score, for one of the numbers that `possible_cuts` gives.

That quantile is a fixed score. So the share of the rows beyond it is binomial or, with weights or
clusters, obeys the inequalities of Hoeffding and Bernstein. Whatever holds at each of these cuts
then holds at the true one, as in Berger and Boos (1994).
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from evenhand.ir.schema import Floats, Integers


@dataclass(frozen=True, eq=False)
class Ranking:
    """Rows in order of score, the best first. A cut is the number of distinct scores that pass."""

    ranks: Integers
    """For each row, how many distinct scores are better."""
    passed: Floats
    """For each cut from 0, the weight of the rows that pass."""

    @classmethod
    def of(cls, scores: Floats, weights: Integers | None) -> "Ranking":
        ranks = np.unique(-scores, return_inverse=True)[1]
        return cls(ranks, np.r_[0.0, np.bincount(ranks, weights).cumsum()])

    def top(self, share: Fraction) -> int:
        """The first cut that passes at least this share."""
        return int(np.searchsorted(self.passed, math.ceil(share * int(self.passed[-1]))))

    def possible_cuts(
        self, share: float, units: Floats | None, risk: float, *, ties_pass: bool
    ) -> range:
        """`units` has the weights of the independent units, unless those are plain rows."""
        total = self.passed[-1]
        if units is None:
            from scipy.stats import binom  # A third of a second, which a program's report spares.

            least, most = binom.ppf([risk / 2, 1 - risk / 2], total, share)
        else:
            surprise, heaviest = math.log(2 / risk), units.max()
            drift, variance = heaviest * surprise / 3, heaviest * total * min(share, 1 - share)
            bernstein = drift + math.sqrt(drift**2 + 2 * variance * surprise)
            reach = min(bernstein, math.sqrt(surprise * (units @ units) / 2))
            least, most = share * total - reach, share * total + reach
        first = int(np.searchsorted(self.passed, least)) - (not ties_pass)
        last = int(np.searchsorted(self.passed, most, "right")) - (not ties_pass)
        return range(max(first, 0), min(last, len(self.passed) - 1) + 1)
