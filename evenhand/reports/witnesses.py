"""A witness of `certify` as JSON, as a table to export, and in words."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from evenhand.ir.certification import RowResult, Witness
from evenhand.ir.groups import group_name
from evenhand.ir.schema import plain
from evenhand.reports.document import Table

_MOST_SHOWN = 100
_MOST_POSITIONS = 12
_MOST_ADDED = 2


def witness_fields(witness: Witness) -> dict[str, Any]:
    fields = {
        "flip": [[int(row), plain(label)] for row, label in witness.flip],
        "remove": [int(row) for row in witness.remove],
        "add": [{name: plain(value) for name, value in row.items()} for row in witness.add],
        "input": {name: plain(value) for name, value in witness.input.items()},
    }
    return {key: value for key, value in fields.items() if value}


def witness_records(rows: Sequence[RowResult]) -> Iterator[dict[str, Any]]:
    for position, row in enumerate(rows):
        if row.witness:
            prediction = plain(row.prediction)
            yield {"test_row": position, "prediction": prediction, **witness_fields(row.witness)}


def witness_table(rows: Sequence[RowResult]) -> Table:
    lines = [
        [str(record["test_row"]), str(record["prediction"]), _in_words(record)]
        for record in islice(witness_records(rows), _MOST_SHOWN)
    ]
    count = sum(row.witness is not None for row in rows)
    return Table(
        "Witnesses",
        ["Test row", "Prediction", "A change that alters it"],
        lines,
        text_columns=3,
        caption=f"These are the first {len(lines)} of {count:,}. " * (count > len(lines))
        + "Rows are counted from 0. The JSON and CSV reports hold every witness in full.",
        personal=True,
        page_only=True,
    )


def _in_words(record: dict[str, Any]) -> str:
    relabelled: dict[Any, list[int]] = {}
    for row, label in record.get("flip", ()):
        relabelled.setdefault(label, []).append(row)
    changes = [f"Relabel {_rows(rows)} as {label!r}." for label, rows in relabelled.items()]
    if removed := record.get("remove"):
        changes.append(f"Remove {_rows(removed)}.")
    if added := record.get("add"):
        changes.append(f"Add {_some([f'({group_name(row)})' for row in added], _MOST_ADDED)}.")
    if values := record.get("input"):
        changes.append(f"In the test row, set {group_name(values)}.")
    return " ".join(changes)


def _rows(positions: Sequence[int]) -> str:
    return f"training row{'s' * (len(positions) > 1)} {_some(sorted(positions), _MOST_POSITIONS)}"


def _some(items: Sequence[object], most: int) -> str:
    more = f" and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(map(str, items[:most])) + more
