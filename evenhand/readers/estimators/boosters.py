"""XGBoost's and LightGBM's objects, told apart without importing either library."""

import json
import sys
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from evenhand.support.errors import InputError

LOGISTIC = ("binary:logistic", "reg:logistic")
SOFTMAX = ("multi:softprob", "multi:softmax")

Section = dict[str, str]
"""The lines `name=value` of one part of LightGBM's text."""


def loaded(library: str, *names: str) -> tuple[type, ...]:
    """A library's classes. There are none, and so no objects of them, until it is imported."""
    module = sys.modules.get(library)
    return tuple(getattr(module, name) for name in names if hasattr(module, name))


class NativeClassifier(ABC):
    """A library's own Booster, which gives only scores, as a classifier."""

    library: str
    objectives: tuple[str, ...]
    """Those of a classifier."""

    def __init__(self, booster: Any) -> None:
        self.booster = booster
        if self.objective not in self.objectives:
            raise InputError(
                f"A classifier is needed, and this Booster's objective is {self.objective!r}. "
                "Pass a function that turns its scores into decisions."
            )
        self.classes_: Any = np.arange(max(self._score_count(), 2))

    @property
    @abstractmethod
    def objective(self) -> str: ...

    @abstractmethod
    def _score_count(self) -> int: ...

    @abstractmethod
    def _chances(self, rows: Any) -> Any: ...

    def predict_proba(self, rows: Any) -> Any:
        chances = self._chances(rows)
        if chances.ndim == 1:
            return np.column_stack([1 - chances, chances])
        if chances.shape[1] != self._score_count():
            raise InputError("The Booster predicts several labels for each row, not one class.")
        return chances

    def predict(self, rows: Any) -> Any:
        return self.classes_[self.predict_proba(rows).argmax(axis=1)]


class NativeXGBoost(NativeClassifier):
    library = "xgboost"
    objectives = (*LOGISTIC, *SOFTMAX, "binary:hinge", "binary:logitraw")
    best_iteration: int | None = None
    """The last round to use. A Booster of itself uses them all."""

    @cached_property
    def _settings(self) -> Any:
        return json.loads(self.booster.save_config())["learner"]

    @property
    def objective(self) -> str:
        return str(self._settings["objective"]["name"])

    def _score_count(self) -> int:
        return int(self._settings["learner_model_param"]["num_class"])

    @property
    def n_features_in_(self) -> int:
        return int(self.booster.num_features())

    @property
    def feature_names_in_(self) -> list[str] | None:
        return self.booster.feature_names  # type: ignore[no-any-return]

    def _chances(self, rows: Any) -> Any:
        from xgboost import DMatrix

        squash = {"binary:logitraw": expit, "multi:softmax": lambda raw: softmax(raw, axis=1)}
        scores = self.booster.predict(
            DMatrix(rows, enable_categorical=True),
            output_margin=self.objective in squash,
            iteration_range=(0, 0 if self.best_iteration is None else self.best_iteration + 1),
        )
        return squash[self.objective](scores) if self.objective in squash else scores


class NativeLightGBM(NativeClassifier):
    library = "lightgbm"
    objectives = ("binary", "cross_entropy", "multiclass", "multiclassova")

    @cached_property
    def objective(self) -> str:
        return sections_of(self.booster, 1)[0].get("objective", "custom").split()[0]

    def _score_count(self) -> int:
        return int(self.booster.num_model_per_iteration())

    @property
    def n_features_in_(self) -> int:
        return int(self.booster.num_feature())

    @property
    def feature_names_in_(self) -> list[str]:
        return list(self.booster.feature_name())

    def _chances(self, rows: Any) -> Any:
        return self.booster.predict(rows)


def as_classifier(model: Any) -> Any:
    """The model itself, unless it is a native Booster."""
    for kind in (NativeXGBoost, NativeLightGBM):
        if isinstance(model, loaded(kind.library, "Booster")):
            return kind(model)
    return model


def xgboost_of(estimator: Any) -> Any:
    """The XGBoost Booster of a fitted estimator, or None."""
    if isinstance(estimator, loaded("xgboost", "XGBModel")):
        return getattr(estimator, "_Booster", None)
    return estimator.booster if isinstance(estimator, NativeXGBoost) else None


def lightgbm_of(estimator: Any) -> Any:
    """The LightGBM Booster of a fitted estimator, or None."""
    if isinstance(estimator, loaded("lightgbm", "LGBMModel")):
        return getattr(estimator, "_Booster", None)
    return estimator.booster if isinstance(estimator, NativeLightGBM) else None


def learner_of(booster: Any) -> Any:
    """An XGBoost Booster as the JSON that it saves."""
    return json.loads(booster.save_raw("json"))["learner"]


def forest_of(learner: Any) -> Any:
    """Dart keeps its trees one level down."""
    return learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]


def dart_weights(learner: Any) -> list[float]:
    """What each tree is multiplied by. Empty without dropout. Releases keep it in two places."""
    places = learner["gradient_booster"] | forest_of(learner)
    return list(places.get("weight_drop", ()))


def sections_of(booster: Any, rounds: int | None = None) -> tuple[Section, list[Section]]:
    """LightGBM's header and trees, by default up to the best iteration, as `predict` goes."""
    text = booster.model_to_string(num_iteration=rounds).partition("\nend of trees")[0]
    header, *trees = (
        dict(line.partition("=")[::2] for line in block.split("\n"))
        for block in text.split("\nTree=")
    )
    return header, trees
