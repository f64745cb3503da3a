"""One condition, whose columns and values are checked against a table."""

import pandas as pd

from evenhand.ir.conditions import Condition
from evenhand.readers.languages.terms import TermParser


def read_table_condition(text: str, role: str, table: pd.DataFrame) -> Condition:
    parser = TermParser(text, role, "age < 30 or debt == 0", table, "the table", None)
    return parser.condition(parser.expression(), 0)
