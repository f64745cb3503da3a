"""Bounds on a sum of bounded numbers."""

from collections.abc import Sequence
from fractions import Fraction

from evenhand.ir.bounds import Bounds


def weighted_sum(terms: Sequence[Bounds], weights: Sequence[Fraction] | None = None) -> Bounds:
    """No weight may be negative. By default each is 1."""
    pairs = list(zip(terms, weights or [Fraction(1)] * len(terms), strict=True))
    return Bounds(
        sum((term.lower * weight for term, weight in pairs), Fraction(0)),
        sum((term.upper * weight for term, weight in pairs), Fraction(0)),
    )
