"""Candidate witnesses, from a MILP's counts or from a query's nearest rows. Retraining decides."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Witness
from evenhand.ir.schema import Floats, Integers
from evenhand.support.jit import compiled
from evenhand.verifiers.trees.budget import LARGEST, BiasBudget
from evenhand.verifiers.trees.path_milp import Arrival, Solution
from evenhand.verifiers.trees.paths import Path
from evenhand.verifiers.trees.problem import Problem
from evenhand.verifiers.trees.sweeps import Positions, Values, no_additions


@dataclass(frozen=True, eq=False)
class NewRows:
    """Added rows of one arrival. Each copies a training row, apart from the columns listed."""

    arrival: Arrival
    values: Values
    models: Integers
    donors: dict[str, Integers]
    """For a column, the training rows whose values are taken."""
    constants: dict[str, Any]


@dataclass(frozen=True, eq=False)
class ChangedTable:
    flipped: Integers
    """Every given row's label after the flips."""
    labels: Integers
    """The same, but past the last class for a removed row."""
    added: list[NewRows]

    @classmethod
    def of(
        cls, budget: BiasBudget, path: Path, solution: Solution, random: np.random.Generator
    ) -> "ChangedTable":
        """Rows are drawn at random within a cell, so that they favor no other split."""
        flipped, labels = budget.problem.labels.copy(), budget.problem.labels.copy()
        unused: dict[int, Integers] = {}
        for cell, edit, amount in solution.edits:
            if cell not in unused:
                unused[cell] = random.permutation(np.flatnonzero(path.cells == cell))
            rows, unused[cell] = unused[cell][:amount], unused[cell][amount:]
            flipped[rows], labels[rows] = budget.edits.via[edit], budget.edits.new[edit]
        added = [_draw(budget.problem, path, *entry, random) for entry in solution.arrivals]
        return cls(flipped, labels, added)

    def sorted_additions(self, level: int, order: Positions) -> tuple[Values, Integers]:
        """For each feature, the values and labels of the added rows that reach a level."""
        reaching = [rows for rows in self.added if rows.arrival.depth >= level]
        if not reaching:
            return no_additions(order)
        values = np.hstack([rows.values for rows in reaching])
        labels = np.concatenate([[r.arrival.addition.label] * len(r.models) for r in reaching])
        ranked = np.ascontiguousarray(np.argsort(values, axis=1))
        return np.ascontiguousarray(np.sort(values, axis=1)), labels[ranked]

    def witness(self, problem: Problem) -> Witness:
        task, classes = problem.task, problem.classes
        flips = np.flatnonzero(self.flipped != problem.labels).tolist()
        tested = task.bias.tested_columns(Kind.MISS)
        add: list[dict[str, Any]] = []
        for rows in self.added:
            constants = rows.constants | {task.label: classes[rows.arrival.addition.label]}
            columns = {
                name: [constants[name]] * len(rows.models)
                if name in constants
                else task.train[name].iloc[rows.donors.get(name, rows.models)].tolist()
                for name in dict.fromkeys([*task.features, *tested, task.label])
            }
            add += [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
        return Witness(
            flip=tuple((row, classes[self.flipped[row]]) for row in flips),
            remove=tuple(np.flatnonzero(self.labels == len(classes)).tolist()),
            add=tuple(add),
        )


def _draw(
    problem: Problem, path: Path, arrival: Arrival, count: int, random: np.random.Generator
) -> NewRows:
    pool = arrival.addition.models
    models = random.choice(pool, count)
    rows = NewRows(arrival, problem.values[:, models], models, {}, {})
    wishes, (least, most) = _wishes(path, arrival), arrival.box
    bounded = np.flatnonzero((least > -LARGEST) | (most < LARGEST)).tolist()
    for name in dict.fromkeys(problem.sources[f] for f in [*bounded, *(w[0] for w in wishes)]):
        features = problem.features_of[name]
        if (query := _query_to_copy(problem, path, arrival, features)) is not None:
            rows.values[features] = problem.queries[features, query, None]
            rows.constants[name] = problem.query_value(name, query)
            continue
        donors = pool
        for feature in set(bounded).intersection(features):
            donors = _within(problem.values[feature], donors, least[feature], most[feature])
        for feature, low, high in wishes:
            if feature in features:
                granted = _within(problem.values[feature], donors, low, high)
                donors = granted if len(granted) else donors
        if len(donors):
            rows.donors[name] = random.choice(donors, count)
            rows.values[features] = problem.values[np.c_[features], rows.donors[name]]
        elif problem.is_plain(first := features[0]):
            value = _inside(float(least[first]), float(most[first]))
            rows.values[first] = rows.constants[name] = value
    return rows


def _wishes(path: Path, arrival: Arrival) -> list[tuple[int, float, float]]:
    """Ranges of features, by priority: clear of the path's gaps, then harmful to the rivals."""
    label = arrival.addition.label
    sides = [
        (step.gap, step.left == (level < arrival.depth))
        for level, step in enumerate(path.steps[: arrival.depth + 1])
    ]
    sides += [
        (rival.gap, rival.prices[0, label] > rival.prices[1, label])
        for rival in reversed(path.rivals)
        if rival.level <= arrival.depth
    ]
    return [
        (gap.feature, -np.inf, gap.low) if left else (gap.feature, gap.high, np.inf)
        for gap, left in sides
    ]


def _query_to_copy(
    problem: Problem, path: Path, arrival: Arrival, features: list[int]
) -> int | None:
    """A row with a query's own value moves the threshold past that query."""
    least, most = arrival.box[:, features]
    for step in reversed(path.steps[: arrival.depth]):
        if step.farthest is not None and step.gap.feature in features:
            values = problem.queries[features, step.farthest]
            if ((least <= values) & (values <= most)).all():
                return step.farthest
    return None


def _within(column: Values, rows: Integers, low: float, high: float) -> Integers:
    values = column[rows]
    return np.asarray(rows[(low <= values) & (values <= high)])


def _inside(least: float, most: float) -> float:
    """A number well within a range, and whole if the range is open at one end."""
    if least == -LARGEST:
        return float(max(np.round(most - 1 - abs(most) / 8), least))
    if most == LARGEST:
        return float(min(np.round(least + 1 + abs(least) / 8), most))
    return least / 2 + most / 2


def change_nearby(
    budget: BiasBudget, query: int, prediction: int, random: np.random.Generator
) -> Witness:
    """Spend the whole bias, up to the table's size, against the prediction around one query.

    In a deep tree the leaves are small, so this often works where the full search is too long.
    """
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
    return ChangedTable(flipped, labels, added).witness(problem)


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
