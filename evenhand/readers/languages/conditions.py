"""Conditions as people type them, such as `race == "Black" and 18 <= age < 30`.

The text is parsed into a syntax tree and matched against the few allowed forms. It is never run.
"""

import ast
import keyword
import math
import re
import sys
import warnings
from functools import partial
from itertools import pairwise
from typing import NoReturn

from evenhand.ir.conditions import AllOf, AnyOf, Between, Computed, Condition, Not, OneOf
from evenhand.ir.expressions import Expression, Operand, applied, inputs_of
from evenhand.ir.schema import Value
from evenhand.support.errors import InputError

MOST_CHARACTERS = 20_000
MOST_NESTING = 50

_TEXT = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_RESERVED = sorted(set(keyword.kwlist) - {"and", "or", "not", "in", "is", "True", "False", "None"})
_NOT_PYTHON = re.compile(rf"({_TEXT})|`[^`]*`|\b(?:{'|'.join(_RESERVED)})\b|\s*%|#|\s")
_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
_FUNCTIONS = {("min", 2): "minimum", ("max", 2): "maximum", ("abs", 1): "absolute"}


def read_condition(text: str, role: str) -> Condition:
    parser = ConditionParser(text, role, example="age < 30 or debt == 0")
    return parser.condition(parser.expression(), 0)


def read_rules(text: str) -> Condition:
    """As `read_condition`, with arithmetic on columns."""
    parser = _RuleParser(text, "rules", example="age < 30 or debt / income < 0.4")
    return parser.condition(parser.expression(), 0)


def _as_python(found: re.Match[str]) -> str:
    """Valid Python of the same length, so that positions still point into the user's text."""
    if found[1]:
        return found[0]
    if found[0] == "#":  # As a comment, it would silently drop the terms after it.
        return "$"
    if found[0].endswith("%"):  # An imaginary number, which the language has no other use for.
        return "j".ljust(len(found[0]))
    return " " if found[0].isspace() else "_" * len(found[0])


