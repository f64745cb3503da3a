"""A compiled model and a distribution, as a formula whose value gives the favorable rate."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.bounds import Bounds
from evenhand.ir.events import AtLeast, Event
from evenhand.ir.formula import Clause, Formula, Matrix
from evenhand.ir.models import Model
from evenhand.ir.network import Key, Network, ancestry
from evenhand.ir.schema import Integers
from evenhand.ir.scores import ReluNetwork, TreeSum


@dataclass(frozen=True, eq=False)
class Encoding:
    """A model's part of the formula, which is the same for every group."""

    matrix: Matrix
    cells: Mapping[Key, Integers]
    """The formula's outcome for each value of a column. Values that decide alike share one."""
    inverted: bool
    """Whether the matrix says that the decision is unfavorable."""

    def formula(self, network: Network) -> Formula:
        choices = dict(ancestry(network, self.cells))
        for column, cells in self.cells.items():
            choices[column] = choices[column].merged(cells, int(cells.max()) + 1)
        return Formula(self.matrix, network=choices)

    def rate(self, value: Bounds) -> Bounds:
        return value.complement if self.inverted else value


def encode(model: Model, columns: Mapping[Any, Sized]) -> Encoding:
    """Trees become clauses and margins pseudo-Boolean constraints. Scores stay whole."""
    tests = [event for tree in model.trees for event in tree.events]
    starts_cell = {column: np.arange(len(columns[column])) == 0 for column in model.columns}
    sums = [score for score in model.scores if isinstance(score, TreeSum)]
    for event in [*tests, *(event for each in sums for event in each.events)]:
        starts_cell[event.key][list(event.edges)] = True
    for score in model.scores:
        for column, features in score.inputs.items() if isinstance(score, ReluNetwork) else ():
            starts_cell[column][1:] |= (features[1:] != features[:-1]).any(axis=1)
    for margin in model.margins:
        for column, weights in [*margin.low.items(), *margin.high.items()]:
            starts_cell[column][1:] |= weights[1:] != weights[:-1]
    cells = {column: np.cumsum(starts) - 1 for column, starts in starts_cell.items()}

    def by_cell(tables: Mapping[Key, NDArray[Any]]) -> dict[Key, NDArray[Any]]:
        return {column: by_value[starts_cell[column]] for column, by_value in tables.items()}

    def on_cells(event: Event) -> Event:
        return Event(event.key, tuple(cells[event.key][list(event.edges)].tolist()))

    events = dict(enumerate(map(on_cells, tests), start=1))
    clauses: list[Clause] = []
    first = 1
    for tree in model.trees:
        clauses += tree.clauses(range(first, first + len(tree.events)))
        first += len(tree.events)
    constraints = [AtLeast(by_cell(m.low), by_cell(m.high), m.bound) for m in model.margins]
    scores = [
        replace(score, events=list(map(on_cells, score.events)))
        if isinstance(score, TreeSum)
        else replace(score, inputs=by_cell(score.inputs))
        for score in model.scores
    ]
    return Encoding(Matrix(clauses, events, constraints, scores=scores), cells, model.inverted)
