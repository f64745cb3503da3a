"""Models that decide from another model's scores: by a threshold, or after calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from evenhand.readers.estimators.boosters import loaded
from evenhand.readers.estimators.libraries import adapted
from evenhand.readers.models.cuts import Cut
from evenhand.readers.models.scorecards import of_pipeline
from evenhand.readers.preprocessing.pipelines import behaves_as, unwrap
from evenhand.readers.tables.numbers import read_numbers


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
class CutRegressor:
    """Decides True where a regressor's prediction passes a cut, whose two ends are one."""

    estimator: Any
    cut: Cut

    @property
    def classes_(self) -> Any:
        return np.array([False, True])

    def predict(self, rows: Any) -> Any:
        scores = pd.Series(np.ravel(self.estimator.predict(rows)))
        numbers = read_numbers(scores, "threshold", "the model's predictions")
        return (numbers >= self.cut.surely) != self.cut.inverted


@dataclass(frozen=True, eq=False)
class Parts:
    steps: list[Any]
    """All the transformers before the estimator, inside the wrappers or not."""
    wrappers: list[Any]
    """Thresholds and calibrations, outermost first."""
    estimator: Any


def parts_of(model: Any) -> Parts:
    """As `unwrap`, and also through wrappers, which need not decide as their estimator does."""
    steps, estimator = unwrap_fitted(model)
    if (inner := wrapped_by(estimator)) is None:
        scorecard = of_pipeline(steps, estimator)
        return Parts([], [], scorecard) if scorecard else Parts(steps, [], adapted(estimator))
    rest = parts_of(inner)
    return Parts(steps + rest.steps, [estimator, *rest.wrappers], rest.estimator)


def unwrap_fitted(model: Any) -> tuple[list[Any], Any]:
    """As `unwrap`, and also through fairlearn's GridSearch and imbalanced-learn's Pipeline.

    Samplers act only in `fit`. So this is for predictions alone: what reasons about training
    must not pass over them.
    """
    steps, final = unwrap(model)
    if type(final) in loaded("fairlearn.reductions", "GridSearch") and hasattr(final, "best_idx_"):
        inner, final = unwrap_fitted(final.predictors_[final.best_idx_])
        return steps + inner, final
    if type(final) not in loaded("imblearn.pipeline", "Pipeline"):
        return steps, final
    own = [step for _, step in final.steps[:-1] if not isinstance(step, str | None)]
    inner, final = unwrap_fitted(final.steps[-1][1])
    return steps + [step for step in own if not hasattr(step, "fit_resample")] + inner, final


def wrapped_by(model: Any) -> Any:
    """The model whose scores this one uses, or None. Of several calibrated ones, the first."""
    if isinstance(model, Thresholded | CutRegressor):
        return model.estimator
    if behaves_as(model, FixedThresholdClassifier, "predict"):
        return getattr(model, "estimator_", model.estimator)
    if behaves_as(model, TunedThresholdClassifierCV, "predict"):
        return getattr(model, "estimator_", None)
    if behaves_as(model, CalibratedClassifierCV, "predict", "predict_proba"):
        members = getattr(model, "calibrated_classifiers_", None)
        return members[0].estimator if members else None
    return None
