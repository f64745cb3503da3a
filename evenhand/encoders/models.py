"""A compiled model and a distribution, as a formula whose value is the favorable rate."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evenhand.ir.events import LEAF, AtLeast, Event
from evenhand.ir.formula import Clause, Formula, Matrix
from evenhand.ir.models import LinearModel, Model, TreeModel
from evenhand.ir.network import Key, Network, ancestry
from evenhand.ir.schema import Integers


@dataclass(frozen=True, eq=False)
class Encoding:
    """A model's part of the formula, which is the same for every group."""

    matrix: Matrix
    cells: Mapping[Key, Integers]
    """The formula's outcome for each value of a column. Values that decide alike share one."""

    def formula(self, network: Network) -> Formula:
        choices = dict(ancestry(network, self.cells))
        for column, cells in self.cells.items():
            choices[column] = choices[column].merged(cells, int(cells.max()) + 1)
        return Formula(self.matrix, network=choices)


def encode(model: Model, sizes: Mapping[Key, int]) -> Encoding:
    """`sizes` gives each column's number of distinct values."""
    match model:
        case TreeModel():
            return _encode_tree(model, sizes)
        case LinearModel():
            return _encode_linear(model)


def _encode_tree(model: TreeModel, sizes: Mapping[Key, int]) -> Encoding:
    """One clause for each unfavorable leaf: some test on the way to it goes the other way."""
    tree = model.tree
    starts_cell = {column: np.zeros(sizes[column], dtype=bool) for column in model.columns}
    for event in tree.events:
        starts_cell[event.key][[edge for edge in event.edges if edge]] = True
    cells = {column: np.cumsum(starts) for column, starts in starts_cell.items()}
    events = {
        variable: Event(event.key, tuple(cells[event.key][list(event.edges)].tolist()))
        for variable, event in enumerate(tree.events, start=1)
    }

    clauses: list[Clause] = []
    tests, yes, no = tree.test.tolist(), tree.yes.tolist(), tree.no.tolist()
    pending: list[tuple[int, tuple[int, ...]]] = [(0, ())]
    while pending:
        node, turns_away = pending.pop()
        if tests[node] != LEAF:
            variable = tests[node] + 1
            pending += [(yes[node], (*turns_away, -variable)), (no[node], (*turns_away, variable))]
        elif not tree.accepts[node]:
            clauses.append(turns_away)
    return Encoding(Matrix(clauses, events), cells)


def _encode_linear(model: LinearModel) -> Encoding:
    """One pseudo-Boolean constraint for each rival class."""
    cells, examples = {}, {}
    for column in model.columns:
        weights = np.array(
            [side[column] for m in model.margins for side in (m.low, m.high) if column in side]
        )
        order = np.lexsort(weights)
        differs = np.r_[True, np.diff(weights[:, order]).any(axis=0)]
        cells[column] = np.empty(len(order), dtype=np.int64)
        cells[column][order] = np.cumsum(differs) - 1
        examples[column] = order[differs]

    def by_cell(weights: Mapping[Key, Integers]) -> dict[Key, Integers]:
        return {column: by_value[examples[column]] for column, by_value in weights.items()}

    constraints = [AtLeast(by_cell(m.low), by_cell(m.high), m.bound) for m in model.margins]
    return Encoding(Matrix(constraints=constraints), cells)
