"""What changes when a repaired model replaces the plain one: for each group, and for each input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.ir.groups import Group
from evenhand.ir.schema import Flags, Floats, Integers, Value
from evenhand.readers.outcomes import Outcomes
from evenhand.support.clock import Deadline

_ROWS_SHUFFLED = 1000
_COLUMNS_AT_ONCE = 20


@dataclass(frozen=True)
class GroupCost:
    group: Mapping[str, Value]
    rows: int
    rate_before: float
    rate_after: float
    accuracy_before: float | None
    accuracy_after: float | None
    gained: int
    """The people whom only the repaired model favors."""
    lost: int


@dataclass(frozen=True)
class Influence:
    """The share of decisions that change when a column is shuffled."""

    column: str
    before: float
    after: float


def accuracy_of(outcomes: Outcomes, rows: Integers | slice = slice(None)) -> float | None:
    """Among those of the rows that have a label."""
    good, bad, favored = (own[rows] for own in (*outcomes.truth, outcomes.favored))
    return float((favored == good)[good | bad].mean()) if (good | bad).any() else None


def group_costs(groups: Sequence[Group], before: Outcomes, after: Outcomes) -> list[GroupCost]:
    def cost(group: Group) -> GroupCost:
        old, new = before.favored[group.rows], after.favored[group.rows]
        return GroupCost(
            dict(group.values),
            len(old),
            float(old.mean()),
            float(new.mean()),
            accuracy_of(before, group.rows),
            accuracy_of(after, group.rows),
            int((new & ~old).sum()),
            int((old & ~new).sum()),
        )

    return [cost(group) for group in groups if len(group.rows)]


def influences(
    models: Sequence[Callable[[pd.DataFrame], Flags]],
    inputs: pd.DataFrame,
    seed: int,
    deadline: Deadline,
) -> list[Influence]:
    """Of the plain and the repaired model, the most changed first. Empty if time runs out."""
    random = np.random.default_rng(seed)
    rows = inputs.iloc[random.permutation(len(inputs))[:_ROWS_SHUFFLED]].reset_index(drop=True)
    donors, names = rows.iloc[random.permutation(len(rows))], list(rows)

    def shuffled(name: str) -> pd.DataFrame:
        changed = rows.copy()
        changed[name] = donors[name].array
        return changed

    found: list[Floats] = []
    for start in range(0, len(names), _COLUMNS_AT_ONCE):
        if deadline.passed:
            return []
        table = pd.concat([rows, *map(shuffled, names[start : start + _COLUMNS_AT_ONCE])])
        favored = np.array([each(table) for each in models]).reshape(len(models), -1, len(rows))
        found.extend((favored[:, 1:] != favored[:, :1]).mean(axis=2).T)
    every = (Influence(name, *own.tolist()) for name, own in zip(names, found, strict=True))
    return sorted(every, key=lambda each: -abs(each.after - each.before))
