"""Just-in-time compilation with numba, which is imported on first use and caches on disk."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from evenhand.support.clock import Deadline

# The loops allocate nothing, and counting references to their arrays would take most of the time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "forceinline": True}
_SECONDS_BETWEEN_LOOKS = 0.1


Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """The function as machine code, which is kept on disk if there is somewhere to write it."""
    from numba import njit

    dispatcher: Any = njit(nogil=True)(function)
    with suppress(RuntimeError, OSError):  # numba found no folder that it can write to.
        dispatcher._cache = _optional_cache()(function)  # As `cache=True` does, with its own class.
    return cast(Function, dispatcher)


@cache
def _optional_cache() -> Any:
    from numba.core.caching import FunctionCache

    class OptionalCache(FunctionCache):  # type: ignore[misc]
        """A disk that is full, or a file of another user's, costs a compilation and no more."""

        def load_overload(self, sig: Any, target_context: Any) -> Any:
            with suppress(OSError):
                return super().load_overload(sig, target_context)
            return None

        def save_overload(self, sig: Any, data: Any) -> None:
            with suppress(OSError):
                super().save_overload(sig, data)

    return OptionalCache


@cache
def machine_code(entry: Callable[..., object], modules: Sequence[ModuleType]) -> Callable[..., Any]:
    """`entry`, compiled together with every function of `modules` that it calls."""
    from numba.extending import register_jitable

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
