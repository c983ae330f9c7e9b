"""Workers as users meet them. `drmg.workers` knows nothing of the library, so its errors are translated here."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from drmg.model.errors import DrmgError, whole_number
from drmg.model.threads import usable_cores
from drmg.workers import pool

MOST_WORKERS = 1024


class WorkerDiedError(DrmgError):
    """A worker's process ended in the middle of a task."""


class ClusterError(DrmgError):
    """The cluster itself failed, so no later task would fare better."""


def checked_workers(workers: int | str | None) -> int | str:
    """A number of local processes, by default one for each core, or a scheduler's address."""
    if isinstance(workers, str):
        return workers
    return whole_number("workers", usable_cores() if workers is None else workers, 1, MOST_WORKERS)


@contextmanager
def translating() -> Iterator[None]:
    """Goes around every use of workers."""
    try:
        yield
    except pool.CannotStart as error:
        raise DrmgError(str(error)) from None
    except pool.WorkerDied as error:
        raise WorkerDiedError(str(error)) from None
    except pool.ClusterFailed as error:
        raise ClusterError(str(error)) from error.__cause__
    except DrmgError as error:
        # Its message says all, without the worker's traceback.
        error.__notes__ = [note for note in getattr(error, "__notes__", ()) if not note.startswith(pool.IN_A_WORKER)]
        raise


@translating()
def result(future: Future[bytes]) -> Any:
    """What a task returned. Raises what it raised, or WorkerDiedError or ClusterError."""
    return pool.result(future)
