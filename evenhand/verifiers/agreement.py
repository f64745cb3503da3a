"""Claim: two compiled models favor the same inputs, or here is an input that only one favors.

The inputs are all combinations of the values that occur in the table's columns. A score within
floating-point rounding of its threshold could go either way, and does not count as a difference.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from evenhand.encoders.models import Encoding
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.clock import Deadline
from evenhand.ir.events import AtLeast, Event, Tree
from evenhand.ir.groups import Group
from evenhand.ir.models import Model
from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Column, Integers, Value
from evenhand.ir.verdict import Verdict
from evenhand.readers.probes import probes
from evenhand.solvers import smt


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
    """One input that they decide differently, or None. Raises `smt.Undecided` at the deadline."""
    sizes: dict[Key, int] = {name: len(column) for name, column in columns.items()}
    rows: Assignments = {name: column.codes for name, column in columns.items()}
    count = len(next(iter(rows.values())))
    # Inputs near real rows make better witnesses, and most differences show at a threshold.
    for candidates in (rows, probes(first, rows, sizes, count)):
        if len(differing := _differing(first, second, candidates)):
            return {name: codes[differing[:1]] for name, codes in candidates.items()}

    space = smt.Space(sizes)
    (surely, possibly), (other_surely, other_possibly) = (_terms(space, m) for m in (first, second))
    statement = smt.any_of(
        smt.all_of([favors, smt.negation(could_favor)])
        for favors, could_favor in ((surely, other_possibly), (other_surely, possibly))
    )
    found = space.find(statement, deadline)
    return None if found is None else {name: np.array([code]) for name, code in found.items()}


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
    """What an encoding's clauses and constraints say about the values of the columns."""
    matrix, cells = encoding.matrix, encoding.cells
    events = {
        literal: Event.where(event.key, event.holds(cells[event.key]))
        for literal in {literal for clause in matrix.clauses for literal in clause}
        for event in [matrix.event(literal)]
    }

    def by_value(weights: Mapping[Key, Integers]) -> dict[Key, Integers]:
        return {key: by_cell[cells[key]] for key, by_cell in weights.items()}

    return Model(
        tuple(Tree.any_of([events[literal] for literal in clause]) for clause in matrix.clauses),
        tuple(AtLeast(by_value(c.low), by_value(c.high), c.bound) for c in matrix.constraints),
        encoding.inverted,
    )


def parts_of_difference(first: Model, second: Model) -> tuple[Model, Model, Model]:
    """Each model's conjunction, and both together. `differing_share` takes their rates."""
    both = Model(first.trees + second.trees, first.margins + second.margins)
    return replace(first, inverted=False), replace(second, inverted=False), both


def differing_share(first: Model, second: Model, rates: Sequence[Bounds]) -> Bounds:
    own, other, both = rates
    least = max(own.lower - other.upper, other.lower - own.upper, Fraction(0))
    share = Bounds(
        max(own.lower + other.lower - 2 * both.upper, least),
        own.upper + other.upper - 2 * both.lower,
    )
    share &= ANY_PROBABILITY
    return share.complement if first.inverted != second.inverted else share
