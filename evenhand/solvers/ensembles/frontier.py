"""Best-first refinement: of the boxes that are not decided, split those with the most mass."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.bounds import Bounds
from evenhand.ir.schema import Floats
from evenhand.solvers.goal import SolverGoal

REJECTED, UNDECIDED, ACCEPTED = range(3)

_MOST_BYTES = 2**29
_SHARE_SPLIT = 0.25


class SplitResult(NamedTuple):
    """The boxes that a round of splits leaves undecided, and the mass that it settled."""

    boxes: NDArray[Any]
    """A row for each undecided box, in the splitter's own form."""
    masses: Floats
    """(boxes, 3): how much of each is REJECTED, UNDECIDED and ACCEPTED."""
    accepted: float
    """The mass that is settled, outside those boxes."""
    rejected: float
    error: float
    """What rounding may have added to all these masses together."""


Split = Callable[[NDArray[Any], Floats], SplitResult]
"""Takes boxes, and their undecided masses."""


class Frontier:
    def __init__(self, whole: SplitResult) -> None:
        row = whole.boxes.shape[1]
        capacity = _MOST_BYTES // (row * whole.boxes.itemsize + 24)
        # Memory that is never written costs nothing.
        self.boxes = np.empty((capacity, row), dtype=whole.boxes.dtype)
        self.masses = np.empty((3, capacity))
        self.count = 0
        self.accepted: list[float] = []
        self.rejected: list[float] = []
        self.error = 0.0
        self._put(whole, np.empty(0, dtype=np.int64))

    @property
    def bounds(self) -> Bounds:
        accepted, rejected = (self.masses[at, : self.count].sum() for at in (ACCEPTED, REJECTED))
        # numpy sums a contiguous row pairwise, so it errs by under 2**-46.
        error = self.error + 2.0**-45
        return Bounds.probability(
            math.fsum([*self.accepted, accepted]) - error,
            1 - math.fsum([*self.rejected, rejected]) + error,
        )

    def refine(
        self, split: Split, goal: SolverGoal, allowed: Callable[[int, Bounds], int], extra: int = 4
    ) -> Bounds:
        """Split until the goal is met, memory is full, or `allowed(wanted, bounds)` is 0.

        Each round wants a share of the boxes, and so many `extra`.
        """
        while not goal.is_met(bounds := self.bounds):
            wanted = min(math.ceil(_SHARE_SPLIT * self.count) + extra, self.count)
            if (count := allowed(min(wanted, len(self.boxes) - self.count), bounds)) < 1:
                break
            undecided = self.masses[UNDECIDED, : self.count]
            chosen = np.sort(np.argpartition(undecided, -count)[-count:])
            self._put(split(self.boxes[chosen], undecided[chosen]), chosen)
        return bounds

    def _put(self, parts: SplitResult, freed: NDArray[Any]) -> None:
        self.accepted.append(parts.accepted)
        self.rejected.append(parts.rejected)
        self.error += parts.error
        count = self.count + len(parts.boxes) - len(freed)
        places = np.r_[freed, self.count : count]
        filled, holes = places[: len(parts.boxes)], places[len(parts.boxes) :]
        self.boxes[filled], self.masses[:, filled] = parts.boxes, parts.masses.T
        beyond, holes = np.setdiff1d(np.arange(count, self.count), holes), holes[holes < count]
        self.boxes[holes], self.masses[:, holes] = self.boxes[beyond], self.masses[:, beyond]
        self.count = count
