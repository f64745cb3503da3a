"""Models that decide from another model's scores: by a threshold, or after calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from evenhand.readers.estimators.boosters import as_classifier
from evenhand.readers.preprocessing.pipelines import behaves_as, unwrap


@dataclass(frozen=True, eq=False)
class Thresholded:
    """Decides one class where its probability reaches a threshold, and else the likeliest other."""

    estimator: Any
    threshold: float
    position: int
    """Of that class, among `classes_`."""

    @property
    def classes_(self) -> Any:
        return np.asarray(self.estimator.classes_)

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator.n_features_in_)

    def predict_proba(self, rows: Any) -> Any:
        return self.estimator.predict_proba(rows)

    def predict(self, rows: Any) -> Any:
        chances = np.array(self.predict_proba(rows))
        reached = chances[:, self.position] >= self.threshold
        chances[:, self.position] = np.where(reached, np.inf, -np.inf)
        return self.classes_[chances.argmax(axis=1)]


@dataclass(frozen=True, eq=False)
class Parts:
    steps: list[Any]
    """All the transformers before the estimator, inside the wrappers or not."""
    wrappers: list[Any]
    """Thresholds and calibrations, outermost first."""
    estimator: Any


def parts_of(model: Any) -> Parts:
    """As `unwrap`, and also through wrappers, which need not decide as their estimator does."""
    steps, estimator = unwrap(model)
    if (inner := wrapped_by(estimator)) is None:
        return Parts(steps, [], as_classifier(estimator))
    rest = parts_of(inner)
    return Parts(steps + rest.steps, [estimator, *rest.wrappers], rest.estimator)


def wrapped_by(model: Any) -> Any:
    """The model whose scores this one uses, or None. Of several calibrated ones, the first."""
    if isinstance(model, Thresholded):
        return model.estimator
    if behaves_as(model, FixedThresholdClassifier, "predict"):
        return getattr(model, "estimator_", model.estimator)
    if behaves_as(model, TunedThresholdClassifierCV, "predict"):
        return getattr(model, "estimator_", None)
    if behaves_as(model, CalibratedClassifierCV, "predict", "predict_proba"):
        members = getattr(model, "calibrated_classifiers_", None)
        return members[0].estimator if members else None
    return None
