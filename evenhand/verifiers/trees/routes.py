"""A quick stand-in for the learner along one query's path, on class counts by bins of values.

Nothing here proves anything: it only guides `local_search.py`, whose witnesses are replayed.

A cut's *strength* is the root of the cost that it saves. With two classes and Gini that is linear
in the flips, so a gap in strength converts to a number of flips.
"""

import math
from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Floats, Integers
from evenhand.support.jit import compiled
from evenhand.verifiers.trees.bins import ValueBins
from evenhand.verifiers.trees.impurity import cost
from evenhand.verifiers.trees.sweeps import Positions

_DRAWS = 48
"""Rows looked at for each flip."""


class Route(NamedTuple):
    """A query's path. The node on each level holds the first `sizes[level]` of `rows`."""

    rows: Positions
    sizes: Integers
    cuts: Integers
    """By level: the feature, or -1 at a leaf, and the last bin on the left."""
    counts: Floats
    """By level, bin and class."""
    totals: Floats
    """By level and class."""

    def copy(self) -> "Route":
        return Route._make(each.copy() for each in self)


@compiled
def _count(bins: ValueBins, route: Route, level: int, row: int, label: int, times: int) -> None:
    route.totals[level, label] += times
    for feature in range(bins.codes.shape[1]):
        route.counts[level, bins.starts[feature] + bins.codes[row, feature], label] += times


@compiled
def _sweep(
    bins: ValueBins,
    route: Route,
    level: int,
    entropy: bool,
    least_leaf: int,
    lefts: Floats,
    out: Floats,
) -> int:
    """Write the class counts left of the cut after each bin, and its strength, or -1 if there is
    no such cut. Returns the strongest."""
    counts, totals, classes = route.counts[level], route.totals[level], lefts.shape[1] // 2
    whole, best = cost(totals, entropy), 0
    for feature in range(len(bins.starts) - 1):
        passed = 0.0
        for slot in range(bins.starts[feature], bins.starts[feature + 1]):
            before, squares, others = passed, 0.0, 0.0
            for label in range(classes):
                left = counts[slot, label] + (lefts[slot - 1, label] if before else 0.0)
                lefts[slot, label], lefts[slot, classes + label] = left, totals[label] - left
                passed += counts[slot, label]
                squares, others = squares + left**2, others + (totals[label] - left) ** 2
            out[slot], rest = -1, route.sizes[level] - passed
            if passed > before and min(passed, rest) >= least_leaf:
                split = passed - squares / passed + rest - others / rest
                if entropy:
                    split = cost(lefts[slot, :classes], True) + cost(lefts[slot, classes:], True)
                out[slot] = math.sqrt(max(whole - split, 0))
                best = slot if out[slot] > out[best] else best
    return best


@compiled
def descend(
    bins: ValueBins,
    route: Route,
    first: int,
    labels: Integers,
    query: Floats,
    prediction: int,
    entropy: bool,
    least_leaf: int,
    stakes: Floats,
    dislikes: Floats,
) -> float:
    """Redraw the route from level `first`, and return a guess of the flips that it takes.

    Of the cuts that a level's stake of flips may make win, it takes the one that leaves the
    prediction the least lead, times the feature's dislike. With no stake it acts as the learner.
    """
    classes, depth = route.totals.shape[1], len(route.cuts)
    sides, strengths = np.zeros((len(bins.lows), 2 * classes)), np.zeros(len(bins.lows))
    dearest = 0.0
    for level in range(first, depth):
        best = _sweep(bins, route, level, entropy, least_leaf, sides, strengths)
        size, chosen, least, needed, to_left = route.sizes[level], -1, math.inf, 0.0, True
        for feature in range(len(query)):
            end = bins.starts[feature + 1]
            for slot in range(bins.starts[feature], end):
                if strengths[slot] < 0 or not (stakes[level] or slot == best):
                    continue
                after = slot + 1
                while after < end - 1 and strengths[after] < 0:
                    after += 1
                left = query[feature] <= bins.highs[slot] / 2 + bins.lows[after] / 2
                near, far = (0, classes) if left else (classes, 0)
                own, rival = 0.0, 0.0
                for label in range(classes):
                    own += sides[slot, near + label]
                    rival = max(rival, sides[slot, near + label] * (label != prediction))
                held, other = sides[slot, near + prediction], sides[slot, far + prediction]
                rest, gap = size - own, strengths[best] - strengths[slot]
                spare = held if own < rest else rest - other
                if held * rest > other * own:  # The cut favors the prediction.
                    if level == depth - 1:
                        gap += 2 * strengths[slot]
                    else:
                        spare = own - held if own < rest else other
                # Flips on the smaller side count for more, while it has rows to flip.
                gap /= math.sqrt(2 * own * rest / size)
                flips = min(gap * min(own, rest), spare)
                flips += (gap - flips / min(own, rest)) * max(own, rest)
                score = max(held - rival + 1, 0) / 2
                if level == depth - 1:
                    flips = score = max(flips, score) + min(flips, score) / 4
                elif flips > 2 * stakes[level] and slot != best:
                    continue
                score = (score + 1 + flips / 8) * dislikes[level, feature]
                if score < least:
                    chosen, least, needed, to_left = feature, score, flips, left
                    route.cuts[level, 1] = slot
        route.cuts[level, 0], dearest = chosen, max(dearest, needed)
        _divide(bins, route, level, labels, to_left)
    return dearest


