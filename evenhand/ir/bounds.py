"""A number known to lie between two others. The ends are rationals, so arithmetic is exact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from evenhand.ir.verdict import Verdict

# Bounds this close differ only by floating-point rounding, and are reported as one number.
_ROUNDING = Fraction(1, 10**10)


def as_written(number: float | Fraction) -> Fraction:
    """The decimal that a user typed: 0.8 is 4/5, not the float just above it."""
    return Fraction(str(number))


@dataclass(frozen=True)
class Bounds:
    lower: Fraction
    upper: Fraction

    @classmethod
    def exactly(cls, value: Fraction | int) -> "Bounds":
        return cls(Fraction(value), Fraction(value))

    @classmethod
    def probability(cls, lower: float, upper: float) -> "Bounds":
        """Bounds from floats that were already rounded outward, cut to the range 0 to 1."""
        return cls(Fraction(min(max(lower, 0.0), 1.0)), Fraction(max(min(upper, 1.0), 0.0)))

    @property
    def width(self) -> Fraction:
        return self.upper - self.lower

    @property
    def is_exact(self) -> bool:
        return self.width <= _ROUNDING

    @property
    def complement(self) -> "Bounds":
        """Bounds on one minus the number."""
        return Bounds(1 - self.upper, 1 - self.lower)

    def __and__(self, other: "Bounds") -> "Bounds":
        """What two bounds on the same number say together."""
        return Bounds(max(self.lower, other.lower), min(self.upper, other.upper))

    def at_least(self, threshold: Fraction) -> Verdict:
        if self.lower >= threshold:
            return Verdict.CERTIFIED
        return Verdict.REFUTED if self.upper < threshold else Verdict.UNKNOWN

    def at_most(self, threshold: Fraction) -> Verdict:
        return Bounds(-self.upper, -self.lower).at_least(-threshold)

    def to_list(self) -> list[float]:
        """Two floats: equal when the bounds are exact, and rounded outward otherwise."""
        if self.is_exact:
            middle = (self.lower + self.upper) / 2
            return [
                float(round(middle) if self.lower <= round(middle) <= self.upper else middle)
            ] * 2
        return self.rounded_outward()

    def rounded_outward(self) -> list[float]:
        lower, upper = float(self.lower), float(self.upper)
        return [
            lower if lower <= self.lower else math.nextafter(lower, -math.inf),
            upper if upper >= self.upper else math.nextafter(upper, math.inf),
        ]


ANY_PROBABILITY = Bounds(Fraction(0), Fraction(1))


def weighted_sum(terms: Sequence[Bounds], weights: Sequence[Fraction] | None = None) -> Bounds:
    """Bounds on the sum. No weight may be negative, and by default each is 1."""
    pairs = list(zip(terms, weights or [Fraction(1)] * len(terms), strict=True))
    return Bounds(
        sum((term.lower * weight for term, weight in pairs), Fraction(0)),
        sum((term.upper * weight for term, weight in pairs), Fraction(0)),
    )
