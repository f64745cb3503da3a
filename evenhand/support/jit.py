"""Just-in-time compilation with numba, which is imported on first use and caches on disk."""

import gc
import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

from evenhand.support.clock import Deadline, OutOfTime, interrupted, paused

# The loops allocate nothing, and counting references to their arrays would take most of the time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "forceinline": True}
_SECONDS_BETWEEN_LOOKS = 0.1


Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: object) -> Function:
    """The function as machine code, which is kept on disk if there is somewhere to write it.

    No deadline counts the time that compiling takes. Ctrl-C ends it, with OutOfTime.
    """
    from numba import njit

    from evenhand.support.numba_extensions import Kernel, OptionalCache

    dispatcher: Any = njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    dispatcher.__class__ = Kernel
    dispatcher._compiler.compile = _compiling()(dispatcher._compiler.compile)
    with suppress(RuntimeError, OSError):  # numba found no folder that it can write to.
        dispatcher._cache = OptionalCache(function)  # As `cache=True` does, with its own class.
    return cast(Function, dispatcher)


class _Abandoned(BaseException):
    """numba takes any Exception for a fault in the types, and tries others."""


@contextmanager
def _compiling() -> Iterator[None]:
    from numba.core import event

    class CtrlC(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if interrupted() and not is_wrapping_up:
                raise _Abandoned

        def on_end(self, _: object) -> None:
            pass

    is_wrapping_up = interrupted()  # The results so far may need this code.
    with ExitStack() as stack:
        stack.enter_context(paused("Compiling, on first use only"))
        stack.enter_context(event.install_listener("numba:run_pass", CtrlC()))
        if gc.isenabled():  # The compiler makes millions of objects that last.
            gc.disable()
            stack.callback(gc.enable)
        try:
            yield
        except _Abandoned:
            raise OutOfTime from None


@cache
def machine_code(
    entry: Callable[..., object], modules: Sequence[ModuleType], *, reorders: bool = False
) -> Callable[..., Any]:
    """`entry`, compiled together with every function of `modules` that it calls.

    With `reorders`, floats may be added up in any order, which vectorizes sums.
    """
    from evenhand.support.numba_extensions import as_subroutine

    options = _OPTIONS | ({"fastmath": {"reassoc", "contract", "nsz"}} if reorders else {})
    for module in modules:
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__:
                as_subroutine(function, options)

    # numba notices changes to the entry's file only, but it names its cache after the function.
    run = FunctionType(entry.__code__, entry.__globals__)
    sources = sorted(Path(inspect.getfile(entry)).parent.glob("*.py"))
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    run.__qualname__ = f"{entry.__name__}_{version[:16]}"
    return compiled(run, **options)


def in_background(load: Callable[[], object]) -> Future[object]:
    """For code so large that the compiler goes for seconds without noticing Ctrl-C."""
    pool = ThreadPoolExecutor(1)
    loading = pool.submit(load)
    pool.shutdown(wait=False)
    return loading


def is_done_by(loading: Future[object], deadline: Deadline) -> bool:
    while not (loading.done() or deadline.passed):
        wait([loading], min(deadline.remaining, _SECONDS_BETWEEN_LOOKS))
    return loading.done() and not interrupted()
