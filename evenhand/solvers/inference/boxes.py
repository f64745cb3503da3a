"""Claim: the value of clauses over events, exact but for floating-point rounding.

The clauses are a signed sum of boxes: the accepting leaves of their decision tree, or, if that is
too large, inclusion and exclusion over the clauses that fail. Elimination gives each box's
probability by adding and multiplying non-negative numbers, so its rounding error is relative.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import EVERYTHING, LEAF, Box, Edges, narrowed
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import CPT, BayesNet, Key
from evenhand.ir.schema import Floats, Integers
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.inference import elimination
from evenhand.solvers.inference.clause_trees import as_tree
from evenhand.support.clock import Deadline

_MOST_SIGNED_BOXES = 2**16
UNDERFLOW = 2.0**-1000
_PAST_THE_END = 2**31


@dataclass(frozen=True, eq=False)
class OutcomeRuns:
    """Many sets of one variable's outcomes. Each distinct set is kept once, as runs."""

    runs: Integers
    """Two columns: where a run starts, and where it stops."""
    first_runs: Integers
    positions: Integers
    """For each of the given sets, its position among the distinct ones."""

    @classmethod
    def of(cls, sets: Sequence[Edges]) -> "OutcomeRuns":
        distinct: dict[Edges, int] = {}
        positions = np.array([distinct.setdefault(edges, len(distinct)) for edges in sets])
        closed = [edges + (_PAST_THE_END,) * (len(edges) % 2) or (0, 0) for edges in distinct]
        lengths = np.array([len(edges) // 2 for edges in closed])
        runs = np.array([edge for edges in closed for edge in edges]).reshape(-1, 2)
        return cls(runs, np.cumsum(lengths) - lengths, positions)

    def chances(self, cpt: CPT) -> Floats:
        """Probabilities as (contexts, distinct sets). Only whole counts are subtracted."""
        below = np.zeros((cpt.context_count, cpt.size + 1), dtype=np.int64)
        below[cpt.contexts, cpt.outcomes + 1] = cpt.counts
        below = below.cumsum(axis=1)
        starts, stops = self.runs.clip(max=cpt.size).T
        counts = np.add.reduceat(below[:, stops] - below[:, starts], self.first_runs, axis=1)
        return np.asarray(counts / np.maximum(cpt.totals, 1)[:, None])


@dataclass(frozen=True, eq=False)
class SignedBoxes:
    """Boxes whose indicators, times their signs, add up to that of the clauses."""

    boxes: Sequence[Box]
    signs: Integers

    @cached_property
    def _sides(self) -> dict[Key, OutcomeRuns]:
        keys = dict.fromkeys(key for box in self.boxes for key in box)
        return {
            key: OutcomeRuns.of([box.get(key, EVERYTHING) for box in self.boxes]) for key in keys
        }

    def masses(self, network: BayesNet, deadline: Deadline) -> tuple[Floats, float] | None:
        """The probabilities of the boxes that there was time for, and their relative error."""
        sides = self._sides
        if (plan := elimination.plan(network, sides)) is None:
            return None
        chances = {key: side.chances(network[key]) for key, side in sides.items()}
        masses = plan.expect(
            lambda key, part: chances[key].take(sides[key].positions[part], axis=1),
            len(self.boxes),
            deadline,
        )
        return masses, plan.rounding

    def value(self, masses: Floats, rounding: float) -> Bounds:
        if len(masses) < len(self.boxes):
            return ANY_PROBABILITY
        value, error = math.fsum(masses * self.signs), math.fsum(masses) * rounding + UNDERFLOW
        return Bounds.probability(value - error, value + error)


_covers: WeakKeyDictionary[Matrix, SignedBoxes | None] = WeakKeyDictionary()


def solve(formula: Formula, goal: SolverGoal) -> Bounds | None:
    if (cover := signed_boxes(formula.matrix)) is None:
        return None
    found = cover.masses(formula.network, goal.deadline)
    return None if found is None else cover.value(*found)


def signed_boxes(matrix: Matrix) -> SignedBoxes | None:
    if matrix not in _covers:
        if (tree := as_tree(matrix)) is None:
            _covers[matrix] = _inclusion_exclusion(matrix)
        else:
            accepts = (tree.accepts & (tree.test == LEAF)).tolist()
            boxes = [box for node, box in tree.boxes() if accepts[node]]
            _covers[matrix] = SignedBoxes(boxes, np.ones(len(boxes), dtype=np.int64))
    return _covers[matrix]


def _inclusion_exclusion(matrix: Matrix) -> SignedBoxes | None:
    """A clause fails on one box, and so does any set of clauses together."""
    signed: list[tuple[Box, int]] = [({}, 1)]
    for clause in matrix.clauses:
        failing = [(box, -sign) for box, sign in signed]
        for event in (matrix.event(-literal) for literal in clause):
            failing = [(part, sign) for box, sign in failing if (part := narrowed(box, event))]
        signed += failing
        if len(signed) > _MOST_SIGNED_BOXES:
            return None
    return SignedBoxes([box for box, _ in signed], np.array([sign for _, sign in signed]))
