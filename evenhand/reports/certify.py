"""The report of `certify`, for every kind of learner."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.bias import Kind, Term
from evenhand.ir.bounds import Bounds, as_written
from evenhand.ir.certification import Certification, RowResult, Task
from evenhand.ir.conditions import ALWAYS
from evenhand.ir.groups import Group, group_name
from evenhand.ir.schema import Integers, plain
from evenhand.ir.verdict import Basis, Verdict
from evenhand.ir.wording import to_words
from evenhand.reports.certify_charts import Limits, curve_chart, share_chart
from evenhand.reports.charts import ShareBar
from evenhand.reports.document import Block, Details, Notes, Table, level, method, percent, plural
from evenhand.reports.report import Report
from evenhand.reports.retrained import fairness_blocks, fairness_fields, fairness_summary
from evenhand.reports.summary import NextStep, Summary
from evenhand.reports.witnesses import witness_fields, witness_records, witness_table
from evenhand.support.errors import InputError, require_count
from evenhand.verifiers.common.driver import Reach
from evenhand.verifiers.retrained.verify import FairnessUnderBias

_EVERYONE = "all rows"
_MOST_COLUMNS = 8
_OUTCOMES = {
    Verdict.CERTIFIED: "proved to survive",
    Verdict.REFUTED: "can be changed",
    Verdict.UNKNOWN: "undecided",
}
_CHANGES = {
    Kind.MISS: "missing row",
    Kind.FLIP: "wrong label",
    Kind.FAKE: "fake row",
    Kind.POISON: "poisoned row",
    Kind.BACKDOOR: "poisoned row",
}


@dataclass(frozen=True, eq=False, repr=False)
class CertifyReport(Report):
    """Which test rows keep their prediction, overall and in each protected group."""

    task: Task
    result: Certification
    groups: Sequence[Group]
    require: float | None
    reaches: Sequence[Reach]
    budgets: Sequence[int] = ()
    """Those that a curve was asked for."""
    fairness: FairnessUnderBias | None = None

    kind = "certify"
    title = "Do the predictions survive biased training data?"

    @property
    def rows(self) -> tuple[RowResult, ...]:
        return self.result.rows

    @property
    def verdict(self) -> Verdict | None:
        asked = [self._share_verdict, self.fairness.verdict if self.fairness else None]
        verdicts = [each for each in asked if each]
        return Verdict.of_all(verdicts) if verdicts else None

    @property
    def _share_verdict(self) -> Verdict | None:
        if self.require is None:
            return None
        counts, total = Counter(row.verdict for row in self.rows), len(self.rows)
        robust = Bounds(
            Fraction(counts[Verdict.CERTIFIED], total), 1 - Fraction(counts[Verdict.REFUTED], total)
        )
        return robust.at_least(as_written(self.require))

    def to_frame(self) -> pd.DataFrame:
        """One line for each test row, in order, with the fields of its `RowResult`."""
        return pd.DataFrame([vars(row) | {"verdict": row.verdict.value} for row in self.rows])

    def curve(self, budgets: Iterable[int] | None = None) -> pd.DataFrame:
        """The certified share at each budget, overall and in each group.

        `budget` counts training rows. By default the budgets are those given to `certify`, or else
        0 and those after which the share drops. `refuted` is the share with a witness. Where the
        test table has the label, `accuracy` is the share that is both certified and correct.
        """
        if not self._has_curve:
            raise InputError("A curve needs more budgets: call certify with curve or radius=True.")
        steps, limits = self._steps if budgets is None else list(budgets), self._limits
        for budget in steps:
            require_count("A budget", budget)
        curve: dict[str, Any] = {"budget": steps, "certified": limits.certified(steps)}
        curve["refuted"] = limits.refuted(steps)
        if self.task.label in self.task.test.columns:
            truth = map(plain, self.task.test[self.task.label].array)
            right = [plain(row.prediction) == y for row, y in zip(self.rows, truth, strict=True)]
            if_right = replace(limits, certified_to=np.where(right, limits.certified_to, -1))
            curve["accuracy"] = if_right.certified(steps)
        by_group = {name: limits.among(rows).certified(steps) for name, rows in self._members[1:]}
        return pd.DataFrame(curve | by_group)

    @property
    def _has_curve(self) -> bool:
        return bool(self.budgets) or any(row.radius is not None for row in self.rows)

    @cached_property
    def _limits(self) -> Limits:
        return Limits.of(self.reaches)

    @property
    def _steps(self) -> list[int]:
        if self.budgets:
            return sorted({*self.budgets, self.task.bias.count()})
        return sorted({0, *(max(reach.certified_to, 0) for reach in self.reaches)})

    @property
    def _members(self) -> list[tuple[str, Integers]]:
        """Everyone, and then each group."""
        groups = [(group_name(group.values), group.rows) for group in self.groups]
        return [(_EVERYONE, np.arange(len(self.rows))), *groups]

    def _shares(self, positions: Any) -> dict[str, float]:
        counts = Counter(self.rows[position].verdict for position in positions)
        return {verdict.value: counts[verdict] / len(positions) for verdict in Verdict}

    def _eligible(self, term: Term) -> int | None:
        """The training rows that meet the term's target. `miss` picks none of them."""
        return None if term.kind is Kind.MISS else int(term.target.holds(self.task.train).sum())

    def _fields(self) -> dict[str, Any]:
        task, result = self.task, self.result
        return {
            "verdict": self.verdict and self.verdict.value,
            "require": self.require,
            **self._shares(range(len(self.rows))),
            "basis": [basis.value for basis in result.basis],
            "confidence": task.confidence if Basis.STATISTICS in result.basis else None,
            "assumptions": list(result.assumptions),
            "method": result.method,
            "bias": task.bias.text or None,
            "budget": [
                {"kind": term.kind.value, "rows": term.count, "eligible": self._eligible(term)}
                for term in task.bias.terms
            ],
            "vary": list(task.vary),
            "tolerance": dict(task.tolerance),
            "random_state": task.random_state,
            "details": dict(result.details),
            "groups": [
                {"group": dict(group.values), "rows": len(group.rows), **self._shares(group.rows)}
                for group in self.groups
            ],
            **({"fairness": fairness_fields(self.fairness)} if self.fairness else {}),
            "curve": self.curve().to_dict("records") if self._has_curve else None,
            "rows": [self._row_fields(*both) for both in zip(self.rows, self.reaches, strict=True)],
        }

    def _row_fields(self, row: RowResult, reach: Reach) -> dict[str, Any]:
        optional = {
            "witness": row.witness and witness_fields(row.witness),
            "reason": row.reason,
            "radius": row.radius,
        }
        if self.budgets:
            optional |= {"certified_to": reach.certified_to, "refuted_from": reach.refuted_from}
            if reach.witness and reach.witness is not row.witness:
                optional["curve_witness"] = witness_fields(reach.witness)
        given = {key: value for key, value in optional.items() if value is not None}
        return {"prediction": plain(row.prediction), "verdict": row.verdict.value, **given}

    def _table_fields(self) -> dict[str, Any]:
        fields = self._fields()
        fields["rows"] = [
            {"test_row": position} | {k: v for k, v in row.items() if not k.endswith("witness")}
            for position, row in enumerate(fields["rows"])
        ]
        if fairness := fields.get("fairness"):
            del fairness["witness"]
            for figures in fairness["metrics"].values():
                del figures["reached_by"]
        if self._has_curve:
            fields["group_curves"] = list(self._group_curves())
            fields["curve"] = self.curve().drop(columns=[name for name, _ in self._members[1:]])
        return fields | {"witnesses": list(witness_records(self.rows))}

    def _group_curves(self) -> Iterator[dict[str, Any]]:
        steps = self._steps
        for group in self.groups:
            own = self._limits.among(group.rows)
            for line in zip(steps, own.certified(steps), own.refuted(steps), strict=True):
                named = zip(("budget", "certified", "refuted"), line, strict=True)
                yield {"group": group.values, **dict(named)}

    def blocks(self) -> list[Block]:
        members, fairness = self._members, fairness_blocks(self.fairness) if self.fairness else []
        shares = [
            ShareBar(name, self._shares(rows), plural(len(rows), "row")) for name, rows in members
        ]
        table = Table(
            f"Predictions of the {self.result.method}",
            ["Group", "Rows", "Survive", "Can be changed", "Undecided"],
            [
                [name, f"{len(rows):,}", *map(percent, self._shares(rows).values())]
                for name, rows in members
            ],
            caption="Survive: certified, since no allowed change alters the prediction. Can be "
            "changed: refuted, by a change that retraining confirmed.",
        )
        blocks: list[Block] = [share_chart(shares), table]
        asked = self.task.bias.count()
        # Even one run shows something of smaller budgets, if a witness did not need all of its own.
        if self.task.bias.terms and (self._has_curve or self._limits.refuted([asked - 1])[0]):
            overall, by_group = self._curve_tables()
            curve = [curve_chart(self._limits, members, asked, self.budgets), overall]
            blocks = [*curve, *blocks, by_group] if self._has_curve else [*blocks, *curve, by_group]
        blocks = [*fairness, *blocks] if self._is_led_by_fairness else [*blocks, *fairness]
        if any(row.witness for row in self.rows):
            groups = {int(row): name for name, rows in members[1:] for row in rows}
            classes = list(map(plain, self.task.train[self.task.label].unique()))
            blocks.append(Details("Examples", [witness_table(self.rows, groups, classes)]))
        reasons = Counter(row.reason for row in self.rows if row.reason).most_common(5)
        why = Notes("Why rows are undecided", [f"{n:,} of them: {text}" for text, n in reasons])
        return [*blocks, method(self.result.assumptions, why)]

    @property
    def _is_led_by_fairness(self) -> bool:
        return self.fairness is not None and self.fairness.verdict is self.verdict

    def _summarize(self) -> Summary:
        own = self._rows_summary()
        if self.fairness is None:
            return own
        fair = fairness_summary(self.fairness, self._changes)
        first, second = (fair, own) if self._is_led_by_fairness else (own, fair)
        return replace(
            first,
            finding=[*first.finding, second.headline],
            rule=f"{first.rule} {second.rule}".strip(),
            not_judged=[*first.not_judged, *second.not_judged],
        )

    @property
    def _changes(self) -> str:
        task, terms = self.task, " and ".join(map(_in_words, self.task.bias.terms))
        changes = [f"{terms} among {len(task.train):,} training rows"] * bool(terms)
        changes += [f"any value of {name}" for name in task.vary]
        changes += [f"{name} moved by up to {amount:g}" for name, amount in task.tolerance.items()]
        return ", and ".join(changes)

    def _rows_summary(self) -> Summary:
        counts, total = Counter(row.verdict for row in self.rows), len(self.rows)
        safe, changed = counts[Verdict.CERTIFIED], counts[Verdict.REFUTED]
        survive = (
            f"{safe:,} of {total:,} predictions ({percent(safe / total)}) are proved to survive"
        )
        headline, finding, worst = f"{survive} {self._changes}.", [], None
        if changed:
            headline = (
                f"{changed:,} of {total:,} predictions ({percent(changed / total)}) can be changed "
                f"by {self._changes}."
            )
            finding = [f"{survive}."]
        if changed and len(self.groups) > 1:
            group = max(self.groups, key=lambda g: (self._shares(g.rows)["refuted"], len(g.rows)))
            exposed = sum(self.rows[at].verdict is Verdict.REFUTED for at in group.rows)
            worst = {"group": dict(group.values), "rows": len(group.rows), "people": exposed}
            sentence = (
                f"The group {group_name(group.values)} is most exposed: {exposed:,} of its "
                f"{len(group.rows):,} ({percent(exposed / len(group.rows))}) can be changed."
            )
            finding.insert(0, sentence)
        idle = [term.kind for term in self.task.bias.terms if self._eligible(term) == 0]
        finding += [f"No training row meets the condition of {kind.value}." for kind in idle]
        reasons = Counter(row.reason for row in self.rows if row.reason).most_common(1)
        undecided = plural(counts[Verdict.UNKNOWN], "prediction is", "predictions are")
        sure = f"Proved for the {self.result.method}, these test rows and this bias."
        if Basis.STATISTICS in self.result.basis:
            sure = (
                f"For these test rows and this bias, with {level(self.task.confidence)} confidence."
            )
        return Summary(
            self._share_verdict,
            headline,
            finding,
            ""
            if self.require is None
            else f"At least {percent(self.require)} of the predictions must survive.",
            [f"{undecided} undecided. {reason}" for reason, _ in reasons],
            [sure, *["Each change was confirmed by retraining."] * bool(changed)],
            self._next_step(counts),
            measured=f"{percent(safe / total)} of the predictions survive",
            figures=[(f"{counts[verdict]:,}", words) for verdict, words in _OUTCOMES.items()],
            worst=worst,
            people=changed,
        )

    def _next_step(self, counts: Counter[Verdict]) -> NextStep:
        if counts[Verdict.REFUTED]:
            return NextStep(
                "Have a person review the predictions that can be changed, or check the training "
                "rows that change them. The JSON lists both."
            )
        if counts[Verdict.UNKNOWN]:
            return NextStep("Do not count on the undecided predictions. Try a smaller bias.")
        return NextStep("Nothing, under this bias. Check again when the training data changes.")

    def _curve_tables(self) -> list[Block]:
        """Every budget that was asked for, or else a few of those at which a share drops."""
        steps, asked = self._steps, self.task.bias.count()
        if not self.budgets:
            spread = np.linspace(0, len(steps) - 1, _MOST_COLUMNS - 1).round().astype(int)
            steps = sorted({asked, *(steps[position] for position in spread)})
        safe, changed = self._limits.certified(steps), self._limits.refuted(steps)
        columns = {"Survive": safe, "Can be changed": changed}
        if self._has_curve and self.task.label in self.task.test.columns:
            columns["Survive and correct"] = self.curve(steps)["accuracy"].to_numpy()
        rows = [
            [f"{budget:,}", *(percent(own[at]) for own in columns.values())]
            for at, budget in enumerate(steps)
        ]
        title = "Certified share by the number of training rows changed"
        by_group = [
            Table(
                f"With {some[0]:,} to {some[-1]:,} training rows changed",
                ["Group", *(f"{budget:,}" for budget in some)],
                [
                    [name, *map(percent, self._limits.among(own).certified(some))]
                    for name, own in self._members[1:]
                ],
            )
            for start in range(0, len(steps) if self.groups else 0, _MOST_COLUMNS)
            if (some := steps[start : start + _MOST_COLUMNS])
        ]
        overall = Table(title, ["Rows changed", *columns], rows)
        return [overall, Details("The share that survives in each group", by_group)]


def _in_words(term: Term) -> str:
    words = f"up to {term.count:,} {_CHANGES[term.kind]}{'s' * (term.count != 1)}"
    if term.kind in (Kind.POISON, Kind.BACKDOOR):
        words += f" with {term.changes:,} altered value{'s' * (term.changes != 1)} in each"
        words += " and in the test row" * (term.kind is Kind.BACKDOOR)
    return words if term.target == ALWAYS else f"{words} (where {to_words(term.target)})"
