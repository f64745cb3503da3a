"""The compiled loops behind cross-validation. `cv_scores.CVNeighbors` explains the arrays.

A vote's *leads* are by how many votes its true class is ahead under the worst order of ties,
and under the best. A lead of at least 0 is a correct prediction. A flip moves it by at most 2.
"""

from typing import Any

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.jit import compiled

Array = Any


@compiled
def gather_below(keys: Floats, limits: Floats, values: Floats, positions: Integers) -> Integers:
    """Copy each row's keys up to its limit, as far as they fit, and count them."""
    found = np.zeros(len(keys), dtype=np.int64)
    for row in range(len(keys)):
        line, limit, size = keys[row], limits[row], 0
        for position in range(len(line)):
            if line[position] <= limit:
                if size < values.shape[1]:
                    values[row, size] = line[position]
                    positions[row, size] = position
                size += 1
        found[row] = size
    return found


@compiled
def count_votes(
    voters: Array, spans: Integers, seats: Integers, labels: Integers, counts: Array
) -> None:
    """Fill `counts` by query, K, then sure or tied, then class."""
    for query in range(len(spans)):
        done = spans[query, 0, 0, 0]
        for level in range(spans.shape[1]):
            sure, tied = counts[query, level, 0], counts[query, level, 1]
            for label in range(len(sure) if level else 0):
                sure[label] = counts[query, level - 1, 0, label]
            for voter in voters[done : spans[query, level, 0, 1]]:
                sure[labels[voter]] += 1
            done = spans[query, level, 0, 1]
            start, stop = spans[query, level, 1, 0], spans[query, level, 1, 1]
            for voter in voters[start:stop]:
                tied[labels[voter]] += 1
            if start == stop:  # Too many to list, so any class may take every open seat.
                for label in range(len(tied)):
                    tied[label] = seats[query, level]


@compiled
def _leads(counts: Array, seats: int, truth: int) -> tuple[int, int]:
    all_tied = 0
    for label in range(counts.shape[1]):
        all_tied += counts[1, label]
    own = min(seats, counts[1, truth])
    worst = best = 2**30
    room = 0
    for rival in range(counts.shape[1]):
        if rival != truth:
            ahead = counts[0, truth] - counts[0, rival] - (rival < truth)
            taken = min(seats, counts[1, rival])
            neutral = all_tied - counts[1, rival] - counts[1, truth]
            worst = min(worst, ahead - taken + max(seats - taken - neutral, 0))
            best = min(best, ahead + own - max(seats - own - neutral, 0))
            room += min(ahead + own, counts[1, rival])
    return worst, min(best, -1) if room < seats - own else best


@compiled
def all_leads(counts: Array, seats: Integers, truths: Integers) -> Integers:
    """By worst or best order, then query, then K."""
    leads = np.empty((2, *seats.shape), dtype=np.int64)
    for query in range(len(seats)):
        for level in range(seats.shape[1]):
            worst, best = _leads(counts[query, level], seats[query, level], truths[query])
            leads[0, query, level], leads[1, query, level] = worst, best
    return leads


@compiled
def _first_two(counts: Array) -> tuple[int, int]:
    """The winner of a vote without tied distances, and the class that comes next."""
    first, second = (1, 0) if counts[1] > counts[0] else (0, 1)
    for label in range(2, len(counts)):
        if counts[label] > counts[first]:
            first, second = label, first
        elif counts[label] > counts[second]:
            second = label
    return first, second


@compiled
def possible_winners(counts: Array, seats: Integers) -> Flags:
    """By worst or best order, K, query and class: whether that class would be a correct truth."""
    classes = counts.shape[3]
    wins = np.zeros((2, seats.shape[1], len(seats), classes), dtype=np.bool_)
    for query in range(len(seats)):
        for level in range(seats.shape[1]):
            if not seats[query, level]:
                winner = _first_two(counts[query, level, 0])[0]
                wins[0, level, query, winner] = wins[1, level, query, winner] = True
                continue
            for label in range(classes):
                worst, best = _leads(counts[query, level], seats[query, level], label)
                wins[0, level, query, label], wins[1, level, query, label] = worst >= 0, best >= 0
    return wins


@compiled
def add_by_row(rows: Integers, amounts: Floats, effects: Floats) -> None:
    """`effects[:, :, rows] += amounts`, where a row may come more than once."""
    for side in range(2):
        for level in range(effects.shape[1]):
            for query in range(len(rows)):
                for new in range(effects.shape[3]):
                    effects[side, level, rows[query], new] += amounts[side, level, query, new]


