"""Independent real draws, and sets of their values that linear inequalities mark out.

Every draw has a density, so a boundary has probability 0 and `<` is as good as `<=`.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate


@dataclass(frozen=True, eq=False)
class NormalDraw:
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


Draw = NormalDraw | Pieces

Direction = tuple[tuple[int, int], ...]
"""Positions of draws in rising order, with weights that share no factor. The first is positive.

So parallel inequalities have the same direction, and a draw on its own has weight 1.
"""


@dataclass(frozen=True, eq=False)
class Inequality:
    """The weighted sum of the draws is below the bound."""

    direction: Direction
    bound: Fraction


class Fork:
    """A test, and what follows on each side of it. Several forks may lead to the same one."""

    def __init__(self, test: Inequality, below: "Fork | bool", above: "Fork | bool") -> None:
        self.test, self.below, self.above = test, below, above
        self.tested: int = mask(position for position, _ in test.direction)
        """A mask of the draws that are tested here or further on."""
        for side in (below, above):
            if isinstance(side, Fork):
                self.tested |= side.tested


@dataclass(frozen=True, eq=False)
class LinearRegion:
    """The values of the draws that the tree of inequalities leads to True."""

    draws: Sequence[Draw]
    tree: Fork | bool


def mask(positions: Iterable[int]) -> int:
    """A set of draws as the bits of a number."""
    bits = 0
    for position in positions:
        bits |= 1 << position
    return bits


def tied_sets(directions: Iterable[Direction]) -> list[tuple[int, list[Direction]]]:
    """The connected components of directions that share draws, each with its mask of draws."""
    sets: list[tuple[int, list[Direction]]] = []
    seen = 0
    for direction in directions:
        bits, members = mask([position for position, _ in direction]), [direction]
        if bits & seen:
            tied = [each for each in sets if each[0] & bits]
            sets = [each for each in sets if not each[0] & bits]
            for other_bits, others in tied:
                bits, members = bits | other_bits, members + others
        seen |= bits
        sets.append((bits, members))
    return sets
