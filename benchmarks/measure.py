"""What the benchmarks share: arguments, timing, peak memory and Markdown tables."""

import argparse
import contextlib
import json
import multiprocessing
import os
import platform
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path
from typing import NamedTuple


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the data folder; see docs/benchmarks.md")
    return arguments


def timed(work, repeats=1):
    """The result of `work()`, and the least of its times in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, min(times)


def in_fresh_process(work, *arguments):
    """The result of `work(*arguments)`, and the peak memory of its process in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak(work, *arguments):
    result = work(*arguments)
    return result, _peak(resource.getrusage(resource.RUSAGE_SELF))


def _peak(usage):
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def in_fork(work, cap):
    """The result of `work()` in a fresh process, and the MB that it added at its peak.

    Raises TimeoutError after `cap` seconds, and EOFError if the work fails.
    """
    context = multiprocessing.get_context("forkserver")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_with_growth, args=(work, sender))
    child.start()
    sender.close()
    try:
        if not receiver.poll(cap):
            raise TimeoutError
        return receiver.recv()
    finally:
        _kill_group(child.pid)
        child.kill()
        child.join()


def _send_with_growth(work, sender):
    os.setsid()
    before = _peak(resource.getrusage(resource.RUSAGE_SELF))
    result, peak = _with_peak(work)
    sender.send((result, peak - before))


def _kill_group(leader):
    """A process, with any workers that it started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


class Run(NamedTuple):
    status: int | None
    """None if it was stopped at its cap."""
    seconds: float
    cpu_seconds: float
    peak: float
    output: str
    errors: str


def run(command, cap, **environment):
    """Run a program for at most `cap` seconds.

    A program inherits the peak memory of the process that starts it, so a small one does that.
    """
    starter = [sys.executable, __file__, *map(str, [cap, *command])]
    return Run(*json.loads(subprocess.check_output(starter, env=os.environ | environment)))


def _run_here(cap, *command):
    start, pipe = time.perf_counter(), subprocess.PIPE
    child = subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)
    try:
        texts, status = child.communicate(timeout=float(cap)), child.returncode
    except subprocess.TimeoutExpired:
        texts, status = ("", ""), None
    finally:
        seconds = time.perf_counter() - start
        _kill_group(child.pid)
        child.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Run(status, seconds, usage.ru_utime + usage.ru_stime, _peak(usage), *texts)


def print_machine():
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")


def print_table(title, columns, rows):
    """Rows may come from a generator: each is shown as soon as it is there."""
    print(f"\n### {title}\n")
    for row in chain([columns, ["---"] * len(columns)], rows):
        cells = ("" if cell is None else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    print(json.dumps(_run_here(*sys.argv[1:])))
