"""Other processes that run functions: on this machine, or on a Dask cluster. Importing this is quick."""

import pickle
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

import cloudpickle

IN_A_WORKER = "In a worker:\n"

# In a local worker, the library's warnings that the parent has yet to hear of.
_warned: list[Warning] = []


class CannotStart(Exception):
    """There is no cluster to be had at the address given."""


class WorkerDied(Exception):
    """A worker's process ended in the middle of a task."""


class ClusterFailed(Exception):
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


def packed(function: Callable[..., Any], *arguments: object) -> bytes:
    """A call as it stands now. Whatever a script or notebook defines is sent by value."""
    return bytes(cloudpickle.dumps((function, arguments)))


def perform(task: bytes, *shared: bytes) -> bytes:
    """The worker's side of `submit`."""
    try:
        function, arguments = pickle.loads(task)
        return bytes(cloudpickle.dumps((function(*arguments, *shared), None, _warned)))
    except Exception as error:
        return bytes(cloudpickle.dumps((None, portable(error), _warned)))
    finally:
        _warned.clear()


def send_warnings_home() -> None:
    """From now on the library's warnings go back with each result, for the parent to show in its own way."""
    usual = warnings.showwarning

    def keep(message: Any, category: type[Warning], *place: Any, **more: Any) -> None:
        if category.__module__.startswith("drmg."):
            _warned.append(message)
        else:
            usual(message, category, *place, **more)

    warnings.showwarning = keep


def result(future: Future[bytes]) -> Any:
    """What a task returned. Raises what it raised, or WorkerDied or ClusterFailed."""
    value, error, warned = pickle.loads(future.result())
    for warning in warned:
        warnings.warn(warning, stacklevel=1)
    if error is not None:
        raise error
    return value


def portable(error: BaseException) -> BaseException:
    """The error, or the nearest thing that survives the trip to another process, with its traceback as a note."""
    where = IN_A_WORKER + "".join(traceback.format_exception(error)).rstrip()
    try:
        copy: BaseException = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(where)
    return copy
