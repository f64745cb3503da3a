"""Exact confidence limits for a share, rounded outward."""

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainccinv, betaincinv

from evenhand.ir.bounds import Bounds
from evenhand.support.errors import require_count, require_number

# Where SciPy gives NaN, a limit is 0 or 1.
# The margin is far above the error of its inverse beta function, and far below what users see.
_MARGIN = 1e-12


def lower_limit(successes: ArrayLike, trials: ArrayLike, risk: ArrayLike) -> NDArray[np.float64]:
    """Clopper-Pearson: the true share is below this with probability at most `risk`."""
    hits = np.asarray(successes, dtype=float)
    limit = betaincinv(np.where(hits > 0, hits, 1), np.asarray(trials) - hits + 1, risk)
    return np.where(hits > 0, np.fmax(limit * (1 - _MARGIN), 0.0), 0.0)


def upper_limit(successes: ArrayLike, trials: ArrayLike, risk: ArrayLike) -> NDArray[np.float64]:
    """Clopper-Pearson: the true share is above this with probability at most `risk`."""
    hits = np.asarray(successes, dtype=float)
    misses = np.asarray(trials) - hits
    limit = betainccinv(hits + 1, np.where(misses > 0, misses, 1), risk)
    return np.where(misses > 0, np.fmin(limit * (1 + _MARGIN), 1.0), 1.0)


def intervals(
    successes: ArrayLike, trials: ArrayLike, confidence: float, family: int
) -> list[Bounds]:
    """Two-sided intervals, of which any `family` hold together with this confidence."""
    risk = (1 - confidence) / (2 * family)
    lowers, uppers = lower_limit(successes, trials, risk), upper_limit(successes, trials, risk)
    return list(map(Bounds.probability, lowers, uppers))


def rows_needed(
    precision: float, *, groups: int = 2, confidence: float = 0.95, rate: float = 0.5
) -> int:
    """The rows that each group needs for its interval to stay within `precision` of its rate.

    Parameters
    ----------
    precision
        How far the interval may reach on either side, such as 0.01 for one percentage point.
    groups
        The number of groups, whose intervals share the risk.
    confidence
        For all groups together.
    rate
        The rate that you expect. One half needs about the most rows.
    """
    require_number("precision", precision, 1e-6, 1)
    require_count("groups", groups, least=1)
    require_number("confidence", confidence, 0, 1, strict=True)
    require_number("rate", rate, 0, 1)

    def is_enough(rows: int) -> bool:
        (interval,) = intervals([rate * rows], [rows], confidence, groups)
        return max(rate - interval.lower, interval.upper - rate) <= precision

    # Hoeffding's inequality gives a number that is enough.
    most = math.ceil(math.log(2 * groups / (1 - confidence)) / (2 * precision**2))
    return bisect_left(range(most), True, lo=1, key=is_enough)
