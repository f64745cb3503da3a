"""What happens around every call of a verb: Ctrl-C is handled, and its inputs are recorded."""

import inspect
import math
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace
from numbers import Number
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar

import numpy as np

from evenhand.api.options import Declaration, declared
from evenhand.readers.digests import file_digest, object_digest, table_digest, text_digest
from evenhand.reports.provenance import Input, Provenance
from evenhand.reports.report import Report
from evenhand.support.clock import OutOfTime, interruptible, progress
from evenhand.support.dropped import collecting_dropped
from evenhand.support.files import expanded, setting

_Arguments = ParamSpec("_Arguments")
_Request = TypeVar("_Request")
_Report = TypeVar("_Report", bound=Report)

_COMMAND: ContextVar[Provenance | None] = ContextVar("command", default=None)
_MODELS = ("model", "other")
_WITHOUT_EFFECT = ("n_jobs",)
_KNOWN_PACKAGES = ("evenhand", "sklearn", "xgboost", "lightgbm")
_ADDRESS = re.compile(r" at 0x[0-9A-Fa-f]+")


def verb(
    request: Callable[_Arguments, _Request],
) -> Callable[[Callable[[_Request], _Report]], Callable[_Arguments, _Report]]:
    """Turn a function of one request into a public one, whose arguments are its fields."""
    fields = declared(request)

    def publish(function: Callable[[_Request], _Report]) -> Callable[_Arguments, _Report]:
        returned = function.__annotations__["return"]
        parameters = [each.parameter for each in fields.values()]
        signature = inspect.Signature(parameters, return_annotation=returned)

        def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Report:
            bound = signature.bind(*arguments, **options)
            # Recorded first, since a model may change as it is used.
            provenance = _COMMAND.get() or _provenance(function.__name__, bound, fields)
            with interruptible() as stop, progress("Working"), collecting_dropped() as dropped:
                try:
                    report = function(request(*arguments, **options))
                except OutOfTime:
                    if stop.fired:  # It came before there was anything to report.
                        raise KeyboardInterrupt from None
                    raise
            if stop.fired:
                print("Interrupted: the report holds what was known by then.", file=sys.stderr)
            inputs = [*provenance.inputs, *getattr(report, "further_inputs", ())]
            provenance = replace(provenance, inputs=inputs, interrupted=stop.fired)
            object.__setattr__(report, "provenance", provenance)
            object.__setattr__(report, "dropped_lines", tuple(dropped))
            return report

        call.__name__ = call.__qualname__ = function.__name__
        call.__module__, vars(call)["__signature__"] = function.__module__, signature
        call.__doc__ = f"{inspect.getdoc(request)}\n\nParameters\n----------"
        for name, each in fields.items():
            text = textwrap.indent(textwrap.fill(each.option.help, 92), "    ")
            call.__doc__ += f"\n{name}\n{text}"
        return call

    return publish


def on_behalf_of(command: Provenance) -> AbstractContextManager[None]:
    """A context in which verbs record this command and its files, in place of their own call."""
    return setting(_COMMAND, command)


def file_input(name: str, path: str | os.PathLike[str]) -> Input:
    return Input(name, "file", os.fspath(path), file_digest(expanded(path)))


