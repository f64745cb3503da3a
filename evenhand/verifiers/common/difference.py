"""Claim: an input that just one of two sides favors lies in cells that satisfy one set of sums.

One side possibly favors it and the other possibly does not, so every tie is a candidate, which
`predict` settles. A formula has no `predict`, and is taken at its word only where it is sure.
An input that both sides favor is found in the same way.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from evenhand.encoders.models import ways
from evenhand.ir.axes import Axes
from evenhand.ir.events import PBConstraint
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.scores import ReluNetwork, Threshold, TreeSum
from evenhand.readers.models.ranges import Points
from evenhand.solvers import find_model
from evenhand.solvers.feasibility import constraints
from evenhand.solvers.feasibility.constraints import (
    Miter,
    ReluConstraint,
    SumConstraint,
    TreeWalker,
    total_of_margins,
    total_of_trees,
)
from evenhand.support.clock import Deadline
from evenhand.verifiers.common.borders import HALVINGS, search_borders
from evenhand.verifiers.common.cells import Cells, Target
from evenhand.verifiers.common.search import Candidate, Undecided, find_witness, replays

_MOST_REPLAYED = 3

FIRST_ONLY, SECOND_ONLY, BOTH = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Sides:
    """Two deciders. Arrays of inputs have a row for each, and a column for each axis."""

    axes: Axes
    favors: Sequence[Callable[[Floats], Flags]]
    times_alone: int
    deadline: Deadline
    sought: tuple[int, ...] = (FIRST_ONLY, SECOND_ONLY)
    """The answers of `decide` that make an input a witness."""

    def decide(self, inputs: Floats) -> Integers:
        """For each input: 0 if neither favors it, 1 or 2 if just that side does, 3 if both do."""
        first, second = (favors(inputs).astype(np.int64) for favors in self.favors)
        return first + 2 * second

    def attempt(self, inputs: Floats) -> tuple[Integers, Floats | None]:
        """The decisions, and an input that is a witness whenever the sides are asked."""
        decisions = self.decide(inputs)
        for at in np.flatnonzero(np.isin(decisions, self.sought))[:_MOST_REPLAYED]:
            if replays(self.decide, inputs[[at]], decisions[[at]], self.times_alone):
                return decisions, inputs[[at]]
        return decisions, None

    def witness_among(self, inputs: Floats) -> Floats | None:
        return self.attempt(inputs)[1]

    def witness_near(self, seeds: Floats) -> Floats | None:
        return search_borders(
            self.axes,
            seeds,
            range(len(self.axes)),
            decide=self.decide,
            sample=self.witness_among,
            attempt=self.attempt,
            halvings=HALVINGS,
            deadline=self.deadline,
        )


def find_difference(
    sides: Sides,
    models: Sequence[Model],
    points: Points,
    obstacles: Mapping[str, str],
    targets: Sequence[Target] = (),
) -> Floats | None:
    """An input on which the sides differ, or None. Raises Undecided or OutOfTime.

    The outcomes of `models` are the `points`. With no `targets` that they were compiled from, the
    second is a formula, and the axes are listed.
    """
    if obstacles or any(model.margins or model.scores for model in models):
        cells = Cells.of(models, sides.axes, points, obstacles)
        return find_witness(DifferenceQuery(sides, targets, cells), sides.deadline)
    # Trees and rules have no ties, and on many clauses a SAT solver beats branch and bound.
    sizes: dict[Key, int] = {name: len(own) for name, own in points.items()}
    miter = Miter([(each.trees, each.margins, each.inverted) for each in models])
    if (found := find_model(sizes, [miter]).find(sides.deadline)) is None:
        return None
    witness = sides.witness_among(np.array([[points[name][found[name]] for name in sides.axes]]))
    if witness is None:
        raise Undecided("they differ by their parameters on an input, but not by `predict`")
    return witness


@dataclass(frozen=True, eq=False)
class DifferenceQuery:
    sides: Sides
    targets: Sequence[Target]
    """Empty if the second side is a formula."""
    cells: Cells

    @cached_property
    def sizes(self) -> dict[Key, int]:
        return {name: len(own) for name, own in self.cells.first.items()}

    @property
    def copies(self) -> Sequence[Mapping[Key, Key]]:
        return ({},)

    def refined(self, cuts: Points) -> "DifferenceQuery":
        axes, deadline = self.sides.axes, self.sides.deadline
        return replace(self, cells=Cells.on_ranges(self.targets, axes, cuts, deadline))

    def cases(self, *, surely: bool = False) -> Iterator[list[SumConstraint | ReluConstraint]]:
        first, second = self.cells.models
        for sought in self.sides.sought:
            for way, other_way in product(
                ways(first.parts, bool(sought & FIRST_ONLY) != first.inverted),
                ways(second.parts, bool(sought & SECOND_ONLY) != second.inverted),
            ):
                way = _clear_of_rounding(way) if surely else way
                if surely or not self.targets:
                    other_way = _clear_of_rounding(other_way)
                if any(_are_opposite(*pair) for pair in product(way.values(), other_way.values())):
                    continue
                totals = [self._total(way[n], other_way[n]) for n in way.keys() & other_way.keys()]
                yield [
                    *filter(None, totals),
                    *(
                        constraints.as_constraint(p, self.sizes, first.ends[n])
                        for n, p in way.items()
                    ),
                    *(
                        constraints.as_constraint(part, self.sizes, second.ends[n])
                        for n, part in other_way.items()
                    ),
                ]

    def witness_in(self, found: Candidate) -> Floats | None:
        return self.sides.witness_among(self._corners(found)[:1])

    def witness_near(self, found: Candidate) -> Floats | None:
        witness = self.sides.witness_among(corners := self._corners(found))
        return self.sides.witness_near(corners) if witness is None else witness

    def is_settled(self, found: Candidate) -> bool:
        if self.cells.wide_columns(found):
            return False
        # The order of a sum, and so a tie, may depend on whether a row is asked about alone.
        point = self._corners(found)[:1]
        decision = self.sides.decide(point)
        is_witness = decision[0] in self.sides.sought
        return not is_witness and replays(self.sides.decide, point, decision, times=0)

    def _corners(self, found: Candidate) -> Floats:
        """The inputs at the first and at the last value of each cell."""
        ends = self.cells.first, self.cells.last
        return np.array([[own[name][found[name]] for name in self.sides.axes] for own in ends])

    def _total(self, own: Threshold, other: Threshold) -> SumConstraint | None:
        """A sum that follows from both, in which what two similar models share cancels."""
        if isinstance(own, TreeSum) and isinstance(other, TreeSum):
            return total_of_trees(TreeWalker(own, self.sizes), TreeWalker(other, self.sizes))
        if isinstance(own, PBConstraint) and isinstance(other, PBConstraint):
            return total_of_margins(own, other)
        return None


def _clear_of_rounding(way: Mapping[int, Threshold]) -> dict[int, Threshold]:
    return {number: constraints.under_approximation(part) for number, part in way.items()}


def _are_opposite(first: Threshold, second: Threshold) -> bool:
    """Whether they are a network and its strict negation, which no bound on either would show."""
    if not (isinstance(first, ReluNetwork) and isinstance(second, ReluNetwork)):
        return False
    pair = first, second.negated()
    own, other = ([*each.inputs.values(), *each.weights, *each.biases] for each in pair)
    is_alike = first.keys == second.keys and len(own) == len(other)
    return is_alike and first.error + second.error <= 0 and all(map(np.array_equal, own, other))
