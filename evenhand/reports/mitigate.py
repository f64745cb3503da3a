"""The report of `mitigate`."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from evenhand.ir.verdict import Basis
from evenhand.reports.document import Block, Details, Notes, Table, method, percent
from evenhand.reports.gaps import gap_cells, gap_chart, gap_fields, gap_frame
from evenhand.reports.report import Report
from evenhand.reports.scan import RATE_NAMES, ScanReport
from evenhand.reports.summary import NextStep, Summary
from evenhand.verifiers.subgroups.findings import SubgroupGap
from evenhand.verifiers.subgroups.mitigation import Trial

_NOTABLE_RISE = 0.01


@dataclass(frozen=True, eq=False)
class Standing:
    """How one model does on the held-out rows."""

    gap: SubgroupGap
    accuracy: float
    scan: ScanReport


@dataclass(frozen=True, eq=False, repr=False)
class MitigationReport(Report):
    """One subgroup's gap, the accuracy and a full scan, before and after retraining."""

    before: Standing
    after: Standing
    chosen: Trial
    trials: tuple[Trial, ...]
    tuning_rows: int
    max_accuracy_loss: float

    kind = "mitigate"
    title = "Does retraining narrow the subgroup's gap?"

    @property
    def verdict(self) -> None:
        return None

    @property
    def model(self) -> Any:
        """The retrained clone; or the model that was given, if no retraining helped."""
        return self.chosen.model

    @property
    def added(self) -> pd.DataFrame:
        """The generated rows that `model` was trained on, beside the training table."""
        return self.chosen.added.reset_index(drop=True)

    def _fields(self) -> dict[str, Any]:
        def standing(of: Standing) -> dict[str, Any]:
            gap = gap_fields(of.gap, of.scan.counted)
            return {**gap, "accuracy": of.accuracy, "scan": of.scan.to_dict()}

        return {
            "verdict": None,
            "basis": [Basis.STATISTICS.value],
            "confidence": self.after.scan.settings.confidence,
            "assumptions": self._assumptions(),
            "query": self.before.gap.query,
            "added_rows": len(self.chosen.added),
            "before": standing(self.before),
            "after": standing(self.after),
            "trials": [
                {
                    "source": trial.source and trial.source.value,
                    "added_rows": len(trial.added),
                    "gap": trial.gap,
                    "accuracy": trial.accuracy,
                    "chosen": trial is self.chosen,
                }
                for trial in self.trials
            ],
        }

    def _table_fields(self) -> dict[str, Any]:
        fields = self._fields()
        fields["models"] = []
        for name, standing in {"before": self.before, "after": self.after}.items():
            own, scan = fields.pop(name), standing.scan
            del own["scan"]
            fields["models"].append({"model": name, **own})
            gaps = (*scan.findings, *scan.error_findings)
            fields[f"findings_{name}"] = gap_frame(gaps, scan.counted)
        return fields

    def blocks(self) -> list[Block]:
        standings = {"before": self.before, "after": self.after}
        comparison = Table(
            f"Rate of the decision {self.after.scan.counted!r} on held-out rows",
            ["Model", "Rate", "Others", "Gap, points", "Likely range", "Accuracy"],
            [[name, *gap_cells(of.gap), percent(of.accuracy)] for name, of in standings.items()],
        )
        tried = Table(
            f"Trials, judged on {self.tuning_rows:,} other rows",
            ["Rows added", "Number", "Gap, points", "Accuracy"],
            [
                [
                    (trial.source or "none") + " (chosen)" * (trial is self.chosen),
                    f"{len(trial.added):,}",
                    f"{100 * trial.gap:+.1f}",
                    percent(trial.accuracy),
                ]
                for trial in self.trials
            ],
        )
        return [
            gap_chart(
                f"The gap where {self.before.gap.description}",
                [(name, of.gap) for name, of in standings.items()],
                self.after.scan.settings.confidence,
            ),
            comparison,
            Notes("Did the harm move?", self._moves()),
            Details("The gaps afterwards", self.after.scan.gap_tables()),
            method(
                self._assumptions(),
                tried,
                Notes("What the fresh scan covered", self.after.scan.coverage()),
            ),
        ]

    def _summarize(self) -> Summary:
        before, after, risen = self.before, self.after, self._risen()
        where = f"the gap where {before.gap.description}"
        old, new = (f"{100 * each.gap.score:.1f}" for each in (before, after))
        headline = f"Retraining took {where} from {old} to {new} points"
        finding = [
            *risen,
            f"With {len(self.chosen.added):,} generated rows, accuracy went from "
            f"{percent(before.accuracy)} to {percent(after.accuracy)}.",
        ]
        step = "Verify the retrained model on fresh rows before it replaces the old one."
        if risen:
            headline += ", but another gap grew"
            step = f"Weigh the gap that grew against the one that narrowed. {step}"
        if self.chosen.source is None:
            headline = f"No retraining that was tried narrowed {where}"
            finding = [
                f"It could cost at most {100 * self.max_accuracy_loss:g} points of accuracy. The "
                "model is unchanged."
            ]
            step = "Allow a greater loss of accuracy, or change the model's inputs."
        certainty = after.scan.certainty()
        return Summary(None, f"{headline}.", finding, certainty=certainty, next_step=NextStep(step))

    def _risen(self) -> list[str]:
        """A sentence on each rate whose widest proven gap is wider than it was."""
        lines = []
        for old, new in zip(self.before.scan.surveys, self.after.scan.surveys, strict=True):
            was = max((gap.score for gap in old.findings), default=0)
            top = max(new.findings, key=lambda gap: gap.score, default=None)
            if top and top.score > was + _NOTABLE_RISE:
                start = f"{100 * was:.1f}" if old.findings else "none shown"
                lines.append(
                    f"The widest gap in the {RATE_NAMES[new.measure]} rose from {start} to "
                    f"{100 * top.score:.1f} points, where {top.description}."
                )
        return lines

    def _moves(self) -> list[str]:
        def top(findings: tuple[SubgroupGap, ...]) -> str:
            if not findings:
                return "none shown"
            return f"{100 * findings[0].score:.1f} points where {findings[0].description}"

        return [
            f"Top gap in the {old.measure.replace('_', ' ')}. "
            f"Before: {top(old.findings)}. After: {top(new.findings)}."
            for old, new in zip(self.before.scan.surveys, self.after.scan.surveys, strict=True)
        ]

    def _assumptions(self) -> list[str]:
        return [
            "The held-out rows played no part in training, or in choosing how many rows to add.",
            "The intervals before and after hold together, for a subgroup that was chosen without "
            "the held-out rows. Each scan has its own confidence.",
            "Generated rows carry the label that narrows the gap, whatever the truth would be.",
            *self.after.scan.assumptions(),
        ]