@compiled
def _divide(bins: ValueBins, route: Route, level: int, labels: Integers, left: bool) -> None:
    """Make the next level's node from one side of this level's cut."""
    feature, rows, size = route.cuts[level, 0], route.rows, route.sizes[level]
    kept = size
    if feature >= 0:
        kept, last = 0, route.cuts[level, 1] - bins.starts[feature]
        for position in range(size):
            row = rows[position]
            if (bins.codes[row, feature] <= last) == left:
                rows[position], rows[kept] = rows[kept], row
                kept += 1
    route.sizes[level + 1], subtracts = kept, 2 * kept > size
    for label in range(route.totals.shape[1]):
        route.totals[level + 1, label] = route.totals[level, label] * subtracts
        for slot in range(len(bins.lows)):
            route.counts[level + 1, slot, label] = route.counts[level, slot, label] * subtracts
    for row in rows[kept:size] if subtracts else rows[:kept]:
        _count(bins, route, level + 1, row, labels[row], -1 if subtracts else 1)


@compiled
def _slope(counts: Floats, old: int, new: int, entropy: bool) -> float:
    """What the cost of some rows gains for each flip from `old` to `new`."""
    if entropy:
        return math.log((counts[old] + 0.5) / (counts[new] + 0.5))
    size = 0.0
    for label in range(len(counts)):
        size += counts[label]
    return float(2 * (counts[old] - counts[new]) / size)


@compiled
def _pressures(
    bins: ValueBins,
    route: Route,
    pair: tuple[int, int],
    entropy: bool,
    least_leaf: int,
    margin: float,
    sides: Floats,
    strengths: Floats,
    cuts: Integers,
    pulls: Floats,
) -> tuple[int, float]:
    """List the cuts to weaken or strengthen, each with the worth of a flip on its two sides.

    Returns their number, and about how many flips the route still lacks.
    """
    (old, new), classes, listed, lacking = pair, route.totals.shape[1], 0, 0.0
    for level in range(len(route.cuts)):
        if route.cuts[level, 0] < 0:
            break
        _sweep(bins, route, level, entropy, least_leaf, sides, strengths)
        own, mine, worst, weights = route.cuts[level, 1], listed, 0.0, 0.0
        base = _slope(route.totals[level], old, new, entropy)
        for feature in range(-1, len(bins.starts) - 1):  # The route's own cut comes first.
            slot = own if feature < 0 else -1
            for other in range(bins.starts[max(feature, 0)], bins.starts[feature + 1]):
                if other != own and strengths[other] > (strengths[slot] if slot >= 0 else 0):
                    slot = other
            if slot < 0:
                continue
            cuts[listed, 0], cuts[listed, 2] = level, slot
            cuts[listed, 1] = route.cuts[level, 0] if feature < 0 else feature
            for side in range(2):
                slope = _slope(
                    sides[slot, side * classes : (side + 1) * classes], old, new, entropy
                )
                pulls[listed, side] = (base - slope) / (2 * strengths[slot] + 1e-9)
            if feature >= 0:
                rate = 1e-9 + max(abs(pulls[mine, 0]), abs(pulls[mine, 1]))
                rate += abs(pulls[listed, 0] - pulls[listed, 1]) / 2
                behind = (strengths[slot] - strengths[own]) / rate
                if behind + margin <= 0:
                    continue
                worst, weight = max(worst, behind), (behind + margin) / rate
                weights += weight
                for side in range(2):
                    pulls[listed, side] *= -weight
            listed += 1
        for side in range(2):
            pulls[mine, side] *= weights
        lacking += worst
    return listed, lacking


