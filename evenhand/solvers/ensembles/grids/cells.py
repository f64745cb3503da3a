"""Claim: a verdict for each cell of a box's grid, right throughout the cell.

The corners of every tree's `tiles` go into a difference array, whose running sums bound the score
in all cells at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.solvers.ensembles.frontier import ACCEPTED, REJECTED, UNDECIDED
from evenhand.solvers.ensembles.grids import tiles
from evenhand.solvers.ensembles.grids.layout import Atoms, Forest, Places, unsigned
from evenhand.solvers.ensembles.grids.pruning import OPEN
from evenhand.solvers.ensembles.grids.tiles import (
    BOTTOM,
    COUNT,
    FIRST,
    LEFT,
    NEXT,
    RIGHT,
    TOP,
    Tiles,
)

_MOST_CELLS = 2**17


class CellGrid(NamedTuple):
    """A line is a run of an axis's atoms that nothing tells apart.

    An atom's place is its number, plus one on the second axis, so that each axis has an end.
    """

    ends: Integers
    """For each axis, the place of the box's first atom, and the one after its last."""
    tiles: Tiles
    lines: Places
    """The line at each place."""
    first_places: Integers
    """By axis and line."""
    weights: Floats
    contexts: Places
    counts: Integers
    listed: Places
    """The tiles of the roots, sum by sum."""
    first_listed: Integers
    corners: Integers
    running: Integers
    verdicts: NDArray[np.uint8]
    masses: Floats
    """By context of the first axis and line of the second."""
    is_open: NDArray[np.uint8]


def allocate(atoms: Atoms, forest: Forest) -> CellGrid:
    longest = int(np.diff(atoms.starts[:3]).max()) + 2
    rows, columns = np.split(atoms.contexts.astype(np.int64), atoms.starts)[1:3]
    # Even with no threshold on them, the axes have a line for each change of context.
    fewest = (np.count_nonzero(np.diff(rows)) + 2) * (np.count_nonzero(np.diff(columns)) + 2)
    cells, own_tiles = max(_MOST_CELLS, int(fewest)), tiles.allocate(atoms, forest)
    return CellGrid(
        np.zeros((2, 2), dtype=np.int64),
        own_tiles,
        np.zeros(atoms.starts[2] + 2, dtype=np.uint32),
        np.zeros((2, longest), dtype=np.int64),
        np.zeros((2, longest)),
        np.zeros((2, longest), dtype=np.uint32),
        np.zeros(2, dtype=np.int64),
        np.zeros(len(own_tiles.sides), dtype=np.uint32),
        np.zeros(len(forest.first_roots), dtype=np.int64),
        np.zeros((cells, 2), dtype=np.int64),
        np.zeros((longest, 2), dtype=np.int64),
        np.zeros(cells, dtype=np.uint8),
        np.zeros((rows.max() + 1, longest)),
        np.zeros(longest, dtype=np.uint8),
    )


def find_cuts(
    atoms: Atoms, grid: CellGrid, alive: Flags, answers: NDArray[np.uint8], axis: int
) -> None:
    """Note an axis's ends, and the open events that have just one edge between them."""
    first, last = atoms.starts[axis], atoms.starts[axis + 1]
    while not alive[first]:
        first += 1
    while not alive[last - 1]:
        last -= 1
    grid.ends[axis, 0], grid.ends[axis, 1] = first + axis, last + axis
    for event in range(atoms.first_events[axis], atoms.first_events[axis + 1]):
        grid.tiles.cuts[event], inner, found = 0, 0, np.int64(0)
        if answers[event] == OPEN:
            for edge in range(atoms.first_edges[event], atoms.first_edges[event + 1]):
                if first < atoms.edges[edge] < last:
                    inner, found = inner + 1, np.int64(edge)
        if inner == 1:
            # An event starts at its even edges.
            tiles.set_cut(grid.tiles, event, axis, atoms.edges[found] + axis, found % 2 == 0)


def may_overflow(grid: CellGrid) -> bool:
    height, width = grid.ends[0, 1] - grid.ends[0, 0], grid.ends[1, 1] - grid.ends[1, 0]
    return bool((height + 1) * (width + 1) > len(grid.verdicts))


def lay_grid(atoms: Atoms, alive: Flags, forest: Forest, count: int, grid: CellGrid) -> None:
    """Find the tiles and the lines. An axis is given up if there would be too many cells."""
    ends, lines, contexts = grid.ends, grid.lines, atoms.contexts
    for given_up in range(2, -1, -1):
        if given_up < 2:
            for event in range(atoms.first_events[given_up], atoms.first_events[given_up + 1]):
                grid.tiles.cuts[event] = 0
        for place in range(len(lines)):
            lines[place] = 0
        tiles.tile(forest, count, ends, grid.tiles)
        _list_tiles(forest, grid)
        for axis in range(2):
            line, weight = -1, 0.0
            for place in range(ends[axis, 0], ends[axis, 1]):
                atom = place - axis
                is_new = (lines[place] != 0) | (line < 0) | (contexts[atom] != contexts[atom - 1])
                line += is_new
                weight = (0.0 if is_new else weight) + atoms.chances[atom] * alive[atom]
                lines[place], grid.first_places[axis, line + 1] = line, place + 1
                grid.weights[axis, line], grid.contexts[axis, line] = weight, contexts[atom]
            grid.first_places[axis, 0] = ends[axis, 0]
            lines[ends[axis, 1]] = grid.counts[axis] = line + 1
        if (grid.counts[0] + 1) * (grid.counts[1] + 1) <= len(grid.verdicts):
            return


