"""Claim: bounds on the masses of polytopes, which close in as boxes are split.

One coordinate, the pivot, is integrated exactly; the others are cut into boxes. Given those others,
each face is a ceiling or a floor for the pivot, or a gate that does not involve it. So the mass
over a box is the mean of F(lowest ceiling) - F(highest floor), where F is the pivot's distribution
function. That mean lies between the extremes over the box. It is also near the value at the box's
own mean: within density times standard deviation always, and within a second-order term where one
ceiling or floor holds throughout, since the first-order term then averages to 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.solvers.volumes.laws import REACH, ROUNDING, Law
from evenhand.solvers.volumes.polytopes import Polytope

_LEAST_PIVOT_WEIGHT = 1e-7
_NEVER = 1e3
_CELLS_AT_ONCE = 200_000
_FEW_BOXES = 100
_MOST_BYTES = 16_000_000


class _Boxes(NamedTuple):
    """The last axis of each array runs over the boxes."""

    owner: Integers
    low: Floats
    high: Floats
    least: Floats
    most: Floats
    axis: Integers
    """Along which the box is best split."""
    cut: Floats


class _Faces(NamedTuple):
    """Each face's height over each box. The arrays are (faces, boxes)."""

    at_mean: Floats
    least: Floats
    most: Floats
    variance: Floats
    drift: Floats
    """Bounds the rounding error of `at_mean`."""


