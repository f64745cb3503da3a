"""Pipeline steps before an ensemble.

Claim: the steps that pass here map each row the same way on every training set that the bias
allows, so a change to some rows reaches the ensemble as a change to those rows alone. Any other
step is fitted on the poisoned rows and could carry one of them into every model.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import impute, preprocessing
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from evenhand.ir.certification import Task
from evenhand.ir.errors import InputError
from evenhand.readers.estimators.options import require_known_options
from evenhand.readers.estimators.pipelines import NotCompilable, feature_sources
from evenhand.readers.estimators.steps import is_blind_to_labels, parts, works_row_by_row

_STATELESS = (preprocessing.Binarizer, preprocessing.Normalizer, preprocessing.PolynomialFeatures)


@dataclass(frozen=True, eq=False)
class Prepared:
    """The two tables as the ensemble gets them."""

    train: Any
    test: Any
    spread: int
    """The most inputs of the ensemble that one altered value can alter."""
    assumptions: tuple[str, ...] = ()


def prepare(task: Task, steps: list[Any], *, only_labels_change: bool) -> Prepared:
    train, test = task.train[list(task.features)], task.test[list(task.features)]
    if not steps:
        return Prepared(train, test, 1)
    working = [part for part, _ in parts(steps)]
    for part in working:
        if not (_is_fixed(part) or (only_labels_change and is_blind_to_labels(part))):
            raise InputError(
                f"The step {type(part).__name__} comes before the ensemble, where one changed row "
                "could reach every model through it. Move it into the ensemble's estimator, or "
                "fit it on trusted rows and wrap it in FrozenEstimator."
            )
    pipeline = make_pipeline(*steps, "passthrough")
    require_known_options(pipeline)
    train, test = pipeline.fit_transform(train, task.train[task.label]), pipeline.transform(test)
    try:
        spread = max(Counter(feature_sources([pipeline], task.features)).values(), default=1)
    except NotCompilable:
        spread = np.shape(train)[1]
    frozen = "The frozen steps were fitted on trusted rows, and transform each row on its own."
    is_frozen = any(isinstance(part, FrozenEstimator) for part in working)
    return Prepared(train, test, spread, (frozen,) * is_frozen)


def _is_fixed(step: Any) -> bool:
    kind = type(step)
    if kind is preprocessing.FunctionTransformer:
        return works_row_by_row(step)
    if kind in (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder):
        counts_rows = step.min_frequency is not None or step.max_categories is not None
        return not isinstance(step.categories, str) and not counts_rows
    if kind is impute.SimpleImputer:
        return step.strategy == "constant" and step.keep_empty_features and not step.add_indicator
    return kind in (FrozenEstimator, *_STATELESS)
