"""Claim: every point that satisfies all the sums stays in some box on the stack.

In a box, a sum is at most the total of each term's greatest value. An outcome's loss is how far
that total falls once the outcome is fixed. Outcomes that lose more than a sum can spare are
dropped, and the rest of the box is split in two. All sums are whole numbers, so nothing rounds.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evenhand.ir.compiling import compiled
from evenhand.ir.schema import Flags, Floats, Integers

Words = NDArray[np.uint64]

PAUSED, FOUND = 0, 1
_ONE = np.uint64(1)
_TIE_BREAK = 1e-3


class Layout(NamedTuple):
    """The sums as flat arrays. Each `first_` array ends with the length of what it points into."""

    first_word: Integers
    """For each key. Outcome i of a key is bit i from the start of that word."""
    first_term: Integers
    first_leaf: Integers
    """For each term. Its leaves are sorted by value, greatest first."""
    first_side: Integers
    value: Integers
    side_key: Integers
    side_mask: Integers
    """Added to the position of a word of the box, gives that of the side's word in `masks`."""
    masks: Words
    weights: Integers
    is_weighed: Flags
    bound: Integers
    is_lasting: Flags
    """For each sum, whether it must be looked at again after it held in all of a box."""


@compiled
def advance(
    sums: Layout, count: int, boxes: Words, closed: Flags, depth: int, steps: int
) -> tuple[int, int, int]:
    """Work on the top box, under the first `count` sums. Gives a status, depth and steps left.

    `closed` marks, for each box, the leaves that miss it and then the sums that hold all over it.
    A point that is found is left just above the top.
    """
    cells, keys = boxes.shape[1] * 64, len(sums.first_word) - 1
    loss, cost, jumps = np.zeros(cells, np.int64), np.zeros(cells), np.zeros(cells)
    stake, hints = np.zeros(keys), np.zeros(keys)
    ends, members = np.zeros((len(sums.first_leaf), 2), np.int64), np.zeros(cells, np.int64)
    while 0 < depth < len(boxes) and steps:
        steps -= 1
        box, shut = boxes[depth - 1], closed[depth - 1]
        before = box.copy()
        cost[:], jumps[:], stake[:] = 0, 0, 0
        is_possible = True
        for which in range(count):
            if shut[len(sums.value) + which]:
                continue
            most, least = _extremes(sums, which, box, shut, ends, members)
            is_possible = least <= most and most >= sums.bound[which]
            if is_possible and least >= sums.bound[which] and not sums.is_lasting[which]:
                shut[len(sums.value) + which] = True
            elif is_possible:
                loss[:], hints[:] = 0, 0
                _losses(sums, which, box, shut, ends, members, loss, hints)
                spare = most - sums.bound[which]
                stake += hints * (_TIE_BREAK / (spare + 1))
                is_possible = _prune(sums, which, box, members, loss, spare, cost, jumps, stake)
            if not is_possible:
                break
        if not is_possible:
            depth -= 1
        elif _split(sums, box, boxes[depth], members, cost, jumps, stake):
            closed[depth] = shut
            depth += 1
        elif (box == before).all():
            return FOUND, depth - 1, steps
    return PAUSED, depth, steps


@compiled
def _list(sums: Layout, box: Words, key: int, members: Integers) -> int:
    """Put the key's outcomes into `members`, and count them."""
    count = 0
    for word in range(sums.first_word[key], sums.first_word[key + 1]):
        bits = box[word]
        while bits:
            members[count] = word * 64 + np.int64(trailing_zeros(bits))
            count += 1
            bits &= bits - _ONE
    return count


@compiled
def _extremes(
    sums: Layout, which: int, box: Words, shut: Flags, ends: Integers, members: Integers
) -> tuple[int, int]:
    """The sum's most and least, in the wrong order if a term has no leaf in the box.

    Closes the leaves that miss the box, and notes each term's first and last in `ends`.
    """
    first_word, first_side, masks = sums.first_word, sums.first_side, sums.masks
    side_key, side_mask = sums.side_key, sums.side_mask
    most = least = 0
    for term in range(sums.first_term[which], sums.first_term[which + 1]):
        best = worst = -1
        for leaf in range(sums.first_leaf[term], sums.first_leaf[term + 1]):
            if shut[leaf]:
                continue
            meets = True
            for side in range(first_side[leaf], first_side[leaf + 1]):
                meets = False
                for word in range(first_word[side_key[side]], first_word[side_key[side] + 1]):
                    if box[word] & masks[side_mask[side] + word]:
                        meets = True
                        break
                if not meets:
                    break
            if meets:
                best, worst = leaf if best < 0 else best, leaf
            else:
                shut[leaf] = True
        if best < 0:
            return 0, 1
        ends[term, 0], ends[term, 1] = best, worst
        most, least = most + sums.value[best], least + sums.value[worst]
    for key in range(len(first_word) - 1):
        if sums.is_weighed[which, key]:
            high, low = _weight_range(sums, which, members, _list(sums, box, key, members))
            most, least = most + high, least + low
    return most, least


