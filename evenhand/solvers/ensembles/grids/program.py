"""Variable elimination that keeps the axes' parents, as a straight-line program over factors.

The same steps in reverse order give the gradient (the slopes) by each column's factor.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.ir.network import CPT, BayesNet, Key
from evenhand.ir.schema import Flags, Floats, Integers

_MOST_STATES = 2**22


class FactorProgram(NamedTuple):
    """All factors lie in one array: the network's tables, the columns' factors, then the rest."""

    tables: Floats
    first_slots: Integers
    """Where each column's factor is, and last where the other factors start."""
    parents: Integers
    """Each column's only parent, or -1."""
    first_states: Integers
    """Of each hidden variable."""
    scopes: Integers
    """A row for each step: its hidden variables, padded with -1."""
    places: Integers
    """A row for each step: the factor to add to, the two to multiply, and where the first ends."""
    depends: Flags
    """By step and column: whether the column's factor goes into it."""
    strides: Integers
    """By step, variable and factor."""
    joint: int
    """Where the steps that `depends` covers leave the joint table of the axes' contexts."""
    width: int
    """Of that table."""
    slopes: int
    """Each factor's slope lies this far behind it."""
    rounding: float


class _Factor(NamedTuple):
    place: int
    scope: tuple[Key, ...]


def write_program(hidden: BayesNet, columns: Sequence[CPT]) -> FactorProgram | None:
    """The first two columns are the axes. None if the network is too wide."""

    def states(scope: Sequence[Key]) -> int:
        return math.prod(hidden[key].size for key in scope)

    def new(scope: Sequence[Key]) -> _Factor:
        ends.append(ends[-1] + states(scope))
        return _Factor(ends[-2], tuple(scope))

    def joined(some: Sequence[_Factor]) -> list[Key]:
        return list(dict.fromkeys(key for factor in some for key in factor.scope))

    def multiplied(some: Sequence[_Factor], scope: Sequence[Key]) -> _Factor:
        """The smallest first, and only the last product sums anything out."""
        ordered = sorted(some, key=lambda factor: states(factor.scope))
        product, *middle, last = [one] * (2 - len(ordered)) + ordered
        for other in middle:
            steps.append((new(joined([product, other])), product, other))
            product = steps[-1][0]
        steps.append((new(scope), product, last))
        return steps[-1][0]

    def mentioning(key: Key) -> list[_Factor]:
        return [factor for factor in factors if key in factor.scope]

    ends = [0]
    steps: list[tuple[_Factor, _Factor, _Factor]] = []
    one = new(())
    tables = [new((*cpt.parents, key)) for key, cpt in hidden.items()]
    given = [new(cpt.parents) for cpt in columns]
    first_slots = [*(factor.place for factor in given), ends[-1]]
    factors = tables + given[2:]
    kept = [*columns[0].parents, *columns[1].parents]
    waiting = {key: states(joined(mentioning(key))) for key in hidden if key not in kept}
    while waiting:
        del waiting[key := min(waiting, key=waiting.__getitem__)]
        inputs = mentioning(key)
        scope = [each for each in joined(inputs) if each != key]
        factors = [*(each for each in factors if each not in inputs), multiplied(inputs, scope)]
        waiting |= {each: states(joined(mentioning(each))) for each in scope if each in waiting}
    joint = multiplied(factors, kept)
    if ends[-1] > _MOST_STATES or max(states(joined(step)) for step in steps) > _MOST_STATES:
        return None

    def slope(factor: _Factor) -> _Factor:
        return factor._replace(place=factor.place + ends[-1] - first_slots[0])

    operations = sum(4 + states(joined(step)) // states(step[0].scope) for step in steps)
    backward = [
        (slope(own), slope(product), other)
        for product, *pair in reversed(steps)
        for own, other in (pair, pair[::-1])
        if own.place >= first_slots[0]
    ]
    values = np.zeros(2 * ends[-1] - first_slots[0])
    values[one.place] = 1
    for table, cpt in zip(tables, hidden.values(), strict=True):
        values[table.place + cpt.contexts * cpt.size + cpt.outcomes] = cpt.chances

    sources = dict(zip(given, np.eye(len(given), dtype=bool), strict=True))
    for product, *pair in steps:
        sources[product] = np.any([sources.get(own, sources[given[0]] < 0) for own in pair], axis=0)
    number = {key: at for at, key in enumerate(hidden)}
    every = steps + backward
    scopes = np.full((len(every), max(len(joined(step)) for step in steps) + 1), -1)
    strides = np.zeros((*scopes.shape, 3), dtype=np.int64)
    for at, step in enumerate(every):
        for axis, key in enumerate(joined(step)):
            scopes[at, axis] = number[key]
            strides[at, axis] = [
                states(own[own.index(key) + 1 :]) if key in own else 0 for _, own in step
            ]
    return FactorProgram(
        values,
        np.array(first_slots),
        np.array([number[each.parents[0]] if len(each.parents) == 1 else -1 for each in columns]),
        np.cumsum([0, *(cpt.size for cpt in hidden.values())]),
        scopes,
        np.array([[*(each.place for each in s), s[0].place + states(s[0].scope)] for s in every]),
        np.array([sources[product] for product, *_ in steps]),
        strides,
        joint.place,
        columns[1].context_count,
        ends[-1] - first_slots[0],
        (operations + sum(len(cpt.counts) for cpt in columns) + 16) * 2.0**-52,
    )
