"""Sums of trees and a network, laid out as flat arrays for the compiled passes.

An atom is one entry of a tested choice's table: an outcome in a context. A box is a set of atoms.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.ir.events import LEAF
from evenhand.ir.network import Choice, Key, Network, ancestry
from evenhand.ir.schema import Floats, Integers
from evenhand.ir.scores import TreeSum
from evenhand.solvers.elimination import rough_odds

_MOST_STATES = 2**22
_MOST_AXIS_CONTEXTS = 64
_LEAST_AXIS_OUTCOMES = 8
_NO_AXIS = (("no axis", 0), ("no axis", 1))


class Atoms(NamedTuple):
    """The first two columns are the axes of the grid."""

    starts: Integers
    """Each column's first atom, and last the number of atoms."""
    chances: Floats
    slots: Integers
    """Where in the tables the atom's context is."""
    states: Integers
    """The state of the column's only parent that the atom needs, or -1."""
    columns: Integers
    """Of each event."""
    first_edges: Integers
    edges: Integers
    """The atoms at which each event starts and stops in turn."""


class Forest(NamedTuple):
    """A row of `nodes` holds an event or LEAF, two children, and the least and greatest leaf."""

    nodes: Integers
    roots: Integers
    first_roots: Integers
    """Of each sum."""
    bounds: Integers


class Program(NamedTuple):
    """Variable elimination that keeps the axes' parents. All factors lie in one array."""

    tables: Floats
    fixed: int
    """The network's own tables end here. The columns' factors follow, and then the results."""
    results: int
    first_states: Integers
    """Of each hidden choice."""
    scopes: Integers
    """A row for each step: its hidden choices, padded with -1."""
    offsets: Integers
    """A row for each step: where its output is, and then its inputs, padded with -1."""
    strides: Integers
    """By step, choice and factor."""
    joint: Integers
    """For each atom of the axes, its offset in the last output."""
    rounding: float


def lay_out(sums: Sequence[TreeSum], network: Network) -> tuple[Atoms, Forest, Program] | None:
    """None if a tested choice has a child, or the network is too wide."""
    keys = list(dict.fromkeys(key for each in sums for key in each.keys))
    network = ancestry(network, keys)
    if any(parent in keys for choice in network.values() for parent in choice.parents):
        return None
    axes = _axes(sums, network)
    network = {**network, **dict.fromkeys(_NO_AXIS, Choice.tally({}, 1, 0, np.zeros(1, dtype=int)))}
    columns = {key: network[key] for key in dict.fromkeys([*axes, *keys])}
    orders = [np.argsort(choice.outcomes, kind="stable") for choice in columns.values()]
    contexts = [each.contexts[order] for each, order in zip(columns.values(), orders, strict=True)]
    hidden = {key: own for key, own in network.items() if key not in (*columns, *_NO_AXIS)}
    if (program := _program(hidden, list(columns.values()), contexts)) is None:
        return None

    starts = np.cumsum([0, *map(len, orders)])
    first_slots = program.fixed + np.cumsum([0, *(c.context_count for c in columns.values())])
    first_state = dict(zip(hidden, program.first_states.tolist(), strict=False))
    position = {key: at for at, key in enumerate(columns)}
    outcomes = [np.sort(choice.outcomes) for choice in columns.values()]
    events = [event for each in sums for event in each.events]
    tested = [position[event.key] for event in events]
    edges = [
        starts[at] + np.searchsorted(outcomes[at], event.edges + (2**31,) * (len(event.edges) % 2))
        for at, event in zip(tested, events, strict=True)
    ]
    atoms = Atoms(
        starts,
        np.concatenate([c.chances[o] for c, o in zip(columns.values(), orders, strict=True)]),
        np.concatenate([first + own for first, own in zip(first_slots, contexts, strict=False)]),
        np.concatenate(
            [
                first_state[each.parents[0]] + own if len(each.parents) == 1 else 0 * own - 1
                for each, own in zip(columns.values(), contexts, strict=True)
            ]
        ),
        np.array(tested, dtype=np.int64),
        np.cumsum([0, *map(len, edges)]),
        np.concatenate([*edges, starts[:0]]),
    )
    return atoms, _forest(sums), program


