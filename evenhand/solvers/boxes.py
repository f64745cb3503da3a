"""Claim: the value of clauses over events, exact but for floating-point rounding.

The clauses are a decision tree, whose accepting leaves are disjoint boxes: one set of outcomes
for each choice. Elimination gives every box's probability. Only non-negative numbers are added
and multiplied, so the rounding error is relative, and the bounds are widened by it.
"""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from evenhand.ir.bounds import Bounds
from evenhand.ir.events import EVERYTHING, LEAF, Edges, Tree, complement, intersection
from evenhand.ir.formula import Formula
from evenhand.ir.network import Choice, Key
from evenhand.ir.schema import Floats, Integers
from evenhand.solvers import elimination
from evenhand.solvers.branching import as_tree
from evenhand.solvers.goal import Goal

_UNDERFLOW = 2.0**-1000
_PAST_THE_END = 2**31


@dataclass(frozen=True, eq=False)
class _Sides:
    """The distinct sets that the boxes have on one choice, as runs of outcomes."""

    runs: Integers
    """Two columns: where a run starts, and where it stops."""
    first_runs: Integers
    of_box: Integers

    def chances(self, choice: Choice) -> Floats:
        """The probability of each set in each context. Counts are subtracted, so it is exact."""
        below = np.zeros((choice.context_count, choice.size + 1), dtype=np.int64)
        below[choice.contexts, choice.outcomes + 1] = choice.counts
        below = below.cumsum(axis=1)
        starts, stops = self.runs.clip(max=choice.size).T
        counts = np.add.reduceat(below[:, stops] - below[:, starts], self.first_runs, axis=1)
        return np.asarray(counts / np.maximum(choice.totals, 1)[:, None])


_boxes: WeakKeyDictionary[Tree, tuple[int, dict[Key, _Sides]]] = WeakKeyDictionary()


def solve(formula: Formula, goal: Goal) -> Bounds | None:
    if formula.prefix or formula.matrix.constraints or (tree := as_tree(formula.matrix)) is None:
        return None
    if tree not in _boxes:
        _boxes[tree] = _accepting_boxes(tree)
    count, sides = _boxes[tree]
    if (plan := elimination.plan(formula.network, sides)) is None:
        return None
    chances = {key: side.chances(formula.network[key]) for key, side in sides.items()}
    masses = plan.expect(
        lambda key, part: chances[key].take(sides[key].of_box[part], axis=1), count, goal.deadline
    )
    found = math.fsum(masses)
    upper = found * (1 + plan.rounding) + _UNDERFLOW if len(masses) == count else 1.0
    return Bounds.probability(found * (1 - plan.rounding) - _UNDERFLOW, upper)


def _accepting_boxes(tree: Tree) -> tuple[int, dict[Key, _Sides]]:
    boxes: list[dict[Key, Edges]] = []
    tests, yes, no = tree.test.tolist(), tree.yes.tolist(), tree.no.tolist()
    pending: list[tuple[int, dict[Key, Edges]]] = [(0, {})]
    while pending:
        node, box = pending.pop()
        if tests[node] == LEAF:
            boxes += [box] if tree.accepts[node] else []
            continue
        event = tree.events[tests[node]]
        for child, edges in ((yes[node], event.edges), (no[node], complement(event.edges))):
            if side := intersection(box[event.key], edges) if event.key in box else edges:
                pending.append((child, box | {event.key: side}))
    keys = dict.fromkeys(key for box in boxes for key in box)
    return len(boxes), {key: _sides([box.get(key, EVERYTHING) for box in boxes]) for key in keys}


def _sides(sets: list[Edges]) -> _Sides:
    distinct: dict[Edges, int] = {}
    of_box = np.array([distinct.setdefault(edges, len(distinct)) for edges in sets])
    closed = [edges + (_PAST_THE_END,) * (len(edges) % 2) for edges in distinct]
    lengths = np.array([len(edges) // 2 for edges in closed])
    runs = np.array([edge for edges in closed for edge in edges]).reshape(-1, 2)
    return _Sides(runs, np.cumsum(lengths) - lengths, of_box)
