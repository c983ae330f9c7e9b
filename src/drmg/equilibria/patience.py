"""Keeping long solves open to Ctrl-C, which Python cannot hear by itself while compiled code runs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from drmg.kernels.compiling import inline

Result = TypeVar("Result")

# Patience is how many more numbers a solver may update before it listens. It first listens after about a
# millisecond, since one call may solve many stages, and then less often, since it must wait for the GIL.
PATIENCE = 2_000_000
_RENEWED_PATIENCE = 50_000_000


def _check_signals(context: Any) -> Any:
    """Run Python's signal handlers, and raise what they raise. Off the main thread it does nothing."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        kind = ir.FunctionType(ir.IntType(32), [])
        gil = python.gil_ensure()
        status = builder.call(cgutils.get_or_insert_function(builder.module, kind, "PyErr_CheckSignals"), [])
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(), emit


_listen = intrinsic(_check_signals)


@inline
def spend(patience: int, work: int) -> int:
    """The patience left after some work. When it runs out, Ctrl-C is heard."""
    if work < patience:
        return patience - work
    _listen()
    return _RENEWED_PATIENCE


def interruptibly(work: Callable[[], Result]) -> Result:
    """Wait for a library call that frees the GIL but cannot be stopped. After Ctrl-C it runs out unheeded."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # An executor's threads would be waited for at exit.
    threading.Thread(target=run, daemon=True).start()
    while not outcome.done():
        wait([outcome], timeout=0.1)
    return outcome.result()
