"""Claim: these models keep the order of their inputs even where rounding decides.

Rounding never reverses an order. So a floating-point sum does not fall unless one of its terms
does, and neither does a threshold on it, or on its logistic.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from evenhand.ir.schema import Column
from evenhand.readers.estimators.decisions import BlackBox
from evenhand.readers.estimators.features import tabulate
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.estimators.wrappers import CutRegressor, Thresholded, parts_of
from evenhand.readers.models import linear, regressors
from evenhand.readers.models.questions import is_average
from evenhand.readers.models.registered import RegisteredLinear
from evenhand.readers.preprocessing.pipelines import NotCompilable, as_array, behaves_as

_LINEAR = (*linear.KINDS, *regressors.LINEAR, RegisteredLinear)
_THRESHOLDS = (CutRegressor, Thresholded, FixedThresholdClassifier, TunedThresholdClassifierCV)


def keeps_order(model: Any) -> bool:
    """Whether all that follows the estimator's score is monotone, with its rounding."""
    return all(
        isinstance(each, _THRESHOLDS)
        or (
            isinstance(each, CalibratedClassifierCV)
            and each.method == "sigmoid"
            and not is_average(each)
        )
        for each in parts_of(model).wrappers
    )


def moves_one_way(
    model: Any, black_box: BlackBox, columns: Mapping[str, Column], name: str
) -> bool:
    """Whether it has one linear score, whose terms all rise, or all fall, along a column's values.

    Gaps are left aside.
    """
    parts = parts_of(model)
    estimator, methods = parts.estimator, ("predict", "predict_proba", "decision_function")
    # libsvm sums over its support vectors, whose terms move both ways.
    if not behaves_as(estimator, _LINEAR, *methods) or hasattr(estimator, "kernel"):
        return False
    weights = np.atleast_2d(as_array(estimator.coef_))
    if len(weights) > 1 or not keeps_order(model):
        return False
    names = fitted_names(model, black_box.inputs) or black_box.inputs
    try:
        features = tabulate(parts.steps, names, columns, black_box.as_input, lambda matrix: matrix)
    except NotCompilable:  # A feature of several columns.
        return False
    present = columns[name].values.notna().to_numpy()
    ways = {
        way
        for feature in features.positions.get(name, ())
        for way in np.sign(np.diff(features.values(feature)[present]))
        * np.sign(weights[0, feature])
    }
    return name in features.positions and (ways <= {0, 1} or ways <= {0, -1})
