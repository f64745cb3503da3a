"""Prunes the trees to a box: a test that all of the box's atoms answer alike is skipped.

The walks go breadth first and do not branch on the data, which no processor could predict.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.schema import Flags, Integers
from evenhand.solvers.ensembles.grids.layout import Atoms, Forest, Places, unsigned

ALWAYS, NEVER, OPEN, AT_LEAF = range(4)


class Answers(NamedTuple):
    below: Integers
    """Differences count the box's atoms in a run of one column. Each column shifts it by one."""
    answers: NDArray[np.uint8]
    queue: Places
    """Nodes to visit, each with the link that is to lead to what is left of it."""


def allocate(atoms: Atoms, forest: Forest) -> Answers:
    return Answers(
        np.zeros(len(atoms.chances) + len(atoms.starts), dtype=np.int64),
        np.full(len(atoms.columns) + 1, AT_LEAF, dtype=np.uint8),
        np.zeros((len(forest.events) + 2, 2), dtype=np.uint32),
    )


def allocate_copy(forest: Forest) -> Forest:
    nodes = len(forest.events) + 1
    return forest._replace(
        events=np.zeros(nodes, dtype=np.uint32),
        links=np.zeros(len(forest.links) + 2, dtype=np.uint32),
        values=np.zeros((nodes, 2), dtype=np.int64),
    )


def answer(atoms: Atoms, work: Answers, alive: Flags, column: int) -> int:
    """Answer a column's events, and count the atoms on its side of the box."""
    below, first_edges, edges, whole = work.below[column:], atoms.first_edges, atoms.edges, 0
    for atom in range(atoms.starts[column], atoms.starts[column + 1]):
        whole += alive[atom]
        below[atom + 1] = whole
    for event in range(atoms.first_events[column], atoms.first_events[column + 1]):
        inside = 0
        for edge in range(first_edges[event], first_edges[event + 1], 2):
            inside += below[edges[edge + 1]] - below[edges[edge]]
        work.answers[event] = (inside < whole) * (1 + (inside > 0))
    return whole


def prune(source: Forest, target: Forest, work: Answers) -> int:
    """Copy what is left of `source` into `target`, and count the nodes."""
    answers, queue, old, new = work.answers, work.queue, source.links, target.links
    values, roots = target.values, unsigned(source.first_roots[-1])
    one, two = unsigned(1), unsigned(2)
    for tree in range(roots):
        queue[tree, 0], queue[tree, 1] = old[tree], tree
    head, tail, count = unsigned(0), roots, unsigned(0)
    while head < tail:
        node, link = queue[head, 0], unsigned(queue[head, 1])
        event = source.events[node]
        found, own = answers[event], roots + two * count
        # A node that is skipped writes all this too, and the next one that is kept writes over it.
        target.events[count], new[link], new[own], new[own + one] = event, count, count, count
        values[count, 0], values[count, 1] = source.values[node, 0], source.values[node, 1]
        queue[tail, 0] = old[roots + two * node + unsigned(found == NEVER)]
        queue[tail, 1] = own if found == OPEN else link
        tail += unsigned(found != AT_LEAF)
        queue[tail, 0], queue[tail, 1] = old[roots + two * node + one], own + one
        tail += unsigned(found == OPEN)
        count += unsigned(found >= OPEN)
        head += one
    for back in range(count):
        node = count - one - back
        yes, no = new[roots + two * node], new[roots + two * node + one]
        values[node, 0] = min(values[yes, 0], values[no, 0])
        values[node, 1] = max(values[yes, 1], values[no, 1])
    return int(count)
