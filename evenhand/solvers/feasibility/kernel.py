"""Claim: constraint propagation and branching keep every model in some box on the stack.

In a box, a sum is at most the total of each term's greatest value. An outcome's loss is how far
that total falls once the outcome is fixed. The losses of two keys do not add up, as both may come
from one term. But if each term is charged to one key alone, the charges do, and every key incurs
its least. Outcomes that lose, or are charged, more than a sum can spare are dropped, and the rest
of the box is split in two. All of this is in whole numbers; floats only choose among sound steps.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.jit import compiled

Words = NDArray[np.uint64]

PAUSED, FOUND = 0, 1
_ONE = np.uint64(1)
_NO_LEAF = 2**62
# What a key's stake counts besides its mean loss. Found by trial on boosted trees.
_WEIGHT_OF_RANGES, _WEIGHT_OF_LEAST_LOSS = 0.3, 3.0


class PackedSums(NamedTuple):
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


class _Scratch(NamedTuple):
    """Space for what is found out about one box."""

    members: Integers
    ends: Integers
    """For each term, its first and its last leaf in the box."""
    loss: Integers
    charge: Integers
    """Both for each outcome, in the sum at hand."""
    cost: Floats
    jumps: Floats
    """For each outcome: its losses as shares of what the sums can spare, and their change."""
    stake: Floats
    """For each key, how much a split on it promises."""


@compiled
def advance(
    sums: PackedSums, count: int, boxes: Words, closed: Flags, depth: int, steps: int
) -> tuple[int, int, int]:
    """Work on the top box, under the first `count` sums. Gives a status, depth and steps left.

    `closed` marks, for each box, the leaves that miss it and then the sums that hold all over it.
    A point that is found is left just above the top.
    """
    whole, real = np.zeros((3, boxes.shape[1] * 64), np.int64), np.zeros((2, boxes.shape[1] * 64))
    ends, stake = np.zeros((len(sums.first_leaf), 2), np.int64), np.zeros(len(sums.first_word) - 1)
    notes = _Scratch(whole[0], ends, whole[1], whole[2], real[0], real[1], stake)
    while 0 < depth < len(boxes) and steps:
        steps -= 1
        box, shut = boxes[depth - 1], closed[depth - 1]
        before = box.copy()
        real[:], stake[:] = 0, 0
        is_possible = True
        for which in range(count):
            if not is_possible or shut[len(sums.value) + which]:
                continue
            most, least = _extremes(sums, which, box, shut, notes)
            is_possible = least <= most and most >= sums.bound[which]
            if is_possible and least >= sums.bound[which] and not sums.is_lasting[which]:
                shut[len(sums.value) + which] = True
            elif is_possible:
                whole[1:] = 0
                _losses(sums, which, box, shut, notes, most - sums.bound[which])
                is_possible = _prune(sums.first_word, box, notes, most - sums.bound[which])
        if not is_possible:
            depth -= 1
        elif _split(sums.first_word, box, boxes[depth], notes):
            _copy(shut, closed[depth])
            depth += 1
        elif (box == before).all():
            return FOUND, depth - 1, steps
    return PAUSED, depth, steps


@compiled
def _copy(source: Words | Flags, target: Words | Flags) -> None:
    """Assigning to a slice takes numba seconds to compile, for the sake of its error message."""
    for at in range(len(source)):
        target[at] = source[at]


@compiled
def _list(first_word: Integers, box: Words, key: int, members: Integers) -> Integers:
    """The key's outcomes in the box, as bit positions written into `members`."""
    count = 0
    for word in range(first_word[key], first_word[key + 1]):
        bits = box[word]
        while bits:
            members[count] = word * 64 + np.int64(trailing_zeros(bits))
            count += 1
            bits &= bits - _ONE
    return members[:count]


