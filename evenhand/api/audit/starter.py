"""A starting audit file, from what a table holds.

The decision and the favorable outcome are never guessed: a wrong guess gives a wrong verdict.
"""

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from evenhand.api.audit.plan import FORMAT_VERSION
from evenhand.api.loaders import StarterOptions, TableFormat
from evenhand.ir.schema import Column, find_value, is_numeric, plain, require_columns, require_value
from evenhand.readers.tables.names import PROTECTED_WORD, as_named, has_word
from evenhand.readers.tables.protected import read_grouping
from evenhand.support.errors import InputError, require_choice
from evenhand.support.files import expanded
from evenhand.support.redaction import SEVERAL

_STRATUM_WORD = re.compile(
    "job|position|role|title|dept|department|team|level|grade|location|site|office|region|state|"
    "branch|product|program|requisition|posting|year|quarter|month"
)
_PERSON_WORD = re.compile("id|applicant|candidate|person|employee|customer|patient|student|user")
_COUNT_NAME = re.compile("n|counts?|freq(uency)?", re.IGNORECASE)
_MOST_VALUES = 12
_ROWS_OF_A_STRATUM = 8
_ROWS_OF_A_PERSON = 100
_MOST_COLUMNS = 100
_OFFERED = {
    "within": "Compare groups only inside these strata.",
    "cluster": "Rows that share this value are not independent.",
    "counts": "How many people each row stands for.",
}
_FURTHER_CHECKS = """\
# Any other command can be a check, with its options as keys.
#
# [[check]]
# run = "scan"  # Which subgroups are treated differently?
# max_gap = 0.1
#
# [[check]]
# run = "certify tree"  # Would a tree's predictions survive biased training data?
# train = "train.csv"
# test = "test.csv"
# bias = "flip(1%)"
# require = 0.9
"""


@dataclass(frozen=True)
class Starter:
    text: str
    open_keys: Sequence[str]
    """What the user has yet to fill in."""
    remarks: Sequence[str]


def start(choices: StarterOptions) -> Starter:
    """The file for `choices.to`. What is given is checked against the table."""
    data, folder = choices.data, choices.to.parent
    if choices.model is not None and choices.decision is not None:
        raise InputError("Give --model or --decision, and not both.")
    table = choices.read(data)
    decision, label = (_column(table, choices, role) for role in ("decision", "label"))
    protected, bins = as_named(table, list(choices.protected), dict(choices.bins or {}))
    remarks = []
    if not protected:
        protected = [*dict.fromkeys([*_likely_protected(table, decision, label), *bins])]
        if protected:
            remarks.append(f"By their names, the protected columns are {_toml(protected)}.")
    if protected:
        read_grouping(table, protected, bins)
    thresholds = [_number(each) for each in choices.threshold]
    if decision is not None:
        _check_favorable(table[decision], choices.favorable, bool(thresholds))
    if label is not None:
        _check_label(table[label], choices, bool(thresholds) and decision is not None)
    elif choices.favorable_label is not None:
        raise InputError("--favorable-label needs --label, the column of true outcomes.")

    offers = list(_offers(table, [decision, label, *protected]))
    remarks += [remark for *_, remark in offers]
    examples = {"within": '["job"]'} | {key: _toml(value) for key, value, _ in offers}
    subject = "decision" if choices.model is None else "model"
    needed = {
        subject: decision or (choices.model and _relative(choices.model, folder)),
        "favorable": choices.favorable,
        "protected": protected or None,
    }
    defaults = TableFormat().table_options
    lines = [
        "# An audit for `evenhand audit`. Paths are relative to this file.",
        f"format_version = {FORMAT_VERSION}",
        _line("title", f"Fairness audit of {data.name}"),
        _line("author", None, "Printed on the page, like the date."),
        _line("date", None, example="2030-01-31"),
        "",
        "# Every check that takes one of these keys gets it, unless it sets its own.",
        _line("data", _relative(data, folder)),
        *(_line(k, v) for k, v in choices.table_options.items() if v != defaults[k]),
        _line(subject, needed[subject], "The column of decisions or scores, or else a model file."),
        _line("favorable", choices.favorable, 'The good outcome; for scores, "high" or "low".'),
        _line("protected", needed["protected"], "The columns that make the groups.", "[]"),
        _line("bins", _numbers(bins), "Where groups of numbers start.", "{ age = [25, 45] }"),
        _line("label", label, "The true outcomes, which add error rates."),
        _line("threshold", thresholds, "Cut-offs for scores, each a check.", '[0.5, "median"]'),
        _line("favorable_label", choices.favorable_label, "The good value of the label."),
        _line("census", choices.census, "The rows are everyone, and no sample.", "true"),
        "",
        "[[check]]",
        _line("run", "verify", "Each protected column alone, and all of them crossed."),
        _line("name", "Rates"),
        _line("min_ratio", 0.8, "The lowest group's rate over the highest's."),
        _line("min_group_share", None, "Show smaller groups, but leave them out.", "0.02"),
        _line("reference", None, "A control group.", '{ column = "value" }'),
        *(_line(key, None, _OFFERED[key], example) for key, example in examples.items()),
        "",
        _FURTHER_CHECKS,
        *_describe(table),
    ]
    open_keys = [key for key, value in needed.items() if value is None]
    return Starter("\n".join(lines) + "\n", open_keys, remarks)


