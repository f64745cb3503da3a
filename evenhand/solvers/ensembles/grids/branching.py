"""The branching heuristic: which split to make next. No bound depends on it."""

import math
from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Floats
from evenhand.solvers.ensembles.grids.layout import Atoms, Forest, Places
from evenhand.solvers.ensembles.grids.pruning import OPEN, Answers


class Gains(NamedTuple):
    below: Floats
    """The box's mass before each atom, where each column's adds up to 1."""
    odds: Floats
    gains: Floats
    """For each event, how much of the score's range is expected to go once it is decided."""
    reached: Floats
    slack: Floats
    starting: Floats
    """The gains of the events whose first open edge is at each atom."""
    stopping: Floats


def allocate(atoms: Atoms, forest: Forest) -> Gains:
    edges, events, nodes = len(atoms.chances) + 1, len(atoms.columns) + 1, len(forest.events)
    return Gains(*map(np.zeros, (edges, events, events, nodes, nodes, edges, edges)))


def find_gains(
    atoms: Atoms, known: Answers, cuts: Places, forest: Forest, count: int, work: Gains
) -> None:
    below, odds, gains, reached, slack = work.below, work.odds, work.gains, work.reached, work.slack
    links, roots, edges = forest.links, forest.first_roots[-1], atoms.edges
    for event in range(len(odds)):
        odds[event] = gains[event] = 0.0
        if known.answers[event] == OPEN:
            for edge in range(atoms.first_edges[event], atoms.first_edges[event + 1], 2):
                odds[event] += below[edges[edge + 1]] - below[edges[edge]]
    for tree in range(roots):
        reached[links[tree]] = 1.0
    for node in range(count):
        here, share = reached[node], odds[forest.events[node]]
        reached[links[roots + 2 * node]] = here * share
        reached[links[roots + 2 * node + 1]] = here - here * share
    for node in range(count - 1, -1, -1):
        event, slack[node] = forest.events[node], 0.0
        yes, no = slack[links[roots + 2 * node]], slack[links[roots + 2 * node + 1]]
        after = no + odds[event] * (yes - no)
        slack[node] = after if cuts[event] else forest.values[node, 1] - forest.values[node, 0]
        gains[event] += max(reached[node] * (slack[node] - after), 0.0) + 1e-9


def choose(atoms: Atoms, known: Answers, cuts: Places, work: Gains) -> tuple[int, int, int]:
    """(column, start, stop) of a run of atoms, or (column, event, 0). Column -1 if none helps."""
    below, gains, starting, stopping = work.below, work.gains, work.starting, work.stopping
    best, chosen = 0.0, (-1, 0, 0)
    for column in range(len(atoms.starts) - 1):
        low, high = atoms.starts[column], atoms.starts[column + 1]
        counted, total = known.below[column:], 0.0
        for event in range(atoms.first_events[column], atoms.first_events[column + 1]):
            if gains[event] > 0 and not cuts[event]:
                merit = _merit(gains[event], work.odds[event])
                if merit > best:
                    best, chosen = merit, (column, event, 0)
                first, last = high, low
                for edge in range(atoms.first_edges[event], atoms.first_edges[event + 1]):
                    if 0 < counted[atoms.edges[edge]] < counted[high]:
                        first, last = min(first, atoms.edges[edge]), atoms.edges[edge] + 0
                starting[first] += gains[event]
                stopping[last] += gains[event]
                total += gains[event]
        # A cut also settles the column's other tests, in one part or in both.
        later, earlier, previous = total, 0.0, low
        for atom in range(low + 1, high + 1 if total else 0):
            if atom == high or starting[atom] + stopping[atom] > 0:
                share = below[atom] - below[previous]
                merit = _merit(share * total, share)
                if merit > best and 0 < counted[atom] - counted[previous] < counted[high]:
                    best, chosen = merit, (column, previous, atom)
                earlier += stopping[atom]
                share = below[atom] - below[low]
                merit = _merit(share * later + (1 - share) * earlier, share)
                if merit > best and atom < high:
                    best, chosen = merit, (column, low, atom)
                later -= starting[atom]
                previous, starting[atom], stopping[atom] = atom, 0.0, 0.0
    return chosen


def _merit(gain: float, odds: float) -> float:
    """A lopsided split leaves most of the mass in one box, so it comes cheap."""
    return gain / (math.sqrt(math.sqrt(max(odds * (1 - odds), 0.0))) + 0.02)
