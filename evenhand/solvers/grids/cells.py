"""Claim: a verdict for each cell of a box's grid, right throughout the cell.

Each tree is followed through its thresholds on the two axes, down to a leaf or any other test. That
parts the grid into rectangles, each with the least and the greatest leaf under its node. Their
corners go into a difference array, whose running sums bound the score in all cells at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.events import LEAF
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.solvers.frontier import ACCEPTED, REJECTED, UNDECIDED
from evenhand.solvers.grids.layout import Atoms, Forest, Program
from evenhand.solvers.grids.pruning import EVENT, LEAST, NO

_MOST_CELLS = 2**17


class Grid(NamedTuple):
    """Room for one box's grid. A line is a run of an axis's atoms that nothing tells apart."""

    ends: Integers
    """For each axis, the box's first atom, and the one after its last."""
    is_used: Flags
    lines: Integers
    """The line that starts at each atom of the axes, shifted by the axis's number."""
    first_atoms: Integers
    """By axis and line."""
    counts: Integers
    weights: Floats
    contexts: Integers
    rectangles: Integers
    first_rectangles: Integers
    pending: Integers
    corners: Integers
    running: Integers
    verdicts: NDArray[np.int8]


def room_for(atoms: Atoms, forest: Forest) -> Grid:
    longest = int(np.diff(atoms.starts[:3]).max()) + 2
    # Even with no threshold on them, the axes have a line for each change of context.
    changes = [
        np.count_nonzero(np.diff(own)) + 2 for own in np.split(atoms.slots, atoms.starts)[1:3]
    ]
    cells = max(_MOST_CELLS, changes[0] * changes[1])

    def whole(*shape: int) -> Integers:
        return np.zeros(shape, dtype=np.int64)

    return Grid(
        whole(2, 2),
        np.zeros(2, dtype=bool),
        whole(int(atoms.starts[2]) + 2),
        whole(2, longest),
        whole(2),
        np.zeros((2, longest)),
        whole(2, longest),
        whole(len(forest.nodes), 5),
        whole(len(forest.first_roots)),
        whole(len(forest.nodes) + 1, 5),
        whole(cells, 2),
        whole(longest, 2),
        np.zeros(cells, dtype=np.int8),
    )


def threshold_of(atoms: Atoms, grid: Grid, event: int) -> int:
    """The atom at which the event starts, or negated, stops. 0 if it is no threshold on an axis."""
    axis, found = atoms.columns[event], 0
    if axis > 1 or not grid.is_used[axis]:
        return 0
    for edge in range(atoms.first_edges[event], atoms.first_edges[event + 1]):
        if grid.ends[axis, 0] < atoms.edges[edge] < grid.ends[axis, 1]:
            if found:
                return 0
            found = -atoms.edges[edge] if edge % 2 else atoms.edges[edge]
    return found


def lay_grid(atoms: Atoms, program: Program, alive: Flags, forest: Forest, grid: Grid) -> None:
    """Find the rectangles and the lines. An axis is given up if there would be too many cells."""
    ends, lines, rectangles, pending = grid.ends, grid.lines, grid.rectangles, grid.pending
    nodes, slots = forest.nodes, atoms.slots
    for axis in range(2):
        first, last = atoms.starts[axis], atoms.starts[axis + 1]
        while not alive[first]:
            first += 1
        while not alive[last - 1]:
            last -= 1
        ends[axis, 0], ends[axis, 1] = first, last
    for given_up in range(3):
        for axis in range(2):
            grid.is_used[axis] = axis + given_up < 2
            for atom in range(ends[axis, 0], ends[axis, 1]):
                lines[atom + axis] = atom == ends[axis, 0] or slots[atom] != slots[atom - 1]
        count = 0
        for score in range(len(forest.bounds)):
            for tree in range(forest.first_roots[score], forest.first_roots[score + 1]):
                node, depth = forest.roots[tree], 0
                top, bottom, left, right = ends[0, 0], ends[0, 1], ends[1, 0], ends[1, 1]
                while True:
                    event = nodes[node, EVENT]
                    cut = 0 if event == LEAF else threshold_of(atoms, grid, event)
                    if cut:
                        before, after = nodes[node, NO], node + 1
                        if cut < 0:
                            before, after, cut = after, before, -cut
                        axis = atoms.columns[event]
                        lines[cut + axis] = 1
                        pending[depth, 0], pending[depth, 1] = top, bottom
                        pending[depth, 2], pending[depth, 3] = left, right
                        pending[depth, 4], node = after, before
                        if axis:
                            cut = min(max(cut, left), right)
                            pending[depth, 2], right = cut, cut
                        else:
                            cut = min(max(cut, top), bottom)
                            pending[depth, 0], bottom = cut, cut
                        depth += 1
                        continue
                    rectangles[count, 0], rectangles[count, 1] = top, bottom
                    rectangles[count, 2], rectangles[count, 3] = left, right
                    rectangles[count, 4] = node
                    count += 1
                    if depth == 0:
                        break
                    depth -= 1
                    top, bottom = pending[depth, 0], pending[depth, 1]
                    left, right, node = pending[depth, 2], pending[depth, 3], pending[depth, 4]
            grid.first_rectangles[score + 1] = count
        for axis in range(2):
            line = -1
            for atom in range(ends[axis, 0], ends[axis, 1]):
                if lines[atom + axis]:
                    line += 1
                    grid.first_atoms[axis, line], grid.weights[axis, line] = atom, 0.0
                    grid.contexts[axis, line] = program.joint[atom]
                lines[atom + axis] = line
                grid.weights[axis, line] += atoms.chances[atom] * alive[atom]
            lines[ends[axis, 1] + axis] = grid.counts[axis] = line + 1
            grid.first_atoms[axis, line + 1] = ends[axis, 1]
        if (grid.counts[0] + 1) * (grid.counts[1] + 1) <= len(grid.verdicts):
            return


