"""The report of `verify_individual`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.ir.axes import InputWitness, ValueKind
from evenhand.ir.groups import group_name
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Basis, Verdict
from evenhand.readers.tables.recodings import Recoding
from evenhand.reports.document import Block, Finding, Notes, Table, percent, span
from evenhand.reports.report import Report
from evenhand.support.errors import listing
from evenhand.verifiers.common.shares import InputVerdict, Share

_RANGES = {
    ValueKind.WHOLE: "Any whole number from the column's least value to its greatest",
    ValueKind.REAL: "Any number from the column's least value to its greatest",
    ValueKind.LISTED: "Only the values that occur, or that the model has learned",
}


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


def share_table(title: str, shares: Sequence[Share]) -> Table:
    columns = ["Group", "Count", "Observed", "Range", "Proved"]
    return Table(title, columns, list(map(_share_cells, shares)))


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
            "The model decides each input on its own, and always the same way.",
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
                "would give another decision. For an independent random sample of rows, the ranges "
                f"hold together with {self.confidence * 100:g}% confidence. The verdict does not "
                "depend on them."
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

    def blocks(self) -> list[Block]:
        result = self.result
        summary, tables = result.reason or "", []
        if self.verdict is Verdict.CERTIFIED:
            summary = (
                f"Inputs that differ only {self.scope.differences} get the same decision. {summary}"
            )
        if result.witness:
            summary, tables = _summary(result.witness), [_pair_table(result.witness)]
        if result.shares:
            title = "The share whose decision depends on their protected values"
            tables.append(share_table(title, result.shares))
        return [
            Finding(summary, self.verdict),
            *tables,
            Notes("What this rests on", self.assumptions),
        ]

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
            "nearest_row": witness and {"position": witness.row, "changed": [*witness.changed]},
            "share": shares[0] if shares else None,
            "groups": shares[1:],
            "assumptions": self.assumptions,
        }


def _differing(witness: InputWitness) -> list[str]:
    first, second = witness.inputs
    return [name for name in first if first[name] != second[name]]


def _summary(witness: InputWitness) -> str:
    first, second = witness.decisions
    origin = "a row of the table"
    if witness.changed:
        origin += f", with {listing(witness.changed)} changed"
    return (
        f"Two inputs that differ only in {listing(_differing(witness))} get the decisions "
        f"{first!r} and {second!r}. The first is {origin}."
    )


def _pair_table(witness: InputWitness) -> Table:
    first, second = (
        {n: "(missing)" if v is None else str(v) for n, v in each.items()}
        for each in witness.inputs
    )
    differing = _differing(witness)
    rows = [
        [str(name), first[name], second[name] if name in differing else "same"] for name in first
    ]
    rows.append(["Decision", *map(str, witness.decisions)])
    assert witness.row is not None
    row = f"{'Near row' if witness.changed else 'Row'} {witness.row + 1:,}"
    return Table(
        "Twins with different decisions", ["Column", row, "Its twin"], rows, 3, personal=True
    )


def _share_cells(share: Share) -> list[str]:
    return [
        group_name(share.group.values) or "all rows",
        f"{share.count:,}/{share.judged:,}",
        percent(share.observed),
        *(span(each, as_percent=True) for each in (share.interval, share.verified)),
    ]


def _share_fields(share: Share) -> dict[str, Any]:
    return {
        "group": dict(share.group.values),
        "rows": len(share.group.rows),
        "judged": share.judged,
        "depending": share.count,
        "observed": share.observed,
        "verified": share.verified and share.verified.to_list(),
        "interval": share.interval.to_list(),
    }
