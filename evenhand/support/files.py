"""Files: read once in an audit, and written so that nothing is destroyed."""

import inspect
import os
import shutil
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from evenhand.support.errors import InputError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_INPUTS: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())
_READ: ContextVar[dict[Hashable, Any] | None] = ContextVar("read", default=None)


@contextmanager
def setting(variable: ContextVar[_Result], value: _Result) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def protecting(inputs: Iterable[Path]) -> AbstractContextManager[None]:
    """A context in which nothing is written over these files."""
    return setting(_INPUTS, (*_INPUTS.get(), *inputs))


def require_not_input(path: str | Path) -> None:
    if source := next((each for each in _INPUTS.get() if is_same_file(each, path)), None):
        raise InputError(f"Cannot write {path}: that would overwrite the input {source}.")


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~/` as the home folder. A name such as `~$book.xlsx` or `./~root` is only a name."""
    text = os.fspath(path)
    first, *rest = Path(text).parts or ("",)
    if not first.startswith("~"):
        return Path(text)
    if first == "~" or (rest and not os.path.lexists(first)):
        text = os.path.expanduser(text)  # noqa: PTH111 (`Path.expanduser` raises for no such user)
    return Path(text).absolute()  # So that nothing expands it again.


def is_same_file(one: str | Path, other: str | Path) -> bool:
    """Whether two paths lead to one file, by any spelling or link, or will once it is written."""
    first, second = expanded(one), expanded(other)
    try:
        return first.samefile(second) and first.is_file()
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def write_text(path: str | Path, text: str, *, overwrite: bool = True) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"), overwrite=overwrite)


def write_bytes(path: str | Path, content: bytes, *, overwrite: bool = True) -> None:
    """Write the whole file or none of it. A file that is replaced keeps its permissions."""
    require_not_input(path)
    try:
        given = expanded(path)
        if not overwrite and os.path.lexists(given):
            raise InputError(f"{path} already exists, and is left as it is.")
        if given.exists() and not given.is_file():  # A device or a pipe cannot be replaced.
            given.write_bytes(content)
            return
        target = given.resolve()
        draft = target.with_name(f".{target.name[:50]}.{os.getpid()}.part")
        try:
            with draft.open("wb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def reading_once() -> AbstractContextManager[None]:
    """A context in which the functions marked `once` remember their results."""
    return setting(_READ, {} if _READ.get() is None else _READ.get())


def once(read: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Mark a reader whose result the checks of an audit share. Its arguments must be hashable."""

    @wraps(read)
    def remembered(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        if (results := _READ.get()) is None:
            return read(*arguments, **options)
        call = inspect.signature(read).bind(*arguments, **options)
        call.apply_defaults()
        key = (read, call.args, frozenset(call.kwargs.items()))
        if key not in results:
            results[key] = read(*arguments, **options)
        result: _Result = results[key]
        return result

    return remembered


def read_text(path: str | os.PathLike[str], most_bytes: int, errors: str = "strict") -> str:
    """UTF-8, with or without a byte-order mark. A pipe has no size, so the reading stops too."""
    name = os.fspath(path)
    try:
        with expanded(name).open("rb") as file:
            if os.fstat(file.fileno()).st_size <= most_bytes:
                content = file.read(most_bytes + 1)
                if len(content) <= most_bytes:
                    return (
                        content.decode("utf-8-sig", errors)
                        .replace("\r\n", "\n")
                        .replace("\r", "\n")
                    )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name[:200]!r}: {cause}.") from error
    raise InputError(f"{name} is over {most_bytes:,} bytes, the limit for such a file.")
