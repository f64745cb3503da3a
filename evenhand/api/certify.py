"""Would a prediction survive biased or poisoned training data?"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from evenhand.api.calls import verb
from evenhand.ir.certification import Certification, Task
from evenhand.ir.groups import split_into_groups
from evenhand.ir.schema import is_numeric, require_columns
from evenhand.readers.estimators.classes import read_labels
from evenhand.readers.languages.bias import read_bias
from evenhand.readers.preprocessing.pipelines import seeded, unwrap
from evenhand.readers.preprocessing.refitting import require_plain_pipeline
from evenhand.readers.tables.cells import refuse_numbers_as_text
from evenhand.readers.tables.names import as_named, renamed
from evenhand.readers.tables.sources import TableSource, read_table
from evenhand.readers.tables.tolerances import read_tolerances
from evenhand.reports.certify import CertifyReport
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError, listing, require_count, require_jobs, require_number
from evenhand.verifiers.budgets import over_budgets

_MOST_BUDGETS = 200
_AMOUNT = re.compile(r"(?P<count>[0-9]{1,12})|(?P<share>[0-9]{0,3}\.?[0-9]{1,20})\s*%")
_RETRAINED = (DecisionTreeClassifier, KNeighborsClassifier)


@verb
def certify(
    learner: Any,
    train: TableSource,
    test: TableSource,
    *,
    label: str,
    bias: str | None = None,
    features: Sequence[str] | None = None,
    protected: Sequence[str] = (),
    vary: Sequence[str] = (),
    tolerance: Mapping[str, float | str] | None = None,
    require: float | None = None,
    refute: bool = True,
    radius: bool = False,
    curve: Sequence[int | str] = (),
    confidence: float = 0.95,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> CertifyReport:
    """Decide, for each test row, whether its prediction survives every allowed change.

    Parameters
    ----------
    learner
        The unfitted scikit-learn classifier or Pipeline that you really train.
    train, test
        DataFrames or paths. `test` needs the features and the protected columns.
    label
        The column of `train` to learn.
    bias
        How the true training set may differ from `train`, such as ``"flip(1%) + miss(3)"``.
    features
        The learner's inputs. By default, every column of `train` but the label.
    protected
        Columns of `test` by which to split the results.
    vary
        Features of the test row that may take any value seen in training.
    tolerance
        How far features of the test row may move: an amount, or a percentage of the column's
        range in `train`, such as ``"2%"``.
    require
        The share of rows that must be certified for the report's verdict to be "certified".
    refute
        Whether to search for a witness for each row that is not certified.
    radius
        Whether to find each row's largest certified budget.
    curve
        More budgets at which to decide every row, for `report.curve()` and the page's chart:
        counts of training rows, or percentages such as ``"0.5%"``. The terms of `bias` share each
        one in their own proportions.
    confidence
        For learners whose certificates are statistical: the confidence for all rows together.
    time_limit
        Seconds after which the rows still open are reported as unknown.
    n_jobs, random_state
        As in scikit-learn. A learner without a `random_state` gets this one.
    """
    deadline = Deadline.after(time_limit)
    require_number("confidence", confidence, 0, 1, strict=True)
    require_count("random_state", random_state)
    require_jobs(n_jobs)
    if require is not None:
        require_number("require", require, 0, 1)
    certifier = _certifier_for(learner)
    train = read_table(train)
    test = renamed(read_table(test), train.columns)
    label, features, vary, tolerance = as_named(train, label, features, vary, tolerance)
    (protected,) = as_named(test, protected)
    inputs = _inputs(train, test, label, features)
    # A column of gaps alone is read as numbers, which an encoder of text cannot take.
    blank = [name for name in inputs if not (test[name].count() or is_numeric(train[name]))]
    test = test.astype(dict.fromkeys(blank, object))
    movable, where = train[list(inputs)], "the set of features"
    task = Task(
        learner=seeded(learner, random_state),
        train=train,
        test=test,
        features=inputs,
        label=label,
        bias=read_bias(bias, train, label),
        vary=tuple(require_columns(movable, vary, "vary", where)),
        tolerance=read_tolerances(movable, tolerance or {}, where, " Use vary for it."),
        refute=refute,
        radius=radius,
        confidence=confidence,
        deadline=deadline,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    if not (task.bias.terms or task.vary or task.tolerance):
        raise InputError("There is nothing to certify: give a bias, such as 'flip(1%)'.")
    splitting = require_columns(test, protected, "protected", "the test table")
    groups = split_into_groups(test, splitting) if splitting else []
    budgets = _budgets(curve, task)
    # One vote of an ensemble already gives each row its radius, at one confidence for all budgets.
    final = _final_learner(learner)
    others = budgets if isinstance(final, _RETRAINED) else ()
    # The other certifiers get their predictions by running the learner itself.
    is_rebuilt = isinstance(final, KNeighborsClassifier) and final is not learner
    result, reaches = over_budgets(task, certifier, others, check_predictions=is_rebuilt)
    return CertifyReport(task, result, groups, require, reaches, budgets)


def _budgets(curve: Sequence[int | str], task: Task) -> list[int]:
    if isinstance(curve, str) or not isinstance(curve, Iterable):
        raise InputError(f"curve must list budgets, as [5, '0.5%', '1%'], not {curve!r}.")
    budgets, rows = set(), len(task.train)
    for given in curve:
        if not (amount := _AMOUNT.fullmatch(str(given).strip())):
            raise InputError(f"curve: {given!r} is neither a count of rows nor a percentage.")
        budget = int(amount["count"] or math.ceil(Fraction(amount["share"]) * rows / 100))
        if budget > rows:
            raise InputError(f"curve: {given!r} is more than the {rows:,} training rows.")
        budgets.add(budget)
        if len(budgets) > _MOST_BUDGETS:
            raise InputError(f"curve: the limit is {_MOST_BUDGETS} budgets. Try radius=True.")
    if budgets and not task.bias.terms:
        raise InputError("curve scales the bias, so give one, such as 'flip(1%)'.")
    return sorted(budgets)


def _final_learner(learner: Any) -> Any:
    final = unwrap(learner)[1]
    return _final_learner(final.estimator) if hasattr(final, "param_grid") else final


def _certifier_for(learner: Any) -> Callable[[Task], Certification]:
    """Each certifier is imported on use, since some of them load a compiler."""
    if not isinstance(learner, BaseEstimator):
        raise InputError(f"learner must be a scikit-learn classifier, not {learner!r}.")
    final = _final_learner(learner)
    require_plain_pipeline(learner)
    if isinstance(final, DecisionTreeClassifier):
        from evenhand.verifiers.trees import certify_tree

        return certify_tree
    if isinstance(final, KNeighborsClassifier):
        from evenhand.verifiers.neighbors import certify_neighbors

        return certify_neighbors

    from evenhand.learners.bagflip import BagFlip
    from evenhand.learners.partitions import PartitionEnsemble

    if isinstance(final, BagFlip | PartitionEnsemble):
        from evenhand.verifiers.poisoning import certify_poisoning

        return certify_poisoning
    raise InputError(
        f"{type(final).__name__} cannot be certified as it is. Wrap it in "
        "evenhand.PartitionEnsemble for miss, fake and flip, or in evenhand.BagFlip for poisoning."
    )


def _inputs(
    train: pd.DataFrame, test: pd.DataFrame, label: str, features: Sequence[str] | None
) -> tuple[str, ...]:
    require_columns(train, [label], "label", "the training table")
    if gaps := int(read_labels(train[label]).isna().sum()):
        raise InputError(f"label: the column {label!r} is empty in {gaps:,} of the training rows.")
    if features is None:
        features = [name for name in train.columns if name != label]
    inputs = require_columns(train, features, "features", "the training table")
    if label in inputs or not inputs:
        raise InputError(f"features must name at least one column, and not the label {label!r}.")
    require_columns(test, inputs, "features", "the test table")
    unlike = [name for name in inputs if is_numeric(train[name]) != is_numeric(test[name])]
    if unlike := [name for name in unlike if test[name].count()]:
        if not train[unlike[0]].count():
            raise InputError(f"The column {unlike[0]!r} is empty in the training table.")
        for table in (train, test):
            refuse_numbers_as_text(table[unlike[0]])
        raise InputError(f"Only one of the two tables holds numbers in {listing(unlike)}.")
    return tuple(inputs)
