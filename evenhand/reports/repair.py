"""The report of `repair`: the record of a search for a less discriminatory alternative."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports.charts import Estimate, LineChart, Threshold
from evenhand.reports.document import (
    UNDEFINED,
    Block,
    Details,
    Notes,
    Table,
    method,
    percent,
    plural,
    span,
)
from evenhand.reports.report import Report
from evenhand.reports.summary import NextStep, Summary
from evenhand.reports.verify import VerifyReport
from evenhand.reports.verify_words import Vocabulary
from evenhand.support.errors import first_few, listing
from evenhand.verifiers.groups.repair.effects import GroupCost, Influence
from evenhand.verifiers.groups.repair.search import RepairCandidate
from evenhand.verifiers.groups.results import Settings, View

_MOST_COLUMNS = 15
_GUIDED = (
    "Protected columns guided the training, although the model never reads them. Its "
    "probabilities are no longer risks, so use its decisions alone."
)
_NO_RETRY = "Each further try on the same test rows adds to the risk of a wrong certificate."


@dataclass(frozen=True, eq=False)
class TestedModel:
    """One model's figures on the test rows."""

    verification: VerifyReport
    accuracy: float | None
    score: float | None

    def fields(self) -> dict[str, Any]:
        own = self.verification.to_dict()
        figures = {"accuracy": self.accuracy, "score": self.score}
        return figures | {name: own[name] for name in ("metrics", "groups")}

    def figure(self, metric: Metric, view: View = View.OBSERVED) -> str:
        return span(self.verification.result.overall.figures[metric][view])


