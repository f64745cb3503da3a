"""A case split on how many flips fall in one block of alike, very influential rows.

Claim: every allowed table is in one of the cases that `split_by_block` gives.

A heavy tail, such as a few huge capital gains, lets flips move one weight so far that no single
linearization serves. Within a case that move is nearly known, so the fit is expanded around it: the
block's targets are moved as if the case's middle number of flips were spread over all its rows.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from evenhand.ir.bias import Kind
from evenhand.ir.schema import Flags
from evenhand.verifiers.linear.problem import Changes, PenalizedFit, Pool, inverse

_MOST_CASES = 5
_ALIKE = 0.7


@dataclass(frozen=True, eq=False)
class BlockCase:
    """From `least` to `most` rows of the block are flipped."""

    block: Flags
    least: int
    most: int

    def centered(self, fit: PenalizedFit) -> PenalizedFit:
        share = (self.least + self.most) / 2 / self.block.sum()
        targets = fit.targets + share * self.block * (fit.flipped[:, 0] - fit.targets)
        return replace(fit, targets=targets, unchanged=fit.targets)

    def narrowed(self, changes: Changes) -> Changes | None:
        """None if the changes allow too few flips for this case."""
        flips = [pool for pool in changes.pools if pool.kind is Kind.FLIP]
        if (count := sum(pool.count for pool in flips)) < self.least:
            return None
        inside = Pool(Kind.FLIP, min(self.most, count), self.block, self.least)
        outside = (
            Pool(Kind.FLIP, count - self.least, pool.eligible & ~self.block) for pool in flips
        )
        return replace(changes, pools=(inside, *outside))


def split_by_block(fit: PenalizedFit, changes: Changes) -> tuple[list[BlockCase], float]:
    """The cases, and how far the block's flips move its scores to first order.

    There are none unless the fit is logistic, and the changes are one pool of flips.
    """
    if not (fit.is_logistic and changes.only_flips and len(changes.pools) == 1):
        return [], 0.0
    pool, solved = changes.pools[0], fit.design @ inverse(fit.hessian(fit.slopes(fit.scores)))
    leverages = (solved * fit.design).sum(axis=1) * pool.eligible
    if not leverages[top := leverages.argmax()] > 0:
        return [], 0.0
    block = solved @ fit.design[top] > _ALIKE * leverages[top]
    block &= pool.eligible & (fit.targets == fit.targets[top])
    most = min(pool.count, int(block.sum()))
    edges = np.unique(np.linspace(0, most + 1, _MOST_CASES + 1).round().astype(int)).tolist()
    cases = [BlockCase(block, start, stop - 1) for start, stop in pairwise(edges)]
    return cases, float(most * leverages[top])
