"""The report of `verify`."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from evenhand.ir.population import Population
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports.amounts_view import amounts_blocks, amounts_summary
from evenhand.reports.cutoffs import cutoff_fields, cutoff_notes
from evenhand.reports.designs import design_assumptions, design_cautions
from evenhand.reports.document import Block, Details, method
from evenhand.reports.report import Report
from evenhand.reports.shift import shift_assumptions, with_shift_fields, witness_table
from evenhand.reports.shift_view import shift_blocks, shift_summary
from evenhand.reports.strata_view import standardized, strata_blocks, strata_summary
from evenhand.reports.summary import Summary
from evenhand.reports.unfavorable import unfavorable_notes
from evenhand.reports.verify_charts import rate_chart
from evenhand.reports.verify_fields import figure_fields, result_fields
from evenhand.reports.verify_findings import (
    FITTED_ONLY,
    MISSING_GROUPS,
    TRAINING_ROWS,
    WITHHELD,
    GroupFindings,
)
from evenhand.reports.verify_summary import Tools, summarize
from evenhand.reports.verify_tables import attribution, carrier, further_blocks, main_table
from evenhand.reports.verify_words import Vocabulary
from evenhand.solvers.goal import SolverGoal
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.cuts import TopShare
from evenhand.verifiers.groups.omissions import Omission, Unknowns
from evenhand.verifiers.groups.results import Attribution, Result, Settings, View
from evenhand.verifiers.groups.shift.results import ShiftResult

if TYPE_CHECKING:  # It loads scikit-learn, which a program does not need.
    from evenhand.readers.estimators.cutoffs import Cutoff
    from evenhand.readers.outcomes import Outcomes

_BEHAVIORS = {
    "random": "The model decides at random, so its figures on the rows are those of one run.",
    "across_rows": "The model looks across rows, so its figures are for this table as a whole.",
}


@dataclass(frozen=True)
class Circumstances:
    """What a reader should know about how the result came about."""

    favorable: Value | list[Value]
    subject: str
    why_not_compiled: str | None
    training_sign: str | None
    remarks: Sequence[str]
    goal: SolverGoal
    timed_out: bool
    cutoff: "Cutoff | None" = None
    random_state: int | None = None
    unknowns: Unknowns | None = None
    omissions: Sequence[Omission] = ()
    is_assumed: bool = False
    """Whether a learned population was adopted as declared."""
    outcomes: "Outcomes | None" = None
    label: str | None = None
    favorable_labels: Sequence[Value] = ()
    """Those that occur."""
    top: TopShare | None = None
    counts: str | None = None
    """The column that says how many people each row stands for."""

    @property
    def decision(self) -> Value | list[Value]:
        """What to call the favorable decision in a sentence."""
        return self.cutoff.rule if self.cutoff and self.cutoff.side else self.favorable


@dataclass(frozen=True, eq=False, repr=False)
class VerifyReport(Report):
    """Each group's rate of favorable decisions, the metrics, and the verdicts."""

    result: Result
    settings: Settings
    circumstances: Circumstances
    population: Population
    attribution: Sequence[Attribution] = ()
    shifted: ShiftResult | None = None

    kind = "verify"
    title = "Does the model treat groups alike?"

    @property
    def verdict(self) -> Verdict:
        return self.result.overall.verdict

    @property
    def population_verdict(self) -> Verdict:
        """What follows from the `verified` bounds alone."""
        return self.result.overall.population_verdict

    @property
    def basis(self) -> list[Basis]:
        if self.settings.confidence is None:
            return [Basis.PROOF]
        return [Basis.PROOF] * self._is_compiled + [Basis.STATISTICS]

    @property
    def assumptions(self) -> list[str]:
        facts, confidence = self.circumstances, self.settings.confidence
        if self._is_only_fitted:
            lines = ["The population was learned from rows, so its proof gives no verdict."]
        elif self.settings.is_declared:
            lines = ["The population is as declared, so the proof decides and no rows count."]
        elif confidence is None:
            lines = ["The rows are everyone of interest, so their exact rates decide."]
        else:
            lines = [
                "The rows are an independent random sample of the people of interest, and not "
                f"the model's training rows. Each metric's range holds with {confidence * 100:g}% "
                "confidence. The verdict follows from them, and holds with that confidence too."
            ]
        if self._is_compiled:
            lines.append(f"Proved rates hold for {self.population.description}.")
        else:
            lines.append(
                f"The verdict rests on the rows alone. No rates are proved for {facts.subject} "
                f"in a fitted population, because {facts.why_not_compiled}."
            )
        if solver := facts.goal.solver:
            lines.append(f"The proofs trust {solver.name}, given weights rounded outward.")
        if facts.training_sign:
            lines.append(f"Nothing is certified on training rows, and {facts.training_sign}.")
        notes = (
            cutoff_notes(facts.cutoff, None),
            design_assumptions(self.result, self.settings),
            self._notes_on_rows(),
            self._notes_on_width(),
            shift_assumptions(self.shifted, self.settings) if self.shifted else [],
        )
        return [*lines, *facts.remarks, *(line for own in notes for line in own)]

    def tables(self, *, witnesses: bool = False) -> dict[str, pd.DataFrame]:
        single_rows = {"rows_left_out": self.rows_left_out()} if witnesses else {}
        return super().tables(witnesses=witnesses) | single_rows

    @property
    def shift_margin(self) -> float | None:
        """The most times the shift, up to 4, that is still certified. None if not even 0 is."""
        return self.shifted.margin if self.shifted else None

    def shifted_rows(self) -> pd.DataFrame:
        """The witness of a refutation under a shift: the moved table, with a `weight` column."""
        if not (self.shifted and self.shifted.witnesses):
            raise InputError("There are shifted rows only where a shift refutes a requirement.")
        return witness_table(self.shifted, self.settings)

    def rows_left_out(self) -> pd.DataFrame:
        """Each row that some figure leaves out: its position from 0, of what, and why."""
        omissions = self.circumstances.omissions
        each = np.repeat(np.arange(len(omissions)), [len(own.rows) for own in omissions])
        rows = np.concatenate([np.empty(0, dtype=np.int64), *(own.rows for own in omissions)])
        causes = pd.DataFrame(
            [(o.figures, o.reason) for o in omissions], columns=["from", "reason"]
        )
        listed = causes.astype("category").iloc[each].assign(row=rows)[["row", "from", "reason"]]
        return listed.sort_values("row", kind="stable", ignore_index=True)

    @property
    def _is_compiled(self) -> bool:
        return self.circumstances.why_not_compiled is None

    @property
    def _is_only_fitted(self) -> bool:
        """Whether there are no rows, but only a population that was learned from some."""
        return self.population.kind == "learned" and not self.circumstances.is_assumed

    @property
    def _behavior(self) -> str:
        outcomes = self.circumstances.outcomes
        return outcomes.behavior.value if outcomes else "row_by_row"

    def _unfavorable(self) -> tuple[Sequence[Value], Sequence[Value]]:
        """The decisions and the labels that count as unfavorable. Scores have a rule instead."""
        facts = self.circumstances
        if facts.outcomes is None:
            return (), ()
        are_scores = facts.cutoff and facts.cutoff.side
        return () if are_scores else facts.outcomes.unfavorable, facts.outcomes.unfavorable_labels

    def _notes_on_rows(self) -> list[str]:
        facts, lines = self.circumstances, unfavorable_notes(*self._unfavorable())
        if weights := self.settings.weights:
            lines.append(
                f"Rows count by their weight in the column {weights.column!r}, which is taken as "
                "given. The ranges cover the mean chance of people with just these weights, and "
                "not people whom the sample missed, however heavy. There is no test of "
                "significance, since Fisher's needs plain counts."
            )
        if facts.unknowns and facts.unknowns.rows:
            counts = (f"{name} for {count:,}" for name, count in facts.unknowns.by_column.items())
            lines.append(f"Rows with an unknown protected value: {', '.join(counts)}.")
        return lines + [
            f"Rows left out of {each.figures}, because {each.reason}: {len(each.rows):,}."
            for each in facts.omissions
        ]

    def _notes_on_width(self) -> list[str]:
        rates = [rate for each in self.result.groups for rate in (each.rate, *each.odds)]
        proved = [bounds for rate in rates if (bounds := rate.figure[View.VERIFIED])]
        if extremes := self.result.extremes:
            proved += [extremes.highest, extremes.lowest]
        widest = max((bounds.width for bounds in proved if not bounds.is_exact), default=0)
        if widest <= self.circumstances.goal.max_width:
            return []
        limit = "time limit" if self.circumstances.timed_out else "limit on work or digits"
        line = (
            f"The {limit} left proved bounds up to {float(widest):.2g} wide, where "
            f"{self.circumstances.goal.max_width:g} was sought. They still hold."
        )
        if not (draws := self._draws):
            return [line]
        if math.isfinite(self.circumstances.goal.effort):
            line += " For an ensemble or a network, max_width or time_limit allows more work."
        return [
            line,
            f"Estimates are statistical, and no verdict rests on them. They come from {draws:,} "
            "people drawn from that population, and their ranges hold together with "
            f"{float(1 - self.settings.risk) * 100:g}% confidence.",
        ]

    @property
    def _draws(self) -> int:
        groups = self.result.groups
        by_kind = [
            sum(r.draws for r in kind)
            for kind in zip(*((g.rate, *g.odds) for g in groups), strict=True)
        ]
        # Under a declared population, the same people serve for the rates by label.
        return max(by_kind[0], sum(by_kind[1:])) if self.settings.is_declared else sum(by_kind)

    def _findings(self, result: Result) -> GroupFindings:
        facts, withheld = self.circumstances, WITHHELD
        if self._is_only_fitted:
            withheld = FITTED_ONLY
        elif facts.training_sign:
            withheld = TRAINING_ROWS
        elif result.with_missing and self.settings.missing_groups == "bound":
            withheld = MISSING_GROUPS
        is_low_good = bool(facts.cutoff and facts.cutoff.side == "low")
        good = list(facts.favorable_labels) or facts.favorable
        words = Vocabulary(facts.decision, facts.label, good, is_low_good)
        return GroupFindings(result, self.settings, words, withheld)

    def _cautions(self) -> list[str]:
        """What a reader must know, beside the confidence, to tell how sure the verdict is."""
        facts, lines = self.circumstances, [_BEHAVIORS.get(self._behavior, "")]
        if self.settings.chances is not None:
            lines = [f"Each rate is a mean of chances, since {facts.subject} decides at random."]
        if facts.is_assumed:
            lines.append("The population was learned from rows, and is assumed to be the true one.")
        if self.settings.weights and self.settings.confidence is not None:
            lines.append("The verdict is about people who are weighted as these rows are.")
        return [*lines, *design_cautions(self.settings, facts.top), *facts.remarks]

    def _summarize(self) -> Summary:
        facts, settings = self.circumstances, self.settings
        is_plain = not (self.attribution or self.result.extremes or self.shifted)
        has_design = settings.weights or settings.clusters or facts.counts or facts.top
        tools = Tools(explain=self._is_compiled and is_plain, repair=not has_design)

        def of_groups(found: GroupFindings) -> Summary:
            plain = summarize(found, facts.omissions, tools)
            return amounts_summary(found, plain) if found.are_amounts else plain

        found = self._findings(self.shifted.today if self.shifted else self.result)
        summary = strata_summary(found, of_groups) if self.result.strata else of_groups(found)
        if self.shifted:
            summary = shift_summary(self.shifted, found, summary)
        finding = [*summary.finding, carrier(self.attribution, self.result)]
        return replace(summary, finding=finding, certainty=[*summary.certainty, *self._cautions()])

    def blocks(self) -> list[Block]:
        def of_groups(found: GroupFindings) -> list[Block]:
            if found.are_amounts:
                return amounts_blocks(found)
            return [*rate_chart(found, found.kind), main_table(found)]

        found = self._findings(self.result)
        if self.shifted:
            main, found = shift_blocks(self.shifted, found), self._findings(self.shifted.today)
            main.append(Details("With no shift", of_groups(found)))
        elif self.result.strata:
            main, found = strata_blocks(found, of_groups), standardized(found)
        else:
            main = of_groups(found)
        if self.attribution:
            main.insert(1, attribution(self.attribution, self.result))
        is_fitted = self._is_compiled and not self.settings.is_declared
        return [*main, *further_blocks(found, is_fitted=is_fitted), method(self.assumptions)]

    def _table_fields(self) -> dict[str, Any]:
        decisions, labels = self._unfavorable()
        return self._fields() | {"unfavorable": decisions, "unfavorable_labels": labels}

    def _fields(self) -> dict[str, Any]:
        result, facts = self.result, self.circumstances
        unknowns = facts.unknowns
        estimate = {
            "basis": Basis.STATISTICS.value,
            "confidence": float(1 - self.settings.risk),
            "draws": self._draws,
            "random_state": None if facts.random_state is None else int(facts.random_state),
        }
        fields = {
            "verdict": self.verdict.value,
            "reason": result.reason,
            "rows_needed": result.rows_needed,
            "basis": [basis.value for basis in self.basis],
            "confidence": self.settings.confidence,
            "population_verdict": self.population_verdict.value,
            "population": self.population.kind,
            "compiled": self._is_compiled,
            "favorable": facts.favorable,
            "unfavorable": list(self._unfavorable()[0]),
            "unfavorable_labels": list(self._unfavorable()[1]),
            "behavior": self._behavior,
            "threshold": cutoff_fields(facts.cutoff),
            "top": facts.top and asdict(facts.top) | {"share": float(facts.top.share)},
            "counts": facts.counts,
            **result_fields(result, self.settings),
            "unknowns": unknowns and {"rows": unknowns.rows, "by_column": dict(unknowns.by_column)},
            "left_out": [
                {"from": each.figures, "reason": each.reason, "rows": len(each.rows)}
                for each in facts.omissions
            ],
            "estimate": estimate if self._draws else None,
            "attribution": [
                {"column": each.column}
                | {metric.value: figure_fields(figure) for metric, figure in each.figures.items()}
                for each in self.attribution
            ],
            "assumptions": self.assumptions,
        }
        return with_shift_fields(fields, self.shifted, self.settings) if self.shifted else fields
