"""SDIMACS files. Anything that could be read in two ways is refused, with its line number."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from evenhand.ir.formula import Clause, FlatClauses, Formula, Matrix, Quantified, Quantifier
from evenhand.support.errors import InputError
from evenhand.support.files import read_text

MOST_BYTES = 500_000_000
MOST_CLAUSES = 20_000_000

_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_WHOLES = re.compile(r"(?:[-+]?[0-9]{1,18}(?:\s+|$))*+")
_CHANCE = re.compile(
    r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?|[0-9]+/0*[1-9][0-9]*)"
)
_CLAUSE_LINE = re.compile(r"\n[-0-9]")
_LONGEST_CHANCE = 4_000
_LONGEST_QUOTE = 40


@dataclass(frozen=True, eq=False)
class SDIMACSFormula(Formula):
    comments: Sequence[str] = ()
    """Those before the header."""


class _Malformed(Exception):
    """What is wrong with the line being read."""


def read_sdimacs(path: str | os.PathLike[str]) -> SDIMACSFormula:
    # Comments may be in any encoding. Elsewhere a stray byte is refused as junk.
    return parse_sdimacs(read_text(path, MOST_BYTES, errors="replace"), os.fspath(path))


def parse_sdimacs(text: str, source: str = "The formula") -> SDIMACSFormula:
    """A variable that the prefix leaves out is existential and outermost."""
    reader = _SDIMACSParser()
    try:
        first_clause = _CLAUSE_LINE.search(text)
        cut = first_clause.start() if first_clause else len(text)
        for line in text[:cut].split("\n"):
            reader.read(line.strip())
        if (clauses := reader.plain_clauses(text[cut:])) is None:
            for line in text[cut:].split("\n")[1:]:
                reader.read(line.strip())
        return reader.finish(clauses or FlatClauses.of(reader.clauses))
    except _Malformed as error:
        raise InputError(f"{source}, line {reader.line}: {error}.") from None


class _SDIMACSParser:
    def __init__(self) -> None:
        self.line = self.header_line = self.clause_line = 0
        self.variable_count = self.clause_count = 0
        self.prefix: list[Quantified] = []
        self.quantified_on: dict[int, int] = {}
        self.clauses: list[Clause] = []
        self.open_clause: list[int] = []
        self.comments: list[str] = []

    def read(self, line: str) -> None:
        self.line += 1
        if not line or line[0] == "c":
            if line and not self.header_line:
                self.comments.append(line[1:].strip())
            return
        first, *rest = line.split()
        if first == "p":
            self._header(rest)
        elif not self.header_line:
            raise _Malformed(f"expected the header 'p cnf VARIABLES CLAUSES', not {_quote(line)}")
        elif first in ("e", "a", "r"):
            self._quantifiers(Quantifier(first), rest)
        else:
            self._literals(line)

    def plain_clauses(self, text: str) -> FlatClauses | None:
        """All clauses at once, unless something among them needs a look line by line."""
        if not self.header_line or self.clauses or self.open_clause:
            return None
        data = text.encode(errors="replace")
        if data.translate(None, b"0123456789- \t\r\n"):
            return None
        codes = np.frombuffer(data + b" ", np.uint8)
        signs = np.flatnonzero(codes == ord("-"))
        if (codes[signs - 1] > ord(" ")).any() or (codes[signs + 1] < ord("0")).any():
            return None
        numbers, top = np.fromstring(data, np.int64, sep=" "), self.variable_count
        if not len(numbers) or numbers[-1] or numbers.max() > top or numbers.min() < -top:
            return None
        ends = np.flatnonzero(numbers == 0)
        return FlatClauses(numbers[numbers != 0], np.append(0, ends - np.arange(len(ends))))

    def finish(self, clauses: FlatClauses) -> SDIMACSFormula:
        if not self.header_line:
            raise _Malformed("the header 'p cnf VARIABLES CLAUSES' is missing")
        if self.open_clause:
            self.line = self.clause_line
            raise _Malformed("the last clause does not end in 0, so the file may be cut short")
        if len(clauses) != self.clause_count:
            self.line = self.header_line
            raise _Malformed(
                f"the header's clause count is {self.clause_count}, but the file has {len(clauses)}"
            )
        used = np.abs(clauses.literals)
        free = np.unique(used[~np.isin(used, list(self.quantified_on))]).tolist()
        prefix = [*(Quantified(Quantifier.EXISTS, variable) for variable in free), *self.prefix]
        return SDIMACSFormula(Matrix(clauses), prefix, comments=self.comments)

    def _header(self, words: list[str]) -> None:
        if self.header_line:
            raise _Malformed(f"a second header; the first is on line {self.header_line}")
        if len(words) != 3 or words[0] != "cnf" or min(self._numbers(" ".join(words[1:]))) < 0:
            given = _quote(" ".join(["p", *words]))
            raise _Malformed(f"the header must be 'p cnf VARIABLES CLAUSES', not {given}")
        self.header_line = self.line
        self.variable_count, self.clause_count = map(int, words[1:])
        if self.clause_count > MOST_CLAUSES:
            raise _Malformed(
                f"the header has {self.clause_count:,} clauses, and the limit is {MOST_CLAUSES:,}"
            )

    def _quantifiers(self, quantifier: Quantifier, words: list[str]) -> None:
        if self.clauses or self.open_clause:
            raise _Malformed("a quantifier comes after a clause")
        chance = _chance(words.pop(0)) if quantifier is Quantifier.RANDOM and words else None
        variables = self._numbers(" ".join(words))
        if not variables or variables.pop() != 0:
            raise _Malformed("the quantifier line does not end in 0")
        if chance is not None and not variables:
            raise _Malformed("the line has no variable; it should read 'r PROBABILITY VARIABLE 0'")
        self._check_range(variables)
        for variable in variables:
            if variable < 1:
                raise _Malformed(f"a quantified variable must be positive, not {variable}")
            if first := self.quantified_on.get(variable):
                raise _Malformed(f"variable {variable} is quantified twice, first on line {first}")
            self.quantified_on[variable] = self.line
            self.prefix.append(Quantified(quantifier, variable, chance))

    def _literals(self, line: str) -> None:
        literals = self._numbers(line)
        self._check_range(literals)
        self.clause_line = self.line
        for literal in literals:
            if literal:
                self.open_clause.append(literal)
            else:
                self.clauses.append(self.open_clause)
                self.open_clause = []

    def _numbers(self, text: str) -> list[int]:
        if not _WHOLES.fullmatch(text):
            junk = next((word for word in text.split() if not _WHOLE.fullmatch(word)), text)
            raise _Malformed(f"expected a whole number, not {_quote(junk)}")
        return list(map(int, text.split()))

    def _check_range(self, literals: list[int]) -> None:
        if (top := max(map(abs, literals), default=0)) > self.variable_count:
            raise _Malformed(f"variable {top} is above the header's count, {self.variable_count}")


@lru_cache
def _chance(word: str) -> Fraction:
    if len(word) > _LONGEST_CHANCE or not _CHANCE.fullmatch(word):
        raise _Malformed(f"expected a probability, not {_quote(word)}")
    if not 0 <= (chance := Fraction(word)) <= 1:
        raise _Malformed(f"the probability {_quote(word)} is outside 0 to 1")
    return chance


def _quote(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")
