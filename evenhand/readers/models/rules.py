"""A model that is one condition, such as CNF or DNF rules, as clauses on the user's columns."""

import math
from collections.abc import Mapping
from itertools import product

from evenhand.ir.conditions import AllOf, AnyOf, Condition, Not
from evenhand.ir.events import Event, Tree
from evenhand.ir.models import Model
from evenhand.ir.schema import Column, Flags
from evenhand.readers.preprocessing.pipelines import NotCompilable

_MOST_CLAUSES = 10_000

_Clause = dict[str, Flags]
"""For some columns, the values that satisfy it."""


def read(
    condition: Condition,
    inputs: Mapping[str, str],
    columns: Mapping[str, Column],
    favors_true: bool,
) -> Model:
    """Clauses for the condition or for its negation, whichever takes fewer.

    `inputs` gives the table's column for each of the condition's.
    """
    own = {name: columns[column] for name, column in inputs.items()}
    counts = {holds: _clause_count(condition, holds) for holds in (favors_true, not favors_true)}
    holds = min(counts, key=counts.__getitem__)
    if counts[holds] > _MOST_CLAUSES:
        raise NotCompilable(f"its condition takes over {_MOST_CLAUSES:,} clauses either way")
    trees = (
        Tree.any_of([Event.where(inputs[name], flags) for name, flags in clause.items()])
        for clause in _clauses(condition, holds, own)
    )
    return Model(trees=tuple(trees), inverted=holds != favors_true)


def _clause_count(condition: Condition, holds: bool) -> int:
    match condition:
        case Not(part):
            return _clause_count(part, not holds)
        case AllOf(parts) | AnyOf(parts):
            counts = [_clause_count(part, holds) for part in parts]
            is_conjunction = isinstance(condition, AllOf) == holds
            return sum(counts) if is_conjunction else math.prod(counts)
        case _:
            return 1


def _clauses(condition: Condition, holds: bool, columns: Mapping[str, Column]) -> list[_Clause]:
    match condition:
        case Not(part):
            return _clauses(part, not holds, columns)
        case AllOf(parts) | AnyOf(parts):
            each = [_clauses(part, holds, columns) for part in parts]
            if isinstance(condition, AllOf) == holds:
                return [clause for clauses in each for clause in clauses]
            return [_either(clauses) for clauses in product(*each)]
        case _:
            values = columns[condition.column].values.to_frame(condition.column)
            return [{condition.column: condition.holds(values) == holds}]


def _either(clauses: tuple[_Clause, ...]) -> _Clause:
    joined: _Clause = {}
    for clause in clauses:
        joined |= {name: flags | joined.get(name, False) for name, flags in clause.items()}
    return joined
