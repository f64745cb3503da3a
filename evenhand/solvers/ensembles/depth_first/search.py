"""The compiled loop: one depth-first pass over the partial assignments above some mass.

Side 0 asks whether all sums surely hold, and side 1 whether one surely fails. A sum's margin on a
side is 0 or more if it does. The lanes all visit the heaviest assignments, and share out the rest.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from evenhand.ir.schema import Floats, Integers
from evenhand.solvers.ensembles.depth_first.layout import Levels
from evenhand.solvers.ensembles.depth_first.leaves import ALL, BITS, LeafWords, Words

LANES = 8
SHARED = 2.0**-9
UNIT = 2**62
WAITING, TICKET, LEFT_OUT, WORK = range(2, 6)
_BOUNDS_IN_A_VISIT = 12
"""So an assignment too light to visit may still be worth one bound."""

unsigned: Any = np.uint64
"""numba does not test such an index for a sign. Sums stay unsigned only among unsigned numbers."""


class Lane(NamedTuple):
    number: int
    cutoffs: Floats
    """The mass up to which this pass leaves assignments out, and that of the pass before."""
    tally: Integers
    """The mass settled on each side, in units of 1 / UNIT, and then the counts named above."""
    nodes: Integers
    """The stack: a level and its outcome, with the `masses` and `margins` of that assignment."""
    masses: Floats
    margins: Integers
    outcomes: Integers
    """By level, like `is_open`: the assignment that is visited."""
    is_open: Words
    listed: Words
    """The number and open bits of each word whose tree the next variable may change."""
    first_listed: Integers
    unlisted: Integers
    """The margins without those words."""
    changes: Words


def allocate(leaves: LeafWords, levels: Levels, number: int) -> Lane:
    words, depth, nodes = len(leaves.trees), len(levels.parents), len(levels.masks) + 1
    return Lane(
        number,
        np.zeros(2),
        np.zeros(WORK + 1, dtype=np.int64),
        np.zeros((nodes, 2), dtype=np.int64),
        np.zeros(nodes),
        np.zeros((nodes, *leaves.margins.shape), dtype=np.int64),
        np.zeros(depth, dtype=np.int64),
        np.full((depth, words), ALL),
        np.zeros((words, 2), dtype=np.uint64),
        np.zeros(len(leaves.first_words), dtype=np.int64),
        np.zeros_like(leaves.margins),
        np.zeros(words, dtype=np.uint64),
    )


def restart(leaves: LeafWords, lane: Lane, least: float, before: float) -> None:
    lane.cutoffs[:], lane.tally[WAITING:WORK] = (least, before), (1, 0, 0)
    lane.nodes[0], lane.masses[0], lane.margins[0] = 0, 1, leaves.margins


def advance(leaves: LeafWords, levels: Levels, lane: Lane, most: int) -> None:
    """Go on for about `most` nanoseconds. Only what no earlier pass settled is tallied."""
    tally, nodes, masses, margins = lane.tally, lane.nodes, lane.masses, lane.margins
    least, before, one = lane.cutoffs[0], lane.cutoffs[1], unsigned(1)
    words, sums = unsigned(len(leaves.trees)), unsigned(leaves.margins.shape[1])
    top, work, of_a_word = unsigned(tally[WAITING]), 0, 3 if leaves.is_wide else 1
    while top and work < most:
        top -= one
        above, mass = unsigned(nodes[top, 0]), masses[top]
        level, row = above + one, unsigned(levels.first_masks[above] + nodes[top, 1])
        lane.outcomes[above] = nodes[top, 1]
        for word in range(words):
            lane.is_open[level, word] = lane.is_open[above, word] & levels.masks[row, word]
        context = last = 0
        for at in range(levels.parents.shape[1]):
            last = lane.outcomes[unsigned(levels.parents[level, at, 0])]
            context = context * levels.parents[level, at, 1] + last
        _list_words(leaves, levels, lane, level, unsigned(levels.first_closable[level] + last))
        holds, fails = margins[top, 0, 0], margins[top, 1, 0]
        for score in range(sums):
            holds, fails = min(holds, margins[top, 0, score]), max(fails, margins[top, 1, score])
            for side in range(2):
                listed = _total(leaves, levels, lane, side, score, unsigned(0))
                lane.unlisted[side, score] = margins[top, side, score] - listed
        work += 100 + of_a_word * len(leaves.trees)
        context += levels.first_contexts[level]
        chance, end = 0.0, unsigned(levels.starts[context + 1])
        for entry in range(unsigned(levels.starts[context]), end):
            chance += levels.chances[entry]
            if (
                levels.is_childless[level]
                and entry + one < end
                and _are_alike(levels, lane, level, entry)
            ):
                continue
            own, chance = mass * min(chance, 1.0), 0.0
            tally[TICKET] += mass > SHARED
            is_mine = (mass <= SHARED) | (tally[TICKET] % LANES == lane.number)
            if not is_mine and own <= SHARED:
                continue
            row = unsigned(levels.first_masks[level] + levels.outcomes[entry])
            for turn in range(2):  # The nearer side first.
                worth = own if turn else min(mass, _BOUNDS_IN_A_VISIT * own)
                if worth <= least:
                    tally[LEFT_OUT] += 1
                    break
                side, settled = int(fails > holds) ^ turn, 0
                for score in range(sums):
                    listed = _total(leaves, levels, lane, side, score, row)
                    margins[top, side, score] = lane.unlisted[side, score] + listed
                    settled += margins[top, side, score] >= 0
                work += 15 + of_a_word * lane.first_listed[sums]
                if settled >= (1 if side else leaves.margins.shape[1]):
                    tally[side] += int(own * UNIT) * (is_mine & (worth <= before))
                    break
            else:
                nodes[top, 0], nodes[top, 1], masses[top] = level, levels.outcomes[entry], own
                top += unsigned(level + one < len(levels.parents))
    tally[WAITING] = top
    tally[WORK] += work


def _list_words(leaves: LeafWords, levels: Levels, lane: Lane, level: int, row: int) -> None:
    """Words are tested 64 at a time, in a loop that the compiler can vectorize."""
    count, one, is_open, trees = unsigned(0), unsigned(1), lane.is_open, leaves.trees
    if leaves.is_wide:
        for word in range(unsigned(len(trees))):
            lane.changes[word] = 0
        for word in range(unsigned(len(trees))):
            lane.changes[trees[word]] |= is_open[level, word] & levels.closable[row, word]
    for score in range(unsigned(leaves.margins.shape[1])):
        first, last = unsigned(leaves.first_words[score]), unsigned(leaves.first_words[score + one])
        while first < last:
            flags, size = unsigned(0), min(last - first, unsigned(BITS))
            for at in range(size):
                bits = is_open[level, first + at]
                if leaves.is_wide:
                    flags |= unsigned((bits != 0) & (lane.changes[trees[first + at]] != 0)) << at
                else:
                    flags |= unsigned(bits & levels.closable[row, first + at] != 0) << at
            while flags:
                word = first + trailing_zeros(flags)
                lane.listed[count, 0], lane.listed[count, 1] = word, is_open[level, word]
                count, flags = count + one, flags & (flags - one)
            first += size
        lane.first_listed[score + one] = count


def _are_alike(levels: Levels, lane: Lane, level: int, entry: int) -> bool:
    """Whether the entry leaves open the same leaves as the next one."""
    own = unsigned(levels.first_masks[level] + levels.outcomes[entry])
    other = unsigned(levels.first_masks[level] + levels.outcomes[entry + unsigned(1)])
    for at in range(unsigned(lane.first_listed[-1])):
        word = lane.listed[at, 0]
        if lane.listed[at, 1] & (levels.masks[own, word] ^ levels.masks[other, word]):
            return False
    return True


def _total(leaves: LeafWords, levels: Levels, lane: Lane, side: int, score: int, row: int) -> int:
    """The sum of the listed trees' extremes on a side, under one more mask."""
    total, seen, one, stride = 0, unsigned(len(leaves.trees)), unsigned(1), unsigned(BITS + 1)
    first, last = unsigned(lane.first_listed[score]), unsigned(lane.first_listed[score + one])
    values, listed, masks = leaves.values[side], lane.listed, levels.masks[row]
    if leaves.is_wide:  # A tree's extreme is in its first word that is not empty, or its last.
        for step in range(first, last):
            at = first + last - one - step if side else step
            word = listed[at, 0]
            bits, tree = listed[at, 1] & masks[word], leaves.trees[word]
            value = values[word * stride + (leading_zeros(bits) if side else trailing_zeros(bits))]
            total += value & -np.int64(tree != seen)
            seen ^= (seen ^ tree) * unsigned(bits != 0)
    elif side:
        for at in range(first, last):
            word = listed[at, 0]
            total += values[word * stride + leading_zeros(listed[at, 1] & masks[word])]
    else:
        for at in range(first, last):
            word = listed[at, 0]
            total += values[word * stride + trailing_zeros(listed[at, 1] & masks[word])]
    return total
