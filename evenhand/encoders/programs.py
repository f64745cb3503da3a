"""Claim: each formula's value is the probability of its event in the program.

Symbolic execution follows every feasible path, with each variable kept as an exact linear
expression in the draws. A comparison of constants is decided as written, so a tie between two
clamped values stays a tie. Any other comparison forks, and its boundary has probability 0. Paths
that reach a test with the same live variables and path condition are merged.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from evenhand.encoders.paths import Path, concerning, narrowed
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.linear import Linear, combine
from evenhand.ir.program import (
    Assignment,
    Branch,
    Junction,
    LinearTest,
    Marker,
    Product,
    Program,
    Role,
    Statement,
    Test,
    error_at,
)
from evenhand.ir.regions import Direction, Fork, Inequality, LinearRegion, mask
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError

_MOST_WORK = 1_500_000
_WORK_PER_TEST = 20
_MOST_BITS = 20_000


@dataclass(frozen=True, eq=False)
class GroupFormulas:
    member: Formula
    """The person is in the group, and meets the program's conditions."""
    favored: Formula
    """So it is, and the outcome is favorable. The same object, if it always is."""
    unfavored: Formula


@dataclass(frozen=True, eq=False)
class ProgramEncoding:
    groups: Sequence[GroupFormulas]
    """The sensitive group, then the others."""
    equality_lines: Sequence[int]
    """Where a continuous value is tested for equality, which is rarely what was meant."""


_Trees = tuple[Fork | bool, ...]
"""For each group, a tree for each of its formulas."""

_OUTSIDER = (False, False, False)


def encode_program(program: Program, deadline: Deadline) -> ProgramEncoding | None:
    """None if time ran out."""
    execution = _SymbolicExecution(program, deadline)
    try:
        trees = execution.follow(_link([*program.population, *program.decision]), {}, {}, {})
    except RecursionError:
        raise InputError(f"{program.name} has too many tests in a row on one path.") from None
    except TimeoutError:
        return None
    distinct = {tree: Formula(Matrix(region=LinearRegion(program.draws, tree))) for tree in trees}
    formulas = [distinct[tree] for tree in trees]
    groups = [GroupFormulas(*formulas[:3]), GroupFormulas(*formulas[3:])]
    return ProgramEncoding(groups, sorted(execution.equality_lines))


@dataclass(frozen=True, eq=False)
class ControlFlowNode:
    action: Assignment | LinearTest | tuple[Marker, bool]
    """A marker comes with the truth of its test."""
    then: "ControlFlowNode | None"
    otherwise: "ControlFlowNode | None"
    """Where a comparison leads if it fails."""
    needed: tuple[str, ...]
    """The variables whose present values may yet be read."""


