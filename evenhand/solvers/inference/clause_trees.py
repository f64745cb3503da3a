"""Clauses over events as an equivalent decision tree, by Shannon expansion.

Splitting on the first literal of the first clause recovers the tree that clauses were made from.
Other clauses may need a far larger tree, so the size is capped.
"""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from evenhand.ir.events import LEAF, Tree
from evenhand.ir.formula import Clause, Matrix

_MOST_EXTRA_NODES = 5_000

_trees: WeakKeyDictionary[Matrix, Tree | None] = WeakKeyDictionary()


def as_tree(matrix: Matrix) -> Tree | None:
    """The tree of the matrix's clauses, or None if it would be too large."""
    if matrix not in _trees:
        _trees[matrix] = _expand(matrix)
    return _trees[matrix]


def negated(matrix: Matrix) -> Matrix | None:
    """The matrix's negation with no new variables, or None unless it is one threshold or a tree."""
    if matrix.scores:
        is_alone = len(matrix.scores) == 1 and not (matrix.clauses or matrix.constraints)
        return Matrix(scores=[matrix.scores[0].negated()]) if is_alone else None
    if len(matrix.constraints) == 1 and not matrix.clauses:
        return Matrix(constraints=[matrix.constraints[0].negated()])
    if matrix.constraints or (tree := as_tree(matrix)) is None:
        return None
    opposite = replace(tree, accepts=~tree.accepts)
    return Matrix(list(opposite.clauses(list(matrix.events))), matrix.events)


def _expand(matrix: Matrix) -> Tree | None:
    position_of = {variable: position for position, variable in enumerate(matrix.events)}
    most_nodes = 2 * sum(map(len, matrix.clauses)) + _MOST_EXTRA_NODES
    remaining: list[Sequence[Clause]] = [matrix.clauses]
    nodes: list[tuple[int, int, int, bool]] = []
    while len(nodes) < len(remaining):
        clauses, remaining[len(nodes)] = remaining[len(nodes)], ()
        if not clauses or not all(clauses):
            nodes.append((LEAF, 0, 0, not clauses))
            continue
        variable = abs(clauses[0][0])
        if len(remaining) > most_nodes:
            return None
        nodes.append((position_of[variable], len(remaining), len(remaining) + 1, False))
        remaining += [_given(clauses, variable), _given(clauses, -variable)]
    test, yes, no, accepts = np.array(nodes, dtype=np.int64).T
    return Tree(list(matrix.events.values()), test, yes, no, accepts.astype(bool))


def _given(clauses: Sequence[Clause], literal: int) -> list[Clause]:
    return [
        [other for other in clause if other != -literal]
        for clause in clauses
        if literal not in clause
    ]
