"""Claim: a row is certified only if its class beats each other class after every allowed change.

The bounds come from `relaxation`, on the ranges that `enclosure` proves. Rows that they leave open
get a search for a witness. Where the allowed tables are few, the learner is retrained on them all.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from evenhand.ir.bias import Bias, Kind
from evenhand.ir.certification import Certification, Outcome, Task, UnknownReason
from evenhand.ir.schema import Flags, Floats, Integers, distinct_rows
from evenhand.readers.preprocessing.refitting import within_modelled_budget
from evenhand.support.clock import Deadline, OutOfTime, progress, reading_until
from evenhand.verifiers.common.enumeration import retrain_on_all
from evenhand.verifiers.common.replay import confirms, fit_as_given
from evenhand.verifiers.common.rows import RowBatch, Variants, decide_rows
from evenhand.verifiers.linear.attacks import InfluenceAttack
from evenhand.verifiers.linear.cases import BlockCase, split_by_block
from evenhand.verifiers.linear.enclosure import Anchors, choose_anchors, enclose
from evenhand.verifiers.linear.joint import LinearSums
from evenhand.verifiers.linear.learner import MODELLED_CHANGES, LinearTask, require_modelled_linear
from evenhand.verifiers.linear.problem import Changes, PenalizedFit
from evenhand.verifiers.linear.relaxation import Relaxation

_NEARLY = 0.05
"""A change that leaves our own refit this short of the boundary is still tried on the learner."""
_ROWS_AT_ONCE = 512
_FAR_MOVE = 12.0
"""In logits. A block that flips can move further is beyond one linearization."""
_Enclosures = list[tuple[BlockCase | None, Relaxation]]


def certify_linear(task: Task) -> Certification:
    """Decide whether each test row keeps its prediction on every allowed training set."""
    require_modelled_linear(task)
    model, predictions = fit_as_given(task)
    variants = Variants.of(task)
    linear = LinearTask.of(variants.task, model)
    codes = [linear.classes.index(each) for each in predictions]
    prover = _LinearProver(linear, np.tile(codes, len(variants.inputs)))
    with progress("Certifying"):
        rows = decide_rows(variants, predictions, prover.decide, prover.prove)
    if task.radius and linear.changes_rows:
        rows = within_modelled_budget(rows, linear.lineage, variants.task, MODELLED_CHANGES)
    options = ("C" if linear.is_logistic else "alpha", "solver", "tol")
    return Certification(
        rows,
        "logistic regression" if linear.is_logistic else "ridge classifier",
        _assumptions(linear),
        details={name: np.asarray(getattr(linear.estimator, name)).item() for name in options},
        joint=prover.joint if len(linear.classes) == 2 else None,
    )


class _LinearProver:
    def __init__(self, linear: LinearTask, predicted: Integers) -> None:
        self.linear, self.task, self.predicted = linear, linear.task, predicted
        self.pairs = list(combinations(range(len(linear.classes)), 2))
        self._enclosures: dict[tuple[tuple[int, int], int], _Enclosures] = {}

    def decide(self, batches: list[RowBatch]) -> dict[int, Outcome]:
        outcomes = self.prove(batches)
        with suppress(OutOfTime), reading_until(self.task.deadline):
            for pair in self.pairs if self.task.refute else ():
                self._refute(pair, outcomes)
            if rows := _open(outcomes):
                classes = [self.linear.classes[code] for code in self.predicted[rows]]
                outcomes |= retrain_on_all(self.task, rows, classes)
        if self.task.deadline.passed:
            return outcomes | dict.fromkeys(_open(outcomes), UnknownReason.TIME)
        if not self.task.refute and self.linear.converges:
            return outcomes | dict.fromkeys(_open(outcomes), UnknownReason.NOT_SOUGHT)
        return outcomes

    def prove(self, batches: list[RowBatch]) -> dict[int, Outcome]:
        rows = [row for batch in batches for row in batch.rows.tolist()]
        if not self.linear.converges:
            return dict.fromkeys(rows, UnknownReason.UNCONVERGED)
        outcomes: dict[int, Outcome] = dict.fromkeys(rows, UnknownReason.TIME)
        with suppress(OutOfTime), reading_until(self.task.deadline):
            for batch in batches:
                for at in range(0, len(batch.rows), _ROWS_AT_ONCE):
                    outcomes |= self._prove(batch.bias, batch.rows[at : at + _ROWS_AT_ONCE])
        return outcomes

    def joint(
        self, is_favored: Callable[[Sequence[Any]], Flags], rows: Integers, deadline: Deadline
    ) -> LinearSums:
        found = self._enclosures.get(((0, 1), self.task.bias.count()), [])
        relaxation = next((each for case, each in found if case is None), None)
        if any(self._hides_loss(code, self.task.bias) for code in (0, 1)):
            relaxation = None
        relaxation = relaxation and replace(relaxation, deadline=deadline)
        favored = is_favored(self.linear.classes).tolist()
        return LinearSums(InfluenceAttack(self.linear, (0, 1)), relaxation, favored, rows, deadline)

    def _prove(self, bias: Bias, rows: Integers) -> dict[int, Outcome]:
        outcomes: dict[int, Outcome] = dict.fromkeys(rows.tolist())
        for pair in self.pairs:
            if not len(own := rows[np.isin(self.predicted[rows], pair)]):
                continue
            reason = UnknownReason.UNBOUNDED
            if relaxations := self._relaxations(pair, bias):
                firsts, places = distinct_rows(directions := self._against(pair, own))
                distinct, holds = directions[firsts], np.ones(len(firsts), bool)
                for relaxation in relaxations:
                    holds[holds] = relaxation.greatest(distinct[holds], enough=0) < 0
                own = own[~holds[places]]
                reason = UnknownReason.ROUNDING if relaxation.is_exact else UnknownReason.LOOSE
            outcomes |= dict.fromkeys(own.tolist(), reason)
        for code in filter(partial(self._hides_loss, bias=bias), range(len(self.linear.classes))):
            own = rows[self.predicted[rows] == code]
            outcomes |= dict.fromkeys(own.tolist(), UnknownReason.UNBOUNDED)
        return outcomes

    def _hides_loss(self, code: int, bias: Bias) -> bool:
        return not self.linear.estimator.fit_intercept and self.linear.may_vanish(code, bias)

    def _against(self, pair: tuple[int, int], rows: Integers) -> Floats:
        """For rows predicted as one of the pair, the directions in which the other one gains."""
        signs = np.where(self.predicted[rows] == pair[0], 1.0, -1.0)
        return np.asarray(self.linear.queries[rows] * signs[:, None])

    def _relaxations(self, pair: tuple[int, int], bias: Bias) -> list[Relaxation]:
        """One for each case, or none. Ranges hold below their budget too, so radii need few."""
        linear, budget, given = self.linear, bias.count(), self.task.bias.count()
        if budget not in (0, given):
            step = math.ceil(2 ** (math.ceil(2 * math.log2(budget)) / 2))
            budget = min(step, given) if budget < given else step
        if (pair, budget) not in self._enclosures:
            self.task.deadline.check()
            wider = bias if budget == bias.count() else self.task.bias.scaled_to(budget)
            model = linear.model_of(pair, wider)
            self._enclosures[pair, budget] = self._enclose(*model) if model else []
        if budget == bias.count():
            return [found for _, found in self._enclosures[pair, budget]]
        relaxations, pools, additions = [], linear.pools(bias), linear.additions(pair, bias)
        for case, found in self._enclosures[pair, budget]:
            changes = replace(found.changes, pools=pools, additions=additions)
            if own := case.narrowed(changes) if case else changes:
                relaxations.append(replace(found, changes=own))
        return relaxations

    def _enclose(self, fit: PenalizedFit, changes: Changes) -> _Enclosures:
        anchors = self._anchors if fit.is_logistic or self.linear.changes_rows else None
        run = partial(
            enclose, anchors=anchors, deadline=self.task.deadline, n_jobs=self.task.n_jobs
        )
        cases, move = split_by_block(fit, changes)
        # Where a failure is both likely and slow, the cases come at once.
        is_hopeless = move > _FAR_MOVE and anchors and anchors.rest is not None
        if not is_hopeless and (whole := run(fit, changes)):
            return [(None, whole)]
        enclosures: _Enclosures = []
        for case in cases:
            if not (found := run(case.centered(fit), case.narrowed(changes) or changes)):
                return []
            enclosures.append((case, found))
        return enclosures

    @cached_property
    def _anchors(self) -> Anchors:
        return choose_anchors(self.linear.fit_of((0, 1)), deadline=self.task.deadline)

    def _refute(self, pair: tuple[int, int], outcomes: dict[int, Outcome]) -> None:
        """The rows farthest from the boundary go first, since their witnesses serve others too."""
        self.task.deadline.check()
        attack, rows = InfluenceAttack(self.linear, pair), np.array(_open(outcomes), dtype=np.int64)
        rows = rows[np.isin(self.predicted[rows], pair)]
        if not len(rows):
            return
        directions, tried = self._against(pair, rows), set()
        for at in np.argsort(directions @ attack.fit.optimum, kind="stable"):
            if not isinstance(outcomes[rows[at]], str) or directions[at].tobytes() in tried:
                continue
            tried.add(directions[at].tobytes())
            self.task.deadline.check()
            for witness, weights in attack.tries(directions[at]):
                if directions[at] @ weights > -_NEARLY:
                    left = _open(outcomes)
                    classes = [self.linear.classes[code] for code in self.predicted[left]]
                    refuted = confirms(self.task, witness, left, classes)
                    outcomes |= dict.fromkeys(np.array(left)[refuted].tolist(), witness)
                if not isinstance(outcomes[rows[at]], str):
                    break


def _open(outcomes: dict[int, Outcome]) -> list[int]:
    return [row for row, outcome in outcomes.items() if isinstance(outcome, str)]


def _assumptions(linear: LinearTask) -> tuple[str, ...]:
    lines = [
        "The model is retrained from scratch with the same options, and its solver converges. A "
        "certificate covers every point at which the solver's tolerance lets it stop.",
        "Every label is one of the classes in the training table.",
    ]
    if linear.task.bias.of_kind(Kind.MISS):
        lines.append(
            "In a missing row, every column and every feature lies within its range in the "
            "training table, and no category is new."
        )
    return tuple(lines)
