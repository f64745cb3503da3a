"""Claim: the share of people whose decision changes with their protected values lies in its bounds.

A person's decision does not depend on those values just if all combinations of them give one
class. For each class that is a conjunction, with a copy of the model for each combination, and the
SSAT layer bounds its rate. The share is what those rates leave over.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, product
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.encoders.models import thresholds_of
from evenhand.ir.axes import Axes, differ
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds, weighted_sum
from evenhand.ir.events import EVERYTHING, Event, PBConstraint, Tree
from evenhand.ir.groups import Group
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Flags, Floats, Integers, Value, plain
from evenhand.ir.scores import ReluNetwork, TreeSum, change_points, counting
from evenhand.readers.estimators.decisions import equal_to
from evenhand.readers.models.compiling import compile_model, read_model
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.solvers import probability
from evenhand.solvers.ensembles.unanimity import all_or_none
from evenhand.solvers.goal import DEFAULT_WIDTH, SolverGoal
from evenhand.support.clock import OutOfTime, reading_until
from evenhand.verifiers.common.shares import Share, ShareSettings, count_shares
from evenhand.verifiers.individuals.problem import Block, Pair, TwinProblem

MOST_COMBINATIONS = 1024
MOST_COPIES = 12
_EFFORT = 0.25
_MOST_GROUPS_PROVED = 64
_MOST_PREDICTIONS = 1_000_000
_CELLS_IN_A_BATCH = 2**21

_Part = TypeVar("_Part", Tree, TreeSum | ReluNetwork)


@dataclass(frozen=True, eq=False)
class Observed:
    judged: Flags
    """The rows that were tried: all, or a random sample."""
    depends: Flags
    is_complete: bool = True
    """Whether every combination of protected values was tried."""
    pair: Pair | None = None
    decisions: NDArray[Any] | None = None
    """Those of all the rows, if they were asked for at once."""


def observe(problem: TwinProblem, choices: Sequence[Floats]) -> Observed:
    """Give each row all the `choices`: the levels of each block that need trying."""
    rows, values = problem.rows, problem.protected_values(choices, MOST_COMBINATIONS)
    judged, depends, pair = np.zeros(len(rows), dtype=bool), np.zeros(len(rows), dtype=bool), None
    order = np.random.default_rng(0).permutation(len(rows))[: _MOST_PREDICTIONS // len(values)]
    batch = max(_CELLS_IN_A_BATCH // (len(values) * rows.shape[1]), 1)
    known = None
    for start in range(0, len(order), batch):
        if problem.deadline.passed:
            break
        own = np.sort(order[start : start + batch])
        row, value = np.nonzero(differ(rows[own, None][:, :, problem.is_protected], values).any(2))
        twins = rows[own[row]]
        twins[:, problem.is_protected] = values[value]
        decisions = problem.decide(np.vstack([rows[own], twins]))
        split = np.flatnonzero(decisions[len(own) :] != decisions[row])
        known = decisions[: len(own)] if len(own) == len(rows) else None
        judged[own], depends[own[row[split]]] = True, True
        if pair is None:
            pairs = (np.array([rows[own[row[at]]], twins[at]]) for at in split[:3])
            pair = next(filter(problem.confirms, pairs), None)
    return Observed(judged, depends, math.prod(map(len, choices)) == len(values), pair, known)


def prove(
    problem: TwinProblem, settings: ShareSettings, favorable: Value, observed: Observed
) -> list[Bounds] | None:
    """Each group's share. None for a model that cannot be compiled, or takes too many formulas."""
    model, black_box = problem.model, problem.black_box
    labels = sorted(map(plain, black_box.classes), key=lambda label: label != favorable)
    if not labels or len(settings.groups) > _MOST_GROUPS_PROVED or problem.deadline.passed:
        return None
    # The population has only the table's values. The protected ones are all tried, not drawn.
    columns = {name: axis.column for name, axis in problem.axes.items()}
    for name in columns.keys() - problem.protected:
        if not np.bincount(columns[name].codes, minlength=len(columns[name])).all():
            columns[name] = Column.of(columns[name].take(columns[name].codes))
    sizes: dict[Key, int] = {name: len(column) for name, column in columns.items()}
    decisions = problem.decide(problem.rows) if observed.decisions is None else observed.decisions
    favored = equal_to(pd.Series(decisions), labels[0])
    try:
        with reading_until(problem.deadline):
            models = [compile_model(model, black_box, columns, labels[0], favored)]
            # Of two classes, the second is where a network is not positive: one search finds both.
            is_one_search = len(labels) == 2 and _is_a_network(models[0])
            others = [] if is_one_search else labels[1:]
            models += [read_model(model, black_box, columns, label) for label in others]
    except (NotCompilable, OutOfTime, MemoryError):
        return None
    blocks = [_as_codes(block, problem.axes) for block in problem.blocks]
    wholes = [_for_all_values(each, sizes, blocks) for each in models]
    if None in wholes:
        return None
    goal = SolverGoal(DEFAULT_WIDTH / len(models), problem.deadline, effort=_EFFORT)
    goals = [(each, goal.share(len(models))) for each in wholes if each]
    rates = settings.prove(goals, columns, models[0], all_or_none if is_one_search else probability)
    return [weighted_sum(own).complement & ANY_PROBABILITY for own in rates]


