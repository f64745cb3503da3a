"""What makes numba compile in less time, and never fail over its cache. Importing it loads numba.

By itself, numba makes optimized machine code and a Python wrapper for every function, and then
optimizes it again inside each caller. Here only the functions that Python calls get either.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class OptionalCache(FunctionCache):  # type: ignore[misc]
    """A full disk, another user's file or an older release's costs a compilation at most."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # numba unpickles its index before it checks that it is current.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # Saving reads that index again.
            super().save_overload(sig, data)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled function, which other compiled functions call as a subroutine."""

    @cached_property
    def _numba_type_(self) -> Any:
        return as_subroutine(self.py_func, self.targetoptions)


_subroutines: dict[Callable[..., Any], Any] = {}


def as_subroutine(function: Callable[..., Any], options: Mapping[str, object]) -> Any:
    """Let compiled code call the function, with positional arguments. Returns its numba type.

    A function keeps the options that it was first given.
    """
    if function in _subroutines:
        return _subroutines[function]

    @cache
    def lowered(*kinds: Any) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), dict(options))
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = cpu_target.target_context.codegen().create_library(function.__name__)
        # Its code is optimized, and turned into machine code, as a part of each caller's.
        library._optimize_final_module = lambda: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, function, kinds, None, flags, {}, library)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, kinds: Any, keywords: Any) -> Any:
            """Without literals, or each constant argument would cost a compilation."""
            return None if keywords else lowered(*map(types.unliteral, kinds)).signature

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = lowered(*signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    kind = _subroutines[function] = types.Function(Template)
    infer_global(function, kind)
    cpu_target.target_context.refresh()
    return kind
