"""The keys of an audit file. They are the commands' own options, so the two cannot drift apart."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer

from evenhand.api.programs import verify_program
from evenhand.cli.invocation import is_option, key_of, names_a_file, words_for
from evenhand.cli.main import app
from evenhand.cli.shared import OUTPUT_OPTIONS, joined
from evenhand.support.errors import InputError

_NOT_CHECKS = ("audit", "init", "demo")
_ONE_TEXT = ("COLUMN", "CONDITION", "HOW", "KIND", "MARK", "NAME", "TERMS", "WHAT")
_TABLES = ("AMOUNTS", "EDGES")


@dataclass(frozen=True)
class Key:
    parameter: Any
    type: Any

    def is_path(self, value: object) -> bool:
        return self.type is Path or names_a_file(self.parameter.name, value)

    def lacks(self, value: object) -> str | None:
        """What this key takes, if the value is not that."""
        metavar = self.parameter.metavar or ""
        if self.type is bool:
            fits, wanted = isinstance(value, bool), "true or false"
        elif self.type is int:
            fits, wanted = type(value) is int, "a whole number"
        elif self.type is float:
            fits, wanted = type(value) in (int, float), "a number"
        elif self.type is not str or metavar in _ONE_TEXT:
            fits, wanted = isinstance(value, str), "text in quotes"
        elif metavar == "COLUMNS":
            items = value if isinstance(value, list) else [value]
            fits, wanted = all(isinstance(item, str) for item in items), 'a list such as ["a", "b"]'
        elif "=" in metavar or metavar in _TABLES:
            fits, wanted = isinstance(value, str) or _is_table(value), "a table, { column = ... }"
        elif metavar.endswith(("S", "K", "LIST")):
            fits = _is_list(value) or (metavar == "LIST" and _is_table(value))
            wanted = "a value or a list"
        else:
            fits, wanted = _is_value(value), "one value"
        return None if fits else wanted

    def words(self, value: Any) -> list[str]:
        if isinstance(value, dict):
            value = joined(f"{column}={_with_colons(each)}" for column, each in value.items())
        elif isinstance(value, list):
            is_list = self.parameter.metavar == "LIST"
            value = _with_colons(value) if is_list else joined(map(_text, value))
        return words_for(self.parameter, value if self.type is bool else _text(value))


@dataclass(frozen=True)
class Kind:
    """What a check can run."""

    name: str
    command: Any
    keys: Mapping[str, Key]

    def parse(self, values: Mapping[str, Any]) -> Any:
        """The command with these values, ready to be invoked."""
        given = [(key, values[name]) for name, key in self.keys.items() if name in values]
        given.sort(key=lambda pair: is_option(pair[0].parameter))
        words = [word for key, value in given for word in key.words(value)]
        path = f"evenhand {'verify' if self.name == 'program' else self.name}"
        try:
            return self.command.make_context(path, words)
        except typer.TyperException as error:
            raise InputError(error.format_message()) from error


def kinds() -> dict[str, Kind]:
    found = {
        name: Kind(name, command, _keys(command))
        for name, command in _commands(typer.main.get_command(app))
        if name not in _NOT_CHECKS
    }
    verify, own = found["verify"], inspect.signature(verify_program).parameters
    keys = {name: key for name, key in verify.keys.items() if name in own}
    return found | {
        "program": Kind("program", verify.command, {"program": verify.keys["data"], **keys})
    }


def _commands(group: Any) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from ((f"{name} {inner}", each) for inner, each in _commands(command))
        else:
            yield name, command


def _keys(command: Any) -> dict[str, Key]:
    annotations = inspect.signature(command.callback).parameters
    return {
        key_of(each): Key(each, _bare(annotations[each.name].annotation))
        for each in command.params
        if each.name not in OUTPUT_OPTIONS
    }


def _bare(annotation: Any) -> Any:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _bare(next(each for each in get_args(annotation) if each is not NoneType))
    return annotation


def _is_value(value: object) -> bool:
    return isinstance(value, str | int | float)


def _is_list(value: object) -> bool:
    return all(map(_is_value, value if isinstance(value, list) else [value]))


def _is_table(value: object) -> bool:
    return isinstance(value, dict) and all(map(_is_list, value.values()))


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _with_colons(value: object) -> str:
    if not isinstance(value, list):
        return _text(value)
    if ambiguous := [item for item in value if ":" in _text(item)]:
        raise InputError(f"An item of this list cannot hold a colon, as {ambiguous[0]!r} does.")
    return ":".join(map(_text, value))
