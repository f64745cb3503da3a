"""The report of `compare` and of `check_encoding`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import PurePath
from typing import Any

import numpy as np

from evenhand.ir.axes import ValueKind
from evenhand.ir.bounds import weighted_sum
from evenhand.ir.groups import Group
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports.document import Block, method
from evenhand.reports.individual import (
    BY_CHANCES,
    describe_inputs,
    in_percent,
    input_certainty,
    input_step,
)
from evenhand.reports.report import Report
from evenhand.reports.shares import share_blocks, share_fields, share_sentences
from evenhand.reports.summary import Summary
from evenhand.reports.witnesses import input_table
from evenhand.verifiers.common.shares import InputVerdict, Share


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
    remarks: Sequence[str] = ()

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
                BY_CHANCES
                if self.result.by_chances
                else "Each model decides each input on its own, and always the same way.",
            ]
        if self.confidence:
            lines.append(
                "For an independent random sample of rows, the ranges hold together with "
                f"{self.confidence * 100:g}% confidence. The verdict does not depend on them."
                + " That of all rows is for this mix of groups."
                * (len(self.result.shares) > 1)
            )
        if self.population:
            lines.append(f"Proved shares hold for {self.population}.")
        return [*lines, *self.remarks]

    @property
    def byline(self) -> str:
        files = {each.name: each.source for each in self._files}
        if not {"model", "other"} <= files.keys():
            return super().byline
        first, second = (PurePath(files[name]).name for name in ("model", "other"))
        return f"First model: {first} \N{MIDDLE DOT} Second: {second}"

    @property
    def _everyone(self) -> Share | None:
        """The groups' ranges hold together, so their mean holds for this mix of groups."""
        if len(shares := self.result.shares) < 2:
            return next(iter(shares), None)
        rows = np.concatenate([each.group.rows for each in shares])
        mix = [Fraction(len(each.group.rows), len(rows)) for each in shares]
        proved = [each.verified for each in shares if each.verified]
        return Share(
            Group({}, rows),
            sum(each.judged for each in shares),
            sum(each.count for each in shares),
            weighted_sum([each.interval for each in shares], mix),
            weighted_sum(proved, mix) if len(proved) == len(shares) else None,
        )

    def _summarize(self) -> Summary:
        result, both, everyone = self.result, " and ".join(self.sides), self._everyone
        good = repr(self.favorable)
        alike, does = f"{good} to the same inputs", f"get {good} from only one of the two models"
        if result.by_chances:
            alike = f"each input the same chance of getting {good}"
            does = f"have another chance of getting {good} under each model"
        headline = f"{both} give {alike}."
        finding = [result.reason or ""]
        if self.verdict is Verdict.UNKNOWN:
            headline = f"It is not shown whether {both.lower()} decide alike."
        if witness := result.witness:
            first, second = witness.decisions
            headline = f"{both} differ."
            finding = [f"On one input, they decide {first!r} and {second!r}."]
            if result.by_chances:
                finding = [f"On one input, the chances are {in_percent(witness)}."]
            if everyone and everyone.count:
                headline, *worst = share_sentences(everyone, result.shares, does)
                finding = [*worst, *finding]
            if result.reason:
                finding.append(result.reason)
        if_refuted = "Look at whose decisions change, before one model replaces the other."
        if self.kinds is None:
            if_refuted = "Do not rely on proofs about this model, and report the example as a bug."
        return Summary(
            self.verdict,
            headline,
            finding,
            f"{both} must give {alike}.",
            certainty=[input_certainty(self.verdict), *self.remarks],
            next_step=input_step(self.verdict, if_refuted),
            people=everyone.count if everyone else 0,
        )

    def blocks(self) -> list[Block]:
        shares, example = list(self.result.shares), []
        if len(shares) > 1 and (everyone := self._everyone):
            shares.append(everyone)
        chart, table, fitted = share_blocks("The share on which they differ", shares)
        if witness := self.result.witness:
            example.append(input_table("An input on which they differ", ["Value"], witness))
        return [*chart, *table, *example, *fitted, method(self.assumptions)]

    def _fields(self) -> dict[str, Any]:
        witness, everyone = self.result.witness, self._everyone
        return {
            "verdict": self.verdict.value,
            "reason": self.result.reason,
            "basis": [Basis.PROOF.value],
            "confidence": self.confidence,
            "favorable": self.favorable,
            "witness": witness
            and {"input": dict(witness.inputs[0]), "decisions": [*witness.decisions]},
            "by_chances": self.result.by_chances,
            "share": everyone and _share_fields(everyone),
            "groups": list(map(_share_fields, self.result.shares)),
            "assumptions": self.assumptions,
        }


def _share_fields(share: Share) -> dict[str, Any]:
    return share_fields(share, differing=share.count)
