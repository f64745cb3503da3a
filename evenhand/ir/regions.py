"""Independent real draws, and sets of their values that linear inequalities mark out.

Every draw has a density, so a boundary has probability 0 and `<` is as good as `<=`.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate


@dataclass(frozen=True, eq=False)
class Normal:
    """A normal draw with mean 0."""

    variance: Fraction


@dataclass(frozen=True, eq=False)
class Pieces:
    """A draw that is uniform between each edge and the next."""

    edges: Sequence[Fraction]
    masses: Sequence[Fraction]
    """They sum to 1. A gap between pieces has mass 0."""

    @cached_property
    def below_edges(self) -> list[Fraction]:
        return list(accumulate(self.masses, initial=Fraction(0)))

    @cached_property
    def has_gaps(self) -> bool:
        return not all(self.masses)

    def below(self, point: Fraction) -> Fraction:
        """The probability of a value under the point."""
        piece = bisect_right(self.edges, point) - 1
        if not 0 <= piece < len(self.masses):
            return Fraction(piece >= 0)
        start, stop = self.edges[piece : piece + 2]
        if point == start:
            return self.below_edges[piece]
        return self.below_edges[piece] + self.masses[piece] * (point - start) / (stop - start)


Draw = Normal | Pieces

Direction = tuple[tuple[int, int], ...]
"""Positions of draws in rising order, with weights that share no factor. The first is positive.

So parallel inequalities have the same direction, and a draw on its own has weight 1.
"""


@dataclass(frozen=True, eq=False)
class Inequality:
    """The weighted sum of the draws is below the bound."""

    direction: Direction
    bound: Fraction


@dataclass(frozen=True, eq=False)
class Fork:
    test: Inequality
    below: "Fork | bool"
    above: "Fork | bool"


@dataclass(frozen=True, eq=False)
class Region:
    """The values of the draws that the tree of inequalities leads to True."""

    draws: Sequence[Draw]
    tree: Fork | bool
