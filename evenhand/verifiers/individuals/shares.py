"""Claim: the share of people whose decision changes with their protected values lies in its bounds.

A person's decision does not depend on those values just if all combinations of them give one
class. For each class that is a conjunction, with a copy of the model for each combination, and the
SSAT layer bounds its rate. The share is what those rates leave over.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product
from typing import TypeVar

import numpy as np

from evenhand.encoders.thresholds import changes, thresholds_of
from evenhand.ir.axes import differ
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import EVERYTHING, AtLeast, Event, Tree
from evenhand.ir.groups import Group
from evenhand.ir.intervals import intervals
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.scores import ReluNetwork, TreeSum, counting
from evenhand.ir.totals import weighted_sum
from evenhand.verifiers.individuals.question import Pair, Question, combinations
from evenhand.verifiers.individuals.results import Share

MOST_COMBINATIONS = 1024
MOST_COPIES = 12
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


def observe(question: Question, choices: Sequence[Floats]) -> Observed:
    """Give each row all the `choices`: the values of each protected input that need trying."""
    rows, values = question.rows, combinations(choices, MOST_COMBINATIONS)
    judged, depends, pair = np.zeros(len(rows), dtype=bool), np.zeros(len(rows), dtype=bool), None
    order = np.random.default_rng(0).permutation(len(rows))[: _MOST_PREDICTIONS // len(values)]
    batch = max(_CELLS_IN_A_BATCH // (len(values) * rows.shape[1]), 1)
    for start in range(0, len(order), batch):
        if question.deadline.passed:
            break
        own = np.sort(order[start : start + batch])
        row, value = np.nonzero(differ(rows[own, None][:, :, question.is_protected], values).any(2))
        twins = rows[own[row]]
        twins[:, question.is_protected] = values[value]
        decisions = question.decide(np.vstack([rows[own], twins]))
        split = np.flatnonzero(decisions[len(own) :] != decisions[row])
        judged[own], depends[own[row[split]]] = True, True
        if pair is None:
            pairs = (np.array([rows[own[row[at]]], twins[at]]) for at in split[:3])
            pair = next(filter(question.confirms, pairs), None)
    return Observed(judged, depends, math.prod(map(len, choices)) == len(values), pair)


def for_all_values(
    model: Model, sizes: Mapping[Key, int], protected: Sequence[str]
) -> Model | None:
    """That the model favors an input whatever its protected values. None for too many copies."""
    if model.inverted:
        if model.margins or model.scores:
            return None
        model = Model(scores=(counting(model.trees).negated(),))
    starts = changes(thresholds_of(replace(model, margins=())), sizes)
    choices = [np.flatnonzero(starts[name]).tolist() for name in protected]
    if math.prod(map(len, choices)) > MOST_COPIES:
        return None
    fixings: list[dict[Key, int]] = [
        dict(zip(protected, each, strict=True)) for each in product(*choices)
    ]

    def at_worst(weights: Mapping[Key, Integers]) -> dict[Key, Integers]:
        return {k: np.full_like(w, w.min()) if k in protected else w for k, w in weights.items()}

    return Model(
        tuple(_given(tree, fixed) for tree in model.trees for fixed in fixings),
        tuple(
            AtLeast(at_worst(each.low), at_worst(each.high), each.bound) for each in model.margins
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


def share_left_by(rates: Sequence[Bounds]) -> Bounds:
    """From each class's rate of people who get it whatever their protected values."""
    return weighted_sum(rates).complement & ANY_PROBABILITY


def tally(
    groups: Sequence[Group],
    observed: Observed,
    verified: Sequence[Bounds] | None,
    confidence: float,
) -> list[Share]:
    """Everyone's share, and then each group's."""
    everyone = Group({}, np.arange(len(observed.judged)))
    listed = [everyone, *(group for group in groups if group.values)]
    proved: Sequence[Bounds | None] = [None] * len(listed)
    if verified:
        weights = [Fraction(len(group.rows), len(everyone.rows)) for group in groups]
        proved = [weighted_sum(verified, weights), *verified][: len(listed)]
    judged = [int(observed.judged[group.rows].sum()) for group in listed]
    depending = [int(observed.depends[group.rows].sum()) for group in listed]
    ranges = intervals(depending, judged, confidence, len(listed))
    if not observed.is_complete:
        ranges = [replace(each, upper=Fraction(1)) for each in ranges]
    return list(map(Share, listed, judged, depending, ranges, proved))