def _axes(sums: Sequence[TreeSum], network: Network) -> list[Key]:
    """The two columns, among those that thresholds test, that would take the most splitting."""
    odds = rough_odds(network)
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
    return [*suited, *_NO_AXIS][1::-1]


def _forest(sums: Sequence[TreeSum]) -> Forest:
    nodes, roots, first_node, first_event = [], [], 0, 0
    for each in sums:
        test = np.where(each.test == LEAF, LEAF, each.test + first_event)
        nodes.append(np.c_[test, each.yes + first_node, each.no + first_node, each.low, each.high])
        roots.append(each.roots + first_node)
        first_node, first_event = first_node + len(test), first_event + len(each.events)
    return Forest(
        np.ascontiguousarray(np.concatenate(nodes), dtype=np.int64),
        np.concatenate(roots).astype(np.int64),
        np.cumsum([0, *map(len, roots)]),
        np.array([each.bound for each in sums], dtype=np.int64),
    )


def _program(
    hidden: Network, columns: Sequence[Choice], contexts: Sequence[Integers]
) -> Program | None:
    def states(scope: Sequence[Key]) -> int:
        return math.prod(hidden[key].size for key in scope)

    def stride(scope: Sequence[Key], key: Key) -> int:
        return states(scope[scope.index(key) + 1 :]) if key in scope else 0

    def add(scope: Sequence[Key]) -> tuple[int, Sequence[Key]]:
        tables.append(np.zeros(states(scope)))
        ends.append(ends[-1] + states(scope))
        return ends[-2], scope

    def joined(key: Key) -> list[Key]:
        return list(dict.fromkeys(each for _, scope in factors if key in scope for each in scope))

    tables: list[Floats] = []
    ends, factors = [0], []
    for key, choice in hidden.items():
        if choice.context_count * choice.size > _MOST_STATES:
            return None
        factors.append(add((*choice.parents, key)))
        tables[-1][choice.contexts * choice.size + choice.outcomes] = choice.chances
    fixed = ends[-1]
    factors += [add(choice.parents) for choice in columns][2:]
    results = ends[-1]

    kept = list(dict.fromkeys([*columns[0].parents, *columns[1].parents]))
    waiting = {key: states(joined(key)) for key in hidden if key not in kept}
    steps = []
    while waiting:
        key = min(waiting, key=waiting.__getitem__)
        if waiting.pop(key) > _MOST_STATES:
            return None
        scope, inputs = joined(key), [factor for factor in factors if key in factor[1]]
        factors = [factor for factor in factors if key not in factor[1]]
        factors.append(add([each for each in scope if each != key]))
        steps.append((scope, [factors[-1], *inputs]))
        waiting |= {each: states(joined(each)) for each in scope if each in waiting}
    steps.append((kept, [add(kept), *factors]))

    number = {key: at for at, key in enumerate(hidden)}
    scopes = np.full((len(steps), max(len(scope) for scope, _ in steps) + 1), -1)
    offsets = np.full((len(steps), max(len(own) for _, own in steps) + 1), -1)
    strides = np.zeros((*scopes.shape, offsets.shape[1]), dtype=np.int64)
    for at, (scope, own) in enumerate(steps):
        scopes[at, : len(scope)] = [number[key] for key in scope]
        offsets[at, : len(own)] = [offset for offset, _ in own]
        for axis, key in enumerate(scope):
            strides[at, axis, : len(own)] = [stride(mentioned, key) for _, mentioned in own]
    operations = sum(len(own) + max(map(states, zip(scope)), default=1) for scope, own in steps)
    return Program(
        np.concatenate(tables),
        fixed,
        results,
        np.cumsum([0, *(choice.size for choice in hidden.values())]),
        scopes,
        offsets,
        strides,
        np.concatenate(
            [
                sum(
                    (
                        stride(kept, parent) * own
                        for parent, own in zip(
                            choice.parents,
                            np.unravel_index(contexts[axis], choice.parent_sizes or (1,)),
                            strict=False,
                        )
                    ),
                    0 * contexts[axis],
                )
                for axis, choice in enumerate(columns[:2])
            ]
        ),
        (operations + sum(map(len, contexts)) + 16) * 2.0**-52,
    )
