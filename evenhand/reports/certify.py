"""The report of `certify`, for every kind of learner."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.bias import Kind, Term
from evenhand.ir.bounds import Bounds, as_written
from evenhand.ir.certification import Certification, RowResult, Task, Witness
from evenhand.ir.errors import InputError, require_count
from evenhand.ir.groups import Group, group_name
from evenhand.ir.schema import plain
from evenhand.ir.verdict import Basis, Verdict
from evenhand.reports.document import Block, Finding, Notes, Table, percent
from evenhand.reports.report import Report

_EVERYONE = "all rows"
_CURVE_POINTS_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class CertifyReport(Report):
    """Which test rows keep their prediction, overall and in each protected group."""

    task: Task
    result: Certification
    groups: Sequence[Group]
    require: float | None

    kind = "certify"
    title = "Do the predictions survive biased training data?"

    @property
    def rows(self) -> tuple[RowResult, ...]:
        return self.result.rows

    @property
    def verdict(self) -> Verdict | None:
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

        `budget` counts training rows. By default the budgets are 0 and those after which the
        share drops. Where the test table has the label, `accuracy` is the share of rows that are
        both certified and predicted correctly.
        """
        if not self._has_radii:
            raise InputError("A curve needs each row's radius: call certify with radius=True.")
        radii = np.array([-1 if row.radius is None else row.radius for row in self.rows])
        steps = list(np.union1d([0], radii[radii >= 0]) if budgets is None else budgets)
        for budget in steps:
            require_count("A budget", budget)

        def share(among: Any, of: int) -> Any:
            return (len(among) - np.searchsorted(np.sort(among), steps)) / of

        curve = pd.DataFrame({"budget": steps, "certified": share(radii, len(radii))})
        if self.task.label in self.task.test.columns:
            truth = map(plain, self.task.test[self.task.label].array)
            right = [plain(row.prediction) == y for row, y in zip(self.rows, truth, strict=True)]
            curve["accuracy"] = share(radii[right], len(radii))
        by_group = {group_name(g.values): share(radii[g.rows], len(g.rows)) for g in self.groups}
        return pd.concat([curve, pd.DataFrame(by_group)], axis=1)

    @property
    def _has_radii(self) -> bool:
        return any(row.radius is not None for row in self.rows)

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
            "curve": self.curve().to_dict("records") if self._has_radii else None,
            "rows": [_row_fields(row) for row in self.rows],
        }

    def blocks(self) -> list[Block]:
        members: dict[str, Any] = {_EVERYONE: range(len(self.rows))}
        members |= {group_name(group.values): group.rows for group in self.groups}
        shares = Table(
            f"Predictions of the {self.result.method}",
            ["Group", "Rows", "Certified", "Refuted", "Unknown"],
            [
                [name, f"{len(rows):,}", *map(percent, self._shares(rows).values())]
                for name, rows in members.items()
            ],
            caption="Certified: no allowed change alters the prediction. Refuted: one does, and "
            "retraining confirmed it; the JSON report holds that change.",
        )
        blocks: list[Block] = [Finding(self._summary(), self.verdict), shares]
        if idle := [term.kind for term in self.task.bias.terms if self._eligible(term) == 0]:
            lines = [f"No training row meets the condition of {kind.value}." for kind in idle]
            blocks.append(Notes("Check the bias", lines))
        if self._has_radii:
            blocks.append(self._curve_table())
        if reasons := Counter(row.reason for row in self.rows if row.reason):
            lines = [f"{count:,} of them: {reason}" for reason, count in reasons.most_common(5)]
            blocks.append(Notes("Why rows are unknown", lines))
        return [*blocks, Notes("What this rests on", self.result.assumptions)]

    def _summary(self) -> str:
        task, counts = self.task, Counter(row.verdict for row in self.rows)
        changes = [f"{task.bias.text} in {len(task.train):,} training rows"] * bool(task.bias.terms)
        changes += [f"any value of {name}" for name in task.vary]
        changes += [f"{name} moved by up to {amount:g}" for name, amount in task.tolerance.items()]
        required = "" if self.require is None else f" The requirement is {percent(self.require)}."
        return (
            f"{counts[Verdict.CERTIFIED]:,} of {len(self.rows):,} predictions "
            f"({percent(counts[Verdict.CERTIFIED] / len(self.rows))}) are certified to survive "
            f"{' and '.join(changes)}. {counts[Verdict.REFUTED]:,} can be changed, and "
            f"{counts[Verdict.UNKNOWN]:,} are undecided.{required}"
        )

    def _curve_table(self) -> Table:
        curve = self.curve().set_index("budget")
        shown = np.unique(np.linspace(0, len(curve) - 1, _CURVE_POINTS_SHOWN).round().astype(int))
        titles = {"certified": _EVERYONE, "accuracy": "certified and correct"}
        return Table(
            "Certified share by the number of training rows changed",
            ["Group", *(f"{budget:,}" for budget in curve.index[shown])],
            [[titles.get(name, name), *map(percent, curve[name].iloc[shown])] for name in curve],
        )


def _row_fields(row: RowResult) -> dict[str, Any]:
    optional = {
        "witness": row.witness and _witness_fields(row.witness),
        "reason": row.reason,
        "radius": row.radius,
    }
    given = {key: value for key, value in optional.items() if value is not None}
    return {"prediction": plain(row.prediction), "verdict": row.verdict.value, **given}


def _witness_fields(witness: Witness) -> dict[str, Any]:
    fields = {
        "flip": [[int(row), plain(label)] for row, label in witness.flip],
        "remove": [int(row) for row in witness.remove],
        "add": [{name: plain(value) for name, value in row.items()} for row in witness.add],
        "input": {name: plain(value) for name, value in witness.input.items()},
    }
    return {key: value for key, value in fields.items() if value}
