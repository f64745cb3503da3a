"""One split: a box drops what cannot occur in it and is cut in two, and each part is judged."""

from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Flags, Floats
from evenhand.solvers.frontier import UNDECIDED
from evenhand.solvers.grids import cells, choosing, inference, pruning
from evenhand.solvers.grids.layout import Atoms, Forest
from evenhand.solvers.grids.program import Program

_TINY = 1e-200


class Room(NamedTuple):
    whole: Forest
    """What is left of the trees in the box that is split."""
    part: Forest
    known: pruning.Answers
    factors: inference.Factors
    grid: cells.Grid
    gains: choosing.Gains


def room_for(atoms: Atoms, forest: Forest, program: Program) -> Room:
    return Room(
        pruning.room_for_copy(forest),
        pruning.room_for_copy(forest),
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
    inside: Floats,
    settled: Floats,
) -> None:
    """Each even row holds a box, and gets its first part. The next row gets the other."""
    for pair in range(0, len(boxes), 2):
        _rule_out(atoms, program, room, boxes[pair])
        for column in range(len(atoms.starts) - 1):
            _answer(atoms, room, boxes[pair], column)
        count = pruning.prune(forest, room.whole, room.known)
        if cells.may_overflow(room.grid):  # An axis that is given up can be split.
            cells.lay_grid(atoms, boxes[pair], room.whole, count, room.grid)
        choosing.find_gains(atoms, room.known, room.grid.tiles.cuts, room.whole, count, room.gains)
        column, start, stop = choosing.choose(atoms, room.known, room.grid.tiles.cuts, room.gains)
        _cut(atoms, boxes[pair], boxes[pair + 1], column, start, stop)
        for part in range(pair, pair + (2 if column >= 0 else 1)):
            if not _answer(atoms, room, boxes[part], max(column, 0)):
                continue
            inference.observe(atoms, program, room.factors, boxes[part], max(column, 0))
            inference.eliminate(program, room.factors, max(column, 0))
            count = pruning.prune(room.whole, room.part, room.known)
            cells.lay_grid(atoms, boxes[part], room.part, count, room.grid)
            cells.judge_cells(room.part, room.grid)
            joint = room.factors.values[program.joint :]
            cells.weigh_cells(
                room.grid, joint, program.width, boxes[part], inside[part], settled[part]
            )
        if column < 0:  # Every test is decided, so the rest lies within rounding of the bound.
            inside[pair, UNDECIDED] = 0.0


def _answer(atoms: Atoms, room: Room, alive: Flags, column: int) -> bool:
    """Whether the box's side has any atom."""
    is_any = pruning.answer(atoms, room.known, alive, column) > 0
    if is_any and column < 2:
        cells.find_cuts(atoms, room.grid, alive, room.known.answers, column)
    return is_any


def _rule_out(atoms: Atoms, program: Program, room: Room, alive: Flags) -> None:
    """Drop the atoms that cannot occur in the box, and note how its mass is spread."""
    below, slopes = room.gains.below, room.factors.values[program.slopes :]
    for column in range(len(atoms.starts) - 1):
        inference.observe(atoms, program, room.factors, alive, column)
    inference.eliminate(program, room.factors, inference.EVERY_COLUMN)
    mass = inference.find_slopes(program, room.factors)
    for column in range(len(atoms.starts) - 1 if mass > _TINY else 0):
        for atom in range(atoms.starts[column], atoms.starts[column + 1]):
            slope = slopes[program.first_slots[column] + atoms.contexts[atom]] * alive[atom]
            alive[atom] = slope > 0
            below[atom + 1] = below[atom] + atoms.chances[atom] * slope / mass
        inference.observe(atoms, program, room.factors, alive, column)


def _cut(atoms: Atoms, first: Flags, second: Flags, column: int, start: int, stop: int) -> None:
    """Share the first box between the two, by a run of atoms, or by the event `start`."""
    for atom in range(len(first)):
        second[atom] = first[atom]
    if column >= 0:
        edge = 0 if stop else np.int64(atoms.first_edges[start])
        for atom in range(atoms.starts[column], atoms.starts[column + 1]):
            while not stop and edge < atoms.first_edges[start + 1] and atoms.edges[edge] <= atom:
                edge += 1
            is_inside = start <= atom < stop if stop else edge % 2 == 1
            first[atom] &= is_inside
            second[atom] &= not is_inside
