"""Anything that decides, as a black box: an estimator, a function or a column of decisions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from evenhand.ir.schema import (
    Column,
    Flags,
    Floats,
    Value,
    find_value,
    is_numeric,
    plain,
    require_columns,
)
from evenhand.readers.estimators.adapters import Adapter
from evenhand.readers.estimators.behavior import Behavior as Behavior
from evenhand.readers.estimators.behavior import find_behavior
from evenhand.readers.estimators.boosters import NativeClassifier, lightgbm_of, loaded
from evenhand.readers.estimators.classes import are_opposites, gaps_among, require_one_spelling
from evenhand.readers.estimators.inputs import entry_of, fitted_names, input_form, takes_bare_array
from evenhand.readers.estimators.known import is_known_row_by_row
from evenhand.readers.estimators.libraries import adapted
from evenhand.readers.estimators.mitigators import Mitigator, with_chances
from evenhand.readers.estimators.wrappers import CutRegressor, Thresholded, parts_of, unwrap_fitted
from evenhand.readers.tables.cells import refuse_numbers_as_text
from evenhand.support.errors import InputError, first_line, listing

CHANCE_DECIMALS = 6
"""Chances that differ by less may differ by rounding alone."""

_BATCH_ROWS = 100_000
_MOST_CLASSES = 100


@dataclass(frozen=True, eq=False)
class BlackBox:
    name: str
    """For messages, such as "the model Pipeline" or "the column 'hired'"."""
    inputs: tuple[str, ...]
    """The columns that it is given, in order."""
    classes: tuple[Any, ...]
    """The decisions that it declares; empty if it declares none."""
    call: Callable[[pd.DataFrame], Any]
    is_column: bool = False
    """Recorded decisions, which cannot be asked about other rows."""
    as_input: Callable[[pd.DataFrame], Any] = lambda rows: rows
    """Rows in the form that the model was fitted on."""
    is_known_row_by_row: bool = False
    """Whether it is on the list of models that need no probing, and may be asked in batches."""
    mitigator: Mitigator | None = None
    """For a model that draws its decisions with known chances."""

    def decide(self, table: pd.DataFrame) -> pd.Series:
        """One decision for each row, indexed from 0. An unlisted model gets all rows at once."""
        rows = table[list(self.inputs)]
        size = _BATCH_ROWS if self.is_known_row_by_row else max(len(rows), 1)
        starts = range(0, len(rows), size)
        batches = [self._decide_batch(rows.iloc[start : start + size]) for start in starts]
        decisions = pd.concat(batches, ignore_index=True).rename(self.name)
        _refuse_gaps(self.name, decisions.isna().to_numpy())
        return decisions

    def behavior(self, table: pd.DataFrame, decisions: pd.Series | None = None) -> Behavior:
        """How it decides. `decisions`, from `decide(table)`, saves asking about every row again."""
        if self.is_known_row_by_row:
            return Behavior.ROW_BY_ROW
        if self.mitigator:
            return Behavior.RANDOM
        decisions = self.decide(table) if decisions is None else decisions
        return find_behavior(
            lambda rows: self.decide(rows).to_numpy(),
            table[list(self.inputs)],
            decisions.to_numpy(),
        )

    def as_chances(self, favorable: Value) -> "BlackBox":
        """A box whose answer is the chance of that decision: 0 or 1, unless it is a mitigator."""

        def chances(rows: pd.DataFrame) -> Floats:
            if self.mitigator is None:
                return equal_to(self.decide(rows), favorable).astype(float)
            of_one = self.mitigator.chances(rows)
            return (of_one if favorable else 1 - of_one).round(CHANCE_DECIMALS)

        return replace(self, classes=(), call=chances, mitigator=None)

    def _decide_batch(self, rows: pd.DataFrame) -> pd.Series:
        try:
            answer = self.call(rows.copy())  # A step with copy=False writes into its input.
            if isinstance(answer, pd.Series):
                # An answer that is labelled by row is matched by label, whatever its order.
                labelled = not self.is_column and rows.index.is_unique
                labelled = labelled and answer.index.sort_values().equals(rows.index.sort_values())
                answer = answer.loc[rows.index] if labelled else answer
            decisions: NDArray[Any] = np.asarray(answer)
        except InputError:
            raise
        except Exception as error:
            require_columns(rows, rows.columns, self.name)
            for _, cells in rows.items():  # The usual cause, which scikit-learn does not name.
                refuse_numbers_as_text(cells)
            cause = first_line(error) + _columns_behind(error, rows)
            raise InputError(f"No decisions from {self.name}: {cause}") from error
        if decisions.shape not in ((len(rows),), (len(rows), 1)):
            raise InputError(
                f"Expected one decision for each of {len(rows):,} rows from {self.name}, "
                f"but got an answer of shape {decisions.shape}."
            )
        return pd.Series(decisions.reshape(-1))


def _columns_behind(error: Exception, rows: pd.DataFrame) -> str:
    """scikit-learn refuses a gap or an infinity without saying where it is."""
    if "contains NaN" in str(error):
        kind, found = "Gaps", rows.isna().any()
    elif "contains infinity" in str(error):
        kind, found = "Infinite values", rows.isin([np.inf, -np.inf]).any()
    else:
        return ""
    return f" {kind} are in {listing(found.index[found])}." if found.any() else ""


def read_black_box(
    model: Any, table: pd.DataFrame, features: Sequence[str] | None = None
) -> BlackBox:
    """Find out what `model` is and which columns of `table` it takes."""
    if isinstance(model, str):
        require_columns(table, model, "model")
        return BlackBox(
            name_of(model), (model,), (), lambda rows: rows[model], True, is_known_row_by_row=True
        )
    model = adapted(model)
    if isinstance(model, type) or not (hasattr(model, "predict") or callable(model)):
        raise InputError(
            "model must be a fitted classifier, an object with predict, a function or a column "
            f"name, not {model if isinstance(model, type) else type(model).__name__}."
        )
    listed = None if features is None else require_columns(table, features, "features")
    model = with_chances(model, table, listed)
    name = name_of(model)
    if isinstance(model, Mitigator):
        inputs = tuple(require_columns(table, model.feature_names_in_, f"The inputs of {name}"))
        return BlackBox(name, inputs, (0, 1), model.predict, mitigator=model)
    if not hasattr(model, "predict"):
        inputs = tuple(listed or table.columns)
        return BlackBox(name, inputs, (), model, is_known_row_by_row=is_known_row_by_row(model))

    require_classifier(model)
    inputs = _model_inputs(model, name, table, listed)
    classes = tuple(getattr(model, "classes_", getattr(unwrap_fitted(model)[1], "classes_", ())))
    form = input_form(model, table[list(inputs)])
    return BlackBox(
        name,
        inputs,
        classes,
        lambda rows: model.predict(form(rows)),
        as_input=form,
        is_known_row_by_row=is_known_row_by_row(model),
    )


def name_of(model: Any) -> str:
    if isinstance(model, str):
        return f"the column {model!r}"
    if isinstance(model, Thresholded):
        return f"{name_of(model.estimator)} at the threshold {model.threshold:g}"
    if isinstance(model, CutRegressor):
        return name_of(model.estimator)
    if isinstance(model, Adapter | Mitigator):
        return f"the model {model.name}"
    if isinstance(model, NativeClassifier):
        return "the model Booster"
    if hasattr(model, "predict"):
        return f"the model {type(model).__name__}"
    return f"the function {getattr(model, '__name__', type(model).__name__)}"


def gives_scores(model: Any) -> bool:
    """Whether it is a regressor, of any library."""
    parts = parts_of(model)
    if isinstance(parts.estimator, Adapter):
        return parts.estimator.gives_scores and not parts.wrappers
    return isinstance(model, BaseEstimator) and bool(is_regressor(model))


def require_classifier(model: Any) -> None:
    """Refuse a regressor, and a model that is not fitted."""
    name, estimator = name_of(model), parts_of(model).estimator
    if gives_scores(model):
        raise InputError(
            f"A classifier is needed, and {name} is a regressor. Give threshold, and favorable "
            "'high' or 'low'."
        )
    # Other people's estimators may need no fitting, or leave no trace of it.
    if type(estimator).__module__.startswith(("sklearn.", "xgboost.", "lightgbm.")):
        try:
            check_is_fitted(estimator)
        except NotFittedError as error:
            raise InputError(f"Fit {name} first: it is not fitted.") from error
    is_custom = lightgbm_of(estimator) is not None and callable(estimator.objective)
    if is_custom and not isinstance(model, CutRegressor):
        raise InputError(
            f"With a custom objective, {name} predicts raw scores, not classes. Pass a function "
            "that turns them into decisions."
        )
    # Only a bare one is converted. What wraps it calls its own `predict`.
    if type(unwrap_fitted(model)[1]) in loaded("catboost", "CatBoost"):
        raise InputError(
            f"With a plain CatBoost inside, {name} predicts raw scores, not classes. Convert that "
            "step with catboost.to_classifier."
        )


def _model_inputs(
    model: Any, name: str, table: pd.DataFrame, listed: list[str] | None
) -> tuple[str, ...]:
    if listed is not None and isinstance(entry := entry_of(model), Adapter):
        listed = entry.inputs_among(listed)
    if (fitted := fitted_names(model, listed or table.columns)) is not None:
        if listed is not None and set(listed) != set(fitted):
            raise InputError(
                f"features lists {listing(listed)}, but {name} was fitted on {listing(fitted)}."
            )
        if hasattr(entry_of(model), "transformers_"):
            # A ColumnTransformer does without the columns that it drops, and names any it lacks.
            fitted = [column for column in fitted if column in table.columns] or fitted
        return tuple(require_columns(table, fitted, f"The inputs of {name}"))
    if not takes_bare_array(model):
        return tuple(listed or table.columns)
    expected = entry_of(model).n_features_in_
    if listed is None or len(listed) != expected:
        raise InputError(
            f"features must list the {expected} columns that {name} takes, in order: "
            "it was fitted on an array, so it does not know their names."
        )
    return tuple(listed)


def classes_of(black_box: BlackBox, decisions: pd.Series, favorable: object) -> list[Any]:
    """The classes that the black box declares, or else the decisions that it made.

    A word for a gap is refused as a gap is, unless it is declared or is `favorable`.
    """
    name = black_box.name
    if black_box.classes:
        require_one_spelling(name, black_box.classes)
        _require_declared(black_box, decisions, favorable)
        return list(black_box.classes)
    column = Column.of(decisions)
    distinct = column.values
    has_fractions = is_numeric(distinct) and (distinct % 1).any()
    if len(distinct) > (2 if has_fractions else _MOST_CLASSES):
        raise InputError(
            f"There are {len(distinct):,} different decisions from {name}. "
            "Turn scores into decisions with a threshold."
        )
    if (is_gap := gaps_among(column, [favorable])).any():
        words = listing(map(plain, distinct[is_gap].array))
        advice = f" {words} counts as a gap: rename it if it is a decision."
        _refuse_gaps(name, is_gap[column.codes], advice)
    classes = list(distinct.array)
    require_one_spelling(name, classes)
    # If nobody was selected, the good outcome never shows. Any other stranger may be a typo.
    if len(classes) == 1 and favorable is not None and are_opposites(favorable, classes[0]):
        return [*classes, favorable]
    return classes


def _require_declared(black_box: BlackBox, decisions: pd.Series, favorable: object) -> None:
    """One other answer may be an abstention, unless it could stand for the favorable class."""
    classes, made = black_box.classes, decisions.unique()
    some = list(islice((each for each in made if find_value(each, classes) is None), 2))
    if len(some) > 1 or (some and favorable is not None and find_value(favorable, made) is None):
        raise InputError(
            f"The classes of {black_box.name} are {listing(map(plain, classes))}, but it predicts "
            f"others, such as {listing(map(plain, some))}. Pass a function that decides."
        )


def _refuse_gaps(name: str, is_gap: Flags, advice: str = "") -> None:
    if len(gaps := np.flatnonzero(is_gap)):
        raise InputError(
            f"There is no decision from {name} for {len(gaps):,} of the rows, first for "
            f"row {gaps[0] + 1}. Fill them in, or leave those rows out.{advice}"
        )


def read_favorable(favorable: object, classes: Iterable[Any]) -> Value:
    """The class that `favorable` names, in the model's own spelling."""
    known = [plain(value) for value in classes]
    if favorable is None:
        raise InputError(f"favorable is required: which of {listing(known)} is the good outcome?")
    position = find_value(favorable, known)
    if position is None:
        raise InputError(f"favorable: {favorable!r} is not among the classes {listing(known)}.")
    return known[position]


def equal_to(outcomes: pd.Series, value: Value) -> Flags:
    """Which outcomes are `value`, allowing for a number that is stored as text."""
    column = Column.of(outcomes)
    return np.asarray(column.codes == find_value(value, list(column.values.array)))
