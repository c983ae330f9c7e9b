"""What goes wrong in a worker reaches the user in the library's own terms."""

from concurrent.futures import Future

import pytest

import drmg
from drmg.model.errors import TooLargeError
from drmg.training.delegating import ClusterError, WorkerDiedError, result
from drmg.workers import pool


@pytest.mark.parametrize(
    ("raised", "seen"),
    [(pool.WorkerDied, WorkerDiedError), (pool.ClusterFailed, ClusterError), (pool.CannotStart, drmg.DrmgError)],
)
def test_the_workers_own_errors_are_translated(raised, seen):
    future = Future()
    future.set_exception(raised("the cause"))
    with pytest.raises(drmg.DrmgError) as caught:
        result(future)
    assert (type(caught.value), str(caught.value)) == (seen, "the cause")


@pytest.mark.parametrize(("kind", "tracebacks"), [(TooLargeError, 0), (KeyError, 1)])
def test_only_foreign_errors_bring_the_workers_traceback(kind, tracebacks):
    def fail():
        raise kind("the cause")

    future = Future()
    future.set_result(pool.perform(pool.packed(fail)))
    with pytest.raises(kind) as caught:
        result(future)
    assert len(caught.value.__notes__) == tracebacks
