"""The Neyman-Pearson radius of randomized smoothing: the poisoned rows that a prediction survives.

Claim: with at most the returned number of rows poisoned, the top class stays more likely than any
other. It does when the most that the top class can lose and the most that a rival can gain leave
it ahead (see regions.py). Fewer poisoned rows, or fewer altered values, are never worse, so a
search finds the largest number. It starts from two closed forms that are certificates themselves.

Rounding: masses are sums of products of positive numbers, with a relative error under 2e-11 at the
largest table. The bound is concave in the allowed mass, so its error is no larger than a few times
that, and every comparison must be won by a wider margin.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.errors import InputError, require_count, require_number
from evenhand.verifiers.poisoning.regions import MOST_STEPS, Regions, Threat, highest

MOST_ROWS = 10**9

_MARGIN = 2e-10
_COUNTS_AT_ONCE = 256


def poisoning_radius(
    p_top: ArrayLike,
    p_runner_up: ArrayLike,
    *,
    rows: int,
    bag_size: int,
    keep: float,
    categories: float = 2,
    changes: int = 1,
    backdoor: bool = False,
) -> int | Integers:
    """The largest certified number of poisoned training rows, or -1 if not even 0 is certified.

    Parameters
    ----------
    p_top, p_runner_up
        A lower bound on the probability of the top class, and an upper bound on that of every
        other class. Numbers, or arrays that broadcast together.
    rows, bag_size
        Each model is trained on `bag_size` draws, with replacement, from `rows` rows.
    keep
        The chance that noise leaves a value alone. 1 is plain bagging.
    categories
        The number of values that an altered feature or label can take; the largest, if they
        differ. ``math.inf`` stands for noise that blanks a value.
    changes
        The values altered in each poisoned row. An altered label counts as one.
    backdoor
        Whether as many values are altered in the test row, which is then smoothed too.
    """
    for name, count in {"rows": rows, "bag_size": bag_size, "changes": changes}.items():
        require_count(name, count, 1, MOST_ROWS)
    if categories != math.inf:
        require_count("categories", categories, 2)
    categories = math.inf if categories > MOST_ROWS else categories
    require_number("keep", keep, 1 / categories, 1)
    if not isinstance(backdoor, bool | np.bool_):
        raise InputError(f"backdoor must be True or False, not {backdoor!r}.")
    threat = Threat(int(rows), int(bag_size), float(keep), categories, int(changes), bool(backdoor))
    top, runner_up = _probabilities("p_top", p_top), _probabilities("p_runner_up", p_runner_up)
    try:
        top, runner_up = np.broadcast_arrays(top, runner_up)
    except ValueError:
        shapes = f"{top.shape} and {runner_up.shape}"
        raise InputError(f"p_top and p_runner_up have the unlike shapes {shapes}.") from None
    radii = np.full(top.shape, -1, dtype=np.int64)
    ahead = top > runner_up
    radii[ahead] = _search(threat, top[ahead], runner_up[ahead])
    return radii if radii.ndim else int(radii)


def _probabilities(name: str, given: ArrayLike) -> Floats:
    try:
        numbers = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a probability or an array, not {given!r:.60}.") from None
    if len(outside := numbers[~((numbers >= 0) & (numbers <= 1))]):
        raise InputError(f"{name} must lie between 0 and 1, not at {outside[0]}.")
    return numbers


def _search(threat: Threat, top: Floats, runner_up: Floats) -> Integers:
    """Double the stride until a count fails, then halve the gap. All entries move together."""
    proved = np.maximum(kl_radius(threat, top, runner_up), bagging_radius(threat, top, runner_up))
    if threat.changes > MOST_STEPS:
        return proved
    regions, failed, stride = Regions(threat), np.full(len(top), threat.rows + 1), 1
    while len(undecided := np.flatnonzero(failed - proved > 1)):
        low, high = proved[undecided], failed[undecided]
        tried = np.minimum(low + min(stride, threat.rows), (low + high) // 2)
        holds = _survives(regions, tried, top[undecided], runner_up[undecided])
        proved[undecided[holds]] = tried[holds]
        failed[undecided[~holds]] = tried[~holds]
        stride = max(2 * stride, int(low.min()))
    return proved


def _survives(regions: Regions, poisoned: Integers, top: Floats, runner_up: Floats) -> Flags:
    counts, position = np.unique(poisoned, return_inverse=True)
    holds = np.empty(len(poisoned), dtype=bool)
    for start in range(0, len(counts), _COUNTS_AT_ONCE):
        clean = regions.masses(counts[start : start + _COUNTS_AT_ONCE])
        these = np.flatnonzero((position >= start) & (position < start + _COUNTS_AT_ONCE))
        allowed = np.concatenate([1 - top[these], runner_up[these]])
        worst = highest(clean, clean[:, ::-1], np.tile(position[these] - start, 2), allowed)
        not_top, rival = np.split(worst, 2)
        holds[these] = 1 - not_top > rival + _MARGIN
    return holds


def bagging_radius(threat: Threat, top: Floats, runner_up: Floats) -> Integers:
    """The radius if every bag that draws a poisoned row votes for the rival."""
    if threat.backdoor:
        return np.full(len(top), -1)
    spoilt_bags = np.maximum(top - runner_up - _MARGIN, 0) / 2
    share = -np.expm1(np.log1p(-spoilt_bags) / threat.bag_size)
    return np.asarray(np.floor(share * threat.rows), dtype=np.int64)


def kl_radius(threat: Threat, top: Floats, runner_up: Floats) -> Integers:
    """The radius within which the KL divergence is too small to bring the two classes level."""
    if threat.swap == 0:
        return np.full(len(top), -1)
    ulps = 1e-15
    per_value = (threat.keep - threat.swap + ulps) * (math.log(threat.keep / threat.swap) + ulps)
    overlap = (1 - top) - runner_up + 2 * np.sqrt(top * runner_up)
    with np.errstate(divide="ignore"):
        needed = -np.log(overlap * (1 + _MARGIN))
    draws = needed / (per_value * threat.changes * (1 + _MARGIN)) - threat.backdoor
    radius = np.floor(draws * threat.rows / threat.bag_size)
    return np.asarray(radius.clip(-1, threat.rows), dtype=np.int64)
