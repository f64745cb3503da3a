"""The mass of a box by variable elimination, and how that mass is spread over the atoms.

Most hidden states are ruled out in a small box, so the loops visit only the live ones.
"""

from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.solvers.grids.layout import Atoms, Program


class Pass(NamedTuple):
    """Room for one box's elimination."""

    values: Floats
    slopes: Floats
    """How the weighted mass changes with each of `values`."""
    is_live: Flags
    live: Integers
    """Each hidden choice's live states, from its first state's position on."""
    live_counts: Integers
    digits: Integers
    places: Integers


def room_for(program: Program) -> Pass:
    states = int(program.first_states[-1])
    return Pass(
        program.tables.copy(),
        np.zeros(len(program.tables)),
        np.zeros(states, dtype=bool),
        np.zeros(states, dtype=np.int64),
        np.zeros(len(program.first_states), dtype=np.int64),
        np.zeros(program.scopes.shape[1], dtype=np.int64),
        np.zeros(program.offsets.shape[1], dtype=np.int64),
    )


def eliminate(atoms: Atoms, program: Program, room: Pass, alive: Flags) -> bool:
    """Leave the joint mass of the axes' contexts in the last output. False if it is surely 0."""
    values, is_live, first_states = room.values, room.is_live, program.first_states
    for at in range(program.fixed, len(values)):
        values[at] = 0.0
    for atom in range(len(alive)):
        if alive[atom]:
            values[atoms.slots[atom]] += atoms.chances[atom]
    for state in range(len(is_live)):
        is_live[state] = True
    for atom in range(len(alive)):
        if atoms.states[atom] >= 0 and values[atoms.slots[atom]] == 0:
            is_live[atoms.states[atom]] = False
    for choice in range(len(first_states) - 1):
        first, count = first_states[choice], 0
        for state in range(first, first_states[choice + 1]):
            if is_live[state]:
                room.live[first + count] = state - first
                count += 1
        if count == 0:
            return False
        room.live_counts[choice] = count
    for step in range(len(program.scopes)):
        _run(program, room, step, 0)
    return True


def spread(program: Program, room: Pass) -> None:
    """From the slopes of the last output, find those of the columns' factors."""
    for at in range(program.fixed, program.offsets[-1, 0]):
        room.slopes[at] = 0.0
    for step in range(len(program.scopes) - 1, -1, -1):
        _run(program, room, step, 1)


def _run(program: Program, room: Pass, step: int, backward: int) -> None:
    """Visit each combination of live states, with the choice that has the most innermost."""
    scopes, offsets, strides = program.scopes, program.offsets, program.strides
    values, slopes, live, counts = room.values, room.slopes, room.live, room.live_counts
    digits, places, first_states, fixed = (
        room.digits,
        room.places,
        program.first_states,
        program.fixed,
    )
    factors = axes = inner = 0
    while offsets[step, factors] >= 0:
        factors += 1
    while scopes[step, axes] >= 0:
        digits[axes] = 0
        if counts[scopes[step, axes]] > counts[scopes[step, inner]]:
            inner = axes
        axes += 1
    first = first_states[scopes[step, inner]] if axes else 0
    length = counts[scopes[step, inner]] if axes else 1
    while True:
        for factor in range(factors):
            place = offsets[step, factor]
            for axis in range(axes):
                if axis != inner:
                    state = live[first_states[scopes[step, axis]] + digits[axis]]
                    place += state * strides[step, axis, factor]
            places[factor] = place
        for digit in range(length):
            state = live[first + digit] if axes else 0
            output = places[0] + state * strides[step, inner, 0]
            product = slopes[output] if backward else 1.0
            for factor in range(1, factors):
                product *= values[places[factor] + state * strides[step, inner, factor]]
            if not backward:
                values[output] += product
            elif product > 0:
                for factor in range(1, factors):
                    place = places[factor] + state * strides[step, inner, factor]
                    if place >= fixed:
                        slopes[place] += product / values[place]
        axis = axes - 1
        while axis >= 0:
            if axis != inner:
                digits[axis] += 1
                if digits[axis] < counts[scopes[step, axis]]:
                    break
                digits[axis] = 0
            axis -= 1
        if axis < 0:
            return
