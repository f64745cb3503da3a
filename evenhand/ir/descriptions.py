"""The public types in which a reader describes a class of the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evenhand.ir.schema import Value


@dataclass(frozen=True)
class TreeNode:
    """A node of a tree. `yes` and `no` are further nodes, or the numbers at leaves.

    `condition` tests one column, as in "income < 30000" or "work in ['employed', 'retired']". A gap
    lies in no range, and equals only None.
    """

    condition: str
    yes: "TreeNode | float"
    no: "TreeNode | float"


@dataclass(frozen=True)
class TreeScore:
    """Decides the second class where `intercept` and one leaf of each tree add up to more than 0.

    `inputs` are the columns that `predict` takes, in order.
    """

    inputs: Sequence[str]
    trees: Sequence[TreeNode]
    intercept: float = 0.0
    classes: tuple[Value, Value] = (False, True)


@dataclass(frozen=True)
class LinearScore:
    """Decides the second class where `intercept` and the weighted inputs add up to more than 0.

    `weights` has each column that `predict` takes, in order.
    """

    weights: Mapping[str, float]
    intercept: float = 0.0
    classes: tuple[Value, Value] = (False, True)
