"""The workers of a Dask cluster. They need drmg installed, and no disk in common with anyone."""

import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from drmg.workers.pool import CannotStart, ClusterFailed, WorkerDied, perform

_SECONDS_TO_CONNECT = 10


class DaskWorkers:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise CannotStart("a scheduler needs Dask: pip install 'drmg[dask]'") from None
        if ":" not in address:
            raise CannotStart(f"{address!r} is not a scheduler's address, such as tcp://HOST:8786")
        try:
            self._client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise CannotStart(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address = address
        self._killed = distributed.KilledWorker
        # Dask forgets a task once nothing refers to it.
        self._running: set[Any] = set()

    @property
    def count(self) -> int:
        """Waits for a first worker, as a cluster that has just been asked for has none."""
        with self._reporting():
            self._client.wait_for_workers(1)
            return int(sum(self._client.nthreads().values()))

    def share(self, data: bytes) -> object:
        # Scattered data die with the worker that holds them. A task's result is made again.
        with self._reporting():
            return self._client.submit(bytes, data, key=_key("data"))

    def submit(self, task: bytes, *shared: object, **placement: Any) -> Future[bytes]:
        future: Future[bytes] = Future()

        def deliver(remote: Any) -> None:
            try:
                future.set_result(remote.result())
            except self._killed:
                future.set_exception(WorkerDied("every worker that took it died"))
            except Exception as error:
                future.set_exception(self._failure(error))
            self._running.discard(remote)

        with self._reporting():
            remote = self._client.submit(perform, task, *shared, key=_key("task"), **placement)
        self._running.add(remote)
        remote.add_done_callback(deliver)
        return future

    def spread(self, task: bytes, *shared: object) -> list[Future[bytes]]:
        with self._reporting():
            machines = {address.rpartition(":")[0]: address for address in self._client.nthreads()}
        placements = [{"workers": [address], "allow_other_workers": True} for address in machines.values()]
        return [self.submit(task, *shared, **placement) for placement in placements if len(placements) > 1]

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: BaseException) -> ClusterFailed:
        return ClusterFailed(f"the Dask cluster at {self._address} failed: {error}")


def _key(kind: str) -> str:
    return f"drmg_{kind}-{uuid.uuid4().hex}"