def _is_a_network(model: Model) -> bool:
    return [type(each) for each in thresholds_of(model)] == [ReluNetwork]


def _as_codes(block: Block, axes: Axes) -> dict[Key, Integers]:
    """For each of its columns, each level's position among that column's values."""
    columns = zip(block.names, block.levels.T, strict=True)
    return {name: np.searchsorted(axes[name].seen, own) for name, own in columns}


def _for_all_values(
    model: Model, sizes: Mapping[Key, int], blocks: Sequence[Mapping[Key, Integers]]
) -> Model | None:
    """That the model favors an input whatever its protected values. None for too many copies."""
    if model.inverted:
        if model.margins or model.scores:
            return None
        model = Model(scores=(counting(model.trees).negated(),))
    starts = change_points(thresholds_of(replace(model, margins=())), sizes)
    choices = []
    for block in blocks:
        runs = np.array([np.cumsum(starts[key])[codes] for key, codes in block.items()])
        told_apart = np.unique(runs, axis=1, return_index=True)[1]
        choices.append([[(key, int(own[at])) for key, own in block.items()] for at in told_apart])
    if math.prod(map(len, choices)) > MOST_COPIES:
        return None
    fixings = [dict(chain(*each)) for each in product(*choices)]

    def at_worst(weights: Mapping[Key, Integers]) -> dict[Key, Integers]:
        fixed = dict(weights)
        for block in blocks:
            own = {key: weights[key][codes] for key, codes in block.items() if key in weights}
            worst = np.argmin(sum(own.values()))
            fixed |= {key: np.full_like(weights[key], each[worst]) for key, each in own.items()}
        return fixed

    return Model(
        tuple(_given(tree, fixed) for tree in model.trees for fixed in fixings),
        tuple(
            PBConstraint(at_worst(each.low), at_worst(each.high), each.bound)
            for each in model.margins
        ),
        scores=tuple(_given(score, fixed) for score in model.scores for fixed in fixings),
    )


def _given(part: _Part, fixed: Mapping[Key, int]) -> _Part:
    if isinstance(part, ReluNetwork):
        inputs = {
            key: table[np.full(len(table), fixed[key])] if key in fixed else table
            for key, table in part.inputs.items()
        }
        return replace(part, inputs=inputs)

    def settled(event: Event) -> Event:
        return Event(event.key, EVERYTHING if event.holds(np.array(fixed[event.key])) else ())

    return replace(part, events=[settled(e) if e.key in fixed else e for e in part.events])


def tally(
    settings: ShareSettings, observed: Observed, verified: Sequence[Bounds] | None
) -> list[Share]:
    """Everyone's share, and then each group's."""
    everyone = Group({}, np.arange(len(observed.judged)))
    groups = [everyone, *(group for group in settings.groups if group.values)]
    if verified:
        weights = [Fraction(len(group.rows), len(everyone.rows)) for group in settings.groups]
        verified = [weighted_sum(verified, weights), *verified]
    found = count_shares(groups, observed.judged, observed.depends, verified, settings.confidence)
    if observed.is_complete:
        return found
    return [replace(each, interval=replace(each.interval, upper=Fraction(1))) for each in found]
