"""The report of `scan`."""

import math
from dataclasses import dataclass, replace
from typing import Any

from evenhand.ir.schema import Value, plain
from evenhand.ir.verdict import Basis, Verdict
from evenhand.readers.estimators.behavior import Behavior
from evenhand.readers.estimators.cutoffs import Cutoff
from evenhand.reports.cutoffs import cutoff_fields, cutoff_notes
from evenhand.reports.document import Block, Details, Notes, level, method, percent, plural
from evenhand.reports.gaps import gap_chart, gap_fields, gap_frame, gap_table
from evenhand.reports.report import Report
from evenhand.reports.summary import NextStep, Summary
from evenhand.reports.unfavorable import unfavorable_notes
from evenhand.verifiers.subgroups.axes import RangeAxis
from evenhand.verifiers.subgroups.bounding import GapVerdict
from evenhand.verifiers.subgroups.findings import Measure, ScanSettings, SubgroupGap, Survey
from evenhand.verifiers.subgroups.sampling import Sampled
from evenhand.verifiers.subgroups.tables import TableSpace
from evenhand.verifiers.subgroups.terms import TextSpace

RATE_NAMES = {
    Measure.DECISIONS: "rate of the decision",
    Measure.FALSE_POSITIVES: "false positive rate",
    Measure.FALSE_NEGATIVES: "false negative rate",
}
_BEHAVIORS = {
    Behavior.ACROSS_ROWS: "The model looks across rows, and was given them all at once. Its "
    "decisions belong to this table: among other people, the same ones may fare otherwise.",
    Behavior.RANDOM: "The model decides at random, or by a row's position. These decisions are one "
    "draw, so even a census leaves room for chance.",
}
_MOST_DIGITS = 12