@dataclass(frozen=True, eq=False, repr=False)
class RepairReport(Report):
    """The candidates that were tried, and the one test of the one that was chosen."""

    settings: Settings
    label: str
    favorable: Value
    features: Sequence[str]
    """The columns that `model` takes, in order."""
    withheld: Sequence[str]
    """The protected columns and their recodings, which it does not."""
    training_rows: int
    unlabelled_rows: int
    scoring: str | None
    shift: str | None
    timed_out: bool
    candidates: Sequence[RepairCandidate] = ()
    chosen: int | None = None
    before: TestedModel | None = None
    after: TestedModel | None = None
    flaw: str | None = None
    """Why the chosen model is no repair, whatever the test says."""
    overlap: str | None = None
    """What shows that the test table holds training rows."""
    untested: Sequence[str] = ()
    """The groups that have training rows, but no test rows."""
    costs: Sequence[GroupCost] = ()
    influences: Sequence[Influence] = ()
    model: Any = None
    """The fitted clone of the learner, if it is certified."""
    saved: str | None = None

    kind = "repair"
    title = "Is there a model that treats groups alike?"

    @property
    def verdict(self) -> Verdict:
        verdict = self.after.verification.verdict if self.after else Verdict.UNKNOWN
        if verdict is Verdict.CERTIFIED:
            return Verdict.UNKNOWN if self.flaw or self.overlap or self.untested else verdict
        return Verdict.UNKNOWN if self.timed_out else verdict

    @property
    def reason(self) -> str | None:
        """Why no model is returned."""
        if self.verdict is Verdict.CERTIFIED:
            return None
        if self.after is None or self.chosen is None:
            return "The time ran out before any model was trained."
        test, chance = self.after.verification, self.candidates[self.chosen].outlook.chance
        lines = ["The time ran out before the search was over."] * self.timed_out
        if self.overlap and not test.circumstances.training_sign:
            lines.append(f"The test table is not fresh: {self.overlap}.")
        if self.untested:
            lines.append(f"The test rows hold nobody with {first_few(self.untested)}.")
        if self.flaw:
            lines.append(f"The chosen model is no repair, since {self.flaw}.")
        if test.verdict is Verdict.REFUTED:
            lines.append("The chosen model breaks the rule on the test rows.")
        lines += filter(None, [test.result.reason])
        fairer = [own for own in self.candidates if own.flaw and own.outlook.chance > chance + 0.1]
        if fairer:
            best = max(fairer, key=lambda own: own.outlook.chance)
            lines.append(
                f"A more even candidate was found, with an accuracy of {percent(best.accuracy)}, "
                f"but the cost is too high: {best.flaw}."
            )
        elif test.verdict is Verdict.REFUTED and chance > 0.5:
            lines.append("It did well on the tuning rows, so the two tables may differ.")
        elif test.verdict is Verdict.REFUTED and not self.timed_out:
            lines.append("No candidate that this learner made from these columns came near it.")
        return " ".join(lines)

    @property
    def assumptions(self) -> list[str]:
        lines = [
            "One model was chosen on the tuning rows, and tested once on rows that played no part "
            f"in its training or in that choice. {_NO_RETRY}",
            "The tuning rows are the training rows. Figures on them are cross-fitted estimates, "
            "which guide the choice and prove nothing.",
            "Each candidate is the same learner, trained on the decisions of a rule that weighs a "
            "person's likely label against their likely group. Other learners or columns may "
            "give a better alternative.",
            f"The model reads {listing(self.features)}.",
        ]
        if self.withheld:
            lines.append(f"Kept from it as protected, or as recodings: {listing(self.withheld)}.")
        if self.unlabelled_rows:
            lines.append(f"Left out for lack of a label: {plural(self.unlabelled_rows, 'row')}.")
        if self.chosen:
            lines.append(_GUIDED)
        if self.after:
            test = self.after.verification
            # The test is not asked for proved rates, so their absence needs no excuse.
            unproved = test.circumstances.why_not_compiled
            lines += [own for own in test.assumptions if not (unproved and unproved in own)]
        return lines

    def _fields(self) -> dict[str, Any]:
        nothing: dict[str, Any] = {"accuracy": None, "score": None, "metrics": {}, "groups": []}
        result = self.after and self.after.verification.result
        return {
            "verdict": self.verdict.value,
            "reason": self.reason,
            "basis": [(Basis.STATISTICS if self.settings.confidence else Basis.PROOF).value],
            "confidence": self.settings.confidence,
            "assumptions": self.assumptions,
            "favorable": self.favorable,
            "features": list(self.features),
            "withheld": list(self.withheld),
            "scoring": self.scoring,
            "shift": self.shift,
            "training_rows": self.training_rows,
            "test_rows": self._test_rows,
            "rows_needed": result and result.rows_needed,
            "timed_out": self.timed_out,
            **(self.after.fields() if self.after else nothing),
            "before": self.before.fields() if self.before else nothing,
            "frontier": [
                {
                    "candidate": at,
                    "accuracy": each.accuracy,
                    "score": each.score,
                    "favored_share": each.favored,
                    "metrics": {m.value: {"observed": v} for m, v in each.outlook.metrics.items()},
                    "chance_of_passing": each.outlook.chance,
                    "flaw": each.flaw,
                    "chosen": at == self.chosen,
                }
                for at, each in enumerate(self.candidates)
            ],
            "costs": list(map(asdict, self.costs)),
            "influence": list(map(asdict, self.influences)),
        }

    def _table_fields(self) -> dict[str, Any]:
        fields = self._fields()
        before = fields.pop("before")
        before["metrics"] = [{"metric": name, **own} for name, own in before["metrics"].items()]
        return fields | {f"before_{name}": own for name, own in before.items()}

    @property
    def _test_rows(self) -> int:
        return sum(each.rows for each in self.costs)

    def _summarize(self) -> Summary:
        rule = Vocabulary(self.favorable, self.label, self.favorable).rule(self.settings)
        longer = NextStep("Give the search more time:", "repair", {"time_limit": None})
        if not (self.before and self.after):
            return Summary(self.verdict, self.reason or "", rule=rule, next_step=longer)
        test, metric = self.after.verification.summary, next(iter(self.settings.limits))
        old, new = percent(self.before.accuracy), percent(self.after.accuracy)
        ratios = self.before.figure(metric), self.after.figure(metric)
        finding = [
            f"{metric.words} went from {ratios[0]} to {ratios[1]}, and accuracy from {old} to "
            f"{new}, on {self._test_rows:,} test rows."
            if self.chosen
            else f"{metric.words} is {ratios[1]}, and accuracy {new}, on {self._test_rows:,} rows."
        ]
        figures = [(ratios[1], f"{metric.words.lower()}, from {ratios[0]}")]
        figures.append((new, f"accuracy, from {old}"))
        if self.verdict is Verdict.CERTIFIED:
            headline = "A repaired model meets the rule."
            if not self.chosen:
                headline = "The learner meets the rule as it is, without the protected columns."
            finding += [_GUIDED] * bool(self.chosen)
            where = f"The model is saved as {self.saved}. " if self.saved else ""
            step = NextStep(f"{where}Weigh what it costs each group before you put it to use.")
        else:
            headline, figures = "No model could be certified, so none is returned.", []
            finding = [self.reason or "", *finding]
            step = longer if self.timed_out else NextStep(self._advice())
        measured = f"{metric.words.lower()} {ratios[1]} at an accuracy of {new}"
        own = {"verdict": self.verdict, "headline": headline, "finding": finding, "worst": None}
        return replace(test, **own, next_step=step, measured=measured, figures=figures, people=0)  # type: ignore[arg-type]

    def _advice(self) -> str:
        test = self.after and self.after.verification
        if self.overlap or (test and test.circumstances.training_sign):
            return "Give test rows that are not in the training table, or name people with id."
        if (self.untested or (test and test.result.rows_needed)) and not self.flaw:
            return f"Gather more rows, and run this again. {_NO_RETRY}"
        return f"Try other columns or a more flexible learner, with fresh test rows. {_NO_RETRY}"

    def blocks(self) -> list[Block]:
        if not (self.before and self.after):
            return [method(self.assumptions)]
        tested = {"Plain learner": self.before, "Chosen model": self.after}
        test = self.after.verification.blocks()
        return [
            *self._chart(),
            self._comparison(tested),
            self._frontier(),
            self._costs(),
            *self._influences(),
            Details("The final test", [own for own in test if not isinstance(own, Details)]),
            method(self.assumptions),
        ]

    def _name(self, at: int) -> str:
        return (f"Candidate {at}" if at else "Plain learner") + " (chosen)" * (at == self.chosen)

    def _scores(self, of: TestedModel | RepairCandidate) -> list[str]:
        return [percent(of.accuracy), *[_number(of.score)] * len(self._score_names[1:])]

    @property
    def _score_names(self) -> list[str]:
        return ["Accuracy"] + ["Score"] * (self.candidates[0].score is not None)

    def _chart(self) -> list[Block]:
        """The first requirement against accuracy, for the candidates that no other one beats."""
        metric, limit = next(iter(self.settings.limits.items()))
        sign, rows, positions = 1 if metric.is_ratio else -1, [], []
        best = -float("inf")
        for at, each in sorted(enumerate(self.candidates), key=lambda own: -own[1].accuracy):
            value = each.outlook.metrics[metric]
            if value is not None and (sign * value > best or at in (0, self.chosen)):
                best = max(best, sign * value)
                text = f"{self._name(at)}: {value:.3f}"
                rows.append(Estimate(percent(each.accuracy), text, value))
                positions.append(-each.accuracy)
        caption = "Each dot is a candidate, on the tuning rows. The next tables have them all."
        title, line = "What a more even model costs", Threshold("The limit", float(limit))
        chart = LineChart(title, rows, positions, "Accuracy", metric.words, line, caption)
        return [chart] * (len(rows) > 1)

    def _comparison(self, tested: dict[str, TestedModel]) -> Table:
        columns, views = ["Model", *self._score_names], (View.OBSERVED, View.INTERVAL)
        for metric in self.settings.limits:
            columns += [metric.words, "Likely range"]
        rows = [
            [
                name,
                *self._scores(of),
                *(of.figure(m, v) for m in self.settings.limits for v in views),
            ]
            for name, of in tested.items()
        ]
        caption = "These figures are with no shift." if self.shift else ""
        return Table(f"On {self._test_rows:,} test rows", columns, rows, caption=caption)

    def _frontier(self) -> Table:
        rows = [
            [
                self._name(at),
                *self._scores(each),
                *map(_number, each.outlook.metrics.values()),
                percent(each.favored),
                percent(each.outlook.chance),
            ]
            for at, each in enumerate(self.candidates)
        ]
        metrics = [metric.words for metric in self.settings.limits]
        flaws = [
            f"{self._name(at)} is no repair: {each.flaw}."
            for at, each in enumerate(self.candidates)
            if each.flaw
        ]
        return Table(
            f"What was tried, on {self.training_rows:,} tuning rows",
            ["Model", *self._score_names, *metrics, "Favored", "Chance to pass"],
            rows,
            caption=" ".join(["Metrics are at the worst shift."] * bool(self.shift) + flaws),
        )

    def _costs(self) -> Table:
        rows = [
            [
                group_name(each.group),
                f"{each.rows:,}",
                f"{percent(each.rate_before)} to {percent(each.rate_after)}",
                f"{percent(each.accuracy_before)} to {percent(each.accuracy_after)}",
                f"{each.gained:,}",
                f"{each.lost:,}",
            ]
            for each in self.costs
        ]
        return Table(
            "What it costs each group",
            ["Group", "Rows", "Favored", "Accuracy", "Gain", "Lose"],
            rows,
            caption="From the plain learner to the chosen model. The last two columns count the "
            "test rows that gain, and that lose, the favorable decision.",
        )

    def _influences(self) -> list[Block]:
        if not self.chosen:
            return []
        title = "The columns whose influence changed most"
        if not self.influences:
            return [Notes(title, ["The time ran out before this was measured."])]
        rows = [
            [str(own.column), percent(own.before), percent(own.after)]
            for own in self.influences[:_MOST_COLUMNS]
        ]
        caption = (
            "The share of decisions that change when the column is shuffled. A column that gained "
            "influence may stand in for a group."
        )
        return [Table(title, ["Column", "Before", "After"], rows, caption=caption)]


def _number(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.3f}"
