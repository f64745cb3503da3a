"""Claim: bounds on the mass of a distribution above a point, from its Fourier coefficients.

On a circle, a step lies between two trigonometric polynomials of degree N whose gap is a Fejér
kernel (Vaaler, "Some extremal functions in Fourier analysis", 1985, Theorem 18). Their
expectations need only the first N coefficients, and differ by about the mass within 1/N of the
step. Positions are in turns of the circle, and coefficient k is the mean of exp(2 pi i k x).
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len, rfft

from evenhand.ir.schema import Floats, Integers

Waves = NDArray[np.complex128]

_MOST_SUMMED_DIRECTLY = 160


def step(count: int, start: float, stop: float) -> tuple[Waves, Waves]:
    """A and K such that the indicator of an arc is within K of A everywhere.

    Each is the real part of the sum of its k-th coefficient times exp(2 pi i k x).
    """
    orders = np.arange(1, count)
    share = orders / count
    # The cotangent is taken on the nearer side of one half, where it is well conditioned.
    cotangent = np.sign(0.5 - share) / np.tan(np.pi * np.minimum(orders, count - orders) / count)
    saw = (np.pi * share * (1 - share) * cotangent + share) / (np.pi * orders)
    at_start, at_stop = waves(np.array([-start, -stop]), count)[:, 1:]
    return (
        np.r_[stop - start, -1j * saw * (at_start - at_stop)],
        np.r_[1, (1 - share) * (at_start + at_stop)] / count,
    )


def arc_mass(coefficients: Waves, errors: Floats, start: float, stop: float) -> tuple[float, float]:
    """Bounds on the mass from `start` to `stop`. `errors` bounds each coefficient's error."""
    middle, kernel = step(len(coefficients), start, stop)
    error = (np.abs(middle) + np.abs(kernel)) @ errors + len(coefficients) * 2.0**-42
    centre, gap = (middle @ coefficients).real, (kernel @ coefficients).real + error
    return float(centre - gap), float(centre + gap)


def waves(positions: Floats, count: int) -> Waves:
    """exp(2 pi i k x) as (positions x, orders k below `count`), by products of two tables."""
    side = math.isqrt(count - 1) + 1
    turns = (positions % 1)[:, None] * np.arange(side)
    fine, coarse = np.exp(2j * np.pi * turns), np.exp(2j * np.pi * (turns * side % 1))
    products: Waves = coarse[:, :, None] * fine[:, None, :]
    return products.reshape(len(positions), side * side)[:, :count]


def transform(
    positions: Floats, masses: Floats, rows: Integers, shape: tuple[int, int], error: float
) -> tuple[Waves, Floats]:
    """A non-uniform FFT: coefficients of `shape` (rows, orders), and their errors (orders,).

    Each point mass belongs to a row, whose total is at most 1. The errors stay near or below
    `error`.
    """
    row_count, count = shape
    rounding = np.arange(1, count + 1) * 2.0**-42 + len(positions) * 2.0**-50
    if len(positions) <= _MOST_SUMMED_DIRECTLY:
        by_row = np.zeros((row_count, len(positions)))
        by_row[rows, np.arange(len(positions))] = masses
        return (by_row @ waves(positions, count).view(np.float64)).view(np.complex128), rounding

    # Spread each mass over a grid with a cubic B-spline, and divide its transform out again.
    # What remains is aliasing: at r = order / grid size, at most the sum of (r / (r + j))^4.
    size = next_fast_len(math.ceil(count * min(max((3 / error) ** 0.25, 4), 64)), real=True)
    cells, after = np.divmod(positions % 1 * size, 1)
    before = 1 - after
    spline = [before**3, 4 - 3 * after**2 * (1 + before), 4 - 3 * before**2 * (1 + after), after**3]
    spread = (np.array(spline) * (masses / 6)).T
    touched = (cells.astype(np.int64)[:, None] + np.arange(-1, 3)) % size
    ratio = np.arange(count) / size
    starts = np.searchsorted(rows, np.arange(row_count + 1))
    result = np.empty(shape, dtype=np.complex128)
    for row in range(row_count):
        own = slice(starts[row], starts[row + 1])
        result[row] = rfft(np.bincount(touched[own].ravel(), spread[own].ravel(), size))[:count]
    aliasing = 2.2 * (ratio / (1 - ratio)) ** 4
    return result.conj() / np.sinc(ratio) ** 4, aliasing + rounding