def judge_cells(forest: Forest, grid: Grid) -> None:
    height, width = grid.counts[0], grid.counts[1]
    lines, rectangles, nodes = grid.lines, grid.rectangles, forest.nodes
    corners, running, verdicts = grid.corners, grid.running, grid.verdicts
    for cell in range(height * width):
        verdicts[cell] = ACCEPTED
    for score in range(len(forest.bounds)):
        for cell in range((height + 1) * (width + 1)):
            corners[cell, 0] = corners[cell, 1] = 0
        for at in range(grid.first_rectangles[score], grid.first_rectangles[score + 1]):
            top, bottom = (
                lines[rectangles[at, 0]] * (width + 1),
                lines[rectangles[at, 1]] * (width + 1),
            )
            left, right = lines[rectangles[at, 2] + 1], lines[rectangles[at, 3] + 1]
            for end in range(2):
                value = nodes[rectangles[at, 4], LEAST + end]
                corners[top + left, end] += value
                corners[top + right, end] -= value
                corners[bottom + left, end] -= value
                corners[bottom + right, end] += value
        for column in range(width):
            running[column, 0] = running[column, 1] = 0
        for row in range(height):
            least = greatest = -forest.bounds[score]
            for column in range(width):
                running[column, 0] += corners[row * (width + 1) + column, 0]
                running[column, 1] += corners[row * (width + 1) + column, 1]
                least += running[column, 0]
                greatest += running[column, 1]
                cell = row * width + column
                if greatest < 0:
                    verdicts[cell] = REJECTED
                elif least < 0 and verdicts[cell] == ACCEPTED:
                    verdicts[cell] = UNDECIDED


def weigh_cells(
    grid: Grid, joint: Floats, slopes: Floats, alive: Flags, inside: Floats, settled: Floats
) -> None:
    """Shrink the box to the rectangle around its undecided cells, and add up masses by verdict.

    `slopes` gets the weight of each pair of contexts that is left, stressing the undecided part.
    """
    height, width = grid.counts[0], grid.counts[1]
    verdicts, weights, contexts = grid.verdicts, grid.weights, grid.contexts
    top, bottom, left, right = height, 0, width, 0
    for row in range(height):
        for column in range(width):
            if (
                verdicts[row * width + column] == UNDECIDED
                and joint[contexts[0, row] + contexts[1, column]]
                * weights[0, row]
                * weights[1, column]
                > 0
            ):
                top, bottom = min(top, row), row + 1
                left, right = min(left, column), max(right, column + 1)
    for pair in range(len(slopes)):
        slopes[pair] = 0.0
    for row in range(height):
        column = 0
        while column < width:
            verdict, context = verdicts[row * width + column], contexts[1, column]
            is_inside = top <= row < bottom and left <= column < right
            stop = (
                width
                if not top <= row < bottom
                else left
                if column < left
                else right
                if column < right
                else width
            )
            weight = 0.0
            while (
                column < stop
                and verdicts[row * width + column] == verdict
                and contexts[1, column] == context
            ):
                weight += weights[1, column]
                column += 1
            weight *= weights[0, row]
            pair = contexts[0, row] + context
            if is_inside:
                inside[verdict] += weight * joint[pair]
                slopes[pair] += weight if verdict == UNDECIDED else weight * 1e-6
            else:
                settled[verdict] += weight * joint[pair]
    if top < bottom:
        for axis in range(2):
            first = grid.first_atoms[axis, left if axis else top]
            last = grid.first_atoms[axis, right if axis else bottom]
            for atom in range(grid.ends[axis, 0], grid.ends[axis, 1]):
                alive[atom] &= first <= atom < last
            grid.ends[axis, 0], grid.ends[axis, 1] = first, last