def _list_tiles(forest: Forest, grid: CellGrid) -> None:
    """Also mark the places at which a line starts."""
    sides, lists, lines, count = grid.tiles.sides, grid.tiles.lists, grid.lines, unsigned(0)
    for score in range(len(forest.bounds)):
        for tree in range(forest.first_roots[score], forest.first_roots[score + 1]):
            at = lists[forest.links[tree], FIRST]
            for _ in range(lists[forest.links[tree], COUNT]):
                top, left = sides[at, TOP], sides[at, LEFT]
                lines[top] = lines[left] = 1
                grid.listed[count] = at
                count += unsigned((top < sides[at, BOTTOM]) & (left < sides[at, RIGHT]))
                at = sides[at, NEXT]
        grid.first_listed[score + 1] = count


def classify_cells(forest: Forest, grid: CellGrid) -> None:
    height, width = unsigned(grid.counts[0]), unsigned(grid.counts[1])
    lines, sides, stride = grid.lines, grid.tiles.sides, width + unsigned(1)
    corners, running, verdicts = grid.corners, grid.running, grid.verdicts
    for cell in range(height * width):
        verdicts[cell] = ACCEPTED
    for score in range(len(forest.bounds)):
        for cell in range(height * stride + stride):
            corners[cell, 0] = corners[cell, 1] = 0
        for position in range(grid.first_listed[score], grid.first_listed[score + 1]):
            at = grid.listed[position]
            top, bottom = lines[sides[at, TOP]] * stride, lines[sides[at, BOTTOM]] * stride
            left, right = lines[sides[at, LEFT]], lines[sides[at, RIGHT]]
            for end in range(2):
                value = grid.tiles.values[at, end]
                corners[top + left, end] += value
                corners[top + right, end] -= value
                corners[bottom + left, end] -= value
                corners[bottom + right, end] += value
        for column in range(width):
            running[column, 0] = running[column, 1] = -forest.bounds[score]
        for row in range(height):
            least = greatest = 0
            for column in range(width):
                least += corners[row * stride + column, 0]
                greatest += corners[row * stride + column, 1]
                low, high = running[column, 0] + least, running[column, 1] + greatest
                running[column, 0], running[column, 1] = low, high
                # The verdicts are numbered from REJECTED up, so the lowest is that of all sums.
                cell = row * width + column
                verdicts[cell] = min(verdicts[cell], np.uint8(int(low >= 0) + (high >= 0)))


def weigh_cells(
    grid: CellGrid, joint: Floats, stride: int, alive: Flags, inside: Floats, settled: Floats
) -> None:
    """Shrink the box to the rectangle around its undecided cells, and add up masses by verdict."""
    height, width = unsigned(grid.counts[0]), unsigned(grid.counts[1])
    verdicts, weights, contexts, masses = grid.verdicts, grid.weights, grid.contexts, grid.masses
    is_open, zero = grid.is_open, unsigned(0)
    top, bottom, left, right = height, zero, width, zero
    for column in range(width):
        is_open[column] = 0
    for row in range(height):
        context = contexts[0, row]
        if row == 0 or context != contexts[0, row - unsigned(1)]:
            for column in range(width):
                masses[context, column] = (
                    joint[context * stride + contexts[1, column]] * weights[1, column]
                )
        found = np.uint8(0)
        for column in range(width if weights[0, row] > 0 else zero):
            is_left = (verdicts[row * width + column] == UNDECIDED) & (masses[context, column] > 0)
            is_open[column] |= is_left
            found |= np.uint8(is_left)
        if found:
            top, bottom = min(top, row), row + unsigned(1)
    for column in range(width):
        if is_open[column]:
            left, right = min(left, column), column + unsigned(1)
    for row in range(height):
        start, stop = (left, right) if top <= row < bottom else (zero, zero)
        _add_up(grid, row, zero, start, settled)
        _add_up(grid, row, start, stop, inside)
        _add_up(grid, row, stop, width, settled)
    for axis in range(2 if top < bottom else 0):
        first = grid.first_places[axis, left if axis else top]
        last = grid.first_places[axis, right if axis else bottom]
        for place in range(grid.ends[axis, 0], grid.ends[axis, 1]):
            alive[place - axis] &= first <= place < last


def _add_up(grid: CellGrid, row: int, start: int, stop: int, sums: Floats) -> None:
    rejected = undecided = accepted = 0.0
    context, first = grid.contexts[0, row], row * unsigned(grid.counts[1])
    for column in range(start, stop):
        verdict, mass = grid.verdicts[first + column], grid.masses[context, column]
        rejected += mass * (verdict == REJECTED)
        undecided += mass * (verdict == UNDECIDED)
        accepted += mass * (verdict == ACCEPTED)
    sums[REJECTED] += rejected * grid.weights[0, row]
    sums[UNDECIDED] += undecided * grid.weights[0, row]
    sums[ACCEPTED] += accepted * grid.weights[0, row]
