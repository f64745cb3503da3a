"""How tomorrow's people may differ from today's.

Terms apply in the order written. Their conditions and cells see a person's original values.
"""

import math
from dataclasses import dataclass, replace
from typing import final

from evenhand.ir.conditions import ALWAYS, Condition, atoms

# Scaling an end by a decimal must not lose the whole number that it means.
_DIGITS = 9


@dataclass(frozen=True, kw_only=True)
class _Conditional:
    where: Condition = ALWAYS
    where_text: str = ""
    """As the user wrote it."""


@dataclass(frozen=True)
class Offset(_Conditional):
    """`drift` or `move`: a numeric column changes by an amount from `low` to `high`."""

    column: str
    low: float
    high: float
    is_shared: bool
    """Whether one amount serves everyone, as in `drift`."""
    is_percentage: bool
    is_whole: bool
    """Whether only whole amounts are allowed."""

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest allowed amount."""
        if not self.is_whole:
            return self.low, self.high
        return float(math.ceil(round(self.low, _DIGITS))), math.floor(
            round(self.high, _DIGITS)
        ) + 0.0


@dataclass(frozen=True)
class FreeMove(_Conditional):
    """`move(column)`: each person may take any value that occurs."""

    column: str


@dataclass(frozen=True)
class Reweighting(_Conditional):
    """Weights lie from 1 / `factor` to `factor`. People who agree on `columns` share theirs."""

    factor: float
    columns: tuple[str, ...]
    """If there are none, each person has a weight of their own."""


@final
@dataclass(frozen=True)
class Shift:
    changes: tuple[Offset, ...]
    replacements: tuple[FreeMove, ...]
    reweightings: tuple[Reweighting, ...]
    text: str
    """As the user wrote it."""

    @property
    def terms(self) -> list[Offset | FreeMove | Reweighting]:
        return [*self.changes, *self.replacements, *self.reweightings]

    @property
    def drifts(self) -> list[Offset]:
        return [each for each in self.changes if each.is_shared]

    @property
    def has_moves(self) -> bool:
        """Whether people can change their values one by one."""
        return bool(self.replacements) or len(self.drifts) < len(self.changes)

    @property
    def moved_columns(self) -> list[str]:
        changed = [each.column for each in self.changes]
        return list(dict.fromkeys(changed + [each.column for each in self.replacements]))

    @property
    def tested_columns(self) -> list[str]:
        """The columns that conditions test, or that the cells of weights are made of."""
        tested = [atom.column for term in self.terms for atom in atoms(term.where)]
        return list(dict.fromkeys(tested + [n for each in self.reweightings for n in each.columns]))

    @property
    def allows_no_change(self) -> bool:
        return all(each.ends[0] <= 0 <= each.ends[1] for each in self.changes)

    def without_moves(self) -> "Shift":
        """The same terms, of which only the drifts change a value."""
        changes = (e if e.is_shared else replace(e, low=0.0, high=0.0) for e in self.changes)
        return replace(self, changes=tuple(changes), replacements=())

    def scaled(self, size: float) -> "Shift":
        """Ranges extended to hold zero and multiplied by `size`, and factors to that power."""
        changes = (
            replace(each, low=min(each.low, 0) * size, high=max(each.high, 0) * size)
            for each in self.changes
        )
        weights = (replace(each, factor=each.factor**size) for each in self.reweightings)
        return replace(self, changes=tuple(changes), reweightings=tuple(weights))
