"""numba's compiler, as a decorator that keeps a function's type."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """A disk that is full, or a file of another user's, costs a compilation and no more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def compiled(function: Function) -> Function:
    """The function as machine code, which is kept on disk if there is somewhere to write it."""
    dispatcher: Any = njit(nogil=True)(function)
    with suppress(RuntimeError, OSError):  # numba found no folder that it can write to.
        dispatcher._cache = _OptionalCache(function)  # What `cache=True` does with its own class.
    return cast(Function, dispatcher)