class ConditionParser:
    """Takes columns and values as they are typed. A subclass may check them against a table."""

    def __init__(self, text: str, role: str, example: str) -> None:
        if not isinstance(text, str):
            raise InputError(f"{role} must be text such as {example!r}, not {text!r}.")
        if len(text) > MOST_CHARACTERS:
            raise InputError(
                f"{role} has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}."
            )
        self.text, self.role, self.example = text.strip(), role, example
        self.python = _NOT_PYTHON.sub(_as_python, self.text)

    def expression(self) -> ast.expr:
        try:
            with warnings.catch_warnings(action="ignore"):  # Python's advice on its own syntax.
                return ast.parse(self.python, mode="eval").body
        except SyntaxError as error:
            self.fail_at((error.offset or 1) - 1, f"{error.msg}. An example is {self.example}.")
        except (RecursionError, MemoryError, ValueError):
            self.fail_at(0, f"this cannot be read. An example is {self.example}.")

    def condition(self, node: ast.expr, depth: int) -> Condition:
        if depth > MOST_NESTING:
            self.fail(node, f"conditions nest at most {MOST_NESTING} deep.")
        match node:
            case ast.BoolOp(operator, operands):
                parts = tuple(self.condition(operand, depth + 1) for operand in operands)
                return AllOf(parts) if isinstance(operator, ast.And) else AnyOf(parts)
            case ast.UnaryOp(ast.Not(), operand):
                return Not(self.condition(operand, depth + 1))
            case ast.Compare(first, operators, others):
                links = zip(pairwise([first, *others]), operators, strict=True)
                parts = tuple(self.comparison(left, op, right) for (left, right), op in links)
                return parts[0] if len(parts) == 1 else AllOf(parts)
        self.fail(node, "expected a comparison such as age < 30, joined by and, or, not.")

    def comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Condition:
        relation: type[ast.cmpop] = type(operator)
        if isinstance(right, ast.Name) and not isinstance(left, ast.Name):
            left, right, relation = right, left, _MIRRORED.get(relation, relation)
        column = self.column(left)
        if relation in _MIRRORED:
            limit = self.limit(column, right)
            if limit is None:
                self.fail(left, f"only numbers are ordered; compare {column!r} with == or in.")
            if relation in (ast.Lt, ast.LtE):
                return Between(column, high=limit, includes_high=relation is ast.LtE)
            return Between(column, limit, math.inf, relation is ast.GtE, includes_high=True)
        if relation in (ast.Eq, ast.NotEq):
            items = [right]
        elif relation in (ast.In, ast.NotIn) and isinstance(right, ast.List | ast.Tuple | ast.Set):
            items = right.elts
        else:
            self.fail(right, "expected ==, !=, <, <=, >, >=, or in with a list.")
        test = OneOf(column, tuple(self.value(column, item) for item in items))
        return test if relation in (ast.Eq, ast.In) else Not(test)

    def column(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name):
            self.fail(node, "expected a column. Put a name with spaces or dashes in `backticks`.")
        return self.source(node).strip("`")

    def value(self, column: str, node: ast.expr) -> Value:
        return self.literal(node)

    def limit(self, column: str, node: ast.expr) -> float | None:
        """The end of a range, or None if the column cannot be ordered by it."""
        limit = self.literal(node)
        return limit if isinstance(limit, int | float) else None

    def literal(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(int() as number) | ast.UnaryOp(_, ast.Constant(int() as number)) if (
                number > sys.float_info.max
            ):
                self.fail(node, "this number is too large.")
            case ast.Constant(str() | int() | float() | None as value):
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
        self.fail(node, "expected a number, or text in quotes.")

    def position(self, offset: int | None) -> int:
        """Syntax trees count bytes; people count characters."""
        return len(self.python.encode()[:offset].decode())

    def source(self, node: ast.expr) -> str:
        return self.text[self.position(node.col_offset) : self.position(node.end_col_offset)]

    def fail(self, node: ast.expr | ast.keyword, cause: str) -> NoReturn:
        self.fail_at(self.position(node.col_offset), cause)

    def fail_at(self, position: int, cause: str) -> NoReturn:
        spot = self.text[position : position + 24]
        raise InputError(f"{self.role}, character {position + 1}, at {spot!r}: {cause}")


class _RuleParser(ConditionParser):
    def comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Condition:
        relation = type(operator)
        has_arithmetic = any(
            isinstance(node, ast.BinOp | ast.Call)
            or (isinstance(node, ast.UnaryOp) and not isinstance(node.operand, ast.Constant))
            for node in (left, right)
        )
        # Two bare names with == are most often text that lacks its quotes.
        are_columns = isinstance(left, ast.Name) and isinstance(right, ast.Name)
        if not (has_arithmetic or (are_columns and relation in _MIRRORED)):
            return super().comparison(left, operator, right)
        if relation not in (*_MIRRORED, ast.Eq, ast.NotEq):
            self.fail(right, "compare arithmetic with ==, !=, <, <=, > or >=.")
        own, other = self.number(left, 0), self.number(right, 0)
        if not inputs_of(own) + inputs_of(other):
            self.fail(left, "expected a column. Put a name with spaces or dashes in `backticks`.")
        if not isinstance(other, float):
            # A difference has the sign of the comparison, however it rounds.
            name = f"{self.source(left)} - ({self.source(right)})"
            own, other = applied("subtract", own, other), 0.0
        else:
            name = self.source(left)
        test: OneOf | Between = OneOf(name, (other,))
        if relation in (ast.Lt, ast.LtE):
            test = Between(name, high=other, includes_high=relation is ast.LtE)
        elif relation in _MIRRORED:
            test = Between(name, other, math.inf, relation is ast.GtE, includes_high=True)
        return Not(Computed(own, test)) if relation is ast.NotEq else Computed(own, test)

    def number(self, node: ast.expr, depth: int) -> Expression:
        if depth > MOST_NESTING:
            self.fail(node, f"arithmetic nests at most {MOST_NESTING} deep.")
        part = partial(self.number, depth=depth + 1)
        match node:
            case ast.Name():
                return Operand(self.column(node))
            case ast.BinOp(left, ast.Div(), right):  # Adding zero takes away the sign of a zero.
                return applied("divide", part(left), applied("add", part(right), 0.0))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return applied(_OPERATORS[type(operator)], part(left), part(right))
            case ast.Call(ast.Name(name), operands, []) if (name, len(operands)) in _FUNCTIONS:
                return applied(_FUNCTIONS[name, len(operands)], *map(part, operands))
            case ast.UnaryOp(ast.USub(), operand) if not isinstance(operand, ast.Constant):
                return applied("negative", part(operand))
            case ast.Constant() | ast.UnaryOp():
                if isinstance(number := self.literal(node), int | float):
                    return float(number)
        self.fail(
            node, "expected numbers and columns, with + - * /, min(a, b), max(a, b) or abs(a)."
        )
