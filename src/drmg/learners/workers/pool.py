"""Other processes that run functions: on this machine, or on a Dask cluster. Importing this is quick."""

import pickle
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

import cloudpickle

from drmg.model.errors import DrmgError, whole_number
from drmg.model.limits import usable_cores

MOST_WORKERS = 1024


class WorkerDiedError(DrmgError):
    """A worker's process ended in the middle of a task."""


class ClusterError(DrmgError):
    """The cluster itself failed, so no later task would fare better."""


class Workers(Protocol):
    @property
    def count(self) -> int:
        """How many tasks can run at once."""

    def share(self, data: bytes) -> object:
        """A handle for data that many tasks need, and that each worker is sent once."""

    def submit(self, task: bytes, *shared: object) -> Future[bytes]:
        """Start a task made by `packed`, which gets the shared data as its last arguments. Pass it to `result`."""

    def spread(self, task: bytes, *shared: object) -> list[Future[bytes]]:
        """If there are several machines, start the task once on each."""

    def close(self) -> None:
        """Abandon the tasks under way."""


def checked_workers(workers: int | str | None) -> int | str:
    """A number of local processes, by default one for each core, or a scheduler's address."""
    if isinstance(workers, str):
        return workers
    return whole_number("workers", usable_cores() if workers is None else workers, 1, MOST_WORKERS)


def start_workers(workers: int | str, preload: str) -> Workers:
    """Local workers import the module `preload` as they start."""
    if isinstance(workers, str):
        from drmg.learners.workers.dask import DaskWorkers

        return DaskWorkers(workers)
    from drmg.learners.workers.local import LocalWorkers

    return LocalWorkers(workers, preload)


def packed(function: Callable[..., Any], *arguments: object) -> bytes:
    """A call as it stands now. Whatever a script or notebook defines is sent by value."""
    return bytes(cloudpickle.dumps((function, arguments)))


def perform(task: bytes, *shared: bytes) -> bytes:
    """The worker's side of `submit`."""
    try:
        function, arguments = pickle.loads(task)
        return bytes(cloudpickle.dumps((function(*arguments, *shared), None)))
    except Exception as error:
        return bytes(cloudpickle.dumps((None, portable(error))))


def result(future: Future[bytes]) -> Any:
    """What a task returned. Raises what it raised, or WorkerDiedError."""
    value, error = pickle.loads(future.result())
    if error is not None:
        raise error
    return value


def portable(error: BaseException) -> BaseException:
    """The error, or the nearest thing that survives the trip to another process, with its traceback as a note."""
    where = "In a worker:\n" + "".join(traceback.format_exception(error)).rstrip()
    try:
        copy: BaseException = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(copy, DrmgError):
        copy.add_note(where)
    return copy
