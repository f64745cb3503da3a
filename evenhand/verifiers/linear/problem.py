"""A penalized linear fit and the changes that a bias allows to it, as plain arrays.

With n rows and d features, the intercept among them, the exact fit `w` is where the gradient is 0:

    design.T @ (link(design @ w) - targets) + penalty * w

`link` is the identity for ridge regression, and the sigmoid for logistic regression.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from evenhand.ir.bias import Kind
from evenhand.ir.schema import Flags, Floats
from evenhand.support.clock import check_reading

Positions = NDArray[np.intp]

EPSILON = float(np.finfo(float).eps)
_NEWTON_STEPS = 60


@dataclass(frozen=True, eq=False)
class PenalizedFit:
    design: Floats
    """(n, d). If there is an intercept, it is the last column."""
    targets: Floats
    """(n,)"""
    flipped: Floats
    """(n, 1 or 2): the target after a flip, or the least and the greatest that it can be."""
    penalty: Floats
    """(d,), positive but for an intercept's. Where a refit can change it, the least."""
    is_logistic: bool
    unchanged: Floats | None = None
    """(n,): the given rows' targets, if `targets` lie partway to the flipped ones."""

    def link(self, scores: Floats) -> Floats:
        return expit(scores) if self.is_logistic else scores

    def slopes(self, scores: Floats) -> Floats:
        """The link's derivative."""
        return expit(scores) * expit(-scores) if self.is_logistic else np.ones_like(scores)

    def gradient(self, weights: Floats) -> Floats:
        errors = self.link(self.design @ weights) - self.targets
        return self.design.T @ errors + self.penalty * weights

    def hessian(self, slopes: Floats) -> Floats:
        """(d, d), from one slope for each row."""
        return (self.design.T * slopes) @ self.design + np.diag(self.penalty)

    def solve(self, start: Floats, accuracy: float = 1e-18) -> Floats:
        """The fit, by damped Newton steps, until one would gain less than `accuracy`."""
        weights = start
        for _ in range(_NEWTON_STEPS):
            check_reading()
            gradient = self.gradient(weights)
            step = inverse(self.hessian(self.slopes(self.design @ weights))) @ gradient
            # The sigmoid's slope changes by a factor of at most e ** reach, so this step descends.
            reach = float(np.abs(self.design @ step).max()) if self.is_logistic else 0.0
            weights = weights - step * (np.log1p(reach) / reach if reach > 1e-3 else 1.0)
            if not gradient @ step > accuracy:
                break
        return weights

    @cached_property
    def optimum(self) -> Floats:
        """(d,). The proofs measure its gradient, so they do not rest on its accuracy."""
        return self.solve(np.zeros(len(self.penalty)))

    @cached_property
    def scores(self) -> Floats:
        return self.design @ self.optimum

    @cached_property
    def residuals(self) -> Floats:
        return self.targets - self.link(self.scores)

    @cached_property
    def typical_row(self) -> Floats:
        """(d,). The median, which is in no rare category."""
        return np.asarray(np.median(self.design, axis=0))


@dataclass(frozen=True, eq=False)
class Pool:
    """Up to `count` of the `eligible` (n,) rows are flipped, or are removed."""

    kind: Kind
    count: int
    eligible: Flags
    least: int = 0
    """So many of them must be."""


@dataclass(frozen=True, eq=False)
class Additions:
    """Up to `count` rows are added, with features between `low` and `high` (d,)."""

    count: int
    low: Floats
    high: Floats
    targets: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class StoppingRule:
    """The gradient at a returned fit is a point of a box plus one of a ball, both around 0."""

    box: Floats | float = 0.0
    ball: float = 0.0
    rounding: float = EPSILON
    """The relative error of each of the solver's operations, and of the features it gets."""


@dataclass(frozen=True, eq=False)
class Changes:
    """All the ways in which a retraining may differ from the exact fit of a `PenalizedFit`."""

    pools: tuple[Pool, ...]
    additions: tuple[Additions, ...] = ()
    """For ridge regression only."""
    extra_penalty: Floats | float = 0.0
    """How much each feature's penalty may grow."""
    tolerance: StoppingRule = field(default_factory=StoppingRule)

    @property
    def only_flips(self) -> bool:
        others = self.additions or np.any(self.extra_penalty)
        return not others and all(pool.kind is Kind.FLIP for pool in self.pools)

    def most_gained(self, gains: dict[Kind, Floats]) -> Floats:
        """From each kind's gains (m, n), a bound (m,) on their sum over any allowed choice.

        It is exact unless a row is in two pools.
        """
        apart = np.zeros(len(gains[Kind.FLIP]))
        for pool in self.pools:
            apart += _top_sum(_among(gains[pool.kind], pool.eligible), pool.count, pool.least)
        if np.max(sum(pool.eligible.astype(int) for pool in self.pools)) < 2:
            return apart
        either = np.zeros_like(gains[Kind.FLIP])
        for pool in self.pools:
            np.maximum(either, gains[pool.kind], out=either, where=pool.eligible)
        return np.minimum(apart, _top_sum(either, sum(pool.count for pool in self.pools)))

    def best_rows(self, kind: Kind, gains: Floats) -> Positions:
        """The allowed rows of one kind with the greatest sum of `gains` (n,), best first.

        The sets that fit the pools form a transversal matroid, so greedy choice is optimal.
        """
        pools = [pool for pool in self.pools if pool.kind is kind]
        total = sum(pool.count for pool in pools)
        found = [np.zeros(0, np.intp)]
        for pool in pools:
            rows = np.flatnonzero(pool.eligible & (gains > 0))
            found.append(rows[np.argsort(-gains[rows], kind="stable")[:total]])
        if len(pools) < 2:
            return found[-1]
        # Hall's condition: the rows that only some pools can take must fit their counts.
        subsets = np.arange(2 ** len(pools))
        room = sum(pool.count * (subsets >> at & 1) for at, pool in enumerate(pools))
        rows, chosen = np.unique(np.concatenate(found)), []
        for row in rows[np.argsort(-gains[rows], kind="stable")]:
            takers = sum(int(pool.eligible[row]) << at for at, pool in enumerate(pools))
            if np.all((left := room - (subsets & takers == takers)) >= 0):
                room = left
                chosen.append(row)
        return np.array(chosen, np.intp)


def inverse(hessian: Floats) -> Floats:
    """An approximate inverse that does not depend on the features' units."""
    scale = 1 / np.sqrt(np.maximum(np.diag(hessian), 1e-100))
    scales = np.outer(scale, scale)
    return np.linalg.inv(hessian * scales + 16 * EPSILON * np.eye(len(scale))) * scales


def _among(gains: Floats, eligible: Flags) -> Floats:
    return gains if eligible.all() else np.compress(eligible, gains, axis=1)


def _top_sum(gains: Floats, count: int, least: int = 0) -> Floats:
    if count < gains.shape[1]:
        gains = np.partition(gains, -count - 1, axis=1)[:, gains.shape[1] - count :]
    losses = np.minimum(np.sort(gains, axis=1)[:, -least:], 0).sum(axis=1) if least else 0
    return np.asarray(np.maximum(gains, 0).sum(axis=1) + losses)
