"""Text that may quote a table's cells, in a form that pages, CSV and JUnit files can hold."""

import errno
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from traceback import walk_tb
from typing import Any

from evenhand.support.errors import InputError, suggestion

SEVERAL = 5
"""A value that fewer rows hold may point to a person."""
_LEFT_OUT = "[...]"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


class Redacted(str):
    """Text that holds no value of any row. Only `revealed` gives the text that it stands for.

    Code that takes it for a plain string can therefore lose detail, but cannot leak.
    """

    original: str


class MarkedValues(tuple[Any, ...]):
    """Distinct values of a column. A file may name only those in `shared`."""

    shared: tuple[Any, ...]

    @classmethod
    def of(cls, values: Iterable[Any], counts: Mapping[Any, int] | None) -> "MarkedValues":
        """`counts` has the rows that hold each value. None is for a model's own classes."""
        marked = cls(values)
        marked.shared = tuple(v for v in marked if counts is None or counts.get(v, 0) >= SEVERAL)
        return marked


def nameable(values: Sequence[Any]) -> list[Any]:
    """Those that a file may name, and one mark for all the others. Unmarked values are others."""
    shared = list(values.shared) if isinstance(values, MarkedValues) else []
    return shared + [_LEFT_OUT] * (len(shared) < len(values))


def redacted(safe: str, original: str) -> Redacted:
    text = Redacted(safe)
    text.original = original
    return text


def revealed(text: str) -> str:
    """The text in full, for the terminal and for those who asked for witnesses."""
    return text.original if isinstance(text, Redacted) else text


def shown(text: str, witnesses: bool) -> str:
    """The text as a file may hold it."""
    return revealed(text) if witnesses else str(text)


def joined(*texts: str) -> str:
    """The texts with spaces between them, and as redacted as they were."""
    safe, whole = (" ".join(filter(None, own)) for own in (texts, map(revealed, texts)))
    return safe if safe == whole else redacted(safe, whole)


def redacted_error(error: InputError, names: Iterable[str], keys: Iterable[str]) -> Redacted:
    """The message with only Evenhand's own wording, `names` and a leading key left in it.

    The wording is the string literals of the functions that raised it. Whatever else they put in,
    such as a cell or another library's message, is left out, so no message has to be marked.
    """
    allowed = {phrase: re.escape(phrase) for phrase in _wording(error)}
    for name in filter(None, names):
        allowed[repr(name)] = re.escape(repr(name))
        allowed[name] = rf"(?<!\S){re.escape(name)}(?=[:,.]?(?: |$))"
    allowed |= {key: rf"^{re.escape(key)}\b" for key in keys if key not in allowed}
    longest_first = "|".join(allowed[each] for each in sorted(allowed, key=len, reverse=True))
    # Any other quoted text is skipped whole, even if an allowed word stands in it.
    pieces = re.finditer(f"({longest_first})|{_QUOTED}", message := str(error), re.DOTALL)
    kept, end = [], 0
    for piece in filter(lambda each: each[1], pieces):
        kept += [_blank(message[end : piece.start()]), piece[1]]
        end = piece.end()
    return redacted("".join([*kept, _blank(message[end:])]), message)


def _wording(error: BaseException | None) -> Iterator[str]:
    functions = [suggestion.__code__]
    while isinstance(error, InputError):
        frames = [frame for frame, _ in walk_tb(error.__traceback__)]
        functions += [
            frame.f_code
            for frame in frames[-2:]  # The caller often supplies a part of the message.
            if frame.f_globals.get("__name__", "").startswith("evenhand.")
        ]
        error = error.__context__
    literals = (each for code in functions for each in code.co_consts if isinstance(each, str))
    yield from (each for each in literals if " " in each and re.search("[a-z]{2}", each))
    if error is not None:  # Of another library's error, only the kind.
        yield f"{type(error).__name__}:"
    yield from map(os.strerror, errno.errorcode)


def _blank(text: str) -> str:
    """Keep the punctuation that joins the parts of a message, and nothing else."""
    core = text.strip(" :,.?")
    return text.replace(core, _LEFT_OUT, 1) if core else text
