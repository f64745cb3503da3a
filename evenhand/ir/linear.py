"""Exact linear expressions. Whole numbers over one denominator are far quicker than Fractions."""

import math
from collections.abc import Hashable, Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple


class Linear(NamedTuple):
    """The constant plus each unknown times its weight, all over a positive denominator."""

    weights: Mapping[Any, int]
    """None is 0, so an expression without weights is a number."""
    constant: int = 0
    denominator: int = 1

    @classmethod
    def of(cls, unknown: Hashable) -> "Linear":
        return cls({unknown: 1})

    @property
    def number(self) -> Fraction:
        return Fraction(self.constant, self.denominator)

    def plus(self, other: "Linear", sign: int = 1) -> "Linear":
        return combine([(1, self), (sign, other)])

    def times(self, other: "Linear") -> "Linear | None":
        """None if the product is not linear."""
        if self.weights and other.weights:
            return None
        factor, rest = (other, self) if self.weights else (self, other)
        return combine([(factor.constant, rest)], 0, factor.denominator)

    def over(self, other: "Linear") -> "Linear | None":
        """None unless the divisor is a number other than 0."""
        if other.weights or not other.constant:
            return None
        sign = 1 if other.constant > 0 else -1
        return combine([(sign * other.denominator, self)], 0, abs(other.constant))


def combine(terms: Iterable[tuple[int, Linear]], constant: int = 0, denominator: int = 1) -> Linear:
    """The constant plus each expression times its factor, over the denominator, in lowest terms."""
    terms = list(terms)
    common = math.lcm(*[term.denominator for _, term in terms])
    constant *= common
    weights: dict[Any, int] = {}
    for factor, term in terms:
        factor *= common // term.denominator
        constant += factor * term.constant
        for unknown, weight in term.weights.items():
            weights[unknown] = weights.get(unknown, 0) + factor * weight
    denominator *= common
    shared = math.gcd(denominator, constant, *weights.values())
    reduced = {unknown: weight // shared for unknown, weight in weights.items() if weight}
    return Linear(reduced, constant // shared, denominator // shared)
