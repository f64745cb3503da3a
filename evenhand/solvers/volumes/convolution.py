"""Claim: bounds on the mass of a polytope with one sum, however many draws are in it.

Each term is rounded down to a grid, and the terms' distributions are convolved. The true sum is at
least the rounded one, and less than one step of the grid for each term above it.
"""

import math

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from evenhand.ir.schema import Floats
from evenhand.solvers.volumes.laws import ROUNDING
from evenhand.solvers.volumes.polytopes import Polytope

_FIRST_STEPS_PER_TERM = 128


class Convolution:
    def __init__(self, polytope: Polytope, importance: Floats) -> None:
        self.polytope, self.importance = polytope, importance
        self.steps = _FIRST_STEPS_PER_TERM * len(polytope.laws)
        self.least, self.most = 0.0, 1.0
        self.refine()

    def bounds(self) -> tuple[Floats, Floats]:
        return np.array([self.least]), np.array([self.most])

    def refine(self) -> int:
        """Halve the grid's step. Returns the work done."""
        polytope, count = self.polytope, len(self.polytope.laws)
        weights = polytope.weights[0]
        spans = np.abs(weights) * (polytope.high - polytope.low)
        step = max(spans.sum(), 1e-9) / self.steps
        size: int = next_fast_len(self.steps + 2 * count, real=True)
        spectrum, start = np.ones(size // 2 + 1, dtype=complex), 0.0
        terms = zip(polytope.laws, weights, spans, polytope.low, polytope.high, strict=True)
        for law, weight, span, low, high in terms:
            first, last = (low, high) if weight > 0 else (high, low)
            shares = np.arange(math.ceil(span / step)) * step / max(span, 1e-300)
            points = np.append(first + (last - first) * shares if span else first, last)
            spectrum *= rfft(np.abs(np.diff(law.below(points))), size)
            start += weight * first
        masses = irfft(spectrum, size)
        sums = start + step * np.arange(size)
        least, most = polytope.ends[0]
        surely = masses[(sums >= least) & (sums + count * step <= most)].sum()
        possibly = masses[(sums + count * step >= least) & (sums <= most)].sum()
        error = polytope.slack + ROUNDING * size * sum(law.peak for law in polytope.laws)
        self.least, self.most = max(self.least, surely - error), min(self.most, possibly + error)
        self.steps *= 2
        return 3 * size * (count + 3) + 5_000 * count
