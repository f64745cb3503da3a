"""Exact confidence limits for a share, rounded outward."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainccinv, betaincinv

from evenhand.ir.bounds import Bounds

# Far above the error of SciPy's inverse beta function, far below anything a user can see.
_MARGIN = 1e-12


def lower_limit(successes: ArrayLike, trials: ArrayLike, risk: ArrayLike) -> NDArray[np.float64]:
    """Clopper-Pearson: the true share is below this with probability at most `risk`."""
    hits = np.asarray(successes, dtype=float)
    limit = betaincinv(np.maximum(hits, 1), np.asarray(trials) - hits + 1, risk)
    return np.where(hits > 0, limit * (1 - _MARGIN), 0.0)


def upper_limit(successes: ArrayLike, trials: ArrayLike, risk: ArrayLike) -> NDArray[np.float64]:
    """Clopper-Pearson: the true share is above this with probability at most `risk`."""
    hits = np.asarray(successes, dtype=float)
    misses = np.asarray(trials) - hits
    limit = betainccinv(hits + 1, np.maximum(misses, 1), risk)
    return np.where(misses > 0, np.minimum(limit * (1 + _MARGIN), 1.0), 1.0)


def intervals(
    successes: ArrayLike, trials: ArrayLike, confidence: float, family: int
) -> list[Bounds]:
    """Two-sided intervals, of which any `family` hold together with this confidence."""
    risk = (1 - confidence) / (2 * family)
    lowers, uppers = lower_limit(successes, trials, risk), upper_limit(successes, trials, risk)
    return list(map(Bounds.probability, lowers, uppers))
