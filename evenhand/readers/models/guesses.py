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
        features, cuts, *_ = lightgbm_trees.splits_of(booster)
    elif (booster := xgboost_of(parts.estimator)) is not None:
        learner = learner_of(booster)
        trees = (
            [] if learner["gradient_booster"]["name"] == "gblinear" else forest_of(learner)["trees"]
        )
        features, cuts, left = (
            np.array([number for tree in trees for number in tree[name]])
            for name in ("split_indices", "split_conditions", "left_children")
        )
        features, cuts = features[left >= 0], cuts[left >= 0].astype(np.float32)
        # From halfway, a value rounds up to a float32.
        cuts = (cuts.astype(float) + np.nextafter(cuts, -np.inf)) / 2
    else:
        return {}
    names = fitted_names(model, inputs) or inputs
    is_real = np.isfinite(cuts)
    return {name: np.unique(cuts[is_real & (features == at)]) for at, name in enumerate(names)}
