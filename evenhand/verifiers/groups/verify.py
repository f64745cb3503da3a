"""Verify group fairness: prove each group's rates, estimate those that stay wide, and judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from evenhand.ir.bounds import ANY_PROBABILITY
from evenhand.ir.declared import DeclaredPopulation
from evenhand.ir.events import Event, Tree
from evenhand.ir.groups import Group
from evenhand.ir.models import Model
from evenhand.ir.population import LearnedPopulation
from evenhand.ir.schema import Flags
from evenhand.readers.estimators.behavior import Behavior
from evenhand.readers.populations.domains import Domain
from evenhand.readers.subjects import Subject
from evenhand.readers.tables.protected import read_reference
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.amounts import AmountJudge, Amounts
from evenhand.verifiers.groups.attribution import attribute
from evenhand.verifiers.groups.counting import declared_rates
from evenhand.verifiers.groups.cuts import ChosenCut
from evenhand.verifiers.groups.declared import prove_declared
from evenhand.verifiers.groups.estimates import (
    draw_counts,
    draw_declared,
    wide_rates,
    with_estimates,
)
from evenhand.verifiers.groups.judging import judge_declared
from evenhand.verifiers.groups.missing import MissingGroups
from evenhand.verifiers.groups.parts import WholeTable
from evenhand.verifiers.groups.proofs import find_rates, find_rates_in_parts
from evenhand.verifiers.groups.reasons import NOT_INDEPENDENT, why_trained_is_unknown
from evenhand.verifiers.groups.results import Attribution, Result, Settings
from evenhand.verifiers.groups.strata import groups_by_stratum, judge_strata

_SECONDS_FOR_ESTIMATES = 0.5


@dataclass(frozen=True)
class Resources:
    """What the proofs and the estimates may use."""

    goal: SolverGoal
    time_limit: float | None
    n_jobs: int | None
    random_state: int | None

    def deadline_after_proofs(self) -> Deadline:
        """Estimates matter most once the proofs have run out of time, so they get their own."""
        if (limit := self.time_limit) is None:
            return Deadline()
        own = min(limit, max(_SECONDS_FOR_ESTIMATES, limit / 20))
        return Deadline.after(own and max(own, self.goal.deadline.remaining))


@dataclass(frozen=True)
class Verification:
    result: Result
    settings: Settings
    """As they were applied."""
    timed_out: bool
    attribution: Sequence[Attribution] = ()


def verify_rows(
    subject: Subject,
    people: LearnedPopulation,
    settings: Settings,
    resources: Resources,
    *,
    explain: bool,
    training_sign: str | None,
    strata: Sequence[Group] = (),
    cut: ChosenCut | None = None,
    amounts: Amounts | None = None,
) -> Verification:
    """Judge a model on a table's groups. `training_sign` says why it may have seen the rows.

    `cut` is one that the rows chose. `amounts` are judged in place of the subject's decisions.
    """
    outcomes, goal, n_jobs = subject.outcomes, resources.goal, resources.n_jobs
    own = goal.share(len(strata) + 1, waiting=2) if strata else goal
    rates, extremes = find_rates(subject, people, settings, own, n_jobs)
    by_stratum = []
    if strata and not amounts:
        parts = groups_by_stratum(people.groups, strata)
        by_stratum = find_rates_in_parts(
            subject, people.learner, parts, rates, settings, goal, n_jobs
        )
    attribution = attribute(subject, people, settings, goal, n_jobs) if explain else []
    timed_out = goal.deadline.passed
    later = replace(goal, deadline=resources.deadline_after_proofs())
    counts = draw_counts(subject, people, wide_rates(rates, goal), resources.random_state, later)
    caveat = training_sign and why_trained_is_unknown(training_sign)
    if outcomes.behavior is Behavior.ACROSS_ROWS and settings.confidence is not None:
        caveat = NOT_INDEPENDENT
    missing = MissingGroups.of(rates, outcomes.favored, outcomes.truth, settings)
    rates = with_estimates(rates, counts, settings)
    table = WholeTable(
        rates, missing, outcomes.favored, outcomes.truth, settings, cut, len(strata) or 1
    )
    if amounts:
        bounded = missing if settings.missing_groups == "bound" else None
        auditor = AmountJudge(amounts.merits, amounts.sign, rates, bounded, settings)
        result = auditor.judge(strata, caveat)
    elif strata:
        result = judge_strata(table, strata, by_stratum, caveat)
    else:
        result = table.judge(extremes, caveat)
    return Verification(result, settings, timed_out, attribution)


def verify_declared(
    population: DeclaredPopulation,
    domain: Domain,
    deciding: Sequence[str],
    truth: Mapping[str, Sequence[Flags]],
    settings: Settings,
    resources: Resources,
    *,
    reference: Mapping[str, object] | None,
    is_learned: bool,
) -> Verification:
    """Judge a model with no rows.

    `deciding` has the variable that forms the groups for each protected column. `truth` flags the
    label's favorable and unfavorable values.
    """
    goal, protected = resources.goal, settings.protected
    keys, verified = prove_declared(population, domain, deciding, truth, goal)
    groups = [dict(zip(protected, key, strict=True)) for key in keys]
    if sum(None not in key for key in keys) < 2:
        raise InputError("At least two groups are needed, and the population has fewer.")
    control = read_reference(pd.DataFrame(groups, dtype=object), reference)
    if control and len(control) < len(protected):
        raise InputError("Under a declared population, reference must name every protected column.")
    settings = replace(settings, reference=control)
    if timed_out := goal.deadline.passed:
        # A rate that was not reached may well exist, so the metrics must not pass over it.
        verified = [bounds or ANY_PROBABILITY for bounds in verified]
    afterwards = SolverGoal(0, resources.deadline_after_proofs(), goal.solver)
    # Each label's share in each group is the rate of a model that favors just that label.
    models = (Model((Tree.any_of([Event.where(n, own)]),)) for n in truth for own in truth[n])
    shares = [
        prove_declared(population, replace(domain, model=model), deciding, {}, afterwards)[1]
        for model in models
    ]
    rates = declared_rates(groups, verified, settings, shares)
    if (wide := wide_rates(rates, goal)) and not afterwards.deadline.passed:
        counts = draw_declared(population, domain, deciding, truth, keys, resources.random_state)
        rates = with_estimates(rates, {at: counts[at] for at in wide}, settings)
    return Verification(judge_declared(rates, settings, is_learned=is_learned), settings, timed_out)