@dataclass(frozen=True, eq=False, repr=False)
class ScanReport(Report):
    """The subgroups whose rates differ from everyone else's, the surest first."""

    subject: str
    counted: Value
    label: str | None
    space: TableSpace | TextSpace
    settings: ScanSettings
    surveys: tuple[Survey, ...]
    """For the decisions, and then for each error rate."""
    sampled: Sampled | None = None
    cutoff: Cutoff | None = None
    favorable_label: Value = None
    """The good value of the label, where it is not spelled as `counted` is."""
    behavior: Behavior = Behavior.ROW_BY_ROW
    unfavorable: tuple[Value, ...] = ()
    """The decisions other than `counted`. Empty for scores."""
    unfavorable_labels: tuple[Value, ...] = ()
    judged: GapVerdict | None = None

    kind = "scan"
    title = "Which subgroups does the model treat differently?"

    @property
    def verdict(self) -> Verdict | None:
        return self.judged.verdict if self.judged else None

    @property
    def findings(self) -> tuple[SubgroupGap, ...]:
        """The gaps in the rate of the counted decision."""
        return self.surveys[0].findings

    @property
    def error_findings(self) -> tuple[SubgroupGap, ...]:
        """The gaps in false positive and false negative rates."""
        gaps = [gap for survey in self.surveys[1:] for gap in survey.findings]
        return tuple(sorted(gaps, key=lambda gap: -gap.interval[0]))

    def _fields(self) -> dict[str, Any]:
        confidence, sampled = self.settings.confidence, self.sampled
        rule_sets, are_frequent = self.space.count
        return {
            "verdict": self.verdict and self.verdict.value,
            "reason": self.judged and self.judged.reason,
            "max_gap": self.judged and self.judged.limit,
            "basis": [(Basis.PROOF if confidence is None else Basis.STATISTICS).value],
            "confidence": confidence and float(confidence),
            "assumptions": self.assumptions(),
            "rows": len(self.space.cells),
            "favorable": self.counted,
            "favorable_label": self.favorable_label,
            "unfavorable": list(self.unfavorable),
            "unfavorable_labels": list(self.unfavorable_labels),
            "behavior": self.behavior.value,
            "threshold": cutoff_fields(self.cutoff),
            "min_support": float(self.settings.min_support),
            "cut_points": {
                str(axis.name): [plain(edge) for edge in axis.edges] for axis in self._ranges
            },
            "rule_sets": rule_sets,
            "rule_sets_all_frequent": are_frequent,
            "proved": all(survey.proved for survey in self.surveys),
            "unseen_gap": self.surveys[0].unseen_gap,
            "findings": [gap_fields(gap, self.counted) for gap in self.findings],
            "error_findings": [gap_fields(gap, self.counted) for gap in self.error_findings],
            "searches": [
                {
                    "measure": survey.measure.value,
                    "rows": survey.rows,
                    "proved": survey.proved,
                    "proved_rules": survey.proved_rules,
                    "unseen_gap": survey.unseen_gap,
                }
                for survey in self.surveys
            ],
            "sampled": sampled
            and {
                "confidence": float(sampled.confidence),
                "margin": sampled.margin,
                "rule_sets": sampled.rule_sets,
                "predictions": sampled.predictions,
                "gaps": [gap_fields(gap, self.counted) for gap in sampled.gaps],
            },
        }

    def _table_fields(self) -> dict[str, Any]:
        fields = self._fields()
        del fields["cut_points"], fields["sampled"]
        fields |= {"unfavorable": self.unfavorable, "unfavorable_labels": self.unfavorable_labels}
        fields["findings"] = gap_frame(self.findings, self.counted)
        if self.label is not None:
            fields["error_findings"] = gap_frame(self.error_findings, self.counted)
        if self.sampled is not None:
            fields["sampled"] = gap_frame(self.sampled.gaps, self.counted)
        return fields

    @property
    def _ranges(self) -> list[RangeAxis]:
        axes = self.space.axes if isinstance(self.space, TableSpace) else ()
        return [axis for axis in axes if isinstance(axis, RangeAxis)]

    def blocks(self) -> list[Block]:
        gaps = self.gap_tables()
        blocks: list[Block] = [*gaps[:2]]
        if self.sampled is not None:
            blocks.append(self._sampled_block(self.sampled))
        covered = Notes("What the search covered", self.coverage())
        return [*blocks, Details("Error rates", gaps[2:]), method(self.assumptions(), covered)]

    def gap_tables(self) -> list[Block]:
        """A chart and a table for each rate that has findings."""
        among = f"among the rows where {self.label} is"
        good = repr(self.counted if self.favorable_label is None else self.favorable_label)
        titles = {
            Measure.DECISIONS: f"Rate of the decision {self.counted!r}",
            Measure.FALSE_POSITIVES: f"False positive rate, {among} not {good}",
            Measure.FALSE_NEGATIVES: f"False negative rate, {among} {good}",
        }
        blocks: list[Block] = []
        for survey in self.surveys:
            if gaps := survey.findings:
                named = [(gap.description, gap) for gap in gaps]
                title = f"Gaps in the {RATE_NAMES[survey.measure]}"
                blocks.append(gap_chart(title, named, self.settings.confidence))
                blocks.append(gap_table(titles[survey.measure], gaps))
        return blocks

    def _summarize(self) -> Summary:
        top = self.findings[0] if self.findings else None
        headline = f"No subgroup was shown to get {self.counted!r} at a different rate."
        finding, people, figures = [self._unseen(self.surveys[0])], 0.0, []
        step = "Nothing stands out. For a verdict on every subgroup, set max_gap."
        if top:
            people = top.score * top.rows
            figures = [
                (f"{top.rows:,}", "people in the subgroup"),
                (f"{100 * top.score:.1f}", f"points {'higher' if top.is_higher else 'lower'}"),
                (
                    f"{people:,.0f}",
                    f"people {'above' if top.is_higher else 'short of'} an equal rate",
                ),
            ]
            headline = (
                f"Where {top.description}, {percent(top.rate)} get {self.counted!r}, against "
                f"{percent(top.rate_outside)} of everyone else."
            )
            finding = [
                f"That is {top.count:,} of {top.rows:,} people: about {people:,.0f} "
                f"{'more' if top.is_higher else 'fewer'} than at the others' rate.",
                f"In all, {plural(len(self.findings), 'subgroup is', 'subgroups are')} treated "
                f"differently by {self.subject}.",
            ]
        finding += [
            f"Error rates differ most surely where {gap.description}: the "
            f"{RATE_NAMES[gap.measure]} is {percent(gap.rate)}, against "
            f"{percent(gap.rate_outside)}."
            for gap in self.error_findings[:1]
        ]
        if self.sampled and self.sampled.gaps and isinstance(self.space, TextSpace):
            swapped = self.sampled.gaps[0]
            finding.append(
                f"With terms replaced, the rate is {percent(swapped.rate)} where "
                f"{swapped.description}, against {percent(swapped.rate_outside)} for other terms."
            )
        if top or self.error_findings:
            step = (
                "Ask whether the gap has a sound reason. If not, evenhand.mitigate retrains a "
                "model to narrow it."
            )
        uncovered = [f"Subgroups under {percent(self.settings.min_support)} of the rows."]
        if not all(survey.proved for survey in self.surveys):
            uncovered.append("Some longer descriptions were searched only in part.")
        summary = Summary(
            None,
            headline,
            finding,
            not_judged=[*self._unlabelled(), *uncovered],
            certainty=self.certainty(),
            next_step=NextStep(step),
            measured=f"{top.description}: a gap of {100 * top.score:.1f} points" if top else "",
            figures=figures,
            worst=gap_fields(top, self.counted) | {"people": people} if top else None,
            people=people,
        )
        return self._against_limit(summary, self.judged) if self.judged else summary

    def certainty(self) -> list[str]:
        rows, confidence = plural(len(self.space.cells), "row"), self.settings.confidence
        line = f"The {rows} are everyone of interest, so the figures are exact."
        if confidence is not None:
            line = (
                f"From a sample of {rows}, with {level(confidence)} confidence. That allows for "
                "the number of subgroups searched."
            )
        return [line, _BEHAVIORS.get(self.behavior, "")]

    def _against_limit(self, found: Summary, judged: GapVerdict) -> Summary:
        """With `max_gap`, the verdict leads, and the findings follow."""
        sides = "" if self.settings.confidence is None else ", and leaves out as many,"
        subgroup = f"subgroup that holds {percent(self.settings.min_support)} of the rows{sides}"
        limit = f"{100 * judged.limit:g} points"
        headline, step = f"No {subgroup} has a gap above {limit}.", "Nothing, under this rule."
        if judged.verdict is Verdict.UNKNOWN:
            headline = f"It is not shown whether every subgroup's gap is within {limit}."
            step = "Do not take this as a pass. Remove the cause named above, and run it again."
        if gap := judged.evidence:
            headline = (
                f"Where {gap.description}, the {RATE_NAMES[gap.measure]} is {percent(gap.rate)}, "
                f"against {percent(gap.rate_outside)}: a gap of more than {limit}."
            )
        people = gap.score * gap.rows if gap else 0
        is_top = gap is not None and gap in self.findings[:1]
        if judged.verdict is Verdict.CERTIFIED and not self.findings:
            found = replace(found, finding=())  # The limit is a surer word on unseen gaps.
        return replace(
            found,
            verdict=judged.verdict,
            headline=headline,
            finding=[judged.reason or "", *[found.headline] * (not is_top), *found.finding],
            rule=f"No {subgroup} may differ from everyone else by more than {limit}.",
            next_step=found.next_step if gap else NextStep(step),
            figures=found.figures if is_top else (),
            worst=gap_fields(gap, self.counted) | {"people": people} if gap else None,
            people=people,
        )

    def _unseen(self, survey: Survey) -> str:
        if survey.unseen_gap is None:
            return "A gap of any size could have gone unseen."
        if self.settings.confidence is None:
            return "Every subgroup that was covered has the same rate as the rest."
        partly = "" if survey.proved else f" and up to {survey.proved_rules} rules"
        return (
            f"A gap of up to about {math.ceil(100 * survey.unseen_gap)} points could have gone "
            f"unseen in a subgroup with at least {percent(self.settings.min_support)} of the "
            f"{survey.rows:,} rows{partly}."
        )

    def coverage(self) -> list[str]:
        rule_sets, are_frequent = self.space.count
        digits = math.floor(math.log10(max(rule_sets, 1)))
        number = f"{rule_sets:,}" if digits < _MOST_DIGITS else f"over 10^{digits}"
        supported = f"support of at least {percent(self.settings.min_support)}"
        lines = [
            f"All {number} rule sets with {supported} were scored."
            if are_frequent
            else f"Of {number} rule sets, those with {supported} were searched."
        ]
        for survey in self.surveys:
            said = [self._proof(survey)] * (not are_frequent or not survey.proved)
            if not survey.findings and survey.measure is not Measure.DECISIONS:
                said.append(f"Nothing was found. {self._unseen(survey)}")
            lines += [f"{RATE_NAMES[survey.measure].capitalize()}: {' '.join(said)}"] * bool(said)
        if any(len(survey.findings) > 1 for survey in self.surveys):
            lines.append("Each further finding shows a gap in the rows that the others leave out.")
        return lines

    def _proof(self, survey: Survey) -> str:
        if survey.proved:
            return "Bounds prove that the search missed nothing better."
        claim = "The first finding is the top" if survey.findings else "There is no finding"
        if survey.proved_rules == self.space.most_rules:
            return f"{claim} among all rule sets. The search for more was not completed."
        advice = "Raise effort or time_limit, or lower max_rules, for a proof."
        if not survey.proved_rules:
            return f"The search ended before it proved anything. {advice}"
        return (
            f"{claim} among the rule sets with up to {survey.proved_rules} of the columns. "
            f"Longer ones were searched only in part. {advice}"
        )

    def assumptions(self) -> list[str]:
        if self.settings.confidence is None:
            lines = ["The rows are everyone of interest. A gap on them may be chance elsewhere."]
        else:
            lines = [
                f"The intervals hold for all rule sets together, with "
                f"{100 * self.settings.confidence:g}% confidence, if the rows are independent "
                "draws from the population and the model was not trained on them."
            ]
        if self.judged and self.settings.confidence is not None:
            lines.append("A certificate is about people with the protected values of these rows.")
        if self.behavior in _BEHAVIORS:
            lines.append(_BEHAVIORS[self.behavior])
        lines += cutoff_notes(self.cutoff, self.settings.confidence)
        lines += unfavorable_notes(self.unfavorable, self.unfavorable_labels)
        lines.append("A gap is a difference in rates. It does not show what causes the difference.")
        lines += self._unlabelled()
        if self.sampled is not None:
            lines.append(
                "Generated inputs are not new people. Their intervals hold together with "
                f"{100 * self.sampled.confidence:g}% confidence of their own, and describe the "
                "model near these rows, not the population."
            )
        return lines

    def _unlabelled(self) -> list[str]:
        rows = len(self.space.cells) - sum(survey.rows for survey in self.surveys[1:])
        line = f"{rows:,} rows have no label, and count toward no error rate."
        return [line] if self.label is not None and rows else []

    def _sampled_block(self, sampled: Sampled) -> Block:
        is_text = isinstance(self.space, TextSpace)
        title = "On texts with their terms replaced" if is_text else "On perturbed copies of rows"
        effort = (
            f"{sampled.rule_sets:,} rule sets took {sampled.predictions:,} predictions. "
            f"The widest margin is {100 * sampled.margin:.1f} points."
        )
        if not sampled.gaps:
            return Notes(
                title, [f"No gap was shown. {effort}" if is_text else "No finding to test."]
            )
        others = "Others: the same texts with other terms of the same categories. " * is_text
        return gap_table(title, sampled.gaps, others + effort, has_support=False)
