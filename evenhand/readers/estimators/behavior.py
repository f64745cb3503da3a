"""Whether a black box decides each row on its own, found by asking it again.

A sample of the rows is asked about in other company and in another order. A model that answers as
it did for the whole table is taken to work row by row, which is evidence and no proof. Only a
model that answers otherwise is asked more, to learn why.
"""

import math
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.ir.schema import Flags, Integers, is_numeric
from evenhand.support.errors import InputError

Ask = Callable[[pd.DataFrame], NDArray[Any]]

_SAMPLE_ROWS = 2000
_SAMPLE_SHARE = 0.1
_LEAST_ROWS_ASKED = 100
_MOST_ROUNDS = 4
_SINGLE_ROWS = 4
_DECISIONS_APART = 4
_MOST_CATEGORIES = 100
_COPIES = 200
_NUDGE = 1e-5
_MOST_ON_EDGE = 0.25


class Behavior(StrEnum):
    ROW_BY_ROW = "row_by_row"
    """A row always gets the same decision."""
    ACROSS_ROWS = "across_rows"
    """A row's decision depends on the other rows, as with a quota or a median."""
    RANDOM = "random"
    """A row's decision changes when it is asked again, or with its position in the table."""

    @property
    def words(self) -> str:
        """What the model does, to follow its name."""
        return {
            Behavior.ROW_BY_ROW: "decides each row on its own",
            Behavior.ACROSS_ROWS: "looks across rows",
            Behavior.RANDOM: "decides at random",
        }[self]


def find_behavior(ask: Ask, table: pd.DataFrame, decisions: NDArray[Any]) -> Behavior:
    """`decisions` is what `ask` answered for the whole table, one for each row."""
    random = np.random.default_rng(0)
    size = max(_SAMPLE_ROWS, int(_SAMPLE_SHARE * len(table)))
    sample = random.permutation(len(table))[:size]
    rows, expected = _take(table, sample), decisions[sample]
    changed = np.zeros(len(rows), dtype=bool)
    needs_company = False
    for subset in _subsets(expected, random):
        answers = _answers(ask, rows, subset)
        if answers is None and len(subset) > 1:
            # A function that makes its own dummies fails where a category is absent.
            padded = pd.concat([_take(rows, subset), _each_category(table)], ignore_index=True)
            answers = _answers(ask, padded, np.arange(len(padded)))
            needs_company |= answers is None
        if answers is not None:
            changed[subset] |= answers[: len(subset)] != expected[subset]
        if needs_company:
            break
    if not needs_company and (not changed.any() or _is_rounding(ask, rows, changed, random)):
        return Behavior.ROW_BY_ROW
    return Behavior.RANDOM if _is_random(ask, rows, changed, random) else Behavior.ACROSS_ROWS


def _subsets(decisions: NDArray[Any], random: np.random.Generator) -> Iterator[Integers]:
    """Rows that got the same decision, since no ranking treats them all alike, and single rows."""
    codes = pd.factorize(decisions)[0] % _DECISIONS_APART
    for _ in range(min(math.ceil(_LEAST_ROWS_ASKED / len(codes)), _MOST_ROUNDS)):
        for code in np.unique(codes):
            yield random.permutation(np.flatnonzero(codes == code))
    for code in np.unique(codes):
        yield from np.flatnonzero(codes == code)[:_SINGLE_ROWS, None]


def _take(table: pd.DataFrame, positions: Integers) -> pd.DataFrame:
    """With their own index, by which a function may look rows up."""
    return table.iloc[positions]


def _answers(ask: Ask, rows: pd.DataFrame, positions: Integers) -> NDArray[Any] | None:
    """None if the model fails on these rows."""
    try:
        return ask(_take(rows, positions))
    except InputError:
        return None


def _each_category(table: pd.DataFrame) -> pd.DataFrame:
    is_example = np.zeros(len(table), dtype=bool)
    for _, cells in table.items():
        is_first = ~cells.astype(str).duplicated().to_numpy()
        if is_first.sum() <= _MOST_CATEGORIES:
            is_example |= is_first
    return table[is_example]


def _is_rounding(ask: Ask, rows: pd.DataFrame, changed: Flags, random: np.random.Generator) -> bool:
    """Whether the changed rows lie so near the model's cut-off that rounding can tip them.

    All rows are nudged alike, which leaves a ranking as it is.
    """
    numeric = [name for name in rows if is_numeric(rows[name])]
    fractional = [name for name in numeric if (rows[name].astype(float) % 1).any()]
    # Whole numbers may be codes, which a model can refuse to see nudged.
    for names in (fractional, numeric) if len(fractional) < len(numeric) else (numeric,):
        steps = {
            name: _NUDGE * random.uniform(0.5, 1) * random.choice([-1, 1]) * _scale(rows[name])
            for name in names
        }
        sides = []
        for sign in (1, -1):
            nudged = rows.copy()
            for name, step in steps.items():
                nudged[name] = rows[name] + sign * float(step)
            sides.append(_answers(ask, nudged, np.arange(len(rows))))
        if sides[0] is not None and sides[1] is not None:
            on_edge = sides[0] != sides[1]
            if on_edge[changed].all() and on_edge.mean() <= _MOST_ON_EDGE:
                return not _varies(ask, _take(rows, _with_copies(changed)))
    return False


def _scale(numbers: pd.Series) -> float:
    sizes = np.abs(numbers.to_numpy(dtype=float, na_value=np.nan))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if len(sizes) else 1.0


def _with_copies(changed: Flags) -> Integers:
    """All rows, and then many copies of those that changed, so that a rare draw shows again."""
    copies = np.resize(np.flatnonzero(changed), _COPIES * bool(changed.any()))
    return np.concatenate([np.arange(len(changed)), copies])


def _varies(ask: Ask, rows: pd.DataFrame) -> bool:
    """Whether the very same question gets two answers."""
    first, second = (_answers(ask, rows, np.arange(len(rows))) for _ in range(2))
    return first is not None and second is not None and bool((first != second).any())


def _is_random(ask: Ask, rows: pd.DataFrame, changed: Flags, random: np.random.Generator) -> bool:
    """Whether chance, or the order of the rows, explains the changes.

    A ranking that breaks ties by position depends on order too, but far more on company.
    """
    positions = _with_copies(changed)
    if _varies(ask, _take(rows, positions)):
        return True
    order = random.permutation(len(rows))
    first, second = _answers(ask, rows, np.arange(len(rows))), _answers(ask, rows, order)
    if first is None or second is None:
        return False
    moved = first[order] != second
    for _ in range(min(math.ceil(_LEAST_ROWS_ASKED / len(rows)), _MOST_ROUNDS) - 1):
        other = random.permutation(len(rows))  # As many chances to differ as the subsets had.
        if (again := _answers(ask, rows, other)) is not None:
            moved |= (first[other] != again)[np.argsort(other)][order]
    by_order, by_company = int(moved.sum()), int(changed.sum())
    if by_company - by_order > 3 * math.sqrt(by_company + by_order):
        return False
    copies = _answers(ask, rows, positions)
    return bool(by_order) or (copies is not None and bool((copies != copies[positions]).any()))
