"""Claim: a lower bound on the mass of the part of a box in which a linear function is not negative.

Each column's term is rounded down to a grid. Within a period of 0, the step is a line less a
sawtooth, which a trigonometric polynomial bounds (Vaaler, 1985). The expectation of that is a sum
over a few frequencies of the characteristic function, and each is the expected product that
variable elimination finds. One very low frequency stands in for the line.
"""

import math
import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.schema import Floats, Integers
from evenhand.solvers.ensembles.relu.boxes import ColumnTable, SortedSpace
from evenhand.support.jit import machine_code

WAVES = 32
_PERIOD = 32 * WAVES
# Far above the rounding of the waves, of their sums and of the elimination, as a share of the mass.
_ROUNDING = 2.0**-20
_SLOW = 2.0**-7
_NUMBERS_IN_A_BATCH = 2**17


@cache
def _minorant() -> tuple[float, NDArray[Any], Floats]:
    """Its constant, its coefficients, and each point's waves as reals, from -1 to 2 periods."""
    share = np.arange(1, WAVES) / WAVES
    damping = np.pi * share * (1 - share) / np.tan(np.pi * share) + share
    weights = np.r_[-1j / _SLOW, (share - 1 - 1j * damping / (np.pi * share)) / WAVES]
    points = np.arange(-_PERIOD, 2 * _PERIOD)
    waves = np.exp(1j * np.outer(points / _PERIOD, [_SLOW, *2 * np.pi * np.arange(1, WAVES)]))
    # The constant is found by trying every point, so the bound does not rest on the formula.
    constant = ((points >= 0) - (waves @ weights).real)[: 2 * _PERIOD].min() - _ROUNDING
    return float(constant), weights, waves.view(float)


def mass_above(
    space: SortedSpace, ranges: Integers, functions: Floats, reach: Floats, masses: Floats
) -> Floats:
    """A bound for each box. About the mass within `reach / WAVES / 2` of 0 is lost.

    The functions must allow for the rounding of their terms, and lie within their `reach` of 0.
    """
    constant, weights, waves = _minorant()
    scaled = functions * ((0.94 * _PERIOD - len(space.position) - 2) / reach)[:, None]
    add_waves = machine_code(_add_waves, (sys.modules[__name__],))
    contexts = len(space.columns.totals)
    batch, found = max(_NUMBERS_IN_A_BATCH // (2 * WAVES * contexts), 16), np.empty(len(masses))
    for part in (slice(at, at + batch) for at in range(0, len(masses), batch)):
        count = len(masses[part])
        sums, offsets = np.zeros((contexts, count, 2 * WAVES)), np.empty(count, dtype=np.int64)
        add_waves(space.columns, ranges[part], scaled[part], waves, sums, offsets)
        products = space.expect(sums.view(complex).reshape(contexts, -1)).reshape(count, WAVES)
        found[part] = ((products * waves[offsets].view(complex)) @ weights).real
    return np.asarray(np.maximum(constant * masses + found, 0))


def _add_waves(
    columns: ColumnTable, ranges: Integers, functions: Floats, waves: Floats, sums: Floats,
    offsets: Integers,
) -> None:  # fmt: skip
    """Add up chance times waves, for each context and box. `offsets` get the rest's grid point.

    A range is cut into pieces. Each counts with its least term, less the least of the range.
    """
    for box in range(len(ranges)):
        function, offset = functions[box], functions[box, 0]
        for column in range(len(columns.firsts)):
            start, stop = ranges[box, column, 0], ranges[box, column, 1]
            least = _term(columns, column, function, start, stop, 1.0)
            span = -_term(columns, column, function, start, stop, -1.0) - least
            pieces = 1 + int(3 * math.sqrt(span))
            step = 1 if columns.is_listed[column] else (stop - start + pieces - 1) // pieces
            offset += least
            for first in range(start, stop, step):
                end = min(first + step, stop)
                term = _term(columns, column, function, first, end, 1.0) - least
                wave = waves[_PERIOD + int(term)]
                for context in range(columns.contexts[column], columns.contexts[column + 1]):
                    below, into = columns.below[columns.below_firsts[context] :], sums[context, box]
                    chance = (below[end] - below[first]) / columns.totals[context]
                    if chance != 0:
                        for at in range(2 * WAVES):
                            into[at] += chance * wave[at]
        offsets[box] = _PERIOD + math.floor(offset)


def _term(
    columns: ColumnTable, column: int, function: Floats, start: int, stop: int, sign: float
) -> float:
    """The least of `sign` times the column's term in a range."""
    first = columns.features[column]
    if columns.is_listed[column]:
        least = math.inf
        for outcome in range(start, stop):
            least = min(least, sign * function[first + outcome])
        return least
    least = 0.0
    for feature in range(first, columns.features[column + 1]):
        own, slope = columns.moments[columns.feature_firsts[feature] :], sign * function[feature]
        least += min(slope * own[start, 0], slope * own[stop - 1, 0])
    return least
