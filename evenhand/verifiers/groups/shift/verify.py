"""Judge the requirements under a shift: the ranges, the verdicts, the margin and the curve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.metrics import Metric
from evenhand.ir.schema import Floats
from evenhand.ir.shift import Offset, Shift
from evenhand.ir.verdict import Verdict
from evenhand.readers.estimators.behavior import Behavior
from evenhand.readers.models.monotone import why_not_by_column
from evenhand.readers.outcomes import Outcomes
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.subjects import NOT_READ_IN_TIME, Subject, why_not_read
from evenhand.support.clock import NEVER, OutOfTime, progress, reading_until
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.missing import MissingGroups
from evenhand.verifiers.groups.reasons import MISSING_IN_POPULATION, NOT_INDEPENDENT
from evenhand.verifiers.groups.results import GroupResult, Result, Settings
from evenhand.verifiers.groups.shift.certifying import grades
from evenhand.verifiers.groups.shift.decisions import BoxDecider, BoxSolver, Prover, Sampler
from evenhand.verifiers.groups.shift.enclosing import Encloser
from evenhand.verifiers.groups.shift.figures import Figures, Layout, Weighting
from evenhand.verifiers.groups.shift.mitigators import MitigatorDecider
from evenhand.verifiers.groups.shift.people import Mover, People
from evenhand.verifiers.groups.shift.results import ShiftResult, Span
from evenhand.verifiers.groups.shift.search import Explored, Scenario, explore
from evenhand.verifiers.groups.shift.witness import WitnessSearch
from evenhand.verifiers.groups.verify import Resources

LARGEST_SIZE = 4
_STEPS_OF_MARGIN = 1000
_SIZES = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4)
# In boxes that are bounded, for each search over the drifts' amounts.
_WORK_FOR_VERDICT, _WORK_FOR_RANGES = 600_000, 200_000
_WORK_FOR_MARGIN, _WORK_FOR_A_SIZE = 120_000, 20_000
_MORE_WORK_WITH_TIME_LIMIT = 20
# Each split of the amounts decides people again, so a verdict on more people needs more work.
_PEOPLE_FOR_THAT_WORK = 20_000


def people_of(table: pd.DataFrame, outcomes: Outcomes, today: Result, settings: Settings) -> People:
    """The rows that `today` was judged on."""
    group, mass = np.empty(len(table), dtype=np.int64), np.ones(len(table))
    for position, each in enumerate(today.groups):
        group[each.group.rows] = position
    if settings.weights:
        mass *= settings.weights.units * float(settings.weights.unit)
    return People(table, group, outcomes.truth, mass, outcomes.favored)


def verify_shift(
    model: Any,
    subject: Subject,
    people: People,
    shift: Shift,
    today: Result,
    settings: Settings,
    resources: Resources,
    *,
    caveat: str | None = None,
    is_learned: bool = False,
) -> ShiftResult:
    """`today` is the result with no shift, and `caveat` a reason why nothing can be certified.
    A learned population gives no verdict at all."""
    if subject.black_box.is_column and shift.moved_columns:
        raise InputError(
            "shift: drift and move need a model to ask about other values, and "
            f"{subject.black_box.name} is only a record. reweight needs no model."
        )
    deadline, layout = resources.goal.deadline, Layout(today.groups, settings)
    mover = Mover(people, shift, subject.black_box.inputs)
    decider, reach = _decider(model, subject, mover, shift, resources)
    study = _Study(mover, decider, layout, Weighting(people, shift), resources)
    caveat = caveat or _caveat(subject, people, today, settings)
    required, scenario = list(settings.limits), study.scenario(shift)
    is_random = subject.outcomes.behavior is Behavior.RANDOM
    patience = 1 if deadline == NEVER else _MORE_WORK_WITH_TIME_LIMIT

    with progress("Shifting the people"):
        judged = study.certify(shift, _WORK_FOR_VERDICT * patience)
        passes = dict(zip(required, study.passes(judged), strict=True))
        searched = study.scenario(_blind_to_draws(shift)) if is_random else scenario
        search = WitnessSearch(searched, subject, study.weighting, resources.random_state)
        before = today.overall.verdicts if shift.allows_no_change else {}
        found = {m: search.today(m) for m in required if before.get(m) is Verdict.REFUTED}
        if not shift.drifts:
            ranged = replace(judged, bounds=scenario.figures.all_ends(judged.tallies)[0])
        else:
            ranged = explore(scenario, scenario.figures.all_ends, 1e-9, _WORK_FOR_RANGES)
        sought = [metric for metric in required if not (passes[metric] or found.get(metric))]
        explored = [judged, ranged]
        if sought and searched.shift != shift:
            explored = [explore(searched, searched.figures.all_ends, 1e-9, _WORK_FOR_RANGES)]
        found |= {metric: search.find(metric, explored) for metric in sought}
        ends = np.maximum(ranged.bounds, scenario.figures.all_ends(judged.tallies).min(axis=0))
        metrics, groups = _spans(ends, scenario.figures)

        proved = {
            metric: Verdict.REFUTED
            if found.get(metric) or before.get(metric) is Verdict.REFUTED
            else (Verdict.CERTIFIED if passes[metric] else Verdict.UNKNOWN)
            for metric in required
        }
        verdicts = dict(proved)
        for metric, verdict in proved.items():
            is_doubted = caveat or before.get(metric, verdict) is not verdict
            if is_learned or (verdict is Verdict.CERTIFIED and is_doubted):
                verdicts[metric] = Verdict.UNKNOWN
        margin = None
        if today.overall.verdict is Verdict.CERTIFIED and not (shift.replacements or caveat):
            margin = study.margin(shift, reach, all(passes.values()))
        curve = study.curve(shift, min(reach, max(2, 1.5 * (margin or 0))), metrics)

    witnesses = [each for each in found.values() if each]
    result = ShiftResult(
        *(shift, people, today, verdicts, Verdict.of_all(proved.values()), None, metrics, groups),
        *(judged.undecided, decider.why_no_proof, witnesses, margin, curve, deadline.passed),
    )
    if result.verdict is not Verdict.UNKNOWN:
        return result
    if is_learned or (shift.allows_no_change and today.overall.verdict is Verdict.UNKNOWN):
        return replace(result, reason=today.reason)
    if result.proved is Verdict.CERTIFIED:
        return replace(result, reason=caveat)
    return replace(result, reason=_why_unknown(result, study, judged, is_random=is_random))


def _blind_to_draws(shift: Shift) -> Shift:
    """The part of a shift that leaves no choice for each person. A witness makes those choices by
    the decisions, and a random model would not draw the same ones again."""

    def least(change: Offset) -> Offset:
        amount = float(np.clip(0, *change.ends))
        return change if change.is_shared else replace(change, low=amount, high=amount)

    weights = (each if each.columns else replace(each, factor=1.0) for each in shift.reweightings)
    changes = tuple(map(least, shift.changes))
    return replace(shift, changes=changes, replacements=(), reweightings=tuple(weights))


def under_shift(shifted: ShiftResult, settings: Settings) -> Result:
    """Today's figures, with verdicts that are about every allowed shift."""
    today = shifted.today

    def own(position: int, group: GroupResult) -> GroupResult:
        verdicts = {}
        for metric, verdict in group.judgement.verdicts.items():
            is_broken = (verdict is Verdict.REFUTED and shifted.shift.allows_no_change) or any(
                each.metric is metric and each.pair[0] == position for each in shifted.witnesses
            )
            whole = shifted.verdicts[metric]
            is_shared = whole is Verdict.CERTIFIED or (whole is Verdict.REFUTED and is_broken)
            verdicts[metric] = whole if is_shared and not group.left_out else Verdict.UNKNOWN
        judgement = replace(group.judgement, verdicts=verdicts)
        if settings.is_declared:
            is_kept = shifted.proved is Verdict.CERTIFIED and not group.left_out
            proved = shifted.proved if is_kept else judgement.verdict
            judgement = replace(judgement, population_verdict=proved)
        return replace(group, judgement=judgement)

    overall = replace(today.overall, verdicts=shifted.verdicts)
    if settings.is_declared:
        overall = replace(overall, population_verdict=shifted.proved)
    groups = [own(*each) for each in enumerate(today.groups)]
    return replace(today, groups=groups, overall=overall, reason=shifted.reason, rows_needed=None)


