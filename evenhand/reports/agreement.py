"""The report of `compare` and of `check_encoding`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evenhand.ir.axes import ValueKind
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports.document import Block, Finding, Notes, Table
from evenhand.reports.individual import describe_inputs, share_table
from evenhand.reports.report import Report
from evenhand.verifiers.common.shares import InputVerdict


@dataclass(frozen=True, eq=False, repr=False)
class AgreementReport(Report):
    """Whether two sides favor the same inputs, and how much of each group they differ on."""

    result: InputVerdict
    sides: tuple[str, str]
    favorable: Value
    kinds: Mapping[str, ValueKind] | None = None
    """The values that each input takes. None if the second side is the first one's formula."""
    confidence: float | None = None
    population: str | None = None

    kind = "agreement"
    title = "Do they decide alike?"

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def assumptions(self) -> list[str]:
        lines = [
            "The inputs are all combinations of the values that occur in the table's columns.",
            "The formula leaves open a score within floating-point rounding of its threshold.",
            "The model is read from its parameters, and checked against its own predict on the "
            "rows and at its thresholds.",
        ]
        if self.kinds is not None:
            lines = [
                *describe_inputs(self.kinds),
                "A value that only one model has learned counts if the other accepts it.",
                "Each model decides each input on its own, and always the same way.",
            ]
        if self.confidence:
            lines.append(
                "For an independent random sample of rows, the ranges hold together with "
                f"{self.confidence * 100:g}% confidence. The verdict does not depend on them."
            )
        if self.population:
            lines.append(f"Proved shares hold for {self.population}.")
        return lines

    def blocks(self) -> list[Block]:
        result, both = self.result, " and ".join(self.sides)
        summary = result.reason or f"{both} give {self.favorable!r} to the same inputs."
        tables = []
        if witness := result.witness:
            first, second = witness.decisions
            summary = f"{both} differ. On one input, they decide {first!r} and {second!r}."
            cells = [[str(name), str(value)] for name, value in witness.inputs[0].items()]
            title = "An input on which they differ"
            tables.append(Table(title, ["Column", "Value"], cells, 2, personal=True))
        if result.shares:
            tables.append(share_table("The share on which they differ", result.shares))
        return [
            Finding(summary, self.verdict),
            *tables,
            Notes("What this rests on", self.assumptions),
        ]

    def _fields(self) -> dict[str, Any]:
        witness = self.result.witness
        return {
            "verdict": self.verdict.value,
            "reason": self.result.reason,
            "basis": [Basis.PROOF.value],
            "confidence": self.confidence,
            "favorable": self.favorable,
            "witness": witness
            and {"input": dict(witness.inputs[0]), "decisions": [*witness.decisions]},
            "groups": [
                {
                    "group": dict(share.group.values),
                    "rows": len(share.group.rows),
                    "differing": share.count,
                    "observed": share.observed,
                    "verified": share.verified and share.verified.to_list(),
                    "interval": share.interval.to_list(),
                }
                for share in self.result.shares
            ],
            "assumptions": self.assumptions,
        }
