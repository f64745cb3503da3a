"""Compiled models: when the favorable class is predicted, in terms of the user's own columns.

An outcome is a position among a column's distinct values (`Column.values`). So a one-hot block,
or every threshold on one column, is a statement about a single many-valued variable.
"""

from dataclasses import dataclass

from evenhand.ir.events import AtLeast, Tree, all_hold
from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Flags


@dataclass(frozen=True, eq=False)
class Model:
    """Favors a row if every tree accepts it and every margin holds, or, if inverted, unless so."""

    trees: tuple[Tree, ...] = ()
    """A decision tree, or one small tree for each clause of a set of rules."""
    margins: tuple[AtLeast, ...] = ()
    """A linear model's lead over each rival class. The weights bracket its own rounding."""
    inverted: bool = False

    @property
    def columns(self) -> list[Key]:
        tested = [key for tree in self.trees for key in tree.keys]
        return list(dict.fromkeys([*tested, *(key for each in self.margins for key in each.low)]))

    def favors(self, values: Assignments, count: int) -> tuple[Flags, Flags]:
        """The rows that it surely favors, and those that it possibly does."""
        surely, possibly = all_hold(self.margins, values, count)
        for tree in self.trees:
            accepted = tree.holds(values, count)
            surely, possibly = surely & accepted, possibly & accepted
        return (~possibly, ~surely) if self.inverted else (surely, possibly)
