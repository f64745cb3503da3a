"""Loops that are spread over several modules, as machine code. The first call ever compiles."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from evenhand.ir.clock import Deadline

# The loops allocate nothing, and counting references to their arrays would take most of the time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "forceinline": True}
_SECONDS_BETWEEN_LOOKS = 0.1


@cache
def machine_code(entry: Callable[..., object], modules: Sequence[ModuleType]) -> Callable[..., Any]:
    """`entry`, which may call any function of `modules`. Calling this loads numba."""
    from numba.extending import register_jitable

    from evenhand.ir.compiling import compiled

    for module in modules:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                register_jitable(**_OPTIONS)(function)

    def run(*arguments: object) -> None:
        entry(*arguments)

    # numba notices changes to this file only, but it names its cache after the function.
    sources = sorted(Path(inspect.getfile(entry)).parent.glob("*.py"))
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    run.__qualname__ = f"{entry.__name__}_{version[:16]}"
    return compiled(run)


def in_background(load: Callable[[], object]) -> Future[object]:
    """A compilation that outlasts its caller's deadline goes on, for the next call."""
    pool = ThreadPoolExecutor(1)
    loading = pool.submit(load)
    pool.shutdown(wait=False)
    return loading


def is_done_by(loading: Future[object], deadline: Deadline) -> bool:
    while not (loading.done() or deadline.passed):
        wait([loading], min(deadline.remaining, _SECONDS_BETWEEN_LOOKS))
    return loading.done()
