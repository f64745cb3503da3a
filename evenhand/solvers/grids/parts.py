"""One split: each part of a box gets its masses, shrinks, and chooses its own split."""

from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.solvers.frontier import UNDECIDED
from evenhand.solvers.grids import cells, choosing, inference, pruning
from evenhand.solvers.grids.layout import Atoms, Forest, Program


class Room(NamedTuple):
    shared: Forest
    """What is left of the trees in the box that is split."""
    own: Forest
    shrunk: Forest
    answers: pruning.Answers
    masses: inference.Pass
    grid: cells.Grid
    gains: choosing.Gains


def room_for(atoms: Atoms, forest: Forest, program: Program) -> Room:
    shared, own, shrunk = (
        forest._replace(nodes=np.empty_like(forest.nodes), roots=forest.roots.copy())
        for _ in range(3)
    )
    return Room(
        shared,
        own,
        shrunk,
        pruning.room_for(atoms, forest),
        inference.room_for(program),
        cells.room_for(atoms, forest),
        choosing.room_for(atoms, forest),
    )


def split_all(
    atoms: Atoms,
    forest: Forest,
    program: Program,
    room: Room,
    boxes: Flags,
    splits: Integers,
    inside: Floats,
    settled: Floats,
) -> None:
    """Each box comes twice, and becomes its two parts, with their own splits and masses."""
    last = program.offsets[-1, 0]
    joint, slopes = room.masses.values[last:], room.masses.slopes[last:]
    for part in range(len(boxes)):
        alive = boxes[part]
        if part % 2 == 0:
            pruning.prune(atoms, alive, forest, room.shared, room.answers)
        if not _cut(atoms, alive, splits[part, 0], splits[part, 1], part % 2):
            continue
        if not inference.eliminate(atoms, program, room.masses, alive):
            continue
        pruning.prune(atoms, alive, room.shared, room.own, room.answers)
        cells.lay_grid(atoms, program, alive, room.own, room.grid)
        cells.judge_cells(room.own, room.grid)
        cells.weigh_cells(room.grid, joint, slopes, alive, inside[part], settled[part])
        if inside[part, UNDECIDED] > 0:
            inference.spread(program, room.masses)
            before = room.answers.below[-1]
            _rule_out(atoms, room, alive)
            count = pruning.prune(atoms, alive, room.own, room.shrunk, room.answers)
            start, stop = choosing.choose(
                atoms, room.answers.below, room.shrunk, count, room.grid, room.gains
            )
            if start < 0 and room.answers.below[-1] < before:  # Shrinking may have settled it.
                start, stop = atoms.starts[0], atoms.starts[1]
            splits[part, 0], splits[part, 1] = start, stop


def _cut(atoms: Atoms, alive: Flags, start: int, stop: int, outside: int) -> bool:
    """Keep one side of a split, which is a run of atoms or an event. False if nothing is left."""
    column = 0 if stop else atoms.columns[start]
    while stop and atoms.starts[column + 1] <= start:
        column += 1
    edge = 0 if stop else atoms.first_edges[start]
    is_any = False
    for atom in range(atoms.starts[column], atoms.starts[column + 1]):
        while not stop and edge < atoms.first_edges[start + 1] and atoms.edges[edge] <= atom:
            edge += 1
        is_inside = start <= atom < stop if stop else edge % 2 == 1
        alive[atom] &= is_inside != (outside == 1)
        is_any |= alive[atom]
    return is_any


def _rule_out(atoms: Atoms, room: Room, alive: Flags) -> None:
    """Drop the atoms that cannot occur in the box, and note how the undecided mass is spread."""
    below, slopes = room.gains.below, room.masses.slopes
    for axis in range(2):
        for atom in range(atoms.starts[axis], atoms.starts[axis + 1]):
            slopes[atoms.slots[atom]] = 1.0
    for column in range(len(atoms.starts) - 1):
        first, last, total = atoms.starts[column], atoms.starts[column + 1], 0.0
        for atom in range(first, last):
            alive[atom] &= slopes[atoms.slots[atom]] > 0
            total += alive[atom] * atoms.chances[atom] * slopes[atoms.slots[atom]]
        for atom in range(first, last):
            mass = alive[atom] * atoms.chances[atom] * slopes[atoms.slots[atom]]
            below[atom + 1] = below[atom] + (mass / total if total else 0.0)
