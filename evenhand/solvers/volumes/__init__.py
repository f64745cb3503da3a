"""Claim: bounds on the probability that independent real draws fall in a region.

This is weighted volume computation. `circuits` writes it as an arithmetic circuit, which rises with
each polytope's mass. So bounds on those masses bound it, and `Slicing` or `Convolution` narrow them
step by step.
"""

from collections import defaultdict
from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula
from evenhand.ir.regions import LinearRegion, Pieces
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.volumes.circuits import ArithmeticCircuit, OutOfReachError, Tied
from evenhand.solvers.volumes.laws import Law, PiecesLaw
from evenhand.solvers.volumes.polytopes import Convolution, Polytope, restate
from evenhand.solvers.volumes.slicing import Slicing
from evenhand.support.clock import Deadline

# Counted in array cells, not seconds, so that two runs agree.
_MOST_WORK = 100_000_000
_WORK_PER_SUM = 100
_MOST_SLICED_DRAWS = 3

# A narrower goal for the same region carries on from where the last one stopped.
_STARTED: WeakKeyDictionary[LinearRegion, "_Volume | None"] = WeakKeyDictionary()


def solve(formula: Formula, goal: SolverGoal) -> Bounds:
    region = formula.matrix.region
    assert region
    if region not in _STARTED:
        try:
            _STARTED[region] = _Volume(region, goal.deadline)
        except (OutOfReachError, RecursionError):
            if goal.deadline.passed:
                return ANY_PROBABILITY
            _STARTED[region] = None
    if (volume := _STARTED[region]) is None:
        return ANY_PROBABILITY
    while not _is_met(volume.bounds, goal) and volume.refine():
        pass
    return volume.bounds


def _is_met(bounds: Bounds, goal: SolverGoal) -> bool:
    """Unlike the goal's own test, it goes on where the width is small as the value is tiny."""
    width = bounds.width
    return width <= goal.max_width or width * 10**10 <= bounds.upper or goal.deadline.passed


class _Volume:
    def __init__(self, region: LinearRegion, deadline: Deadline) -> None:
        self.circuit = ArithmeticCircuit(region, deadline)
        self.parts = list(_parts(region, self.circuit.importance(), deadline))
        self.masses: dict[Tied, list[float]] = {}
        self.gaps = [self._read(*each) for each in self.parts]
        self.work = 0
        self.bounds = self.circuit.total(self.masses)

    def refine(self) -> bool:
        """Narrow the parts with the widest gaps. False once no work or no gap is left."""
        if not any(self.gaps) or self.work > _MOST_WORK:
            return False
        enough = max(self.gaps) / 2
        for at, (part, keys) in enumerate(self.parts):
            if self.gaps[at] >= enough and self.work <= _MOST_WORK:
                work = part.refine()
                self.work += work or 0
                self.gaps[at] = self._read(part, keys) if work else 0
        self.work += _WORK_PER_SUM * (len(self.circuit.sums) + 100)
        self.bounds &= self.circuit.total(self.masses)
        return True

    def _read(self, part: Slicing | Convolution, keys: list[Tied]) -> float:
        """Take in a part's bounds, and return their gap, weighted by importance."""
        low, high = part.bounds()
        self.masses.update(zip(keys, np.stack([low, high], axis=1).tolist(), strict=True))
        return max(float(part.importance @ (high - low)), 0)


def _parts(
    region: LinearRegion, importance: dict[Tied, float], deadline: Deadline
) -> Iterator[tuple[Slicing | Convolution, list[Tied]]]:
    """The refiners of the polytopes' masses, each with the polytopes that it bounds."""
    involved = {at for tied in importance for slab in tied for at, _ in slab[0]}
    laws = {at: PiecesLaw(draw) for at in involved if isinstance(draw := region.draws[at], Pieces)}
    alike: dict[tuple[Law, ...], dict[Tied, Polytope]] = defaultdict(dict)
    for tied, weight in importance.items():
        if deadline.passed:
            raise OutOfReachError
        polytope = restate(tied, region.draws, laws)
        if len(polytope.weights) == 1 and len(polytope.laws) > _MOST_SLICED_DRAWS:
            yield Convolution(polytope, np.array([weight])), [tied]
        else:
            alike[polytope.laws][tied] = polytope
    for batch in alike.values():
        weights = np.array([importance[tied] for tied in batch])
        yield Slicing(list(batch.values()), weights), list(batch)
