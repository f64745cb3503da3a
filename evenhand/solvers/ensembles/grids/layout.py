"""Sums of trees over a network, laid out as flat arrays for the compiled passes.

An atom is one entry of a tested variable's table: an outcome in a context. A box is a set of atoms.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.events import LEAF, Event
from evenhand.ir.network import CPT, BayesNet, Key, ancestry, parent_keys
from evenhand.ir.schema import Floats, Integers
from evenhand.ir.scores import TreeSum
from evenhand.solvers.ensembles.grids.program import FactorProgram, write_program
from evenhand.solvers.inference.elimination import approximate_marginals

Places = NDArray[np.uint32]
"""Unsigned, so that numba does not test each one for a negative index."""
unsigned: Any = np.uint64
"""The same for a counter. Arithmetic on it stays unsigned only among unsigned numbers."""

_MOST_AXIS_CONTEXTS = 64
_LEAST_AXIS_OUTCOMES = 8
_NO_AXES = (("no axis", 0), ("no axis", 1))


class Atoms(NamedTuple):
    """The first two columns are the axes of the grid. Atoms and events are sorted by column."""

    starts: Integers
    """Each column's first atom, and last the number of atoms."""
    chances: Floats
    contexts: Places
    first_events: Integers
    columns: Integers
    """Of each event."""
    first_edges: Places
    edges: Places
    """The atoms at which each event starts and stops in turn."""


class Forest(NamedTuple):
    """Parents come first. A leaf has the event after the last, and is its own child."""

    events: Places
    links: Places
    """The roots, and then for each node its child if the event holds, and if it does not."""
    values: Integers
    """For each node, the least and the greatest leaf under it."""
    first_roots: Integers
    """Of each sum, and last the number of roots."""
    bounds: Integers


def lay_out(
    sums: Sequence[TreeSum], network: BayesNet
) -> tuple[Atoms, Forest, FactorProgram] | None:
    """None if a tested variable has a child, or the network is too wide."""
    keys = list(dict.fromkeys(key for each in sums for key in each.keys))
    network = ancestry(network, keys)
    if parent_keys(network).intersection(keys):
        return None
    certain = CPT.tally({}, 1, 0, np.zeros(1, dtype=np.int64))
    columns = {key: network.get(key, certain) for key in [*_axes(sums, network), *keys]}
    hidden = {key: cpt for key, cpt in network.items() if key not in columns}
    if (program := write_program(hidden, list(columns.values()))) is None:
        return None
    position = {key: at for at, key in enumerate(columns)}
    distinct = dict.fromkeys(event for each in sums for event in each.events)
    events = sorted(distinct, key=lambda event: position[event.key])
    tested = np.array([position[event.key] for event in events], dtype=np.int64)
    return _atoms(list(columns.values()), events, tested), _forest(sums, events), program


def _axes(sums: Sequence[TreeSum], network: BayesNet) -> list[Key]:
    """The two columns, among those that thresholds test, that would take the most splitting."""
    odds = approximate_marginals(network)
    thresholds: dict[Key, list[bool]] = {}
    for event in (event for each in sums for event in each.events):
        inner = [edge for edge in event.edges if 0 < edge < network[event.key].size - 1]
        thresholds.setdefault(event.key, []).append(len(inner) <= 1)
    suited = [
        key
        for key, flags in thresholds.items()
        if np.mean(flags) > 0.9
        and network[key].size >= _LEAST_AXIS_OUTCOMES
        and network[key].context_count <= _MOST_AXIS_CONTEXTS
    ]
    suited.sort(key=lambda key: odds[key] @ np.log(odds[key] + 1e-300))
    # The joint table of their contexts needs the two to have different parents.
    taken = {parent for key in suited[:1] for parent in network[key].parents}
    suited[1:] = [key for key in suited[1:] if taken.isdisjoint(network[key].parents)]
    return [*suited, *_NO_AXES][1::-1]


def _atoms(columns: Sequence[CPT], events: Sequence[Event], tested: Integers) -> Atoms:
    ordered = [(cpt, np.argsort(cpt.outcomes, kind="stable")) for cpt in columns]
    outcomes = [cpt.outcomes[order] for cpt, order in ordered]
    starts = np.cumsum([0, *map(len, outcomes)])
    edges = [
        starts[at] + np.searchsorted(outcomes[at], event.edges + (2**31,) * (len(event.edges) % 2))
        for at, event in zip(tested, events, strict=True)
    ]
    return Atoms(
        starts,
        np.concatenate([cpt.chances[order] for cpt, order in ordered]),
        np.concatenate([cpt.contexts[order] for cpt, order in ordered]).astype(np.uint32),
        np.searchsorted(tested, np.arange(len(columns) + 1)),
        tested,
        np.cumsum([0, *map(len, edges)]).astype(np.uint32),
        np.concatenate([*edges, starts[:0]]).astype(np.uint32),
    )


def _forest(sums: Sequence[TreeSum], events: Sequence[Event]) -> Forest:
    number = {event: at for at, event in enumerate(events)}
    tests, roots, children, first = [], [], [], 0
    for each in sums:
        tests.append(np.array([*map(number.get, each.events), len(events)])[each.test])
        own = np.arange(len(each.test))
        children.append(first + np.where(each.test == LEAF, own, [each.yes, each.no]).T.ravel())
        roots.append(first + each.roots)
        first += len(own)
    return Forest(
        np.concatenate(tests).astype(np.uint32),
        np.concatenate(roots + children).astype(np.uint32),
        np.ascontiguousarray(np.concatenate([np.c_[each.low, each.high] for each in sums])),
        np.cumsum([0, *map(len, roots)]),
        np.array([each.bound for each in sums], dtype=np.int64),
    )
