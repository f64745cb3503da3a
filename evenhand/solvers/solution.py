"""What a solver of plain formulas answers, and the parts of a formula that all of them need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from evenhand.ir.bounds import Bounds
from evenhand.ir.formula import Clause, Formula, Quantified, Quantifier


@dataclass(frozen=True)
class Solution:
    bounds: Bounds
    assignment: tuple[int, ...] | None = None
    """A literal for each variable of an outermost existential or universal block.

    With these fixed, the value is still within the bounds. None if there is no such block, or if
    time ran out before an assignment was found.
    """


def blocks(prefix: Sequence[Quantified]) -> list[list[Quantified]]:
    """The runs of variables with one quantifier. Order within a run does not affect the value."""
    return [list(run) for _, run in groupby(prefix, lambda each: each.quantifier)]


def outer_variables(formula: Formula) -> list[int]:
    """The variables that an assignment covers."""
    first = blocks(formula.prefix)[0] if formula.prefix else []
    return [each.variable for each in first if each.quantifier is not Quantifier.RANDOM]


def outer_assignment(formula: Formula, literals: Iterable[int]) -> tuple[int, ...] | None:
    """The assignment that agrees with these literals. A variable that they leave free is false."""
    true = set(literals)
    return tuple(v if v in true else -v for v in sorted(outer_variables(formula))) or None


def proper_clauses(formula: Formula) -> list[Clause]:
    """The clauses without repeats, repeated literals, or those that are always true."""
    distinct = dict.fromkeys(map(frozenset, formula.matrix.clauses))
    return [sorted(each, key=abs) for each in distinct if len({*map(abs, each)}) == len(each)]
