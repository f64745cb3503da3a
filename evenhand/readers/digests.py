"""SHA-256 digests of files, tables and fitted models."""

import hashlib
import pickle
from collections.abc import Callable
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from evenhand.support.files import once

if TYPE_CHECKING:
    import pandas as pd

# Search trees count their queries, so they change with use. The model also holds their rows.
_CHANGES_WITH_USE = frozenset({"KDTree", "BallTree"})


@once
def file_digest(path: Path) -> str | None:
    """What `sha256sum` prints. A pipe has none, since reading it would empty it."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:  # Its reader names the cause.
        return None


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def table_digest(table: "pd.DataFrame") -> str:
    """Of the columns' names, types and values, whatever the index and the columns' order."""
    digest = hashlib.sha256()
    for name, cells in sorted(table.items(), key=lambda column: str(column[0])):
        digest.update(repr((name, str(cells.dtype))).encode())
        for part in _contents(cells):
            digest.update(repr((part.dtype.str, len(part))).encode())
            digest.update(np.ascontiguousarray(part).view(np.uint8).data)
    return digest.hexdigest()


def _contents(cells: "pd.Series") -> list[NDArray[Any]]:
    """Arrays that determine a column. Numbers and Arrow's text are taken as they lie in memory."""
    import pandas as pd

    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biufmM":
        return [cells.to_numpy()]
    gaps = np.packbits(cells.isna().to_numpy())
    if isinstance(cells.dtype, pd.StringDtype) and cells.dtype.storage == "pyarrow":
        texts = cells.array.__arrow_array__().cast("large_string").fill_null("")
        texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
        _, offsets, characters = texts.buffers()
        ends = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
        lengths = np.diff(ends)
        narrow = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
        return [gaps, narrow, np.frombuffer(characters or b"", np.uint8)[ends[0] : ends[-1]]]
    if pd.api.types.is_any_real_numeric_dtype(cells.dtype):
        return [gaps, cells.fillna(0).to_numpy()]
    codes, distinct = cells.factorize()
    names = np.frombuffer(repr(distinct.tolist()).encode(), np.uint8)
    return [codes.astype(np.min_scalar_type(-1 - len(distinct))), names]


def object_digest(value: object) -> str | None:
    """Of an object's pickled state, or None if it has none. Equal only under equal versions."""
    digest = hashlib.sha256()
    try:
        _StatePickler(digest.update).dump(value)
    except Exception:  # Pickling runs the object's own code, which can fail in any way.
        return None
    return digest.hexdigest()


class _StatePickler(pickle.Pickler):
    def __init__(self, write: Callable[[Any], None]) -> None:
        super().__init__(SimpleNamespace(write=write), protocol=5)
        self.fast = True  # Without the memo, the bytes do not depend on which objects are shared.

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, set | frozenset):  # Their order differs from one process to the next.
            return repr(sorted(map(repr, value)))
        if isinstance(value, FunctionType):
            return f"{value.__module__}.{value.__qualname__}"
        if value is np.random.mtrand._rand:  # An unseeded model holds it, and anyone draws from it.
            return "numpy.random"
        return "" if type(value).__name__ in _CHANGES_WITH_USE else None

    def reducer_override(self, value: Any) -> Any:
        """Leave out what our own objects remember between calls. This is never unpickled."""
        kind = type(value)
        is_ours = kind.__module__.startswith("evenhand.") and not isinstance(value, Enum)
        if not (is_ours and hasattr(value, "__dict__")):
            return NotImplemented
        state = {
            name: each
            for name, each in vars(value).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
        return tuple, ([kind.__qualname__, state],)