@compiled
def _add_untied_effects(
    voters: Array, labels: Integers, counts: Array, truth: int, weight: float, effects: Floats
) -> None:
    """One vote's part of `add_flip_effects`, by order, row and class, if no distances are tied."""
    first, second = _first_two(counts)
    is_close = counts[second] + (second < first) >= counts[first]
    for leaves_first in (False, True):
        # The leader once the flipped voter has left its class, and before it joins another.
        leader = second if leaves_first and is_close else first
        held = counts[leader] - (leaves_first and leader == first)
        for new in range(len(counts)):
            winner = new if counts[new] + 1 + (new < leader) > held else leader
            if (winner == truth) == (first == truth):
                continue
            gained = weight if winner == truth else -weight
            for voter in voters:
                if (labels[voter] == first) == leaves_first and labels[voter] != new:
                    effects[0, voter, new] += gained
                    effects[1, voter, new] += gained


@compiled
def add_flip_effects(
    voters: Array,
    spans: Integers,
    seats: Integers,
    labels: Integers,
    counts: Array,
    close: Flags,
    truths: Integers,
    weights: Floats,
    effects: Floats,
) -> None:
    """Add what each voter's flip to each class does to the scores through the close votes."""
    classes = counts.shape[3]
    change = np.zeros((2, classes, classes))
    for query in range(len(seats)):
        for level in range(seats.shape[1]):
            if not close[query, level]:
                continue
            if not seats[query, level]:
                listed = voters[spans[query, level, 0, 0] : spans[query, level, 0, 1]]
                sure, truth = counts[query, level, 0], truths[query]
                _add_untied_effects(listed, labels, sure, truth, weights[query], effects[:, level])
                continue
            votes, open_seats = counts[query, level].copy(), seats[query, level]
            before = _leads(votes, open_seats, truths[query])
            for part in range(2):
                listed = voters[spans[query, level, part, 0] : spans[query, level, part, 1]]
                for old in range(classes if len(listed) else 0):
                    for new in range(classes if votes[part, old] else 0):
                        votes[part, old] -= 1
                        votes[part, new] += 1
                        after = _leads(votes, open_seats, truths[query])
                        votes[part, old] += 1
                        votes[part, new] -= 1
                        for side in range(2):
                            gained = int(after[side] >= 0) - int(before[side] >= 0)
                            change[side, old, new] = weights[query] * gained
                for voter in listed:
                    for new in range(classes):
                        for side in range(2):
                            effects[side, level, voter, new] += change[side, labels[voter], new]


@compiled
def add_charges(
    voters: Array,
    spans: Integers,
    seats: Integers,
    labels: Integers,
    counts: Array,
    truths: Integers,
    needs: Integers,
    most: int,
    own: int,
    weights: Floats,
    charges: Floats,
) -> None:
    """By K, voter and new class: add each vote's weight times the flip's share of what it needs.

    Votes on the level `own` must be won and the others lost, by a change of at most `most`.
    """
    classes = counts.shape[3]
    shares = np.zeros((2, classes))  # For a voter of the class `key`, and for any other.
    for query in range(len(spans)):
        for level in range(spans.shape[1]):
            needed, truth, votes = needs[query, level], truths[query], counts[query, level, 0]
            if not 0 < needed <= most:
                continue
            is_tied = seats[query, level] > 0
            key = truth if is_tied or level != own else _first_two(votes)[0]
            for new in range(classes):
                if level == own:  # A flip helps by joining the truth, and by leaving the winner.
                    joins = (new == truth) / needed
                    leaves = joins + 1 / needed
                    of_key, of_other = (0.0, leaves) if is_tied else (leaves, joins)
                else:  # It helps by leaving the truth, and by joining the class that overtakes it.
                    behind = needed if is_tied else votes[truth] - votes[new] + (truth < new)
                    of_other = 1 / behind if new != truth and behind <= most else 0.0
                    of_key = max(1 / needed, 2 * of_other)
                shares[0, new], shares[1, new] = min(of_key, 1), min(of_other, 1)
            for part in range(2):
                for voter in voters[spans[query, level, part, 0] : spans[query, level, part, 1]]:
                    kind = int(labels[voter] != key)
                    for new in range(classes):
                        charges[level, voter, new] += weights[query] * shares[kind, new]
