"""Claim: a decision that is ruled out for a person occurs nowhere in their box of values.

A compiled model is read at points that tile each moving column. Trees decide alike between two
points, and any other score lies between its values there. A model that cannot be compiled is asked
at a few values of each box, which rules nothing out.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from evenhand.encoders.models import thresholds_of
from evenhand.ir.axes import Axis, ValueKind, differ
from evenhand.ir.events import PBConstraint
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Flags, Floats, Integers
from evenhand.ir.scores import ReluNetwork, TreeSum
from evenhand.ir.shift import Shift
from evenhand.readers.estimators.decisions import Behavior, equal_to
from evenhand.readers.models.compiling import read_model
from evenhand.readers.models.guesses import likely_cuts
from evenhand.readers.models.monotone import coded_columns
from evenhand.readers.models.ranges import is_stepwise, read_on_ranges
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.subjects import Subject
from evenhand.solvers.feasibility.batch import BatchSearch
from evenhand.solvers.feasibility.batch.bounds import Boxes
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import NEVER, Deadline
from evenhand.support.workers import spread
from evenhand.verifiers.groups.shift.people import Mover, drift_ranges

_ROUNDS = 40
_ROUNDS_WITH_TIME_LIMIT = 400
_WORK_OF_READING = 3000
_BOUNDED = (TreeSum, PBConstraint, ReluNetwork)
_RANDOM_TRIES = 6
_BOXES_IN_A_TASK = 2**13


@dataclass(frozen=True, eq=False)
class Decisions:
    """The first axis of each array is the decision: unfavorable (0) or favorable (1)."""

    possible: Flags
    """(2, boxes)"""
    found: Flags
    """(2, boxes): whether it is known to occur."""
    values: Floats
    """(2, boxes, columns): where it was found."""

    @classmethod
    def unknown(cls, low: Floats) -> "Decisions":
        nothing = np.zeros((2, len(low)), dtype=bool)
        return cls(~nothing, nothing, np.stack([low, low]))

    @property
    def is_open(self) -> Flags:
        """Whether some decision is neither found nor ruled out."""
        return np.asarray((self.possible & ~self.found).any(axis=0))

    def take(self, at: Integers) -> "Decisions":
        return Decisions(self.possible[:, at], self.found[:, at], self.values[:, at])

    def put(self, at: Integers, some: "Decisions") -> None:
        self.possible[:, at], self.found[:, at] = some.possible, some.found
        self.values[:, at] = some.values


class BoxDecider(Protocol):
    why_no_proof: str | None
    work: int
    """So far, in units of about one box's bounds."""

    def decide(self, rows: Integers, low: Floats, high: Floats) -> Decisions:
        """For boxes of the rows' values, as `Mover.boxes` gives them."""


def predict(subject: Subject, mover: Mover, rows: Integers, values: Floats) -> Flags:
    """Whom the model itself favors at these values."""
    decisions = subject.black_box.decide(mover.table_at(rows, values))
    return equal_to(decisions, subject.outcomes.favorable)


def _as_of_today(mover: Mover, rows: Integers, low: Floats, high: Floats) -> Decisions:
    """What follows from today's decisions alone."""
    known, favored, today = Decisions.unknown(low), mover.people.favored, mover.today[rows]
    if favored is not None:
        known.values[:] = nearest = np.clip(today, low, high)
        is_inside = ~differ(nearest, today)[:, mover.is_input].any(axis=1)
        known.found[:] = np.array([~favored[rows], favored[rows]]) & is_inside
        known.possible[:] = known.found | ~mover.is_today(rows, low, high)
    return known


class Sampler:
    """Asks `predict` at the corners and at some random values of each box."""

    work = 0

    def __init__(
        self, subject: Subject, mover: Mover, why_no_proof: str | None, deadline: Deadline
    ) -> None:
        self._subject, self._mover, self._deadline = subject, mover, deadline
        self.why_no_proof = why_no_proof

    def decide(self, rows: Integers, low: Floats, high: Floats) -> Decisions:
        mover, random = self._mover, np.random.default_rng(0)
        known = self._before_asking(rows, low, high)
        if self._subject.outcomes.behavior is not Behavior.ROW_BY_ROW or not known.is_open.any():
            return known
        columns, is_point = low.shape[1], ~differ(low, high).any(axis=1)
        shares = [np.zeros(columns), np.ones(columns), *np.eye(columns), *1 - np.eye(columns)]
        shares = [*np.unique(shares, axis=0), *random.random((_RANDOM_TRIES, *low.shape))]
        for step, share in enumerate(shares):
            at = np.flatnonzero(known.is_open & (~is_point | (step == 0)))
            if not len(at) or self._deadline.passed:
                break
            values = mover.nearest((low + share * (high - low))[at], low[at], high[at])
            decisions = predict(self._subject, mover, rows[at], values).astype(np.int64)
            new = ~known.found[decisions, at]
            known.found[decisions, at], known.values[decisions[new], at[new]] = True, values[new]
        return known

    def _before_asking(self, rows: Integers, low: Floats, high: Floats) -> Decisions:
        return _as_of_today(self._mover, rows, low, high)


