"""Arithmetic on columns in double precision: its value on rows, and bounds on it over boxes.

Claim: `enclose` covers every value that `evaluate` gives. Rounding keeps the order of numbers, so
the four basic operations are at their extremes at the ends of their operands, with nothing to add.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evenhand.ir.schema import Flags, Floats

EXACT_INTEGERS = 2.0**53
_FEW_ROUNDINGS = 2.0**-48


@dataclass(frozen=True)
class Operand:
    key: Hashable


@dataclass(frozen=True)
class Applied:
    name: str
    """A key of `FUNCTIONS`."""
    operands: tuple["Expression", ...]


Expression = Operand | Applied | float

# The functions that never fall, each with the number below which it gives a gap.
RISING = {
    **dict.fromkeys(("positive", "floor", "ceil", "arcsinh", "cbrt", "exp", "tanh"), -np.inf),
    **dict.fromkeys(("log", "log2", "log10", "sqrt"), 0.0),
    "log1p": -1.0,
}
_EXACT = ("positive", "floor", "ceil", "sqrt")
_OTHERS = "add subtract multiply divide minimum maximum negative absolute square power isnan"
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*RISING, *_OTHERS.split())},
    **{name: getattr(np, name) for name in ("greater", "greater_equal", "equal", "where")},
    "fill": lambda number, filler: np.where(np.isnan(number), filler, number),
    "rounded": np.positive,  # The model may be a few roundings away.
}


class Enclosure(NamedTuple):
    """For each box. Both ends are NaN where the value is always a gap."""

    low: Floats
    high: Floats
    may_be_gap: Flags


def applied(name: str, *operands: Expression) -> Applied:
    return Applied(name, operands)


def inputs_of(expression: Expression) -> list[Any]:
    """The keys, each once, from left to right."""
    if isinstance(expression, Applied):
        return list(dict.fromkeys(key for each in expression.operands for key in inputs_of(each)))
    return [expression.key] if isinstance(expression, Operand) else []


def substituted(expression: Expression, replacement: Callable[[Any], Expression]) -> Expression:
    if isinstance(expression, Applied):
        operands = (substituted(each, replacement) for each in expression.operands)
        return applied(expression.name, *operands)
    return replacement(expression.key) if isinstance(expression, Operand) else expression


def evaluate(expression: Expression, values: Mapping[Any, Floats]) -> Floats:
    """A comparison gives 0 or 1."""
    if not isinstance(expression, Applied):
        return values[expression.key] if isinstance(expression, Operand) else np.array(expression)
    with np.errstate(all="ignore"):
        operands = (evaluate(each, values) for each in expression.operands)
        return np.asarray(FUNCTIONS[expression.name](*operands), dtype=float)


def enclose(expression: Expression, inputs: Callable[[Any], Enclosure]) -> Enclosure:
    if isinstance(expression, Operand):
        return inputs(expression.key)
    if not isinstance(expression, Applied):
        number = np.array([expression], dtype=float)
        return Enclosure(number, number, np.isnan(number))
    operands = [enclose(each, inputs) for each in expression.operands]
    with np.errstate(all="ignore"):
        if len(operands) == 1:
            return _of_one(expression.name, *operands)
        if expression.name in ("where", "fill"):
            return _chosen(*operands)
        if expression.name in ("greater", "greater_equal", "equal"):
            return _compared(expression.name, *operands)
        return _of_two(expression, *operands)


def _flag(surely: Flags, possibly: Flags) -> Enclosure:
    return Enclosure(surely.astype(float), possibly.astype(float), np.zeros_like(surely))


def _of_one(name: str, operand: Enclosure) -> Enclosure:
    low, high, may_be_gap = operand
    if name == "isnan":
        return _flag(np.isnan(low), may_be_gap)
    if name == "negative":
        return Enclosure(-high, -low, may_be_gap)
    if name in ("absolute", "square"):
        low, high = np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
        low, high = FUNCTIONS[name](low), FUNCTIONS[name](high)
        may_wrap = high >= EXACT_INTEGERS
        return Enclosure(
            np.where(may_wrap, -np.inf, low), np.where(may_wrap, np.inf, high), may_be_gap
        )
    start = RISING.get(name, -np.inf)
    may_be_gap = may_be_gap | (low < start)
    low = np.where(high < start, np.nan, np.maximum(low, start))
    low, high = FUNCTIONS[name](low), FUNCTIONS[name](high)
    slack = 0 if name in _EXACT else _FEW_ROUNDINGS
    return Enclosure(
        low * (1 - slack * np.sign(low)), high * (1 + slack * np.sign(high)), may_be_gap
    )


def _compared(name: str, left: Enclosure, right: Enclosure) -> Enclosure:
    has_numbers = ~(left.may_be_gap | right.may_be_gap)
    if name == "equal":
        surely = (left.low == right.high) & (left.high == right.low)
        return _flag(surely & has_numbers, (left.low <= right.high) & (right.low <= left.high))
    test = FUNCTIONS[name]
    return _flag(test(left.low, right.high) & has_numbers, test(left.high, right.low))


def _chosen(*operands: Enclosure) -> Enclosure:
    """Of `where`, with three operands, or of `fill`."""
    if len(operands) == 2:
        number, other = operands
        sides = [
            (np.array(True), number._replace(may_be_gap=np.array(False))),
            (number.may_be_gap, other),
        ]
    else:
        test, own, other = operands
        may_fail = (test.low <= 0) & (test.high >= 0)
        sides = [((test.low != 0) | (test.high != 0) | test.may_be_gap, own), (may_fail, other)]
    return Enclosure(
        np.fmin(*(np.where(occurs, side.low, np.nan) for occurs, side in sides)),
        np.fmax(*(np.where(occurs, side.high, np.nan) for occurs, side in sides)),
        np.logical_or(*(occurs & side.may_be_gap for occurs, side in sides)),
    )


def _of_two(operation: Applied, left: Enclosure, right: Enclosure) -> Enclosure:
    name, function = operation.name, FUNCTIONS[operation.name]
    corners = np.array([function(a, b + 0.0) for a in left[:2] for b in right[:2]])
    low, high = corners.min(axis=0), corners.max(axis=0)
    is_gap = np.isnan(left.low) | np.isnan(right.low)
    spans = [(each.low <= 0) & (each.high >= 0) for each in (left, right)]
    are_points = (left.low == left.high) & (right.low == right.high)
    is_unknown = np.isnan(low) & ~are_points | (name == "power")
    if name == "divide":
        # Some operations give zero a sign, which the ends do not keep.
        is_zero = (right.low == right.high) & _has_plain_zero(operation.operands[1])
        is_unknown |= spans[1] & ~(is_zero & (are_points | ~spans[0]))
    elif name in ("add", "subtract", "multiply"):
        # Whole numbers would round otherwise, or wrap around.
        is_unknown |= ((np.abs(corners) >= EXACT_INTEGERS) & np.isfinite(corners)).any(axis=0)
        if name == "multiply":  # Zero times infinity.
            is_unknown |= np.isinf(corners).any(axis=0) & (spans[0] | spans[1])
    is_unknown &= ~is_gap | (name == "power")
    return Enclosure(
        np.where(is_unknown, -np.inf, low),
        np.where(is_unknown, np.inf, high),
        left.may_be_gap | right.may_be_gap | is_unknown | np.isnan(low),
    )


def _has_plain_zero(expression: Expression) -> bool:
    if not isinstance(expression, Applied):
        return isinstance(expression, Operand)
    return expression.name == "add" and expression.operands[1] == 0.0
