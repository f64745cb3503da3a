"""The report of `verify_property`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.ir.axes import InputWitness
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports.document import Block, Notes, Table, method
from evenhand.reports.individual import describe_inputs, input_certainty, input_step
from evenhand.reports.report import Report
from evenhand.reports.summary import Summary
from evenhand.reports.witnesses import input_table
from evenhand.support.errors import listing
from evenhand.verifiers.common.shares import InputVerdict
from evenhand.verifiers.properties.problem import Property, PropertyKind, PropertyProblem

_CLAIMS = {
    PropertyKind.ALWAYS: "Every input with {0} gets {1}",
    PropertyKind.NEVER: "No input with {0} gets {1}",
    PropertyKind.INCREASING: "Raising {0!r} never loses {1}",
    PropertyKind.DECREASING: "Lowering {0!r} never loses {1}",
}
_DENIALS = {
    PropertyKind.ALWAYS: "Some input with {0} does not get {1}",
    PropertyKind.NEVER: "Some input with {0} gets {1}",
    PropertyKind.INCREASING: "Raising {0!r} can lose {1}",
    PropertyKind.DECREASING: "Lowering {0!r} can lose {1}",
}


@dataclass(frozen=True, eq=False, repr=False)
class PropertyReport(Report):
    """Whether the model keeps each property on every input, with a witness where it does not."""

    problem: PropertyProblem
    properties: Sequence[Property]
    results: Sequence[InputVerdict]
    """One for each property."""
    cutoff: str | None = None
    """Which scores are favorable, if a threshold was given."""
    remarks: Sequence[str] = ()

    kind = "property"
    title = "Does the model keep these rules?"

    @property
    def verdict(self) -> Verdict:
        return self._deciding[1].verdict

    @property
    def _deciding(self) -> tuple[Property, InputVerdict]:
        """The first property that is refuted, or else unknown, or else the first of all."""
        order = [Verdict.REFUTED, Verdict.UNKNOWN, Verdict.CERTIFIED]
        pairs = zip(self.properties, self.results, strict=True)
        return min(pairs, key=lambda pair: order.index(pair[1].verdict))

    @property
    def assumptions(self) -> list[str]:
        axes = self.problem.axes
        lines = [
            *describe_inputs({name: axis.kind for name, axis in axes.items()}),
            "Nothing is claimed of an input outside these ranges, even if it meets a condition.",
            "The model decides each input on its own, and always the same way.",
        ]
        if any(each.condition is None for each in self.properties):
            lines.append(
                "A column moves with all others held equal, and never to or from a gap. A "
                "probability is taken not to fall, by rounding, as its score rises."
            )
        if others := [name for name in axes if name not in self.problem.target.black_box.inputs]:
            lines.append(f"The model is not given {listing(others)}.")
        if self.cutoff:
            lines.append(f"The favorable decision is {self.cutoff}.")
        return [*lines, *self.remarks]

    def _claim(self, asked: Property, forms: Mapping[PropertyKind, str] = _CLAIMS) -> str:
        good = "the favorable decision" if self.cutoff else repr(self.problem.target.label)
        return forms[asked.kind].format(asked.subject, good)

    def _summarize(self) -> Summary:
        asked, result = self._deciding
        claim, count = self._claim(asked), len(self.properties)
        headline = f"This is undecided: {claim}."
        if result.verdict is Verdict.CERTIFIED:
            headline = f"This holds: {claim}." if count == 1 else f"All {count} properties hold."
        finding = [result.reason or ""]
        if witness := result.witness:
            headline, decisions = (
                f"{self._claim(asked, _DENIALS)}.",
                [*map(repr, witness.decisions)],
            )
            finding = [
                f"One such input gets {decisions[0]}."
                if len(decisions) == 1
                else f"For one input, that move alone turns {decisions[0]} into {decisions[1]}."
            ]
        if count > 1 and result.verdict is not Verdict.CERTIFIED:
            held = sum(each.verdict is Verdict.CERTIFIED for each in self.results)
            finding.append(f"Of {count} properties, {held} proved to hold.")
        step = (
            "Look at the example. If it could be a real person, constrain the model and refit it."
        )
        return Summary(
            self.verdict,
            headline,
            finding,
            " ".join(f"{self._claim(each)}." for each in self.properties),
            ["Inputs outside the ranges of the table's columns."],
            [input_certainty(self.verdict), *self.remarks],
            input_step(self.verdict, step),
        )

    def blocks(self) -> list[Block]:
        asked = self._deciding[0]
        pairs = list(zip(self.properties, self.results, strict=True))
        rows = [[self._claim(each), own.verdict] for each, own in pairs]
        reasons = [
            f"{self._claim(each)}: {own.reason}"
            for each, own in pairs
            if own.reason and each is not asked
        ]
        return [
            Table("Properties", ["Property", "Verdict"], rows, 2),
            *(_witness_table(self._claim(each), own.witness) for each, own in pairs if own.witness),
            *([Notes("Why others are undecided", reasons)] if reasons else []),
            method(self.assumptions),
        ]

    def _fields(self) -> dict[str, Any]:
        return {
            **_result_fields(self._deciding[1]),
            "basis": [Basis.PROOF.value],
            "confidence": None,
            "favorable": self.problem.target.label,
            "properties": [
                {"property": each.kind.value, "subject": each.subject, **_result_fields(own)}
                for each, own in zip(self.properties, self.results, strict=True)
            ],
            "assumptions": self.assumptions,
        }


def _result_fields(result: InputVerdict) -> dict[str, Any]:
    witness = result.witness
    return {
        "verdict": result.verdict.value,
        "reason": result.reason,
        "witness": witness and [dict(each) for each in witness.inputs],
        "decisions": witness and list(witness.decisions),
    }


def _witness_table(claim: str, witness: InputWitness) -> Table:
    headings = ["Input", "Moved"][: len(witness.inputs)]
    return input_table(f"An example against: {claim}", headings, witness)
