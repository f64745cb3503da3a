"""A report's JSON as DataFrames and CSV files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from evenhand.ir.files import write_text


def frames_of(fields: Mapping[str, Any], *, witnesses: bool) -> dict[str, pd.DataFrame]:
    return {
        name: pd.json_normalize(records)
        for name, records in fields.items()
        if records and isinstance(records, list) and isinstance(records[0], dict)
    }


def write_csv(folder: str | Path, frames: Mapping[str, pd.DataFrame]) -> list[Path]:
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder) / f"{name}.csv" for name in frames]
    for path, frame in zip(paths, frames.values(), strict=True):
        write_text(path, frame.to_csv(index=False))
    return paths
