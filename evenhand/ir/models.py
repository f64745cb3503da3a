"""Compiled models: when the favorable class is predicted, in terms of the user's own columns.

An outcome is a position among a column's distinct values (`Column.values`). So a one-hot block,
or every threshold on one column, is a statement about a single many-valued variable.
"""

from dataclasses import dataclass

from evenhand.ir.events import PBConstraint, Tree
from evenhand.ir.network import Assignments, Key
from evenhand.ir.schema import Flags
from evenhand.ir.scores import Score, all_hold


@dataclass(frozen=True, eq=False)
class Model:
    """Favors a row if all of its parts hold, or, if inverted, unless they do."""

    trees: tuple[Tree, ...] = ()
    """A decision tree, or one small tree for each clause of a set of rules."""
    margins: tuple[PBConstraint, ...] = ()
    """A linear model's lead over each rival class. The weights bracket its own rounding."""
    inverted: bool = False
    scores: tuple[Score, ...] = ()
    """The lead of an ensemble or a network over each rival class."""
    is_coarse: bool = False
    """Whether its parts leave more open than rounding does. Their bounds hold all the same, but
    two inputs that they treat alike may get different decisions."""

    @property
    def columns(self) -> list[Key]:
        parts = self.trees + self.margins + self.scores
        return list(dict.fromkeys(key for part in parts for key in part.keys))

    def favors(self, values: Assignments, count: int) -> tuple[Flags, Flags]:
        """The rows that it surely favors, and those that it possibly does."""
        surely, possibly = all_hold(self.margins + self.scores, values, count)
        for tree in self.trees:
            accepted = tree.holds(values, count)
            surely, possibly = surely & accepted, possibly & accepted
        return (~possibly, ~surely) if self.inverted else (surely, possibly)
