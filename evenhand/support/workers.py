"""Spreading work over joblib's workers, on any back end, so that Ctrl-C loses none of it."""

import math
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeVar

from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from evenhand.support.clock import PAUSES, STOP_FILE, announcing, progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def spread(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None,
    *,
    prefer: Literal["threads"] | None = None,
) -> Iterator[Result]:
    """Yield `work(item)` for each item, in order. Items are drawn only as workers come free.

    Workers on this machine ignore Ctrl-C itself. They see their deadlines pass, as the caller
    does, so `work` should then return what it has.
    """
    if effective_n_jobs(n_jobs) == 1:
        yield from map(work, items)
        return
    with TemporaryDirectory() as folder, announcing(stop_file := Path(folder, "stop")):
        # A call carries its data inside it. Dask would keep a large argument on a single worker,
        # and could not finish without that worker.
        pauses = {start: stop for start, stop in PAUSES.copy().items() if stop < math.inf}
        as_worker = partial(_as_worker, os.getpid(), stop_file, pauses, work)
        calls = (delayed(partial(as_worker, item))() for item in items)
        with Parallel(n_jobs, prefer=prefer, return_as="generator", batch_size=1) as parallel:
            with _holding_ctrl_c():
                results = parallel(calls)
            yield from results


def spread_with_progress(
    description: str,
    work: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None,
    *,
    prefer: Literal["threads"] | None = None,
) -> list[Result]:
    """All the results of `spread`, under a bar that counts the items."""
    items, results = list(items), []
    with progress(description, len(items)) as advance:
        for result in spread(work, items, n_jobs, prefer=prefer):
            results.append(result)
            advance(1)
    return results


def _as_worker(
    caller: int,
    stop_file: Path,
    pauses: dict[float, float],
    work: Callable[[Item], Result],
    item: Item,
) -> Result:
    PAUSES.update(pauses)
    if os.getpid() != caller and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    token = STOP_FILE.set(stop_file)
    try:
        return work(item)
    finally:
        STOP_FILE.reset(token)


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """Processes started in this block inherit the hold, which protects them while they import."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Its first start would lift the hold.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
