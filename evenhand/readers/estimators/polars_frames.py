"""Models that were fitted on polars frames, which scikit-learn does not record."""

import sys
from collections.abc import Sequence
from typing import Any

import pandas as pd

from evenhand.readers.preprocessing.lineage import Lineage, steps_by_column
from evenhand.readers.preprocessing.pipelines import transformed

_ROWS_TRIED = 16


def as_polars(rows: pd.DataFrame) -> Any:
    """With every gap a null."""
    return sys.modules["polars"].from_pandas(rows)


def takes_polars(steps: Sequence[Any], names: Sequence[str], table: pd.DataFrame) -> bool:
    """Whether the steps work only on polars, or know its nulls where the table has other gaps."""
    if "polars" not in sys.modules or not steps:
        return False
    rows = table.head(_ROWS_TRIED)
    if not all(visit.traits.row_by_row for visit in Lineage(steps, ()).visits) and not _run(
        steps, rows, pd.DataFrame.copy
    ):
        return _run(steps, rows, as_polars)
    # An encoder learns a null as None, and would take the NaN of pandas for an unknown category.
    learned_null = (
        name
        for name, passed in steps_by_column(steps, names).items()
        for step, at in passed[:1]
        if hasattr(step, "categories_") and any(each is None for each in step.categories_[at])
    )
    return any(
        name in table and table[name].dtype != object and table[name].hasnans
        for name in learned_null
    ) and _run(steps, rows, as_polars)


def _run(steps: Sequence[Any], rows: pd.DataFrame, form: Any) -> bool:
    try:
        transformed(steps, form(rows))
    except Exception:  # A step of the user's may raise anything.
        return False
    return True
