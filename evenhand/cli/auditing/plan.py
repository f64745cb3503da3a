"""An audit file as a list of commands. Every fault in the file is found here, before any runs."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.cli.auditing.keys import Kind, kinds
from evenhand.cli.auditing.variants import REPEATED_FOR_EACH, SPLITS, Request, expand, in_parts
from evenhand.cli.invocation import files_read
from evenhand.cli.shared import OUTPUT_OPTIONS
from evenhand.support.errors import InputError, require_choice, require_number, suggestion
from evenhand.support.files import once, read_text

FORMAT_VERSION = 1
SUBJECTS = ("model", "decision", "fit", "rules")

_MOST_BYTES = 1_000_000
_FILE_KEYS = ("format_version", "title", "share_confidence", "check")
_CHECK_KEYS = ("run", "name", "without")
_NEEDED = {"verify": ("protected", "favorable")}
# Shared keys that mean something else to a check, which must therefore set its own. Shared `bins`
# cut the groups, and a shared `train` is the table that `certify` retrains on.
_NOT_INHERITED = {"scan": ("bins",), "certify bagflip": ("bins",), "verify": ("train",)}
_REFUSED = {
    "allow_pickle": "a pickle can run any code, so only the option --allow-pickle loads one",
    "solver": "it would let the file start a program",
    "export": "an audit writes only where its command line says",
    **dict.fromkeys(("json", *OUTPUT_OPTIONS), "it is an option of `evenhand audit` itself"),
}


@dataclass(frozen=True)
class Step:
    name: str
    context: Any
    """The command with its arguments parsed."""
    unused: Sequence[str]


@dataclass(frozen=True)
class Plan:
    title: str
    steps: Sequence[Step]

    @property
    def files(self) -> set[Path]:
        return {path for step in self.steps for path in files_read(step.context).values()}


@once
def read_plan(path: Path, allow_pickle: bool) -> Plan:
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
        return _plan(fields, path, allow_pickle)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _plan(fields: Mapping[str, Any], path: Path, allow_pickle: bool) -> Plan:
    known = kinds()
    shared = {key: value for key, value in fields.items() if key not in _FILE_KEYS}
    if fields.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"This version of Evenhand reads format_version = {FORMAT_VERSION}, and not "
            f"{fields['format_version']!r}."
        )
    if misplaced := [key for key in shared if key in (*_CHECK_KEYS, "split")]:
        raise InputError(f"{misplaced[0]} belongs below a [[check]].")
    _require_known(shared, [*_FILE_KEYS, *(key for kind in known.values() for key in kind.keys)])
    title = _typed(fields, "title", str, "Fairness audit")
    shares_confidence = _typed(fields, "share_confidence", bool, True)
    tables = fields.get("check")
    if not (tables and isinstance(tables, list) and all(isinstance(t, dict) for t in tables)):
        raise InputError('It needs at least one [[check]], in double brackets, with run = "...".')

    written = []
    for number, table in enumerate(tables, 1):
        try:
            written.append(_read_check(table, shared, known))
        except InputError as error:
            raise InputError(f"Check {number}: {error}") from error
    _require_used(shared, written)
    checks = expand(written, share_confidence=shares_confidence)
    return Plan(title, [_step(check, path.parent, allow_pickle) for check in checks])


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


def _require_type(kind: Kind, key: str, value: object) -> None:
    for each in (
        value if key in REPEATED_FOR_EACH and isinstance(value, list) and value else [value]
    ):
        if wanted := kind.keys[key].lacks(each):
            raise InputError(f"{key} takes {wanted}, not {each!r}.")


def _read_check(
    table: Mapping[str, Any], shared: Mapping[str, Any], known: Mapping[str, Kind]
) -> Request:
    if "run" not in table:
        raise InputError(f'It needs a key such as run = "verify". {suggestion("", known)}')
    require_choice("run", table["run"], known)
    kind = known[table["run"]]
    special = (*_CHECK_KEYS, "split") if kind.name == "verify" else _CHECK_KEYS
    if misplaced := [key for key in table if key in _FILE_KEYS]:
        raise InputError(f"{misplaced[0]} belongs above the first [[check]].")
    _require_known(table, [*special, *kind.keys], f" for {kind.name}")
    require_choice("split", split := table.get("split", "both"), SPLITS)

    without = _typed(table, "without", list, [])
    for key in without:
        require_choice("An item of without", key, shared)
    passed_over = {*without, *(SUBJECTS if table.keys() & SUBJECTS else ())}
    passed_over.update(_NOT_INHERITED.get(kind.name, ()))
    values = {key: shared[key] for key in shared if key in kind.keys and key not in passed_over}
    values |= {key: value for key, value in table.items() if key not in special}
    for key, value in values.items():
        _require_type(kind, key, value)
    if kind.name == "verify" and "protected" in values:
        values |= in_parts(values)
    _require_complete(kind, values)
    unused = [key for key in shared if key not in values]
    return Request(_typed(table, "name", str, kind.name), kind, values, unused, split)


def _require_complete(kind: Kind, values: Mapping[str, Any]) -> None:
    is_program = str(values.get("program", values.get("data"))).lower().endswith(".fr")
    if is_program != (kind.name == "program"):
        raise InputError('A .fr file, and no other, goes with run = "program" and program = "...".')
    required = [name for name, key in kind.keys.items() if key.parameter.required]
    for name in (*required, *_NEEDED.get(kind.name, ())):
        if values.get(name, []) in ([], ""):
            meaning = (kind.keys[name].parameter.help or "").removesuffix("  [required]")
            raise InputError(f"{kind.name} needs the key {name}. {meaning}")
    subjects = [key for key in SUBJECTS if key in kind.keys]
    if len(subjects) > 1 and len(values.keys() & subjects) != 1:
        raise InputError(f"{kind.name} needs exactly one of the keys {', '.join(subjects)}.")
    if "confidence" in values:
        require_number("confidence", values["confidence"], 0, 1, strict=True)


def _require_used(shared: Mapping[str, Any], checks: Sequence[Request]) -> None:
    """A requirement that no check takes must not look as if it had been met."""
    for key in shared:
        if all(key in check.unused for check in checks):
            raise InputError(f"None of the checks uses the shared key {key}.")


def _step(check: Request, folder: Path, allow_pickle: bool) -> Step:
    values = {
        key: _relative_to(folder, value) if check.kind.keys[key].is_path(value) else value
        for key, value in check.values.items()
        if value != {}
    }
    if allow_pickle and "allow_pickle" in check.kind.keys:
        values["allow_pickle"] = True
    try:
        if "checkpoint" in values and not allow_pickle:
            raise InputError("A checkpoint holds pickles, so it needs the option --allow-pickle.")
        return Step(check.name, check.kind.parse(values), check.unused)
    except InputError as error:
        raise InputError(f"The check {check.name!r}: {error}") from error


def _relative_to(folder: Path, path: str) -> str:
    if not path or "\0" in path:
        raise InputError(f"{path!r} is not a path.")
    return path if path.startswith("~/") else str(folder / path)
