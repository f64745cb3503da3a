"""Thresholds as statements for the search."""

from collections.abc import Mapping
from dataclasses import replace

from evenhand.ir.events import AtLeast
from evenhand.ir.network import Key
from evenhand.ir.scores import ReluNetwork, Score, TreeSum
from evenhand.solvers.satisfy.networks import Reaches
from evenhand.solvers.satisfy.sums import Sum, Trees


def possibly(
    part: AtLeast | Score, sizes: Mapping[Key, int], ends: AtLeast | Score | None = None
) -> Sum | Reaches:
    """That it possibly holds. For a network, `ends` is the same at the far end of each outcome."""
    if isinstance(part, TreeSum):
        return Trees(part, sizes).as_sum()
    if isinstance(part, AtLeast):
        return Sum(weights=part.high, bound=part.bound)
    far = ends if isinstance(ends, ReluNetwork) else part
    return Reaches(part, far.inputs, -2 * part.error)


def strictest(part: AtLeast | Score) -> AtLeast | Score:
    """What possibly holds just where the part surely does."""
    if isinstance(part, TreeSum):
        return replace(part, high=part.low)
    if isinstance(part, AtLeast):
        return replace(part, high=part.low)
    return replace(part, error=-part.error)
