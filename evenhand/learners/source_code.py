"""What code an estimator runs, so that work done by other code is not taken for its own."""

import dis
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module, metadata
from logging import Logger
from pathlib import Path
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any
from uuid import uuid4

from evenhand.readers.digests import object_digest

# scikit-learn and what it is built on. A checkpoint's key has its version and NumPy's already.
_FIXED = {"sklearn", "numpy", "scipy", "pandas", "pyarrow", "joblib", *sys.stdlib_module_names}


def code_of(estimator: Any) -> list[Any]:
    """The versions of the installed libraries that it uses, and the code of everything else.

    That code is followed into the functions, classes and constants that it names. The list is
    empty for an estimator that is made of scikit-learn's parts alone.
    """
    found: list[Any] = []
    seen: dict[int, Any] = {}
    waiting = _definitions_in(estimator)
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen[id(item)] = item
        module = item.__name__ if isinstance(item, ModuleType) else item.__module__
        package = (module or "").partition(".")[0]
        if package in _FIXED:
            continue
        if package == "evenhand" or _is_installed(package):
            found.append((package, _version(package)))
            continue
        found.append(str(getattr(sys.modules.get(package), "__version__", "")))
        for value in _contents(item):
            found.append(_digest(value))
            waiting += _definitions_in(value)
    return found


def _digest(value: Any) -> Any:
    """A value that has no digest may have changed, so it matches no earlier one."""
    if isinstance(value, tuple | list):
        return list(map(_digest, value))
    if isinstance(value, ModuleType) or callable(value):
        return object_digest(value)  # Its code is followed separately.
    return object_digest(value) or (type(value).__name__ if _is_inert(value) else uuid4().hex)


def _is_inert(value: Any) -> bool:
    """Whether it is one of the objects that Python puts in a class, or a logger."""
    return isinstance(value, GetSetDescriptorType | MemberDescriptorType | Logger) or (
        type(value).__module__ == "_abc"
    )


def _definitions_in(value: Any) -> list[Any]:
    """The classes, functions and modules that a value holds or is made of."""
    found: list[Any] = []

    class Collector(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if isinstance(part, type | FunctionType | ModuleType):
                found.append(part)
                return 0
            if callable(part) and hasattr(part, "__wrapped__"):  # As a cache or a compiler leaves.
                found.extend(_definitions_in(part.__wrapped__))
            return None

    with suppress(Exception):  # Pickling runs the object's own code, which can fail in any way.
        Collector(io.BytesIO()).dump(value)
    return found


def _contents(definition: Any) -> Iterator[Any]:
    if isinstance(definition, type):
        yield definition.__bases__
        for name, member in sorted(vars(definition).items()):
            if isinstance(member, property):
                yield name, member.fget, member.fset
            elif isinstance(member, cached_property | partial):
                yield name, member.func
            elif isinstance(member, staticmethod | classmethod | MethodType):
                yield name, member.__func__
            elif name not in ("__doc__", "__slotnames__", "__firstlineno__"):
                yield name, getattr(member, "fn", member)  # `available_if` keeps a method there.
    elif isinstance(definition, FunctionType):
        yield definition.__defaults__, definition.__kwdefaults__
        yield from (cell.cell_contents for cell in definition.__closure__ or ())
        codes = list(_nested(definition.__code__))
        for code in codes:
            constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
            yield code.co_code, code.co_names, constants
        yield from _named(definition, codes)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _named(function: FunctionType, codes: list[CodeType]) -> Iterator[Any]:
    """The globals and imports that the code names, and the same names in modules among them."""
    names = sorted({name for code in codes for name in code.co_names})
    values: list[Any] = []
    for step in (step for code in codes for step in dis.get_instructions(code)):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            values.append(function.__globals__.get(step.argval))
        elif step.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):
                values.append(import_module(step.argval))
    opened = set()
    for value in values:
        yield value
        if isinstance(value, ModuleType) and value not in opened:
            opened.add(value)
            package = value.__name__.partition(".")[0]
            if package not in _FIXED and not _is_installed(package):
                values.extend(vars(value).get(name) for name in names)


def _is_installed(package: str) -> bool:
    file = getattr(sys.modules.get(package), "__file__", None)
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file or "").parts)


def _version(package: str) -> str:
    if version := getattr(sys.modules[package], "__version__", None):
        return str(version)
    return " ".join(map(metadata.version, metadata.packages_distributions().get(package, ())))
