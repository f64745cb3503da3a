"""A quick guess at whether splitting can narrow a sum of trees. No bound depends on it.

A box is decided early if the trees' range is not much wider than the lead of a typical point over
the threshold, as in a shallow forest. Otherwise the box must settle nearly every test, so there
must be about as many boxes as there are likely outcomes.
"""

import math

import numpy as np

from evenhand.ir.network import Assignments, BayesNet, draw
from evenhand.ir.schema import Floats
from evenhand.ir.scores import TreeSum
from evenhand.solvers.inference.elimination import approximate_marginals

_POINTS = 64
_MOST_RANGE_IN_LEADS = 4


def is_out_of_reach(score: TreeSum, network: BayesNet, boxes: float) -> bool:
    """Whether so many boxes would leave most of the mass undecided."""
    points = draw(network, _POINTS, np.random.default_rng(0))
    if np.median(_surprises(score, network, points)) < math.log1p(boxes):
        return False
    totals, roots = score.totals(points, _POINTS)[0], np.sort(score.roots)
    least = np.minimum.reduceat(score.low, roots).sum()
    most = np.maximum.reduceat(score.high, roots).sum()
    far = np.where(totals >= score.bound, least, most)
    return bool(
        np.median(abs(far - totals) / abs(totals - score.bound + 0.5)) > _MOST_RANGE_IN_LEADS
    )


def _surprises(score: TreeSum, network: BayesNet, points: Assignments) -> Floats:
    """About minus the logarithm of the chance of each point's tested outcomes."""
    odds, joint = approximate_marginals(network), np.zeros(_POINTS)
    for key, cpt in network.items():
        cells = cpt.contexts_of(points, _POINTS) * cpt.size + points[key]
        joint -= np.log(cpt.chances[np.searchsorted(cpt.contexts * cpt.size + cpt.outcomes, cells)])
    # The first counts hidden variables too, and the second overlooks what the keys share.
    return np.asarray(np.minimum(joint, -sum(np.log(odds[key][points[key]]) for key in score.keys)))
