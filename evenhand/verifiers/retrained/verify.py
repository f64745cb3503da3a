"""Claim: each range holds the metric, on the test rows, of the model from every allowed table.

"Certified" means that `verify`'s test passes for all those models. "Refuted" means that it refutes
one of them, which was really trained.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial

import numpy as np

from evenhand.ir.bounds import Bounds
from evenhand.ir.certification import Certification, JointBounds, Task, UnknownReason, Witness
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.verdict import Verdict
from evenhand.support.clock import progress
from evenhand.verifiers.common.enumeration import every_change
from evenhand.verifiers.retrained.rates import GroupPair, Requirements, least_contrast, staircase
from evenhand.verifiers.retrained.search import Retrainings, size

_MOST_CUTS = 4
"""For the unfair end of each metric."""
_CLOSE_ENOUGH = 0.005
_MOST_TESTED = 8
_FAILS_AS_GIVEN = (
    "On these test rows, the model from the given table neither passes nor fails the requirements. "
    "More test rows may decide it, or a census if they are everyone of interest."
)
_BY_CHANCE = (
    "An allowed change breaks a requirement on these test rows, but by too little to rule out "
    "chance. More test rows may decide it."
)
_TOO_FEW = (
    "The requirements hold on these test rows after every allowed change, but by too little to "
    "rule out chance. More test rows, or a smaller budget, may decide it."
)
_TOO_WIDE = (
    "The proved range does not meet the requirements, but no change that breaks one was found. A "
    "smaller budget may decide it."
)
_MISSING = (
    "The requirements hold among the people whose group is known, but the others could tip them. "
    'Find their groups, or judge the known alone with missing_groups="ignore".'
)


@dataclass(frozen=True)
class MetricUnderBias:
    given: Fraction | None
    """Of the model from the given table. None if it is undefined."""
    proved: Bounds
    counted: Bounds
    """From counting the certified rows alone."""
    reached: Fraction | None
    """The least fair value of any model that was trained."""
    reached_by: Witness


@dataclass(frozen=True)
class FairnessUnderBias:
    requirements: Requirements
    verdict: Verdict
    metrics: Mapping[Metric, MetricUnderBias]
    witness: Witness | None
    """The smallest change found after which a requirement fails. Empty if one fails as it is."""
    reason: str | None
    """Why the verdict is unknown."""


def certify_fairness(task: Task, result: Certification, asked: Requirements) -> FairnessUnderBias:
    """`result` has the task's test rows, decided one by one."""
    analysis = _Analysis(task, result, asked)
    if any(row.prediction is None for row in result.rows):  # Time ran out before the first fit.
        return FairnessUnderBias(asked, Verdict.UNKNOWN, {}, None, UnknownReason.TIME)
    counted = {metric: analysis.range_of(metric) for metric in asked.metrics}
    with progress("Bounding fairness"):
        analysis.refine()
        if (witness := analysis.witness()) is None and analysis.exhaust():
            witness = analysis.witness()
    metrics = {}
    for metric in asked.metrics:
        reached, change, _ = analysis.least_fair(metric)[0]
        given = asked.observed(metric, analysis.given)
        proved = analysis.range_of(metric)
        metrics[metric] = MetricUnderBias(given, proved, counted[metric], reached, change)
    if witness is not None:
        return FairnessUnderBias(asked, Verdict.REFUTED, metrics, witness, None)
    reason = analysis.why_not_certified(metrics)
    verdict = Verdict.UNKNOWN if reason else Verdict.CERTIFIED
    return FairnessUnderBias(asked, verdict, metrics, None, reason)


