"""Claim: two compiled models favor the same inputs, or here is an input that only one favors.

The inputs are all combinations of the values that occur in the table's columns. A score within
floating-point rounding of its threshold could go either way, and does not count as a difference.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.encoders.models import Encoding
from evenhand.encoders.thresholds import Threshold, changes, on_runs, thresholds_of, ways
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.clock import Deadline
from evenhand.ir.events import AtLeast, Event, Tree, total
from evenhand.ir.groups import Group
from evenhand.ir.models import Model
from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Column, Integers, Value
from evenhand.ir.scores import ReluNetwork, TreeSum
from evenhand.ir.totals import weighted_sum
from evenhand.ir.verdict import Verdict
from evenhand.readers.models.probes import probes
from evenhand.solvers import smt
from evenhand.solvers.satisfy import Search, statements
from evenhand.solvers.satisfy.networks import Reaches
from evenhand.solvers.satisfy.sums import Sum, Trees, scaled_sum, total_of_margins, total_of_trees

_SIMILAR = 0.9


@dataclass(frozen=True)
class Difference:
    """An input, and what each side makes of it."""

    input: Mapping[str, Value]
    decisions: tuple[Value, Value]


@dataclass(frozen=True)
class Share:
    """How much of a group the two sides decide differently."""

    group: Group
    differing: int
    interval: Bounds
    verified: Bounds | None


@dataclass(frozen=True)
class Agreement:
    verdict: Verdict
    witness: Difference | None = None
    reason: str | None = None
    shares: Sequence[Share] = ()


def find_difference(
    first: Model, second: Model, columns: Mapping[str, Column], deadline: Deadline
) -> Assignments | None:
    """One input that they decide differently, or None. Raises OutOfTime at the deadline."""
    sizes: dict[Key, int] = {name: len(column) for name, column in columns.items()}
    rows: Assignments = {name: column.codes for name, column in columns.items()}
    count = len(next(iter(rows.values())))
    # Inputs near real rows make better witnesses, and most differences show at a threshold.
    for candidates in (rows, probes(first, rows, sizes, count)):
        if len(differing := _differing(first, second, candidates)):
            return {name: codes[differing[:1]] for name, codes in candidates.items()}

    if first.scores or second.scores:
        return _search_boxes(first, second, sizes, deadline)
    space = smt.Space(sizes)
    (surely, possibly), (other_surely, other_possibly) = (_terms(space, m) for m in (first, second))
    statement = smt.any_of(
        smt.all_of([favors, smt.negation(could_favor)])
        for favors, could_favor in ((surely, other_possibly), (other_surely, possibly))
    )
    found = space.find(statement, deadline)
    return None if found is None else {name: np.array([code]) for name, code in found.items()}


def _search_boxes(
    first: Model, second: Model, sizes: Mapping[Key, int], deadline: Deadline
) -> Assignments | None:
    """Ensembles and networks are beyond z3, so boxes of values are split instead."""
    parts = thresholds_of(first), thresholds_of(second)
    firsts = {key: np.flatnonzero(own) for key, own in changes(chain(*parts), sizes).items()}
    runs = {key: len(own) for key, own in firsts.items()}
    own, other = ([on_runs(part, firsts) for part in each] for each in parts)
    for favors in (True, False):
        for way, other_way in product(
            ways(own, favors != first.inverted), ways(other, favors == second.inverted)
        ):
            if any(_are_opposite(*pair) for pair in product(way.values(), other_way.values())):
                continue
            search = Search(runs, _surely_both(way, other_way, runs))
            while (found := search.find(deadline)) is not None:
                values = {key: firsts[key][[run]] for key, run in found.items()}
                # The search allows a network a margin, so a point may fall just short.
                if len(_differing(first, second, values)):
                    return values
    return None


def _surely_both(
    way: Mapping[int, Threshold], other_way: Mapping[int, Threshold], sizes: Mapping[Key, int]
) -> list[Sum | Reaches]:
    """All the thresholds, and first the totals of those that are likely to cancel."""
    own, other = (
        {n: statements.strictest(part) for n, part in each.items()} for each in (way, other_way)
    )
    totals = []
    for pair in ((own[number], other[number]) for number in own.keys() & other.keys()):
        match pair:
            case TreeSum() as one, TreeSum() as another:
                totals.append(total_of_trees(Trees(one, sizes), Trees(another, sizes)))
            case AtLeast() as one, AtLeast() as another:
                totals.append(total_of_margins(one, another))
    return [
        *totals,
        *(statements.possibly(part, sizes) for part in [*own.values(), *other.values()]),
    ]


def _are_opposite(first: Threshold, second: Threshold) -> bool:
    """Whether they are one network and its negation, which no bound on either would show."""
    if not (isinstance(first, ReluNetwork) and isinstance(second, ReluNetwork)):
        return False
    pair = first, second.negated()
    own, other = ([*each.inputs.values(), *each.weights, *each.biases] for each in pair)
    is_alike = first.keys == second.keys and len(own) == len(other)
    return is_alike and all(map(np.array_equal, own, other))


def _differing(first: Model, second: Model, values: Assignments) -> Integers:
    count = len(next(iter(values.values())))
    (surely, possibly), (other_surely, other_possibly) = (
        model.favors(values, count) for model in (first, second)
    )
    return np.flatnonzero((surely & ~other_possibly) | (other_surely & ~possibly))


def _terms(space: smt.Space, model: Model) -> tuple[smt.Term, smt.Term]:
    """That the model surely favors an input, and that it possibly does."""
    trees = [space.tree(tree) for tree in model.trees]
    surely = smt.all_of([*trees, *(space.at_least(m.low, m.bound) for m in model.margins)])
    possibly = smt.all_of([*trees, *(space.at_least(m.high, m.bound) for m in model.margins)])
    return (smt.negation(possibly), smt.negation(surely)) if model.inverted else (surely, possibly)


def decoded(encoding: Encoding) -> Model:
    """What an encoding's clauses, constraints and scores say about the values of the columns."""
    matrix, cells = encoding.matrix, encoding.cells

    def on_values(event: Event) -> Event:
        return Event.where(event.key, event.holds(cells[event.key]))

    def by_value(tables: Mapping[Key, NDArray[Any]]) -> dict[Key, NDArray[Any]]:
        return {key: by_cell[cells[key]] for key, by_cell in tables.items()}

    literals = {literal for clause in matrix.clauses for literal in clause}
    events = {literal: on_values(matrix.event(literal)) for literal in literals}
    return Model(
        tuple(Tree.any_of([events[literal] for literal in clause]) for clause in matrix.clauses),
        tuple(AtLeast(by_value(c.low), by_value(c.high), c.bound) for c in matrix.constraints),
        encoding.inverted,
        tuple(
            replace(score, events=list(map(on_values, score.events)))
            if isinstance(score, TreeSum)
            else replace(score, inputs=by_value(score.inputs))
            for score in matrix.scores
        ),
    )


