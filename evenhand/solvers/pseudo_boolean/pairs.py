"""Claim: bounds on the probability that two pseudo-Boolean constraints hold together.

This is `threshold`'s method on two circles. Write each step as H = A + e, where |e| <= K, at a
coarse degree and at a fine one. Then, with primes for the fine degree,

    H1 H2 = A1' A2 + A1 A2' - A1 A2  +  e1 e2 + e1' A2 + A1 e2',

and |A| <= A + 2 K. No term is fine on both circles, so two thin strips of the joint Fourier
coefficients are enough: fine across each boundary, and coarse along it.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import PBConstraint
from evenhand.ir.network import BayesNet
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.pseudo_boolean import fourier
from evenhand.solvers.pseudo_boolean.fourier import Waves
from evenhand.solvers.pseudo_boolean.threshold import FourierSum

_FIRST_DEGREES = (96, 24)
_MOST_ROUNDS = 5
_MOST_COEFFICIENTS = 600_000
_MOST_PRODUCTS = 2 * 10**10
_MOST_WAVES = 2**23
_CELLS_IN_A_BLOCK = 2**21


def bound_pair(
    network: BayesNet, first: PBConstraint, second: PBConstraint, goal: SolverGoal
) -> Bounds | None:
    keys = [*first.low, *second.low]
    one, other = (FourierSum.of(network, each, goal, also=keys) for each in (first, second))
    if one is None or other is None:
        return None
    entries = sum(len(network[key].counts) for key in one.counted)
    if entries * _FIRST_DEGREES[1] > 2 * _MOST_WAVES:
        return ANY_PROBABILITY
    most = min(_MOST_COEFFICIENTS, _MOST_PRODUCTS // entries)
    best, (fine, coarse) = ANY_PROBABILITY, _FIRST_DEGREES
    for _ in range(_MOST_ROUNDS):
        if (found := _bounds((one, other), fine, coarse)) is None:
            break
        bounds, along, corner = found
        best &= bounds
        if goal.is_met(best):
            break
        # The gap along the boundaries falls with the degree, and at the corner with its square.
        width = max(goal.max_width, 1e-6)
        wanted = (fine * along / (0.6 * width), coarse * math.sqrt(corner / (0.3 * width)))
        wider = max(min(wanted[1], _MOST_WAVES / entries), coarse)
        finer = max(wanted[0], fine, wider)
        affordable = min(math.sqrt(most / (2 * finer * wider)), 1)
        if affordable < 1 / 2:  # The goal is far out of reach, so an eighth of the work will do.
            affordable /= math.sqrt(8)
        if finer * wider * affordable**2 < 1.1 * fine * coarse:
            break
        fine, coarse = math.ceil(finer * affordable), math.ceil(wider * affordable)
    return best


def _bounds(
    sums: Sequence[FourierSum], fine: int, coarse: int
) -> tuple[Bounds, float, float] | None:
    """Bounds at these degrees, and their width along the boundaries and at the corner."""
    strips = [_strip(sums[side], sums[1 - side], fine, coarse) for side in (0, 1)]
    if any(len(strip) < fine for strip in strips):
        return None

    def expected(side: int, across: Waves, along: Waves) -> float:
        both_ways = np.r_[along[:0:-1].conj() / 2, along[0], along[1:] / 2]
        return float((across @ strips[side][: len(across)] @ both_ways).real)

    entries = sum(len(sums[0].network[key].counts) for key in sums[0].counted)
    rounding = (len(sums[0].counted) + 2) * (fine + coarse) * 2.0**-41 + entries * 2.0**-50
    ends = []
    for sign in (-1, 1):
        arcs = [each.arc(possibly=sign > 0) for each in sums]
        sharp, soft = ([fourier.step(degree, *arc) for arc in arcs] for degree in (fine, coarse))
        middle, corner = -expected(0, soft[0][0], soft[1][0]), expected(0, soft[0][1], soft[1][1])
        along, size = 0.0, 1.0
        for side, (step, kernel) in enumerate(soft[::-1]):
            middle += expected(side, sharp[side][0], step)
            along += expected(side, sharp[side][1], step + 2 * kernel)
            size *= 2 * float(np.abs(np.concatenate([*sharp[side], *soft[side]])).sum())
        error = size * (rounding + 4 * sums[0].plan.rounding) + sum(each.bulk[2] for each in sums)
        ends.append(middle + sign * (along + corner + error))
    return Bounds.probability(*ends), 2 * max(along, 0), 2 * max(corner, 0)


def _strip(across: FourierSum, along: FourierSum, fine: int, coarse: int) -> Waves:
    """Joint coefficients (fine, 2 * coarse - 1), centered on order 0 of `along`. Empty if late."""
    network, width = across.network, 2 * coarse - 1
    contexts = sum(network[key].context_count for key in across.counted)
    longest = max(len(network[key].counts) for key in across.counted)
    block = max(_CELLS_IN_A_BLOCK // max(contexts * width, longest), 16)
    # Each entry's chance times its waves along the strip, which every block shares.
    weighted = {
        key: fourier.waves(others, width)
        * (network[key].chances * np.exp(-2j * np.pi * (others % 1 * (coarse - 1) % 1)))[:, None]
        for key in across.counted
        for others in [along.positions(key)]
    }
    strip = np.empty((fine, width), dtype=np.complex128)
    for start in range(0, fine, block):
        count, factors = min(block, fine - start), {}
        for key, second in weighted.items():
            positions = across.positions(key) % 1
            first = fourier.waves(positions, count)
            first *= np.exp(2j * np.pi * (positions * start % 1))[:, None]
            by_context = [first[a:b].T @ second[a:b] for a, b in pairwise(network[key].starts)]
            factors[key] = np.array(by_context).reshape(len(by_context), count * width)
        found = across.expected(factors, count * width)
        if len(found) < count * width or (across.goal.deadline.passed and start + count < fine):
            return strip[:0]
        strip[start : start + count] = found.reshape(count, width)
    return strip
