import io
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from rich.console import Console

from evenhand.support import clock
from evenhand.support.clock import NEVER, Deadline, interruptible, progress


def test_the_first_ctrl_c_passes_every_deadline_and_the_second_raises():
    with interruptible() as outer:
        with interruptible() as inner:
            assert (inner.fired, NEVER.passed) == (False, False)
            signal.raise_signal(signal.SIGINT)
        assert (outer.fired, NEVER.passed, Deadline.after(99).remaining) == (True, True, 0)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert (inner.fired, NEVER.passed) == (True, False)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_other_threads_and_other_handlers_are_left_alone():
    def handler_inside():
        with interruptible():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor() as pool:
        assert pool.submit(handler_inside).result() is signal.default_int_handler
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    assert handler_inside() == signal.getsignal(signal.SIGINT) == signal.SIG_IGN


class Screen(io.StringIO):
    def __init__(self):
        super().__init__()
        self.shows_the_step = threading.Event()

    def write(self, text):
        if "Compiling" in text:
            self.shows_the_step.set()
        return super().write(text)


@pytest.fixture
def screen(monkeypatch):
    screen = Screen()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(clock, "Console", lambda **_: Console(file=screen, force_terminal=True))
    return screen


def test_a_slow_step_shows_before_it_ends(screen, monkeypatch):
    monkeypatch.setattr(clock, "_QUIET_SECONDS", 0)
    with progress("Working"), progress("Compiling", 3):
        assert screen.shows_the_step.wait(60)


def test_quick_work_shows_nothing(screen, monkeypatch):
    monkeypatch.setattr(clock, "_QUIET_SECONDS", 600)
    with progress("Compiling", 1) as advance:
        advance(1)
    assert screen.getvalue() == ""


def test_a_pause_puts_off_only_the_deadlines_that_had_not_passed(fake_clock):
    short, long = Deadline.after(1), Deadline.after(5)
    fake_clock.now = 2
    with clock.paused("Outer"):
        fake_clock.now = 10
        with clock.paused("Inner"):
            within = Deadline.after(1)
            fake_clock.now = 20
            assert short.passed
            assert (long.remaining, within.remaining) == (3, 1)
        fake_clock.now = 30
    later = Deadline.after(2)
    fake_clock.now = 31
    assert short.passed
    assert within.passed
    assert (long.remaining, later.remaining) == (2, 1)
