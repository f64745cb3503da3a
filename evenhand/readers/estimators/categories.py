"""The pandas categories that a booster was fitted on, and a table's values as those categories.

A booster splits on codes, which mean something only in the order that it learned. A table may
hold plain text instead, or categories in another order.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.schema import Column, find_value, plain
from evenhand.readers.estimators.boosters import (
    NativeClassifier,
    forest_of,
    learner_of,
    lightgbm_of,
    sections_of,
    xgboost_of,
)
from evenhand.support.errors import InputError, listing


def has_categories(estimator: Any) -> bool:
    if (booster := xgboost_of(estimator)) is not None:
        return "c" in (booster.feature_types or ())
    return bool(getattr(lightgbm_of(estimator), "pandas_categorical", None))


def learned_categories(estimator: Any, frame: pd.DataFrame) -> dict[int, list[Any]]:
    """By position, the categories of the columns of `frame` that the booster took as such."""
    if not has_categories(estimator):
        return {}
    if xgboost_of(estimator) is not None:
        return _xgboost_categories(estimator, frame)
    return _lightgbm_categories(lightgbm_of(estimator), frame)


def as_categories(cells: pd.Series, categories: Sequence[Any], estimator: Any) -> pd.Series:
    """LightGBM takes a value that it never saw for a gap. XGBoost has no answer for one."""
    column, known = Column.of(cells), pd.Index(categories)
    values = column.values.astype(object)
    codes = known.astype(object).get_indexer(pd.Index(values, dtype=object))
    for position in np.flatnonzero((codes < 0) & values.notna()):
        found = find_value(values[position], categories)
        codes[position] = -1 if found is None else found
    if xgboost_of(estimator) is not None and len(unseen := values[(codes < 0) & values.notna()]):
        raise InputError(
            f"XGBoost cannot decide on {listing(map(plain, unseen))} in the column "
            f"{cells.name!r}: it knows only {listing(categories)}."
        )
    recoded = pd.Categorical.from_codes(codes[column.codes], known)
    return pd.Series(recoded, index=cells.index, name=cells.name)


def as_codes(estimator: Any, matrix: Any) -> Any:
    """With the codes that the booster compares in place of categories."""
    if not isinstance(matrix, pd.DataFrame):
        return matrix
    learned, coded = learned_categories(estimator, matrix), matrix.copy(deep=False)
    for position, (_, cells) in enumerate(matrix.items()):
        if position in learned:
            cells = as_categories(cells, learned[position], estimator)
        if _is_categorical(cells):
            coded.isetitem(position, cells.cat.codes.astype(float).replace(-1, np.nan))
    return coded


def _is_categorical(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.CategoricalDtype)


def _xgboost_categories(estimator: Any, frame: pd.DataFrame) -> dict[int, list[Any]]:
    booster = xgboost_of(estimator)
    # Whether numbers are codes or the categories themselves, only the model's owner knows.
    takes_codes = not isinstance(estimator, NativeClassifier)
    stored = forest_of(learner_of(booster)).get("cats", {}).get("enc", [])
    learned = {}
    for position, (name, cells) in enumerate(frame.items()):
        own = stored[position] if position < len(stored) else {}
        if own.get("values"):
            learned[position] = _texts(own, cells) if "offsets" in own else own["values"]
        elif booster.feature_types[position] == "c" and not (
            _is_categorical(cells) or (takes_codes and pd.api.types.is_numeric_dtype(cells))
        ):
            raise InputError(
                f"The model does not record the categories of {name!r}, as XGBoost does from "
                "version 3.1. Pass a DataFrame with the categorical dtype that it was fitted on."
            )
    return learned


def _texts(stored: Any, cells: pd.Series) -> list[str]:
    data, offsets = bytes(byte % 256 for byte in stored["values"]), stored["offsets"]
    if data.isascii():
        return [data[start:stop].decode() for start, stop in pairwise(offsets)]
    # XGBoost 3.2 measures names in characters but stores bytes, and so loses the last ones.
    # A list that it would store just so is the list that it learned.
    present = sorted(map(str, cells.dropna().unique()))
    for names in (list(map(str, cells.cat.categories)) if _is_categorical(cells) else [], present):
        is_as_long = [0, *accumulate(map(len, names))] == offsets
        if is_as_long and "".join(names).encode().startswith(data):
            return names
    with suppress(UnicodeDecodeError):
        names = [data[start:stop].decode() for start, stop in pairwise(offsets)]
        if set(present) <= set(names):
            return names
    raise InputError(
        f"XGBoost saved the categories of {cells.name!r} cut short, since they are not all ASCII. "
        "Pass a DataFrame with the categorical dtype that it was fitted on."
    )


def _lightgbm_categories(booster: Any, frame: pd.DataFrame) -> dict[int, list[Any]]:
    """LightGBM keeps the lists in order, but not the columns that they belong to."""
    lists = booster.pandas_categorical
    columns = [cells for _, cells in frame.items()]
    positions = [at for at, cells in enumerate(columns) if not pd.api.types.is_numeric_dtype(cells)]
    if len(positions) == len(lists):
        return dict(zip(positions, lists, strict=True))
    # The others now hold plain numbers or flags, which must be among their categories.
    # A range stands for a quantity, and "none" for a column that it had no use for.
    spans = sections_of(booster, 1)[0]["feature_infos"].split()
    declared = {at for at, span in enumerate(spans) if not span.startswith(("[", "none"))}
    fits = [
        [at in positions or _may_be(cells, own, at in declared) for own in lists]
        for at, cells in enumerate(columns)
    ]
    for required in ({*positions}, {*positions, *declared}):
        if (matched := _only_matching(fits, required)) is not None:
            return dict(zip(matched, lists, strict=True))
    raise InputError(
        f"LightGBM was fitted on {len(lists)} categorical columns and does not record which, and "
        "the table does not show it. Pass a DataFrame in which they have a categorical dtype."
    )


def _may_be(cells: pd.Series, categories: Sequence[Any], is_declared: bool) -> bool:
    """A column that LightGBM split as categories may also hold some that it never saw."""
    values = cells.dropna().unique()
    if len(values) > 2 * len(categories) + 1:
        return False
    known = [find_value(value, categories) is not None for value in values]
    return all(known) or (is_declared and any(known))


def _only_matching(fits: list[list[bool]], required: set[int]) -> tuple[int, ...] | None:
    """The one way to give each list a column that fits it, in order, if there is just one."""
    count = len(fits[0])
    # Up to two ways for each number of lists that are placed so far.
    ways: list[list[tuple[int, ...]]] = [[()], *([] for _ in range(count))]
    for column, own in enumerate(fits):
        ways = [
            [
                *([] if column in required else ways[placed]),
                *(
                    (*way, column)
                    for way in (ways[placed - 1] if placed and own[placed - 1] else ())
                ),
            ][:2]
            for placed in range(count + 1)
        ]
    return ways[count][0] if len(ways[count]) == 1 else None
