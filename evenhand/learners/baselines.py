"""Ordinary models for users who have a table but no model yet."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags

from evenhand.ir.groups import require_distinct_spellings
from evenhand.ir.schema import Column, find_value, is_numeric, require_columns
from evenhand.learners.rules import RuleClassifier
from evenhand.readers.estimators.classes import read_training_labels
from evenhand.readers.tables.cells import refuse_numbers_as_text
from evenhand.support.errors import InputError, first_line, require_choice, require_count

KINDS: dict[str, Callable[[int], Any]] = {
    "tree": lambda seed: DecisionTreeClassifier(max_depth=6, random_state=seed),
    "forest": lambda seed: RandomForestClassifier(max_depth=8, random_state=seed),
    "boosting": lambda seed: HistGradientBoostingClassifier(max_depth=4, random_state=seed),
    "logistic": lambda seed: LogisticRegression(max_iter=2000),
    "svm": lambda seed: LinearSVC(random_state=seed),
    "sgd": lambda seed: SGDClassifier(random_state=seed),
    "ridge": lambda seed: RidgeClassifier(),
    "rules": lambda seed: RuleClassifier(random_state=seed),
    "mlp": lambda seed: MLPClassifier((64, 32), max_iter=500, tol=1e-3, random_state=seed),
}

_MOST_CATEGORIES = 100
_MOST_CLASSES = 100


def with_preparation(classifier: Any, inputs: pd.DataFrame) -> Pipeline:
    """Put imputing and scaling of numbers, and one-hot encoding of the rest, before a model."""
    numbers = [name for name in inputs.columns if is_numeric(inputs[name])]
    others = [name for name in inputs.columns if name not in numbers]
    scale = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    encode = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES)
    prepare = ColumnTransformer([("numbers", scale, numbers), ("categories", encode, others)])
    return Pipeline([("prepare", prepare), ("classify", classifier)])


def require_clean(inputs: pd.DataFrame) -> None:
    """Refuse slips that `with_preparation` would take for categories of their own."""
    for name, cells in inputs.items():
        refuse_numbers_as_text(cells)
        if not is_numeric(cells) and cells.nunique() <= _MOST_CATEGORIES:
            require_distinct_spellings(name, cells.drop_duplicates())


def prepared_learner(kind: str, inputs: pd.DataFrame, seed: int) -> Any:
    """An unfitted model of this kind, which takes these columns as they are."""
    require_choice("--fit", kind, KINDS)
    require_clean(inputs)
    model = KINDS[kind](seed)
    if not isinstance(model, RuleClassifier):  # Rules read best on the columns as they are.
        model = with_preparation(model, inputs)
        if not get_tags(model[-1]).input_tags.sparse:
            model.set_params(prepare__sparse_threshold=0)
    return model


def fit_on_half(
    kind: str, table: pd.DataFrame, label: str, features: Sequence[str] | None, seed: int
) -> tuple[Any, pd.DataFrame]:
    """A model trained on a random half of the labelled rows, and all the rows it has not seen."""
    require_choice("--fit", kind, KINDS)
    require_count("--seed", seed)
    require_columns(table, label, "label")
    others = [name for name in table.columns if name != label]
    inputs = require_columns(table, others if features is None else features, "features")
    if label in inputs or not inputs:
        raise InputError(f"features must name at least one column, and not the label {label!r}.")

    require_clean(table[inputs])

    labelled = np.flatnonzero(read_training_labels(table[label]).notna())
    chosen = np.random.default_rng(seed).permutation(labelled)[: len(labelled) // 2]
    train = table.iloc[np.sort(chosen)]
    classes = Column.of(train[label]).values
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise InputError(
            f"--fit needs from 2 to {_MOST_CLASSES} classes, and the training half of "
            f"the column {label!r} has {len(classes):,}."
        )
    model = prepared_learner(kind, train[inputs], seed)
    try:
        model.fit(train[inputs], train[label].infer_objects())
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot fit a {kind} model to {label!r}: {first_line(error)}") from error
    return model, table.drop(index=train.index).reset_index(drop=True)


def encoded_tree(inputs: pd.DataFrame, test: pd.DataFrame, **parameters: Any) -> Any:
    """A tree behind only steps whose refit is modelled, and none for complete numbers."""
    tree = DecisionTreeClassifier(**parameters)
    texts = [name for name in inputs.columns if not is_numeric(inputs[name])]
    steps = [(OneHotEncoder(handle_unknown="ignore"), texts)] if texts else []
    for name, column in inputs.drop(columns=texts).items():
        if column.hasnans or (name in test.columns and test[name].hasnans):
            lowest = column.min() if column.count() else 0
            below = lowest - 1 - abs(lowest)
            fill = SimpleImputer(strategy="constant", fill_value=below, keep_empty_features=True)
            steps.append((fill, [name]))
    if not steps:
        return tree
    return make_pipeline(make_column_transformer(*steps, remainder="passthrough"), tree)


def scaled_neighbors(inputs: pd.DataFrame, k: int, metric: str, scaler: str) -> Pipeline:
    return _scaled(KNeighborsClassifier(k, metric=metric), inputs, scaler)


def scaled_linear(inputs: pd.DataFrame, kind: str, alpha: float, scaler: str) -> Pipeline:
    """Solved accurately, since a certificate must cover wherever the solver may stop."""
    logistic = LogisticRegression(C=1 / alpha, solver="newton-cholesky", tol=1e-6)
    classifier = RidgeClassifier(alpha) if kind == "ridge" else logistic
    return _scaled(classifier, inputs, scaler).set_params(prepare__sparse_threshold=0)


def _scaled(classifier: Any, inputs: pd.DataFrame, scaler: str) -> Pipeline:
    scalers = {"standard": StandardScaler, "minmax": MinMaxScaler, "robust": RobustScaler}
    step = "passthrough" if scaler == "none" else scalers[scaler]()
    pipeline = with_preparation(classifier, inputs)
    return pipeline.set_params(prepare__numbers__standardscaler=step)


def base_estimator(kind: str, inputs: pd.DataFrame, seed: int) -> Any:
    """One member of a voting ensemble."""
    require_choice("--base", kind, KINDS)
    classifier = KINDS[kind](seed)
    # A tree needs neither scaling nor imputing, which would take most of the time.
    all_numbers = all(is_numeric(cells) for _, cells in inputs.items())
    if kind == "rules" or (kind == "tree" and all_numbers):
        return classifier
    return with_preparation(classifier, inputs)


def spelled_labels(typed: Sequence[str], labels: pd.Series) -> list[Any]:
    """Typed labels, as the table spells them."""
    seen, classes = labels.dropna().unique().tolist(), []
    for item in map(str.strip, typed):
        if (position := find_value(item, seen)) is not None:
            classes.append(seen[position])
        elif not is_numeric(labels):
            classes.append(item)
        elif item.removeprefix("-").isdecimal():
            classes.append(int(item))
        else:
            raise InputError(f"--classes: the labels are whole numbers, and {item!r} is not.")
    return classes
