"""Which columns carry a disparity: each in turn is given one distribution in all groups.

People keep their order within their group, and as many as possible keep their category. So a
column that is already alike everywhere stays as it is, with its ties to the other columns.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from evenhand.ir.groups import Group
from evenhand.ir.metrics import Metric
from evenhand.ir.population import LearnedPopulation
from evenhand.ir.schema import Column, Floats, Integers, is_numeric
from evenhand.readers.estimators.decisions import equal_to
from evenhand.readers.estimators.features import rows_of
from evenhand.readers.subjects import Subject
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import progress
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.judging import assess
from evenhand.verifiers.groups.proofs import find_rates
from evenhand.verifiers.groups.results import Attribution, Settings, View


def attribute(
    subject: Subject,
    people: LearnedPopulation,
    settings: Settings,
    goal: SolverGoal,
    n_jobs: int | None,
) -> list[Attribution]:
    """For each input, the metrics with that column evened out. The largest gain comes first."""
    if subject.black_box.is_column:
        raise InputError("explain needs a model, since a column of decisions has no inputs.")
    limits = {Metric.DISPARATE_IMPACT: Fraction(0)}
    goal = goal.share(len(subject.black_box.inputs))
    found = []
    with progress("Evening out columns", len(subject.black_box.inputs)) as advance:
        for name in subject.black_box.inputs:
            even = evened(subject.columns[name], people.groups, people.weights)
            columns = {**subject.columns, name: even}
            rows = rows_of(columns, {other: column.codes for other, column in columns.items()})
            favored = equal_to(subject.black_box.decide(rows), subject.outcomes.favorable)
            outcomes = replace(subject.outcomes, favored=favored, truth=())
            changed = replace(subject, columns=columns, outcomes=outcomes)
            learner: Any = people.learner
            others = replace(people, learner=replace(learner, columns=columns))
            rates, _ = find_rates(changed, others, replace(settings, limits=limits), goal, n_jobs)
            result = assess(rates, None, replace(settings, limits=limits))
            found.append(Attribution(name, result.overall.figures))
            advance(1)

    def ratio(each: Attribution) -> Fraction:
        observed = each.figures[Metric.DISPARATE_IMPACT][View.OBSERVED]
        return observed.lower if observed else Fraction(-1)

    return sorted(found, key=ratio, reverse=True)


def evened(column: Column, groups: Sequence[Group], weights: Integers | None) -> Column:
    random, codes = np.random.default_rng(0), column.codes.copy()
    masses = np.ones(len(codes)) if weights is None else weights.astype(float)
    everyone = np.bincount(codes, masses, len(column)) / masses.sum()
    for group in groups:
        rows = random.permutation(group.rows)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        wanted = everyone * masses[rows].sum()
        if not is_numeric(column.values):
            present = np.bincount(codes[rows], masses[rows], len(column))
            ahead = _middles(masses[rows]) - (np.cumsum(present) - present)[codes[rows]]
            rows = random.permutation(rows[ahead > wanted[codes[rows]]])
            wanted = np.maximum(wanted - present, 0)
        if wanted.any() and (moving := masses[rows].sum()):
            ends = np.cumsum(wanted) * moving / wanted.sum()
            codes[rows] = np.searchsorted(ends, _middles(masses[rows])).clip(max=len(column) - 1)
    return Column(column.values, codes)


def _middles(masses: Floats) -> Floats:
    """Where the middle of each lies, if they are laid end to end."""
    return np.cumsum(masses) - masses / 2
