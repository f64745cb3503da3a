"""Which trees and Pipelines are modelled. Everything else is refused by name.

Flips leave a step alone if it never reads the labels. Missing and fake rows refit every step, so
a step passes only if the refit cannot alter how a split may divide the given rows.
"""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.tree import DecisionTreeClassifier

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Task
from evenhand.ir.errors import InputError, require_choice
from evenhand.readers.estimators.options import require_known_options
from evenhand.readers.estimators.pipelines import behaves_as, unwrap
from evenhand.readers.estimators.steps import is_blind_to_labels, parts, require_plain_pipeline
from evenhand.readers.models.trees import takes_categories

_MODELLED = {"criterion", "max_depth", "min_samples_leaf", "min_samples_split", "random_state"}


def require_modelled_tree(task: Task) -> None:
    tree = unwrap(task.learner)[1]
    if not behaves_as(tree, DecisionTreeClassifier, "fit", "_fit", "predict", "predict_proba"):
        _refuse(type(tree).__name__, "Pass a DecisionTreeClassifier with fixed options.")
    require_plain_pipeline(task.learner)
    require_known_options(task.learner)
    require_choice("criterion", tree.criterion, ("gini", "entropy", "log_loss"))
    for name, default in DecisionTreeClassifier().get_params().items():
        value = getattr(tree, name)
        if name not in _MODELLED and not (np.ndim(value) == 0 and value == default):
            _refuse(f"The tree's option {name}={value!r}", f"Leave it at {default!r}.")
    for term in task.bias.terms:
        if term.kind not in (Kind.MISS, Kind.FLIP, Kind.FAKE):
            _refuse(f"The bias {term.kind.value}", "Use miss, flip and fake, or evenhand.BagFlip.")
    if task.tolerance:
        _refuse("The option tolerance", "It applies to nearest neighbors.")


def require_modelled_fit(task: Task, steps: list[Any], tree: Any) -> None:
    """Check the fitted tree, and the fitted transformers that come before it."""
    if takes_categories(tree):  # Whatever the default of the option may become.
        _refuse("A split on categorical_features", "Put an encoder before the tree.")
    refitted = task.bias.of_kind(Kind.MISS) or task.bias.of_kind(Kind.FAKE)
    for step, is_last in parts(steps):
        name = type(step).__name__
        if not is_blind_to_labels(step):
            _refuse(f"The step {name}", "It may read the labels, which the bias changes.")
        if refitted and (cause := _refit_matters(task, step, is_last)):
            raise InputError(
                f"The step {name} is refitted under miss and fake, which is not modelled: {cause}."
            )


def _refit_matters(task: Task, step: Any, is_last: bool) -> str | None:
    match step:
        case ColumnTransformer():
            return "a function chooses its columns; list them"
        case preprocessing.OneHotEncoder() | preprocessing.OrdinalEncoder():
            return _encoder_refit_matters(step, is_last)
        case SimpleImputer():
            return _imputer_refit_matters(task, step)
        case FrozenEstimator() | preprocessing.FunctionTransformer() | preprocessing.Binarizer():
            return None
        case _:
            return "wrap the fitted step in FrozenEstimator, or drop it (a tree needs no scaling)"


def _encoder_refit_matters(encoder: Any, is_last: bool) -> str | None:
    if encoder.min_frequency is not None or encoder.max_categories is not None:
        return "min_frequency and max_categories depend on the counts"
    if not isinstance(encoder.categories, str):
        return None
    if getattr(encoder, "drop", None) is not None:
        return "with drop, list the categories"
    if encoder.handle_unknown == "use_encoded_value":
        return "with use_encoded_value, list the categories"
    if getattr(encoder, "encoded_missing_value", -1) >= 0:
        return "with an encoded_missing_value that is not negative, list the categories"
    return None if is_last else "when another step follows it, list the categories"


def _imputer_refit_matters(task: Task, imputer: SimpleImputer) -> str | None:
    if imputer.add_indicator or not pd.isna(imputer.missing_values):
        return "leave add_indicator and missing_values at their defaults"
    columns = list(getattr(imputer, "feature_names_in_", task.features))
    if not set(columns) <= set(task.features):
        columns = list(task.features)
    if task.train[columns].notna().sum().min() <= task.bias.count(Kind.FAKE) and not (
        imputer.keep_empty_features
    ):
        return "a column may be left empty; set keep_empty_features=True"
    has_gaps = any(table[columns].isna().any(axis=None) for table in (task.train, task.test))
    if has_gaps and imputer.strategy != "constant":
        return f"the {imputer.strategy} that fills the gaps moves; use strategy='constant'"
    return None


def _refuse(subject: str, advice: str) -> NoReturn:
    raise InputError(f"{subject} is not modelled for decision trees. {advice}")
