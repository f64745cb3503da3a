"""The search as machine code. Importing this loads numba, and the first call ever compiles."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path

from numba import njit
from numba.extending import register_jitable

from evenhand.solvers.search import cache, choice, parts, sat, state, tree
from evenhand.solvers.search.state import Cache, Parts, Problem, Sat, Stack

_MODULES = (state, sat, parts, cache, choice, tree)
# The search allocates nothing, and counting references to its arrays would take most of its time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "forceinline": True}


def _compile() -> Callable[[Problem, Sat, Parts, Cache, Stack, int, bool], object]:
    for module in _MODULES:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                register_jitable(**_OPTIONS)(function)
    # numba notices changes to this file only, but it also keys its cache by the closure.
    sources = b"".join(Path(inspect.getfile(module)).read_bytes() for module in _MODULES)
    version = hashlib.sha256(sources).hexdigest()

    def advance(
        problem: Problem,
        solver: Sat,
        split: Parts,
        known: Cache,
        stack: Stack,
        until: int,
        stop: bool,
    ) -> int:
        tree.advance(problem, solver, split, known, stack, until, stop)
        return len(version)

    compiled: Callable[..., object] = njit(cache=True, nogil=True)(advance)
    return compiled


advance = _compile()
