"""Conditions on a row: the targets of a bias, and the rules that describe a subgroup."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.ir.expressions import Expression, evaluate, inputs_of
from evenhand.ir.schema import Flags, Value


@dataclass(frozen=True)
class OneOf:
    """The column has one of these values. None stands for a gap."""

    column: str
    values: tuple[Value, ...]

    def holds(self, table: pd.DataFrame) -> Flags:
        cells = table[self.column]
        present = cells.isin([value for value in self.values if value is not None])
        numbers = [value for value in self.values if type(value) in (int, float)]
        if numbers and pd.api.types.is_string_dtype(cells.dtype):
            # A code such as "007" is 7, as it is for `Between`.
            present |= pd.to_numeric(cells, errors="coerce").isin(numbers)
        return np.asarray(present | (cells.isna() & (None in self.values)), dtype=bool)


@dataclass(frozen=True)
class Between:
    """The column's number lies in a range. A gap lies in none."""

    column: str
    low: float = -math.inf
    high: float = math.inf
    includes_low: bool = True
    includes_high: bool = False

    def holds(self, table: pd.DataFrame) -> Flags:
        numbers = table[self.column].to_numpy(dtype=float, na_value=np.nan)
        above = numbers >= self.low if self.includes_low else numbers > self.low
        below = numbers <= self.high if self.includes_high else numbers < self.high
        return np.asarray(above & below)


@dataclass(frozen=True)
class Computed:
    """A test on arithmetic over columns. The test's column is that arithmetic, as it was typed."""

    expression: Expression
    test: "OneOf | Between"

    def holds(self, table: pd.DataFrame) -> Flags:
        names = inputs_of(self.expression)
        numbers = {name: table[name].to_numpy(dtype=float, na_value=np.nan) for name in names}
        return self.test.holds(pd.DataFrame({self.test.column: evaluate(self.expression, numbers)}))


@dataclass(frozen=True)
class SpelledAs:
    """The column's value, as text, is one of these: for dates, intervals and other objects."""

    column: str
    texts: tuple[str, ...]

    def holds(self, table: pd.DataFrame) -> Flags:
        return np.asarray(table[self.column].astype(object).map(str).isin(self.texts), dtype=bool)


@dataclass(frozen=True)
class Mentions:
    """The column's text has this term as whole words, in any letter case."""

    column: str
    term: str

    def holds(self, table: pd.DataFrame) -> Flags:
        # As objects, so that Python's regular expressions are used whatever stores the strings.
        texts = table[self.column].astype(object)
        return np.asarray(texts.str.contains(term_pattern([self.term]), na=False), dtype=bool)


def term_pattern(terms: Iterable[str]) -> str:
    """A regular expression for any of the terms, longest first. Hyphens count as spaces."""
    spellings = (
        r"[\s-]+".join(map(re.escape, term.replace("-", " ").split()))
        for term in sorted(terms, key=len, reverse=True)
    )
    return rf"(?i)(?<!\w)(?:{'|'.join(spellings)})(?!\w)"


@dataclass(frozen=True)
class Not:
    part: "Condition"

    def holds(self, table: pd.DataFrame) -> Flags:
        return ~self.part.holds(table)


@dataclass(frozen=True)
class AllOf:
    parts: tuple["Condition", ...]

    def holds(self, table: pd.DataFrame) -> Flags:
        result = np.ones(len(table), dtype=bool)
        for part in self.parts:
            result &= part.holds(table)
        return result


@dataclass(frozen=True)
class AnyOf:
    parts: tuple["Condition", ...]

    def holds(self, table: pd.DataFrame) -> Flags:
        return ~AllOf(tuple(map(Not, self.parts))).holds(table)


Condition = OneOf | Between | Computed | SpelledAs | Mentions | Not | AllOf | AnyOf

ALWAYS = AllOf(())


def atoms(condition: Condition) -> list[OneOf | Between]:
    """The tests on single columns that a condition is made of. Arithmetic asks for any number."""
    match condition:
        case Computed(expression):
            return [Between(name, includes_high=True) for name in inputs_of(expression)]
        case Not(part):
            return atoms(part)
        case AllOf(parts) | AnyOf(parts):
            return [atom for part in parts for atom in atoms(part)]
        case SpelledAs() | Mentions():
            raise TypeError(f"{condition} tests text, not values.")
        case _:
            return [condition]


def computed_tests(condition: Condition) -> list[Computed]:
    match condition:
        case Not(part):
            return computed_tests(part)
        case AllOf(parts) | AnyOf(parts):
            return [test for part in parts for test in computed_tests(part)]
    return [condition] if isinstance(condition, Computed) else []
