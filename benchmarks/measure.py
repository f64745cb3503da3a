"""What the benchmarks share: arguments, timing, peak memory and Markdown tables."""

import argparse
import multiprocessing
import os
import platform
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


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
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result, peak / (2**20 if sys.platform == "darwin" else 2**10)


def print_machine():
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")


def print_table(title, columns, rows):
    print(f"\n### {title}\n")
    for row in [columns, ["---"] * len(columns), *rows]:
        print("| " + " | ".join("" if cell is None else str(cell) for cell in row) + " |")
    sys.stdout.flush()