@dataclass(frozen=True, eq=False)
class _Study:
    """One model and its people, under a shift of any size."""

    mover: Mover
    decider: BoxDecider
    layout: Layout
    weighting: Weighting
    resources: Resources

    def scenario(self, shift: Shift, *, places: bool = False) -> Scenario:
        figures = Figures(self.mover.people, self.layout, self.weighting, shift, places=places)
        return Scenario(shift, self.mover, self.decider, figures, self.resources.goal.deadline)

    def certify(self, shift: Shift, work: float) -> Explored:
        scenario = self.scenario(shift, places=self.layout.settings.missing_groups == "bound")
        work *= max(len(self.mover.people) / _PEOPLE_FOR_THAT_WORK, 1)
        return explore(scenario, partial(grades, scenario.figures), 0.5, work)

    def passes(self, judged: Explored) -> list[bool]:
        """For each requirement. Nothing that moves is certified without a proof."""
        is_proved = not self.decider.why_no_proof
        return [is_proved and grade == 1 for grade in judged.bounds.tolist()]

    def margin(self, shift: Shift, reach: float, passes: bool) -> float:
        """By bisection, since each size allows all that a smaller one does. Size 0 must pass."""
        low, high = 0, round(reach * _STEPS_OF_MARGIN) + 1
        if shift.scaled(1) == shift:
            low, high = (_STEPS_OF_MARGIN, high) if passes else (low, _STEPS_OF_MARGIN)
        deadline = self.resources.goal.deadline
        while high - low > 1 and not deadline.passed and not self.decider.why_no_proof:
            middle = (low + high) // 2
            scaled = shift.scaled(middle / _STEPS_OF_MARGIN)
            if all(self.passes(self.certify(scaled, _WORK_FOR_MARGIN))):
                low = middle
            else:
                high = middle
        return low / _STEPS_OF_MARGIN

    def curve(
        self, shift: Shift, largest: float, spans: Mapping[Metric, Span]
    ) -> dict[float, dict[Metric, float | None]]:
        if shift.replacements or self.decider.why_no_proof:
            return {}
        metrics = list(dict.fromkeys([Metric.DISPARATE_IMPACT, *self.layout.settings.limits]))
        curve, least = {}, np.full(len(metrics), -np.inf)
        for size in (each for each in reversed(_SIZES) if each <= largest):
            if self.resources.goal.deadline.passed:
                break
            scenario = self.scenario(shift.scaled(size))
            ends: Callable[[Floats], Floats] = partial(
                scenario.figures.unfair_ends, metrics=metrics
            )
            own = (
                explore(scenario, ends, 0.002, _WORK_FOR_A_SIZE).bounds - scenario.figures.rounding
            )
            if size == 1 and scenario.shift == shift:  # It has had more work already.
                own = np.fmax(own, [_least_contrast(m, spans[m]) for m in metrics])
            least = np.where(np.isinf(own), least, np.maximum(least, own))
            curve[size] = {
                metric: None if np.isinf(end) else float(max(bound * sign, 0))
                for metric, end, bound in zip(metrics, own, least, strict=True)
                for sign in [1 if metric.is_ratio else -1]
            }
        return dict(sorted(curve.items()))


