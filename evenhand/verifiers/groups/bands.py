"""The bands that ratios are sorted into, such as "0.8 to under 0.9"."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from evenhand.ir.bounds import Bounds, as_written
from evenhand.ir.distributions import Bins
from evenhand.support.errors import InputError


@dataclass(frozen=True)
class Bands:
    starts: Sequence[Fraction]
    """Where each band but the first starts."""
    names: Sequence[str]

    @classmethod
    def at(cls, starts: Sequence[float]) -> "Bands":
        try:
            bins = Bins("ratio", starts)
        except InputError:
            bins = None
        if bins is None or not 0 <= bins.at[0] <= bins.at[-1] <= 2:
            raise InputError(
                f"bands must be rising ratios, from 0 to 2, such as [0.8, 0.9], not {starts!r}."
            )
        return cls(list(map(as_written, bins.at)), list(map(str, bins.labels)))

    def touched_by(self, ratio: Bounds | None) -> Sequence[str]:
        if ratio is None:
            return []
        first, last = (bisect_right(self.starts, end) for end in (ratio.lower, ratio.upper))
        return self.names[first : last + 1]

    def holding(self, ratio: Bounds | None) -> str | None:
        """None unless the ratio surely lies in one band."""
        touched = self.touched_by(ratio)
        return touched[0] if len(touched) == 1 else None
