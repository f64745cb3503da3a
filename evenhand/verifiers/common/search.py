"""Claim: a search over cells ends with a replayed witness, with none that exists, or with a reason.

Branch and bound meets every combination of cells that may hold a witness. A candidate that
`predict` does not confirm is within rounding of a threshold, or in cells that are too wide. It is
settled if `predict` says the same throughout its cells. Otherwise the cells are refined and the
search starts again, or the answer is unknown.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from evenhand.encoders.models import renamed
from evenhand.ir.network import Key
from evenhand.ir.schema import Floats, Integers
from evenhand.ir.scores import TreeSum
from evenhand.readers.estimators.decisions import BlackBox
from evenhand.readers.models.ranges import Points
from evenhand.solvers import MOST_ADDED, find_model
from evenhand.solvers.feasibility.constraints import Box, ReluConstraint, SumConstraint, TreeWalker
from evenhand.support.clock import Deadline
from evenhand.verifiers.common.cells import Cells

_MOST_REFINEMENTS = 12
_PIECES = 32
_MOST_TIES = 256
_MOST_UNSETTLED = 64
_COPIES_IN_A_REPLAY = 16

Candidate = Mapping[Key, int]
"""A cell for each key."""


class Undecided(Exception):
    """The message completes the sentence "None was found, but there is no proof: ..."."""


class CellQuery(Protocol):
    """What to search for. A witness is an array with a row for each of its inputs."""

    @property
    def cells(self) -> Cells: ...

    @property
    def sizes(self) -> Mapping[Key, int]:
        """The number of cells of each key."""

    @property
    def copies(self) -> Sequence[Mapping[Key, Key]]:
        """For each input of a witness, the keys that it has in place of columns' names."""

    def cases(self, *, surely: bool = False) -> Iterator[list[SumConstraint | ReluConstraint]]:
        """Every witness satisfies one of these. With `surely`, only those clear of rounding do."""

    def witness_in(self, found: Candidate) -> Floats | None:
        """A witness in these cells that `predict` confirms, if a quick look finds one."""

    def witness_near(self, found: Candidate) -> Floats | None:
        """The same after a longer look, which may leave the cells."""

    def is_settled(self, found: Candidate) -> bool:
        """Whether `predict` shows that these cells hold no witness."""

    def refined(self, cuts: Points) -> Self:
        """The same query, on cells that also start at `cuts`."""


def find_witness(query: CellQuery, deadline: Deadline) -> Floats | None:
    """A witness, or None if there is none. Raises Undecided or OutOfTime."""
    cuts: dict[str, Floats] = {}
    for _ in range(_MOST_REFINEMENTS):
        witness, unsettled = _search(query, deadline)
        if witness is not None:
            return witness
        if unsettled is None:
            if why := next(iter(query.cells.obstacles.values()), None):
                raise Undecided(f"the numbers between those that occur are not covered: {why}")
            return None
        if not (more := _cuts_in(query, unsettled)):
            break
        cuts |= {name: np.r_[cuts.get(name, []), own] for name, own in more.items()}
        query = query.refined(cuts)
    if (witness := _search(query, deadline, surely=True)[0]) is not None:
        return witness
    raise Undecided(
        "some inputs score so near the threshold that rounding decides them, and `predict` could "
        "not settle them all"
    )


def times_alone(*black_boxes: BlackBox) -> int:
    """How often a witness is asked about alone. Models that may hide some chance are asked more."""
    return 2 if all(each.is_known_row_by_row for each in black_boxes) else 4


def replays(
    decide: Callable[[Floats], NDArray[Any]],
    inputs: Floats,
    decisions: NDArray[Any],
    times: int,
) -> bool:
    """Whether each row of `inputs` gets its decision among copies, and so many `times` alone."""
    together = decide(np.tile(inputs, (_COPIES_IN_A_REPLAY, 1))).reshape(-1, len(inputs))
    return bool((together == decisions).all()) and all(
        decide(each[None])[0] == decision
        for _ in range(times)
        for each, decision in zip(inputs, decisions, strict=True)
    )


def _search(
    query: CellQuery, deadline: Deadline, *, surely: bool = False
) -> tuple[Floats | None, Candidate | None]:
    """A witness, or else a candidate that is not settled, or neither."""
    unsettled = None
    for case in query.cases(surely=surely):
        search, ties, misses = find_model(query.sizes, case), 0, 0
        while misses <= _MOST_UNSETTLED and (found := search.find(deadline)) is not None:
            if (witness := query.witness_in(found)) is not None:
                return witness, None
            if ties < _MOST_TIES and query.is_settled(found):
                if query.cells.is_stepwise and ties < MOST_ADDED:
                    search.require(_other_leaves(query, found), 1)
                ties += 1
            elif _cuts_in(query, found):
                return query.witness_near(found), found
            else:
                unsettled, misses = found, misses + 1
    return None, unsettled


def _other_leaves(query: CellQuery, found: Candidate) -> dict[Key, Integers]:
    """For trees: weights that are 1 for the cells that would take some input to another leaf."""
    box: Box = {}
    parts = (part for model in query.cells.models for part in model.parts)
    for part, names in product(parts, query.copies):
        moved = renamed(part, names)
        assert isinstance(moved, TreeSum)
        box = TreeWalker(moved, query.sizes).around(found, box)
    return {
        key: np.array([1 - (mask >> cell & 1) for cell in range(query.sizes[key])])
        for key, mask in box.items()
    }


def _cuts_in(query: CellQuery, found: Candidate) -> dict[str, Floats]:
    """Points that would narrow those of these cells in which a score changes."""
    cells, cuts = query.cells, dict[str, Floats]()
    for names in query.copies:
        own: Candidate = {name: found[names.get(name, name)] for name in cells.first}
        for name in cells.wide_columns(own):
            ends = cells.first[name][own[name]], cells.last[name][own[name]]
            cuts[name] = np.r_[cuts.get(name, []), np.linspace(*ends, _PIECES + 1)]
    return cuts
