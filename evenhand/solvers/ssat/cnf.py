"""Plain formulas (a quantifier prefix and CNF clauses): their blocks, and their SDIMACS text."""

from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from itertools import groupby

from evenhand.ir.formula import Clause, Formula, Quantified, Quantifier

_DIGITS = 30


def blocks(prefix: Sequence[Quantified]) -> list[list[Quantified]]:
    """The runs of variables with one quantifier. Order within a run does not affect the value."""
    return [list(run) for _, run in groupby(prefix, lambda each: each.quantifier)]


def shape(prefix: Sequence[Quantified]) -> str:
    """One letter for each block, as in ERE."""
    return "".join(block[0].quantifier for block in blocks(prefix)).upper()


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


def renumbered(
    clauses: Sequence[Clause], prefix: Sequence[Quantified]
) -> tuple[list[Clause], list[Quantified]]:
    """The clauses with variables numbered from 1 in prefix order, and the entries that they use."""
    used = {abs(literal) for clause in clauses for literal in clause}
    kept = [each for each in prefix if each.variable in used]
    new = {each.variable: number for number, each in enumerate(kept, start=1)}
    new |= {-old: -number for old, number in new.items()}
    return [[new[literal] for literal in clause] for clause in clauses], kept


def to_sdimacs(formula: Formula, comments: Sequence[str] = ()) -> str:
    """The text of a plain formula. Probabilities are rounded to 30 significant digits."""
    matrix = formula.matrix
    if not formula.is_plain:
        raise ValueError("Only a plain formula can be written. Lower it first.")
    top = max((each.variable for each in formula.prefix), default=0)
    lines = [f"c {line}".rstrip() for comment in comments for line in comment.splitlines() or [""]]
    lines.append(f"p cnf {top} {len(matrix.clauses)}")
    for block in blocks(formula.prefix):
        if block[0].quantifier is not Quantifier.RANDOM:
            lines.append(f"{block[0].quantifier} {_ended([each.variable for each in block])}")
        lines += [
            f"r {_decimal(each.chance)} {each.variable} 0"
            for each in block
            if each.chance is not None
        ]
    lines += map(_ended, matrix.clauses)
    return "\n".join(lines) + "\n"


def _ended(numbers: Sequence[int]) -> str:
    return " ".join(map(str, [*numbers, 0]))


def _decimal(chance: Fraction) -> str:
    """Always with a point and never with an exponent, which ssatABC cannot read."""
    text = f"{Context(_DIGITS).divide(Decimal(chance.numerator), Decimal(chance.denominator)):f}"
    return text if "." in text else f"{text}.0"
