"""A report's JSON as DataFrames. Each list of records is a table, and the rest is the summary."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from evenhand.support.redaction import SEVERAL, nameable, shown

Record = Mapping[str, Any]

_RANGES = ("interval", "mean_interval", "verified", "bounds", "highest_rate", "lowest_rate")
_PERSONAL = ("witness", "witnesses")
_AMOUNTS = ("mean", "mean_interval", "widest_cut")
_UNFAVORABLE = ("unfavorable", "unfavorable_labels")
_NULLABLE = {"integer": "Int64", "boolean": "boolean", "empty": "float64"}


def frames_of(fields: Record, *, witnesses: bool = False) -> dict[str, pd.DataFrame]:
    summary, frames = {}, {}
    for name, value in (fields if witnesses else _without_witnesses(fields)).items():
        if name in _UNFAVORABLE:
            value = list(value) if witnesses else nameable(value)
        if name == "assumptions":
            lines = [shown(line, witnesses) for line in value]
            frames[name] = pd.DataFrame({"assumption": pd.Series(lines, dtype="str")})
        elif name == "metrics":
            frames[name] = frame_of({"metric": key, **each} for key, each in value.items())
        elif name == "strata" and value:
            frames |= _strata_frames(value)
        elif isinstance(value, pd.DataFrame):
            frames[name] = value
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            frames[name] = frame_of(value)
        elif name in _PERSONAL and isinstance(value, dict):
            frames[name] = frame_of([value])
        elif value != []:
            summary[name] = value
    return {"summary": frame_of([summary]), **frames}


def _strata_frames(strata: list[Record]) -> dict[str, pd.DataFrame]:
    """One row for each stratum, and one for each of its groups."""
    groups = [{"stratum": each["stratum"], **group} for each in strata for group in each["groups"]]
    own = [{key: value for key, value in each.items() if key != "groups"} for each in strata]
    return {"strata": frame_of(own), "strata_groups": frame_of(groups)}


def frame_of(records: Iterable[Record]) -> pd.DataFrame:
    """Nested keys are joined with `_`. A `group` gives a column for each protected column."""
    groups, figures = [], []
    for record in records:
        group = record.get("group")
        is_spread = isinstance(group, Mapping)
        groups.append(group if isinstance(group, Mapping) else {})
        figures.append(
            dict(_flat({k: v for k, v in record.items() if k != "group" or not is_spread}))
        )
    own, protected = _columns(figures), _columns(groups)
    labels = {
        f"{name} (group)" if name in own else name: cells for name, cells in protected.items()
    }
    return pd.DataFrame(labels | own)


def _without_witnesses(value: Any, has_few: bool = False) -> Any:
    """`has_few`: whether a mean in the comparison at hand may be one person's amount."""
    if isinstance(value, list):
        return [_without_witnesses(each, has_few) for each in value]
    if not isinstance(value, dict):
        return value
    if {"widest_cut", "groups"} <= value.keys():
        means = (own for g in value["groups"] for own in (g, g.get("standardized", {})))
        has_few = any("mean" in own and own["rows"] < SEVERAL for own in means)
    kept = {k: None if has_few and k in _AMOUNTS else each for k, each in value.items()}
    # The keys of a group or a stratum are the user's own column names.
    return {
        key: each if key in ("group", "stratum") else _without_witnesses(each, has_few)
        for key, each in kept.items()
        if key not in _PERSONAL
    }


def _flat(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from _flat(value, f"{name}_")
        elif key in _RANGES and (value is None or isinstance(value, list)):
            yield from zip((f"{name}_lower", f"{name}_upper"), value or (None, None), strict=True)
        elif isinstance(value, list):
            is_words = all(isinstance(each, str) for each in value)
            yield name, ", ".join(value) if is_words else json.dumps(value, ensure_ascii=False)
        else:
            yield name, value


def _columns(records: list[Any]) -> dict[str, pd.Series]:
    """Counts stay whole numbers where some are undefined."""
    columns = {}
    for name in dict.fromkeys(name for record in records for name in record):
        cells = [record.get(name) for record in records]
        dtype = _NULLABLE.get(pd.api.types.infer_dtype(cells)) if None in cells else None
        columns[name] = pd.Series(cells, dtype="float64" if set(cells) == {None} else dtype)
    return columns
