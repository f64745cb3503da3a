"""Claim: each rate lies within its `verified` bounds under the population.

The model and a distribution become one formula whose value gives the rate, and the SSAT layer
bounds that value. These are Justicia's two encodings: one random-exist query for each listed
group, or an exist-random and a universal-random query over all groups at once.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from evenhand.encoders.models import Encoding, encode
from evenhand.ir.bounds import Bounds
from evenhand.ir.formula import Formula, Quantifier
from evenhand.ir.groups import Group
from evenhand.ir.metrics import RateKind
from evenhand.ir.population import LearnedPopulation, Learner
from evenhand.ir.schema import Column, Flags, Integers, Value
from evenhand.readers.models.mixtures import Mixture
from evenhand.readers.populations.pooled import PooledLearner
from evenhand.readers.subjects import Subject
from evenhand.solvers import optimize
from evenhand.solvers.goal import SolverGoal
from evenhand.verifiers.common.rates import prove_rates
from evenhand.verifiers.groups.counting import count_rates, row_sets
from evenhand.verifiers.groups.results import Extremes, GroupRates, Settings


@dataclass(frozen=True, eq=False)
class Query:
    rate: str
    group: Mapping[str, Value] | None
    formula: Formula


def find_rates(
    subject: Subject,
    people: LearnedPopulation,
    settings: Settings,
    goal: SolverGoal,
    n_jobs: int | None,
) -> tuple[list[GroupRates], Extremes | None]:
    """Each group's rates in all three views and, for a pooled population, its extremes."""
    rows, learner = row_sets(people.groups, subject.outcomes.truth), people.learner
    verified: Sequence[Bounds | None] = [None] * len(rows)
    extremes = None
    if subject.compiled:
        encoding = encode(subject.compiled, subject.columns)
        if isinstance(learner, PooledLearner):
            extremes = _extremes(encoding, learner, goal)
            goal = goal.share(3)
        verified = prove_rates(encoding, learner, _provable(people, rows), goal, n_jobs)
    elif subject.mixture:
        verified = _mixed_rates(subject.mixture, subject.columns, learner, rows, goal, n_jobs)
    return count_rates(people.groups, rows, verified, subject.outcomes.favored, settings), extremes


def find_rates_in_parts(
    subject: Subject,
    learner: Learner,
    parts: Sequence[Sequence[Group]],
    like: Sequence[GroupRates],
    settings: Settings,
    goal: SolverGoal,
    n_jobs: int | None,
) -> list[list[GroupRates]]:
    """For each part of the table, the rates of the groups that are `like` in the whole."""
    rows = [row_sets(groups, subject.outcomes.truth) for groups in parts]
    every = [own for part in rows for own in part]
    verified: Sequence[Bounds | None] = [None] * len(every)
    if subject.compiled:
        encoding = encode(subject.compiled, subject.columns)
        verified = prove_rates(encoding, learner, every, goal, n_jobs)
    elif subject.mixture:
        verified = _mixed_rates(subject.mixture, subject.columns, learner, every, goal, n_jobs)
    proved, favored = iter(verified), subject.outcomes.favored
    return [
        count_rates(groups, own, [next(proved) for _ in own], favored, settings, like)
        for groups, own in zip(parts, rows, strict=True)
    ]


def _mixed_rates(
    mixture: Mixture,
    columns: Mapping[str, Column],
    learner: Learner,
    row_sets: Sequence[Integers],
    goal: SolverGoal,
    n_jobs: int | None,
) -> list[Bounds | None]:
    by_part = []
    for done, part in enumerate(mixture.parts):
        reached = [rows if part.reaches(columns, rows) else rows[:0] for rows in row_sets]
        own = goal.share(len(mixture.parts), waiting=len(mixture.parts) - done)
        rates = prove_rates(encode(part.whole, columns), learner, reached, own, n_jobs)
        by_part.append([rate or Bounds.exactly(0) for rate in rates])
    return [
        mixture.rate(own) if len(rows) else None
        for rows, *own in zip(row_sets, *by_part, strict=True)
    ]


def queries(
    encoding: Encoding, people: LearnedPopulation, truth: Sequence[Flags]
) -> Iterator[Query]:
    """The formulas that `find_rates` solves."""
    if isinstance(people.learner, PooledLearner):
        yield from _extreme_queries(encoding, people.learner)
    rows = _provable(people, row_sets(people.groups, truth))
    for own, (rate, group) in zip(rows, product(RateKind, people.groups), strict=False):
        if len(own):
            yield Query(rate.value, group.values, encoding.formula(people.learner.learn(own)))


def _provable(people: LearnedPopulation, rows: Sequence[Integers]) -> Sequence[Integers]:
    """A pooled population has no label, and no single distribution for the remainder."""
    if not isinstance(people.learner, PooledLearner):
        return rows
    listed = {at for at, group in enumerate(people.groups) if not group.is_remainder}
    return [own if at in listed else own[:0] for at, own in enumerate(rows)]


def _extreme_queries(encoding: Encoding, learner: PooledLearner) -> list[Query]:
    formula = replace(
        encoding.formula(learner.tables()), decision_variables=learner.decision_variables
    )
    order = (Quantifier.EXISTS, Quantifier.FOR_ALL)[:: -1 if encoding.inverted else 1]
    return [
        Query(name, None, replace(formula, decided_by=quantifier))
        for name, quantifier in zip(("most_favored", "least_favored"), order, strict=True)
    ]


def _extremes(encoding: Encoding, learner: PooledLearner, goal: SolverGoal) -> Extremes:
    def search(query: Query) -> tuple[Bounds, Mapping[str, Value] | None]:
        own = goal.share(3, waiting=3 if encoding.matrix.scores else 1)
        best = optimize(query.formula, own)
        values = None if best.decisions is None else learner.values_of(best.decisions)
        return encoding.rate(best.bounds), values

    (highest, most), (lowest, least) = map(search, _extreme_queries(encoding, learner))
    return Extremes(highest, lowest, most, least, learner.group_count)
