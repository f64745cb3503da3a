"""The files of Stata, SPSS and Weka. Labelled values are their labels; missing codes are gaps."""

import re
import warnings
from pathlib import Path

import pandas as pd

from evenhand.readers.tables.cells import as_text, tidy, typed
from evenhand.support.errors import InputError, first_line

_INTEGER_OR_DATE = re.compile(
    r"""^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|[^\s'"]+)\s+)(?:integer|date)\b.*""", re.IGNORECASE
)


def read_stata(path: Path) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore"):  # About its own choice of types.
        return _plain_types(pd.read_stata(path))


def read_spss(path: Path) -> pd.DataFrame:
    import pyreadstat  # noqa: F401  The caller names the extra if it is missing.

    try:
        table = pd.read_spss(path)
    except Exception as error:  # Older releases do not export all their kinds of error.
        raise InputError(first_line(error)) from error
    return _plain_types(table)


def read_arff(path: Path, encoding: str) -> pd.DataFrame:
    import arff

    try:
        with path.open(encoding=encoding) as file:
            # The library knows no dates, and cuts fractions off "integers", unlike Weka.
            content = arff.load(_INTEGER_OR_DATE.sub(r"\1string", line) for line in file)
    except arff.ArffException as error:  # Its message may quote a row.
        raise InputError(f"{type(error).__name__} in line {error.line}") from error
    return _plain_types(
        pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    )


def _plain_types(table: pd.DataFrame) -> pd.DataFrame:
    """The types that the same table has as CSV."""
    columns = [tidy(_widened(cells)) for _, cells in table.items()]
    codes = range(len(columns))
    return pd.concat(typed(columns, ".", points_are_decimal=True, stored_as_text=codes), axis=1)


def _widened(cells: pd.Series) -> pd.Series:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return as_text(cells.astype(object).map(_label, na_action="ignore"))
    # Sums of Stata's one-byte integers would overflow.
    return cells.astype(f"{cells.dtype.kind}8") if cells.dtype.kind in "if" else cells


def _label(value: object) -> str:
    """A label, or a number that has none."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
