"""Tables from files and from other libraries."""

from pathlib import Path
from typing import TypeAlias

import pandas as pd

from evenhand.ir.errors import InputError, first_line

TableSource: TypeAlias = pd.DataFrame | str | Path


def read_table(source: TableSource, *, encoding: str = "utf-8-sig") -> pd.DataFrame:
    """A table with at least one row, indexed from 0."""
    if not isinstance(source, pd.DataFrame):
        try:
            source = pd.read_csv(source, encoding=encoding)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {source}: {first_line(error)}") from error
    if source.empty:
        raise InputError("The table has no rows.")
    return source.reset_index(drop=True)
