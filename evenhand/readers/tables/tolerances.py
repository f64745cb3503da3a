"""The `tolerance` option: how far the numbers in some columns may move."""

from collections.abc import Mapping

import pandas as pd

from evenhand.ir.schema import is_numeric, require_columns
from evenhand.readers.tables.cells import refuse_numbers_as_text
from evenhand.support.errors import InputError, require_number


def read_tolerances(
    table: pd.DataFrame, given: Mapping[str, float | str], where: str = "the table", hint: str = ""
) -> dict[str, float]:
    """Each is an amount, or a percentage of the column's range. `hint` is for other columns."""
    if not isinstance(given, Mapping):
        raise InputError(f"tolerance must map columns to amounts, as {{'age': 2}}, not {given!r}.")
    amounts = {}
    for name in require_columns(table, given, "tolerance", where):
        if not is_numeric(table[name]):
            refuse_numbers_as_text(table[name])
            raise InputError(f"tolerance: {name!r} does not hold numbers.{hint}")
        text = str(given[name]).strip()
        try:
            amount = float(text.removesuffix("%"))
        except ValueError:
            raise InputError(f"tolerance: {text!r} for {name!r} is not an amount.") from None
        if text.endswith("%"):
            amount = amount * (float(table[name].max()) - float(table[name].min())) / 100
        require_number(f"tolerance for {name!r}", amount, 0, 1e300)
        amounts[name] = amount
    return amounts