def conjunction(first: Model, second: Model) -> Model:
    """That the parts of both hold."""
    trees, margins = first.trees + second.trees, first.margins + second.margins
    return Model(trees, margins, scores=first.scores + second.scores)


def parts_of_difference(first: Model, second: Model, rows: Assignments) -> list[Model]:
    """Each model's conjunction, and then disjoint pieces of both together.

    `differing_share` takes their rates.
    """
    own, other = replace(first, inverted=False), replace(second, inverted=False)
    both = conjunction(first, second)
    is_pair = len(own.margins) == len(other.margins) == 1 and not (both.trees or both.scores)
    return [own, other, *((is_pair and _by_lower_score(*both.margins, rows=rows)) or [both])]


def _by_lower_score(*margins: AtLeast, rows: Assignments) -> list[Model]:
    """For two similar margins, both together: whichever has the lower score holds.

    Two borders that nearly coincide get wide bounds. The border of "scores lower" crosses both.
    """
    count = len(next(iter(rows.values())))
    scores = np.array([total(each.low, rows, count) for each in margins], dtype=float)
    spreads = np.abs(scores - np.median(scores, axis=1, keepdims=True)).mean(axis=1)
    if not spreads.all() or np.corrcoef(scores)[0, 1] < _SIMILAR:
        return []
    small, large = (margins[at] for at in np.argsort(spreads))
    scale = Fraction(spreads.min() / spreads.max())
    # Each score is measured from halfway between its bound and the whole number below.
    gap = scale * (large.bound - Fraction(1, 2)) - (small.bound - Fraction(1, 2))
    large_leads = AtLeast(
        {key: -own for key, own in scaled_sum(large.negated().high, scale, small.high).items()},
        scaled_sum(large.high, scale, small.negated().high),
        math.ceil(gap),
    )
    return [Model(margins=(small, large_leads)), Model(margins=(large, large_leads.negated()))]


def differing_share(first: Model, second: Model, rates: Sequence[Bounds]) -> Bounds:
    own, other, *pieces = rates
    both = weighted_sum(pieces)
    least = max(own.lower - other.upper, other.lower - own.upper, Fraction(0))
    share = Bounds(
        max(own.lower + other.lower - 2 * both.upper, least),
        own.upper + other.upper - 2 * both.lower,
    )
    share &= ANY_PROBABILITY
    return share.complement if first.inverted != second.inverted else share
