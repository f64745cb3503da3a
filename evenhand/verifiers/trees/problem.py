"""A task as the tree sees it: float32 features, numbered classes, and the rules for growing.

Trees that are not modelled are refused here, by name.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Task
from evenhand.ir.schema import Column, Flags, Floats, Integers, is_numeric
from evenhand.readers.models.trees import takes_categories
from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.pipelines import NotCompilable, as_array, unwrap
from evenhand.readers.preprocessing.refitting import (
    Change,
    refit_changes,
    require_blind_to_labels,
    require_rows_apart,
)
from evenhand.support.errors import InputError, require_choice
from evenhand.verifiers.trees.bins import ValueBins
from evenhand.verifiers.trees.sweeps import Positions, Values

MOST_VALUES = 200_000_000
MOST_CLASSES = 100
_MODELLED = {"criterion", "max_depth", "min_samples_leaf", "min_samples_split", "random_state"}
MODELLED_CHANGES = (Change.CATEGORIES, Change.CODES)
"""They cannot alter how a split may divide the given rows."""


@dataclass(frozen=True, eq=False)
class Problem:
    task: Task
    values: Values
    """The training rows, as one line for each feature."""
    queries: Values
    """The test rows, likewise."""
    labels: Integers
    classes: list[Any]
    sources: list[str]
    """The user's column behind each feature. Empty where only labels can change."""
    is_encoded: bool
    """Whether any step comes before the tree."""
    renumbers: bool
    """Whether a refitted encoder may give values other numbers, in the same order."""
    tree: Any

    @classmethod
    def of(cls, task: Task, model: Any) -> "Problem":
        """`model` is the learner, fitted on the unchanged table."""
        steps, tree = unwrap(model)
        if takes_categories(tree):  # Whatever the default of the option may become.
            _refuse("A split on categorical_features", "Put an encoder before the tree.")
        lineage = Lineage(steps, task.features)
        require_blind_to_labels(lineage)
        if len(tree.classes_) > MOST_CLASSES:
            raise InputError(
                f"label: {task.label!r} has {len(tree.classes_):,} classes, and the limit for "
                f"decision trees is {MOST_CLASSES}."
            )
        train, test = task.train[list(task.features)], task.test[list(task.features)]
        values, queries = train, test
        if steps:
            # A step's fit_transform, which the tree saw, may round unlike its transform.
            prepare = clone(make_pipeline(*steps))
            values = prepare.fit_transform(train.copy(), task.train[task.label])
            queries = prepare.transform(test.copy())
        values, queries = _as_features(values, train), _as_features(queries, test)
        require_rows_apart(lineage, test)

        adds, removes = task.bias.of_kind(Kind.MISS), task.bias.of_kind(Kind.FAKE)
        changes = refit_changes(lineage, task, MODELLED_CHANGES) if adds or removes else {}
        sources = _sources(lineage) if adds or removes else []
        if adds and Change.CATEGORIES in changes.values():
            # An added row may bring a new category, whose feature is 0 in every given row.
            is_one_hot = (
                any(changes.get(stage.visit) is Change.CATEGORIES for stage in feature.stages)
                for feature in lineage.features
            )
            names = list(dict.fromkeys(compress(sources, is_one_hot)))
            unseen = np.array([_unseen(train[name], test[name]) for name in names], np.float32)
            values = np.vstack([values, np.zeros((len(names), len(train)), np.float32)])
            queries, sources = np.vstack([queries, *unseen]), sources + names
        given = task.train[task.label]
        labels = np.searchsorted(tree.classes_, given.to_numpy().astype(tree.classes_.dtype))
        classes = given.iloc[np.unique(labels, return_index=True)[1]].tolist()
        renumbers = Change.CODES in changes.values()
        return cls(task, values, queries, labels, classes, sources, bool(steps), renumbers, tree)

    @cached_property
    def order(self) -> Positions:
        order = np.empty(self.values.shape, np.int32)
        for feature, column in enumerate(self.values):
            order[feature] = column.argsort()
        return order

    @cached_property
    def bins(self) -> ValueBins:
        return ValueBins.of(self.values, self.order)

    @cached_property
    def deviations(self) -> Floats:
        return np.array([column.std(dtype=np.float64) + 1e-12 for column in self.values])

    @cached_property
    def entropy(self) -> bool:
        return bool(self.tree.criterion != "gini")

    @cached_property
    def features_of(self) -> dict[str, list[int]]:
        features: dict[str, list[int]] = {}
        for feature, source in enumerate(self.sources):
            features.setdefault(source, []).append(feature)
        return features

    def least_leaf(self, rows: int) -> int:
        """`min_samples_leaf` for a table of this many rows."""
        return max(_in_rows(self.tree.min_samples_leaf, rows), 1)

    def least_split(self, rows: int) -> int:
        return max(_in_rows(self.tree.min_samples_split, rows), 2 * self.least_leaf(rows))

    def query_value(self, column: str, query: int) -> Any:
        return self.task.test[column].iloc[[query]].tolist()[0]

    def is_plain(self, feature: int) -> bool:
        """Whether a feature looks like its column unchanged. Good for guesses, not for proofs."""
        column = self.task.train[self.sources[feature]]
        return is_numeric(column) and np.array_equal(
            column.to_numpy(np.float32, na_value=np.nan), self.values[feature]
        )


def _unseen(train: pd.Series, test: pd.Series) -> Flags:
    codes = Column.of(pd.concat([train.astype(object), test.astype(object)])).codes
    return ~np.isin(codes[len(train) :], codes[: len(train)])


def _in_rows(option: float, rows: int) -> int:
    return int(option) if isinstance(option, Integral) else math.ceil(option * rows)


def _as_features(matrix: Any, table: pd.DataFrame) -> Values:
    if math.prod(matrix.shape) > MOST_VALUES:
        raise InputError(
            f"The tree gets {matrix.shape[0]:,} rows of {matrix.shape[1]:,} features, and the "
            f"limit is {MOST_VALUES:,} values. Leave out columns with very many categories."
        )
    matrix = check_array(matrix, accept_sparse=True, dtype=np.float32, ensure_all_finite=False)
    features = np.array(as_array(matrix).T, order="C")
    if np.isnan(features).any():
        gaps = ", ".join(map(repr, table.columns[table.isna().any()])) or "a step's output"
        raise InputError(
            f"The tree's own handling of gaps is not modelled, and there are gaps in {gaps}. "
            "Put a SimpleImputer before the tree."
        )
    return features


def _sources(lineage: Lineage) -> list[str]:
    try:
        return lineage.sources()
    except NotCompilable as cause:
        raise InputError(f"miss and fake are not modelled for this Pipeline: {cause}.") from cause


def require_modelled_tree(task: Task) -> None:
    tree = unwrap(task.learner)[1]
    if type(tree) is not DecisionTreeClassifier:
        _refuse(type(tree).__name__, "Pass a DecisionTreeClassifier with fixed options.")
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


def _refuse(subject: str, advice: str) -> NoReturn:
    raise InputError(f"{subject} is not modelled for decision trees. {advice}")
