"""The trees as a box leaves them: a test that all of its atoms answer alike is skipped."""

from typing import NamedTuple

import numpy as np

from evenhand.ir.events import LEAF
from evenhand.ir.schema import Flags, Integers
from evenhand.solvers.grids.layout import Atoms, Forest

EVENT, YES, NO, LEAST, GREATEST = range(5)
_NEVER, _ALWAYS, _OPEN = range(3)


class Answers(NamedTuple):
    below: Integers
    """The number of the box's atoms before each atom."""
    known: Integers
    """For each event, `stamp[0]` plus its answer, if that was worked out for this box."""
    stamp: Integers
    pending: Integers


def room_for(atoms: Atoms, forest: Forest) -> Answers:
    sizes = (len(atoms.chances) + 1, len(atoms.columns), 1, len(forest.nodes) + 2)
    return Answers(*(np.zeros(size, dtype=np.int64) for size in sizes))


def prune(atoms: Atoms, alive: Flags, source: Forest, target: Forest, room: Answers) -> int:
    """Copy what is left of `source` into `target`, parents first, and count the nodes."""
    below, known, pending = room.below, room.known, room.pending
    starts, columns, first_edges, edges = (
        atoms.starts,
        atoms.columns,
        atoms.first_edges,
        atoms.edges,
    )
    for atom in range(len(alive)):
        below[atom + 1] = below[atom] + alive[atom]
    room.stamp[0] += 3
    stamp, old, new, count = room.stamp[0], source.nodes, target.nodes, 0
    for tree in range(len(source.roots)):
        target.roots[tree], node, depth = count, source.roots[tree], 0
        while True:
            event = old[node, EVENT]
            if event == LEAF:
                new[count, EVENT] = LEAF
                new[count, LEAST], new[count, GREATEST] = old[node, LEAST], old[node, GREATEST]
                count += 1
                if depth == 0:
                    break
                depth -= 1
                node, new[pending[depth], NO] = new[pending[depth], NO], count
                continue
            if known[event] < stamp:
                inside, column = 0, columns[event]
                for edge in range(first_edges[event], first_edges[event + 1], 2):
                    inside += below[edges[edge + 1]] - below[edges[edge]]
                whole = below[starts[column + 1]] - below[starts[column]]
                known[event] = stamp + (inside > 0) + (0 < inside < whole)
            answer = known[event] - stamp
            if answer == _OPEN:
                new[count, EVENT], new[count, YES], new[count, NO] = event, count + 1, old[node, NO]
                pending[depth] = count
                depth += 1
                count += 1
            node = old[node, NO if answer == _NEVER else YES]
    for node in range(count - 1, -1, -1):
        if new[node, EVENT] != LEAF:
            no = new[node, NO]
            new[node, LEAST] = min(new[node + 1, LEAST], new[no, LEAST])
            new[node, GREATEST] = max(new[node + 1, GREATEST], new[no, GREATEST])
    return count
