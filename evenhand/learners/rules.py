"""Classifiers that are one readable condition: written by hand, or learned by MaxSAT."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from evenhand.ir.conditions import AllOf, AnyOf, Between, Condition, Not, OneOf, atoms
from evenhand.ir.schema import is_numeric, plain
from evenhand.ir.wording import to_words
from evenhand.learners.covering import cover
from evenhand.readers.languages.conditions import read_rules
from evenhand.support.errors import InputError, require_choice, require_count, require_number

_MOST_CATEGORIES = 40


class Rules:
    """A classifier written by hand, such as ``Rules("age >= 21 and (debt == 0 or pay > 900)")``.

    It decides `then` where the condition holds, and `otherwise` elsewhere. The condition joins
    comparisons with and, or, not, so CNF and DNF are both at home. They may hold arithmetic, such
    as ``debt / income < 0.4``. It is parsed, never run.
    """

    def __init__(self, condition: str, *, then: object = True, otherwise: object = False) -> None:
        if plain(then) == plain(otherwise):
            raise InputError(f"then and otherwise must differ, but both are {then!r}.")
        self.condition_ = read_rules(condition)
        self.columns_ = list(dict.fromkeys(atom.column for atom in atoms(self.condition_)))
        self.feature_names_in_ = np.array(self.columns_, dtype=object)
        self.classes_ = pd.Series([otherwise, then]).to_numpy()

    def predict(self, table: pd.DataFrame) -> NDArray[Any]:
        return np.asarray(self.classes_[self.condition_.holds(table).astype(int)])

    def __repr__(self) -> str:
        return _described(self.condition_, self.classes_)


class RuleClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns a few short rules for two classes, after IMLI (Ghosh and Meel, 2019).

    It takes numbers, text and gaps as they are. Printing a fitted one shows its rules.

    Parameters
    ----------
    form
        "cnf": the second class is predicted if every rule holds, and a rule joins tests with "or".
        "dnf": it is predicted if some rule holds, and a rule joins tests with "and".
    max_rules
        The most rules to learn.
    n_bins
        A numeric column is tested at the edges of this many quantile bins.
    test_cost
        The share of the rows that a test must put right to be worth including.
    batch_size, n_batches
        The rows in each MaxSAT problem, and the problems solved for each rule.
    random_state
        Draws the batches.
    """

    def __init__(
        self,
        form: Literal["cnf", "dnf"] = "cnf",
        *,
        max_rules: int = 5,
        n_bins: int = 10,
        test_cost: float = 0.001,
        batch_size: int = 100,
        n_batches: int = 20,
        random_state: Any = 0,
    ) -> None:
        self.form = form
        self.max_rules = max_rules
        self.n_bins = n_bins
        self.test_cost = test_cost
        self.batch_size = batch_size
        self.n_batches = n_batches
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "RuleClassifier":
        require_choice("form", self.form, ("cnf", "dnf"))
        require_number("test_cost", self.test_cost, 0, 1)
        for name in ("max_rules", "n_bins", "batch_size", "n_batches"):
            require_count(name, getattr(self, name), least=1)
        table = self._table(X, reset=True)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_consistent_length(table, y)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(
                f"Only binary classification is supported, and y has {len(self.classes_)} classes."
            )

        tests = [test for name in table for test in _tests(table[name], self.n_bins)]
        truth = np.array([test.holds(table) for test in tests], dtype=bool).reshape(-1, len(table))
        # A clause is the negation of a term that covers the first class, with each test reversed.
        is_cnf = self.form == "cnf"
        terms = cover(
            truth != is_cnf,
            labels != is_cnf,
            most_terms=self.max_rules,
            test_cost=self.test_cost,
            batch_size=self.batch_size,
            batches=self.n_batches,
            random=check_random_state(self.random_state),
        )
        outer, inner = (AllOf, AnyOf) if is_cnf else (AnyOf, AllOf)
        rules = [tuple(tests[position] for position in term) for term in terms]
        self.condition_ = outer(tuple(rule[0] if len(rule) == 1 else inner(rule) for rule in rules))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        holds = self.condition_.holds(self._table(X, reset=False))
        return np.asarray(self.classes_[holds.astype(int)])

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            X = check_array(X, dtype=None, ensure_all_finite=False)
        validate_data(self, X, skip_check_array=True, reset=reset)
        if reset:
            numbered = [f"x{position}" for position in range(self.n_features_in_)]
            self.columns_ = list(getattr(self, "feature_names_in_", numbered))
        return pd.DataFrame(X).set_axis(self.columns_, axis=1).infer_objects()

    def __str__(self) -> str:
        return (
            _described(self.condition_, self.classes_)
            if hasattr(self, "condition_")
            else repr(self)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _tests(cells: pd.Series, bins: int) -> Iterator[Condition]:
    """Each test on a column, and its opposite."""
    present = cells.dropna()
    common = (
        list(present.map(plain).value_counts().index[:_MOST_CATEGORIES])
        if not is_numeric(cells)
        else []
    )
    for value in [*map(plain, common), *[None] * (len(present) < len(cells))]:
        yield from (OneOf(cells.name, (value,)), Not(OneOf(cells.name, (value,))))
    if is_numeric(cells) and len(present):
        numbers = present.to_numpy(dtype=float)
        # Quantiles of the distinct values too, or a column that is mostly zero would get no cut.
        shares = np.linspace(0, 1, bins + 1)[1:-1]
        cuts = [
            np.quantile(each, shares, method="higher") for each in (numbers, np.unique(numbers))
        ]
        for cut in np.unique(cuts).tolist():
            if numbers.min() < cut < np.inf:
                yield from (Between(cells.name, low=cut), Between(cells.name, high=cut))


def _described(condition: Condition, classes: Sequence[Any] | NDArray[Any]) -> str:
    otherwise, then = map(plain, classes)
    if not isinstance(condition, AllOf | AnyOf):
        condition = AllOf((condition,))
    if not atoms(condition):
        always = condition.holds(pd.DataFrame(index=[0]))[0]
        return f"always {then if always else otherwise!r}"
    rules = "".join(f"\n  - {to_words(part)}" for part in condition.parts)
    which = "all" if isinstance(condition, AllOf) else "any"
    return f"{then!r} if {which} of these hold, otherwise {otherwise!r}:{rules}"