def as_setting(value: Any) -> Any:
    """An argument as a JSON value."""
    if isinstance(value, Mapping):
        return {str(key): as_setting(each) for key, each in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(as_setting, value), key=repr)
    if _is_list(value):
        return [as_setting(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if value is None or is_finite or type(value) in (bool, int) else str(value)


def _provenance(
    name: str, call: inspect.BoundArguments, fields: Mapping[str, Declaration]
) -> Provenance:
    typed = set(call.arguments)
    call.apply_defaults()
    inputs, settings, shown = [], {}, []
    for key, value in call.arguments.items():
        if key in _WITHOUT_EFFECT:
            continue
        parameter = call.signature.parameters[key]
        if source := _input(fields[key], value, call.arguments):
            inputs.append(source)
            text = repr(source.source) if source.kind == "file" else key
        else:
            settings[key] = as_setting(value)
            text = repr(settings[key])
        if parameter.default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY:
            shown.append(text)
        elif key in typed and (source or settings[key] != _default(parameter)):
            shown.append(f"{key}={text}")
    line = f"evenhand.{name}({', '.join(shown)})"
    return Provenance(line, inputs, settings, settings.get("random_state"))


def _default(parameter: inspect.Parameter) -> Any:
    is_required = parameter.default is parameter.empty
    return parameter.empty if is_required else as_setting(parameter.default)


def _input(field: Declaration, value: Any, call: Mapping[str, Any]) -> Input | None:
    """What an argument holds, unless it is a setting, which is recorded in full."""
    name, form = field.parameter.name, field.option.form
    if isinstance(value, str | os.PathLike):
        if isinstance(value, str) and not (form and form.is_path(value)):
            return None
        if isinstance(value, str) and "\n" in value:
            return Input(name, "text", f"{len(value):,} characters", text_digest(value))
        source = file_input(name, value)
        return source if source.sha256 else None
    # Known by their methods, so that a verb without tables need not import pandas.
    if any(hasattr(type(value), each) for each in ("columns", "collect_schema")):
        return _table_input(name, value, call)
    if _is_setting(value):
        return None
    return _object_input(name, value)


def _is_list(value: Any) -> bool:
    is_vector = getattr(value, "ndim", None) == 1 and not hasattr(value, "iloc")  # Not a Series.
    return is_vector or isinstance(value, list | tuple | range | Set)


def _is_setting(value: Any) -> bool:
    if isinstance(value, Mapping):  # A saved report is an input.
        return "format_version" not in value and all(map(_is_setting, value.values()))
    if _is_list(value):
        return all(map(_is_setting, value))
    return value is None or isinstance(value, str | Number | np.generic)


def _table_input(name: str, table: Any, call: Mapping[str, Any]) -> Input:
    """Only the columns that can matter are hashed, so that a wide table costs no more."""
    try:
        if hasattr(table, "collect_schema"):
            used = _columns_used(table.collect_schema().names(), call)
            frame = table.lazy().select(used).collect().to_pandas()
        else:
            frame = table.to_pandas() if hasattr(table, "to_pandas") else table
            frame = frame[_columns_used(list(dict.fromkeys(frame.columns)), call)]
        columns = ", ".join(sorted(map(str, frame.columns)))
        return Input(name, "table", f"{len(frame):,} rows of {columns}", table_digest(frame))
    except Exception:  # Cells that are lists have no digest. The table's reader names worse faults.
        return Input(name, "table", type(table).__name__, None)


def _columns_used(columns: list[Any], call: Mapping[str, Any]) -> list[Any]:
    """Those that the arguments or the models name. All, if a model or learner may read any."""
    from evenhand.readers.tables.names import as_named

    models = [call[key] for key in _MODELS if key in call]
    names = list(_leaves([value for value in call.values() if _is_setting(value)]))
    for model in models:
        if (fitted := getattr(model, "feature_names_in_", None)) is not None:
            names.extend(fitted)
        elif not isinstance(model, str) and call.get("features") is None:
            return columns
    used = set(*as_named(SimpleNamespace(columns=columns), names))
    return [column for column in columns if column in used or not models]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield from _leaves([*value, *value.values()])
    elif _is_list(value):
        for each in value:
            yield from _leaves(each)
    else:
        yield value


def _object_input(name: str, value: Any) -> Input:
    """Other people's classes get no digest: their state may hold anything, and change with use."""
    kind = type(value)
    if isinstance(value, Report):
        value = value.to_dict()
    is_known = isinstance(value, dict) or kind.__module__.partition(".")[0] in _KNOWN_PACKAGES
    source = getattr(value, "__name__", kind.__name__)
    if name == "learner" and is_known:
        source = " ".join(_ADDRESS.sub("", repr(value)).split())
    return Input(name, "object", str(source), object_digest(value) if is_known else None)
