"""Claim: each formula's value is the probability of its event in the program.

The program is followed down every possible path, with each variable kept as an exact linear
expression in the draws. A comparison of constants is decided as written, so a tie between two
clamped values stays a tie. Any other comparison forks, and its boundary has probability 0.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from evenhand.encoders.paths import Path, narrowed
from evenhand.ir.clock import Deadline
from evenhand.ir.errors import InputError
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.linear import Linear, combine
from evenhand.ir.program import (
    Assignment,
    Branch,
    Junction,
    Marker,
    Product,
    Program,
    Role,
    Statement,
    Test,
    error_at,
)
from evenhand.ir.regions import Direction, Fork, Inequality, Region

_MOST_FORKS = 50_000
_MOST_STEPS = 1_500_000
_MOST_BITS = 20_000


@dataclass(frozen=True, eq=False)
class GroupFormulas:
    member: Formula
    """The person is in the group, and meets the program's conditions."""
    favored: Formula
    """So it is, and the outcome is favorable. The same object, if it always is."""


@dataclass(frozen=True, eq=False)
class ProgramEncoding:
    groups: Sequence[GroupFormulas]
    """The sensitive group, then the others."""
    equality_lines: Sequence[int]
    """Where a continuous value is tested for equality, which is rarely what was meant."""


class _Step(NamedTuple):
    """A comparison, an assignment or a role's value, and where each result leads."""

    action: Any
    then: "_Step | None"
    otherwise: "_Step | None" = None


_Trees = tuple[Fork | bool, ...]
"""For each group: whether the person is a member, and whether a favored one."""

_NOBODY = (False,) * 4


def encode_program(program: Program, deadline: Deadline) -> ProgramEncoding | None:
    """None if time ran out."""
    walk = _Walk(program, deadline)
    try:
        trees = walk.follow(_link([*program.population, *program.decision], None), {}, {})
    except RecursionError:
        raise InputError(f"{program.name} has too many tests in a row on one path.") from None
    except TimeoutError:
        return None
    distinct = {tree: Formula(Matrix(region=Region(program.draws, tree))) for tree in trees}
    formulas = [distinct[tree] for tree in trees]
    groups = [GroupFormulas(*formulas[:2]), GroupFormulas(*formulas[2:])]
    return ProgramEncoding(groups, sorted(walk.equality_lines))


def _link(statements: Sequence[Statement], after: _Step | None) -> _Step | None:
    for each in reversed(statements):
        if isinstance(each, Assignment):
            after = _Step(each, after)
        elif isinstance(each, Branch):
            after = _link_test(each.test, _link(each.then, after), _link(each.otherwise, after))
        else:
            after = _link_test(each.test, _Step((each, True), after), _Step((each, False), after))
    return after


def _link_test(test: Test, then: _Step | None, otherwise: _Step | None) -> _Step | None:
    if not isinstance(test, Junction):
        return _Step(test, then, otherwise)
    for part in reversed(test.parts):
        if test.needs_all:
            then = _link_test(part, then, otherwise)
        else:
            otherwise = _link_test(part, then, otherwise)
    return then if test.needs_all else otherwise


