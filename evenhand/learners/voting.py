"""What BagFlip and PartitionEnsemble share: a scikit-learn classifier that counts votes."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from evenhand.ir.schema import Floats, Integers
from evenhand.learners.coding import Coded, Coding
from evenhand.learners.members import is_plain
from evenhand.learners.training import Plan, vote
from evenhand.support.errors import InputError, require_count, require_jobs

MOST_MEMBERS = 1_000_000
MOST_DENSE_CELLS = 500_000_000


class VotingEnsemble(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Copies of one estimator, each trained on its own sample of the rows."""

    estimator: Any
    n_estimators: int
    n_jobs: int | None
    random_state: int | np.random.RandomState | None
    checkpoint: str | Path | None

    @abstractmethod
    def _coding(self, table: pd.DataFrame) -> Coding: ...

    @abstractmethod
    def _plan(self, rows: Coded, y: NDArray[Any]) -> Plan: ...

    def fit(self, X: Any, y: Any) -> Self:
        """Train every member, and keep them all in `members_`."""
        plan = self.plan(X, y)
        self.members_ = plan.train(self.n_jobs, self.checkpoint)
        return self

    def votes(self, X: Any) -> Integers:
        """How many members vote for each class: a row for each of `X`, a column for each class."""
        check_is_fitted(self, "members_")
        return vote(self.recipe_, self.members_, self.encode(X), self.n_jobs)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the most votes; of several, the first in `classes_`."""
        winners = self.votes(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def predict_proba(self, X: Any) -> Floats:
        """Each class's share of the votes."""
        counts = self.votes(X)
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    def plan(self, X: Any, y: Any) -> Plan:
        """Check the settings and the data, and lay out the training without doing it."""
        self.__dict__.pop("members_", None)
        require_count("n_estimators", self.n_estimators, 1, MOST_MEMBERS)
        require_jobs(self.n_jobs)
        base = self._base()
        if not all(hasattr(base, name) for name in ("fit", "predict", "get_params")) or (
            isinstance(base, type) or (isinstance(base, BaseEstimator) and is_regressor(base))
        ):
            given = " ".join(repr(base).split())
            raise InputError(f"estimator must be a scikit-learn classifier, not {given:.120}.")
        # scikit-learn would turn nullable integers and flags into floats.
        labels = column_or_1d(
            y.infer_objects().to_numpy() if isinstance(y, pd.Series) else y, warn=True
        )
        if gaps := int(pd.isna(labels).sum()):
            raise InputError(f"y is NaN or missing in {gaps:,} of its rows.")
        assert_all_finite(labels, input_name="y")
        table = self._table(X, reset=True)
        check_classification_targets(labels)
        check_consistent_length(table, labels)
        self.coding_ = self._coding(table)
        if self.coding_.text and is_plain(base):
            raise InputError(
                f"The column {table.columns[min(self.coding_.text)]!r} holds text, which "
                f"{type(base).__name__} cannot read. As the estimator, give a Pipeline that "
                "encodes it, for instance with OneHotEncoder(handle_unknown='ignore')."
            )
        plan = self._plan(self._encode(table), labels)
        self.recipe_, self.classes_ = plan.recipe, plan.recipe.classes
        return plan

    def encode(self, X: Any) -> Coded:
        """Test rows in the form that members vote on."""
        return self._encode(self._table(X, reset=False))

    def _encode(self, table: pd.DataFrame) -> Coded:
        plain = is_plain(self._base())
        # A plain estimator has no use for names, and reads an array many times faster.
        coded = self.coding_.encode(table, named=hasattr(self, "feature_names_in_") and not plain)
        # A bag may miss the one bad cell. But a Pipeline's tags do not tell whether it fills gaps.
        allow_nan = not plain or get_tags(self).input_tags.allow_nan
        assert_all_finite(coded.codes, allow_nan=allow_nan, input_name="X")
        return coded

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame) and not X.empty:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if issparse(X) and np.prod(X.shape, dtype=float) > MOST_DENSE_CELLS:
            raise InputError(
                f"A sparse table of shape {X.shape} is too large to be made dense: "
                f"the limit is {MOST_DENSE_CELLS:,} cells."
            )
        dense = X.toarray() if issparse(X) else X
        cells = validate_data(self, dense, reset=reset, ensure_all_finite=False)
        return pd.DataFrame(cells, columns=getattr(self, "feature_names_in_", None), copy=False)

    def _base(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    def _template(self) -> Any:
        return clone(self._base())

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        seed = 0 if self.random_state is None else self.random_state
        require_count("random_state", seed)
        return int(seed)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "members_")

    def __sklearn_tags__(self) -> Any:
        tags, base = super().__sklearn_tags__(), self._base()
        tags.input_tags.sparse = True
        if isinstance(base, BaseEstimator):
            tags.input_tags.allow_nan = get_tags(base).input_tags.allow_nan
        return tags
