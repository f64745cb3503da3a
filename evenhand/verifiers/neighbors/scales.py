"""How far `miss` and `fake` can move the steps that are fitted on the training rows.

Claim: after any allowed additions and removals, the given rows that remain are ordered as by a
distance in which each feature's term is multiplied by some weight within `Scales.weights`.

Why: a scaler's shift cancels in a difference, so only its spread matters, and each kind of spread
is bounded below from the column's sorted values. A column that is constant in the remaining rows
adds the same to every distance, whatever its weight. So does a one-hot category that appears or
disappears. So does a flag for gaps that only added rows have. Other changes are refused.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import preprocessing

from evenhand.ir.bias import Bias, Kind
from evenhand.ir.certification import Task
from evenhand.ir.schema import Floats
from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.refitting import Change, refit_changes
from evenhand.verifiers.common.spreads import narrowest_range, scalers_among, spread_ratios
from evenhand.verifiers.common.targets import admitted_range
from evenhand.verifiers.neighbors.space import Space

MODELLED_CHANGES = (Change.SCALE, Change.CATEGORIES, Change.FLAGS)


@dataclass(frozen=True, eq=False)
class Scales:
    weights: Floats
    """The least and the greatest weight of each feature."""
    drift: Floats
    """How far a new center can move each feature. This matters to rounding alone."""
    heaviest: Floats
    """The greatest weight, counting a column that turns constant. For rounding too."""
    columns: tuple[str, ...] = ()
    """The columns whose scale can change."""
    unbounded: tuple[str, ...] = ()
    """Those for which no bound was found. Nothing can be certified then."""


def refitted_scalers(task: Task, space: Space) -> dict[int, tuple[str, Any]]:
    """By feature: the column, and the scaler that `miss` and `fake` refit on its own values."""
    if not (task.bias.of_kind(Kind.MISS) or task.bias.of_kind(Kind.FAKE)):
        return {}
    lineage = Lineage(space.steps, task.features)
    return scalers_among(refit_changes(lineage, task, MODELLED_CHANGES), lineage, task)


def bound_scales(
    task: Task, bias: Bias, space: Space, scalers: dict[int, tuple[str, Any]]
) -> Scales:
    width = space.points.shape[1]
    weights, drift, heaviest = np.ones((2, width)), np.zeros(width), np.ones(width)
    if not bias.count(Kind.MISS) + bias.count(Kind.FAKE):
        return Scales(weights, drift, heaviest)
    columns, unbounded = [], []
    for feature, (name, scaler) in scalers.items():
        columns.append(name)
        values = np.sort(task.train[name].to_numpy(dtype=float))
        extent = _extent(values, bias, name)
        least, most = spread_ratios(scaler, values, extent, bias)
        if not 0 < least <= most < math.inf:
            unbounded.append(name)
            continue
        margin = 1 + math.sqrt(space.rounding(1, 0))
        weights[:, feature] = np.array([1 / (most * margin), margin / least]) ** space.recipe.power
        points = space.points[:, feature]
        slope = np.ptp(points) / np.ptp(values) if np.ptp(values) else 1.0
        reach = np.abs(values if type(scaler) is preprocessing.RobustScaler else extent).max()
        drift[feature] = 2 * slope * reach + np.abs(points).max()
        if narrowest_range(values, bias) == 0:  # The scale may fall back to 1.
            least = min(least, 1 / (1 + 2 * reach))
        heaviest[feature] = (margin / least) ** space.recipe.power
    return Scales(
        weights, drift, heaviest, tuple(dict.fromkeys(columns)), tuple(dict.fromkeys(unbounded))
    )


def _extent(values: Floats, bias: Bias, name: str) -> Floats:
    """The least and the greatest value that the column can hold."""
    added = [admitted_range(term.target, name) for term in bias.of_kind(Kind.MISS) if term.count]
    lows, highs = zip((values[0], values[-1]), *added, strict=True)
    return np.array([min(lows), max(highs)], dtype=float)