class _Walk:
    def __init__(self, program: Program, deadline: Deadline) -> None:
        self.program, self.deadline = program, deadline
        self.equality_lines: set[int] = set()
        self.fork_count = self.step_count = 0
        # Equal tests and trees are one object, so that a test that changes nothing is dropped.
        self.tests: dict[tuple[Direction, int, int], Inequality] = {}
        self.forks: dict[tuple[Inequality, Fork | bool, Fork | bool], Fork] = {}

    def follow(self, step: _Step | None, known: dict[Any, Any], path: Path) -> _Trees:
        """`known` has the value of each variable, and under each `Marker`'s role its truth."""
        while step is not None:
            self.step_count += 1
            action, step, otherwise = step
            if isinstance(action, Assignment):
                known[action.name] = self._value(action.value, known, action.line)
                continue
            if isinstance(action, tuple):
                marker, truth = action
                if not self._mark(marker, truth, known):
                    return _NOBODY
                continue
            difference = self._value(action.difference, known, action.line)
            if not difference.weights:
                step = step if action.relation(difference.constant, 0) else otherwise
                continue
            test, sign = self._inequality(difference)
            if_below = step if action.relation(-sign, 0) else otherwise
            if_above = step if action.relation(sign, 0) else otherwise
            if action.relation(-1, 0) == action.relation(1, 0):
                self.equality_lines.add(action.line)
            if if_below is if_above:
                step = if_below
                continue
            below, above = narrowed(path, test, self.program.draws)
            if below is None or above is None:
                step = if_below if above is None else if_above
                continue
            self._check_limits(action.line)
            sides = self.follow(if_below, dict(known), below), self.follow(if_above, known, above)
            return tuple(self._fork(test, *pair) for pair in zip(*sides, strict=True))
        return self._outcome(known)

    def _mark(self, marker: Marker, truth: bool, known: dict[Any, Any]) -> bool:
        """Whether the person still counts. A role's key is a tuple, which no variable's name is."""
        if marker.role is not Role.ASSUME and (marker.role,) in known:
            raise self._error(marker.line, f"{marker.role}() is called twice on one path.")
        known[marker.role,] = truth
        return truth or marker.role in (Role.SENSITIVE, Role.TARGET)

    def _outcome(self, known: Mapping[Any, Any]) -> _Trees:
        for role, line in self.program.roles.items():
            if role is not Role.ASSUME and (role,) not in known:
                raise self._error(line, f"some paths never call {role}().")
        own = (True, known[Role.TARGET,])
        return (*own, False, False) if known[Role.SENSITIVE,] else (False, False, *own)

    def _value(self, expression: Linear, known: Mapping[Any, Any], line: int) -> Linear:
        if not expression.weights:
            return expression
        terms = []
        for unknown, weight in expression.weights.items():
            if isinstance(unknown, int):
                terms.append((weight, Linear.of(unknown)))
            elif isinstance(unknown, Product):
                terms.append((weight, self._product(unknown, known, line)))
            elif unknown in known:
                terms.append((weight, known[unknown]))
            else:
                raise self._error(line, f"{unknown!r} is not defined on every path to here.")
        return combine(terms, expression.constant, expression.denominator)

    def _product(self, product: Product, known: Mapping[Any, Any], line: int) -> Linear:
        left, right = (self._value(side, known, line) for side in (product.left, product.right))
        if (value := left.over(right) if product.divides else left.times(right)) is not None:
            numbers = (value.constant, value.denominator, *value.weights.values())
            if max(map(int.bit_length, numbers)) > _MOST_BITS:
                raise self._error(line, "a number here has thousands of digits.")
            return value
        if not right.weights:
            raise self._error(line, "this divides by 0.")
        verb = "dividing by a random value" if product.divides else "multiplying two random values"
        raise self._error(line, f"{verb} is not supported, because it is not linear.")

    def _inequality(self, difference: Linear) -> tuple[Inequality, int]:
        """The test, and the sign that the difference has where the test fails."""
        weights = sorted(difference.weights.items())
        sign = 1 if weights[0][1] > 0 else -1
        scale = sign * math.gcd(*difference.weights.values())
        direction = tuple((position, weight // scale) for position, weight in weights)
        bound = Fraction(-difference.constant, scale)
        key = (direction, bound.numerator, bound.denominator)
        return self.tests.get(key) or self.tests.setdefault(key, Inequality(direction, bound)), sign

    def _fork(self, test: Inequality, below: Fork | bool, above: Fork | bool) -> Fork | bool:
        if below is above:
            return below
        return self.forks.setdefault((test, below, above), Fork(test, below, above))

    def _check_limits(self, line: int) -> None:
        self.fork_count += 1
        if self.fork_count >= _MOST_FORKS:
            raise self._error(
                line, f"the program has over {_MOST_FORKS:,} paths, the most allowed."
            )
        if self.step_count > _MOST_STEPS:
            raise self._error(line, f"its paths have over {_MOST_STEPS:,} steps, the most allowed.")
        if self.deadline.passed:
            raise TimeoutError

    def _error(self, line: int, cause: str) -> InputError:
        return error_at(self.program.name, line, cause)
