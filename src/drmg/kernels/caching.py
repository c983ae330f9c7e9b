"""Kernels' machine code on disk. A cache that is damaged, full or out of reach costs time and nothing else.

Numba's own cache looks only at a function's own file, so an upgrade that changed a callee would keep running
the old code. Here each kernel's cache folder is named for its source and all kernel sources that it imports.
Constants and records that kernels use must therefore live in files that the same rule finds: those that
import from `drmg.kernels`.
"""

import hashlib
import pickle
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile, NullCache

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from drmg\.([\w.]+) import", re.MULTILINE)
_SWAPPING = threading.Lock()


def cache_for(function: Callable[..., Any]) -> Any:
    # Numba reads its cache folder as a cache is made, so other libraries' kernels are unaffected.
    with _SWAPPING:
        outside = numba.config.CACHE_DIR
        root = Path(outside) / "drmg" if outside else platformdirs.user_cache_path("drmg")
        numba.config.CACHE_DIR = str(root / _fingerprint(Path(function.__code__.co_filename)))
        try:
            return _Cache(function)
        except RuntimeError:  # Numba's word for a folder that cannot be written
            return NullCache()
        finally:
            numba.config.CACHE_DIR = outside


class _InChosenFolder(CompileResultCacheImpl):  # type: ignore[misc]
    # Numba's other folders are not named for the sources, and so could go stale.
    _locator_classes = CompileResultCacheImpl._locator_classes[:1]


class _Cache(FunctionCache):  # type: ignore[misc]
    _impl_class = _InChosenFolder

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """A file that fails a check counts as absent, so the kernel is compiled again and written over it.

    Damaged machine code would still load, hence the digest. An index that was begun anew may name a file that
    holds the code for other types, hence the key.
    """

    def save(self, key: object, code: object) -> None:
        content = self._dump((key, code))
        super().save(key, (hashlib.sha256(content).digest(), content))

    def load(self, key: object) -> object:
        with suppress(Exception):  # a damaged pickle can raise anything
            digest, content = super().load(key)
            if hashlib.sha256(content).digest() == digest:
                saved_key, code = pickle.loads(content)
                return code if saved_key == key else None
        return None

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:
            return {}


@cache
def _fingerprint(path: Path) -> str:
    sources = {}
    waiting = [path]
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
