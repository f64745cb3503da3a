"""Claim: the estimates' intervals all hold together, with the stated confidence.

People are drawn independently from the population, and the model's own `predict` decides on them.
So each count is binomial. How many are drawn is fixed before any is seen. No verdict reads these.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.ir.bounds import Bounds
from evenhand.ir.declared import DeclaredPopulation
from evenhand.ir.distributions import Bins
from evenhand.ir.network import ancestry, draw
from evenhand.ir.population import LearnedPopulation
from evenhand.ir.schema import Column, Flags, Integers, Value, plain
from evenhand.readers.estimators.decisions import equal_to
from evenhand.readers.estimators.features import rows_of
from evenhand.readers.populations.domains import Domain
from evenhand.readers.subjects import Subject
from evenhand.solvers.goal import SolverGoal
from evenhand.stats.intervals import intervals
from evenhand.support.clock import OutOfTime, reading_until
from evenhand.verifiers.groups.counting import row_sets
from evenhand.verifiers.groups.predictive import with_predictive_values
from evenhand.verifiers.groups.results import GroupRates, Rate, Settings, View

# Work is counted in walks through one tree, so that the same call always draws the same people.
_WORK = 40_000_000
_LEAST_WORK = 2_000_000
_WORK_OF_A_COLUMN = 8
_WORK_OF_A_DECLARED_COLUMN = 30
_COST_OF_A_WALK = 120
_MOST_DRAWS = 200_000
_LEAST_DRAWS = 200
_MOST_RATES = 250
_SECONDS_FOR_ALL_DRAWS = 2

Counts = Mapping[int, tuple[int, int]]
"""The favored and all draws for some rates, by their position in the order of `row_sets`."""


def wide_rates(groups: Sequence[GroupRates], goal: SolverGoal) -> list[int]:
    """The rates to estimate: those whose proved bounds are wider than sought."""
    proved = enumerate(rate.figure[View.VERIFIED] for rate in _in_order(groups))
    wide = [at for at, own in proved if own and not own.is_exact and own.width > goal.max_width]
    return wide[:_MOST_RATES]


def _draws_for(subject: Subject, most_work: int = _WORK, *, declared_columns: int = 0) -> int:
    """How many people to draw in all."""
    work = _WORK_OF_A_COLUMN * len(subject.black_box.inputs)
    work += _WORK_OF_A_DECLARED_COLUMN * declared_columns
    scores = subject.compiled.scores if subject.compiled else ()
    work += int(sum(score.cost for score in scores) / _COST_OF_A_WALK)
    return max(min(most_work // work, _MOST_DRAWS), _LEAST_DRAWS)


def _favors(subject: Subject, people: pd.DataFrame) -> Flags:
    return equal_to(subject.black_box.decide(people), subject.outcomes.favorable)


def draw_counts(
    subject: Subject,
    people: LearnedPopulation,
    wanted: Sequence[int],
    random_state: int | None,
    goal: SolverGoal,
) -> Counts:
    """Draw as many people for each rate, from the distribution that its proof is about.

    Unless the goal's effort is unlimited, that takes less time than the table's own decisions did,
    or else very little.
    """
    if not wanted:
        return {}
    rows = row_sets(people.groups, subject.outcomes.truth)
    random = np.random.default_rng(random_state)
    inputs = {name: subject.columns[name] for name in subject.black_box.inputs}
    count = _draws_for(subject)
    if goal.effort < math.inf:
        like_the_rows = len(subject.outcomes.favored) // 2
        count = min(count, max(like_the_rows, _draws_for(subject, _LEAST_WORK)))
    if goal.deadline.remaining < _SECONDS_FOR_ALL_DRAWS:
        count //= 4
    count = max(count // len(wanted), _LEAST_DRAWS)
    codes: dict[int, dict[str, Integers]] = {}
    with suppress(OutOfTime), reading_until(goal.deadline):
        for at in wanted:
            goal.deadline.check()
            drawn = draw(ancestry(people.learner.learn(rows[at]), inputs), count, random)
            # The network leaves out the inputs that the model ignores. Any row's values will do.
            codes[at] = {
                name: drawn[name] if name in drawn else np.full(count, column.codes[0])
                for name, column in inputs.items()
            }
    if not codes:
        return {}
    together = {name: np.concatenate([own[name] for own in codes.values()]) for name in inputs}
    favored = _favors(subject, rows_of(inputs, together)).reshape(len(codes), count).sum(axis=1)
    return {at: (int(hits), count) for at, hits in zip(codes, favored, strict=True)}


def draw_declared(
    population: DeclaredPopulation,
    domain: Domain,
    protected: Sequence[str],
    truth: Mapping[str, Sequence[Flags]],
    groups: Sequence[tuple[Value, ...]],
    random_state: int | None,
) -> Counts:
    """Draw from everyone, with the arguments of `prove_declared` and the groups that it found.

    Given how many draws fall to a rate, the favored among them are still binomial.
    """
    count = _draws_for(domain.subject, declared_columns=len(population.parts[0][1]))
    people = population.sample(count, random_state)
    favored = _favors(domain.subject, people)

    def spelled(name: str) -> NDArray[Any]:
        if isinstance(bins := population.parts[0][1][name], Bins) and name not in people:
            positions = bins.positions(people[bins.of].to_numpy(dtype=float))
            return np.array([*bins.labels, None], dtype=object)[positions]
        column = Column.of(people[name])
        return np.array(list(map(plain, column.values.array)), dtype=object)[column.codes]

    position = {group: at for at, group in enumerate(groups)}
    members = np.array(
        [position.get(key, -1) for key in zip(*map(spelled, protected), strict=True)]
    )
    conditions = [members >= 0]
    for label, sides in truth.items():
        for values in (domain.columns[label].values[flags] for flags in sides):
            conditions.append(conditions[0] & people[label].isin(values).to_numpy())
    hits, draws = (
        np.concatenate(
            [np.bincount(members[own & kept], minlength=len(groups)) for own in conditions]
        )
        for kept in (favored, True)
    )
    return dict(enumerate(zip(hits.tolist(), draws.tolist(), strict=True)))


def with_estimates(
    groups: Sequence[GroupRates], counts: Counts, settings: Settings
) -> list[GroupRates]:
    if not counts:
        return list(groups)
    hits, draws = np.array(list(counts.values())).T
    ranges = intervals(hits, draws, float(1 - settings.risk), len(counts))
    rates = _in_order(groups)
    for (at, count), interval in zip(counts.items(), ranges, strict=True):
        if count[1]:
            views = {
                View.ESTIMATE: Bounds.exactly(Fraction(*count)),
                View.ESTIMATE_INTERVAL: interval,
            }
            rates[at] = replace(rates[at], figure={**rates[at].figure, **views}, draws=count[1])
    return [
        with_predictive_values(
            replace(each, rate=rates[at], odds=tuple(rates[at :: len(groups)][1:]))
        )
        for at, each in enumerate(groups)
    ]


def _in_order(groups: Sequence[GroupRates]) -> list[Rate]:
    kinds = zip(*((each.rate, *each.odds) for each in groups), strict=True)
    return [rate for kind in kinds for rate in kind]
