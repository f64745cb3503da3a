"""The bias language, such as `flip(1%, race == "Black" and y == 1) + miss(3)`. It is never run."""

import ast
import math
from fractions import Fraction

import numpy as np
import pandas as pd

from evenhand.ir.bias import Bias, Kind, Term
from evenhand.ir.bounds import as_written
from evenhand.ir.conditions import ALWAYS
from evenhand.ir.schema import Column, Value, find_value, is_numeric, plain
from evenhand.readers.languages.conditions import ConditionParser
from evenhand.readers.tables.names import as_named
from evenhand.support.errors import suggestion

MOST_TERMS = 8
MOST_ROWS = 10**9


def read_bias(text: str | None, train: pd.DataFrame, label: str) -> Bias:
    """Parse a bias. Percentages become counts of the rows of `train`, rounded up."""
    return Bias() if text is None else _Parser(text, train, label).bias()


class _Parser(ConditionParser):
    def __init__(self, text: str, train: pd.DataFrame, label: str) -> None:
        super().__init__(text, "bias", example="flip(1%) + miss(3)")
        self.train, self.label = train, label

    def bias(self) -> Bias:
        node = self.expression()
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

    def column(self, node: ast.expr) -> str:
        name = super().column(node)
        if name in ("y", "label") and name not in self.train.columns:
            return self.label
        (name,) = as_named(self.train, name)
        if name in self.train.columns:
            return name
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

    def limit(self, column: str, node: ast.expr) -> float | None:
        limit = super().limit(column, node)
        is_ordered = is_numeric(self.train[column])
        return self.as_stored(column, limit) if limit is not None and is_ordered else None

    def as_stored(self, column: str, number: float) -> float:
        """In a float32 column, 0.1 means the float32 nearest to it."""
        if str(self.train[column].dtype).lower() == "float32" and abs(number) < 1e38:
            return float(np.float32(number))
        return number
