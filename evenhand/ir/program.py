"""A loop-free program over the reals that draws one person and then decides.

In its expressions, an unknown is a variable's name, the position of a draw, or a `Product`.
No statement runs twice, so each draw in the text is one independent random variable.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from evenhand.ir.linear import Linear
from evenhand.ir.regions import Draw
from evenhand.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Product:
    """A product or quotient that is linear only on paths where one side is a number."""

    left: Linear
    right: Linear
    divides: bool


@dataclass(frozen=True, eq=False)
class LinearTest:
    difference: Linear
    relation: Callable[[Any, Any], Any]
    """One of `operator`'s six comparisons, between the difference and 0."""
    line: int


@dataclass(frozen=True, eq=False)
class Junction:
    """Every part holds or, without `needs_all`, some part does."""

    parts: Sequence["Test"]
    needs_all: bool


Test = LinearTest | Junction


class Role(StrEnum):
    SENSITIVE = "sensitiveAttribute"
    QUALIFIED = "qualified"
    TARGET = "fairnessTarget"
    ASSUME = "assume"


@dataclass(frozen=True, eq=False)
class Assignment:
    name: str
    value: Linear
    line: int


@dataclass(frozen=True, eq=False)
class Branch:
    test: Test
    then: Sequence["Statement"]
    otherwise: Sequence["Statement"]


@dataclass(frozen=True, eq=False)
class Marker:
    """Gives a role to the value that a test has at this point."""

    role: Role
    test: Test
    line: int


Statement = Assignment | Branch | Marker


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    draws: Sequence[Draw]
    population: Sequence[Statement]
    decision: Sequence[Statement]
    roles: dict[Role, int]
    """The roles that it marks, each with the first line that does."""


def error_at(name: str, line: int, cause: str) -> InputError:
    return InputError(f"{name}, line {line}: {cause}")