class _Findings:
    """For each person, the last values at which each decision was found, and a box that has only
    one. They spare most of the work when the same people are asked about at another size."""

    def __init__(self, mover: Mover) -> None:
        self._found = np.zeros((2, len(mover.today)), dtype=bool)
        self._values = np.stack([mover.today] * 2)
        self._box = np.stack([mover.today] * 2)
        self._decision = np.full(len(mover.today), -1)

    def recall(self, known: Decisions, rows: Integers, low: Floats, high: Floats) -> None:
        values = self._values[:, rows]
        new = self._found[:, rows] & ~known.found & ~((values < low) | (values > high)).any(axis=2)
        known.found[new], known.values[new] = True, values[new]
        first, last = self._box[:, rows]
        at = np.flatnonzero((self._decision[rows] >= 0) & ~((low < first) | (high > last)).any(1))
        decision = self._decision[rows[at]]
        known.found[decision, at], known.possible[1 - decision, at] = True, False

    def keep(self, known: Decisions, rows: Integers, low: Floats, high: Floats) -> None:
        decision, at = np.nonzero(known.found)
        self._found[decision, rows[at]] = True
        self._values[decision, rows[at]] = known.values[decision, at]
        first, last = self._box[:, rows]
        is_wider = (self._decision[rows] < 0) | ~((low > first) | (high < last)).any(axis=1)
        at = np.flatnonzero(is_wider & ~known.possible.all(axis=0))
        self._box[:, rows[at]] = low[at], high[at]
        self._decision[rows[at]] = known.possible[1, at]


class Prover:
    """Decides boxes with a `BoxSolver`, in tasks that are the same for any number of workers."""

    why_no_proof: str | None = None

    def __init__(self, solver: "BoxSolver", mover: Mover, n_jobs: int | None) -> None:
        self._solver, self._mover, self._n_jobs = solver, mover, n_jobs
        self._findings, self.work = _Findings(mover), 0

    def decide(self, rows: Integers, low: Floats, high: Floats) -> Decisions:
        known = _as_of_today(self._mover, rows, low, high)
        self._findings.recall(known, rows, low, high)
        sought = np.flatnonzero(known.is_open)
        parts = [
            sought[at : at + _BOXES_IN_A_TASK] for at in range(0, len(sought), _BOXES_IN_A_TASK)
        ]
        tasks = ((known.take(at), rows[at], low[at], high[at]) for at in parts)
        n_jobs = self._n_jobs if len(parts) > 1 else 1
        solved = spread(self._solver.solve, tasks, n_jobs, prefer="threads")
        for at, (some, work) in zip(parts, solved, strict=True):
            known.put(at, some)
            self.work += work
        self._findings.keep(known, rows, low, high)
        return known


