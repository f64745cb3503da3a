"""Which split to make next. This steers the search, and no bound depends on it."""

import math
from typing import NamedTuple

import numpy as np

from evenhand.ir.events import LEAF
from evenhand.ir.schema import Floats, Integers
from evenhand.solvers.grids.cells import Grid, threshold_of
from evenhand.solvers.grids.layout import Atoms, Forest
from evenhand.solvers.grids.pruning import EVENT, GREATEST, LEAST, NO


class Gains(NamedTuple):
    below: Floats
    """The undecided mass before each atom, where each column's adds up to 1."""
    odds: Floats
    """Of each open event."""
    gains: Floats
    listed: Integers
    reached: Floats
    slack: Floats
    starting: Floats
    """The gains of the events whose first open edge is at each atom."""
    stopping: Floats


def room_for(atoms: Atoms, forest: Forest) -> Gains:
    edges, events, nodes = len(atoms.chances) + 1, len(atoms.columns), len(forest.nodes)
    return Gains(
        np.zeros(edges),
        np.full(events, -1.0),
        np.zeros(events),
        np.zeros(events, dtype=np.int64),
        np.zeros(nodes),
        np.zeros(nodes),
        np.zeros(edges),
        np.zeros(edges),
    )


def _merit(gain: float, odds: float) -> float:
    """A lopsided split leaves most of the mass in one box, so it comes cheap."""
    return gain / (math.sqrt(math.sqrt(max(odds * (1 - odds), 0.0))) + 0.02)


def choose(
    atoms: Atoms, counted: Integers, forest: Forest, count: int, grid: Grid, room: Gains
) -> tuple[int, int]:
    """An event and 0, or a run of atoms, or (-1, 0) if only thresholds on the axes are open."""
    nodes, below, odds, gains = forest.nodes, room.below, room.odds, room.gains
    reached, slack, starting, stopping = room.reached, room.slack, room.starting, room.stopping
    first_edges, edges, starts = atoms.first_edges, atoms.edges, atoms.starts
    listed = 0
    for tree in range(len(forest.roots)):
        reached[forest.roots[tree]] = 1.0
    for node in range(count):
        event = nodes[node, EVENT]
        if event != LEAF:
            if odds[event] < 0:
                inside = 0.0
                for edge in range(first_edges[event], first_edges[event + 1], 2):
                    inside += below[edges[edge + 1]] - below[edges[edge]]
                odds[event], gains[event] = (
                    inside,
                    -1.0 if threshold_of(atoms, grid, event) else 0.0,
                )
                room.listed[listed] = event
                listed += 1
            reached[node + 1] = reached[node] * odds[event]
            reached[nodes[node, NO]] = reached[node] - reached[node + 1]
    for node in range(count - 1, -1, -1):
        event = nodes[node, EVENT]
        slack[node] = 0.0
        if event != LEAF:
            slack[node] = odds[event] * slack[node + 1] + (1 - odds[event]) * slack[nodes[node, NO]]
            if gains[event] >= 0:
                after, slack[node] = slack[node], nodes[node, GREATEST] - nodes[node, LEAST]
                gains[event] += max(reached[node] * (slack[node] - after), 0.0) + 1e-9

    best, start, stop = 0.0, -1, 0
    for at in range(listed):
        event = room.listed[at]
        if gains[event] > 0:
            merit = _merit(gains[event], odds[event])
            if merit > best:
                best, start, stop = merit, event, 0
            column, first, last = atoms.columns[event], 0, 0
            for edge in range(first_edges[event], first_edges[event + 1]):
                if counted[starts[column]] < counted[edges[edge]] < counted[starts[column + 1]]:
                    first, last = first or edges[edge], edges[edge]
            starting[first] += gains[event]
            stopping[last] += gains[event]
        odds[event] = -1.0
    # A cut also settles the column's other tests, in one part or in both.
    for column in range(len(starts) - 1):
        low, high, total = starts[column], starts[column + 1], 0.0
        for atom in range(low + 1, high):
            total += starting[atom]
        if total == 0:
            continue
        later, earlier, previous = total, 0.0, low
        for atom in range(low + 1, high + 1):
            if atom == high or starting[atom] + stopping[atom] > 0:
                share = below[atom] - below[previous]
                is_proper = 0 < counted[atom] - counted[previous] < counted[high] - counted[low]
                merit = _merit(share * total, share)
                if is_proper and merit > best:
                    best, start, stop = merit, previous, atom
                if atom < high:
                    earlier += stopping[atom]
                    share = below[atom] - below[low]
                    merit = _merit(share * later + (1 - share) * earlier, share)
                    if merit > best:
                        best, start, stop = merit, low, atom
                    later -= starting[atom]
                    previous, starting[atom], stopping[atom] = atom, 0.0, 0.0
    return start, stop
