"""The bias language, such as `flip(1%, race == "Black" and y == 1) + miss(3)`.

The text is parsed into a syntax tree and matched against the few allowed forms. It is never run.
"""

import ast
import keyword
import math
import re
import sys
import warnings
from fractions import Fraction
from itertools import pairwise
from typing import NoReturn

import numpy as np
import pandas as pd

from evenhand.ir.bias import Bias, Kind, Term
from evenhand.ir.bounds import as_written
from evenhand.ir.conditions import ALWAYS, AllOf, AnyOf, Between, Condition, Not, OneOf
from evenhand.ir.errors import InputError, suggestion
from evenhand.ir.schema import Column, Value, find_value, is_numeric, plain

MOST_TERMS = 8
MOST_CHARACTERS = 4000
MOST_NESTING = 50
MOST_ROWS = 10**9

_TEXT = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_RESERVED = sorted(set(keyword.kwlist) - {"and", "or", "not", "in", "is", "True", "False", "None"})
_NOT_PYTHON = re.compile(rf"({_TEXT})|`[^`]*`|\b(?:{'|'.join(_RESERVED)})\b|\s*%|#|\s")
_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


def read_bias(text: str | None, train: pd.DataFrame, label: str) -> Bias:
    """Parse a bias. Percentages become counts of the rows of `train`, rounded up."""
    if text is None:
        return Bias()
    if not isinstance(text, str):
        raise InputError(f"bias must be text such as 'flip(1%)', not {text!r}.")
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"bias has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}.")
    return _Parser(text.strip(), train, label).bias()


def _as_python(found: re.Match[str]) -> str:
    """Valid Python of the same length, so that positions still point into the user's text."""
    if found[1]:
        return found[0]
    if found[0] == "#":  # As a comment, it would silently drop the terms after it.
        return "$"
    if found[0].endswith("%"):  # An imaginary number, which the language has no other use for.
        return "j".ljust(len(found[0]))
    return " " if found[0].isspace() else "_" * len(found[0])


class _Parser:
    def __init__(self, text: str, train: pd.DataFrame, label: str) -> None:
        self.text, self.train, self.label = text, train, label
        self.python = _NOT_PYTHON.sub(_as_python, text)

    def bias(self) -> Bias:
        try:
            with warnings.catch_warnings(action="ignore"):  # Python's advice on its own syntax.
                node = ast.parse(self.python, mode="eval").body
        except SyntaxError as error:
            self.fail_at((error.offset or 1) - 1, f"{error.msg}. Write terms such as flip(1%).")
        except (RecursionError, MemoryError, ValueError):
            self.fail_at(0, "this cannot be read as a sum of terms such as flip(1%).")
        calls = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            calls.append(node.right)
            node = node.left
        if len(calls) >= MOST_TERMS:
            self.fail(calls[0], f"the limit is {MOST_TERMS} terms.")
        return Bias(tuple(self.term(call) for call in [node, *reversed(calls)]), self.text)

    def term(self, node: ast.expr) -> Term:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            self.fail(node, "expected a term such as flip(1%), joined to others with +.")
        name, kinds = self.source(node.func), [kind.value for kind in Kind]
        if name not in kinds:
            self.fail(node, f"there is no bias {name!r}. {suggestion(name, kinds)}")
        if len(node.args) not in (1, 2):
            self.fail(node, f"{name} takes an amount, and then at most one condition.")
        changes = 1
        for option in node.keywords:
            if option.arg != "changes" or name not in (Kind.POISON, Kind.BACKDOOR):
                self.fail(option, f"{name} has no such option. A condition compares with ==.")
            changes = self.whole_number(option.value, least=1)
        target = self.condition(node.args[1], 0) if len(node.args) == 2 else ALWAYS
        return Term(Kind(name), self.amount(node.args[0]), target, changes)

    def amount(self, node: ast.expr) -> int:
        if not (isinstance(node, ast.Constant) and isinstance(node.value, complex)):
            return self.whole_number(node, least=0)
        if self.source(node)[-1] in "jJ":
            return self.whole_number(node, least=0)
        if node.value.imag > 100:
            self.fail(node, "a percentage is at most 100%.")
        return math.ceil(as_written(node.value.imag) * Fraction(len(self.train), 100))

    def whole_number(self, node: ast.expr, least: int) -> int:
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value >= least:
            if node.value > MOST_ROWS:
                self.fail(node, f"the limit is {MOST_ROWS:,}.")
            return node.value
        hint = "" if least else ", or a percentage such as 0.5%"
        self.fail(node, f"expected a whole number of at least {least}{hint}.")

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
            limit = self.literal(right)
            if not is_numeric(self.train[column]) or not isinstance(limit, int | float):
                self.fail(left, f"only numbers are ordered; compare {column!r} with == or in.")
            limit = self.as_stored(column, limit)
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
        name = self.source(node).strip("`")
        if name in self.train.columns:
            return name
        if name in ("y", "label"):
            return self.label
        hint = suggestion(name, list(self.train.columns))
        self.fail(node, f"the training table has no column {name!r}. {hint}")

    def value(self, column: str, node: ast.expr) -> Value:
        """A value of the column. A misspelt one would empty the target and certify everything."""
        given = self.literal(node)
        is_quantity = is_numeric(self.train[column]) and column != self.label
        if given is None:
            return None
        if is_quantity and not isinstance(given, str):
            return self.as_stored(column, given)
        known = [plain(value) for value in Column.of(self.train[column]).values.dropna().array]
        if (position := find_value(given, known)) is None:
            self.fail(node, f"{column!r} is never {given!r}. {suggestion(given, known)}")
        return known[position]

    def as_stored(self, column: str, number: float) -> float:
        """In a float32 column, 0.1 means the float32 nearest to it."""
        if str(self.train[column].dtype).lower() == "float32" and abs(number) < 1e38:
            return float(np.float32(number))
        return number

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
        raise InputError(f"bias, character {position + 1}, at {spot!r}: {cause}")
