"""The bias language, such as `flip(1%, race == "Black" and y == 1) + miss(3)`. It is never run."""

import ast
import math
from fractions import Fraction

import pandas as pd

from evenhand.ir.bias import Bias, Kind, Term
from evenhand.ir.bounds import as_written
from evenhand.ir.conditions import ALWAYS
from evenhand.readers.languages.terms import TermParser

MOST_ROWS = 10**9


def read_bias(text: str | None, train: pd.DataFrame, label: str) -> Bias:
    """Parse a bias. Percentages become counts of the rows of `train`, rounded up."""
    return Bias() if text is None else _Parser(text, train, label).bias()


class _Parser(TermParser):
    def __init__(self, text: str, train: pd.DataFrame, label: str) -> None:
        super().__init__(text, "bias", "flip(1%) + miss(3)", train, "the training table", label)

    def bias(self) -> Bias:
        terms = self.terms([kind.value for kind in Kind])
        return Bias(tuple(self.term(*each) for each in terms), self.text)

    def term(self, name: str, node: ast.Call) -> Term:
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
        if (percent := self.percentage(node)) is None:
            return self.whole_number(node, least=0)
        if percent > 100:
            self.fail(node, "a percentage is at most 100%.")
        return math.ceil(as_written(percent) * Fraction(len(self.table), 100))

    def whole_number(self, node: ast.expr, least: int) -> int:
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value >= least:
            if node.value > MOST_ROWS:
                self.fail(node, f"the limit is {MOST_ROWS:,}.")
            return node.value
        hint = "" if least else ", or a percentage such as 0.5%"
        self.fail(node, f"expected a whole number of at least {least}{hint}.")
