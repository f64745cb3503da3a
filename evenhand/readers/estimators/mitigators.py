"""fairlearn's randomized mitigators, which give each row a known chance of class 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from evenhand.ir.schema import Column, Floats
from evenhand.readers.estimators.boosters import loaded
from evenhand.readers.estimators.inputs import as_input, entry_of, fitted_names, takes_bare_array
from evenhand.readers.tables.names import PROTECTED_WORD, has_word
from evenhand.support.errors import InputError, listing

_MOST_SENSITIVE = 3


@dataclass(frozen=True, eq=False)
class Mitigator:
    """An ExponentiatedGradient, or a ThresholdOptimizer with its sensitive columns."""

    model: Any
    inputs: tuple[str, ...]
    """The columns that the models inside it take."""
    sensitive: tuple[str, ...]
    seed: int
    """It comes from the table, so a report can be reproduced, and new rows get new luck."""

    @property
    def name(self) -> str:
        given = f" (with groups from {listing(self.sensitive)})" if self.sensitive else ""
        return f"{type(self.model).__name__}{given}"

    @property
    def caution(self) -> str | None:
        """For a finding that rests on the guess of its sensitive columns."""
        words = f"That is for {self.name}. It does not record those columns, so check them."
        return words if self.sensitive else None

    @property
    def classes_(self) -> Any:
        return np.arange(2)

    @property
    def feature_names_in_(self) -> list[str]:
        return list(dict.fromkeys([*self.inputs, *self.sensitive]))

    def chances(self, rows: pd.DataFrame) -> Floats:
        """Of class 1."""
        own, groups = as_input(inner_model(self.model), rows[list(self.inputs)]), {}
        if self.sensitive:
            groups = {"sensitive_features": rows[list(self.sensitive)]}
        return np.asarray(self.model._pmf_predict(own, **groups), dtype=float)[:, 1].clip(0, 1)

    def predict(self, rows: pd.DataFrame) -> Any:
        return (self.draws(len(rows)) < self.chances(rows)).astype(int)

    def draws(self, count: int) -> Floats:
        """A uniform number for each of so many rows, which they keep as their values change."""
        return np.random.default_rng([self.seed, count]).random(count)


def is_mitigator(model: Any) -> bool:
    thresholds = loaded("fairlearn.postprocessing", "ThresholdOptimizer")
    return type(model) in thresholds + loaded("fairlearn.reductions", "ExponentiatedGradient")


def with_chances(
    model: Any, table: pd.DataFrame, features: Sequence[str] | None, protected: Sequence[str] = ()
) -> Any:
    """The model itself, unless it is one of these mitigators."""
    if not is_mitigator(model):
        return model
    has_thresholds = type(model).__name__ == "ThresholdOptimizer"
    name = type(model).__name__
    if not hasattr(model, "interpolated_thresholder_" if has_thresholds else "weights_"):
        raise InputError(f"Fit the model {name} first: it is not fitted.")
    moments = loaded("fairlearn.reductions", "ClassificationMoment")
    if not (has_thresholds or isinstance(model.constraints, moments)):
        raise InputError(f"A classifier is needed, and this {name} is a regressor.")
    inner = inner_model(model)
    inputs = fitted_names(inner, table.columns) or list(features or table)
    if takes_bare_array(inner) and len(features or ()) != (count := entry_of(inner).n_features_in_):
        raise InputError(f"features must list the {count} columns that {name} takes, in order.")
    if features is not None and not set(inputs) <= set(features):
        raise InputError(
            f"features lists {listing(features)}, but {name} was fitted on {listing(inputs)}."
        )
    sensitive = _sensitive_columns(model, table, protected) if has_thresholds else ()
    # The values' ranks are the same however a file stores them.
    ranks = (Column.of(table[name]).codes.astype("<i8") for name in inputs if name in table)
    return Mitigator(model, tuple(inputs), sensitive, crc32(b"".join(map(bytes, ranks))))


def group_keys(rows: pd.DataFrame) -> pd.Series:
    """What a ThresholdOptimizer calls each row's group."""
    from fairlearn.utils._input_validation import _validate_and_reformat_input

    given = {"expect_y": False, "sensitive_features": rows}
    return _validate_and_reformat_input(np.zeros((len(rows), 1)), **given)[2]


def inner_model(model: Any) -> Any:
    """A model inside it. Where the labels were all alike, fairlearn fits a constant instead."""
    if hasattr(model, "interpolated_thresholder_"):
        return model.estimator_
    members = list(model.predictors_)
    return next((each for each in members if type(each).__name__ != "DummyClassifier"), members[0])


def _sensitive_columns(
    model: Any, table: pd.DataFrame, protected: Sequence[str]
) -> tuple[str, ...]:
    """It records its groups, but not their columns. Codes such as 0 and 1 could be any column's,
    so they are looked for only in columns that are protected, or are named like such."""
    known = set(model.interpolated_thresholder_.interpolation_dict)

    def fits(names: tuple[str, ...]) -> bool:
        distinct = table[list(names)].drop_duplicates()
        if len(distinct) > len(known) or distinct.isna().any(axis=None):
            return False
        return set(group_keys(distinct)) <= known

    own = [name for name in table if name in protected or has_word(name, PROTECTED_WORD)]
    texts = [(name,) for name in table.select_dtypes(exclude=["number", "bool"])]
    for candidates in (
        [names for count in range(_MOST_SENSITIVE) for names in permutations(own, count + 1)],
        texts,
    ):
        if len(found := list(filter(fits, candidates))) == 1:
            return found[0]
        if found:
            raise InputError(
                "ThresholdOptimizer does not record its sensitive_features, and they could be "
                f"{listing(found[0])} or {listing(found[1])}. Spell the other column's values "
                "differently, or leave it out of the table."
            )
    raise InputError(
        f"ThresholdOptimizer has rules for {len(known):,} groups, and no protected column holds "
        "only those, without gaps. Name the columns that were its sensitive_features in protected."
    )
