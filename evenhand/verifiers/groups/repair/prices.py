"""The best rule that is blind to the group, for given estimates of labels and groups.

It favors a person if the gain from that, plus a price times what it adds to each constraint's
slack, is positive (Menon and Williamson, 2018; Agarwal and others, 2018). The prices minimize the
Lagrangian dual, which is convex.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from evenhand.ir.schema import Floats

_SOFTNESS = 0.02
"""Margins within about this of zero count as part of a decision, which makes the dual smooth."""
_RIDGE = 0.002
"""Keeps the prices finite where the constraints cannot all be met."""
_MOST_ROWS = 30_000
_MOST_STEPS = 200


@dataclass(frozen=True, eq=False)
class PricedRule:
    """The first axis of `gains` and `shares` is that of `by_sight`."""

    gains: Floats
    """(2, rows): the expected gain from favoring each person."""
    shares: Floats
    """(2, rows, rates): each rate is the mean of these times the decisions."""
    matrix: Floats
    """(constraints, rates): from the rates to the slacks, but for a constant each."""

    @cached_property
    def _means(self) -> tuple[Floats, Floats]:
        step = -(-self.gains.shape[1] // _MOST_ROWS)
        return self.gains[:, ::step].mean(axis=0), self.shares[:, ::step].mean(axis=0)

    def margins(self, prices: Floats) -> Floats:
        """(2, rows): positive where the rule favors."""
        return np.asarray(self.gains + self.shares @ (prices @ self.matrix))

    def value_and_slacks(self, prices: Floats) -> tuple[float, Floats]:
        """The Lagrangian at the best rule, and the slacks that the estimates expect of it."""
        gains, shares = self._means
        margins = (gains + shares @ (prices @ self.matrix)) / _SOFTNESS
        chances = expit(margins)
        # This is the softplus of the margins.
        values = margins.clip(min=0) - np.log(np.maximum(chances, 1 - chances))
        value = _SOFTNESS * values.mean() + _RIDGE / 2 * prices @ prices
        rates = chances @ shares / len(gains)
        return float(value), self.matrix @ rates + _RIDGE * prices

    def prices_for(self, wanted: Floats, start: Floats) -> Floats:
        """The prices at which the slacks are expected to be at least those `wanted`."""

        def dual(prices: Floats) -> tuple[float, Floats]:
            value, slacks = self.value_and_slacks(prices)
            return float(value - prices @ wanted), slacks - wanted

        options = {"maxiter": _MOST_STEPS, "gtol": 5e-5, "ftol": 1e-12}
        bounds = [(0, None)] * len(start)
        return np.asarray(minimize(dual, start, jac=True, bounds=bounds, options=options).x)
