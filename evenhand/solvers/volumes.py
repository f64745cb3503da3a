"""Claim: bounds on the probability that independent real draws fall in a region.

The paths of the region's tree are disjoint, so their probabilities add. On one path, inequalities
that share no draw are independent, so theirs multiply. A factor is an exact rational for one
piecewise-uniform draw, and a normal mass for one sum of normals. Any other is a polytope, whose
bounds `slicing` or `convolution` narrow step by step.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from weakref import WeakKeyDictionary

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.clock import Deadline
from evenhand.ir.formula import Formula
from evenhand.ir.regions import Direction, Fork, Normal, Pieces, Region
from evenhand.ir.schema import Floats
from evenhand.solvers.convolution import Convolution
from evenhand.solvers.goal import Goal
from evenhand.solvers.laws import FAR, Law, PiecesLaw, normal_mass, standardized
from evenhand.solvers.polytopes import Polytope, Slab, restate
from evenhand.solvers.slicing import Slicing

# Counted in array cells, not seconds, so that two runs agree.
_MOST_WORK = 40_000_000
_MOST_SLICED_DRAWS = 3

# A narrower goal for the same region carries on from where the last one stopped.
_STARTED: WeakKeyDictionary[Region, "_Volume"] = WeakKeyDictionary()


def solve(formula: Formula, goal: Goal) -> Bounds | None:
    matrix = formula.matrix
    if matrix.region is None or matrix.clauses or matrix.constraints:
        return None
    if (volume := _STARTED.get(matrix.region)) is None:
        try:
            volume = _STARTED[matrix.region] = _Volume(matrix.region, goal.deadline)
        except TimeoutError:
            return ANY_PROBABILITY
    while not _is_met(volume.bounds, goal) and volume.refine():
        pass
    return volume.bounds


def _is_met(bounds: Bounds, goal: Goal) -> bool:
    """Unlike `Goal.is_met`, it goes on where bounds are close only because the value is tiny."""
    width = bounds.width
    return width <= goal.max_width or width * 10**10 <= bounds.upper or goal.deadline.passed


class _Volume:
    def __init__(self, region: Region, deadline: Deadline) -> None:
        self.draws = region.draws
        self.exact = Fraction(0)
        # The other paths: bounds on the product of the closed forms, and the polytopes.
        self.paths: list[tuple[float, float, list[tuple[Slab, ...]]]] = []
        self.closed: dict[Slab, Fraction | tuple[float, float] | None] = {}
        importance: dict[tuple[Slab, ...], float] = defaultdict(float)
        for slabs in _paths(region.tree):
            self._add(slabs, importance)
            _watch(deadline)
        self.parts = self._parts(importance, deadline)
        self.known = [part.bounds() for part, _ in self.parts]
        self.bounds = self._total()

    def refine(self) -> bool:
        """Narrow the part that leaves the most doubt, unless the work is used up."""
        if not self.parts or sum(part.work for part, _ in self.parts) > _MOST_WORK:
            return False
        pairs = zip(self.parts, self.known, strict=True)
        worst = int(np.argmax([part.importance @ (high - low) for (part, _), (low, high) in pairs]))
        part = self.parts[worst][0]
        part.refine()
        part.work += 20 * len(self.paths)
        self.known[worst] = part.bounds()
        self.bounds &= self._total()
        return True

    def _add(self, slabs: Sequence[Slab], importance: dict[tuple[Slab, ...], float]) -> None:
        rational, low, high, is_exact, polytopes = Fraction(1), 1.0, 1.0, True, []
        for tied in _independent(slabs):
            factor = self._closed_form(tied[0]) if len(tied) == 1 else None
            if isinstance(factor, tuple):
                low, high, is_exact = low * factor[0], high * factor[1], False
            elif factor is None:
                polytopes.append(tied)
            else:
                rational *= factor
        if not rational or (is_exact and not polytopes):
            self.exact += rational
            return
        self.paths.append((low * float(rational), high * float(rational), polytopes))
        for tied in polytopes:
            importance[tied] += high * float(rational)

    def _closed_form(self, slab: Slab) -> Fraction | tuple[float, float] | None:
        if slab in self.closed:
            return self.closed[slab]
        direction, low, high = slab
        draws = [self.draws[position] for position, _ in direction]
        normals = [draw for draw in draws if isinstance(draw, Normal)]
        mass: Fraction | tuple[float, float] | None = None
        if len(draws) == 1 and isinstance(draw := draws[0], Pieces):
            mass = draw.below(high.bound) if high else Fraction(1)
            mass -= draw.below(low.bound) if low else 0
        elif len(normals) == len(draws):
            terms = [n.variance * w**2 for n, (_, w) in zip(normals, direction, strict=True)]
            variance = sum(terms[1:], terms[0])
            start = standardized(low.bound, variance) if low else -FAR
            mass = normal_mass(start, standardized(high.bound, variance) if high else FAR)
        self.closed[slab] = mass
        return mass

    def _parts(
        self, importance: Mapping[tuple[Slab, ...], float], deadline: Deadline
    ) -> list[tuple[Slicing | Convolution, list[tuple[Slab, ...]]]]:
        """What refines the polytopes, each with those that it answers for."""
        involved = {at for tied in importance for slab in tied for at, _ in slab[0]}
        laws = {at: PiecesLaw(d) for at in involved if isinstance(d := self.draws[at], Pieces)}
        parts: list[tuple[Slicing | Convolution, list[tuple[Slab, ...]]]] = []
        alike: dict[tuple[Law, ...], dict[tuple[Slab, ...], Polytope]] = defaultdict(dict)
        for tied, weight in importance.items():
            polytope = restate(tied, self.draws, laws)
            if len(polytope.weights) == 1 and len(polytope.laws) > _MOST_SLICED_DRAWS:
                parts.append((Convolution(polytope, np.array([weight])), [tied]))
            else:
                alike[polytope.laws][tied] = polytope
            _watch(deadline)
        for batch in alike.values():
            weights: Floats = np.array([importance[tied] for tied in batch])
            parts.append((Slicing(list(batch.values()), weights), list(batch)))
        return parts

    def _total(self) -> Bounds:
        if not self.paths:
            return Bounds(self.exact, self.exact)
        masses = {
            tied: pair
            for (_, keys), (low, high) in zip(self.parts, self.known, strict=True)
            for tied, *pair in zip(keys, low.tolist(), high.tolist(), strict=True)
        }
        lows, highs = [], []
        for least, most, polytopes in self.paths:
            for tied in polytopes:
                least, most = least * masses[tied][0], most * masses[tied][1]
            lows.append(least)
            highs.append(most)
        # A path has at most one factor for each draw, and each product may round or underflow.
        error = (len(self.draws) + 4) * 2.0**-52
        lower = Fraction(max(math.fsum(lows) * (1 - error) - 1e-300, 0))
        upper = Fraction(math.fsum(highs) * (1 + error) + 1e-300)
        return Bounds(self.exact + lower, min(self.exact + upper, Fraction(1)))


def _watch(deadline: Deadline) -> None:
    if deadline.passed:
        raise TimeoutError


def _paths(tree: Fork | bool) -> Iterator[list[Slab]]:
    """The inequalities on each path to True, unless two parallel ones contradict each other."""
    waiting: list[tuple[Fork | bool, dict[Direction, Slab]]] = [(tree, {})]
    while waiting:
        node, slabs = waiting.pop()
        if not isinstance(node, Fork):
            if node:
                yield list(slabs.values())
            continue
        test = node.test
        direction, low, high = slabs.get(test.direction, (test.direction, None, None))
        if low and test.bound <= low.bound:
            waiting.append((node.above, slabs))
        elif high and test.bound >= high.bound:
            waiting.append((node.below, slabs))
        else:
            waiting.append((node.below, {**slabs, direction: (direction, low, test)}))
            waiting.append((node.above, {**slabs, direction: (direction, test, high)}))


def _independent(slabs: Sequence[Slab]) -> list[tuple[Slab, ...]]:
    """The slabs in sets that share no draw."""
    if all(len(slab[0]) == 1 for slab in slabs):
        return [(slab,) for slab in slabs]
    sets: list[tuple[set[int], list[Slab]]] = []
    for slab in slabs:
        positions, members, apart = {position for position, _ in slab[0]}, [slab], []
        for other in sets:
            if positions.isdisjoint(other[0]):
                apart.append(other)
            else:
                positions |= other[0]
                members += other[1]
        sets = [*apart, (positions, members)]
    return [tuple(sorted(members, key=lambda slab: slab[0])) for _, members in sets]
