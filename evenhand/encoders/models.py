"""A compiled model and a distribution, as a formula whose value gives the favorable rate."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.encoders.thresholds import on_runs, thresholds_of
from evenhand.ir.bounds import Bounds
from evenhand.ir.formula import Clause, Formula, Matrix
from evenhand.ir.models import Model
from evenhand.ir.network import Key, Network, ancestry
from evenhand.ir.schema import Integers
from evenhand.ir.scores import ReluNetwork, TreeSum, change_points


@dataclass(frozen=True, eq=False)
class Encoding:
    """A model's part of the formula, which is the same for every group."""

    matrix: Matrix
    cells: Mapping[Key, Integers]
    """The formula's outcome for each value of a column. Values that decide alike share one."""
    inverted: bool
    """Whether the matrix says that the decision is unfavorable."""

    def formula(self, network: Network) -> Formula:
        cpts = dict(ancestry(network, self.cells))
        for column, cells in self.cells.items():
            cpts[column] = cpts[column].merged(cells, int(cells.max()) + 1)
        return Formula(self.matrix, network=cpts)

    def rate(self, value: Bounds) -> Bounds:
        return value.complement if self.inverted else value


def encode(model: Model, columns: Mapping[Any, Sized]) -> Encoding:
    """Trees become clauses and margins pseudo-Boolean constraints. Scores stay whole."""
    parts = thresholds_of(model)
    sums = [part for part in parts if isinstance(part, TreeSum)]
    starts = change_points(sums, {column: len(columns[column]) for column in model.columns})
    tables: list[Mapping[Key, NDArray[Any]]] = [
        own for m in model.margins for own in (m.low, m.high)
    ]
    tables += [part.inputs for part in parts if isinstance(part, ReluNetwork)]
    for column, table in (entry for own in tables for entry in own.items()):
        rows = table.reshape(len(table), -1)
        starts[column][1:] |= (rows[1:] != rows[:-1]).any(axis=1)
    firsts = {column: np.flatnonzero(own) for column, own in starts.items()}

    tests = on_runs(sums[0], firsts).events if model.trees else []
    clauses: list[Clause] = []
    first = 1
    for tree in model.trees:
        clauses += tree.clauses(range(first, first + len(tree.events)))
        first += len(tree.events)
    matrix = Matrix(
        clauses,
        dict(enumerate(tests, start=1)),
        [on_runs(margin, firsts) for margin in model.margins],
        scores=[on_runs(score, firsts) for score in model.scores],
    )
    return Encoding(matrix, {c: np.cumsum(own) - 1 for c, own in starts.items()}, model.inverted)
