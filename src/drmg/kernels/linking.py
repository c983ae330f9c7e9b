"""Compiling each piece of a kernel to machine code once.

Numba optimises every function together with all that it calls, and then makes machine code of the whole. A function
that lies six calls deep is thus compiled seven times, though only the outermost copy ever runs.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary

from drmg.kernels.indexing import ForwardIndexing


class _Unloaded:
    """Stands for the code generator of a library that is never loaded, and so has no globals to set."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def set_env(self, name: str, environment: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)


class _Lean(JITCodeLibrary):  # type: ignore[misc]
    """Numba's own library optimises three times over, to remove reference counting that kernels do not have."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                _run(self._codegen._function_pass_manager(opt=1), function)

    def _optimize_final_module(self) -> None:
        # Kernels are written in vectors where those help, so LLVM need not make more versions of each loop.
        _run(self._codegen._module_pass_manager(opt=2, loop_vectorize=False), self._final_module)


def _run(passes: Any, code: Any) -> None:
    manager, *builder = passes if isinstance(passes, tuple) else (passes,)  # there is no builder before Numba 0.62
    manager.run(code, *builder)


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
        return super().define_pipelines()


class LinkedOnly(Standalone):
    """For a function that only kernels call. It is optimised and compiled as a part of each."""

    library = _ForLinking
