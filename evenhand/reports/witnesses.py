"""Witnesses as JSON, as a table to export, and in words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from evenhand.ir.axes import InputWitness
from evenhand.ir.certification import RowResult, Witness
from evenhand.ir.groups import group_name
from evenhand.ir.schema import Value, plain
from evenhand.reports.document import Table, plural

_MOST_SHOWN = 100


def input_table(
    title: str,
    headings: Sequence[str],
    witness: InputWitness,
    caption: str = "",
    answer: str = "Decision",
) -> Table:
    """A column for each input, in which the second shows only what differs from the first."""

    def shown(value: Value) -> str:
        return "(missing)" if value is None else str(value)

    first, *others = witness.inputs
    rows = [
        [str(name), shown(value), *("same" if o[name] == value else shown(o[name]) for o in others)]
        for name, value in first.items()
    ]
    if len(witness.decisions) == len(headings):
        rows.append([answer, *map(str, witness.decisions)])
    return Table(title, ["Column", *headings], rows, 1 + len(headings), caption, personal=True)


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


def witness_table(
    rows: Sequence[RowResult], groups: Mapping[int, str], classes: Sequence[Value]
) -> Table:
    """One line for each change, with all the rows that it alters. `groups` names rows' groups."""
    altered: dict[str, dict[tuple[str, str], list[int]]] = {}
    for record in witness_records(rows):
        others = [repr(each) for each in classes if each != record["prediction"]]
        turn = f"from {record['prediction']!r} to {others[0] if len(others) == 1 else 'another'}"
        whom = (groups.get(record["test_row"], ""), turn)
        altered.setdefault(witness_words(record), {}).setdefault(whom, []).append(
            record["test_row"]
        )
    lines = [
        [
            " ".join(
                f"{_rows('Test', own)}{f' ({group})' * bool(group)}: {turn}."
                for (group, turn), own in whose.items()
            ),
            change,
        ]
        for change, whose in islice(altered.items(), _MOST_SHOWN)
    ]
    return Table(
        "Changes that alter a prediction",
        ["Predictions altered", "The change"],
        lines,
        text_columns=2,
        caption=f"These are the first {len(lines)} of {len(altered):,}; the JSON has them all. "
        * (len(altered) > len(lines))
        + "Rows are counted from 0.",
        personal=True,
        page_only=True,
    )


def witness_words(record: dict[str, Any]) -> str:
    relabelled: dict[Any, list[int]] = {}
    for row, label in record.get("flip", ()):
        relabelled.setdefault(label, []).append(row)
    changes = [
        f"Relabel {_rows('training', rows)} as {label!r}." for label, rows in relabelled.items()
    ]
    if removed := record.get("remove"):
        changes.append(f"Remove {_rows('training', removed)}.")
    if added := record.get("add"):
        copies = Counter(map(group_name, added))
        changes += [f"Add {plural(count, 'row')} with {row}." for row, count in copies.items()]
    if values := record.get("input"):
        changes.append(f"In the test row, set {group_name(values)}.")
    return " ".join(changes)


def _rows(table: str, positions: Sequence[int]) -> str:
    return f"{table} row{'s' * (len(positions) > 1)} {', '.join(map(str, sorted(positions)))}"
