"""What the bias and shift languages share: sums of terms, and conditions on a table's columns."""

import ast
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from evenhand.ir.schema import Column, Value, find_value, is_numeric, plain
from evenhand.readers.languages.conditions import ConditionParser
from evenhand.readers.tables.names import as_named
from evenhand.support.errors import suggestion

MOST_TERMS = 8


class TermParser(ConditionParser):
    """Checks columns and values against a table. `y` and `label` stand for its label."""

    def __init__(
        self,
        text: str,
        role: str,
        example: str,
        table: pd.DataFrame,
        table_name: str,
        label: str | None,
    ) -> None:
        super().__init__(text, role, example)
        self.table, self.table_name, self.label = table, table_name, label

    def terms(self, names: Sequence[str]) -> Iterator[tuple[str, ast.Call]]:
        """The calls that + joins, in order, each with its name."""
        node, calls = self.expression(), []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            calls.append(node.right)
            node = node.left
        if len(calls) >= MOST_TERMS:
            self.fail(calls[0], f"the limit is {MOST_TERMS} terms.")
        for call in [node, *reversed(calls)]:
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
                first = self.example.partition(" + ")[0]
                self.fail(call, f"expected a term such as {first}, joined to others with +.")
            if (name := self.source(call.func)) not in names:
                self.fail(call, f"there is no {self.role} {name!r}. {suggestion(name, names)}")
            yield name, call

    def percentage(self, node: ast.expr) -> float | None:
        """The number before a percent sign, or None for anything else."""
        if isinstance(node, ast.Constant) and isinstance(node.value, complex):
            return None if self.source(node)[-1] in "jJ" else node.value.imag
        return None

    def column(self, node: ast.expr) -> str:
        name = super().column(node)
        if self.label is not None and name in ("y", "label") and name not in self.table.columns:
            return self.label
        (name,) = as_named(self.table, name)
        if name in self.table.columns:
            return name
        hint = suggestion(name, list(self.table.columns))
        self.fail(node, f"{self.table_name} has no column {name!r}. {hint}")

    def value(self, column: str, node: ast.expr) -> Value:
        """A value of the column. A misspelt one would empty the target and certify everything."""
        given = self.literal(node)
        is_quantity = is_numeric(self.table[column]) and column != self.label
        if given is None:
            return None
        if is_quantity and not isinstance(given, str):
            return self.as_stored(column, given)
        known = [plain(value) for value in Column.of(self.table[column]).values.dropna().array]
        if (position := find_value(given, known)) is None:
            self.fail(node, f"{column!r} is never {given!r}. {suggestion(given, known)}")
        return known[position]

    def limit(self, column: str, node: ast.expr) -> float | None:
        limit = super().limit(column, node)
        is_ordered = is_numeric(self.table[column])
        return self.as_stored(column, limit) if limit is not None and is_ordered else None

    def as_stored(self, column: str, number: float) -> float:
        """In a float32 column, 0.1 means the float32 nearest to it."""
        if str(self.table[column].dtype).lower() == "float32" and abs(number) < 1e38:
            return float(np.float32(number))
        return number
