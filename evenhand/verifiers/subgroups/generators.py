"""New inputs near the data: rows with one number nudged, and texts with their terms replaced."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.ir.conditions import Condition
from evenhand.ir.schema import Integers, is_numeric
from evenhand.verifiers.subgroups.terms import TextSpace

_DECIMAL_STEP = 0.01


class Perturbation:
    """Moves one unprotected numeric input up or down: by 1 if whole, otherwise by 0.01.

    The number stays within its column's range, and a row stays in its subgroups.
    """

    def __init__(self, table: pd.DataFrame, movable: Sequence[str]) -> None:
        self.table = table
        self.steps: dict[str, tuple[float, float, float]] = {}
        for name in (name for name in movable if is_numeric(table[name])):
            numbers = table[name].to_numpy(dtype=float, na_value=np.nan)
            if len(finite := numbers[np.isfinite(numbers)]):
                step = _DECIMAL_STEP if (finite % 1).any() else 1
                self.steps[name] = step, finite.min(), finite.max()

    def copies(self, seeds: Integers, random: np.random.Generator) -> pd.DataFrame:
        rows = self.table.iloc[seeds].reset_index(drop=True)
        chosen = random.integers(max(len(self.steps), 1), size=len(seeds))
        upward = random.random(len(seeds)) < 0.5
        for position, (name, (step, low, high)) in enumerate(self.steps.items()):
            numbers = rows[name].to_numpy(dtype=float, na_value=np.nan)
            up = (chosen == position) & upward & (numbers + step <= high)
            down = (chosen == position) & ~upward & (numbers - step >= low)
            rows[name] = rows[name].mask(up, rows[name] + step).mask(down, rows[name] - step)
        return rows

    def members(
        self, condition: Condition, count: int, random: np.random.Generator
    ) -> pd.DataFrame:
        """New rows in a subgroup; none if the table has no row to start from."""
        seeds = np.flatnonzero(condition.holds(self.table))
        return self.copies(random.choice(seeds, count if len(seeds) else 0), random)


@dataclass(frozen=True, eq=False)
class Replacement:
    """Puts a rule set's terms in place of the other terms of their categories."""

    table: pd.DataFrame
    space: TextSpace

    def members(
        self, condition: Condition, count: int, random: np.random.Generator
    ) -> pd.DataFrame:
        """New texts in a subgroup; none if the table has no text to start from."""
        rule_set = self.space.rule_set_of(condition)
        seeds = self.space.texts_with([category for category, _ in rule_set])
        rows = self.table.iloc[random.choice(seeds, count if len(seeds) else 0)]
        rows = rows.reset_index(drop=True)
        rows[self.space.column] = [self.space.rewrite(t, rule_set) for t in rows[self.space.column]]
        return rows