def _least_contrast(metric: Metric, span: Span) -> float:
    return np.inf if span is None else span[0] if metric.is_ratio else -span[1]


def _decider(
    model: Any, subject: Subject, mover: Mover, shift: Shift, resources: Resources
) -> tuple[BoxDecider, float]:
    """Also the largest size of the shift that it can decide. A step of the model, such as a
    logarithm, may take the values of a small shift and not those of a large one."""
    why, deadline = subject.why_not_compiled if mover.columns else None, resources.goal.deadline
    if why and subject.black_box.mitigator:
        decider_of = partial(_decider, shift=shift, resources=resources)
        try:
            with reading_until(deadline):
                drawn = MitigatorDecider(subject, mover, shift, decider_of, deadline)
            return drawn, min(drawn.reach, LARGEST_SIZE)
        except (NotCompilable, OutOfTime) as obstacle:
            why = why_not_read(obstacle)
    if why is None and mover.is_input.any():
        for size in (LARGEST_SIZE, 2, 1):
            try:
                with np.errstate(all="ignore"):
                    if why_not_by_column(model, subject.black_box.inputs):
                        return Encloser(model, subject, mover, shift.scaled(size), deadline), size
                    solver = BoxSolver(model, subject, mover, shift.scaled(size), resources.goal)
                return Prover(solver, mover, resources.n_jobs), size
            except (NotCompilable, InputError) as obstacle:
                if size == 1 and isinstance(obstacle, InputError):
                    raise InputError(f"shift: on the shifted values: {obstacle}") from obstacle
                why = str(obstacle)
            except OutOfTime:
                why = NOT_READ_IN_TIME
                break
    return Sampler(subject, mover, why, deadline), LARGEST_SIZE


