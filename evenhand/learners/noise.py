"""BagFlip's noise. Each value is hit on its own, with probability 1 - keep.

A hit moves a value with declared bins or categories to one of the others, each as likely. Elsewhere
a hit swaps 0 and 1, turns any other number into 0, and blanks text. No rule looks at another row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.schema import Integers


@dataclass(frozen=True, eq=False)
class Noise:
    keep: float
    sizes: Integers
    """The number of values that each column can take; 0 where none were declared."""

    def scatter(self, codes: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
        """A copy of the rows, each with noise of its own."""
        noisy = np.array(codes, order="C")
        cells = noisy.reshape(-1)
        hit = np.flatnonzero(random.random(cells.size) >= self.keep)
        cells[hit] = self.moved(cells[hit], hit, random)
        return noisy

    def pick_columns(self, random: np.random.Generator) -> Integers:
        """The columns to hit when all rows share one draw."""
        return np.flatnonzero(random.random(len(self.sizes)) >= self.keep)

    def moved(self, codes: NDArray[Any], at: Integers, random: np.random.Generator) -> NDArray[Any]:
        """What hits make of `codes`, whose last axis lies at these flat positions of a table."""
        if self.sizes.max() <= 2:
            return np.asarray(codes == 0)
        sizes = self.sizes[at % len(self.sizes)]
        moved = (codes == 0).astype(codes.dtype)
        wide = np.flatnonzero(sizes > 2)
        other = random.integers(sizes[wide] - 1)
        moved[..., wide] = other + (other >= codes[..., wide])
        return np.asarray(moved)