@compiled
def force(
    bins: ValueBins,
    route: Route,
    labels: Integers,
    pair: tuple[int, int],
    payers: Integers,
    remaining: Floats,
    entropy: bool,
    least_leaf: int,
    seed: int,
) -> float:
    """Flip `labels` between a pair of classes, so that the route's cuts win and its leaf votes for
    the second. Returns about how many more flips that would take.

    `payers` has the term that pays for each row's flip, or -1. Each flip is the best of a few drawn
    rows, and once the budget is spent it replaces a worse one.
    """
    np.random.seed(seed)  # noqa: NPY002 - numba's generator, of which each thread has its own.
    (old, new), depth, budget = pair, len(route.cuts), 0
    for each in remaining:
        budget += int(each)
    sides = np.zeros((len(bins.lows), 2 * route.totals.shape[1]))
    strengths, room = np.zeros(len(bins.lows)), depth * len(bins.starts)
    cuts, pulls = np.zeros((room, 3), np.int64), np.zeros((room, 2))
    flipped, is_flipped = np.zeros(budget + 1, np.int64), np.zeros(len(labels), np.int64)
    made, batch, least, since = 0, 1 + budget // 16, math.inf, 0
    for turn in range(80):
        margin = 0.5 + batch / 2
        listed, lacking = _pressures(
            bins, route, pair, entropy, least_leaf, margin, sides, strengths, cuts, pulls
        )
        short = (route.totals[depth, old] - route.totals[depth, new] + (old < new)) / 2
        lacking += max(short, 0)
        least, since = min(least, lacking), 0 if lacking < least else since + 1
        is_spent = turn * (1 + budget // 16) > budget
        if lacking <= 1e-6 or (is_spent and (since > 6 or least > 2 + budget / 3)):
            break
        batch = max(batch * 7 // 8, 1) if is_spent else batch
        for _ in range(batch):
            best, worst, gain, loss = -1, -1, 0.0, math.inf
            for draw in range(_DRAWS + min(made, _DRAWS) * (made >= budget or is_spent)):
                entry = draw - _DRAWS if made <= _DRAWS else int(np.random.random() * made)  # noqa: NPY002
                if draw < _DRAWS:
                    position = int(np.random.random() * route.sizes[draw % (depth + 1)])  # noqa: NPY002
                else:
                    position = flipped[entry]
                row = route.rows[position]
                if draw < _DRAWS and (payers[row] < 0 or is_flipped[row]):
                    continue
                worth = max(short + margin, 0) * (position < route.sizes[depth])
                for line in range(listed):
                    if position >= route.sizes[cuts[line, 0]]:
                        break
                    slot = bins.starts[cuts[line, 1]] + bins.codes[row, cuts[line, 1]]
                    worth += pulls[line, int(slot > cuts[line, 2])]
                worth *= 1 if labels[row] == old else -1
                if draw < _DRAWS and worth > gain:
                    best, gain = position, worth
                elif draw >= _DRAWS and -worth < loss:
                    worst, loss = entry, -worth
            if worst >= 0 and loss < (gain if made >= budget else 0):
                row = _flip(bins, route, labels, flipped[worst], old + new)
                made, is_flipped[row] = made - 1, 0
                flipped[worst] = flipped[made]
                remaining[payers[row]] += 1
            if best >= 0 and remaining[payers[route.rows[best]]] > 0:
                row = _flip(bins, route, labels, best, old + new)
                flipped[made], is_flipped[row] = best, 1
                made += 1
                remaining[payers[row]] -= 1
    return least


@compiled
def _flip(bins: ValueBins, route: Route, labels: Integers, position: int, both: int) -> int:
    row = int(route.rows[position])
    for level in range(len(route.sizes)):
        if position < route.sizes[level]:
            _count(bins, route, level, row, labels[row], -1)
            _count(bins, route, level, row, both - labels[row], 1)
    labels[row] = both - labels[row]
    return row
