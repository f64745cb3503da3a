"""A quick guess at whether splitting can narrow a sum of trees. No bound depends on it.

Boxes are decided early in three cases. The likely outcomes are few. Or a tree's paths test few
columns, so that its range falls with each one that is settled. Or the trees' range is not much
wider than a point's lead over the threshold, as in a shallow forest. Otherwise a box must settle
nearly every test, and there are too many such boxes.
"""

import math

import numpy as np

from evenhand.ir.events import LEAF
from evenhand.ir.network import Assignments, BayesNet, draw
from evenhand.ir.schema import Floats
from evenhand.ir.scores import TreeSum
from evenhand.solvers.inference.elimination import approximate_marginals

_POINTS = 64
_MOST_COLUMNS_ON_A_PATH = 3.5
_FAR_SHORT = math.log(500)
_MOST_COLUMNS_IF_FAR_SHORT = 2.25
_MOST_RANGE_IN_LEADS = 3.5


def is_out_of_reach(score: TreeSum, network: BayesNet, boxes: float) -> bool:
    """Whether so many boxes would leave most of the mass undecided."""
    points = draw(network, _POINTS, np.random.default_rng(0))
    shortfall = np.median(_surprises(score, network, points)) - math.log1p(boxes)
    most = _MOST_COLUMNS_ON_A_PATH if shortfall < _FAR_SHORT else _MOST_COLUMNS_IF_FAR_SHORT
    return bool(
        shortfall > 0
        and _columns_on_a_path(score, points) > most
        and np.quantile(_ranges_in_leads(score, points), 0.25) > _MOST_RANGE_IN_LEADS
    )


def _columns_on_a_path(score: TreeSum, points: Assignments) -> float:
    """On average. Columns that are 64 apart count as one."""
    tested, counts = np.zeros((2, len(score.test)), dtype=np.int64)
    for nodes in score.levels(score.roots):
        after = tested[nodes] | 1 << score.key_positions[score.test[nodes]] % 64
        for children in (score.yes[nodes], score.no[nodes]):
            tested[children], counts[children] = after, counts[nodes] + (after != tested[nodes])
    counts *= score.test == LEAF
    total = sum(int(counts[nodes].sum()) for _, nodes in score.walk(points, _POINTS, score.roots))
    return total / _POINTS / len(score.roots)


def _ranges_in_leads(score: TreeSum, points: Assignments) -> Floats:
    """From each point's sum to the extreme on the threshold's other side, over its lead."""
    totals, roots = score.totals(points, _POINTS)[0], np.sort(score.roots)
    least = np.minimum.reduceat(score.low, roots).sum()
    most = np.maximum.reduceat(score.high, roots).sum()
    far = np.where(totals >= score.bound, least, most)
    return np.asarray(abs(far - totals) / abs(totals - score.bound + 0.5))


def _surprises(score: TreeSum, network: BayesNet, points: Assignments) -> Floats:
    """About minus the logarithm of the chance of each point's tested outcomes."""
    odds, joint = approximate_marginals(network), np.zeros(_POINTS)
    for key, cpt in network.items():
        cells = cpt.contexts_of(points, _POINTS) * cpt.size + points[key]
        joint -= np.log(cpt.chances[np.searchsorted(cpt.contexts * cpt.size + cpt.outcomes, cells)])
    # The first counts hidden variables too, and the second overlooks what the keys share.
    return np.asarray(np.minimum(joint, -sum(np.log(odds[key][points[key]]) for key in score.keys)))
