"""Claim: each rate lies within its `verified` bounds under the population.

The model and a distribution become one formula whose value gives the rate, and the SSAT layer
bounds that value. These are Justicia's two encodings: one random-exist query for each listed
group, or an exist-random and a universal-random query over all groups at once.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from joblib import cpu_count, effective_n_jobs

from evenhand.encoders.models import Encoding, encode
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.clock import progress
from evenhand.ir.formula import Formula, Quantifier
from evenhand.ir.metrics import RateKind
from evenhand.ir.population import LearnedPopulation, Learner
from evenhand.ir.schema import Flags, Integers, Value
from evenhand.ir.workers import spread
from evenhand.readers.populations.pooled import PooledLearner
from evenhand.readers.subjects import Subject
from evenhand.solvers import optimize, probability
from evenhand.solvers.ensembles.portfolio import uses_threads
from evenhand.solvers.goal import SolverGoal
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
    return count_rates(people.groups, rows, verified, subject.outcomes.favored, settings), extremes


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


def prove_rates(
    encoding: Encoding,
    learner: Learner,
    row_sets: Sequence[Integers],
    goal: SolverGoal,
    n_jobs: int | None,
) -> list[Bounds | None]:
    """Bounds for each set of rows, or None where the set is empty."""
    # Small sets tend to finish early, and leave their time to the others.
    order = sorted(
        (at for at, own in enumerate(row_sets) if len(own)), key=lambda at: len(row_sets[at])
    )
    jobs = effective_n_jobs(n_jobs)
    # One rate of an ensemble can take longer than all others, so its boxes are shared out instead.
    threads = min(jobs, cpu_count()) if uses_threads(encoding.matrix, goal) else 1
    goal = replace(goal, threads=threads)
    # A worker is sent the table and analyses the model once for each batch, so each gets one.
    count = min(jobs // threads, len(order))
    prove = partial(_prove, encoding, learner, goal, len(order))
    batches = [[row_sets[at] for at in order[start::count]] for start in range(count)]
    rates: dict[int, Bounds] = {}
    for start, batch in enumerate(spread(prove, batches, n_jobs if count > 1 else 1)):
        rates.update(zip(order[start::count], batch, strict=True))
    return [rates.get(at) for at in range(len(row_sets))]


def _prove(
    encoding: Encoding,
    learner: Learner,
    goal: SolverGoal,
    queries: int,
    row_sets: Sequence[Integers],
) -> list[Bounds]:
    rates = []
    with progress("Proving rates", len(row_sets)) as advance:
        for done, rows in enumerate(row_sets):
            own = goal.share(queries, len(row_sets) - done if encoding.matrix.scores else 1)
            value = ANY_PROBABILITY
            if not goal.deadline.passed:
                value = probability(encoding.formula(learner.learn(rows)), own)
            rates.append(encoding.rate(value))
            advance(1)
    return rates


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
