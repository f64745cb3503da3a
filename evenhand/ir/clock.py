"""Time limits and progress for long work."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import Progress

from evenhand.ir.errors import require_number

_QUIET_SECONDS = 2.0


@dataclass(frozen=True)
class Deadline:
    """The moment at which work returns what it has. Wall-clock time, so workers can share it."""

    at: float = math.inf

    @classmethod
    def after(cls, time_limit: float | None) -> "Deadline":
        if time_limit is None:
            return cls()
        require_number("time_limit", time_limit, 0)
        return cls(time.time() + time_limit)

    @property
    def remaining(self) -> float:
        return max(self.at - time.time(), 0.0)

    @property
    def passed(self) -> bool:
        return time.time() >= self.at


NEVER = Deadline()


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished steps. A bar shows on a terminal once work is slow."""
    console = Console(stderr=True)
    watched = console.is_terminal or console.is_jupyter
    bar = Progress(console=console, transient=True, redirect_stdout=False, disable=not watched)
    task = bar.add_task(description, total=total)
    show_at = time.monotonic() + _QUIET_SECONDS

    def advance(steps: int) -> None:
        bar.advance(task, steps)
        if time.monotonic() >= show_at:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
