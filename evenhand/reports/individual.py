"""The report of `verify_individual`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.ir.axes import InputWitness, ValueKind
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Basis, Verdict
from evenhand.readers.estimators.decisions import CHANCE_DECIMALS
from evenhand.readers.tables.recodings import Recoding
from evenhand.reports.document import Block, Table, method
from evenhand.reports.report import Report
from evenhand.reports.shares import share_blocks, share_fields, share_sentences
from evenhand.reports.summary import NextStep, Summary
from evenhand.reports.witnesses import input_table
from evenhand.support.errors import listing
from evenhand.verifiers.common.shares import InputVerdict, Share

_RANGES = {
    ValueKind.WHOLE: "Any whole number from the column's least value to its greatest",
    ValueKind.REAL: "Any number from the column's least value to its greatest",
    ValueKind.LISTED: "Only the values that occur, or that the model has learned",
}


BY_CHANCES = (
    "A mitigator draws its decisions, so chances of the good outcome are compared, to "
    f"{CHANCE_DECIMALS} decimals. People with the same chance can still draw different decisions."
)


def describe_inputs(kinds: Mapping[str, ValueKind]) -> list[str]:
    """Sentences on the values that each column takes."""
    return [
        *(
            f"{words}: {listing(names)}."
            for kind, words in _RANGES.items()
            if (names := [name for name, own in kinds.items() if own is kind])
        ),
        "A range reaches any code that the model has learned. A column may have a gap if it has "
        "one in the table, or if the model has learned a gap as a category.",
    ]


def in_percent(witness: InputWitness) -> str:
    """Its two chances, with the digits that tell them apart."""
    return " and ".join(f"{100 * each:g}%" for each in np.array(witness.decisions, dtype=float))


def input_certainty(verdict: Verdict) -> str:
    """How sure a verdict about all inputs is."""
    return {
        Verdict.CERTIFIED: "Proved for every input within the columns' ranges, and not only for "
        "the rows.",
        Verdict.REFUTED: "Certain: the example was run through the model itself.",
        Verdict.UNKNOWN: "Neither a proof nor an example was found.",
    }[verdict]


def input_step(verdict: Verdict, if_refuted: str) -> NextStep:
    return NextStep(
        {
            Verdict.CERTIFIED: "Nothing, under this rule. Check again when the model changes.",
            Verdict.REFUTED: if_refuted,
            Verdict.UNKNOWN: "Do not take this as a pass. Remove the cause named above, and run "
            "it again.",
        }[verdict]
    )


@dataclass(frozen=True)
class Scope:
    """Which inputs are twins."""

    protected: Sequence[str]
    tolerance: Mapping[str, float]
    kinds: Mapping[str, ValueKind]
    recodings: Sequence[Recoding] = ()

    @property
    def differences(self) -> str:
        moves = [f"by up to {amount:g} in {name!r}" for name, amount in self.tolerance.items()]
        return " and ".join(
            [*([f"in {listing(self.protected)}"] if self.protected else []), *moves]
        )


@dataclass(frozen=True, eq=False, repr=False)
class IndividualReport(Report):
    """Whether any twins get different decisions, and how many people have such a twin."""

    result: InputVerdict
    scope: Scope
    favorable: Value
    confidence: float | None
    population: str | None
    remarks: Sequence[str] = ()

    kind = "individual"
    title = "Do twins get the same decision?"

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def _answer(self) -> str:
        """What twins must have in common."""
        return f"chance of getting {self.favorable!r}" if self.result.by_chances else "decision"

    @property
    def assumptions(self) -> list[str]:
        scope, shares = self.scope, self.result.shares
        lines = [
            f"Twins are inputs that differ only {scope.differences}. Other columns that reveal a "
            "protected one are held equal, so this says nothing about groups.",
            *(
                f"These inputs spell {listing(each.protected)}, and change together with it, "
                "only into combinations that occur or that the model has learned: "
                f"{listing(list(each.levels))}."
                for each in scope.recodings
            ),
            *describe_inputs(scope.kinds),
            *(["No tolerance reaches a gap."] if scope.tolerance else []),
            BY_CHANCES
            if self.result.by_chances
            else "The model decides each input on its own, and always the same way.",
        ]
        lines += [
            f"The tolerance for {name!r} allows no move, since the column holds whole numbers."
            for name, amount in scope.tolerance.items()
            if 0 < amount < 1 and scope.kinds.get(name) is ValueKind.WHOLE
        ]
        if self.confidence:
            lines.append(
                "A share counts those whom other protected values that occur or were learned, "
                "with no tolerance, "
                f"would give another {self._answer}. For an independent random sample of rows, the "
                f"ranges hold together with {self.confidence * 100:g}% confidence. The verdict "
                "does not depend on them."
            )
        if shares and shares[0].judged < len(shares[0].group.rows):
            lines.append(f"The shares were observed on {shares[0].judged:,} rows, drawn at random.")
        if not self.result.tried_all_values:
            lines.append(
                "The protected values were too many to try them all, so the observed shares may "
                "be too low."
            )
        if self.population:
            lines.append(f"Proved shares hold for {self.population}.")
        return [*lines, *self.remarks]

    def _summarize(self) -> Summary:
        result, twins = self.result, f"who differ only {self.scope.differences}"
        headline = f"It is not shown whether people {twins} get the same {self._answer}."
        finding = [result.reason or ""]
        step = input_step(
            self.verdict,
            "Look at the example. If these columns must not matter, retrain the model without "
            "them.",
        )
        if self.verdict is Verdict.CERTIFIED:
            headline = f"People {twins} always get the same {self._answer}."
            step = NextStep("Compare the groups' rates too, since other columns may stand in.")
        if witness := result.witness:
            first, second = witness.decisions
            got = f"the decisions {first!r} and {second!r}"
            if result.by_chances:
                got = f"the decision {self.favorable!r} with chances of {in_percent(witness)}"
            headline = f"Two people who differ only in {listing(_differing(witness))} get {got}."
            changed = f", with {listing(witness.changed)} changed" * bool(witness.changed)
            finding = [f"The first is a row of the table{changed}."]
        everyone, groups = result.shares[:1], result.shares[1:]
        if witness and everyone:
            does = f"would get another {self._answer} with other protected values"
            finding += share_sentences(everyone[0], groups, does)
        if witness and result.reason:
            finding.append(result.reason)
        return Summary(
            self.verdict,
            headline,
            finding,
            f"Two people {twins} must get the same {self._answer}.",
            ["Groups as a whole: columns that reveal a protected one are held equal."],
            [input_certainty(self.verdict), *self.remarks],
            step,
            people=sum(each.count for each in everyone),
        )

    def blocks(self) -> list[Block]:
        result = self.result
        title = f"The share whose {self._answer} depends on their protected values"
        chart, table, fitted = share_blocks(title, result.shares)
        pair = [_pair_table(result.witness, result.by_chances)] if result.witness else []
        return [*chart, *pair, *table, *fitted, method(self.assumptions)]

    def _fields(self) -> dict[str, Any]:
        witness, shares = self.result.witness, list(map(_share_fields, self.result.shares))
        return {
            "verdict": self.verdict.value,
            "reason": self.result.reason,
            "basis": [Basis.PROOF.value],
            "confidence": self.confidence,
            "favorable": self.favorable,
            "protected": list(self.scope.protected),
            "recodings": [
                {"protected": list(each.protected), "inputs": list(each.levels)}
                for each in self.scope.recodings
            ],
            "tolerance": dict(self.scope.tolerance),
            "witness": witness and [dict(each) for each in witness.inputs],
            "decisions": witness and list(witness.decisions),
            "by_chances": self.result.by_chances,
            "nearest_row": witness and {"position": witness.row, "changed": [*witness.changed]},
            "share": shares[0] if shares else None,
            "groups": shares[1:],
            "assumptions": self.assumptions,
        }


def _differing(witness: InputWitness) -> list[str]:
    first, second = witness.inputs
    return [name for name in first if first[name] != second[name]]


def _pair_table(witness: InputWitness, by_chances: bool) -> Table:
    assert witness.row is not None
    row = f"{'Near row' if witness.changed else 'Row'} {witness.row:,}"
    answer, caption = "Chance" if by_chances else "Decision", "Rows are counted from 0."
    title = f"Twins with different {answer.lower()}s"
    return input_table(title, [row, "Its twin"], witness, caption, answer)


def _share_fields(share: Share) -> dict[str, Any]:
    return share_fields(share, judged=share.judged, depending=share.count)
