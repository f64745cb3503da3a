"""A request's table, column names, threshold and truth, resolved alike for every verb."""

import secrets
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from evenhand.api.options import Request, declared
from evenhand.ir.schema import (
    Flags,
    Integers,
    Value,
    is_numeric,
    plain,
    require_columns,
    require_value,
)
from evenhand.learners.baselines import require_clean
from evenhand.readers.estimators.classes import read_training_labels
from evenhand.readers.estimators.cutoffs import Decider, cut_scores
from evenhand.readers.estimators.libraries import opened
from evenhand.readers.estimators.mitigators import with_chances
from evenhand.readers.estimators.spelling import read_table_for
from evenhand.readers.outcomes import read_truth
from evenhand.readers.tables.names import as_named, renamed
from evenhand.readers.tables.sources import TableSource, read_table
from evenhand.support.errors import InputError, listing

_Request = TypeVar("_Request", bound=Request)


@dataclass(frozen=True, eq=False)
class ResolvedInputs(Generic[_Request]):
    request: _Request
    """With every column's name as the table spells it."""
    table: pd.DataFrame
    """With the values of a file as the models learned them."""

    @classmethod
    def read(cls, request: _Request, data: TableSource) -> "ResolvedInputs[_Request]":
        request = copy(request)
        given = vars(request)
        given |= {name: opened(given[name]) for name in ("model", "other") if name in given}
        return cls.of(request, _read(request, data))

    @classmethod
    def of(cls, request: _Request, table: pd.DataFrame) -> "ResolvedInputs[_Request]":
        request = copy(request)
        given = vars(request)
        for name, each in declared(type(request)).items():
            if each.option.form and each.option.form.names_columns:
                (given[name],) = as_named(table, given[name])
        if given.get("favorable_label") is not None and given["label"] is None:
            raise InputError("favorable_label needs label, the column of true outcomes.")
        return cls(request, table)

    def second_table(self, data: TableSource) -> pd.DataFrame:
        """A training or test table, read and spelled as the first one is."""
        return renamed(_read(self.request, data), self.table.columns)

    def decider(self, weights: Integers | None = None) -> Decider:
        """The model with `threshold` applied. A median counts each row by its weight."""
        given = vars(self.request)
        protected = np.atleast_1d(given.get("protected", ())).tolist()
        model = with_chances(given["model"], self.table, given["features"], protected)
        scores = Decider(model, self.table, given["favorable"], given["features"])
        decider = cut_scores(scores, given["threshold"], weights)
        self.require_label(are_scores=bool(decider.side))
        return decider

    def require_label(self, *, are_scores: bool) -> None:
        given = vars(self.request)
        if (label := given.get("label")) is not None:
            require_columns(self.table, [label], "label")
            if are_scores and given["favorable_label"] is None:
                values = listing(map(plain, self.table[label].dropna().unique()))
                raise InputError(
                    f"With scores, favorable_label is required: which value of {label!r} is the "
                    f"good outcome? It has {values}."
                )

    def truth(self, labels: pd.Series, good: Value, classes: Sequence[Any]) -> tuple[Flags, Flags]:
        """Which labels are favorable, and which are not. A gap is neither.

        Without `favorable_label`, they are spelled as `good`, one of the model's `classes`.
        """
        given = vars(self.request)
        if given.get("favorable_label") is None:
            return read_truth(labels, good, classes)
        values, kind = list(labels.dropna().unique()), f"the values of {given['label']!r}"
        position = require_value(given["favorable_label"], values, "favorable_label", kind)
        return read_truth(labels, plain(values[position]), ())


def _read(request: Request, data: TableSource) -> pd.DataFrame:
    given = vars(request)
    models = [given[name] for name in ("model", "other") if name in given]
    return read_table_for(models, data, given["features"]) if models else read_table(data)


def require_training_labels(train: pd.DataFrame, label: str, classes: Sequence[Any] = ()) -> None:
    """A row without a label can be judged, but not learned from."""
    require_columns(train, [label], "label", "the training table")
    if gaps := int(read_training_labels(train[label], classes).isna().sum()):
        raise InputError(f"label: the column {label!r} is empty in {gaps:,} of the training rows.")


def require_clean_tables(train: pd.DataFrame, test: pd.DataFrame, features: Sequence[str]) -> None:
    """For a model that is built here: a slip in either table would be a category of its own."""
    require_clean(train[list(features)])
    texts = [
        name
        for name in features
        if name in test and not is_numeric(train[name]) and not is_numeric(test[name])
    ]
    require_clean(pd.concat([own[texts].astype(object) for own in (train, test)]))


def seed_of(random_state: int | None) -> int:
    """One seed for all of a verb's steps. None draws a fresh one."""
    return secrets.randbits(31) if random_state is None else random_state
