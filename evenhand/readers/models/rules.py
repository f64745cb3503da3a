"""A model that is one condition, such as CNF or DNF rules, as clauses on the user's columns."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.conditions import (
    AllOf,
    AnyOf,
    Between,
    Computed,
    Condition,
    Not,
    atoms,
    computed_tests,
)
from evenhand.ir.events import Event, Tree
from evenhand.ir.expressions import Operand, substituted
from evenhand.ir.models import Model
from evenhand.ir.schema import Column, Flags
from evenhand.readers.models.joint import Joint, on_columns
from evenhand.readers.preprocessing.pipelines import NotCompilable

_MOST_CLAUSES = 10_000

_Clause = dict[Any, Flags]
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
    own: dict[Any, Column] = {name: columns[column] for name, column in inputs.items()}
    keys: dict[Any, Any] = dict(inputs)
    joints = {}
    for test in computed_tests(condition):
        joint = _joint(test, inputs, columns)
        joints[test], keys[test] = joint, test
        own[test] = Column(pd.Series(joint.points), np.zeros(0, dtype=np.int64))
    counts = {holds: _clause_count(condition, holds) for holds in (favors_true, not favors_true)}
    holds = min(counts, key=counts.__getitem__)
    if counts[holds] > _MOST_CLAUSES:
        raise NotCompilable(f"its condition takes over {_MOST_CLAUSES:,} clauses either way")
    trees = (
        Tree.any_of([Event.where(keys[name], flags) for name, flags in clause.items()])
        for clause in _clauses(condition, holds, own)
    )
    model = Model(trees=tuple(trees), inverted=holds != favors_true)
    return on_columns(model, joints, columns) if joints else model


def _joint(test: Computed, inputs: Mapping[str, str], columns: Mapping[str, Column]) -> Joint:
    """Its points are the test's numbers, and the floats beside them."""
    expression = substituted(test.expression, lambda name: Operand((inputs[name], 0)))
    tables = {
        (inputs[atom.column], 0): columns[inputs[atom.column]].values.to_numpy(
            float, na_value=np.nan
        )
        for atom in atoms(test)
    }
    own = test.test
    ends = np.array([own.low, own.high] if isinstance(own, Between) else own.values, dtype=float)
    beside = np.nextafter(ends, [[-np.inf], [np.inf]])
    return Joint.of(expression, tables).on(np.r_[ends, beside.ravel()])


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


def _clauses(condition: Condition, holds: bool, columns: Mapping[Any, Column]) -> list[_Clause]:
    match condition:
        case Not(part):
            return _clauses(part, not holds, columns)
        case AllOf(parts) | AnyOf(parts):
            each = [_clauses(part, holds, columns) for part in parts]
            if isinstance(condition, AllOf) == holds:
                return [clause for clauses in each for clause in clauses]
            return [_either(clauses) for clauses in product(*each)]
        case Computed(_, test):
            values = columns[condition].values.to_frame(test.column)
            return [{condition: test.holds(values) == holds}]
        case _:
            values = columns[condition.column].values.to_frame(condition.column)
            return [{condition.column: condition.holds(values) == holds}]


def _either(clauses: tuple[_Clause, ...]) -> _Clause:
    joined: _Clause = {}
    for clause in clauses:
        joined |= {name: flags | joined.get(name, False) for name, flags in clause.items()}
    return joined
