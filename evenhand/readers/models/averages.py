"""Claim: bounds on whether the mean of several calibrated models' probabilities passes a cut.

Each member is read once, as a whole-number score and a staircase that encloses its probability.
Trees then become a `LinkedSum`, and so do linear models of few joint values. Other linear models
become one constraint on their mean score, which is widened by how far they are from each other.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.optimize import linprog

from evenhand.ir.events import LEAF, PBConstraint
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Floats
from evenhand.ir.scores import LinkedSum, Staircase, TreeSum, joined
from evenhand.readers.models.cuts import DOUBLE, Cut, Link
from evenhand.readers.models.partitions import MOST_NEW_NODES, Judged, Runs, parted_among, partition
from evenhand.readers.preprocessing.pipelines import NotCompilable

_ONE = 2**40
"""A probability of one, in the units of a staircase."""
_HIGHEST_STEP = _ONE >> 10
_MOST_JOINT_VALUES = 200_000
# The mean score is searched on a grid, in units of about a standard deviation.
_REACH, _GRID = 4.0, 2**14


@dataclass(frozen=True)
class _Response(Cut):
    """In place of a cut: it notes the links that a reader undoes, and the scale of the score."""

    links: tuple[Link, ...] = ()
    noted: list[Staircase] = field(default_factory=list)

    def before(self, link: Link) -> Cut:
        return replace(self, links=(link, *self.links))

    def mirrored(self) -> NoReturn:
        raise NotCompilable("one of its calibrated models gives less as its score rises")

    def in_units(
        self, unit: Fraction, reach: int, base: float = 0.0, error: float = 0.0
    ) -> tuple[int, int]:
        def chances(total: int) -> tuple[int, int]:
            score = total * float(unit)
            slack = error + 8 * DOUBLE * (abs(score) + abs(base) + error)
            low, high = base + score - slack, base + score + slack
            for link in self.links:
                low, high = link(low)[0], link(high)[1]
            return math.floor(low * _ONE), math.ceil(high * _ONE)

        found = {end: chances(end) for end in (-reach - 1, reach + 1)}
        pending = [(-reach - 1, reach + 1)]
        while pending:
            start, stop = pending.pop()
            if stop - start > 1 and max(np.subtract(found[stop], found[start])) > _HIGHEST_STEP:
                middle = (start + stop) // 2
                found[middle] = chances(middle)
                pending += [(start, middle), (middle, stop)]
        points = sorted(found)
        low, high = np.array([found[each] for each in points], dtype=np.int64).T
        rising = np.maximum.accumulate(low), np.minimum.accumulate(high[::-1])[::-1]
        self.noted.append(Staircase(np.array(points, dtype=np.int64), *rising))
        return 0, 0


def read_average(
    members: Sequence[Callable[[Cut], Model]], cut: Cut, columns: Mapping[str, Column]
) -> Model:
    """Each member compiles a cut on its own probability. `cut` is on their mean."""
    parts: list[Any] = []
    links: list[Staircase] = []
    is_coarse = False
    for read in members:
        model = read(response := _Response(-math.inf, math.inf))
        own = [*model.margins, *model.scores]
        if model.trees or model.inverted or not len(own) == len(response.noted) == 1:
            raise NotCompilable(
                f"CalibratedClassifierCV averages {len(members)} calibrated models, which is "
                "compiled for trees and linear models; with ensemble=False it has one"
            )
        parts, links, is_coarse = parts + own, links + response.noted, is_coarse | model.is_coarse
    # Two units cover the rounding of the mean.
    possibly, surely = cut.in_units(
        Fraction(1, _ONE * len(links)), 2 * _ONE * len(links), 0, 2 / _ONE
    )
    links[0] = replace(links[0], low=links[0].low - (surely - possibly))
    sizes = [len(columns[key]) for key in {key for part in parts for key in part.keys}]
    is_small = math.prod(sizes) <= _MOST_JOINT_VALUES and 2 * sum(sizes) < MOST_NEW_NODES
    if not (is_small or parted_among(columns)) and all(
        isinstance(part, PBConstraint) for part in parts
    ):
        margin = _on_mean_score(parts, links, possibly, columns)
        return Model(margins=(margin.negated() if cut.inverted else margin,), is_coarse=True)
    sums = [_as_trees(p, columns) if isinstance(p, PBConstraint) else (p, False) for p in parts]
    whole = joined([each for each, _ in sums])
    first_tree = np.arange(len(whole.test)) < whole.roots[1]
    linked = LinkedSum(
        *(whole.events, whole.test, whole.yes, whole.no, whole.roots),
        low=np.zeros_like(whole.low),
        high=(first_tree & (whole.test == LEAF)).astype(np.int64),
        bound=1,
        leaves=(whole.low, whole.high),
        firsts=np.cumsum([0, *(len(each.roots) for each, _ in sums[:-1])]),
        links=links,
        needed=possibly,
    )
    is_coarse |= any(flag for _, flag in sums)
    return Model(scores=(linked.negated() if cut.inverted else linked,), is_coarse=is_coarse)


def _as_trees(margin: PBConstraint, columns: Mapping[str, Column]) -> tuple[TreeSum, bool]:
    """A tree for each column, and whether some leaf stands for unequal weights."""
    names = list(map(str, margin.keys))

    def judge(tasks: Any, boxes: Runs) -> Judged:
        ends = np.zeros((2, 2, len(tasks)))
        for at, name in enumerate(names):
            if (own := tasks == at).any():
                for side, weights in enumerate((margin.low, margin.high)):
                    ends[side][:, own] = boxes[own].enclosure(name, weights[name].astype(float))[:2]
        varies = np.asarray((ends[:, 0] < ends[:, 1]).any(axis=0))
        return Judged(
            tasks, ends[0, 0], ends[1, 1], np.eye(len(names), dtype=bool)[tasks] & varies[:, None]
        )

    found = partition(np.arange(len(names)), judge, {n: columns[n] for n in names}, tested=names)
    return found.as_sum(margin.bound), found.is_coarse


def _on_mean_score(
    margins: Sequence[PBConstraint],
    links: Sequence[Staircase],
    needed: int,
    columns: Mapping[Any, Column],
) -> PBConstraint:
    """With the scores standardized: their mean, less or plus a bound that grows with `apart`.

    `apart` is the sum, over the columns, of how far a member's share is from the mean share.
    """
    keys = list(dict.fromkeys(key for margin in margins for key in margin.keys))
    odds = {
        key: np.bincount(columns[key].codes, minlength=len(columns[key])) + 1e-3 for key in keys
    }
    odds = {key: own / own.sum() for key, own in odds.items()}
    shares = {k: np.array([m.low.get(k, 0 * odds[k]) for m in margins], dtype=float) for k in keys}
    centers = {key: np.round(own @ odds[key]) for key, own in shares.items()}
    shares = {key: own - centers[key][:, None] for key, own in shares.items()}
    scales = np.sqrt(sum(own**2 @ odds[key] for key, own in shares.items())) + 1
    shares = {key: own / scales[:, None] for key, own in shares.items()}
    mean = {key: own.mean(axis=0) for key, own in shares.items()}
    apart = {key: np.abs(own - mean[key]).max(axis=0) for key, own in shares.items()}
    # By Cauchy and Schwarz, the square of a sum is at most the sum of these.
    spreads = {key: math.sqrt(own**2 @ odds[key]) + 1e-9 for key, own in apart.items()}
    squares = {key: own**2 * sum(spreads.values()) / spreads[key] for key, own in apart.items()}
    typical = [1.0, *(sum(own[key] @ odds[key] for key in keys) for own in (apart, squares))]
    farthest = sum(float(own.max()) for own in apart.values())

    center = np.sum(list(centers.values()), axis=0)
    widths = np.array([sum(int((m.high[k] - m.low[k]).max()) for k in m.keys) for m in margins])
    sides = []
    for sign, own, offsets, least in (
        (1, links, center, needed),
        (-1, [link.mirrored() for link in links], -center - widths, 1 - needed),
    ):
        distances, means = _least_means(own, offsets, scales, least, farthest)
        powers = distances[:, None] ** np.arange(3)
        fit = linprog(typical, -powers, -means, bounds=[(None, None), (0, None), (0, None)]).x
        slopes = np.array([1.0, 0.0]) if fit is None else np.maximum(fit[1:], 0)
        side = {k: mean[k] - sign * (slopes @ [apart[k], squares[k]]) for k in keys}
        side[keys[0]] -= sign * (means - powers[:, 1:] @ slopes).max()
        sides.append(side)
    largest = sum(float(np.abs(own).max()) for side in (*sides, shares) for own in side.values())
    # Whole units are far coarser than the rounding of the arithmetic above.
    shift = 40 - int(np.frexp(largest)[1])
    low: dict[Key, Any] = {
        k: np.floor(np.ldexp(sides[0][k], shift)).astype(np.int64) - 1 for k in keys
    }
    high = {k: np.ceil(np.ldexp(sides[1][k], shift)).astype(np.int64) + 1 for k in keys}
    return PBConstraint(low, {key: np.maximum(high[key], low[key]) for key in keys}, 0)


def _least_means(
    links: Sequence[Staircase], offsets: Floats, scales: Floats, needed: int, farthest: float
) -> tuple[Floats, Floats]:
    """Rising distances from 0, each with a mean score that surely passes up to the next distance.

    A member's total is its offset plus its scale times its score. For any slope, the links sum to
    at least the slope times the scores' sum, plus the least that each link is above that line.
    """
    step, count = 2 * _REACH / _GRID, len(links)
    grid = np.arange(-_GRID // 2, _GRID // 2) * step
    placed = list(zip(links, offsets, scales, strict=True))
    chances = np.array([link.at_least(np.floor(a + b * grid) - 2) for link, a, b in placed], float)
    # Past this score, each member brings its share alone. Past the last point none can be.
    firsts = (
        link.points.take(link.low.searchsorted(-(-needed // count)), mode="clip") for link in links
    )
    alone = float(((np.fromiter(firsts, float) + 2 - offsets) / scales).max())
    if any(link.low[-1] * count < needed for link in links):
        alone = float(
            ((np.array([link.points[-1] for link in links]) + 2 - offsets) / scales).max()
        )
    cells = np.unique(np.geomspace(1, max(farthest / step, 1) + 1, 48).astype(np.int64) + 1)
    means = alone + cells * step
    crossing = int(chances.sum(axis=0).searchsorted(needed))
    for at, width in enumerate(cells[cells < _GRID // 4].tolist()):
        ends = np.clip([crossing - width, crossing + width], 0, _GRID - 1)
        slope = np.diff(chances[:, ends]).mean() / (2 * width * step)
        above = minimum_filter1d(chances - slope * (grid + step), 2 * width + 1).sum(axis=0)
        passes = (above + slope * count * grid >= needed + 1)[width:-width]
        if passes.any():
            means[at] = min(means[at], grid[width + passes.argmax()])
    return np.r_[0, cells[:-1]] * step, means
