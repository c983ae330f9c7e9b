"""How many cores a job may use, and a pool that keeps to that."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from drmg.model.errors import DrmgError

# Starting a thread takes as long as a pass over about this many entries.
_WORTH_A_THREAD = 100_000


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """The cores that this process may use, unless DRMG_THREADS says otherwise."""
    chosen = os.environ.get("DRMG_THREADS", "")
    if chosen and not (chosen.isdecimal() and int(chosen) > 0):
        raise DrmgError(f"DRMG_THREADS must be a positive whole number, not {chosen!r}")
    return int(chosen or usable_cores())


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For many small matrix products. Between them BLAS's other threads would spin, and use a core each."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController  # finding the loaded libraries takes a while

    return ThreadpoolController()


def pool_for(entries: int, threads: int = 2) -> Executor:
    """For passes over arrays of this length. Where threads are unwanted or would not pay, jobs run as they come."""
    return ThreadPoolExecutor(threads) if entries >= _WORTH_A_THREAD and thread_count() > 1 else _InTurn()


class _InTurn(Executor):
    def submit(self, job: Callable[..., Any], /, *arguments: Any, **settings: Any) -> Future[Any]:
        done: Future[Any] = Future()
        try:
            done.set_result(job(*arguments, **settings))
        except Exception as error:
            done.set_exception(error)
        return done
