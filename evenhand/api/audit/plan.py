"""An audit file as a list of checks. Every fault in the file is found here, before any runs."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from evenhand.api.audit.variants import REPEATED_FOR_EACH, SPLITS, PlannedCheck, expand, in_parts
from evenhand.api.commands import COMMANDS, Command
from evenhand.support.errors import InputError, require_choice, require_number, suggestion
from evenhand.support.files import once, read_text

FORMAT_VERSION = 1
SUBJECTS = ("model", "decision", "fit", "rules")

_MOST_BYTES = 1_000_000
_FILE_KEYS = ("format_version", "title", "date", "author", "share_confidence", "check")
_CHECK_KEYS = ("run", "name", "without")
_NEEDED = {"verify": ("favorable",)}
_ABOUT_ROWS = ("counts", "cluster")
"""They say what the rows of `data` stand for, so a check that counts them cannot pass them over."""
_REFUSED = {
    name: key.option.not_in_audits
    for command in COMMANDS.values()
    for name, key in command.keys.items()
    if key.option.not_in_audits
} | dict.fromkeys(
    ("json", "details", "html", "junit", "csv", "witnesses"),
    "it is an option of `evenhand audit` itself",
)


@dataclass(frozen=True)
class AuditHeading:
    title: str
    date: str
    author: str
    text: str
    """The whole file."""


@once
def read_plan(path: Path, allow_pickle: bool) -> tuple[AuditHeading, list[PlannedCheck]]:
    """What the audit says of itself, and its checks."""
    text = read_text(path, _MOST_BYTES)
    try:
        fields = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "It is nested too deeply"
        raise InputError(
            f"{path} is not an audit file, such as `evenhand init DATA` writes. {cause}. Text "
            "needs quotes, and single ones if it holds a backslash."
        ) from error
    try:
        return _plan(fields, text, path, allow_pickle)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _plan(
    fields: Mapping[str, Any], text: str, path: Path, allow_pickle: bool
) -> tuple[AuditHeading, list[PlannedCheck]]:
    shared = {key: value for key, value in fields.items() if key not in _FILE_KEYS}
    if fields.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"This version of Evenhand reads format_version = {FORMAT_VERSION}, and not "
            f"{fields['format_version']!r}."
        )
    if misplaced := [key for key in shared if key in (*_CHECK_KEYS, "split")]:
        raise InputError(f"{misplaced[0]} belongs below a [[check]].")
    _require_known(
        shared, [*_FILE_KEYS, *(key for command in COMMANDS.values() for key in command.keys)]
    )
    day = fields.get("date")
    heading = AuditHeading(
        _typed(fields, "title", str, "Fairness audit"),
        str(day) if isinstance(day, date) else _typed(fields, "date", str, ""),
        _typed(fields, "author", str, ""),
        text,
    )
    shares_confidence = _typed(fields, "share_confidence", bool, True)
    tables = fields.get("check")
    if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        raise InputError('It needs at least one [[check]], in double brackets, with run = "...".')

    written = []
    for number, table in enumerate(tables, 1):
        try:
            written.append(_read_check(table, shared))
        except InputError as error:
            raise InputError(f"Check {number}: {error}") from error
    _require_used(shared, written)
    checks = expand(written, share_confidence=shares_confidence)
    return heading, [_as_typed(check, path.parent, allow_pickle) for check in checks]


def _typed(fields: Mapping[str, Any], key: str, kind: type, default: Any) -> Any:
    if not isinstance(value := fields.get(key, default), kind):
        wanted = {str: "text in quotes", bool: "true or false", list: "a list"}[kind]
        raise InputError(f"{key} takes {wanted}, not {value!r}.")
    return value


def _require_known(given: Collection[str], known: Collection[str], where: str = "") -> None:
    choices = [key for key in dict.fromkeys(known) if key not in _REFUSED]
    for key in given:
        if key in _REFUSED:
            raise InputError(f"{key} cannot be set in an audit file: {_REFUSED[key]}.")
        if key not in choices:
            raise InputError(f"There is no key {key!r}{where}. {suggestion(key, choices)}")


def _require_type(command: Command, key: str, value: object) -> None:
    for each in (
        value if key in REPEATED_FOR_EACH and isinstance(value, list) and value else [value]
    ):
        if not (form := command.keys[key].form).fits(each):
            raise InputError(f"{key} takes {form.wanted}, not {each!r}.")


def _read_check(table: Mapping[str, Any], shared: Mapping[str, Any]) -> PlannedCheck:
    if "run" not in table:
        raise InputError(f'It needs a key such as run = "verify". {suggestion("", COMMANDS)}')
    require_choice("run", table["run"], COMMANDS)
    command = COMMANDS[table["run"]]
    special = (*_CHECK_KEYS, "split") if command.name == "verify" else _CHECK_KEYS
    if misplaced := [key for key in table if key in _FILE_KEYS]:
        raise InputError(f"{misplaced[0]} belongs above the first [[check]].")
    _require_known(table, [*special, *command.keys], f" for {command.name}")
    require_choice("split", split := table.get("split", "both"), SPLITS)

    without = _typed(table, "without", list, [])
    for key in without:
        require_choice("An item of without", key, shared)
    passed_over = {*without, *(SUBJECTS if table.keys() & SUBJECTS else ())}
    passed_over.update(name for name, key in command.keys.items() if not key.option.inherited)
    values = {key: shared[key] for key in shared if key in command.keys and key not in passed_over}
    values |= {key: value for key, value in table.items() if key not in special}
    for key, value in values.items():
        _require_type(command, key, value)
    if command.name == "verify" and "protected" in values:
        values |= in_parts(values)
    _require_complete(command, values)
    unused = [key for key in shared if key not in values]
    counts_shared_rows = {"data", "confidence"} <= command.keys.keys() and "data" not in table
    for key in _ABOUT_ROWS if counts_shared_rows else ():
        if key in unused and key not in without:
            raise InputError(
                f"{command.name} cannot allow for the shared key {key}, and would take each row "
                f'for one independent person. Give it its own data, or without = ["{key}"].'
            )
    return PlannedCheck(_typed(table, "name", str, command.name), command, values, unused, split)


def _require_complete(command: Command, values: Mapping[str, Any]) -> None:
    is_program = str(values.get("program", values.get("data"))).lower().endswith(".fr")
    if is_program != (command.name == "program"):
        raise InputError('A .fr file, and no other, goes with run = "program" and program = "...".')
    required = [name for name, key in command.keys.items() if key.is_required]
    for name in (*required, *_NEEDED.get(command.name, ())):
        if values.get(name, []) in ([], ""):
            raise InputError(
                f"{command.name} needs the key {name}. {command.keys[name].option.help}"
            )
    subjects = [key for key in SUBJECTS if key in command.keys]
    if len(subjects) > 1 and len(values.keys() & subjects) != 1:
        raise InputError(f"{command.name} needs exactly one of the keys {', '.join(subjects)}.")
    if "confidence" in values:
        require_number("confidence", values["confidence"], 0, 1, strict=True)


def _require_used(shared: Mapping[str, Any], checks: Sequence[PlannedCheck]) -> None:
    """A requirement that no check takes must not look as if it had been met."""
    for key in shared:
        if all(key in check.unused for check in checks):
            raise InputError(f"None of the checks uses the shared key {key}.")


def _as_typed(check: PlannedCheck, folder: Path, allow_pickle: bool) -> PlannedCheck:
    """The check with its values as a command line would hold them, so that its line repeats it."""
    keys, typed = check.command.keys, {}
    try:
        for name, value in check.values.items():
            form = keys[name].form
            if value != {}:
                value = _relative_to(folder, value) if form.is_path(value) else value
                typed[name] = form.from_toml(value)
        if allow_pickle and "allow_pickle" in keys:
            typed["allow_pickle"] = True
        if "checkpoint" in typed and not allow_pickle:
            raise InputError("A checkpoint holds pickles, so it needs the option --allow-pickle.")
        check = replace(check, values=typed)
        _ = check.invocation.loader  # Making it checks its options.
    except InputError as error:
        raise InputError(f"The check {check.name!r}: {error}") from error
    return check


def _relative_to(folder: Path, path: str) -> str:
    if not path or "\0" in path:
        raise InputError(f"{path!r} is not a path.")
    return path if path.startswith("~/") else str(folder / path)
