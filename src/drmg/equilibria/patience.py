"""Keeping long solves open to Ctrl-C, which Python hears only between calls to compiled code."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from drmg.kernels.arrays import Floats

Result = TypeVar("Result", Floats, Floats | None)

# A compiled solver updates about this many numbers in one call, which takes well under a second.
WORK_IN_A_CALL = 500_000_000
# How such a call ends.
FOUND = 0
FAILED = 1
PAUSED = 2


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
