"""Standard output and error that never raise.

A failed write would stop the work, and Python, typer and rich all answer it with status 1, which
means "refuted". So the failure is noted, and what follows it is dropped.
"""

import io
import os
import select
import sys
from typing import Any


class Outlet(io.RawIOBase):
    """The bytes of a standard stream. `failure` is the error that ended its output, if one did."""

    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self.failure: OSError | None = None

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._raw.fileno())

    def isatty(self) -> bool:
        return bool(self._raw.isatty())

    def write(self, data: Any) -> int:
        while self.failure is None:
            try:
                if (written := self._raw.write(data)) is not None:
                    return int(written)
                select.select([], [self._raw], [])  # A pipe that does not block is full for now.
            except OSError as error:
                self.failure = error
        return len(data)


def guard_streams() -> None:
    """Put the process's own streams behind an `Outlet`, until it ends."""
    for name, errors in (("stdout", "replace"), ("stderr", "backslashreplace")):
        stream = getattr(sys, name)
        if stream is None:  # Its descriptor was closed before the start.
            setattr(sys, name, open(os.devnull, "w", errors=errors))  # noqa: PTH123, SIM115
        elif stream is getattr(sys, f"__{name}__"):
            outlet = Outlet(getattr(stream.buffer, "raw", stream.buffer))
            buffer = io.BufferedWriter(outlet)
            setattr(sys, name, io.TextIOWrapper(buffer, stream.encoding, errors, None, True))


def lost_output() -> OSError | None:
    """Why standard output was lost, unless its reader chose to leave, as `head` does."""
    sys.stdout.flush()
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    failure = raw.failure if isinstance(raw, Outlet) else None
    return None if isinstance(failure, BrokenPipeError) else failure
