"""Claim: bounds on the probability that one pseudo-Boolean constraint holds.

The Fourier coefficients of the sum (its characteristic function) are expected products, so variable
elimination gives them in any Bayesian network. `fourier` turns them into bounds. The work grows
with the sum's range over the resolution needed, so three steps cut that ratio: weights that decide
the constraint alone are clipped, Chernoff's bound trims the tails, and likely outcomes that sit
next to the bound are counted exactly.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import EVERYTHING, Box, Event, PBConstraint, total
from evenhand.ir.network import BayesNet, Key, ancestry
from evenhand.ir.schema import Flags, Floats
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.inference import elimination
from evenhand.solvers.inference.enumeration import list_outcomes
from evenhand.solvers.pseudo_boolean import fourier

_FIRST_ORDERS = 64
_USUAL_ORDERS = 8192
_MOST_ORDERS = 2**20
_LEAST_ROOM_TO_RETRY = 512
_MOST_COEFFICIENTS = 2**23
_LIKELY = 2e-5
_SLOPES = 12
_WIDE_SLACK = 0.02


def bound_threshold(
    network: BayesNet, constraint: PBConstraint, goal: SolverGoal, *, insist: bool = True
) -> Bounds | None:
    """Without `insist`, it stops short of the goal where reaching it would take seconds."""
    if (whole := FourierSum.of(network, constraint, goal)) is None:
        return None
    if whole.slack > whole.extent * _WIDE_SLACK + len(constraint.low):
        # One slack for all outcomes would waste brackets that are wide only for a few.
        sides = (
            PBConstraint(own, own, constraint.bound) for own in (constraint.low, constraint.high)
        )
        surely, possibly = (bound_threshold(network, each, goal, insist=False) for each in sides)
        return Bounds((surely or ANY_PROBABILITY).lower, (possibly or ANY_PROBABILITY).upper)
    best = whole.refine(_USUAL_ORDERS)
    if whole.room < _LEAST_ROOM_TO_RETRY:
        return best

    # Outliers on both sides defeat clipping. Counting those on one side as failures gives a lower
    # bound, which is close unless both kinds occur together; the negation gives the upper bound.
    reach = whole.extent
    while not goal.is_met(best) and (reach := reach // 64):
        opposite = replace(whole, constraint=constraint.negated())
        lower, other = (side.above(reach).refine(_USUAL_ORDERS).lower for side in (whole, opposite))
        if Bounds(lower, 1 - other).width > 2 * best.width:
            break
        best &= Bounds(lower, 1 - other)
    if insist and not goal.is_met(best):
        best &= whole.refine(_MOST_ORDERS, insist=True)
    return best


def bound_in_box(
    network: BayesNet, constraint: PBConstraint, box: Box, goal: SolverGoal
) -> Bounds | None:
    """Bounds on the probability that the outcomes lie in the box and the constraint holds."""
    if (whole := FourierSum.of(network, constraint, goal, also=box)) is None:
        return None
    counted = {
        key: own & Event(key, box.get(key, EVERYTHING)).holds(np.arange(len(own)))
        for key, own in whole.counted.items()
    }
    if not all(flags.any() for flags in counted.values()):
        return Bounds.exactly(0)
    return replace(whole, counted=counted, is_whole=False).refine(_USUAL_ORDERS)


@dataclass(frozen=True, eq=False)
class FourierSum:
    """The event that the constraint holds and every outcome is among those `counted`."""

    network: BayesNet
    plan: elimination.EliminationPlan
    constraint: PBConstraint
    counted: Mapping[Key, Flags]
    goal: SolverGoal
    is_whole: bool = True

    @classmethod
    def of(
        cls, network: BayesNet, constraint: PBConstraint, goal: SolverGoal, also: Iterable[Key] = ()
    ) -> "FourierSum | None":
        """Variables in `also` weigh 0 if they have no weights. None if the treewidth is high."""
        unweighed = {key: np.zeros(network[key].size, dtype=np.int64) for key in also}
        low, high = ({**unweighed, **side} for side in (constraint.low, constraint.high))
        network = ancestry(network, low)
        if (plan := elimination.plan(network, low)) is None:
            return None
        occurs = {
            key: np.bincount(network[key].outcomes, minlength=len(low[key])) > 0 for key in low
        }
        return cls(network, plan, PBConstraint(low, high, constraint.bound), occurs, goal)

    def above(self, reach: int) -> "FourierSum":
        """Without the outcomes that weigh more than `reach` below their variable's median."""
        counted = {}
        for key, weights in self.constraint.low.items():
            cpt = self.network[key]
            ordered = np.argsort(own := weights[cpt.outcomes])
            below = np.cumsum(cpt.counts[ordered], dtype=float)
            usual = own[ordered[np.searchsorted(below, below[-1] / 2)]]
            counted[key] = self.counted[key] & (weights >= usual - reach)
        goal = replace(self.goal, max_width=self.goal.max_width / 2)
        return replace(self, counted=counted, goal=goal, is_whole=False)

    @cached_property
    def clipped(self) -> PBConstraint:
        """The same constraint on the counted outcomes, with no weight larger than it need be."""
        low, high, bound = self.constraint.low, self.constraint.high, self.constraint.bound
        least = {key: int(low[key][own].min()) for key, own in self.counted.items()}
        # A quarter is spared, or the clipped weights would pile mass right on the bound.
        shortfall = max(bound - sum(least.values()), 0) * 5 // 4
        most = {
            key: min(int(high[key][own].max()), least[key] + shortfall)
            for key, own in self.counted.items()
        }
        surplus = max(sum(most.values()) - bound + 1, 0) * 5 // 4
        least = {key: max(least[key], most[key] - surplus) for key in least}
        return PBConstraint(
            {key: low[key].clip(least[key], most[key]) for key in low},
            {key: high[key].clip(least[key], most[key]) for key in low},
            bound,
        )

    @cached_property
    def ends(self) -> tuple[int, int]:
        weights = [self.clipped.low[key][own] for key, own in self.counted.items()]
        return sum(int(each.min()) for each in weights), sum(int(each.max()) for each in weights)

    @property
    def extent(self) -> int:
        return self.ends[1] - self.ends[0]

    @cached_property
    def slack(self) -> int:
        """How far the true sum may lie above that of the low weights."""
        low, high = self.clipped.low, self.clipped.high
        return sum(int((high[key] - low[key])[own].max()) for key, own in self.counted.items())

    @property
    def room(self) -> int:
        """The highest degree whose coefficients fit in memory."""
        rows = sum(self.network[key].context_count for key in self.counted)
        return _MOST_COEFFICIENTS // max(rows, 1)

    def entries(self, key: Key) -> tuple[Floats, Floats]:
        """The weight and the chance of each entry of a table, with 0 for those not counted."""
        cpt = self.network[key]
        weights = self.clipped.low[key][cpt.outcomes].astype(float)
        return weights, cpt.chances * self.counted[key][cpt.outcomes]

    def refine(self, most_orders: int, *, insist: bool = False) -> Bounds:
        """Raise the degree until the goal is met or, unless `insist`, is out of reach."""
        if self.ends[1] + self.slack < self.clipped.bound:
            return Bounds.exactly(0)
        if self.is_whole and self.ends[0] >= self.clipped.bound:
            return Bounds.exactly(1)
        most_orders = min(most_orders, self.room)
        best, orders = ANY_PROBABILITY, _FIRST_ORDERS
        while True:
            best &= self._bounds(orders, count_likely=insist)
            if self.goal.is_met(best) or orders >= most_orders:
                return best
            # The width falls in proportion to the degree, once that resolves the distribution.
            growth = float(best.width) / max(self.goal.max_width, 1e-9)
            if orders * growth > 2 * most_orders and not insist:
                return best
            orders = min(
                math.ceil(orders * min(max(1.25 * growth, 4 if insist else 1.5), 128)), most_orders
            )

    @cached_property
    def bulk(self) -> tuple[float, float, float]:
        """Chernoff's bound: a range with the bound and nearly all sums, and the mass outside."""
        (least, most), outside = self.ends, max(self.goal.max_width / 100, 1e-15)
        # No exponent passes 600, so nothing overflows or vanishes.
        slopes = 600 / max(self.extent, 1) * 0.7 ** np.arange(_SLOPES)
        step, moments, base = max(self.extent, 1) / 256 / max(len(self.counted), 1), {}, 0.0
        for key, own in self.counted.items():
            cpt, (weights, chances) = self.network[key], self.entries(key)
            lowest = float(self.clipped.low[key][own].min())
            levels = ((weights - lowest) / step).astype(np.int64) * (chances > 0)
            grid = np.arange(levels.max() + 1)[:, None] * step
            masses = np.bincount(
                cpt.contexts * len(grid) + levels, chances, cpt.context_count * len(grid)
            )
            tilts = np.exp(np.hstack([(grid + step) * slopes, -grid * slopes]))
            moments[key], base = masses.reshape(-1, len(grid)) @ tilts, base + lowest
        expected = self.plan.expect(lambda key, part: moments[key][:, part], 2 * _SLOPES, None)
        reaches = np.log(np.maximum(expected, 1e-300) * 1.001 / outside).reshape(2, -1) / slopes
        least = min(max(least, base - reaches[1].min()), self.clipped.bound - self.slack - 1)
        most = max(min(most, base + reaches[0].min()), self.clipped.bound)
        return least, most, 2 * outside

    @cached_property
    def period(self) -> float:
        """The sum that goes once around the circle: the bulk, and a gap where its ends meet."""
        return (self.bulk[1] - self.bulk[0]) * 1.06 + 1

    def positions(self, key: Key) -> Floats:
        """Each CPT entry's weight above the least, in turns of the circle (entries,)."""
        least = float(self.clipped.low[key][self.counted[key]].min())
        return (self.entries(key)[0] - least) / self.period

    def arc(self, *, possibly: bool) -> tuple[float, float]:
        """The arc, in turns, on which the constraint surely holds, or possibly does."""
        start = self.clipped.bound - self.slack * possibly - self.ends[0] - 0.5
        stop = (self.bulk[0] + self.bulk[1] + self.period) / 2 - self.ends[0]
        return start / self.period, stop / self.period

    def expected(self, factors: Mapping[Key, fourier.Waves], count: int) -> fourier.Waves:
        return self.plan.expect(lambda key, part: factors[key][:, part], count, self.goal.deadline)

    def _bounds(self, orders: int, *, count_likely: bool) -> Bounds:
        allowed = max(self.goal.max_width, 1e-9) / max(len(self.counted), 1)
        factors, growth = {}, np.ones(orders)
        for key in self.counted:
            cpt = self.network[key]
            factors[key], errors = fourier.transform(
                self.positions(key),
                self.entries(key)[1],
                cpt.contexts,
                (cpt.context_count, orders),
                allowed / 4,
            )
            growth *= 1 + errors
            if self.goal.deadline.passed:
                return ANY_PROBABILITY
        coefficients = self.expected(factors, orders)
        if len(coefficients) < orders:
            return ANY_PROBABILITY
        errors = growth * (1 + 4 * self.plan.rounding) - 1

        surely = possibly = 0.0
        if count_likely:
            sums, chances, surely, possibly = self._likely_near_bound
            rows = np.zeros(len(sums), dtype=np.int64)
            own, more = fourier.transform(
                (sums - self.ends[0]) / self.period, chances, rows, (1, orders), 1
            )
            coefficients, errors = coefficients - own[0], errors + more + self.plan.rounding

        lower = fourier.arc_mass(coefficients, errors, *self.arc(possibly=False))[0]
        upper = fourier.arc_mass(coefficients, errors, *self.arc(possibly=True))[1]
        return Bounds.probability(surely + lower - self.bulk[2], possibly + upper + self.bulk[2])

    @cached_property
    def _likely_near_bound(self) -> tuple[Floats, Floats, float, float]:
        """The sums and chances of the joint outcomes that blur the bound most.

        Also the chance that one of them occurs and surely, or possibly, meets the constraint.
        """
        listing = list_outcomes(self.network, most=2_000_000, least_chance=_LIKELY)
        if listing is None:
            return np.empty(0), np.empty(0), 0.0, 0.0
        sums = total(self.clipped.low, listing.outcomes, len(listing))
        blur = listing.chances / (np.abs(sums - self.clipped.bound) + self.extent * 1e-6 + 1.0) ** 2
        chosen = np.argsort(-blur)[:16]
        holds = self.clipped.holds(listing.outcomes, len(listing))
        surely, possibly = (float(listing.chances[chosen] @ flags[chosen]) for flags in holds)
        return sums[chosen].astype(float), listing.chances[chosen], surely, possibly
