"""FairSquare's `.fr` files. They have Python's syntax, and are parsed but never executed."""

import ast
import operator
import os
import warnings
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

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
from evenhand.ir.regions import Draw, NormalDraw, Pieces
from evenhand.support.errors import InputError, suggestion
from evenhand.support.files import read_text

_MOST_BYTES = 2_000_000
_MOST_QUOTED = 60
_MASS_TOLERANCE = Fraction(1, 100_000)
_FUNCTIONS = ("popModel", "F")
_ROLES = {role.value: role for role in Role}
# Each comparison, and its negation.
_RELATIONS = {
    ast.Lt: (operator.lt, operator.ge),
    ast.LtE: (operator.le, operator.gt),
    ast.Gt: (operator.gt, operator.le),
    ast.GtE: (operator.ge, operator.lt),
    ast.Eq: (operator.eq, operator.ne),
    ast.NotEq: (operator.ne, operator.eq),
}


def read_program(path: str | os.PathLike[str]) -> Program:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be that of a .fr file, not {type(path).__name__}.")
    return parse_program(read_text(path, _MOST_BYTES, errors="replace"), Path(path).name)


def parse_program(text: str, name: str) -> Program:
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text: it holds a zero byte.")
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
        return _ProgramParser(name).program(module)
    except SyntaxError as error:
        raise error_at(name, error.lineno or 1, f"{error.msg}.") from None
    except (RecursionError, MemoryError):
        raise InputError(f"{name} nests its branches or expressions too deeply.") from None


