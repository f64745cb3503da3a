"""What one score makes of many boxes."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.schema import Flags, Floats, Integers


class View(NamedTuple):
    holds: Flags
    """Throughout the box, surely."""
    fails: Flags
    merit: Floats
    """Of the best split. It is positive unless no split can help."""
    column: Integers
    cut: Integers
    """The number of the set that divides that column's side."""


class Viewer(Protocol):
    cost: float
    """Of one box, in units of about a nanosecond."""
    cost_of_a_set: float
    """Of a side that has not come up before."""

    def view(self, boxes: Integers) -> View:
        """A box is a row, with the number of a set for each column."""


def merit_of(narrowing: NDArray[Any], yes: NDArray[Any], no: NDArray[Any]) -> NDArray[Any]:
    """A lopsided split leaves most of the mass in one box, so it comes cheap."""
    spread = np.sqrt(np.sqrt(yes * no))
    return np.where(spread > 0, (np.maximum(narrowing, 0) + 1e-6) / (spread + 0.02), 0)
