"""Where a bare booster's tests probably change. A good guess only spares `ranges` its search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evenhand.ir.schema import Floats
from evenhand.readers.estimators.boosters import forest_of, learner_of, lightgbm_of, xgboost_of
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.models import lightgbm_trees


def likely_cuts(model: Any, inputs: Sequence[str]) -> dict[str, Floats]:
    """For each input. Empty for any other model, and behind steps that may change the values."""
    parts = parts_of(model)
    if parts.steps:
        return {}
    if (booster := lightgbm_of(parts.estimator)) is not None:
        tests = [(t.feature, t.threshold, t.left) for t in lightgbm_trees.trees_of(booster)]
    elif (booster := xgboost_of(parts.estimator)) is not None:
        learner = learner_of(booster)
        trees = (
            [] if learner["gradient_booster"]["name"] == "gblinear" else forest_of(learner)["trees"]
        )
        tests = [(t["split_indices"], t["split_conditions"], t["left_children"]) for t in trees]
    else:
        return {}
    if not tests:
        return {}
    features, cuts, left = map(np.concatenate, zip(*tests, strict=True))
    if lightgbm_of(parts.estimator) is None:  # From halfway, a value rounds up to a float32.
        cuts = cuts.astype(np.float32)
        cuts = (cuts.astype(float) + np.nextafter(cuts, -np.inf)) / 2
    names = fitted_names(model, inputs) or inputs
    is_test = (left >= 0) & np.isfinite(cuts)
    return {name: np.unique(cuts[is_test & (features == at)]) for at, name in enumerate(names)}
