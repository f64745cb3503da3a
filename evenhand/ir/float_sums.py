"""Sums of trees that remember the floating-point sum which their whole numbers bracket."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evenhand.ir.schema import Floats
from evenhand.ir.scores import TreeSum


@dataclass(frozen=True, eq=False)
class FloatSum(TreeSum):
    """If it holds by the model's own arithmetic, it still does when no tree's addends fall.

    Rounding never reverses an order, so this is true even where the brackets leave the sum open.
    """

    unit: float
    """The amount of the model's score that 1 stands for."""
    addends: Sequence[Floats] = ()
    """For each sum that the model compares, what each leaf adds in its favor. Empty if unknown."""

    def may_fall(self, leaf: int, other: int) -> bool:
        """Whether going from one leaf of a tree to another may make it fail."""
        if not self.addends:
            return leaf != other
        return any(each[other] < each[leaf] for each in self.addends)

    def negated(self) -> "FloatSum":
        total = super().negated()
        assert isinstance(total, FloatSum)
        return replace(total, addends=[-each for each in self.addends])
