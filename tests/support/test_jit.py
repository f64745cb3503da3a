import pickle
from contextlib import contextmanager

import numba
import pytest
from numba.core import caching, event

from evenhand.support import clock, jit
from evenhand.support.clock import Deadline, OutOfTime, progress
from evenhand.support.jit import compiled


def double(number):
    return 2 * number


def refuse(*_):
    raise OSError(28, "No space left on device")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))


@contextmanager
def at_each_pass(act):
    class Listener(event.Listener):
        on_start, on_end = lambda *_: act(), lambda *_: None

    with event.install_listener("numba:run_pass", Listener()):
        yield


def test_machine_code_is_kept_where_it_can_be():
    with event.install_recorder("numba:compile") as first:
        assert compiled(double)(2) == 4
    with event.install_recorder("numba:compile") as again:
        assert compiled(double)(2) == 4
    assert first.buffer
    assert not again.buffer


def test_a_function_that_only_machine_code_calls_is_lowered_once_and_gets_no_wrapper():
    inner = compiled(double)
    with event.install_recorder("numba:run_pass") as passes:
        assert compiled(lambda number: inner(1) + inner(2) + inner(number))(4) == 14
    started = [each.data["name"] for _, each in passes.buffer if each.is_start]
    assert started.count("native_lowering [double]") == 1
    assert not inner.signatures
    assert inner(5) == 10


def test_a_cache_that_names_a_class_since_removed_is_replaced(tmp_path):
    compiled(double)(2)
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(pickle.dumps(numba.__version__) + b"cevenhand\nRemoved\n.")
    assert compiled(double)(2) == 4
    with event.install_recorder("numba:compile") as again:
        assert compiled(double)(2) == 4
    assert not again.buffer


def test_compiling_is_shown_and_counts_against_no_deadline(fake_clock):
    deadline, shown = Deadline.after(5), set()

    def take_a_minute():
        fake_clock.now += 60
        shown.update(task.description for task in clock._shown[0].tasks)
        assert not deadline.passed

    with progress("Working"), at_each_pass(take_a_minute):
        assert compiled(double)(2) == 4
    assert fake_clock.now > 60
    assert deadline.remaining == 5
    assert shown == {"Working", "Compiling, on first use only"}


def test_ctrl_c_ends_a_compilation_and_spoils_no_later_one(monkeypatch):
    pressed, kernel = [], compiled(double)
    monkeypatch.setattr(jit, "interrupted", lambda: bool(pressed))
    with at_each_pass(lambda: pressed.append(True)), pytest.raises(OutOfTime):
        kernel(2)
    assert len(pressed) <= 2
    assert kernel(2) == 4


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (caching._CacheLocator, "ensure_cache_path"),
        (caching.IndexDataCacheFile, "save"),
        (caching.IndexDataCacheFile, "load"),
    ],
)
def test_it_runs_without_a_cache(monkeypatch, owner, step):
    monkeypatch.setattr(owner, step, refuse)
    assert compiled(double)(2) == 4
