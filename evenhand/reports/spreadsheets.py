"""DataFrames as CSV files that a spreadsheet opens with every text as text."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from evenhand.support.errors import InputError
from evenhand.support.files import expanded, write_text

# Some spreadsheets start a new cell at a semicolon, a tab or a new line, even between quotes.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_BYTE_ORDER_MARK = "\ufeff"  # Without it, Excel does not take the file for UTF-8.
_LONGEST_NAME = 200  # In bytes, with room for the name of a draft.
_KEPT_AT_EACH_END = 24


def write_csv(folder: str | Path, frames: Mapping[str, pd.DataFrame]) -> list[Path]:
    target = expanded(folder)
    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    paths: dict[str, Path] = {}
    for name, frame in frames.items():
        stem = re.sub(r"[^\w-]+", "_", name)
        if len(stem.encode()) > _LONGEST_NAME:
            stem = f"{stem[:_KEPT_AT_EACH_END]}-{stem[-_KEPT_AT_EACH_END:]}"
        while stem.casefold() in paths:
            stem += f"-{len(paths) + 1}"
        paths[stem.casefold()] = path = target / f"{stem}.csv"
        write_text(path, _BYTE_ORDER_MARK + _to_text(frame))
    return list(paths.values())


def _to_text(frame: pd.DataFrame) -> str:
    cells = frame.astype(object)
    safe = pd.DataFrame([map(_inert, row) for row in cells.to_numpy()], None, frame.columns, object)
    header = [_inert(str(name)) for name in frame.columns]
    return str(
        safe.to_csv(index=False, header=header, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    )


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str) or _NEGATIVE_NUMBER.fullmatch(cell):
        return cell
    return _FORMULA_START.sub("'", cell)
