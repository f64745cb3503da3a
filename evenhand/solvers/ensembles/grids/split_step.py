"""One compiled split: a box drops the atoms that cannot occur, is cut in two, and is bounded."""

from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Flags, Floats
from evenhand.solvers.ensembles.frontier import UNDECIDED
from evenhand.solvers.ensembles.grids import branching, cells, inference, pruning
from evenhand.solvers.ensembles.grids.layout import Atoms, Forest
from evenhand.solvers.ensembles.grids.program import FactorProgram

_TINY = 1e-200


class Workspace(NamedTuple):
    whole: Forest
    """What is left of the trees in the box that is split."""
    part: Forest
    known: pruning.Answers
    factors: inference.Factors
    grid: cells.CellGrid
    gains: branching.Gains


def allocate(atoms: Atoms, forest: Forest, program: FactorProgram) -> Workspace:
    return Workspace(
        pruning.allocate_copy(forest),
        pruning.allocate_copy(forest),
        pruning.allocate(atoms, forest),
        inference.allocate(program),
        cells.allocate(atoms, forest),
        branching.allocate(atoms, forest),
    )


def split_all(
    atoms: Atoms,
    forest: Forest,
    program: FactorProgram,
    work: Workspace,
    boxes: Flags,
    inside: Floats,
    settled: Floats,
) -> None:
    """Split each even row of `boxes` (2 * boxes, atoms) in place, into itself and the next.

    `inside` and `settled` (2 * boxes, 3) get the mass of each verdict, in and cut off each half.
    """
    for pair in range(0, len(boxes), 2):
        _rule_out(atoms, program, work, boxes[pair])
        for column in range(len(atoms.starts) - 1):
            _answer(atoms, work, boxes[pair], column)
        count = pruning.prune(forest, work.whole, work.known)
        if cells.may_overflow(work.grid):  # An axis that is given up can be split.
            cells.lay_grid(atoms, boxes[pair], work.whole, count, work.grid)
        branching.find_gains(atoms, work.known, work.grid.tiles.cuts, work.whole, count, work.gains)
        column, start, stop = branching.choose(atoms, work.known, work.grid.tiles.cuts, work.gains)
        _cut(atoms, boxes[pair], boxes[pair + 1], column, start, stop)
        for part in range(pair, pair + (2 if column >= 0 else 1)):
            if not _answer(atoms, work, boxes[part], max(column, 0)):
                continue
            inference.observe(atoms, program, work.factors, boxes[part], max(column, 0))
            inference.eliminate(program, work.factors, max(column, 0))
            count = pruning.prune(work.whole, work.part, work.known)
            cells.lay_grid(atoms, boxes[part], work.part, count, work.grid)
            cells.classify_cells(work.part, work.grid)
            joint = work.factors.values[program.joint :]
            cells.weigh_cells(
                work.grid, joint, program.width, boxes[part], inside[part], settled[part]
            )
        if column < 0:  # Every test is decided, so the rest lies within rounding of the bound.
            inside[pair, UNDECIDED] = 0.0


def _answer(atoms: Atoms, work: Workspace, alive: Flags, column: int) -> bool:
    """Whether the box's side has any atom."""
    is_any = pruning.answer(atoms, work.known, alive, column) > 0
    if is_any and column < 2:
        cells.find_cuts(atoms, work.grid, alive, work.known.answers, column)
    return is_any


def _rule_out(atoms: Atoms, program: FactorProgram, work: Workspace, alive: Flags) -> None:
    """Drop the atoms that cannot occur in the box, and note how its mass is spread."""
    below, slopes = work.gains.below, work.factors.values[program.slopes :]
    for column in range(len(atoms.starts) - 1):
        inference.observe(atoms, program, work.factors, alive, column)
    inference.eliminate(program, work.factors, inference.EVERY_COLUMN)
    mass = inference.find_slopes(program, work.factors)
    for column in range(len(atoms.starts) - 1 if mass > _TINY else 0):
        for atom in range(atoms.starts[column], atoms.starts[column + 1]):
            slope = slopes[program.first_slots[column] + atoms.contexts[atom]] * alive[atom]
            alive[atom] = slope > 0
            below[atom + 1] = below[atom] + atoms.chances[atom] * slope / mass
        inference.observe(atoms, program, work.factors, alive, column)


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
