"""Compiling each piece of a kernel to machine code once.

Numba optimises every function together with all that it calls, and then makes machine code of the whole. A function
that lies six calls deep is thus compiled seven times, though only the outermost copy ever runs.

Here a function that only kernels call is compiled as a part of each. A kernel that Python can call is compiled alone,
and other kernels call that machine code.
"""

import importlib
from typing import Any, NamedTuple

import llvmlite.binding
from numba.core.codegen import JITCodeLibrary

from drmg.kernels.indexing import ForwardIndexing

# Where LLVM passes a call's arguments by pushes, it can lose count of them and spill a vector to a misaligned address,
# which crashes. Kernels pass dozens of arguments. Pushing them saves only a few bytes of code.
if llvmlite.binding.get_process_triple().startswith("x86"):
    llvmlite.binding.set_option("drmg", "-no-x86-call-frame-opt")


class _Unloaded:
    """Stands for the code generator of a library that is never loaded, and so has no globals to set."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def set_env(self, name: str, environment: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)


class Entry(NamedTuple):
    """A kernel's machine code, by the symbol under which some other kernel calls it."""

    module: str
    name: str
    types: tuple[Any, ...]
    symbol: str

    def __call__(self) -> None:
        """Numba runs this before it loads the caller from disk. The kernel may have been given a new symbol since."""
        kernel = getattr(importlib.import_module(self.module), self.name)
        kernel.compile(self.types)
        compiled = kernel.overloads[self.types]
        llvmlite.binding.add_symbol(self.symbol, compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name))


def note_entries(kernel: Any, *, inlined: bool) -> None:
    """Mark a kernel's libraries, new or from disk, with what their callers need to know."""
    for types, compiled in kernel.overloads.items():
        compiled.library.calls = compiled.reload_init
        if not inlined:
            compiled.library.entry = Entry(kernel.__module__, kernel.__name__, types, compiled.fndesc.mangled_name)


class _Lean(JITCodeLibrary):  # type: ignore[misc]
    """Numba's own library optimises three times over, to remove reference counting that kernels do not have."""

    calls: list[Entry]

    def add_linking_library(self, library: Any) -> None:
        entry = getattr(library, "entry", None)
        needed = getattr(library, "calls", None) or [] if entry is None else [entry]
        self.calls += [each for each in needed if each not in self.calls]
        if entry is None:
            super().add_linking_library(library)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        # Kernels are written in vectors where those help, so LLVM need not make more versions of each loop.
        passes, builder = self._codegen._module_pass_manager(opt=2, loop_vectorize=False)
        passes.run(self._final_module, builder)


class _ForLinking(_Lean):
    @property
    def codegen(self) -> _Unloaded:
        return _Unloaded(self._codegen)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class Standalone(ForwardIndexing):
    """For a kernel that Python calls."""

    library: type[_Lean] = _Lean

    def define_pipelines(self) -> list[Any]:
        self.state.library = self.library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        self.state.library.calls = self.state.reload_init
        return super().define_pipelines()


class LinkedOnly(Standalone):
    """For a function that only kernels call. It is optimised and compiled as a part of each."""

    library = _ForLinking
