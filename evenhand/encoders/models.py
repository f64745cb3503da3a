"""A compiled model and a distribution, as a formula whose value gives the favorable rate."""

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.bounds import Bounds
from evenhand.ir.events import LEAF, Box, Event, Tree, narrowed
from evenhand.ir.formula import Clause, Formula, Matrix
from evenhand.ir.models import Model
from evenhand.ir.network import BayesNet, Key, ancestry
from evenhand.ir.schema import Integers
from evenhand.ir.scores import ReluNetwork, Threshold, TreeSum, change_points, counting

_MOST_NODES = 8192
_NODES_OF_A_CLAUSE = 64

Part = TypeVar("Part", bound=Threshold)
_OnTables = Callable[[Mapping[Key, Any], np.ufunc | None], Mapping[Key, Any]]
"""Takes a table for each key and, for weights, the function that rounds them outward."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """A model's part of the formula, which is the same for every group."""

    matrix: Matrix
    cells: Mapping[Key, Integers]
    """The formula's outcome for each value of a column. Values that decide alike share one."""
    inverted: bool
    """Whether the matrix says that the decision is unfavorable."""

    def formula(self, network: BayesNet) -> Formula:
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


def thresholds_of(model: Model) -> list[Threshold]:
    """The parts of its conjunction. Its trees become one sum, which counts those that accept."""
    return [*([counting(model.trees)] if model.trees else []), *model.margins, *model.scores]


def ways(parts: Sequence[Threshold], all_hold: bool) -> list[dict[int, Threshold]]:
    """The conjunction, or its negation, in DNF. Each term maps part numbers to thresholds."""
    if all_hold:
        return [dict(enumerate(parts))]
    return [{number: part.negated()} for number, part in enumerate(parts)]


def mapped(part: Part, on_event: Callable[[Event], Event], on_tables: _OnTables) -> Part:
    """The part with a function applied to each of its events, or to its tables by outcome."""
    if isinstance(part, TreeSum):
        return replace(part, events=list(map(on_event, part.events)))
    if isinstance(part, ReluNetwork):
        return replace(part, inputs=on_tables(part.inputs, None))
    return replace(part, low=on_tables(part.low, np.minimum), high=on_tables(part.high, np.maximum))


def on_runs(part: Part, firsts: Mapping[Key, Integers]) -> Part:
    """The part with one outcome for each run of outcomes. `firsts` has each key's run starts.

    No test may change inside a run. A margin brackets all of it, and a network takes its start.
    """
    return mapped(
        part,
        lambda event: Event(event.key, tuple(firsts[event.key].searchsorted(event.edges).tolist())),
        lambda tables, outward: {
            key: outward.reduceat(own, firsts[key]) if outward else own[firsts[key]]
            for key, own in tables.items()
        },
    )


def renamed(part: Part, names: Mapping[Key, Key]) -> Part:
    """The part with the keys in `names` replaced."""
    return mapped(
        part,
        lambda event: Event(names.get(event.key, event.key), event.edges),
        lambda tables, _: {names.get(key, key): own for key, own in tables.items()},
    )


def simplified(model: Model) -> Model:
    """The same model with one tree or, if that is too large, with a sum that counts the trees.

    As clauses, a solver could not see that one tree's test settles another's.
    """
    if len(model.trees) < 2:
        return model
    if (whole := _grafted(model.trees)) is not None:
        return replace(model, trees=(whole,))
    if all(len(tree.test) <= _NODES_OF_A_CLAUSE for tree in model.trees):
        return model
    return replace(model, trees=(), scores=(counting(model.trees), *model.scores))


def _grafted(trees: Sequence[Tree]) -> Tree | None:
    """The product: each tree under the last one's accepting leaves. None if it is too large."""
    events: dict[Event, int] = {}
    pending: list[tuple[int, int, Box]] = [(0, 0, {})]
    nodes = []
    for number, node, box in pending:  # It grows, so that parents come first.
        while True:
            tree = trees[number]
            if tree.test[node] == LEAF:
                if not tree.accepts[node] or number == len(trees) - 1:
                    nodes.append((LEAF, 0, tree.accepts[node]))
                    break
                number, node = number + 1, 0
                continue
            event = tree.events[tree.test[node]]
            yes, no = narrowed(box, event), narrowed(box, event.negated())
            if yes is not None and no is not None:
                nodes.append((events.setdefault(event, len(events)), len(pending), False))
                pending += [(number, tree.yes[node], yes), (number, tree.no[node], no)]
                break
            node = tree.no[node] if yes is None else tree.yes[node]
        if len(pending) > _MOST_NODES:
            return None
    test, first_child, accepts = np.array(nodes, dtype=np.int64).T
    return Tree(list(events), test, first_child, first_child + 1, accepts == 1)
