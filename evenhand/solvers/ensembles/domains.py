"""The interface of an abstract domain for a score, and the numbered sets that boxes are made of."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.events import EVERYTHING, Edges, complement, intersection
from evenhand.ir.network import CPT
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.solvers.inference.boxes import OutcomeRuns

_ODDS_SCALE = 2**40


class BoxBounds(NamedTuple):
    """What an abstract domain finds out about one score. Each array is (boxes,)."""

    holds: Flags
    """Whether the score surely holds throughout the box."""
    fails: Flags
    merit: Floats
    """Of the best split. It is positive unless no split can help."""
    column: Integers
    cut: Integers
    """The number of the set that divides that column's side."""


class AbstractDomain(Protocol):
    cost: float
    """Of one box, in units of about a nanosecond."""
    cost_of_a_set: float
    """Of a side that has not come up before."""

    def bound_boxes(self, boxes: Integers) -> BoxBounds:
        """`boxes` is (boxes, columns + 2), with each side as a number in `OutcomeSets`."""


def split_merit(narrowing: NDArray[Any], yes: NDArray[Any], no: NDArray[Any]) -> NDArray[Any]:
    """The branching score: the range that a split removes, favoring the cheap, lopsided ones."""
    spread = np.sqrt(np.sqrt(yes * no))
    return np.where(spread > 0, (np.maximum(narrowing, 0) + 1e-6) / (spread + 0.02), 0)


class OutcomeSets:
    """Numbered sets of one variable's outcomes. Set 0 has all. `odds` (outcomes,) steers splits."""

    def __init__(self, cpt: CPT, odds: Floats) -> None:
        self.cpt = cpt
        can_occur = np.bincount(cpt.outcomes, minlength=cpt.size) > 0
        self.int_odds: Integers = (odds * _ODDS_SCALE).astype(np.int64) + can_occur
        """Whole numbers in proportion to the odds. Only an impossible outcome has none."""
        self.below: Integers = np.r_[0, np.cumsum(self.int_odds)]
        self.edges: list[Edges] = []
        self._numbers: dict[Edges, int] = {}
        self._parts: dict[tuple[int, int], tuple[int, int]] = {}
        self._chances = np.empty((cpt.context_count, 0))
        self.number(EVERYTHING)

    def number(self, edges: Edges) -> int:
        if edges not in self._numbers:
            self._numbers[edges] = len(self.edges)
            self.edges.append(edges)
        return self._numbers[edges]

    def parts(self, sets: Integers, cuts: Integers) -> Integers:
        """Set numbers as (2, sets): each set's part inside its cut, and its part outside."""
        pairs, positions = np.unique((sets.astype(np.int64) << 32) + cuts, return_inverse=True)
        return np.array([self._cut(*divmod(pair, 2**32)) for pair in pairs.tolist()])[positions].T

    def _cut(self, whole: int, cut: int) -> tuple[int, int]:
        if (whole, cut) not in self._parts:
            inside, outside = (
                self.number(intersection(self.edges[whole], side))
                for side in (self.edges[cut], complement(self.edges[cut]))
            )
            self._parts[whole, cut] = inside, outside
        return self._parts[whole, cut]

    def chances(self, sets: Integers) -> Floats:
        """Probabilities as (contexts, sets)."""
        if new := self.edges[self._chances.shape[1] :]:
            self._chances = np.hstack([self._chances, OutcomeRuns.of(new).chances(self.cpt)])
        return self._chances.take(sets, axis=1)

    def runs(self, sets: Sequence[int] | Integers) -> tuple[Integers, Integers, Integers]:
        """Where the runs of distinct sets start and stop, and the first run of each set."""
        sides = OutcomeRuns.of([self.edges[number] for number in sets])
        starts, stops = sides.runs.clip(max=self.cpt.size).T
        return starts, stops, sides.first_runs
