"""The sides of boxes: numbered sets of one choice's outcomes, and the cuts that divide them."""

from collections.abc import Sequence

import numpy as np

from evenhand.ir.events import EVERYTHING, Edges, complement, intersection
from evenhand.ir.network import Choice
from evenhand.ir.schema import Floats, Integers
from evenhand.solvers.boxes import Sides

_TICKETS = 2**40


class Sets:
    """Set 0 holds every outcome. `odds` gives each outcome's rough chance, to steer the splits."""

    def __init__(self, choice: Choice, odds: Floats) -> None:
        self.choice = choice
        can_occur = np.bincount(choice.outcomes, minlength=choice.size) > 0
        self.tickets: Integers = (odds * _TICKETS).astype(np.int64) + can_occur
        """Whole numbers in proportion to the odds. Only an impossible outcome has none."""
        self.below: Integers = np.r_[0, np.cumsum(self.tickets)]
        self.edges: list[Edges] = []
        self._numbers: dict[Edges, int] = {}
        self._parts: dict[tuple[int, int], tuple[int, int]] = {}
        self._chances = np.empty((choice.context_count, 0))
        self.number(EVERYTHING)

    def number(self, edges: Edges) -> int:
        if edges not in self._numbers:
            self._numbers[edges] = len(self.edges)
            self.edges.append(edges)
        return self._numbers[edges]

    def parts(self, sets: Integers, cuts: Integers) -> Integers:
        """Two rows: each set inside the set that cuts it, and outside."""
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
        """A row for each context, with each set's probability."""
        if new := self.edges[self._chances.shape[1] :]:
            self._chances = np.hstack([self._chances, Sides.of(new).chances(self.choice)])
        return self._chances.take(sets, axis=1)

    def runs(self, sets: Sequence[int] | Integers) -> tuple[Integers, Integers, Integers]:
        """Where the runs of distinct sets start and stop, and the first run of each set."""
        sides = Sides.of([self.edges[number] for number in sets])
        starts, stops = sides.runs.clip(max=self.choice.size).T
        return starts, stops, sides.first_runs