def _column(table: pd.DataFrame, choices: StarterOptions, role: str) -> str | None:
    if (name := getattr(choices, role)) is None:
        return None
    return require_columns(table, as_named(table, name), f"--{role}")[0]


def _likely_protected(table: pd.DataFrame, *taken: str | None) -> Iterator[str]:
    for name in table.columns:
        is_candidate = name not in taken and has_word(name, PROTECTED_WORD)
        if is_candidate and 1 < table[name].nunique() <= _MOST_VALUES:
            yield name


def _offers(table: pd.DataFrame, taken: Sequence[str | None]) -> Iterator[tuple[str, Any, str]]:
    """Keys that the table may need, each with a value and a remark. None is set unasked."""
    distinct = {}
    for name in (name for name in table.columns[:_MOST_COLUMNS] if name not in taken):
        with suppress(TypeError, NotImplementedError):
            distinct[name] = table[name].nunique()
    people = [n for n in distinct if has_word(n, _PERSON_WORD) and not has_word(n, _STRATUM_WORD)]
    for name in sorted(people, key=lambda name: -distinct[name]):
        rows = table[name].count()
        if max(_MOST_VALUES, rows / _ROWS_OF_A_PERSON) < distinct[name] < rows:
            remark = f"{_toml(name)} repeats: {rows:,} rows have {distinct[name]:,} values of it."
            yield (
                "cluster",
                name,
                f"{remark} If it names people, set cluster, or ranges are too narrow.",
            )
            break
    few = [name for name, count in distinct.items() if 1 < count <= len(table) / _ROWS_OF_A_STRATUM]
    if strata := [name for name in few if has_word(name, _STRATUM_WORD)]:
        remark = f"Totals can hide a gap within each of {_toml(strata)}."
        yield "within", strata[:1], f"{remark} To compare like with like, set within."
    if counts := [name for name in distinct if _COUNT_NAME.fullmatch(str(name))]:
        yield "counts", counts[0], f"If {_toml(counts[0])} is a number of people, set counts."


def _check_favorable(decisions: pd.Series, favorable: object, are_scores: bool) -> None:
    if are_scores and not is_numeric(decisions):
        raise InputError(f"--threshold needs scores, and {decisions.name!r} does not hold numbers.")
    if favorable is None:
        return
    if are_scores:
        require_choice("With --threshold, --favorable", favorable, ("high", "low"))
    elif is_numeric(decisions) and favorable in ("high", "low"):
        raise InputError(f"--favorable {favorable} needs --threshold, the cut-off for the scores.")
    else:
        values = list(Column.of(decisions.dropna()).values.array)
        require_value(favorable, values, "--favorable", f"the values of {decisions.name!r}")


def _check_label(labels: pd.Series, choices: StarterOptions, are_scores: bool) -> None:
    """Every check would fail on a label that never holds the good value."""
    values = list(Column.of(labels.dropna()).values.array)
    if (good := choices.favorable_label) is not None:
        require_value(good, values, "--favorable-label", f"the values of {labels.name!r}")
    elif are_scores:
        raise InputError(f"With scores, --label needs --favorable-label: {_holds(labels)}.")
    elif choices.favorable is not None and find_value(choices.favorable, values) is None:
        raise InputError(
            f"The column {labels.name!r} is never {choices.favorable!r}. Name its good value with "
            f"--favorable-label, which is favorable_label in the file: {_holds(labels)}."
        )


def _describe(table: pd.DataFrame) -> Iterator[str]:
    yield f"# The table has {len(table):,} rows, and these columns:"
    for name in table.columns[:_MOST_COLUMNS]:
        yield f"#   {_toml(name)}: {_holds(table[name])}"
    if (more := len(table.columns) - _MOST_COLUMNS) > 0:
        yield f"#   and {more:,} more"


def _holds(cells: pd.Series) -> str:
    """Values are listed only if several rows share them, so that no person's name is written."""
    try:
        counts = cells.value_counts()
    except (TypeError, NotImplementedError):
        return "lists"
    if 0 < len(counts) <= min(_MOST_VALUES, cells.count() / 3):
        shared = cells[cells.isin(counts.index[counts >= SEVERAL])]
        named = [_toml(plain(value)) for value in Column.of(shared).values.array]
        rare = int((counts > 0).sum()) - len(named)
        return ", ".join([*named, *[f"{rare} rare"] * bool(rare)])
    return f"{len(counts):,} different {'numbers' if is_numeric(cells) else 'values'}"


def _relative(path: Path, folder: Path) -> str:
    if path.is_absolute() or path.parts[:1] == ("~",) or folder == Path():
        return path.as_posix()
    return Path(os.path.relpath(path.resolve(), expanded(folder).resolve())).as_posix()


def _number(text: str) -> float | str:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return int(number) if number.is_integer() else number
    if text != "median":
        raise InputError(f"--threshold takes numbers or 'median', not {text!r}.")
    return text


def _numbers(bins: dict[str, Any]) -> dict[str, Any]:
    return {name: own if own == "each" else list(map(_number, own)) for name, own in bins.items()}


def _line(key: str, value: Any, meaning: str = "", example: str = '""') -> str:
    """A key that has no value is written as a comment."""
    line = f"{key} = {_toml(value)}" if value else f"# {key} = {example}"
    return f"{line:<32}  # {meaning}" if meaning else line


def _toml(value: Any) -> str:
    """JSON's values are TOML's too, but for tables and the unescaped DEL character."""
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_toml(key)} = {_toml(own)}' for key, own in value.items())} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
