"""Taking a scikit-learn model apart into its steps and its estimator, and running the steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


class NotCompilable(Exception):
    """A model has a part that cannot be reasoned about. The message names the part."""


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The transformers and the final estimator, through pipelines and fitted searches."""
    if isinstance(model, FrozenEstimator):
        return unwrap(model.estimator)
    if getattr(type(model), "decides_as_its_estimator", False) and hasattr(model, "estimator_"):
        return unwrap(model.estimator_)
    if hasattr(model, "best_estimator_") and behaves_as(model, BaseEstimator, "predict"):
        return unwrap(model.best_estimator_)
    if not behaves_as(model, Pipeline, "predict"):
        return [], model
    inner, final = unwrap(model.steps[-1][1])
    return [step for _, step in model.steps[:-1] if not isinstance(step, str | None)] + inner, final


def seeded(learner: Any, random_state: int) -> Any:
    """A clone in which every `random_state` that was not set is this one, in grids too."""
    if isinstance(learner, dict):
        return {name: seeded(each, random_state) for name, each in learner.items()}
    if type(learner) in (list, tuple):
        return type(learner)(seeded(each, random_state) for each in learner)
    if isinstance(learner, type) or not hasattr(learner, "get_params"):
        return learner
    settings = {}
    for name, value in learner.get_params().items():
        option = name.rpartition("__")[2]
        if option == "random_state" and value is None:
            settings[name] = random_state
        elif option == "param_grid":
            settings[name] = seeded(value, random_state)
    return clone(learner).set_params(**settings) if settings else clone(learner)


def behaves_as(model: Any, kinds: type | tuple[type, ...], *methods: str) -> bool:
    """Whether `model` is one of `kinds`, with none of `methods` replaced by a subclass."""
    ancestors = type(model).__mro__
    for kind in kinds if isinstance(kinds, tuple) else (kinds,):
        if kind in ancestors:
            subclasses = ancestors[: ancestors.index(kind)]
            outside = [sub for sub in subclasses if not sub.__module__.startswith("sklearn.")]
            return not any(method in vars(sub) for sub in outside for method in methods)
    return False


def transformed(steps: Sequence[Any], rows: Any) -> Any:
    for step in steps:
        rows = rows if isinstance(step, str | None) else step.transform(rows)
    return rows


def as_array(output: Any) -> NDArray[Any]:
    """What a step puts out, made dense if it is sparse."""
    return np.asarray(output.toarray() if sparse.issparse(output) else output)


def copied(table: Any) -> Any:
    """Of an array, or a frame of pandas or polars."""
    return table.clone() if is_polars(table) else table.copy()


def is_polars(table: Any) -> bool:
    return type(table).__module__.startswith("polars.")
