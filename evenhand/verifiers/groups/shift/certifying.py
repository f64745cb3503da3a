"""Claim: a requirement that fails under some allowed shift passes here with at most half the risk.

Take the shift and the pair of groups that are truly worst. They are fixed before the rows are
drawn, and some corner is at least as far apart as their rates on the rows. Every corner must pass,
so nothing is corrected for their number (an intersection-union test). A weighted rate is tested as
a count of its weight over the heaviest person's, whose variance is at least the rate's own.
"""

import numpy as np

from evenhand.ir.metrics import Metric
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.stats.contrasts import contrast, lower_limits
from evenhand.stats.intervals import lower_limit, upper_limit
from evenhand.stats.shares import Shares
from evenhand.verifiers.groups.shift.figures import Corners, Figures

# Each rate's own limit at this part of the risk makes a far stricter test, and a cheaper one.
_OUTERMOST = 1 / 8
_WORK_OF_A_TEST = 5
_MANY_CORNERS, _GRIDS = 200, (2**8, 2**10, 2**12)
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
    risk, rates = (1 - confidence) / 2, np.nan_to_num(corners.rates)

    def test(at: Integers, own: Floats) -> Flags:
        sizes = corners.sizes[:, at]
        counts, places = np.unique(np.r_[own * sizes, sizes], axis=1, return_inverse=True)
        low = lower_limit(counts[0], counts[2], risk * _OUTERMOST)
        high = upper_limit(counts[1], counts[3], risk * _OUTERMOST)
        is_clear = contrast(low, high, is_ratio=metric.is_ratio) >= bar
        if (near := counts[:, ~is_clear]).size:
            figures.work += _WORK_OF_A_TEST * near.shape[1]
            is_clear[~is_clear] = least_contrasts(near[:2], near[2:], risk, metric) >= bar
        return is_clear[places.ravel()]

    def still_open(at: Integers) -> Integers:
        return at[~np.isin(corners.region[at], corners.region[~passes])]

    at = still_open(np.arange(len(passes)))
    for grid in _GRIDS:
        if len(at) < _MANY_CORNERS:
            break
        # Rounded apart, many corners become one. Of those left, the worst often fails its region.
        apart = np.array([np.floor(rates[0, at] * grid), np.ceil(rates[1, at] * grid)]) / grid
        at = at[~test(at, apart)]
        at = at[np.argsort(corners.contrasts[at], kind="stable")]
        worst = at[np.unique(corners.region[at], return_index=True)[1]]
        passes[worst] = test(worst, rates[:, worst])
        at = still_open(np.setdiff1d(at, worst))
    passes[at] = test(at, rates[:, at])
    return passes


def least_contrasts(hits: Floats, sizes: Floats, risk: float, metric: Metric) -> Floats:
    """Lower confidence limits on the first rate against the second. The arrays are (2, pairs)."""
    counts, places = np.unique(np.r_[hits, sizes].round(9), axis=1, return_inverse=True)
    first, second = Shares.counted(counts[0], counts[2]), Shares.counted(counts[1], counts[3])
    pairs = np.column_stack([np.arange(len(first))] * 2)
    return lower_limits(first, second, pairs, risk, is_ratio=metric.is_ratio)[places.ravel()]
