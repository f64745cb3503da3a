"""A guess at a witness that needs no program: change the rows nearest to the query.

In a deep tree the leaves are small, so this often works where a walk over all trees is too long.
"""

import numpy as np

from evenhand.ir.certification import Witness
from evenhand.ir.schema import Floats, Integers
from evenhand.support.jit import compiled
from evenhand.verifiers.trees.budget import Budget
from evenhand.verifiers.trees.changes import Change, NewRows
from evenhand.verifiers.trees.problem import Problem
from evenhand.verifiers.trees.program import Arrival
from evenhand.verifiers.trees.sweeps import Values


def guess(budget: Budget, query: int, prediction: int, random: np.random.Generator) -> Witness:
    """Spend the whole bias, up to the table's size, against the prediction around one query."""
    problem, edits = budget.problem, budget.edits
    nearest = _by_closeness(problem, query, random)
    others = problem.labels[nearest][problem.labels[nearest] != prediction]
    target, remaining = int(others[0]), np.minimum(budget.counts, budget.size)
    flipped, labels = problem.labels.copy(), problem.labels.copy()
    for new in (target, budget.classes):
        for edit in np.flatnonzero((edits.old == prediction) & (edits.new == new)):
            free = edits.allowed[edits.profiles[nearest], edit] & (labels[nearest] == prediction)
            rows = nearest[free][: int(remaining[edits.uses[edit] > 0].min())]
            flipped[rows], labels[rows] = edits.via[edit], new
            remaining -= len(rows) * edits.uses[edit]

    added, values = [], problem.queries[:, query]
    for addition in budget.additions:
        count, (least, most) = int(remaining[addition.uses > 0].min()), addition.box
        if count and addition.label == target and ((least <= values) & (values <= most)).all():
            models = random.choice(addition.models, count)
            copy = {name: problem.query_value(name, query) for name in problem.task.features}
            columns = np.repeat(values[:, None], count, axis=1)
            added.append(NewRows(Arrival(addition, 0, addition.box), columns, models, {}, copy))
            remaining -= count * addition.uses
    return Change(flipped, labels, added).witness(problem)


def _by_closeness(problem: Problem, query: int, random: np.random.Generator) -> Integers:
    """Rows by how far they follow the query in the fitted tree, and then by a noisy distance."""
    tree, values = problem.tree.tree_, problem.queries[:, query].astype(np.float64)
    weights = random.uniform(0.2, 1, len(values)) / problem.deviations
    distance = _distances(problem.values, values, weights)
    shared, rows, node = np.zeros(len(distance)), np.arange(len(distance)), 0
    while (feature := tree.feature[node]) >= 0:
        left = values[feature] <= tree.threshold[node]
        rows = rows[(problem.values[feature, rows] <= tree.threshold[node]) == left]
        shared[rows] += 1
        node = (tree.children_left if left else tree.children_right)[node]
    return np.lexsort((distance, -shared))


@compiled
def _distances(rows: Values, query: Floats, weights: Floats) -> Floats:
    """Weighted Manhattan distances, without a temporary the size of the table."""
    distances = np.zeros(rows.shape[1])
    for feature in range(len(rows)):
        for row in range(len(distances)):
            distances[row] += weights[feature] * abs(rows[feature, row] - query[feature])
    return distances
