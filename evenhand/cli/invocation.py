"""A command as it was given: the line that repeats it, and the files that it reads."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import Any

from evenhand.support.errors import InputError
from evenhand.support.files import is_same_file, protecting, require_not_input

WRITTEN = ("html", "junit", "csv", "export", "checkpoint", "to")
"""The options whose path is an output. Any other path is an input, and cannot be written."""
_WITHOUT_EFFECT = ("jobs",)


@contextmanager
def recorded(context: Any, leave_out: Collection[str]) -> Iterator[None]:
    """Let the reports of this command name it and its files, and keep those files safe."""
    from evenhand.api.calls import as_setting, file_input, on_behalf_of
    from evenhand.reports.provenance import Provenance

    leave_out = {*leave_out, *_WITHOUT_EFFECT}
    files = files_read(context)
    settings = {
        key_of(each): as_setting(context.params[each.name])
        for each in context.command.params
        if each.name not in leave_out and key_of(each) not in files
    }
    inputs = [file_input(name, path) for name, path in files.items()]
    command = Provenance(line_of(context, leave_out), inputs, settings, settings.get("seed"))
    with on_behalf_of(command), protecting(files.values()):
        require_safe_outputs(context)
        yield


def require_safe_outputs(context: Any) -> None:
    """Refuse, before any work, to write over an input or to write one file twice."""
    paths = [path for name in WRITTEN if (path := context.params.get(name)) is not None]
    for path in paths:
        require_not_input(path)
    for one, other in combinations(paths, 2):
        if is_same_file(one, other):
            raise InputError(f"Two outputs cannot both be written to {one}.")


def files_read(context: Any) -> dict[str, Path]:
    return {
        key_of(each): Path(value)
        for each in context.command.params
        if each.name not in WRITTEN
        and (isinstance(value := context.params[each.name], Path) or names_a_file(each.name, value))
    }


def names_a_file(key: str, value: object) -> bool:
    """Whether an option that takes either a word or a path holds a path."""
    return key == "population" and str(value).lower().endswith((".json", ".toml"))


def line_of(context: Any, leave_out: Collection[str] = ()) -> str:
    """The arguments, then the options that were typed, quoted for a POSIX shell."""
    words = [
        word
        for each in sorted(context.command.params, key=is_option)
        if each.name not in leave_out
        and context.get_parameter_source(each.name).name == "COMMANDLINE"
        for word in words_for(each, context.params[each.name])
    ]
    return f"{context.command_path} {shlex.join(words)}".rstrip()


def words_for(parameter: Any, value: object) -> list[str]:
    """What one types to give a parameter this value."""
    if not is_option(parameter):
        return [f"./{value}" if str(value).startswith("-") else str(value)]
    if parameter.is_flag:
        return [_long_name(parameter)] if value else list(parameter.secondary_opts[:1])
    values = value if isinstance(value, list | tuple) else [value]
    return [word for each in values for word in (_long_name(parameter), str(each))]


def key_of(parameter: Any) -> str:
    """A parameter's name in audit files and in provenance: `min_ratio` for `--min-ratio`."""
    name: str = _long_name(parameter) if is_option(parameter) else parameter.name
    return name.lstrip("-").replace("-", "_")


def is_option(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "option")


def _long_name(parameter: Any) -> str:
    return str(next(name for name in parameter.opts if name.startswith("--")))
