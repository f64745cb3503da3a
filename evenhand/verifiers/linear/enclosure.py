"""Ranges that hold the move of every training row's score, on every allowed table.

Claim: if the bounds that a `Relaxation` derives from some ranges lie strictly inside them, then
those ranges hold. Make the changes gradually, from none to all. The fit moves continuously, since
the loss is strictly convex. The bounds hold for partial changes too, so no score can be the first
to reach the end of its range. Bounds derived from ranges that hold are again ranges that hold.

Bounding one row takes a pass over all rows. So in a large table only some, the anchors, are bounded
directly, and each other row is written as a sum of anchors. Time and memory are linear in the rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from evenhand.ir.schema import Floats, distinct_rows
from evenhand.support.clock import NEVER, Deadline
from evenhand.verifiers.linear.problem import Changes, PenalizedFit, Positions
from evenhand.verifiers.linear.relaxation import Moves, Relaxation

_PAIRS, _LEAST_ANCHORS = 12_000_000, 400
"""A round bounds about so many pairs of an anchor and a row."""
_PURSUIT_STEPS, _DAMPING, _BLOCK = 16, 0.6, 2048
_WIDENINGS, _WIDER, _NARROWINGS = 24, 1.2, 8
_MOST_TRIALS = 8
_LEAP, _FEW, _PATIENCE = 3.0, 0.05, 4
_GAIN, _SLOW_GAIN = 0.01, 0.08
"""Narrowing stops once a round gains less, which is sooner in a large table."""
_HOPELESS = 20.0
"""If half of the scores may move so far, nothing will be proved."""


@dataclass(frozen=True, eq=False)
class Anchors:
    """`design = mix @ rows + rest`"""

    rows: Floats
    """(m, d)"""
    mix: sparse.csr_array
    """(n, m)"""
    rest: Floats | None
    """(n, d). None if every row is an anchor."""


def choose_anchors(
    problem: PenalizedFit, most: int | None = None, deadline: Deadline = NEVER
) -> Anchors:
    """At `most` so many rows: those of greatest leverage, and a sample of the others."""
    count = len(problem.targets)
    most = most or max(_PAIRS // count, _LEAST_ANCHORS)
    firsts, places = distinct_rows(problem.design)
    distinct = problem.design[firsts]
    if len(distinct) <= most:
        return Anchors(distinct, sparse.eye_array(len(distinct), format="csr")[places], None)
    values, vectors = _eigen(problem, problem.hessian(problem.slopes(problem.scores)))
    white = distinct @ _coordinates(problem, vectors) / np.sqrt(values)
    by_leverage = np.argsort(-(white**2).sum(axis=1), kind="stable")
    sample = np.linspace(most // 4, len(distinct) - 1, most - most // 4).astype(np.intp)
    chosen = np.concatenate([by_leverage[: most // 4], by_leverage[sample]])
    mix = _matching_pursuit(white, chosen, deadline)[places]
    return Anchors(distinct[chosen], mix, problem.design - mix @ distinct[chosen])


def enclose(
    problem: PenalizedFit,
    changes: Changes,
    anchors: Anchors | None,
    deadline: Deadline = NEVER,
    n_jobs: int | None = None,
) -> Relaxation | None:
    """A relaxation whose ranges hold, so that its bounds do too. None if none was found.

    `anchors` may be None only for ridge regression under flips, which needs no ranges for rows.
    """
    count, width = problem.design.shape
    rows, axes = (Moves(np.zeros(size), np.zeros(size)) for size in (count, width + 1))
    assumed = Relaxation(problem, changes, rows, axes, deadline, n_jobs)
    derive = _Derivation(assumed, anchors)
    with np.errstate(over="ignore", invalid="ignore"):
        for turn in range(_WIDENINGS):
            rows, axes = derive(assumed)
            if _is_inside(axes, assumed.axes) and (
                assumed.is_exact or _is_inside(rows, assumed.rows)
            ):
                break
            is_huge = not max(rows.reach.max(), axes.reach.max()) < 1e30
            if is_huge or np.median(rows.reach) > _HOPELESS:
                return None
            # A few rows that keep growing are a rare category, whose range may be huge.
            is_out = (rows.low <= assumed.rows.low) | (rows.high >= assumed.rows.high)
            leaps = is_out & (turn >= _PATIENCE and is_out.mean() < _FEW)
            if not assumed.is_exact:
                rows = _widened(assumed.rows, rows, np.where(leaps, _LEAP, _WIDER))
            axes = _widened(assumed.axes, axes, _LEAP if leaps.any() else _WIDER)
            assumed = replace(assumed, rows=rows, axes=axes)
        else:
            return None
        for _ in range(0 if assumed.is_exact else _NARROWINGS):
            assumed = replace(assumed, rows=rows, axes=axes)
            rows, axes = map(_intersection, derive(assumed), (rows, axes))
            gain = 1 - np.mean(rows.reach / (assumed.rows.reach + 1e-100))
            if gain < (_SLOW_GAIN if derive.anchors and derive.anchors.rest is not None else _GAIN):
                break
    return replace(assumed, rows=rows, axes=axes)


class _Derivation:
    """Bounds on the rows and the axes. Each round goes on from the prices of the one before."""

    def __init__(self, start: Relaxation, anchors: Anchors | None) -> None:
        problem = start.problem
        self.anchors = None if start.is_exact else anchors
        self.axes = np.vstack([np.eye(len(problem.penalty)), problem.typical_row])
        self.search: Floats | None = None
        self.bounds: Floats | None = None

    def __call__(self, assumed: Relaxation) -> tuple[Moves, Moves]:
        problem, anchors, directions = assumed.problem, self.anchors, [self.axes]
        if anchors is not None:
            directions.append(anchors.rows)
            if anchors.rest is not None:
                vectors = _eigen(problem, assumed.hessian)[1]
                directions.append(vectors.T * _norms(problem))
        both = np.vstack([*directions, *(-each for each in directions)])
        if self.search is None:
            self.search = assumed.price_search(len(both))
        trials = min(max(_PAIRS // (len(both) * len(problem.targets)), 2), _MOST_TRIALS)
        bounds = assumed.upper(both, search=self.search, trials=trials)
        if self.bounds is not None and (grown := bounds > _LEAP * self.bounds).any():
            fresh = assumed.price_search(int(grown.sum()))  # Their old prices are far off.
            again = assumed.upper(both[grown], search=fresh)
            self.search[grown] = np.where(
                (again < bounds[grown])[:, None], fresh, self.search[grown]
            )
            bounds[grown] = np.minimum(again, bounds[grown])
        self.bounds = np.maximum(bounds, 0)
        high, low = self.bounds.reshape(2, -1)
        ends = np.cumsum([len(each) for each in directions])[:-1]
        axes, *others = map(Moves, np.split(-low, ends), np.split(high, ends))
        if anchors is None:
            return assumed.rows, axes
        rows = _combined(anchors.mix, others[0])
        if anchors.rest is None:
            return rows, axes
        parts = anchors.rest @ _coordinates(problem, vectors)
        rest = _combined(parts, others[1])
        error = np.abs(anchors.rest - parts @ directions[2]) + 1e-12 * np.abs(problem.design).max(0)
        slack = error @ axes.reach[:-1]
        return Moves(rows.low + rest.low - slack, rows.high + rest.high + slack), axes


def _norms(problem: PenalizedFit) -> Floats:
    return np.asarray(np.sqrt((problem.design**2).sum(axis=0) + problem.penalty))


def _eigen(problem: PenalizedFit, hessian: Floats) -> tuple[Floats, Floats]:
    """Of the Hessian for features of norm 1. Rare categories get eigenvectors of their own."""
    norms = _norms(problem)
    values, vectors = np.linalg.eigh(hessian / np.outer(norms, norms))
    return np.maximum(values, 1e-14), vectors


def _coordinates(problem: PenalizedFit, vectors: Floats) -> Floats:
    """(d, d): from a row to its coordinates along the eigenvectors."""
    return vectors / _norms(problem)[:, None]


def _matching_pursuit(points: Floats, chosen: Positions, deadline: Deadline) -> sparse.csr_array:
    """(n, m): small coefficients with which the `chosen` (m,) points nearly sum to each point."""
    lengths = np.maximum(np.linalg.norm(points[chosen], axis=1), 1e-30)
    atoms = (points[chosen] / lengths[:, None]).astype(np.float32)
    own = np.full(len(points), -1)
    own[chosen] = range(len(chosen))
    blocks = []
    for first in range(0, len(points), _BLOCK):
        deadline.check()
        rest, anchor = points[first : first + _BLOCK].astype(np.float32), own[first:][:_BLOCK]
        mix, rows = np.zeros((len(rest), len(chosen))), np.arange(len(rest))
        mix[anchor >= 0, anchor[anchor >= 0]], rest[anchor >= 0] = 1.0, 0.0
        for _ in range(_PURSUIT_STEPS):
            matches = rest @ atoms.T
            best = np.abs(matches).argmax(axis=1)
            step = _DAMPING * matches[rows, best]  # Short steps give a smaller sum in the end.
            mix[rows, best] += step / lengths[best]
            rest -= step[:, None] * atoms[best]
        blocks.append(sparse.csr_array(mix))
    return sparse.vstack(blocks, format="csr")


def _combined(mix: Floats | sparse.csr_array, ranges: Moves) -> Moves:
    """The ranges of `mix @ scores`."""
    middle = mix @ ((ranges.high + ranges.low) / 2)
    half = abs(mix) @ ((ranges.high - ranges.low) / 2) * (1 + 1e-12)
    return Moves(np.minimum(middle - half, 0), np.maximum(middle + half, 0))


def _is_inside(inner: Moves, outer: Moves) -> bool:
    return bool(np.all(inner.low > outer.low) and np.all(inner.high < outer.high))


def _widened(assumed: Moves, derived: Moves, factor: Floats | float) -> Moves:
    least = 1e-3 * derived.reach + 1e-50
    low, high = derived.low * factor - least, derived.high * factor + least
    return Moves(np.minimum(assumed.low, low), np.maximum(assumed.high, high))


def _intersection(one: Moves, other: Moves) -> Moves:
    return Moves(np.fmax(one.low, other.low), np.fmin(one.high, other.high))
