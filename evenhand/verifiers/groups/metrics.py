"""Claim: if every group's rate lies within its bounds, so does each comparison made here.

All arithmetic is in rationals. None stands for a value that is, or may be, undefined.
"""

from collections.abc import Sequence
from fractions import Fraction
from heapq import nlargest

from evenhand.ir.bounds import Bounds

Rates = Sequence[Bounds | None]

_ZERO, _ONE = Fraction(0), Fraction(1)


def ratio(rate: Bounds | None, base: Bounds | None) -> Bounds | None:
    if rate is None or base is None or not base.lower:
        return None
    return Bounds(rate.lower / base.upper, rate.upper / base.lower)


def ratios_to_best(rates: Rates) -> list[Bounds | None]:
    """Each rate over the highest one."""
    if not any(rate.lower for rate in rates if rate):
        return [None] * len(rates)

    def capped(numerator: Fraction, denominator: Fraction) -> Fraction:
        return _ONE if numerator >= denominator else numerator / denominator

    return [
        Bounds(capped(rate.lower, best.upper), capped(rate.upper, best.lower))
        if rate and best
        else None
        for rate, best in zip(rates, _best_of_the_others(rates), strict=True)
    ]


def shortfalls(rates: Rates) -> list[Bounds | None]:
    """How far each rate lies below the highest one."""
    return [
        Bounds(max(best.lower - rate.upper, _ZERO), max(best.upper - rate.lower, _ZERO))
        if rate and best
        else None
        for rate, best in zip(rates, _best_of_the_others(rates), strict=True)
    ]


def least(values: Rates) -> Bounds | None:
    known = [value for value in values if value]
    return Bounds(min(v.lower for v in known), min(v.upper for v in known)) if known else None


def greatest(values: Rates) -> Bounds | None:
    known = [value for value in values if value]
    return Bounds(max(v.lower for v in known), max(v.upper for v in known)) if known else None


def _best_of_the_others(rates: Rates) -> list[Bounds | None]:
    """No group is compared with itself, where the two ends of its bounds would meet."""
    lowers = nlargest(2, (rate.lower for rate in rates if rate))
    uppers = nlargest(2, (rate.upper for rate in rates if rate))
    return [
        Bounds(lowers[rate.lower == lowers[0]], uppers[rate.upper == uppers[0]])
        if rate and len(lowers) == 2
        else None
        for rate in rates
    ]
