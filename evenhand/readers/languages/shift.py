"""The shift language, such as `drift(income, -20%, 0%) + reweight(1.5, region)`."""

import ast
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from evenhand.ir.axes import Axis, ValueKind
from evenhand.ir.schema import Column
from evenhand.ir.shift import FreeMove, Offset, Reweighting, Shift
from evenhand.readers.languages.terms import TermParser

LARGEST_AMOUNT = 10**12
LARGEST_FACTOR = 1000

_Term = Offset | FreeMove | Reweighting


def read_shift(
    text: str,
    table: pd.DataFrame,
    fixed: Mapping[str, str],
    label: str | None,
    table_name: str = "the table",
) -> Shift:
    """Parse a shift. `fixed` says of some columns why they cannot move, as "it is protected"."""
    return _ShiftParser(text, table, fixed, label, table_name).shift()


class _ShiftParser(TermParser):
    def __init__(
        self, text: str, table: pd.DataFrame, fixed: Mapping[str, str], label: str | None, name: str
    ) -> None:
        example = "drift(income, -20%, 0%) + reweight(1.5, region)"
        super().__init__(text, "shift", example, table, name, label)
        self.fixed = fixed
        self.kinds_of_change: dict[str, type] = {}

    def shift(self) -> Shift:
        terms = [self.term(*each) for each in self.terms(["drift", "move", "reweight"])]
        return Shift(
            tuple(each for each in terms if isinstance(each, Offset)),
            tuple(each for each in terms if isinstance(each, FreeMove)),
            tuple(each for each in terms if isinstance(each, Reweighting)),
            self.text,
        )

    def term(self, name: str, node: ast.Call) -> _Term:
        term: _Term = self.reweighting(node) if name == "reweight" else self.change(name, node)
        for position, option in enumerate(node.keywords):
            if option.arg != "where" or position:
                self.fail(option, f"{name} has one option, where=. A condition compares with ==.")
            condition = self.condition(option.value, 0)
            term = replace(term, where=condition, where_text=self.source(option.value))
        return term

    def reweighting(self, node: ast.Call) -> Reweighting:
        if not node.args:
            self.fail(node, "reweight takes a factor such as 1.5, and then any columns.")
        factor, is_percentage = self.number(node.args[0], "a factor such as 1.5")
        if is_percentage or not 1 <= factor <= LARGEST_FACTOR:
            self.fail(node.args[0], f"the factor is a number from 1 to {LARGEST_FACTOR:,}.")
        return Reweighting(factor, tuple(dict.fromkeys(map(self.column, node.args[1:]))))

    def change(self, name: str, node: ast.Call) -> Offset | FreeMove:
        is_replacement = name == "move" and len(node.args) == 1
        if len(node.args) != 3 and not is_replacement:
            self.fail(
                node,
                f"{name} takes a column and two amounts, as in {name}(income, -20%, 0%). "
                "A condition follows where=.",
            )
        column = self.column(node.args[0])
        if column in self.fixed:
            self.fail(node.args[0], f"{column!r} cannot move, because {self.fixed[column]}.")
        kind = FreeMove if is_replacement else Offset
        if self.kinds_of_change.setdefault(column, kind) is not kind:
            self.fail(node, f"{column!r} moves either by amounts or to any value, not both.")
        if is_replacement:
            return FreeMove(column)

        values = Axis.of(Column.of(self.table[column]), is_coded=False).kind
        if values is ValueKind.LISTED:
            self.fail(
                node.args[0],
                f"{column!r} does not hold finite numbers. move with just the column allows any "
                "value that occurs.",
            )
        ends = [self.number(each, "an amount such as 500 or -20%") for each in node.args[1:]]
        if len({is_percentage for amount, is_percentage in ends if amount}) > 1:
            self.fail(node.args[2], "give both ends as percentages, or neither.")
        (low, _), (high, _) = ends
        if low > high:
            self.fail(node.args[1], "the range is the wrong way round: the lower end comes first.")
        is_percentage = any(is_percentage for amount, is_percentage in ends if amount)
        is_whole = values is ValueKind.WHOLE and not is_percentage
        change = Offset(column, low, high, name == "drift", is_percentage, is_whole)
        if change.ends[0] > change.ends[1]:
            self.fail(node.args[1], f"{column!r} moves by whole numbers, and this range has none.")
        return change

    def number(self, node: ast.expr, expected: str) -> tuple[float, bool]:
        """A number with its sign, and whether it is a percentage."""
        sign, inner = 1, node
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            sign, inner = -1 if isinstance(node.op, ast.USub) else 1, node.operand
        size = percent = self.percentage(inner)
        match inner:
            case ast.Constant(int() | float() as plain) if not isinstance(plain, bool):
                size = plain
        if size is None:
            self.fail(node, f"expected {expected}.")
        if size > LARGEST_AMOUNT:
            self.fail(node, f"the limit is {LARGEST_AMOUNT:,}.")
        return sign * size + 0.0, percent is not None
