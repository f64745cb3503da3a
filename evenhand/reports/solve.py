"""The report of `solve`."""

import os
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

from evenhand.ir.bounds import Bounds
from evenhand.ir.formula import Formula, Quantifier
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports.document import Block, Notes
from evenhand.reports.report import Report
from evenhand.reports.summary import NextStep, Summary
from evenhand.solvers.goal import SolverResult
from evenhand.solvers.ssat.cnf import shape, to_sdimacs
from evenhand.support.files import write_text

_DIGITS = 10
_LONGEST_SHAPE = 40
_LONGEST_UNASKED_FRACTION = 40


@dataclass(frozen=True, repr=False)
class SolveReport(Report):
    kind = "solve"
    title = "The value of a formula"

    formula: Formula
    solution: SolverResult
    solver: str | None = None
    """The external program that gave the answer, if any."""
    exact: bool = False
    """Whether a fraction was asked for."""

    @property
    def verdict(self) -> Verdict | None:
        """Unknown if time ran out."""
        return Verdict.UNKNOWN if self.solution.value is None else None

    @property
    def probability(self) -> float | None:
        """None if time ran out."""
        return None if self.solution.value is None else float(self.solution.value)

    @property
    def bounds(self) -> Bounds:
        """Two fractions that surround the value, with all rounding allowed for."""
        return self.solution.bounds

    @property
    def fraction(self) -> Fraction | None:
        """The exact value, if it is known."""
        return None if self.bounds.width else self.bounds.lower

    @property
    def assignment(self) -> list[int] | None:
        """Signed literals that attain the value, unless the outermost block is random."""
        return None if self.solution.assignment is None else list(self.solution.assignment)

    def to_sdimacs(self, path: str | os.PathLike[str]) -> None:
        """Write the formula in the strict form that other solvers read."""
        write_text(Path(path), to_sdimacs(self.formula))

    def _summarize(self) -> Summary:
        finding = []
        if self.assignment:
            best = "best" if self.formula.prefix[0].quantifier is Quantifier.EXISTS else "worst"
            found = " found so far" if self.solution.value is None else ""
            literals = " ".join(map(str, self.assignment))
            finding.append(f"The {best} assignment of the outer block{found}: {literals}")
        step = NextStep("Allow more time.") if self.verdict else None
        sure = self._assumptions()
        return Summary(self.verdict, self._answer(), finding, certainty=sure, next_step=step)

    def blocks(self) -> list[Block]:
        prefix = shape(self.formula.prefix) or "empty"
        if len(prefix) > _LONGEST_SHAPE:
            prefix = f"{prefix[:_LONGEST_SHAPE]}... ({len(prefix):,} blocks)"
        variables, clauses = len(self.formula.prefix), len(self.formula.matrix.clauses)
        size = f"Variables: {variables:,}. Clauses: {clauses:,}. Prefix: {prefix}."
        return [Notes("About", [size])]

    def _answer(self) -> str:
        lower = _decimal(self.bounds.lower, ROUND_FLOOR)
        between = f"between {lower} and {_decimal(self.bounds.upper, ROUND_CEILING)}"
        if self.solution.value is None:
            return f"Time ran out. The probability is {between}."
        answer = f"The probability is {_decimal(self.solution.value, ROUND_HALF_EVEN)}"
        if self.solver is not None and self.bounds.width:
            return f"{answer} by {self.solver}: {between}, allowing for its rounding."
        ratio = self._ratio()
        if ratio and "/" in ratio and (self.exact or len(ratio) <= _LONGEST_UNASKED_FRACTION):
            return f"{answer}, or exactly {ratio}."
        return f"{answer}."

    def _ratio(self) -> str | None:
        if self.fraction is None:
            return None
        # Decimal prints any number of digits, where int stops at 4,300.
        parts = self.fraction.as_integer_ratio()
        return "/".join(str(Decimal(part)) for part in parts).removesuffix("/1")

    def _assumptions(self) -> list[str]:
        return [] if self.solver is None else [f"{self.solver} is trusted to be right."]

    def _fields(self) -> dict[str, Any]:
        return {
            "probability": self.probability,
            "bounds": self.bounds.rounded_outward(),
            "fraction": self._ratio(),
            "assignment": self.assignment,
            "solver": self.solver or "built-in",
            "prefix": shape(self.formula.prefix),
            "variables": len(self.formula.prefix),
            "clauses": len(self.formula.matrix.clauses),
            "basis": Basis.PROOF.value,
            "confidence": None,
            "assumptions": self._assumptions(),
        }

    def _table_fields(self) -> dict[str, Any]:
        values = [{"variable": abs(each), "value": each > 0} for each in self.assignment or ()]
        return self._fields() | {"assignment": values}


def _decimal(number: Fraction, rounding: str) -> str:
    """Ten digits, even of a number too small for a float."""
    context = Context(_DIGITS, rounding, Emin=-(10**9))
    return f"{context.divide(*map(Decimal, number.as_integer_ratio())).normalize(context):g}"
