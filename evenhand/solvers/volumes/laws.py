"""The distributions of real draws in floating point, each on a standard scale.

The one thing taken on trust is the library's normal tail: `normal_mass` allows it a relative
error of about 2^-44, and `ROUNDING` an absolute one. The tests hold both against a 60-digit series.
"""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from evenhand.ir.regions import Pieces
from evenhand.ir.schema import Floats

ROUNDING = 2.0**-46
"""Bounds the error of a mass or a partial mean, per unit of a law's `peak` density."""

REACH = 9.0
"""No standard value is further from 0, but for a mass far below `ROUNDING`."""

FAR = 40
"""The normal tail beyond this is too small for a float."""

_STEEPEST_NORMAL = 0.242


def standardized(value: Fraction | int, variance: Fraction, far: int = FAR) -> float:
    """The value in standard deviations, cut off at `far`."""
    top = value.numerator**2 * variance.denominator
    bottom = value.denominator**2 * variance.numerator
    size = far if top > far**2 * bottom else math.sqrt(top / bottom)
    return size if value.numerator > 0 else -size


def normal_mass(low: float, high: float) -> tuple[float, float]:
    """Bounds on a standard normal's mass between two points. They stay tight in the tails."""
    if low + high < 0:
        low, high = -high, -low
    near, far = math.erfc(low / math.sqrt(2)) / 2, math.erfc(high / math.sqrt(2)) / 2
    # Rounding a point z changes the tail beyond it by about z^2 times as much, relatively.
    error = (near * (16 + max(low, 0) ** 2) + far * (16 + high**2)) * 2.0**-48 + 1e-300
    return max(near - far - error, 0.0), min(near - far + error, 1.0)


class NormalLaw:
    peak = 1.0

    def below(self, points: Floats) -> Floats:
        masses: Floats = ndtr(points)
        return masses

    def mean_below(self, points: Floats) -> Floats:
        """The integral of x up to each point, apart from a constant."""
        return -_density(points)

    def variance(self, low: Floats, high: Floats, before: Floats, after: Floats) -> Floats:
        """At least the variance within an interval, given bounds on the mean's way to each end.

        A log-concave density varies no more than the uniform one, nor than an exponential one
        from either end, and cutting a normal never adds variance.
        """
        nearest = np.minimum(np.minimum(before, after), 1)
        variances: Floats = np.minimum((high - low) ** 2 / 12, nearest**2)
        return variances

    def shape(self, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats | None]:
        """Within each interval: the least and most density, and its steepest slope if smooth."""
        furthest = np.maximum(-low, high)
        most = _density(np.maximum(np.maximum(low, -high), 0))
        return _density(furthest), most, np.minimum(most * furthest, _STEEPEST_NORMAL)


class PiecesLaw:
    """A piecewise-uniform draw, moved and scaled to run from -1 to 1."""

    def __init__(self, draw: Pieces) -> None:
        self.center = (draw.edges[0] + draw.edges[-1]) / 2
        self.scale = draw.edges[-1] - self.center
        exact = [(edge - self.center) / self.scale for edge in draw.edges]
        pieces = zip(draw.masses, exact, exact[1:], strict=False)
        # A law this steep gives no bounds at all, since `ROUNDING` times its peak is far above 1.
        densities = [min(mass / (high - low), 2**100) for mass, low, high in pieces]
        self.edges = np.array(exact, dtype=float)
        self.masses = np.array(draw.below_edges, dtype=float)
        self.densities = np.array([0, *densities, 0], dtype=float)
        self.peak = max(float(self.densities.max()), 1.0) * len(densities)

    def standardized(self, value: Fraction) -> float:
        return float(min(max((value - self.center) / self.scale, Fraction(-1)), Fraction(1)))

    @cached_property
    def _means(self) -> Floats:
        parts = np.diff(self.masses) * (self.edges[:-1] + self.edges[1:]) / 2
        return np.concatenate([[0], np.cumsum(parts)])

    def below(self, points: Floats) -> Floats:
        masses: Floats = np.interp(points, self.edges, self.masses)
        return masses

    def mean_below(self, points: Floats) -> Floats:
        piece = np.searchsorted(self.edges, points, "right") - 1
        inside = (self.below(points) - self.masses[piece]) * (points + self.edges[piece]) / 2
        means: Floats = self._means[piece] + inside
        return means

    def variance(self, low: Floats, high: Floats, before: Floats, after: Floats) -> Floats:
        """Within one piece it is the uniform's. Bhatia and Davis's bound holds for any law."""
        is_flat = np.searchsorted(self.edges, low, "right") >= np.searchsorted(self.edges, high)
        return np.where(is_flat, (high - low) ** 2 / 12, before * after)

    def shape(self, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats | None]:
        first, last = np.searchsorted(self.edges, low, "right"), np.searchsorted(self.edges, high)
        ends, is_short = self.densities[[first, last]], last - first < 2
        most = np.where(is_short, ends.max(axis=0), self.densities.max())
        return ends.min(axis=0) * is_short, most, None


Law = NormalLaw | PiecesLaw
NORMAL = NormalLaw()


def _density(points: Floats) -> Floats:
    densities: Floats = np.exp(-0.5 * np.minimum(points * points, 1_000)) / math.sqrt(2 * math.pi)
    return densities