class Slicing:
    """Polytopes whose coordinates have the same laws, refined together."""

    def __init__(self, polytopes: Sequence[Polytope], importance: Floats) -> None:
        self.pivot, *self.laws = polytopes[0].laws
        self.importance = importance
        self.slack = np.array([polytope.slack for polytope in polytopes])
        self.settled = np.zeros((3, len(polytopes)))
        self.rounding = ROUNDING * sum(law.peak for law in polytopes[0].laws)

        faces = [_faces(polytope) for polytope in polytopes]
        counts = [max(len(each[kind]) for each in faces) for kind in range(3)]
        stops = np.cumsum(counts).tolist()
        self.kinds = [slice(stop - count, stop) for stop, count in zip(stops, counts, strict=True)]
        # For each face: its offset, the error in its height, and its slopes.
        self.table = np.zeros((stops[-1], len(self.laws) + 2, len(polytopes)))
        self.table[:, 0] = _NEVER
        for owner, each in enumerate(faces):
            for kind, rows in zip(self.kinds, each, strict=True):
                if rows:
                    self.table[kind.start : kind.start + len(rows), :, owner] = rows

        low, high = (
            np.array([getattr(p, end)[1:] for p in polytopes]).T for end in ("low", "high")
        )
        self.boxes = self._measure(np.arange(len(polytopes)), low, high)

    def bounds(self) -> tuple[Floats, Floats]:
        least, most, count = self.settled + self._totals(slice(None))
        error = self.slack + self.rounding * count
        return np.maximum(least - error, 0), np.minimum(most + error, 1)

    def _totals(self, which: slice | Flags) -> Floats:
        boxes, size = self.boxes, len(self.slack)
        weights = (boxes.least[which], boxes.most[which], None)
        return np.array([np.bincount(boxes.owner[which], each, size) for each in weights])

    def refine(self) -> int | None:
        """Split the boxes with the widest gaps. Returns the work done, or None if no use."""
        boxes = self.boxes
        if (boxes.most - boxes.least).mean() < self.rounding:
            return None
        gap = (boxes.most - boxes.least) * self.importance[boxes.owner]
        share = 0.1 if len(gap) < _FEW_BOXES else 0.9
        is_split = gap >= share * gap.mean()
        is_kept = ~is_split
        if sum(field.nbytes for field in boxes) > _MOST_BYTES:
            # To bound the memory, the surer half of the boxes add their bounds and are forgotten.
            is_split = gap >= np.quantile(gap, 0.8)
            is_kept = ~is_split & (gap >= np.median(gap))
            self.settled += self._totals(~is_split & ~is_kept)
        chosen, kept = np.flatnonzero(is_split), np.flatnonzero(is_kept)
        parts = [tuple(field.take(kept, axis=-1) for field in boxes)]
        size = max(_CELLS_AT_ONCE // self.table[..., 0].size, 1)
        for start in range(0, len(chosen), size):
            some = chosen[start : start + size]
            twice, count = np.concatenate([some, some]), len(some)
            low, high = boxes.low.take(twice, axis=1), boxes.high.take(twice, axis=1)
            high[boxes.axis[some], np.arange(count)] = boxes.cut[some]
            low[boxes.axis[some], np.arange(count, 2 * count)] = boxes.cut[some]
            parts.append(self._measure(boxes.owner[twice], low, high))
        self.boxes = _Boxes._make(np.concatenate(f, axis=-1) for f in zip(*parts, strict=True))
        return 2 * len(chosen) * (self.table[..., 0].size + 30) + 4 * len(gap) + 30_000

    def _measure(self, owner: Integers, low: Floats, high: Floats) -> _Boxes:
        moments = [_moments(*each) for each in zip(self.laws, low, high, strict=True)]
        mass, mean, variance, drift = np.array(moments).transpose(1, 0, 2)
        table = self.table.take(owner, axis=2)
        offset, error, slopes = table[:, 0], table[:, 1], table[:, 2:]
        sizes, squares, half = np.abs(slopes), slopes * slopes, (high - low) / 2
        middle, radius = offset + _dot(slopes, low + half), error + _dot(sizes, half)
        faces = _Faces(
            offset + _dot(slopes, mean),
            middle - radius,
            middle + radius,
            _dot(squares, variance),
            error + _dot(sizes, drift),
        )
        ceilings, floors, gates = (_Faces._make(f[kind] for f in faces) for kind in self.kinds)
        least, most, face_gaps = self._between(ceilings, floors)
        if len(gates.least):
            failing, passing = _gate_chances(gates)
            face_gaps.append(most * np.minimum(failing, passing))
            least = np.maximum(least - most * failing.sum(axis=0), 0)
            most = np.minimum(most, passing.min(axis=0))

        # Each face's share of the gap goes to the coordinates along which it varies.
        spreads = np.sqrt(variance) * half
        shares = np.concatenate(face_gaps) / (_dot(squares, spreads) + 1e-200)
        axis = (np.einsum("fcb,fb->cb", squares, shares) * spreads).argmax(axis=0)
        whole = mass.prod(axis=0)
        cut = mean[axis, np.arange(len(owner))]
        return _Boxes(owner, low, high, least * whole, most * whole, axis, cut)

    def _between(self, ceilings: _Faces, floors: _Faces) -> tuple[Floats, Floats, list[Floats]]:
        """Bounds on the pivot's mean mass between them, and each face's share of the gap."""
        top, bottom = (np.array([f.min(axis=0) for f in side[:3]]) for side in (ceilings, floors))
        estimate, inner, outer = np.maximum(self.pivot.below(top) - self.pivot.below(-bottom), 0)
        is_open = top[1] >= -bottom[1]
        error, face_gaps = np.zeros(len(inner)), []
        for side, (_, least, most), sign in ((ceilings, top, 1), (floors, bottom, -1)):
            is_active = side.least <= most
            span = (least, most) if sign > 0 else (-most, -least)
            own = _deviation(self.pivot, side, is_active, is_open, *span)
            error += own
            variances = side.variance * is_active
            face_gaps.append(
                variances * (np.minimum(own, outer) / (variances.sum(axis=0) + 1e-200))
            )
        return np.maximum(inner, estimate - error), np.minimum(outer, estimate + error), face_gaps


def _deviation(
    pivot: Law, side: _Faces, is_active: Flags, is_open: Flags, low: Floats, high: Floats
) -> Floats:
    """How far the mean of F at the tightest face can be from F at the box's mean."""
    variance = (side.variance * is_active).sum(axis=0)
    spread = np.sqrt(variance)
    thinnest, densest, steepest = pivot.shape(low, high)
    curved = (densest - thinnest) / 2 * spread
    if steepest is not None:
        curved = np.minimum(curved, steepest / 2 * variance)
    is_smooth = is_open & (is_active.sum(axis=0) == 1)
    drift = (side.drift * is_active).max(axis=0)
    deviation: Floats = np.where(is_smooth, curved, densest * spread) + densest * drift
    return deviation


def _gate_chances(gates: _Faces) -> tuple[Floats, Floats]:
    """At least the chances that each height is below 0, and above, by Cantelli's inequality."""
    margin = np.maximum(np.abs(gates.at_mean) - gates.drift, 0)
    across = (gates.variance + 1e-200) / (gates.variance + 1e-200 + margin**2)
    failing = np.where(gates.at_mean > 0, across, 1) * (gates.least < 0)
    passing = np.where(gates.at_mean < 0, across, 1) * (gates.most > 0)
    return failing, passing


def _moments(law: Law, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Of each interval: the mass, the mean, and bounds on the variance and the mean's error."""
    mass = np.maximum(law.below(high) - law.below(low), 0)
    divisor = np.maximum(mass, 1e-200)
    mean = np.minimum(np.maximum((law.mean_below(high) - law.mean_below(low)) / divisor, low), high)
    drift = np.minimum((1 + REACH) * ROUNDING * law.peak / divisor, high - low)
    return mass, mean, law.variance(low, high, mean - low + drift, high - mean + drift), drift


def _dot(slopes: Floats, values: Floats) -> Floats:
    heights: Floats = np.einsum("fcb,cb->fb", slopes, values)
    return heights


def _faces(polytope: Polytope) -> tuple[list[list[float]], ...]:
    """Ceilings, floors and gates: heights that the pivot, minus the pivot, and 0 lie below."""
    flat = [0.0] * len(polytope.laws)
    ceilings, floors, gates = [[polytope.high[0], *flat]], [[-polytope.low[0], *flat]], []
    for weights, ends in zip(polytope.weights.tolist(), polytope.ends.tolist(), strict=True):
        for sign, end in zip((-1, 1), ends, strict=True):
            if sign * end == np.inf:
                continue
            lead, slopes = sign * weights[0], [-sign * weight for weight in weights[1:]]
            error = ROUNDING * len(weights) * (abs(end) + REACH)
            if abs(lead) < _LEAST_PIVOT_WEIGHT:
                gates.append([sign * end, error + abs(lead) * REACH, *slopes])
            else:
                face = [entry / abs(lead) for entry in (sign * end, error, *slopes)]
                (ceilings if lead > 0 else floors).append(face)
    return ceilings, floors, gates
