"""Facts about numbered outcomes: subsets, trees of subsets, and thresholds on sums.

Compiled models state these about the values of columns, and formulas about random variables.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Flags, Integers

Edges = tuple[int, ...]
"""A set of outcomes, as the sorted outcomes at which it starts and stops in turn.

(2, 5, 9) holds 2, 3, 4 and everything from 9. A threshold needs one edge, however many values.
"""

EVERYTHING: Edges = (0,)
LEAF = -1
_FAR = 2**32 - 1


def complement(edges: Edges) -> Edges:
    return edges[1:] if edges[:1] == EVERYTHING else (0, *edges)


def intersection(first: Edges, second: Edges) -> Edges:
    # Stops sort before starts at the same outcome, so touching runs share nothing.
    marks = sorted(
        (edge, 1 - 2 * (position % 2))
        for edges in (first, second)
        for position, edge in enumerate(edges)
    )
    inside, shared = 0, []
    for edge, step in marks:
        inside += step
        if 2 in (inside, inside - step):
            shared.append(edge)
    return tuple(shared)


@dataclass(frozen=True)
class Event:
    """The outcome of `key` lies in a set."""

    key: Key
    edges: Edges

    @classmethod
    def where(cls, key: Key, flags: Flags) -> "Event":
        return cls(key, tuple(np.flatnonzero(np.diff(flags, prepend=False)).tolist()))

    def holds(self, outcomes: Integers) -> Flags:
        return np.asarray(np.searchsorted(self.edges, outcomes, "right") % 2 == 1)

    def negated(self) -> "Event":
        return Event(self.key, complement(self.edges))


Box = Mapping[Key, Edges]
"""One set of outcomes for each of some keys. The others are free."""


def narrowed(box: Box, event: Event) -> Box | None:
    """The part of the box in which the event holds, or None if there is none."""
    side = intersection(box[event.key], event.edges) if event.key in box else event.edges
    return {**box, event.key: side} if side else None


@dataclass(frozen=True, eq=False)
class Branches:
    """The tests of one or more trees. The arrays run over nodes, parents first.

    No node has two parents. The compiled passes size their memory by that.
    """

    events: Sequence[Event]
    test: Integers
    """The position in `events` of the node's test, or LEAF."""
    yes: Integers
    no: Integers

    @cached_property
    def keys(self) -> list[Key]:
        return list(dict.fromkeys(event.key for event in self.events))

    @cached_property
    def key_positions(self) -> Integers:
        """For each event, the position of its key among `keys`."""
        position = {key: at for at, key in enumerate(self.keys)}
        return np.array([position[event.key] for event in self.events], dtype=np.int64)

    def levels(self, roots: Integers) -> list[Integers]:
        """The tests at each depth below these roots."""
        levels, nodes = [], roots
        while len(nodes := nodes[self.test[nodes] != LEAF]):
            levels.append(nodes)
            nodes = np.concatenate([self.yes[nodes], self.no[nodes]])
        return levels

    @cached_property
    def _index(self) -> tuple[Integers, Integers]:
        """All events' edges in one sorted array, so that one search tests a whole level.

        Also, for each event, the edges before its own.
        """
        lengths = np.array([len(event.edges) for event in self.events], dtype=np.int64)
        edges = np.fromiter(chain.from_iterable(e.edges for e in self.events), dtype=np.int64)
        edges += np.repeat(np.arange(len(lengths)) << 32, lengths)
        return edges, np.cumsum(lengths) - lengths

    @cached_property
    def _intervals(self) -> tuple[Integers, Integers, Flags, Flags]:
        """Most events are one run of outcomes, or all but one. For each event: where that run
        starts and stops, whether the event is its outside, and whether it has more edges."""
        edges, firsts = self._index
        stops, padded = np.r_[firsts[1:], len(edges)], np.r_[edges & _FAR, _FAR, _FAR]
        is_outside = (firsts < stops) & (padded[firsts] == 0)
        firsts = firsts + is_outside
        start, stop = (np.where(at < stops, padded[at], _FAR) for at in (firsts, firsts + 1))
        return start, stop, is_outside, stops - firsts > 2

    def edges_after(self, events: Integers, outcomes: Integers) -> Integers:
        """The first edge of each event above an outcome. There must be one."""
        edges = self._index[0]
        return edges[np.searchsorted(edges, (events << 32) + outcomes, "right")] & _FAR

    def walk(
        self, outcomes: Assignments, count: int, roots: Sequence[int] | Integers = (0,)
    ) -> Iterator[tuple[Integers, Integers]]:
        """Level by level: the assignments that reach this depth of a tree, and the node of each."""
        (edges, edges_before), (start, stop, is_outside, is_long) = self._index, self._intervals
        values = np.array([outcomes[key] for key in self.keys], dtype=np.int64).ravel()
        places, has_long = self.key_positions * count, is_long.any()
        going, nodes = np.tile(np.arange(count), len(roots)), np.repeat(roots, count)
        while len(going):
            yield going, nodes
            tests = self.test.take(nodes)
            if not len(inner := np.flatnonzero(tests != LEAF)):
                return
            if len(inner) < len(nodes):
                going, nodes, tests = going.take(inner), nodes.take(inner), tests.take(inner)
            own = values.take(places.take(tests) + going)
            passed = (own >= start.take(tests)) ^ (own >= stop.take(tests)) ^ is_outside.take(tests)
            if has_long:
                at = np.flatnonzero(is_long.take(tests))
                below = np.searchsorted(edges, (tests[at] << 32) + own[at], "right")
                passed[at] = (below - edges_before[tests[at]]) & 1
            nodes = self._children.take(2 * nodes + passed)

    @cached_property
    def _children(self) -> Integers:
        return np.column_stack([self.no, self.yes]).ravel()

    def boxes(self, root: int = 0) -> Iterator[tuple[int, Box]]:
        """Each node that can be reached, parents first, with the outcomes that reach it."""
        tests, yes, no = self.test.tolist(), self.yes.tolist(), self.no.tolist()
        pending: list[tuple[int, Box | None]] = [(root, {})]
        while pending:
            node, box = pending.pop()
            if box is None:
                continue
            yield node, box
            if tests[node] != LEAF:
                event = self.events[tests[node]]
                pending.append((yes[node], narrowed(box, event)))
                pending.append((no[node], narrowed(box, event.negated())))


