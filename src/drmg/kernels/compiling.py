"""The decorators that compile and cache every kernel."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from drmg.kernels.caching import cache_for
from drmg.kernels.linking import LinkedOnly, Standalone, note_entries

Function = TypeVar("Function", bound=Callable[..., Any])

_LEAN = {"_nrt": False, "pipeline_class": Standalone}
_FOR_KERNELS = {"_nrt": False, "pipeline_class": LinkedOnly, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python may call. It frees the GIL, and may not allocate or compute a negative index."""
    return _compile(function, nogil=True, **_LEAN)


def allocating(function: Function) -> Function:
    """Compile a function that calls back into Python, at the price of reference counting. It may call no kernel."""
    return _compile(function, _nrt=True)


def inner(function: Function) -> Function:
    """Compile a function for kernels alone. Python must not call it: it has no entry for that."""
    return _compile(function, **_FOR_KERNELS)


def inline(function: Function) -> Function:
    """Like `inner`, and always inlined, so that records of many arrays cost nothing to pass."""
    return _compile(function, **_FOR_KERNELS, forceinline=True)


def small(function: Function) -> Function:
    """A kernel that Python may call, and that other kernels inline."""
    return _compile(function, **_LEAN, forceinline=True)


def direct(compiled: Function) -> Function:
    """A kernel that trusts every call to pass the types of the first. See `entry_for`."""
    entry = None

    def call(*arguments: object) -> object:
        nonlocal entry
        entry = entry or entry_for(compiled, *arguments)
        return entry(*arguments)

    return cast(Function, call)


def entry_for(compiled: Function, *example: object) -> Function:
    """A kernel's machine code for arguments of exactly the example's types, which it then no longer checks.

    Working out the types of records takes several microseconds a call: too long for one step of one episode.
    """
    return cast(Function, cast(Any, compiled).compile(tuple(map(numba.typeof, example))))


def _compile(function: Function, pipeline_class: Any = Compiler, **options: Any) -> Function:
    # Under NUMBA_DISABLE_JIT, `njit` would hand back plain Python, which cannot run the kernels' intrinsics.
    options |= {"nopython": True, "boundscheck": None, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = CPUDispatcher(function, locals={}, targetoptions=options, pipeline_class=pipeline_class)
    if pipeline_class is not LinkedOnly:
        compiled._cache = cache_for(function)
    compiled.compile = _with_jit_on(compiled, inlined=not options.get("nogil"))
    # Left alone, Numba compiles another copy of a callee for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: template(tuple(map(numba.types.unliteral, args)), kws)
    return cast(Function, compiled)


def _with_jit_on(compiled: Any, *, inlined: bool) -> Callable[[object], object]:
    """Numba compiles its own versions of NumPy's functions as a kernel needs them, and only with the JIT on."""
    compile_for = compiled.compile

    def compile_regardless(signature: object) -> object:
        with global_compiler_lock:
            numba.config.reload_config()  # or the compiler would do so, and undo the change below
            outside = numba.config.DISABLE_JIT
            numba.config.DISABLE_JIT = 0
            # The compiler makes millions of objects and frees few, so collecting meanwhile only costs time.
            collecting = gc.isenabled()
            gc.disable()
            try:
                entry = compile_for(signature)
                note_entries(compiled, inlined=inlined)
                return entry
            finally:
                if collecting:
                    gc.enable()
                numba.config.DISABLE_JIT = outside

    return compile_regardless
