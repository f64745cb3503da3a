"""Time limits, Ctrl-C and progress for long work."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from evenhand.support.errors import require_number
from evenhand.support.files import setting

_QUIET_SECONDS = 2.0
# Of CPU time, so that a small model is read under any time limit, however busy the machine.
_GRACE_SECONDS = 0.25

STOP_FILE: ContextVar[Path | None] = ContextVar("STOP_FILE", default=None)
"""In a worker, the file whose arrival means that the caller was interrupted."""

PAUSES: dict[float, float] = {}
"""From the start of each time that no deadline counts to its end, infinite while it lasts."""


class OutOfTime(Exception):
    """A deadline passed during work that has no partial result."""


@dataclass(frozen=True)
class Deadline:
    """The moment at which work returns what it has. Wall-clock time, so workers can share it.

    Under `interruptible`, Ctrl-C makes every deadline pass, `NEVER` too.
    """

    at: float = math.inf
    since: float = field(default=math.inf, compare=False)
    """When it was set. Pauses from then on put it off, unless it had passed."""

    @classmethod
    def after(cls, time_limit: float | None) -> "Deadline":
        if time_limit is None:
            return cls()
        require_number("time_limit", time_limit, 0)
        now = time.time()
        return cls(now + time_limit, now)

    @property
    def remaining(self) -> float:
        return 0.0 if interrupted() else max(self._seconds_left(), 0.0)

    @property
    def passed(self) -> bool:
        return self._seconds_left() <= 0 or interrupted()

    def check(self) -> None:
        if self.passed:
            raise OutOfTime

    def _seconds_left(self) -> float:
        now, end, counted = time.time(), self.at, self.since
        for start, stop in sorted(PAUSES.copy().items()):
            if stop > counted and (start := max(start, counted)) < end:
                counted = min(stop, now)
                end += max(counted - start, 0)
        return end - now


NEVER = Deadline()


@dataclass
class _Reading:
    deadline: Deadline
    grace_ends: float | None = None


_READING: ContextVar[_Reading | None] = ContextVar("reading", default=None)


def reading_until(deadline: Deadline) -> AbstractContextManager[None]:
    """In this block, reading a model or learning a population may raise OutOfTime."""
    return setting(_READING, _Reading(deadline))


def check_reading() -> None:
    """Raise OutOfTime a moment after the deadline of `reading_until`, if there is one."""
    if (reading := _READING.get()) and reading.deadline.passed:
        if reading.grace_ends is None:
            reading.grace_ends = time.thread_time() + _GRACE_SECONDS
        if time.thread_time() >= reading.grace_ends:
            raise OutOfTime


@contextmanager
def paused(description: str) -> Iterator[None]:
    """Stop the clock of every deadline, and say why among any bars, from whichever thread."""
    with ExitStack() as stack:
        for display in _shown[:]:
            stack.callback(display.remove_task, display.add_task(description, total=None))
        start = time.time()
        PAUSES[start] = math.inf
        try:
            yield
        finally:
            PAUSES[start] = time.time()


@dataclass
class Interruption:
    fired: bool = False
    """Whether Ctrl-C was pressed. It keeps its value after the block ends."""
    stop_files: list[Path] = field(default_factory=list)
    """The files to create then, which tell workers in other processes."""


_listening: list[Interruption] = []


def interrupted() -> bool:
    """Whether Ctrl-C has asked the work in hand to stop."""
    if any(each.fired for each in _listening):
        return True
    stop_file = STOP_FILE.get()
    return stop_file is not None and stop_file.exists()


@contextmanager
def interruptible() -> Iterator[Interruption]:
    """Let the first Ctrl-C pass every deadline, so that work returns its results so far.

    A second one raises KeyboardInterrupt. Nested blocks share the outermost one's state. Off the
    main thread, or in a program that handles or ignores SIGINT itself, nothing is changed.
    """
    if listening := _listening[:]:
        yield listening[0]
        return
    state = Interruption()
    if not _on_main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield state
        return

    def stop(*_: object) -> None:
        if state.fired:
            raise KeyboardInterrupt
        state.fired = True
        for path in state.stop_files:
            path.touch()

    _listening.append(state)
    signal.signal(signal.SIGINT, stop)
    try:
        yield state
    finally:
        _listening.clear()
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def announcing(stop_file: Path) -> Iterator[None]:
    """Create the file if Ctrl-C comes during the block, or came before it."""
    with ExitStack() as stack:
        for state in _listening[:]:
            state.stop_files.append(stop_file)
            stack.callback(state.stop_files.remove, stop_file)
        if interrupted():
            stop_file.touch()
        yield


class _Display(Progress):
    def get_renderables(self) -> Iterator[RenderableType]:
        yield from super().get_renderables()
        if interrupted():
            yield "Stopping with the results so far. Press Ctrl-C again to drop them."


_shown: list[_Display] = []


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished steps. Without a `total`, the bar only shows life.

    On a terminal, the bars of all open blocks appear once the outermost has been slow, whether or
    not a step has finished. Workers and other threads show nothing.
    """
    if not _on_main_thread() or STOP_FILE.get():
        yield lambda steps: None
        return
    with ExitStack() as stack:
        display = _shown[0] if _shown else stack.enter_context(_display())
        task = display.add_task(description, total=total)
        stack.callback(display.remove_task, task)
        yield lambda steps: display.advance(task, steps)


@contextmanager
def _display() -> Iterator[_Display]:
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    display = _Display(*columns, console=console, transient=True, redirect_stdout=False)
    timer = threading.Timer(_QUIET_SECONDS, display.start)
    # In a notebook, rich draws with ipywidgets, and without it warns at every refresh.
    if find_spec("ipywidgets") if console.is_jupyter else console.is_terminal:
        timer.start()
    _shown.append(display)
    try:
        yield display
    finally:
        _shown.clear()
        timer.cancel()
        if timer.is_alive():
            timer.join()
        if display.live.is_started:
            display.stop()


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
