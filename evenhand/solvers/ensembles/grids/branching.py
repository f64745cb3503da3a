"""The branching heuristic: which split to make next. No bound depends on it."""

import math
from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Floats
from evenhand.solvers.ensembles.grids.layout import Atoms, Forest, Places
from evenhand.solvers.ensembles.grids.pruning import OPEN, Answers

_LEAST_WEIGHT_OF_AN_END = 0.1


class Gains(NamedTuple):
    below: Floats
    """The box's mass before each atom, where each column's adds up to 1."""
    odds: Floats
    gains: Floats
    """For each event, how far the bounds are expected to move once it is decided."""
    reached: Floats
    ends: Floats
    """For each node, the means over the grid of its lower bound negated, and of its upper one."""
    starting: Floats
    """The gains of the events whose first open edge is at each atom."""
    stopping: Floats


def allocate(atoms: Atoms, forest: Forest) -> Gains:
    edges, events, nodes = len(atoms.chances) + 1, len(atoms.columns) + 1, len(forest.events)
    shapes = [(edges,), (events,), (events,), (nodes, 2), (nodes, 2), (edges,), (edges,)]
    return Gains(*map(np.zeros, shapes))


def find_gains(
    atoms: Atoms, known: Answers, cuts: Places, forest: Forest, count: int, work: Gains
) -> None:
    below, odds, gains, reached, ends = work.below, work.odds, work.gains, work.reached, work.ends
    links, roots, edges = forest.links, forest.first_roots[-1], atoms.edges
    for event in range(len(odds)):
        odds[event] = gains[event] = 0.0
        if known.answers[event] == OPEN:
            for edge in range(atoms.first_edges[event], atoms.first_edges[event + 1], 2):
                odds[event] += below[edges[edge + 1]] - below[edges[edge]]
    for node in range(count - 1, -1, -1):
        event, yes, no = forest.events[node], links[roots + 2 * node], links[roots + 2 * node + 1]
        for end in range(2):
            ends[node, end] = forest.values[node, end] * (2.0 * end - 1)  # A leaf keeps this.
            one, other = ends[yes, end], ends[no, end]
            mean = other + odds[event] * (one - other)
            ends[node, end] = mean if cuts[event] else max(one, other)
    _weigh_ends(forest, work)
    for node in range(count):
        event, yes, no = forest.events[node], links[roots + 2 * node], links[roots + 2 * node + 1]
        share, gain = odds[event], 0.0
        for end in range(2):
            here, one, other = reached[node, end], ends[yes, end], ends[no, end]
            gain += here * (ends[node, end] - other - share * (one - other))
            reached[yes, end], reached[no, end] = here * share, here - here * share
        gains[event] += max(gain, 0.0) + 1e-9


def _weigh_ends(forest: Forest, work: Gains) -> None:
    """The bound that lies nearer to the threshold is the likelier to cross it."""
    for score in range(len(forest.bounds)):
        first, last = forest.first_roots[score], forest.first_roots[score + 1]
        under, over = forest.bounds[score] * 1.0, forest.bounds[score] * -1.0
        for tree in range(first, last):
            under += work.ends[forest.links[tree], 0]
            over += work.ends[forest.links[tree], 1]
        upper = 0.5 + 2 * (under - over) / (abs(under + over) + 1)
        upper = min(max(upper, _LEAST_WEIGHT_OF_AN_END), 1 - _LEAST_WEIGHT_OF_AN_END)
        for tree in range(first, last):
            work.reached[forest.links[tree], 0] = 1 - upper
            work.reached[forest.links[tree], 1] = upper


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
    spread = math.sqrt(math.sqrt(max(odds * (1 - odds), 0.0)))
    return gain / (spread * math.sqrt(spread) + 0.02)
