"""XGBoost's and LightGBM's objects, told apart without importing either library."""

import json
import sys
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.ir.errors import InputError
from evenhand.ir.schema import Floats, Integers

_OBJECTIVES = {
    "xgboost": (
        "binary:hinge binary:logistic binary:logitraw reg:logistic multi:softmax multi:softprob"
    ),
    "lightgbm": "binary cross_entropy multiclass multiclassova",
}


def loaded(library: str, *names: str) -> tuple[type, ...]:
    """A library's classes. There are none, and so no objects of them, until it is imported."""
    module = sys.modules.get(library)
    return tuple(getattr(module, name) for name in names if hasattr(module, name))


class NativeClassifier:
    """A library's own Booster, which gives only scores, as a classifier of 0, 1 and so on."""

    library: str

    def __init__(self, booster: Any) -> None:
        self.booster = booster

    @property
    def objective(self) -> str:
        raise NotImplementedError

    def _require_classifier(self) -> None:
        if self.objective not in _OBJECTIVES[self.library].split():
            raise InputError(
                f"A classifier is needed, and this Booster's objective is {self.objective!r}. "
                "Pass a function that turns its scores into decisions."
            )

    def predict_proba(self, rows: Any) -> Floats:
        raise NotImplementedError

    def predict(self, rows: Any) -> Integers:
        return self.predict_proba(rows).argmax(axis=1)


class NativeXGBoost(NativeClassifier):
    library = "xgboost"

    @cached_property
    def _settings(self) -> Any:
        return json.loads(self.booster.save_config())["learner"]

    @property
    def objective(self) -> str:
        return str(self._settings["objective"]["name"])

    @property
    def classes_(self) -> Integers:
        self._require_classifier()
        return np.arange(max(int(self._settings["learner_model_param"]["num_class"]), 2))

    @property
    def n_features_in_(self) -> int:
        return int(self.booster.num_features())

    @property
    def feature_names_in_(self) -> list[str] | None:
        return self.booster.feature_names  # type: ignore[no-any-return]

    def predict_proba(self, rows: Any) -> Floats:
        from scipy.special import expit, softmax
        from xgboost import DMatrix

        squash = {"binary:logitraw": expit, "multi:softmax": lambda raw: softmax(raw, axis=1)}
        is_raw = self.objective in squash
        scores = self.booster.predict(DMatrix(rows, enable_categorical=True), output_margin=is_raw)
        return _by_class(squash[self.objective](scores) if is_raw else scores, len(self.classes_))


class NativeLightGBM(NativeClassifier):
    library = "lightgbm"

    @cached_property
    def objective(self) -> str:
        header = self.booster.dump_model(num_iteration=1)
        return str(header.get("objective", "custom").split()[0])

    @property
    def classes_(self) -> Integers:
        self._require_classifier()
        return np.arange(max(self.booster.num_model_per_iteration(), 2))

    @property
    def n_features_in_(self) -> int:
        return int(self.booster.num_feature())

    @property
    def feature_names_in_(self) -> list[str]:
        return list(self.booster.feature_name())

    def predict_proba(self, rows: Any) -> Floats:
        return _by_class(self.booster.predict(rows), len(self.classes_))


def _by_class(scores: Floats, classes: int) -> Floats:
    if scores.ndim == 1:
        return np.column_stack([1 - scores, scores])
    if scores.shape[1] != classes or (classes == 2 and not np.allclose(scores.sum(axis=1), 1)):
        raise InputError("The Booster predicts several labels for each row, not one class.")
    return scores


def as_classifier(model: Any) -> Any:
    """The model itself, unless it is a native Booster."""
    for kind in (NativeXGBoost, NativeLightGBM):
        if isinstance(model, loaded(kind.library, "Booster")):
            return kind(model)
    return model


def xgboost_of(estimator: Any) -> Any:
    """The XGBoost Booster of a fitted classifier, or None."""
    if isinstance(estimator, loaded("xgboost", "XGBClassifier")):
        return getattr(estimator, "_Booster", None)
    return estimator.booster if isinstance(estimator, NativeXGBoost) else None


def lightgbm_of(estimator: Any) -> Any:
    """The LightGBM Booster of a fitted classifier, or None."""
    if isinstance(estimator, loaded("lightgbm", "LGBMClassifier")):
        return getattr(estimator, "_Booster", None)
    return estimator.booster if isinstance(estimator, NativeLightGBM) else None


def learner_of(booster: Any) -> Any:
    """An XGBoost Booster as the JSON that it saves."""
    return json.loads(booster.save_raw("json"))["learner"]


def forest_of(learner: Any) -> Any:
    """Dart keeps its trees one level down."""
    return learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
