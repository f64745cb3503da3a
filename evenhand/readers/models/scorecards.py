"""optbinning's scorecards: each column is binned, and a linear model or points add up the bins."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from evenhand.ir.models import Model
from evenhand.ir.schema import Floats
from evenhand.readers.estimators.adapters import EstimatorAdapter
from evenhand.readers.estimators.boosters import loaded
from evenhand.readers.estimators.features import Features, precision_of
from evenhand.readers.models import linear, regressors
from evenhand.readers.models.cuts import Lead, Question
from evenhand.readers.preprocessing.pipelines import NotCompilable, behaves_as
from evenhand.support.errors import InputError

_STEPWISE = ("OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning")


class BinnedModel(EstimatorAdapter):
    """A BinningProcess, and an estimator of what `transform` makes of the bins."""

    def __init__(
        self, model: Any, process: Any, transform: Callable[[Any], Any], estimator: Any
    ) -> None:
        names = process.variable_names
        super().__init__(model, names, len(names), getattr(estimator, "classes_", None))
        self.process, self.transform, self.estimator = process, transform, estimator
        self.precision = precision_of(getattr(estimator, "coef_", np.zeros(0)).dtype)

    def inputs_among(self, listed: Sequence[str]) -> list[str]:
        return [name for name in listed if name in self.feature_names_in_]

    def is_row_by_row(self) -> bool:
        is_plain = type(self.process) in loaded("optbinning", "BinningProcess")
        return is_plain and (self.estimator is None or _is_linear(self.estimator))

    def origins(self) -> list[int]:
        if not self.is_row_by_row():
            raise NotCompilable("a scorecard is compiled over a BinningProcess and a linear model")
        return list(self._binnings())

    def _binnings(self) -> dict[int, Any]:
        """Those of the inputs that it selected."""
        names, selected = self.feature_names_in_, self.process.get_support(indices=True)
        return {int(at): self.process.get_binned_variable(names[at]) for at in selected}

    def categories(self) -> dict[int, list[Any]]:
        return {
            at: [value for members in own.splits for value in members]
            for at, own in self._binnings().items()
            if getattr(own, "dtype", None) == "categorical"
        }

    def edges(self, position: int) -> Floats:
        if (binning := self._binnings().get(position)) is None:
            return np.zeros(0)
        if type(binning) not in loaded("optbinning", *_STEPWISE) or binning.dtype != "numerical":
            raise NotCompilable(f"{type(binning).__name__} does not cut numbers into constant bins")
        special = [] if binning.special_codes is None else binning.special_codes
        codes = special.values() if isinstance(special, dict) else [special]
        numbers = pd.Series([code for own in codes for code in np.atleast_1d(own)], dtype=object)
        special = pd.to_numeric(numbers, errors="coerce").dropna()
        return np.concatenate([binning.splits, special], dtype=float)

    def intake(self, matrix: Any) -> Any:
        return self.transform(matrix)

    def read(self, features: Features, question: Question) -> Model:
        read_linear = regressors.read_linear if self.gives_scores else linear.read
        return read_linear(self.estimator, features, question)


class ScorecardPoints(BinnedModel):
    """A Scorecard's method `score`."""

    def __init__(self, scorecard: Any) -> None:
        empirical = {"metric_special": "empirical", "metric_missing": "empirical"}
        process = _process_of(scorecard)
        indices = partial(process.transform, metric="indices", **empirical)
        super().__init__(scorecard, process, indices, None)

    def predict(self, rows: Any) -> Any:
        return self.model.score(rows)

    def read(self, features: Features, question: Question) -> Model:
        table, points = self.model.table(), []
        for at, name in enumerate(self.process.get_support(names=True)):
            own = table.Points[table.Variable == name].to_numpy(float)
            points.append(own[features.values(at).astype(int), None])
        bases = np.array([self.model.intercept_], dtype=float)
        return linear.read_points(points, bases, features, [Lead(0, None, question.cut)])


def of_scorecard(scorecard: Any) -> BinnedModel:
    process = _process_of(scorecard)
    metrics = {
        name: getattr(scorecard, f"_{name}") for name in ("metric_special", "metric_missing")
    }
    transform = partial(process.transform, **metrics)
    return BinnedModel(scorecard, process, transform, scorecard.estimator_)


def _process_of(scorecard: Any) -> Any:
    if scorecard.binning_process_ is None:
        raise InputError("Fit the model Scorecard first: it is not fitted.")
    return scorecard.binning_process_


def of_pipeline(steps: Sequence[Any], estimator: Any) -> BinnedModel | None:
    """A scorecard that is written as a Pipeline: a BinningProcess, and a linear model."""
    is_binned = len(steps) == 1 and type(steps[0]) in loaded("optbinning", "BinningProcess")
    if not (is_binned and _is_linear(estimator) and hasattr(estimator, "coef_")):
        return None
    return BinnedModel(make_pipeline(*steps, estimator), steps[0], steps[0].transform, estimator)


def _is_linear(estimator: Any) -> bool:
    methods = ("predict", "predict_proba", "decision_function")
    return behaves_as(estimator, linear.KINDS + regressors.LINEAR, *methods)
