"""Claim: a requirement that fails under some allowed shift passes here with at most half the risk.

Take the shift and the pair of groups that are truly worst. They are fixed before the rows are
drawn, and some corner is at least as far apart as their rates on the rows. Every corner must pass,
so nothing is corrected for their number (an intersection-union test). A weighted rate is tested as
a count of its weight over the heaviest person's, whose variance is at least the rate's own.
"""

import numpy as np

from evenhand.ir.metrics import Metric
from evenhand.ir.schema import Flags, Floats
from evenhand.stats.contrasts import contrast, lower_limits
from evenhand.stats.intervals import lower_limit, upper_limit
from evenhand.stats.shares import Shares
from evenhand.verifiers.groups.shift.figures import Corners, Figures

# Each rate's own limit at this part of the risk makes a far stricter test, and a cheaper one.
_OUTERMOST = 1 / 8
_WORK_OF_A_TEST = 5
# Far below the step from failing to passing, so that it only orders the regions that fail.
_TIE_BREAK = 1e-3


def grades(figures: Figures, tally: Floats) -> Floats:
    """(regions, requirements): 1 if it passes, and else about 0, or less where it is worse."""
    found = np.ones((len(tally), len(figures.layout.settings.limits)))
    for own, metric in zip(found.T, figures.layout.settings.limits, strict=True):
        own[figures.may_be_undefined(tally, metric)] = 0
        for kind in metric.rates:
            corners = figures.corners(tally, kind, figures.layout.pairs(metric), metric.is_ratio)
            fails = ~_passes(figures, corners, metric)
            slack = corners.contrasts[fails].clip(-1, 1) - 1
            np.minimum.at(own, corners.region[fails], _TIE_BREAK * slack)
    return found


def _passes(figures: Figures, corners: Corners, metric: Metric) -> Flags:
    bar, confidence = figures.layout.bar(metric), figures.layout.settings.confidence
    passes = corners.contrasts - figures.rounding >= bar
    if confidence is None:
        return passes
    risk, hits = (1 - confidence) / 2, np.nan_to_num(corners.rates) * corners.sizes
    # A region with a corner that is below the bar has failed already.
    at = np.flatnonzero(~np.isin(corners.region, corners.region[~passes]))
    low = lower_limit(hits[0, at], corners.sizes[0, at], risk * _OUTERMOST)
    high = upper_limit(hits[1, at], corners.sizes[1, at], risk * _OUTERMOST)
    if len(at := at[contrast(low, high, is_ratio=metric.is_ratio) < bar]):
        figures.work += _WORK_OF_A_TEST * len(at)
        passes[at] = least_contrasts(hits[:, at], corners.sizes[:, at], risk, metric) >= bar
    return passes


def least_contrasts(hits: Floats, sizes: Floats, risk: float, metric: Metric) -> Floats:
    """Lower confidence limits on the first rate against the second. The arrays are (2, pairs)."""
    counts, places = np.unique(np.r_[hits, sizes].round(9), axis=1, return_inverse=True)
    first, second = Shares.counted(counts[0], counts[2]), Shares.counted(counts[1], counts[3])
    pairs = np.column_stack([np.arange(len(first))] * 2)
    return lower_limits(first, second, pairs, risk, is_ratio=metric.is_ratio)[places.ravel()]