def _caveat(subject: Subject, people: People, today: Result, settings: Settings) -> str | None:
    if subject.outcomes.behavior is Behavior.ACROSS_ROWS:
        return NOT_INDEPENDENT.partition(" Judge")[0]
    if settings.missing_groups == "ignore" or not any(g.group.has_gap for g in today.groups):
        return None
    if settings.is_declared:
        return MISSING_IN_POPULATION
    missing = MissingGroups.of(today.groups, subject.outcomes.favored, people.truth, settings)
    if missing and len(missing.candidates) > sum(not each.left_out for each in today.groups):
        return (
            "The people whose group is missing could make a group count that does not now. Find "
            "out their groups, or judge the others alone with missing_groups='ignore'."
        )
    return None


def _spans(ends: Floats, figures: Figures) -> tuple[dict[Metric, Span], Sequence[Span]]:
    """From the least of each of `Figures.all_ends`."""
    layout, spans = figures.layout, (ends.reshape(-1, 2) - figures.rounding) * [1, -1]
    metrics: dict[Metric, Span] = {}
    for metric, own in zip(layout.metrics, spans, strict=False):
        most = np.inf if layout.has_reference(metric) else 1
        low, high = (own if metric.is_ratio else -own[::-1]).clip(0, most) + 0.0
        metrics[metric] = None if np.isinf(own[0]) else (float(low), float(high))
    rates = spans[len(metrics) :]
    return metrics, [
        None if np.isinf(own).any() else tuple(own.clip(0, 1).tolist()) for own in rates
    ]


def _why_unknown(result: ShiftResult, study: _Study, judged: Explored, *, is_random: bool) -> str:
    settings, figures = study.layout.settings, study.scenario(result.shift).figures
    if result.timed_out:
        return "Time ran out. The shifted ranges are the bounds so far, and they still hold."
    if result.why_no_proof:
        return (
            "A search found no shift that breaks a requirement, but there is no proof for values "
            f"that move, because {result.why_no_proof}."
        )
    if any(figures.may_be_undefined(judged.tallies, m).any() for m in settings.limits):
        return "Under some allowed shift, a required metric may be undefined."
    if settings.missing_groups == "bound" and (grades(figures, judged.tallies) == 1).all():
        return (
            "The requirements hold under the shift among those whose group is known, but may not "
            "with the others. Find out their groups, or use missing_groups='ignore'."
        )
    too_few = "There are too few rows to tell whether the worst allowed shift breaks a requirement."
    if is_random:  # A census would be one draw too.
        spans, bar = result.metrics, study.layout.bar
        if all(_least_contrast(metric, spans[metric]) >= bar(metric) for metric in settings.limits):
            return too_few
        if _blind_to_draws(result.shift) != result.shift:
            return (
                "The proved ranges leave room for a shift that breaks a requirement. For a model "
                "that decides at random, no move or weight of a person's own is sought, since it "
                "would hang on one draw."
            )
    if settings.confidence is not None and (grades(figures, judged.reached) < 1).any():
        census = "If these rows are everyone of interest, judge them as a census."
        return too_few if is_random else f"{too_few} {census}"
    return (
        "No allowed shift was found that breaks a requirement, but the proved ranges leave room "
        "for one. A time_limit allows more work."
    )