class BoxSolver:
    """A model compiled for the boxes that `widest` allows. Raises NotCompilable or OutOfTime."""

    def __init__(
        self, model: Any, subject: Subject, mover: Mover, widest: Shift, goal: SolverGoal
    ) -> None:
        self._model, self._subject, self._mover = model, subject, mover
        self._deadline = deadline = goal.deadline
        self._rounds = _ROUNDS if deadline == NEVER else _ROUNDS_WITH_TIME_LIMIT
        table, box = mover.people.table, subject.black_box
        low, high = mover.boxes(widest, np.arange(len(table)), drift_ranges(widest))
        self._free = [name for name in mover.columns if name in box.inputs]
        self._fixed = {
            name: Column.of(table[name]) for name in box.inputs if name not in self._free
        }
        axes = {name: Axis(column, ValueKind.LISTED) for name, column in self._fixed.items()}
        axes |= {name: mover.axis(name, low, high) for name in self._free}
        self._axes = {name: axes[name] for name in box.inputs}
        ranging = [name for name in self._free if name not in mover.listed]
        if huge := [name for name in ranging if not axes[name].holds_numbers]:
            raise NotCompilable(f"the column {huge[0]!r} would hold numbers that are too large")
        cuts = likely_cuts(model, box.inputs)
        ranged = read_on_ranges(model, box, self._axes, subject.outcomes.favorable, cuts, deadline)
        self._compiled = ranged.model
        self._points = {
            name: np.arange(len(mover.listed[name]), dtype=float) if name in mover.listed else own
            for name, own in ((name, ranged.points[name]) for name in self._free)
        }
        joined = self._joined(self._points)
        coded = coded_columns(model, table[list(box.inputs)])
        for name in ranging:
            if name in ranged.obstacles:
                raise NotCompilable(ranged.obstacles[name])
            if name in coded and not joined[name].all():
                raise NotCompilable(f"it takes the column {name!r} for categories")
        parts = thresholds_of(ranged.model)
        if not all(isinstance(part, _BOUNDED) and {*part.keys} <= {*axes} for part in parts):
            raise NotCompilable("it has parts that are not bounded over a range of values")
        self._is_exact = is_stepwise(ranged.model) or all(own.all() for own in joined.values())
        if self._is_exact:
            joined = {name: np.ones_like(own) for name, own in joined.items()}
        codes: dict[Key, Integers] = {name: own.codes for name, own in self._fixed.items()}
        self._search = BatchSearch(parts, codes, joined)

    def solve(self, task: tuple[Decisions, Integers, Floats, Floats]) -> tuple[Decisions, int]:
        """From what is known of some rows' boxes to all that is found, and the work that took."""
        known, rows, low, high = task
        rounds = self._rounds if self._is_exact else 0
        work = self._narrow(known, self._search, self._points, rows, rows, (low, high), rounds)
        is_open = known.is_open
        if self._is_exact or not is_open.any() or self._deadline.passed:
            return known, work

        # The model is read again, at the very ends of the boxes that are still open.
        ends = np.r_[low[is_open], high[is_open]][:, self._mover.is_input].T
        points = {
            name: np.unique(np.r_[own, more])
            for (name, own), more in zip(self._points.items(), ends, strict=True)
        }
        people, places = np.unique(rows[is_open], return_inverse=True)
        columns = {n: Column.of(own.take(own.codes[people])) for n, own in self._fixed.items()}
        codes: dict[Key, Integers] = {name: own.codes for name, own in columns.items()}
        columns |= {n: Column(self._mover.cells(n, own), 0 * people) for n, own in points.items()}
        subject = self._subject
        exact = read_model(self._model, subject.black_box, columns, subject.outcomes.favorable)
        search, positions = BatchSearch(thresholds_of(exact), codes, self._joined(points)), rows * 0
        positions[is_open] = places
        box = (low, high)
        work += self._narrow(known, search, points, rows, positions, box, self._rounds, people)
        return known, work + _WORK_OF_READING

    def _joined(self, points: Mapping[str, Floats]) -> dict[Key, Flags]:
        """For each point, whether no value lies between it and the next."""
        found: dict[Key, Flags] = {}
        for name, own in points.items():
            is_parted = np.zeros(len(own), dtype=bool)
            if name not in self._mover.listed:
                is_parted[:-1] = self._axes[name].after(own[:-1]) < own[1:]
            found[name] = ~is_parted
        return found

    def _narrow(
        self,
        known: Decisions,
        search: BatchSearch,
        points: Mapping[str, Floats],
        rows: Integers,
        positions: Integers,
        ends: tuple[Floats, Floats],
        rounds: int,
        people: Integers | None = None,
    ) -> int:
        """Add what the search finds to `known`, and give its work. It knows the rows by their
        `positions`, which are among `people` if those are given."""
        at = np.flatnonzero(known.is_open)
        if not len(at) or self._deadline.passed:
            return 0
        mover, (low, high) = self._mover, (own[at] for own in ends)
        free, first, last = np.flatnonzero(mover.is_input), [], []
        for column, own in zip(free, points.values(), strict=True):
            first.append(np.searchsorted(own, low[:, column], "right") - 1)
            above = np.searchsorted(own, high[:, column], "right") - 1
            # Trees decide a value as they do the point below it. Other scores need the next too.
            last.append(above if self._is_exact else np.searchsorted(own, high[:, column]))

        def values_at(outcomes: Integers, others: Floats) -> Floats:
            values = others.copy()
            for column, own, outcome in zip(free, points.values(), outcomes.T, strict=True):
                values[:, column] = own[outcome]
            return values

        def settle(ties: Boxes) -> Flags:
            own = ties.rows if people is None else people[ties.rows]
            values = values_at(ties.low, mover.today[own])
            return predict(self._subject, mover, own, values) ^ self._compiled.inverted

        order = slice(None, None, -1 if self._compiled.inverted else 1)
        boxes = Boxes(positions[at], np.column_stack(first), np.column_stack(last))
        before = known.found[:, at]
        outcomes = search.decide(boxes, before[order], settle, rounds, self._deadline)
        known.possible[:, at], known.found[:, at] = outcomes.possible[order], outcomes.found[order]
        for decision, parts in enumerate(outcomes.parts[order]):
            new = known.found[decision, at] & ~before[decision]
            today = mover.today[rows[at[new]]]
            part = values_at(parts[new, 0], today), values_at(parts[new, 1], today)
            known.values[decision, at[new]] = np.clip(np.clip(today, *part), low[new], high[new])
        return outcomes.steps
