"""The charts of `certify`: each group's verdicts, at the given bias and as the budget grows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.ir.schema import Floats, Integers
from evenhand.reports.charts import MOST_ROWS, Curve, CurveChart, ShareBar, ShareChart, Steps
from evenhand.reports.document import percent
from evenhand.verifiers.common.driver import Reach

_MOST_PANELS = 12
_SHOWN_TO_THE_END = 0.98
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Limits:
    """For each of some rows, the last budget that is certified and the first that is refuted."""

    certified_to: Integers
    refuted_from: Integers

    @classmethod
    def of(cls, reaches: Sequence[Reach]) -> "Limits":
        firsts = [_NEVER if each.refuted_from is None else each.refuted_from for each in reaches]
        return cls(np.array([each.certified_to for each in reaches]), np.array(firsts))

    def among(self, rows: Integers) -> "Limits":
        return Limits(self.certified_to[rows], self.refuted_from[rows])

    def certified(self, budgets: Sequence[int]) -> Floats:
        ends = np.sort(self.certified_to)
        return np.asarray((len(ends) - np.searchsorted(ends, budgets)) / len(ends))

    def refuted(self, budgets: Sequence[int]) -> Floats:
        starts = np.sort(self.refuted_from)
        return np.asarray(np.searchsorted(starts, budgets, side="right") / len(starts))


def share_chart(rows: Sequence[ShareBar]) -> ShareChart:
    """The first of the rows is everyone."""
    everyone, *groups = rows
    groups.sort(key=lambda each: each.shares["certified"])
    caption = _omission(len(groups), MOST_ROWS).strip()
    return ShareChart("Which predictions survive", [everyone, *groups[:MOST_ROWS]], caption)


def curve_chart(
    limits: Limits, members: Sequence[tuple[str, Integers]], asked: int, budgets: Sequence[int]
) -> CurveChart:
    """The first of the members is everyone."""
    # A few rows with a vast radius must not squeeze the rest against the axis.
    most = int(np.quantile(limits.certified_to, _SHOWN_TO_THE_END, method="higher"))
    last = max(asked, 1, *(budgets or [most + (most > asked)]))

    def share(rows: Integers) -> float:
        return float(np.mean(limits.certified_to[rows] >= asked))

    def curve(name: str, rows: Integers) -> Curve:
        own = limits.among(rows)
        drops, rises = _starts(own.certified_to + 1, last), _starts(own.refuted_from, last)
        text = f"{percent(share(rows))} of {len(rows):,} survive the given bias"
        return Curve(
            name, text, _steps(drops, own.certified(drops)), _steps(rises, 1 - own.refuted(rises))
        )

    everyone, *groups = members
    groups.sort(key=lambda member: share(member[1]))
    return CurveChart(
        "How many survive as the bias grows",
        curve(*everyone),
        [curve(*member) for member in groups[:_MOST_PANELS]],
        last,
        asked,
        "A certificate also holds for fewer changed rows, and a refutation for more. The share "
        "that truly survives lies in the unknown part between them. Changed rows are split among "
        "the kinds of bias as in the given one." + _omission(len(groups), _MOST_PANELS),
    )


def _starts(budgets: Integers, last: int) -> list[int]:
    return [int(budget) for budget in np.union1d([0], budgets[budgets <= last])]


def _steps(budgets: Sequence[int], shares: Floats) -> Steps:
    return list(zip(budgets, shares.tolist(), strict=True))


def _omission(groups: int, most: int) -> str:
    return f" These are the {most} least certified of {groups:,} groups." * (groups > most)
