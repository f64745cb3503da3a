"""Claim: a lower bound on the mass of the part of a box in which a linear function is not negative.

Each column's term is rounded down to a grid, on which the sum stays above minus half a period.
Selberg's trigonometric polynomial lies below the square wave that is 1 on the next half (Vaaler,
1985), so its expectation is a lower bound. That is a sum over a few frequencies of the
characteristic function, and each is the expected product that variable elimination finds.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from evenhand.ir.network import Key
from evenhand.ir.schema import Floats, Integers
from evenhand.solvers.ensembles.relu.boxes import SortedColumn, SortedSpace

# Far above the rounding of the waves, of their sums and of the elimination, as a share of the mass.
_ROUNDING = 2.0**-20
_NUMBERS_IN_A_BATCH = 2**18


@cache
def _minorant(degree: int, period: int) -> tuple[float, NDArray[Any], Floats]:
    """Its constant, its coefficients, and each grid point's waves as (period, 2 * degree) reals."""
    orders = np.arange(1, degree + 1)
    share = orders / (degree + 1)
    damping = np.pi * share * (1 - share) / np.tan(np.pi * share) + share
    weights = np.where(orders % 2, -2j * damping / (np.pi * orders), 2 * (share - 1) / (degree + 1))
    points = np.arange(period)
    waves = np.exp(2j * np.pi * points / period)[np.outer(points, orders) % period]
    # The constant is found by trying every point, so the bound does not rest on the formula.
    constant = ((points < period // 2) - (waves @ weights).real).min() - _ROUNDING
    return float(constant), weights, waves.view(float)


def mass_above(
    space: SortedSpace,
    ranges: tuple[Integers, Integers],
    functions: Floats,
    reach: Floats,
    masses: Floats,
    degree: int,
) -> Floats:
    """A bound for each box. About a `degree`th of the function's range around 0 is lost.

    `functions` has each box's slopes and then its offset, which must allow for the rounding of the
    terms. None falls below minus its `reach`, which is positive.
    """
    columns = len(space.columns)
    period = max(32 * degree, 2 ** (8 * columns).bit_length())
    constant, weights, waves = _minorant(degree, period)
    scaled = functions * ((0.46 * period - columns - 2) / reach)[:, None]
    contexts = sum(len(each.below) for each in space.columns)
    batch = max(_NUMBERS_IN_A_BATCH // (degree * contexts), 64)
    found = np.concatenate(
        [
            _characteristic(space, ranges[0][part], ranges[1][part], scaled[part], waves)
            for part in (slice(at, at + batch) for at in range(0, len(masses), batch))
        ]
    )
    return np.asarray(np.maximum(constant * masses + (found @ weights).real, 0))


def _characteristic(
    space: SortedSpace, starts: Integers, stops: Integers, functions: Floats, waves: Floats
) -> NDArray[Any]:
    """Each box's sum, over its points, of probability times waves: (boxes, degree)."""
    count, degree = len(starts), waves.shape[1] // 2
    chances, cells, lengths = [], [], []
    for at, (column, span) in enumerate(zip(space.columns, space.spans, strict=True)):
        edges = _pieces(column, starts[:, at], stops[:, at], degree)
        own = column.chances(edges[:, :-1], edges[:, 1:])
        occurs = own > 0
        terms = _least_terms(column, edges, functions[:, span])
        chances.append(own[occurs])
        cells.append(np.broadcast_to(terms, own.shape)[occurs])
        lengths.append(occurs.sum(axis=2).ravel())

    def on_grid(values: Floats) -> Integers:
        return np.floor(values).astype(np.int64) & (len(waves) - 1)

    rows = np.cumsum(np.concatenate([[0], *lengths]))
    entries = np.concatenate(chances), on_grid(np.concatenate(cells)), rows
    sums = (csr_array(entries, shape=(len(rows) - 1, len(waves))) @ waves).view(complex)
    ends = np.cumsum([len(each.below) for each in space.columns])
    factors = np.split(sums.reshape(ends[-1], -1), ends[:-1])

    def factor(key: Key, part: slice) -> NDArray[Any]:
        return factors[space.position[key]][:, part]

    products = space.plan.expect(factor, count * degree, None).reshape(count, degree)
    return np.asarray(products * waves[on_grid(functions[:, -1])].view(complex))


def _pieces(column: SortedColumn, starts: Integers, stops: Integers, most: int) -> Integers:
    """Edges (boxes, pieces + 1) that cut each range into its outcomes, or into equal widths."""
    longest = int((stops - starts).max())
    count = longest if column.is_listed else min(longest, most)
    edges = np.minimum(starts[:, None] + np.arange(count + 1), stops[:, None])
    if count < longest:
        long = np.flatnonzero(stops - starts > count)
        low, high = column.place[starts[long], None], column.place[stops[long] - 1, None]
        inner = column.place.searchsorted(low + (high - low) * (np.arange(1, count) / count))
        edges[long, 1:-1] = inner.clip(starts[long, None], stops[long, None])
        edges[:, -1] = stops
    return np.asarray(edges)


def _least_terms(column: SortedColumn, edges: Integers, slopes: Floats) -> Floats:
    """The least of the column's term in each piece. That of an empty piece means nothing."""
    firsts = np.minimum(edges[:, :-1], len(column.table) - 1)
    if column.is_listed:
        return np.take_along_axis(slopes @ column.table.T, firsts, axis=1)
    ends = column.table[firsts], column.table[edges[:, 1:] - 1]
    return np.asarray(np.minimum(*(each * slopes[:, None] for each in ends)).sum(axis=2))
