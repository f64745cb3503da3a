"""Compiled models: when the favorable class is predicted, in terms of the user's own columns.

An outcome is a position among a column's distinct values (`Column.values`). So a one-hot block,
or every threshold on one column, is a statement about a single many-valued variable.
"""

from dataclasses import dataclass

from evenhand.ir.events import AtLeast, Tree, all_hold
from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Flags


@dataclass(frozen=True, eq=False)
class TreeModel:
    tree: Tree

    @property
    def columns(self) -> list[Key]:
        return self.tree.keys

    def favors(self, values: Assignments, count: int) -> tuple[Flags, Flags]:
        """The rows that it surely favors, and those that it possibly does."""
        accepted = self.tree.holds(values, count)
        return accepted, accepted


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The favorable class wins where its score beats that of every rival class."""

    margins: tuple[AtLeast, ...]
    """One for each rival. Their weights bracket the rounding of the model's own arithmetic."""

    @property
    def columns(self) -> list[Key]:
        return list(dict.fromkeys(key for margin in self.margins for key in margin.low))

    def favors(self, values: Assignments, count: int) -> tuple[Flags, Flags]:
        return all_hold(self.margins, values, count)


Model = TreeModel | LinearModel
