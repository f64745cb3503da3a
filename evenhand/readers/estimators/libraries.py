"""Which adapter a model from another library gets. No library is imported to find out."""

from functools import lru_cache
from inspect import ismethod
from typing import Any

from evenhand.readers.estimators.boosters import as_classifier, loaded
from evenhand.readers.models.catboost_trees import CatBoostTrees, of_plain_catboost
from evenhand.readers.models.explainable_boosting import ExplainableBoosting
from evenhand.readers.models.glms import StatsmodelsFit
from evenhand.readers.models.onnx_models import OnnxModel
from evenhand.readers.models.registered import as_registered
from evenhand.readers.models.scorecards import ScorecardPoints, of_scorecard
from evenhand.readers.preprocessing.pipelines import behaves_as

_METHODS = ("predict", "predict_proba", "decision_function", "score")
_EXPLAINABLE = ("ExplainableBoostingClassifier", "ExplainableBoostingRegressor")

# Starting a session and reading a graph are slow, and one proof asks for the adapter many times.
_onnx_model = lru_cache(maxsize=2)(OnnxModel)


def adapted(model: Any) -> Any:
    """The model itself, unless it is a native Booster or has an adapter."""

    def is_from(library: str, *names: str, owner: Any = model) -> bool:
        return behaves_as(owner, loaded(library, *names), *_METHODS)

    if registered := as_registered(model):
        return registered
    if is_from("catboost", "CatBoostClassifier", "CatBoostRegressor"):
        return CatBoostTrees(model)
    if type(model) in loaded("catboost", "CatBoost"):
        return of_plain_catboost(model)
    if is_from("interpret.glassbox", *_EXPLAINABLE):
        return ExplainableBoosting(model)
    if is_from("optbinning", "Scorecard"):
        return of_scorecard(model)
    if ismethod(model) and model.__name__ == "score":
        is_points = is_from("optbinning", "Scorecard", owner=model.__self__)
        return ScorecardPoints(model.__self__) if is_points else model
    if is_from("statsmodels.base.wrapper", "ResultsWrapper") and StatsmodelsFit.takes(model):
        return StatsmodelsFit(model)
    return as_classifier(opened(model))


def opened(model: Any) -> Any:
    """The model itself, unless it is an ONNX graph or session. A large one is slow to look up."""
    if isinstance(model, loaded("onnx", "ModelProto")):
        return _onnx_model(model.SerializeToString())  # type: ignore[attr-defined]
    is_session = behaves_as(model, loaded("onnxruntime", "InferenceSession"), "run", *_METHODS)
    return _onnx_model(model) if is_session else model
