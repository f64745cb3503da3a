"""Classifiers that even out their training rows before they learn from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from evenhand.ir.groups import group_numbers
from evenhand.ir.schema import Column, Floats, Integers, require_columns
from evenhand.learners.change_plans import change_plan, coarse_bins, most_telling
from evenhand.learners.refits import weight_keyword
from evenhand.support.errors import InputError, require_count, require_number


class _Mitigated(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Once fitted it is just its inner estimator, so `verify` proves whatever that allows."""

    estimator: Any
    protected: Sequence[str]
    decides_as_its_estimator = True

    def _groups_and_labels(self, X: Any, y: Any) -> tuple[Integers, Column]:
        if not isinstance(X, pd.DataFrame):
            raise InputError(f"{type(self).__name__} needs a DataFrame with the protected columns.")
        labels = Column.of(pd.Series(np.asarray(y), name="y"))
        if len(labels.codes) != len(X) or labels.values.isna().any():
            raise InputError(f"y must hold one label for each of the {len(X):,} rows.")
        return group_numbers(X, require_columns(X, self.protected, "protected")), labels

    def _fit(self, X: pd.DataFrame, y: Any, **weights: Floats) -> Any:
        self.estimator_ = clone(self.estimator).fit(X, y, **weights)
        self.classes_, self.n_features_in_ = self.estimator_.classes_, X.shape[1]
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.estimator_.predict(X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)


class Reweighing(_Mitigated):
    """Weights the rows so that label and group are independent (Kamiran and Calders, 2012).

    Parameters
    ----------
    estimator
        A classifier that takes `sample_weight`, or a Pipeline that ends in one. It gets all of X.
    protected
        The columns of X whose combinations make the groups.
    """

    def __init__(self, estimator: Any, protected: Sequence[str]) -> None:
        self.estimator = estimator
        self.protected = protected

    def weights(self, X: pd.DataFrame, y: Any) -> Floats:
        """Each row's P(group) P(label) / P(group, label)."""
        groups, labels = self._groups_and_labels(X, y)
        own, both = labels.codes, groups * len(labels) + labels.codes
        expected = np.bincount(groups)[groups] * np.bincount(own)[own] / len(X)
        return np.asarray(expected / np.bincount(both)[both])

    def fit(self, X: pd.DataFrame, y: Any) -> Any:
        keyword = weight_keyword(self.estimator, "Try OptimizedPreprocessing.")
        return self._fit(X, y, **{keyword: self.weights(X, y)})


class OptimizedPreprocessing(_Mitigated):
    """Changes a few labels and values at random, by an optimal plan (Calmon and others, 2017).

    The plan keeps the joint distribution of columns and label as near as it can to the given one,
    while every label's rate is nearly the same in all groups and nobody is changed too much. Only
    training rows are changed, so predictions stay deterministic.

    Parameters
    ----------
    estimator
        Any classifier or Pipeline. It gets all of X.
    protected
        The columns of X whose combinations make the groups.
    columns
        The columns that may change. By default, the three that tell most about the label.
    n_bins
        Each of them is cut into at most this many bins. A value moves to the next bin at most.
    min_ratio
        No group's rate of a label may be under this share of another group's.
    max_distortion
        The most changes that any row may expect: a moved value counts 1, and so does a new label.
    random_state
        Draws the changes.
    """

    def __init__(
        self,
        estimator: Any,
        protected: Sequence[str],
        *,
        columns: Sequence[str] | None = None,
        n_bins: int = 4,
        min_ratio: float = 0.95,
        max_distortion: float = 0.5,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.protected = protected
        self.columns = columns
        self.n_bins = n_bins
        self.min_ratio = min_ratio
        self.max_distortion = max_distortion
        self.random_state = random_state

    def fit_resample(self, X: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, pd.Series]:
        """The changed rows and labels."""
        require_count("n_bins", self.n_bins, least=2)
        require_number("min_ratio", self.min_ratio, 0, 1)
        require_number("max_distortion", self.max_distortion, 0)
        groups, labels = self._groups_and_labels(X, y)
        protected = require_columns(X, self.protected, "protected")
        given = (
            [name for name in X if name not in protected] if self.columns is None else self.columns
        )
        bins = {
            name: coarse_bins(X[name], self.n_bins) for name in require_columns(X, given, "columns")
        }
        if self.columns is None:
            bins = most_telling(bins, labels.codes)

        random = check_random_state(self.random_state)
        plan = change_plan(groups, bins, labels.codes, self.min_ratio, self.max_distortion)
        *new_bins, new_labels = plan.draw(random)
        changed = X.copy()
        for (name, (old, _)), new in zip(bins.items(), new_bins, strict=True):
            # A moved row takes the value of a random row of its new bin.
            donors, sizes = np.argsort(old, kind="stable"), np.bincount(old)
            drawn = donors[(np.cumsum(sizes) - sizes)[new] + random.randint(sizes[new])]
            changed[name] = X[name].iloc[np.where(new == old, np.arange(len(X)), drawn)].array
        return changed, labels.take(new_labels).set_axis(X.index)

    def fit(self, X: pd.DataFrame, y: Any) -> Any:
        return self._fit(*self.fit_resample(X, y))