@dataclass(frozen=True, eq=False)
class Tree(Branches):
    """A decision tree that accepts or rejects."""

    accepts: Flags

    @classmethod
    def any_of(cls, events: Sequence[Event]) -> "Tree":
        """The tree of a clause: a chain of tests, a rejecting leaf, and their accepting ones."""
        count = len(events)
        nodes = np.arange(2 * count + 1)
        test = np.where(nodes < count, nodes, LEAF)
        return cls(events, test, nodes + count + 1, nodes + 1, nodes > count)

    def clauses(self, variables: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """One for each rejecting leaf: some test on the way to it goes the other way."""
        tests, yes, no = self.test.tolist(), self.yes.tolist(), self.no.tolist()
        pending: list[tuple[int, tuple[int, ...]]] = [(0, ())]
        while pending:
            node, away = pending.pop()
            if tests[node] != LEAF:
                variable = variables[tests[node]]
                pending += [(yes[node], (*away, -variable)), (no[node], (*away, variable))]
            elif not self.accepts[node]:
                yield away

    def holds(self, outcomes: Assignments, count: int) -> Flags:
        accepted = np.zeros(count, dtype=bool)
        for going, nodes in self.walk(outcomes, count):
            accepted[going] = self.accepts[nodes]
        return accepted


@dataclass(frozen=True, eq=False)
class PBConstraint:
    """A pseudo-Boolean constraint: the weights of the outcomes that occur sum to `bound` or more.

    A weight may be known only to lie from `low` to `high`, as when it stands for a rounded real
    number. The constraint then surely holds by the low weights, and possibly by the high ones.
    """

    low: Mapping[Key, Integers]
    high: Mapping[Key, Integers]
    bound: int
    unit: float = 1.0
    """The amount of a model's score that 1 stands for."""

    @property
    def keys(self) -> list[Key]:
        return list(self.low)

    @property
    def is_exact(self) -> bool:
        return all(np.array_equal(self.low[key], self.high[key]) for key in self.low)

    def holds(self, outcomes: Assignments, count: int) -> tuple[Flags, Flags]:
        """Where it surely holds, and where it possibly does."""
        return (
            total(self.low, outcomes, count) >= self.bound,
            total(self.high, outcomes, count) >= self.bound,
        )

    def negated(self) -> "PBConstraint":
        return PBConstraint(
            {key: -weights for key, weights in self.high.items()},
            {key: -weights for key, weights in self.low.items()},
            1 - self.bound,
            self.unit,
        )


def total(weights: Mapping[Key, Integers], outcomes: Assignments, count: int) -> Integers:
    sums = np.zeros(count, dtype=np.int64)
    for key, by_outcome in weights.items():
        sums += by_outcome[outcomes[key]]
    return sums
