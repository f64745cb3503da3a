"""A program as a graph of single steps, with compound tests taken apart."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.ir.linear import Linear
from evenhand.ir.program import (
    Assignment,
    Branch,
    Comparison,
    Junction,
    Marker,
    Product,
    Statement,
    Test,
)


@dataclass(frozen=True, eq=False)
class Step:
    action: Assignment | Comparison | tuple[Marker, bool]
    """A marker comes with the truth of its test."""
    then: "Step | None"
    otherwise: "Step | None"
    """Where a comparison leads if it fails."""
    needed: tuple[str, ...]
    """The variables whose present values may yet be read."""


def link(statements: Sequence[Statement], after: Step | None = None) -> Step | None:
    """The first step of the statements, which go on to `after`."""
    for each in reversed(statements):
        if isinstance(each, Assignment):
            needed = {*_needed(after)} - {each.name} | _names(each.value)
            after = Step(each, after, None, tuple(needed))
        elif isinstance(each, Branch):
            after = _link_test(each.test, link(each.then, after), link(each.otherwise, after))
        else:
            sides = [Step((each, truth), after, None, _needed(after)) for truth in (True, False)]
            after = _link_test(each.test, *sides)
    return after


def _link_test(test: Test, then: Step | None, otherwise: Step | None) -> Step | None:
    if not isinstance(test, Junction):
        needed = _names(test.difference).union(_needed(then), _needed(otherwise))
        return Step(test, then, otherwise, tuple(needed))
    for part in reversed(test.parts):
        if test.needs_all:
            then = _link_test(part, then, otherwise)
        else:
            otherwise = _link_test(part, then, otherwise)
    return then if test.needs_all else otherwise


def _needed(step: Step | None) -> tuple[str, ...]:
    return step.needed if step else ()


def _names(expression: Linear) -> set[str]:
    names = set()
    for unknown in expression.weights:
        if isinstance(unknown, str):
            names.add(unknown)
        elif isinstance(unknown, Product):
            names |= _names(unknown.left) | _names(unknown.right)
    return names
