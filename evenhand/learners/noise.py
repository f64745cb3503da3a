"""BagFlip's noise. Each value is hit on its own, with probability 1 - keep.

A hit moves a value with declared bins or categories to one of the others, each as likely. Elsewhere
a hit swaps 0 and 1, turns any other number into 0, and blanks text. No rule looks at another row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.schema import Flags, Integers

_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Noise:
    keep: float
    sizes: Integers
    """The number of values that each column can take; 0 where none were declared."""

    @cached_property
    def _only_swaps(self) -> bool:
        return bool(self.sizes.max() <= 2)

    def scatter(self, codes: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
        """A copy of the rows, each with noise of its own."""
        is_hit = random.random(codes.shape) >= self.keep
        if self._only_swaps and codes.dtype.kind != "f":
            return np.asarray(codes * ~is_hit + (is_hit & (codes == 0)))
        noisy, hit = codes.flatten(), is_hit.ravel().nonzero()[0]
        noisy[hit] = self.moved(noisy[hit], hit % len(self.sizes), random)
        return noisy.reshape(codes.shape)

    def pick_columns(self, random: np.random.Generator) -> Integers:
        """The columns to hit when all rows share one draw."""
        return np.flatnonzero(random.random(len(self.sizes)) >= self.keep)

    def moved(
        self,
        codes: NDArray[Any],
        columns: Integers,
        random: np.random.Generator,
        wanted: Flags | slice = _ALL,
    ) -> NDArray[Any]:
        """What hits make of `codes`, whose last axis runs over the `wanted` of `columns`."""
        swapped = np.asarray(codes == 0).view(np.uint8)
        if self._only_swaps:
            return swapped
        sizes = self.sizes[columns]
        other = (random.random(len(sizes)) * (sizes - 1)).astype(np.int64)[wanted]
        return np.where(sizes[wanted] > 2, other + (other >= codes), swapped)