@compiled
def _extremes(
    sums: PackedSums, which: int, box: Words, shut: Flags, notes: _Scratch
) -> tuple[int, int]:
    """The sum's most and least, in the wrong order if a term has no leaf in the box.

    Closes the leaves that miss the box, and notes each term's ends.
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
        notes.ends[term, 0], notes.ends[term, 1] = best, worst
        most, least = most + sums.value[best], least + sums.value[worst]
    for key in range(len(first_word) - 1):
        if sums.is_weighed[which, key]:
            high, low = _range(sums.weights[which], _list(first_word, box, key, notes.members))
            most, least = most + high, least + low
    return most, least


@compiled
def _range(weights: Integers, cells: Integers) -> tuple[int, int]:
    high = low = weights[cells[0]]
    for cell in cells:
        high, low = max(high, weights[cell]), min(low, weights[cell])
    return high, low


@compiled
def _losses(
    sums: PackedSums, which: int, box: Words, shut: Flags, notes: _Scratch, spare: int
) -> None:
    """Note each outcome's loss and charge. A term is charged to the key that loses most of it."""
    first_word, first_side, masks = sums.first_word, sums.first_side, sums.masks
    side_key, side_mask, value = sums.side_key, sums.side_mask, sums.value
    loss, charge, members = notes.loss, notes.charge, notes.members
    sizes, amounts = np.empty(len(notes.stake)), np.empty(len(loss), np.int64)
    for key in range(len(sizes)):
        cells = _list(first_word, box, key, members)
        sizes[key] = len(cells)
        if sums.is_weighed[which, key]:
            high, _ = _range(sums.weights[which], cells)
            for cell in cells:
                loss[cell] = charge[cell] = high - sums.weights[which, cell]
    for term in range(sums.first_term[which], sums.first_term[which + 1]):
        best, worst = notes.ends[term, 0], notes.ends[term, 1]
        noted, greatest, charged = 0, 0.0, (0, 0)
        # Only the outcomes outside the best leaf lose, each as much as the next leaf that has it.
        for side in range(first_side[best], first_side[best + 1]):
            key, start, total, is_cut = side_key[side], noted, 0.0, False
            for word in range(first_word[key], first_word[key + 1]):
                left, leaf = box[word] & ~masks[side_mask[side] + word], best
                is_cut |= left != 0
                while left:
                    leaf += 1
                    covered, amount = left, _NO_LEAF
                    if leaf <= worst:
                        if shut[leaf]:
                            continue
                        amount = value[best] - value[leaf]
                        for other in range(first_side[leaf], first_side[leaf + 1]):
                            if side_key[other] == key:
                                covered &= masks[side_mask[other] + word]
                    left ^= covered
                    while covered and amount:
                        cell = word * 64 + np.int64(trailing_zeros(covered))
                        covered &= covered - _ONE
                        if amount == _NO_LEAF:
                            loss[cell] = _NO_LEAF
                        else:
                            loss[cell] += amount
                            members[noted], amounts[noted] = cell, amount
                            noted, total = noted + 1, total + amount
            if is_cut:
                notes.stake[key] += _WEIGHT_OF_RANGES * (value[best] - value[worst]) / (spare + 1)
            if total / sizes[key] > greatest:
                greatest, charged = total / sizes[key], (start, noted)
        for at in range(charged[0], charged[1]):
            charge[members[at]] += amounts[at]


@compiled
def _prune(first_word: Integers, box: Words, notes: _Scratch, spare: int) -> bool:
    """Drop the outcomes that cost too much, and weigh the others. False if a key has none left."""
    loss, charge = notes.loss, notes.charge
    least_charge, incurred = np.full(len(notes.stake), spare + 1), 0
    for key in range(len(notes.stake)):
        for cell in _list(first_word, box, key, notes.members):
            if loss[cell] <= spare:
                least_charge[key] = min(least_charge[key], charge[cell])
        incurred += least_charge[key]
        if incurred > spare:
            return False
    for key in range(len(notes.stake)):
        kept, total, least, last = 0, 0.0, 1.0, 0.0
        for cell in _list(first_word, box, key, notes.members):
            if loss[cell] > spare or incurred - least_charge[key] + charge[cell] > spare:
                box[cell >> 6] ^= _ONE << np.uint64(cell & 63)
                continue
            share = loss[cell] / (spare + 1)
            notes.cost[cell] += share
            notes.jumps[cell] += abs(share - last) if kept else 0.0
            kept, total, least, last = kept + 1, total + share, min(least, share), share
        notes.stake[key] += total / kept + _WEIGHT_OF_LEAST_LOSS * least
    return True


@compiled
def _split(first_word: Integers, box: Words, above: Words, notes: _Scratch) -> bool:
    """Halve the key with most at stake, and move the cheaper half `above`. False for a point."""
    chosen = -1
    for key in range(len(notes.stake)):
        is_better = chosen < 0 or notes.stake[key] > notes.stake[chosen]
        if is_better and len(_list(first_word, box, key, notes.members)) > 1:
            chosen = key
    if chosen < 0:
        return False
    cells = _list(first_word, box, chosen, notes.members)
    count, cut, best, whole, below = len(cells), 1, -1.0, 0.0, 0.0
    for cell in cells:
        whole += notes.cost[cell]
    is_lower_cheaper = True
    for at in range(1, count):
        below += notes.cost[cells[at - 1]]
        merit = (notes.jumps[cells[at]] + 1e-12) * at * (count - at)
        if merit > best:
            cut, best = at, merit
            is_lower_cheaper = below / at <= (whole - below) / (count - at)
    _copy(box, above)
    for at in range(count):
        loser = box if (at < cut) == is_lower_cheaper else above
        loser[cells[at] >> 6] ^= _ONE << np.uint64(cells[at] & 63)
    return True