class _Analysis:
    def __init__(self, task: Task, result: Certification, asked: Requirements) -> None:
        self.task, self.result, self.asked = task, result, asked
        self.tried = Retrainings(task, asked)
        self.given = self.tried.favored([row.prediction for row in result.rows])
        self.tried.record(Witness(), self.given)
        self.is_open = np.array([row.verdict is not Verdict.CERTIFIED for row in result.rows])
        self.surely, self.possibly = self.given & ~self.is_open, self.given | self.is_open
        self.cuts: dict[GroupPair, dict[float, float]] = {}
        self.spans = [(self.surely, self.possibly)]
        """Every allowed table's decisions lie within one of these."""
        self._counts: dict[RateKind, Integers] = {}

    def refine(self) -> None:
        if not self.is_open.any():
            return
        for metric in dict.fromkeys([*self.asked.limits, Metric.DISPARATE_IMPACT]):
            pairs = self.asked.pairs(metric)
            for _ in range(_MOST_CUTS):
                if not self._cut(metric, min(pairs, key=partial(self._least, metric))):
                    break
            # The fair end is set by the pair that is furthest apart the other way.
            self._cut(metric, max(pairs, key=partial(self._reached, metric)))

    def range_of(self, metric: Metric) -> Bounds:
        contrasts = [self._least(metric, pair) for pair in self.asked.pairs(metric)]
        if metric.is_ratio:
            return Bounds(Fraction(min(*contrasts, 1)), Fraction(1 / max(*contrasts, Fraction(1))))
        return Bounds(Fraction(max(*contrasts, 0)), Fraction(-min(*contrasts, 0)))

    def least_fair(self, metric: Metric) -> list[tuple[Fraction | None, Witness, Flags]]:
        """The models that were trained, by the metric and then by the size of their change."""
        found = [(self.asked.observed(metric, own), each, own) for each, own in self.tried.models]
        sign = 1 if metric.is_ratio else -1
        return sorted(found, key=lambda x: (math.inf if x[0] is None else sign * x[0], size(x[1])))

    def witness(self) -> Witness | None:
        if self.asked.are_broken_by(self.given):
            return Witness()
        breaking = [
            change
            for metric in self.asked.limits
            for _, change, own in self.least_fair(metric)[: _MOST_TESTED * self.task.refute]
            if self.asked.are_broken_by(own)
        ]
        if not breaking:
            return None
        best = self.tried.trimmed(min(breaking, key=size))
        smaller = sorted(
            (x for x in self.tried.models if size(x[0]) < size(best)), key=lambda x: size(x[0])
        )
        return next((change for change, own in smaller if self.asked.are_broken_by(own)), best)

    def exhaust(self) -> bool:
        """Retrain on every allowed table, if they are few and that may yet decide the verdict."""
        has_search = any(name.endswith("param_grid") for name in self.task.learner.get_params())
        if has_search or self._hold(self._corners) or not (changes := every_change(self.task)):
            return False
        is_hopeful = self.asked.confidence is None or self._hold(self._given_corner)
        if not (is_hopeful and self.tried.run(changes)):
            return False
        decisions = np.unique([own for _, own in self.tried.models], axis=0)
        self.spans, self._counts, self.cuts = [(own, own) for own in decisions], {}, {}
        return True

    def why_not_certified(self, metrics: Mapping[Metric, MetricUnderBias]) -> str | None:
        asked, hold = self.asked, self._hold

        def meet(ranges: Mapping[Metric, Bounds]) -> bool:
            verdicts = (
                metric.verdict(ranges[metric], limit) for metric, limit in asked.limits.items()
            )
            return Verdict.of_all(verdicts) is Verdict.CERTIFIED

        if hold(self._corners):
            if not (asked.unplaced and asked.bounds_missing):
                return asked.caveat
            is_safe = not asked.may_form_group and hold(partial(self._corners, with_missing=True))
            return asked.caveat if is_safe else _MISSING
        if not hold(self._given_corner):
            return _FAILS_AS_GIVEN
        if self.task.deadline.passed:
            return UnknownReason.TIME
        if meet({metric: own.proved for metric, own in metrics.items()}) and asked.confidence:
            return _TOO_FEW
        if not self.task.refute:
            return UnknownReason.NOT_SOUGHT
        reached = {metric: Bounds.exactly(own.reached or 0) for metric, own in metrics.items()}
        return _TOO_WIDE if meet(reached) else _BY_CHANCE

    @cached_property
    def _joint(self) -> JointBounds | None:
        if self.result.joint is None:
            return None
        return self.result.joint(
            self.tried.favored, np.flatnonzero(self.is_open), self.task.deadline
        )

    def _cut(self, metric: Metric, pair: GroupPair) -> bool:
        """Bound `slope * high rate - low rate`, and try to reach that. False if it is no use.

        For a ratio the slope is the least ratio reached so far, as in Dinkelbach's method.
        """
        reached, cuts = self._reached(metric, pair), self.cuts.setdefault(pair, {})
        slope = float(min(reached, 100)) if metric.is_ratio else 1.0
        is_near = any(abs(slope - other) < _CLOSE_ENOUGH for other in cuts)
        if is_near or reached <= self._least(metric, pair) or self.task.deadline.passed:
            return False
        weights = np.zeros(len(self.given))
        for group, factor in ((pair.low, -1.0), (pair.high, slope)):
            weights += factor * self._effects(pair.kind, group)
        most, changes = math.inf, list[Witness]()
        if self._joint:
            most, changes = self._joint.most(weights[self.is_open])
        is_linear = pair.kind is not RateKind.PREDICTIVE_VALUE
        cuts[slope] = most + weights @ self.surely + 1e-9 if is_linear else math.inf
        if self.task.refute:
            self.tried.raise_total(weights, self.result.rows, changes)
        return True

    def _effects(self, kind: RateKind, group: int) -> Floats:
        """What favoring each row adds to a group's rate. For the predictive value, roughly."""
        hits, rows = self.asked.counts(kind, self.given, self.given)[group, :2]
        if kind is not RateKind.PREDICTIVE_VALUE:
            return np.asarray(self.asked.members(kind, group) / max(rows, 1))
        right = self.asked.members(RateKind.TRUE_POSITIVE, group)
        wrong = self.asked.members(RateKind.FALSE_POSITIVE, group)
        return np.asarray((right * (rows - hits + 1) - wrong * (hits + 1)) / (rows + 2) ** 2)

    def _corners(self, pair: GroupPair, *, with_missing: bool = False) -> Integers:
        if pair.kind not in self._counts:
            self._counts[pair.kind] = np.array(
                [self.asked.counts(pair.kind, *s) for s in self.spans]
            )
        counts, cuts = self._counts[pair.kind], self.cuts.get(pair, {})
        corners = np.hstack([counts[:, pair.low, :2], counts[:, pair.high, 2:]])
        if corners[0, 1] and corners[0, 3] and min(cuts.values(), default=math.inf) < math.inf:
            corners = staircase(
                counts[0, pair.low], counts[0, pair.high], np.array([*cuts.items()])
            )
        if with_missing:
            corners = corners + np.array([self.asked.joining(pair, *span) for span in self.spans])
        return np.asarray(np.unique(corners, axis=0))

    def _hold(self, corners_of: Callable[[GroupPair], Integers]) -> bool:
        asked = self.asked
        return all(asked.hold_at(m, list(map(corners_of, asked.pairs(m)))) for m in asked.limits)

    def _given_corner(self, pair: GroupPair) -> Integers:
        return self._corner_of(self.given, pair)

    def _corner_of(self, favored: Flags, pair: GroupPair) -> Integers:
        return self.asked.counts(pair.kind, favored, favored)[[pair.low, pair.high], :2].reshape(
            1, 4
        )

    def _least(self, metric: Metric, pair: GroupPair) -> Fraction | float:
        return least_contrast(self._corners(pair), metric)

    def _reached(self, metric: Metric, pair: GroupPair) -> Fraction | float:
        return least_contrast(
            np.vstack([self._corner_of(own, pair) for _, own in self.tried.models]), metric
        )
