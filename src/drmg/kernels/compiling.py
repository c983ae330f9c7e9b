"""The decorators that compile and cache every kernel.

Numba's own cache looks only at a function's own file, so an upgrade that changed a callee would keep running
the old code. Here each kernel's cache folder is named for its source and all kernel sources that it imports.
Constants and records that kernels use must therefore live in files that the same rule finds: those that
import from `drmg.kernels`.
"""

import hashlib
import re
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

from drmg.kernels.indexing import ForwardIndexing

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from drmg\.([\w.]+) import", re.MULTILINE)
_SWAPPING = threading.Lock()
_LEAN = {"_nrt": False, "pipeline_class": ForwardIndexing}


def kernel(function: Function) -> Function:
    """Compile a function that Python may call. It frees the GIL, and may not allocate or compute a negative index."""
    return _compile(function, nogil=True, **_LEAN)


def allocating(function: Function) -> Function:
    """Compile a function that allocates or calls back into Python, at the price of reference counting."""
    return _compile(function, _nrt=True)


def inner(function: Function) -> Function:
    """Compile a function for kernels alone. Python must not call it: it has no entry for that."""
    return _compile(function, **_LEAN, no_cpython_wrapper=True)


def inline(function: Function) -> Function:
    """Like `inner`, and always inlined, so that records of many arrays cost nothing to pass."""
    return _compile(function, **_LEAN, no_cpython_wrapper=True, forceinline=True)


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


def _compile(function: Function, **options: Any) -> Function:
    # Numba reads its cache folder when a function is decorated, so other libraries' kernels are unaffected.
    with _SWAPPING:
        outside = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(_cache_root(outside) / _fingerprint(Path(function.__code__.co_filename)))
        try:
            compiled = numba.njit(function, cache=True, error_model="numpy", no_cfunc_wrapper=True, **options)
        finally:
            numba.config.CACHE_DIR = outside
    # Left alone, Numba compiles another copy of a callee for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, kws: template(tuple(map(numba.types.unliteral, args)), kws)
    return cast(Function, compiled)


@cache
def _cache_root(chosen: str) -> Path:
    root = Path(chosen) / "drmg" if chosen else platformdirs.user_cache_path("drmg")
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        # Numba would fall back to a folder that is not named for the sources, and so could go stale.
        return Path(_private_folder().name)
    return root


@cache
def _private_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="drmg-")


@cache
def _fingerprint(path: Path) -> str:
    sources, waiting = {}, [path]
    while waiting:
        file = waiting.pop()
        if file not in sources:
            sources[file], imports = _read(file)
            waiting += [other for other in imports if _feeds_kernels(other)]
    settings = f"{numba.__version__} {numba.config.BOUNDSCHECK}"
    return hashlib.sha256("".join([settings, *sorted(sources.values())]).encode()).hexdigest()[:20]


def _feeds_kernels(file: Path) -> bool:
    return file.exists() and any(other.parent.name == "kernels" for other in [file, *_read(file)[1]])


@cache
def _read(file: Path) -> tuple[str, list[Path]]:
    text = file.read_text(encoding="utf-8")
    return text, [_PACKAGE.joinpath(*name.split(".")).with_suffix(".py") for name in _IMPORT.findall(text)]
