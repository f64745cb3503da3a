"""The models that are known to decide each row on its own, and so need no probing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from evenhand.readers.estimators.adapters import Adapter
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.preprocessing.lineage import Lineage

_LIBRARIES = ("evenhand", "lightgbm", "sklearn", "xgboost")
_PLAIN = """
    BernoulliNB CategoricalNB ComplementNB GaussianNB MultinomialNB
    DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor
    ExtraTreesClassifier ExtraTreesRegressor RandomForestClassifier RandomForestRegressor
    GradientBoostingClassifier GradientBoostingRegressor
    HistGradientBoostingClassifier HistGradientBoostingRegressor
    ElasticNet Lasso LinearRegression LogisticRegression LogisticRegressionCV Perceptron
    PassiveAggressiveClassifier Ridge RidgeClassifier RidgeClassifierCV SGDClassifier
    LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis MLPClassifier MLPRegressor
    KNeighborsClassifier KNeighborsRegressor NearestCentroid LinearSVC NuSVC SVC SVR
    LGBMClassifier LGBMRegressor NativeLightGBM XGBClassifier XGBRegressor XGBRFClassifier
    NativeXGBoost RuleClassifier Rules
"""
_ENSEMBLES = """
    AdaBoostClassifier BaggingClassifier OneVsRestClassifier StackingClassifier VotingClassifier
"""


@dataclass(frozen=True, eq=False)
class Derived:
    """A function that applies a fixed rule to each of another model's answers."""

    source: Any
    function: Callable[[pd.DataFrame], Any]
    __name__: str

    def __call__(self, rows: pd.DataFrame) -> Any:
        return self.function(rows)


def is_known_row_by_row(model: Any) -> bool:
    """Whether every part of `model` is listed as giving a row one answer, in any company."""
    if isinstance(model, Derived):
        return is_known_row_by_row(model.source)
    own = parts_of(model)
    estimator = own.estimator
    if not all(visit.traits.row_by_row for visit in Lineage(own.steps, ()).visits):
        return False
    if isinstance(estimator, Adapter):
        return estimator.is_row_by_row()
    if _is_among(estimator, _ENSEMBLES):
        last = [estimator.final_estimator_] if hasattr(estimator, "final_estimator_") else []
        return all(map(is_known_row_by_row, [*getattr(estimator, "estimators_", ()), *last]))
    return _is_among(estimator, _PLAIN)


def _is_among(estimator: Any, names: str) -> bool:
    """By its exact type, since a subclass may do anything."""
    kind = type(estimator)
    return (
        kind.__module__.partition(".")[0] in _LIBRARIES
        and kind.__name__ in names.split()
        and "predict" not in vars(estimator)
    )