class _ProgramParser:
    def __init__(self, name: str) -> None:
        self.name = name
        self.draws: list[Draw] = []
        self.assigned: set[str] = set()
        self.roles: dict[Role, int] = {}

    def program(self, module: ast.Module) -> Program:
        bodies: dict[str, list[ast.stmt]] = {}
        for node in module.body:
            if _is_inert(node):
                continue
            if not isinstance(node, ast.FunctionDef) or node.name not in _FUNCTIONS:
                raise self._unsupported(node, "A program defines popModel() and F(), and no more.")
            if node.name in bodies:
                raise self._error(node, f"{node.name}() is defined twice.")
            if node.decorator_list or any(ast.iter_child_nodes(node.args)):
                raise self._error(node, f"{node.name}() takes no arguments and no decorators.")
            bodies[node.name] = node.body
        for function in _FUNCTIONS:
            if function not in bodies:
                raise InputError(f"{self.name} does not define {function}().")
        population, decision = (self._block(bodies[function]) for function in _FUNCTIONS)
        for role in (Role.SENSITIVE, Role.TARGET):
            if role not in self.roles:
                raise InputError(f"{self.name} never calls {role}().")
        return Program(self.name, self.draws, population, decision, self.roles)

    def _block(self, nodes: Sequence[ast.stmt]) -> list[Statement]:
        return [self._statement(node) for node in nodes if not _is_inert(node)]

    def _statement(self, node: ast.stmt) -> Statement:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                assignment = Assignment(name, self._expression(value), node.lineno)
                self.assigned.add(name)
                return assignment
            case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                spelled_out = ast.copy_location(ast.BinOp(target, op, value), node)
                return Assignment(name, self._expression(spelled_out), node.lineno)
            case ast.If(test=test, body=body, orelse=orelse):
                return Branch(self._test(test), self._block(body), self._block(orelse))
            case ast.Expr(value=ast.Call(func=ast.Name(id=name)) as call):
                if name not in _ROLES:
                    raise self._unsupported(node, suggestion(name, _ROLES))
                (condition,) = self._arguments(call, "condition")
                self.roles.setdefault(_ROLES[name], node.lineno)
                return Marker(_ROLES[name], self._test(condition), node.lineno)
        raise self._unsupported(node, "A statement assigns one name, branches, or is a marker.")

    def _test(self, node: ast.expr, negated: bool = False) -> Test:
        match node:
            case ast.Compare(ops=ops) if all(type(op) in _RELATIONS for op in ops):
                sides = [self._expression(side) for side in (node.left, *node.comparators)]
                links = [
                    LinearTest(left.plus(right, -1), _RELATIONS[type(op)][negated], node.lineno)
                    for op, (left, right) in zip(ops, pairwise(sides), strict=True)
                ]
                return links[0] if len(links) == 1 else Junction(links, not negated)
            case ast.BoolOp(op=op, values=values):
                parts = [self._test(value, negated) for value in values]
                return Junction(parts, isinstance(op, ast.And) != negated)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._test(operand, not negated)
            case ast.Constant(value=bool(truth)):
                return LinearTest(Linear({}, truth != negated), operator.gt, node.lineno)
        raise self._unsupported(node, "A condition compares numbers, with and, or and not.")

    def _expression(self, node: ast.expr) -> Linear:
        match node:
            case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
                if not abs(number) < 1e300:
                    raise self._error(node, "a number must be below 1e300.")
                return Linear({}, *Decimal(repr(number)).as_integer_ratio())
            case ast.Name(id=name):
                if name not in self.assigned:
                    hint = f" {suggestion(name, sorted(self.assigned))}" if self.assigned else ""
                    raise self._error(node, f"{name!r} is not defined.{hint}")
                return Linear.of(name)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op, operand=operand):
                return combine([(_sign(op), self._expression(operand))])
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._sum(node)
            case ast.BinOp(op=ast.Mult() | ast.Div() as op):
                left, right = self._expression(node.left), self._expression(node.right)
                divides = isinstance(op, ast.Div)
                known = left.over(right) if divides else left.times(right)
                return known or Linear.of(Product(left, right, divides))
            case ast.Call(func=ast.Name(id="gaussian")):
                return self._gaussian(node)
            case ast.Call(func=ast.Name(id="step")):
                return self._step(node)
        raise self._unsupported(node, "A value uses numbers, names, + - * /, gaussian and step.")

    def _sum(self, node: ast.expr) -> Linear:
        """A long sum is a deep tree, so it is walked without recursion."""
        terms = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            terms.append((_sign(node.op), node.right))
            node = node.left
        return combine((sign, self._expression(term)) for sign, term in [(1, node), *terms[::-1]])

    def _gaussian(self, call: ast.Call) -> Linear:
        center, spread = self._arguments(call, "mean", "variance")
        mean, variance = self._expression(center), self._number(spread)
        if variance < 0:
            raise self._error(spread, f"the variance {_quoted(spread)} is negative.")
        return mean.plus(self._drawn(NormalDraw(variance))) if variance else mean

    def _step(self, call: ast.Call) -> Linear:
        (listed,) = self._arguments(call, "pieces")
        shape = "step takes a list of (low, high, mass)."
        if not isinstance(listed, ast.List | ast.Tuple):
            raise self._unsupported(listed, shape)
        pieces = []
        for node in listed.elts:
            if not isinstance(node, ast.List | ast.Tuple) or len(node.elts) != 3:
                raise self._unsupported(node, shape)
            low, high, mass = map(self._number, node.elts)
            if low >= high or mass < 0:
                fault = (
                    "a negative mass" if mass < 0 else "a low end that is not below its high end"
                )
                raise self._error(node, f"the piece {_quoted(node)} has {fault}.")
            pieces.append((low, high, mass))
        total = sum((mass for _, _, mass in pieces), Fraction(0))
        if abs(total - 1) > _MASS_TOLERANCE:
            shown = Decimal(total.numerator) / total.denominator
            raise self._error(call, f"the masses of step sum to {shown:.8g}, not 1.")
        return self._drawn(_mixture([(low, high, m / total) for low, high, m in pieces if m]))

    def _drawn(self, draw: Draw) -> Linear:
        self.draws.append(draw)
        return Linear.of(len(self.draws) - 1)

    def _number(self, node: ast.expr) -> Fraction:
        if (value := self._expression(node)).weights:
            raise self._error(node, f"{_quoted(node)} must be written as a number.")
        return value.number

    def _arguments(self, call: ast.Call, *names: str) -> list[ast.expr]:
        if call.keywords or len(call.args) != len(names):
            usage = f"{ast.unparse(call.func)}({', '.join(names)})"
            raise self._error(call, f"{_quoted(call)} must have the form {usage}.")
        return call.args

    def _unsupported(self, node: ast.expr | ast.stmt, advice: str) -> InputError:
        return self._error(node, f"{_quoted(node)} is not supported. {advice}")

    def _error(self, node: ast.expr | ast.stmt, cause: str) -> InputError:
        return error_at(self.name, node.lineno, cause)


def _is_inert(node: ast.stmt) -> bool:
    """In this format, `return` does nothing and the program goes on."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Return | ast.Pass)


def _sign(op: ast.AST) -> int:
    return -1 if isinstance(op, ast.USub | ast.Sub) else 1


def _quoted(node: ast.AST) -> str:
    text = ast.unparse(node).strip().partition("\n")[0]
    return repr(text if len(text) <= _MOST_QUOTED else f"{text[:_MOST_QUOTED]}...")


def _mixture(pieces: Sequence[tuple[Fraction, Fraction, Fraction]]) -> Pieces:
    """Pieces may come in any order, overlap, and leave gaps."""
    if all(before[1] == after[0] for before, after in pairwise(pieces)):
        return Pieces([pieces[0][0], *(p[1] for p in pieces)], [p[2] for p in pieces])
    changes: dict[Fraction, Fraction] = {}
    for low, high, mass in pieces:
        changes[low] = changes.get(low, 0) + mass / (high - low)
        changes[high] = changes.get(high, 0) - mass / (high - low)
    edges, density, masses = sorted(changes), Fraction(0), []
    for low, high in pairwise(edges):
        density += changes[low]
        masses.append(density * (high - low))
    return Pieces(edges, masses)
