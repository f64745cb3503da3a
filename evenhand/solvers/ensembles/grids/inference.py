"""The mass of a box by variable elimination, and how that mass is spread over the atoms.

Most hidden states are ruled out in a small box, so the loops visit only the live ones.
"""

from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.solvers.ensembles.grids.layout import Atoms, Places, unsigned
from evenhand.solvers.ensembles.grids.program import FactorProgram

EVERY_COLUMN = -1


class Factors(NamedTuple):
    values: Floats
    live: Places
    """Each hidden variable's live states, from the position of its first state on."""
    live_counts: Integers
    digits: Integers


def allocate(program: FactorProgram) -> Factors:
    sizes = np.diff(program.first_states)
    live = np.concatenate([np.zeros(1), *map(np.arange, sizes)])[1:]
    # A step without variables reads the one state of a variable after the last.
    return Factors(
        program.tables.copy(),
        np.r_[live, 0].astype(np.uint32),
        np.r_[sizes, 1],
        np.zeros(program.scopes.shape[1], dtype=np.int64),
    )


def observe(atoms: Atoms, program: FactorProgram, work: Factors, alive: Flags, column: int) -> None:
    """Set a column's factor to the chance of the box's side in each context."""
    values, first = work.values, program.first_slots[column]
    for slot in range(first, program.first_slots[column + 1]):
        values[slot] = 0.0
    for atom in range(atoms.starts[column], atoms.starts[column + 1]):
        values[first + atoms.contexts[atom]] += atoms.chances[atom] * alive[atom]
    parent = program.parents[column]
    if parent >= 0:
        count = 0
        for state in range(program.first_slots[column + 1] - first):
            work.live[program.first_states[parent] + count] = state
            count += values[first + state] > 0
        work.live_counts[parent] = count


def eliminate(program: FactorProgram, work: Factors, changed: int) -> None:
    """Find the joint table of the axes' contexts, anew or after one column has changed."""
    for step in range(len(program.depends)):
        if changed == EVERY_COLUMN or program.depends[step, changed]:
            for place in range(
                unsigned(program.places[step, 0]), unsigned(program.places[step, 3])
            ):
                work.values[place] = 0.0
            _multiply(program, work, step)


def find_slopes(program: FactorProgram, work: Factors) -> float:
    """Backpropagate the gradient of the box's mass by each column's factor. Returns the mass."""
    values, slopes, slots = work.values, work.values[program.slopes :], program.first_slots
    for place in range(unsigned(slots[0]), unsigned(program.joint)):
        slopes[place] = 0.0
    mass = 0.0
    for row in range(slots[0], slots[1]):
        for line in range(slots[1], slots[2]):
            pair = program.joint + (row - slots[0]) * program.width + line - slots[1]
            slopes[pair] = values[row] * values[line]
            slopes[row] += values[pair] * values[line]
            slopes[line] += values[pair] * values[row]
        mass += slopes[row] * values[row]
    for step in range(len(program.depends), len(program.scopes)):
        _multiply(program, work, step)
    return mass


def _multiply(program: FactorProgram, work: Factors, step: int) -> None:
    """Run one step over its live states. The two variables that have the most go innermost."""
    scopes, strides, first_states = program.scopes, program.strides, program.first_states
    values, live, counts, digits = work.values, work.live, work.live_counts, work.digits
    inner = outer = len(digits) - 1
    axes = 0
    while scopes[step, axes] >= 0:
        digits[axes], count = 0, counts[scopes[step, axes]]
        if count == 0:
            return
        if count >= counts[scopes[step, inner]]:
            inner, outer = axes, inner
        elif count >= counts[scopes[step, outer]]:
            outer = axes
        axes += 1
    first = unsigned(first_states[scopes[step, inner]])
    last = first + unsigned(counts[scopes[step, inner]])
    along, along_a = unsigned(strides[step, inner, 0]), unsigned(strides[step, inner, 1])
    along_b = unsigned(strides[step, inner, 2])
    while True:
        base, base_a, base_b, _ = program.places[step]
        for axis in range(axes):
            if axis != inner and axis != outer:
                state = live[first_states[scopes[step, axis]] + digits[axis]]
                base += state * strides[step, axis, 0]
                base_a += state * strides[step, axis, 1]
                base_b += state * strides[step, axis, 2]
        for digit in range(counts[scopes[step, outer]]):
            state = live[first_states[scopes[step, outer]] + digit]
            to = unsigned(base + state * strides[step, outer, 0])
            a = unsigned(base_a + state * strides[step, outer, 1])
            b = unsigned(base_b + state * strides[step, outer, 2])
            if along:
                for at in range(first, last):
                    own = live[at]
                    values[to + own * along] += (
                        values[a + own * along_a] * values[b + own * along_b]
                    )
            else:
                total = 0.0
                for at in range(first, last):
                    total += values[a + live[at] * along_a] * values[b + live[at] * along_b]
                values[to] += total
        axis = axes - 1
        while axis >= 0:
            if axis != inner and axis != outer:
                digits[axis] += 1
                if digits[axis] < counts[scopes[step, axis]]:
                    break
                digits[axis] = 0
            axis -= 1
        if axis < 0:
            return
