"""The abstract domain of splits: the cuts that some allowed training set may give a node.

Claim: a cut that `contenders` leaves out loses to a rival on every allowed training set, or has no
side that matters. It prices the rival from above and the cut from below, which makes their
difference a sum over rows, and then spends each budget on the rows where it helps the cut most.

Under flips alone, Gini has a quicker test. The root of the cost that a cut saves is a multiple of
the distance between its sides' class shares, so the triangle inequality limits what flips do.
"""

import math

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.jit import compiled
from evenhand.verifiers.trees.impurity import (
    ADDITIONS,
    FLIPPABLE,
    FLIPS,
    REMOVABLE,
    REMOVALS,
    ROOT_TIE,
    ROWS,
    TIE,
    cost,
    root_prices,
    secant,
    share_ranges,
)
from evenhand.verifiers.trees.sweeps import Positions, Values, leading_run


@compiled
def contenders(
    order: Positions,
    column: Values,
    labels: Integers,
    traits: Floats,
    goes_right: Flags,
    rival_tallies: Floats,
    rival_prices: Floats,
    rival_positions: Integers,
    most_cost: float,
    least_saving: float,
    totals: Integers,
    addable: Flags,
    entropy: bool,
    by_roots: bool,
    least_side: int,
    is_last: bool,
    asked: Floats,
) -> Floats:
    """One feature's cuts that may win: a line of position, side, cost, sign and tallies for each.

    `rival_positions` is -1 for a rival on another feature. `asked` has, by side and class, how
    far out the queries lie that this class would overturn. A side matters if it may hold such a
    query, and may give that class a row or, on the last level, the vote.
    Under Gini and flips alone, some rival always saves `least_saving`; otherwise that is 0.
    """
    size, rivals, classes = len(order), len(rival_tallies), len(addable)
    passed = np.zeros((rivals, 2, classes, 3))
    tallies, counts = np.zeros((2, classes, 3)), np.zeros((2, classes))
    ranges, prices = np.zeros((classes, 2)), np.zeros((2, 2, classes))
    scratch = np.zeros((4, 4 * classes))
    pieces = 2 if classes == 2 else 1
    run = leading_run(order, column)
    found, filled = np.empty((2 * (size + 2 - run), 4 + 6 * classes)), 0
    for label in range(classes):
        counts[1, label] = rival_tallies[0, 0, label, ROWS] + rival_tallies[0, 1, label, ROWS]
    left, right, counted = counts[0], counts[1], 0
    whole, tie = cost(right, entropy), TIE * (size + totals[ADDITIONS])
    for turn in range(size + 2 - run):
        position = turn + run - 1 if turn else 0
        low = column[order[position - 1]] if position else -math.inf
        high = column[order[position]] if position < size else math.inf
        if position == run > 1:
            for label in range(classes):
                left[label], right[label] = right[label], 0
            for row in order[run:]:
                left[labels[row]] -= 1
                right[labels[row]] += 1
        elif position:
            left[labels[order[position - 1]]] += 1
            right[labels[order[position - 1]]] -= 1
        if low == high or min(position, size - position) + totals[ADDITIONS] < least_side:
            continue
        left_matters = _overturns_any(left, totals, asked[0], high, is_last)
        right_matters = _overturns_any(right, totals, asked[1], -low, is_last)
        if not (left_matters or right_matters):
            continue
        total = cost(left, entropy) + cost(right, entropy)
        if total > most_cost:
            continue
        if least_saving > 0:
            most = saving_after(whole - total + tie, position, size - position, totals[FLIPS])
            if most + tie < least_saving:
                continue

        # Few cuts come this far, so the rivals' tallies are brought up to date only now.
        if position - counted > size - position:
            passed = rival_tallies.copy()
            _count(passed, order[position:], -1, labels, traits, goes_right)
        else:
            _count(passed, order[counted:position], 1, labels, traits, goes_right)
        counted = position
        for label in range(classes):
            for trait in range(3):
                on_left = passed[0, 0, label, trait] + passed[0, 1, label, trait]
                in_node = rival_tallies[0, 0, label, trait] + rival_tallies[0, 1, label, trait]
                tallies[0, label, trait], tallies[1, label, trait] = on_left, in_node - on_left
        for side in range(0 if by_roots else 2):
            _price_pieces(tallies[side], totals, addable, entropy, pieces, ranges, prices[side])
        may_win, sign = False, 0
        for piece in range(2 if by_roots else pieces * pieces):
            own = prices[0, piece // pieces], prices[1, piece % pieces]
            if by_roots:
                root_prices(float(position), float(size - position), 1.0 - 2 * piece, prices[0])
                own = prices[0, 0], prices[0, 1]
            for rival in range(rivals):
                at = rival_positions[rival]
                # On one feature, no row is left of the lower cut and right of the higher one.
                void = -1 if at < 0 or at == position else 1 if position < at else 2
                other = passed[rival], rival_tallies[rival], rival_prices[rival]
                lead = _greatest_lead(own, other, void, totals, addable, scratch)
                if lead < -(ROOT_TIE * size if by_roots else tie):
                    break
            else:
                may_win, sign = True, sign + by_roots * (1 - 2 * piece)
                if not by_roots:
                    break
        if not may_win:
            continue
        for side in range(2):
            if right_matters if side else left_matters:
                found[filled, 0], found[filled, 1], found[filled, 2] = position, side, total
                found[filled, 3] = sign
                for entry in range(6 * classes):
                    found[filled, 4 + entry] = tallies.flat[entry]
                filled += 1
    return found[:filled].copy()


@compiled
def saving_after(saving: float, left: int, right: int, flips: int) -> float:
    """The most Gini cost that a cut saves after some flips; for a negative number, the least."""
    scale = math.sqrt(2 * left * right / (left + right))
    root = math.sqrt(max(saving, 0)) + flips * scale / min(left, right)
    return min(max(root, 0), scale) ** 2


@compiled
def _count(
    passed: Floats, rows: Positions, times: int, labels: Integers, traits: Floats, goes_right: Flags
) -> None:
    for row in rows:
        for rival in range(len(passed)):
            side = int(goes_right[rival, row])
            for trait in range(3):
                passed[rival, side, labels[row], trait] += times * traits[row, trait]


@compiled
def least_count(counts: Floats, totals: Integers, by_vote: bool) -> float:
    """The given rows that a class needs, to have a row or the vote after the changes."""
    most = 1.0
    for label in range(len(counts) * by_vote):
        most = max(most, counts[label] - totals[FLIPS] - totals[REMOVALS])
    return float(most - totals[FLIPS] - totals[ADDITIONS])


@compiled
def _overturns_any(
    counts: Floats, totals: Integers, asked: Floats, edge: float, by_vote: bool
) -> bool:
    least, overturns = least_count(counts, totals, by_vote), False
    for label in range(len(counts)):
        overturns |= asked[label] < edge and counts[label] >= least
    return overturns


@compiled
def _price_pieces(
    tally: Floats,
    totals: Integers,
    addable: Flags,
    entropy: bool,
    pieces: int,
    ranges: Floats,
    prices: Floats,
) -> None:
    """With two classes a share either falls or rises, and each half has a closer secant."""
    for piece in range(pieces):
        share_ranges(tally, totals, addable, ranges)
        size = tally[0, ROWS] + tally[1, ROWS]
        if pieces == 2 and size > 0:
            ranges[0, piece], ranges[1, 1 - piece] = tally[0, ROWS] / size, tally[1, ROWS] / size
        secant(ranges, tally, totals, entropy, prices[piece])


@compiled
def _greatest_lead(
    own: tuple[Floats, Floats],
    rival: tuple[Floats, Floats, Floats],
    void: int,
    totals: Integers,
    addable: Flags,
    scratch: Floats,
) -> float:
    """An upper bound on the rival's cost less the cut's, over the four cells that they form."""
    passed, tallies, prices = rival
    classes = len(addable)
    lead = best_added = 0.0
    for cell in range(4):
        side, rival_side = cell // 2, cell % 2
        best = -math.inf
        for label in range(classes):
            best = max(best, prices[rival_side, label] - own[side][label])
        for label in range(classes):
            worth, entry = prices[rival_side, label] - own[side][label], cell * classes + label
            for trait in range(3):
                rows = passed[rival_side, label, trait]
                rows = tallies[rival_side, label, trait] - rows if side else rows
                if trait == ROWS:
                    lead += worth * rows
                elif trait == FLIPPABLE:
                    scratch[0, entry], scratch[1, entry] = best - worth, rows
                elif trait == REMOVABLE:
                    scratch[2, entry], scratch[3, entry] = -worth, rows
            if addable[label] and cell != void:
                best_added = max(best_added, worth)
    lead += _spend(scratch[0], scratch[1], totals[FLIPS])
    lead += _spend(scratch[2], scratch[3], totals[REMOVALS])
    return float(lead + best_added * totals[ADDITIONS])


@compiled
def _spend(gains: Floats, supplies: Floats, budget: int) -> float:
    total, remaining = 0.0, float(budget)
    while remaining > 0:
        best, best_gain = -1, 0.0
        for entry in range(len(gains)):
            if supplies[entry] > 0 and gains[entry] > best_gain:
                best, best_gain = entry, gains[entry]
        if best < 0:
            break
        total += best_gain * min(supplies[best], remaining)
        remaining -= supplies[best]
        supplies[best] = 0
    return total
