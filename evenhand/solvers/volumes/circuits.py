"""Claim: a region's probability equals a sum of products of closed forms and polytopes' masses.

The two sides of a fork are disjoint, so their probabilities add. Inequalities that share no draw
with the others on their path, nor with any test further on, are independent of all those and
become a factor. It is an exact rational for one piecewise-uniform draw, a normal mass for one sum
of normals, and otherwise a polytope. Paths that reach a fork with the same inequalities left over
share its value.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from evenhand.ir.bounds import Bounds
from evenhand.ir.regions import Direction, Fork, LinearRegion, NormalDraw, Pieces, tied_sets
from evenhand.solvers.volumes.laws import FAR, normal_mass, standardized
from evenhand.solvers.volumes.polytopes import Slab
from evenhand.support.clock import Deadline

Tied = tuple[Slab, ...]
"""The inequalities of one polytope."""

_MOST_STATES = 200_000
_ZERO, _ONE = Fraction(0), Fraction(1)
_UNDERFLOW = 1e-300


class OutOfReachError(Exception):
    """Time ran out, or the region has too many cases."""


class _Term(NamedTuple):
    """A number between `low` and `high`, times some polytopes' masses and an earlier sum."""

    low: float
    high: float
    polytopes: Sequence[Tied] = ()
    rest: int | None = None


class ArithmeticCircuit:
    def __init__(self, region: LinearRegion, deadline: Deadline) -> None:
        self._draws, self._deadline = region.draws, deadline
        self._closed: dict[Slab, Fraction | tuple[float, float] | None] = {}
        self._states: dict[tuple[Fork, frozenset[Slab]], Fraction | int] = {}
        self.sums: list[list[_Term]] = []
        value = self._value(region.tree, {})
        self._exact = value if isinstance(value, Fraction) else None
        self.sums.append([_as_term(value)])

    def importance(self) -> dict[Tied, float]:
        """For each polytope, roughly how much its mass counts toward the whole."""
        reach = [0.0] * (len(self.sums) - 1) + [1.0]
        weights: dict[Tied, float] = defaultdict(float)
        for at in reversed(range(len(self.sums))):
            for term in self.sums[at]:
                if term.rest is not None:
                    reach[term.rest] += reach[at] * term.high
                for tied in term.polytopes:
                    weights[tied] += reach[at] * term.high
        return weights

    def total(self, masses: Mapping[Tied, Sequence[float]]) -> Bounds:
        """Bounds on the probability, from a lower and an upper bound for each polytope."""
        if self._exact is not None:
            return Bounds(self._exact, self._exact)
        # A term has at most one factor for each draw, and each product may round or underflow.
        error = (len(self._draws) + 8) * 2.0**-52
        values: list[tuple[float, float]] = []
        for terms in self.sums:
            lower = upper = 0.0
            for low, high, polytopes, rest in terms:
                for tied in polytopes:
                    low, high = low * masses[tied][0], high * masses[tied][1]
                if rest is not None:
                    low, high = low * values[rest][0], high * values[rest][1]
                lower, upper = lower + low, upper + high
            lower, upper = lower * (1 - error) - _UNDERFLOW, upper * (1 + error) + _UNDERFLOW
            values.append((max(lower, 0), min(upper, 1)))
        return Bounds.probability(*values[-1])

    def _value(self, node: Fork | bool, slabs: dict[Direction, Slab]) -> Fraction | _Term:
        """The probability that the slabs hold and the node leads to True."""
        if not node:
            return _ZERO
        tested = node.tested if isinstance(node, Fork) else 0
        finished = [
            tuple(slabs.pop(direction) for direction in sorted(members))
            for bits, members in tied_sets(slabs)
            if not bits & tested
        ]
        if not isinstance(node, Fork):
            return self._product(finished, _ONE)
        state = (node, frozenset(slabs.values()))
        if state not in self._states:
            if len(self._states) > _MOST_STATES or self._deadline.passed:
                raise OutOfReachError
            test = node.test
            direction, low, high = slabs.get(test.direction, (test.direction, None, None))
            below: Fraction | _Term = _ZERO
            above: Fraction | _Term = _ZERO
            if low and test.bound <= low.bound:
                above = self._value(node.above, slabs)
            elif high and test.bound >= high.bound:
                below = self._value(node.below, slabs)
            else:
                below = self._value(node.below, {**slabs, direction: (direction, low, test)})
                above = self._value(node.above, {**slabs, direction: (direction, test, high)})
            self._states[state] = self._sum(below, above)
        return self._product(finished, self._states[state])

    def _sum(self, first: Fraction | _Term, second: Fraction | _Term) -> Fraction | int:
        """An exact value, or the position of a new sum."""
        if isinstance(first, Fraction) and isinstance(second, Fraction):
            return first + second
        self.sums.append([_as_term(first), _as_term(second)])
        return len(self.sums) - 1

    def _product(self, factors: Sequence[Tied], last: Fraction | int) -> Fraction | _Term:
        rational, rest = (_ONE, last) if isinstance(last, int) else (last, None)
        low, high, is_exact, polytopes = 1.0, 1.0, rest is None, []
        for tied in factors:
            factor = self._closed_form(tied[0]) if len(tied) == 1 else None
            if isinstance(factor, tuple):
                low, high, is_exact = low * factor[0], high * factor[1], False
            elif factor is None:
                polytopes.append(tied)
            else:
                rational *= factor
        if not rational or (is_exact and not polytopes):
            return rational
        return _Term(low * float(rational), high * float(rational), polytopes, rest)

    def _closed_form(self, slab: Slab) -> Fraction | tuple[float, float] | None:
        if slab in self._closed:
            return self._closed[slab]
        direction, low, high = slab
        draws = [self._draws[position] for position, _ in direction]
        normals = [draw for draw in draws if isinstance(draw, NormalDraw)]
        mass: Fraction | tuple[float, float] | None = None
        if len(draws) == 1 and isinstance(draw := draws[0], Pieces):
            mass = draw.below(high.bound) if high else _ONE
            mass -= draw.below(low.bound) if low else 0
        elif len(normals) == len(draws):
            terms = [n.variance * w**2 for n, (_, w) in zip(normals, direction, strict=True)]
            variance = sum(terms[1:], terms[0])
            start = standardized(low.bound, variance) if low else -FAR
            mass = normal_mass(start, standardized(high.bound, variance) if high else FAR)
        self._closed[slab] = mass
        return mass


def _as_term(value: Fraction | _Term) -> _Term:
    return value if isinstance(value, _Term) else _Term(float(value), float(value))