@compiled
def _weight_range(sums: Layout, which: int, members: Integers, count: int) -> tuple[int, int]:
    high = low = sums.weights[which, members[0]]
    for at in range(1, count):
        weight = sums.weights[which, members[at]]
        high, low = max(high, weight), min(low, weight)
    return high, low


@compiled
def _losses(
    sums: Layout,
    which: int,
    box: Words,
    shut: Flags,
    ends: Integers,
    members: Integers,
    loss: Integers,
    hints: Floats,
) -> None:
    """Each outcome's loss, or -1 if a term has no leaf for it. `hints` marks keys that matter."""
    first_word, first_side, masks = sums.first_word, sums.first_side, sums.masks
    side_key, side_mask, value = sums.side_key, sums.side_mask, sums.value
    for term in range(sums.first_term[which], sums.first_term[which + 1]):
        best, worst = ends[term, 0], ends[term, 1]
        for side in range(first_side[best], first_side[best + 1]):
            key = side_key[side]
            for word in range(first_word[key], first_word[key + 1]):
                left = box[word] & ~masks[side_mask[side] + word]
                if left:
                    hints[key] += value[best] - value[worst]
                leaf = best
                while left:
                    leaf += 1
                    if leaf <= worst and shut[leaf]:
                        continue
                    covered = left
                    if leaf <= worst:
                        for other in range(first_side[leaf], first_side[leaf + 1]):
                            if side_key[other] == key:
                                covered &= masks[side_mask[other] + word]
                    left ^= covered
                    if leaf <= worst and value[leaf] == value[best]:
                        continue
                    while covered:
                        cell = word * 64 + np.int64(trailing_zeros(covered))
                        covered &= covered - _ONE
                        if leaf > worst:
                            loss[cell] = -1
                        elif loss[cell] >= 0:
                            loss[cell] += value[best] - value[leaf]
    for key in range(len(first_word) - 1):
        if sums.is_weighed[which, key]:
            count = _list(sums, box, key, members)
            high, _ = _weight_range(sums, which, members, count)
            for at in range(count):
                if loss[members[at]] >= 0:
                    loss[members[at]] += high - sums.weights[which, members[at]]


@compiled
def _prune(
    sums: Layout,
    which: int,
    box: Words,
    members: Integers,
    loss: Integers,
    spare: int,
    cost: Floats,
    jumps: Floats,
    stake: Floats,
) -> bool:
    """Drop the outcomes that lose too much, and weigh the others. False if a key has none left."""
    for key in range(len(stake)):
        kept, total, last = 0, 0.0, 0.0
        for at in range(_list(sums, box, key, members)):
            cell = members[at]
            if not 0 <= loss[cell] <= spare:
                box[cell >> 6] ^= _ONE << np.uint64(cell & 63)
                continue
            share = loss[cell] / (spare + 1)
            cost[cell] += share
            jumps[cell] += abs(share - last) if kept else 0.0
            kept, total, last = kept + 1, total + share, share
        if not kept:
            return False
        stake[key] += total / kept
    return True


@compiled
def _split(
    sums: Layout,
    box: Words,
    above: Words,
    members: Integers,
    cost: Floats,
    jumps: Floats,
    stake: Floats,
) -> bool:
    """Halve the key with most at stake, and move the cheaper half `above`. False for a point."""
    chosen = -1
    for key in range(len(stake)):
        if (chosen < 0 or stake[key] > stake[chosen]) and _list(sums, box, key, members) > 1:
            chosen = key
    if chosen < 0:
        return False
    count = _list(sums, box, chosen, members)
    cut, best, whole, below = 1, -1.0, 0.0, 0.0
    for at in range(count):
        whole += cost[members[at]]
    is_lower_cheaper = True
    for at in range(1, count):
        below += cost[members[at - 1]]
        merit = (jumps[members[at]] + 1e-12) * at * (count - at)
        if merit > best:
            cut, best = at, merit
            is_lower_cheaper = below / at <= (whole - below) / (count - at)
    above[:] = box
    for at in range(count):
        loser = box if (at < cut) == is_lower_cheaper else above
        loser[members[at] >> 6] ^= _ONE << np.uint64(members[at] & 63)
    return True
