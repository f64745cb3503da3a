"""Claim: a decision that is ruled out occurs nowhere in a box, for a model that mixes its columns.

The model is read on `Parted` columns, so a leaf that brackets a point also brackets every number
up to the next. A box takes in the points around it, and each tree gives the least and the greatest
leaf that any mix of their test results reaches. Only `predict` finds a decision.
"""

from typing import Any

import numpy as np

from evenhand.encoders.models import thresholds_of
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Flags, Floats, Integers
from evenhand.ir.scores import LinkedSum, TreeSum
from evenhand.ir.shift import Shift
from evenhand.readers.models.compiling import read_model
from evenhand.readers.models.monotone import starts_of_steps
from evenhand.readers.models.partitions import Parted
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.subjects import Subject
from evenhand.solvers.feasibility.batch.bounds import Boxes, bounder
from evenhand.support.clock import Deadline
from evenhand.verifiers.groups.shift.decisions import Decisions, Sampler
from evenhand.verifiers.groups.shift.people import Mover, drift_ranges

_POINTS = 1024


class Encloser(Sampler):
    """For the boxes that `widest` allows. Raises NotCompilable."""

    def __init__(
        self, model: Any, subject: Subject, mover: Mover, widest: Shift, deadline: Deadline
    ) -> None:
        super().__init__(subject, mover, None, deadline)
        table, box = mover.people.table, subject.black_box
        low, high = mover.boxes(widest, np.arange(len(table)), drift_ranges(widest))
        columns = {name: Column.of(table[name]) for name in box.inputs}
        self._points: dict[Key, Floats] = {}
        for at, name in enumerate(mover.columns):
            if name in columns and name in mover.listed:
                self._points[name] = np.arange(len(mover.listed[name]), dtype=float)
            elif name in columns:
                axis, today = mover.axis(name, low, high), mover.today[:, at]
                if not axis.holds_numbers:
                    raise NotCompilable(
                        f"the column {name!r} would hold numbers that are too large"
                    )
                edges = axis.at_most(np.r_[0, starts_of_steps(model, box.inputs, name)])
                grid = np.nanquantile(
                    np.r_[today, low[:, at], high[:, at]], np.linspace(0, 1, _POINTS)
                )
                near = (axis.before(edges), edges, axis.after(edges))
                points = np.unique(axis.at_most(np.r_[grid, *near, axis.low, axis.high]))
                is_parted = np.r_[axis.after(points[:-1]) < points[1:], False]
                self._points[name] = points = np.r_[points, axis.seen[len(axis.present) :]]
                codes = np.searchsorted(points, today, "right") - 1
                columns[name] = Parted(mover.cells(name, points), codes, np.r_[is_parted, False])
        compiled = read_model(model, box, columns, subject.outcomes.favorable)
        parts = thresholds_of(compiled)
        self._sums = [part for part in parts if isinstance(part, TreeSum)]
        if len(self._sums) < len(parts):
            raise NotCompilable("it has parts that are not bounded over a range of values")
        fixed: dict[Key, Integers] = {
            n: c.codes for n, c in columns.items() if n not in self._points
        }
        joined = {name: np.ones(len(own), dtype=bool) for name, own in self._points.items()}
        runs = (part.runs if isinstance(part, LinkedSum) else [part] for part in self._sums)
        self._bounders = [[bounder(run, fixed, joined) for run in own] for own in runs]
        self._inverted, self.work = compiled.inverted, 0

    def _before_asking(self, rows: Integers, low: Floats, high: Floats) -> Decisions:
        known = super()._before_asking(rows, low, high)
        if self._deadline.passed:
            return known
        own = list(zip(self._points.values(), np.flatnonzero(self._mover.is_input), strict=True))
        first = [np.searchsorted(points, low[:, at], "right") - 1 for points, at in own]
        last = [np.searchsorted(points, high[:, at]) for points, at in own]
        surely, possibly = self._hold(Boxes(rows, np.column_stack(first), np.column_stack(last)))
        self.work += len(rows)
        possible = np.array([~surely, possibly])[:: -1 if self._inverted else 1]
        known.possible[:] &= possible | known.found
        return known

    def _hold(self, boxes: Boxes) -> Flags:
        """(2, boxes): whether all the parts surely hold throughout each, and whether they may."""
        both = np.ones((2, len(boxes.rows)), dtype=bool)
        for part, bounders in zip(self._sums, self._bounders, strict=True):
            least, most = zip(*(each(boxes)[:2] for each in bounders), strict=True)
            both &= (
                part.decided(least, most)
                if isinstance(part, LinkedSum)
                else (least[0] >= 0, most[0] >= 0)
            )
        return both
