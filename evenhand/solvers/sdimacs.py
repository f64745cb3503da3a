"""Plain formulas as SDIMACS text, in the subset that every solver reads."""

from collections.abc import Sequence
from decimal import Context, Decimal
from fractions import Fraction

from evenhand.ir.formula import Formula, Quantifier
from evenhand.solvers.solution import blocks

_DIGITS = 30


def to_sdimacs(formula: Formula, comments: Sequence[str] = ()) -> str:
    """The text of a plain formula. Probabilities are rounded to 30 significant digits."""
    matrix = formula.matrix
    if matrix.events or matrix.constraints or matrix.scores or matrix.region or formula.picks:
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