class _SymbolicExecution:
    def __init__(self, program: Program, deadline: Deadline) -> None:
        self.program, self.deadline = program, deadline
        self.equality_lines: set[int] = set()
        self.work = 0
        # Equal tests and trees are one object, so that a test that changes nothing is dropped.
        self.tests: dict[tuple[Direction, int, int], Inequality] = {}
        self.forks: dict[tuple[Inequality, Fork | bool, Fork | bool], Fork] = {}
        self.followed: dict[Hashable, _Trees] = {}

    def follow(
        self,
        step: ControlFlowNode | None,
        known: dict[str, Linear],
        marked: dict[Role, bool],
        path: Path,
    ) -> _Trees:
        while step is not None:
            self.work += 1
            here, action, step = step, step.action, step.then
            if isinstance(action, Assignment):
                known[action.name] = self._value(action.value, known, action.line)
                continue
            if isinstance(action, tuple):
                if not self._mark(*action, marked):
                    return _OUTSIDER * 2
                continue
            difference = self._value(action.difference, known, action.line)
            if not difference.weights:
                step = step if action.relation(difference.constant, 0) else here.otherwise
                continue
            test, sign = self._inequality(difference)
            if_below = step if action.relation(-sign, 0) else here.otherwise
            if_above = step if action.relation(sign, 0) else here.otherwise
            if action.relation(-1, 0) == action.relation(1, 0):
                self.equality_lines.add(action.line)
            if if_below is if_above:
                step = if_below
                continue

            known = {name: known[name] for name in here.needed if name in known}
            path = concerning(path, mask(at for value in known.values() for at in value.weights))
            values = [(name, *v.weights.items(), *v[1:]) for name, v in known.items()]
            state = (here, tuple(values), frozenset(marked.items()), frozenset(path.items()))
            self._spend(len(values) + sum(map(len, path)), action.line)
            if state in self.followed:
                return self.followed[state]
            below, above = narrowed(path, test, self.program.draws)
            if below is None or above is None:
                step = if_below if above is None else if_above
                continue
            first = self.follow(if_below, dict(known), dict(marked), below)
            second = self.follow(if_above, known, marked, above)
            trees = tuple(self._fork(test, *pair) for pair in zip(first, second, strict=True))
            return self.followed.setdefault(state, trees)
        return self._outcome(marked)

    def _mark(self, marker: Marker, truth: bool, marked: dict[Role, bool]) -> bool:
        """Note a marker's truth. Returns whether the path is still in the population."""
        if marker.role in marked:
            raise self._error(marker.line, f"{marker.role}() is called twice on one path.")
        if marker.role is not Role.ASSUME:
            marked[marker.role] = truth
        return truth or marker.role in (Role.SENSITIVE, Role.TARGET)

    def _outcome(self, marked: Mapping[Role, bool]) -> _Trees:
        for role, line in self.program.roles.items():
            if role is not Role.ASSUME and role not in marked:
                raise self._error(line, f"some paths never call {role}().")
        own = (True, marked[Role.TARGET], not marked[Role.TARGET])
        return own + _OUTSIDER if marked[Role.SENSITIVE] else _OUTSIDER + own

    def _value(self, expression: Linear, known: Mapping[str, Linear], line: int) -> Linear:
        if not expression.weights:
            return expression
        terms = []
        self.work += len(expression.weights) // 4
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

    def _product(self, product: Product, known: Mapping[str, Linear], line: int) -> Linear:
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
        key = (test, below, above)
        return self.forks.get(key) or self.forks.setdefault(key, Fork(*key))

    def _spend(self, work: int, line: int) -> None:
        self.work += work + _WORK_PER_TEST
        if self.work > _MOST_WORK:
            raise self._error(line, "the program has too many different paths to follow.")
        if self.deadline.passed:
            raise TimeoutError

    def _error(self, line: int, cause: str) -> InputError:
        return error_at(self.program.name, line, cause)


def _link(
    statements: Sequence[Statement], after: ControlFlowNode | None = None
) -> ControlFlowNode | None:
    """The entry of the statements' control-flow graph, whose exit leads to `after`."""
    for each in reversed(statements):
        if isinstance(each, Assignment):
            needed = {*_needed(after)} - {each.name} | _names(each.value)
            after = ControlFlowNode(each, after, None, tuple(needed))
        elif isinstance(each, Branch):
            after = _link_test(each.test, _link(each.then, after), _link(each.otherwise, after))
        else:
            sides = [
                ControlFlowNode((each, truth), after, None, _needed(after))
                for truth in (True, False)
            ]
            after = _link_test(each.test, *sides)
    return after


def _link_test(
    test: Test, then: ControlFlowNode | None, otherwise: ControlFlowNode | None
) -> ControlFlowNode | None:
    if not isinstance(test, Junction):
        needed = _names(test.difference).union(_needed(then), _needed(otherwise))
        return ControlFlowNode(test, then, otherwise, tuple(needed))
    for part in reversed(test.parts):
        if test.needs_all:
            then = _link_test(part, then, otherwise)
        else:
            otherwise = _link_test(part, then, otherwise)
    return then if test.needs_all else otherwise


def _needed(step: ControlFlowNode | None) -> tuple[str, ...]:
    return step.needed if step else ()


def _names(expression: Linear) -> set[str]:
    names = set()
    for unknown in expression.weights:
        if isinstance(unknown, str):
            names.add(unknown)
        elif isinstance(unknown, Product):
            names |= _names(unknown.left) | _names(unknown.right)
    return names
