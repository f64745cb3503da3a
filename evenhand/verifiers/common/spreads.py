"""How far added and removed rows can move the spread that a scaler divides by."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import preprocessing

from evenhand.ir.bias import Bias, Kind
from evenhand.ir.certification import Task
from evenhand.ir.schema import Floats, is_numeric
from evenhand.readers.preprocessing.lineage import Lineage, Visit
from evenhand.readers.preprocessing.refitting import Change
from evenhand.support.errors import InputError

_UNBOUNDED = (0.0, math.inf)


def scalers_among(
    changes: Mapping[Visit, Change], lineage: Lineage, task: Task
) -> dict[int, tuple[str, Any]]:
    """By feature: the column, and the scaler that is refitted on its own values."""
    scalers = {
        at: (min(feature.sources), stage.visit.step)
        for at, feature in enumerate(lineage.features)
        for stage in feature.stages
        if changes.get(stage.visit) is Change.SCALE
    }
    for name, scaler in scalers.values():
        if not (is_numeric(task.train[name]) or task.train[name].dtype == bool):
            kind = type(scaler).__name__
            raise InputError(f"miss and fake refit {kind} on {name!r}. Make it hold numbers.")
    return scalers


def narrowest_range(values: Floats, bias: Bias) -> float:
    removed = min(bias.count(Kind.FAKE), len(values) - 1)
    return float((values[len(values) - removed - 1 :] - values[: removed + 1]).min())


def spread_ratios(scaler: Any, values: Floats, extent: Floats, bias: Bias) -> tuple[float, float]:
    """Bounds on the scaler's new spread, as multiples of its present one."""
    added, kept = bias.count(Kind.MISS), max(len(values) - bias.count(Kind.FAKE), 1)
    if type(scaler) is preprocessing.RobustScaler:
        percents = scaler.quantile_range if scaler.with_scaling else (50, 50)
        return _quantile_ratios(values, percents, len(values) - kept, added)
    # One huge value can round all the others to the same number, even without a scale.
    if not np.abs(extent).max() < 1e100:
        return _UNBOUNDED
    if not getattr(scaler, "with_std", True):
        return 1.0, 1.0
    narrowest = narrowest_range(values, bias)
    if added and not narrowest:  # An added row could make the spread as small as it likes.
        return _UNBOUNDED
    if values[0] == values[-1]:
        return 1.0, 1.0
    steps = np.diff(values)
    smallest_step = steps[steps > 0].min()
    most: float
    if type(scaler) is preprocessing.MinMaxScaler:
        now, least, most = np.ptp(values), max(narrowest, smallest_step), np.ptp(extent)
    elif type(scaler) is preprocessing.MaxAbsScaler:
        sizes = np.sort(np.abs(values))
        now, least, most = sizes[-1], max(sizes[kept - 1], smallest_step / 2), np.abs(extent).max()
    else:
        deviations = values - values.mean()
        farthest = np.abs(extent - values.mean()).max()
        now = values.std()
        least = max(
            math.sqrt(_least_sum_of_squares(deviations, kept) / (kept + added)),
            smallest_step / math.sqrt(2 * (len(values) + added)),
        )
        most = math.sqrt(((deviations**2).sum() + added * farthest**2) / kept)
    return (least / now, most / now) if least > _noise(values, added, extent) else _UNBOUNDED


def _least_sum_of_squares(ordered: Floats, size: int) -> float:
    """About their own mean, among any `size` of the values. Adjacent ones attain it."""
    sums, squares = (np.concatenate([[0], np.cumsum(ordered**power)]) for power in (1, 2))
    windows = squares[size:] - squares[:-size] - (sums[size:] - sums[:-size]) ** 2 / size
    return max(float(windows.min() - 8 * len(ordered) * np.finfo(float).eps * squares[-1]), 0.0)


def _quantile_ratios(
    values: Floats, percents: tuple[float, float], removed: int, added: int
) -> tuple[float, float]:
    """The i-th smallest new value lies between the given ones at i - added and i + removed."""
    shares, last = np.array([*percents, 50]) / 100, len(values) - 1
    falls, rises = shares * removed + (1 - shares) * added, (1 - shares) * removed + shares * added
    places = shares * last + np.array([-falls, np.zeros(3), rises])
    if places.min() < 0 or places.max() > last:
        return _UNBOUNDED
    below, now, above = np.interp(places, np.arange(len(values)), values)
    least, most = below[1] - above[0], above[1] - below[0]
    if percents[0] == percents[1] or most == 0:
        return 1.0, 1.0
    spread = now[1] - now[0]
    return (least / spread, most / spread) if least > _noise(values, added, now) else _UNBOUNDED


def _noise(values: Floats, added: int, extent: Floats) -> float:
    """scikit-learn takes a spread near rounding error to be 1. This is well above where it does."""
    relative = max(10 * (len(values) + added), 1e7) * float(np.abs(extent).max())
    return float(np.finfo(float).eps) * max(relative, 1e10)
