"""Worker processes on this machine.

Each is a fresh interpreter that talks over its standard streams. Unlike those of `multiprocessing`, it never imports
the user's script, which therefore needs no `__main__` guard, and it exits the moment that its parent is gone.
"""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any, cast

from drmg.workers.pool import WorkerDied, perform, send_warnings_home

_ONE_THREAD = dict.fromkeys(("DRMG_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SERVE = "import sys; sys.path[:] = sys.argv[2:]; from drmg.workers.local import serve; serve(sys.argv[1])"

Job = tuple[Future[bytes], bytes, tuple[int, ...]]


class LocalWorkers:
    """One thread here looks after each process, and replaces it if it dies."""

    def __init__(self, count: int, preload: str) -> None:
        self.count = count
        self._command = [sys.executable, "-c", _SERVE, preload, *map(os.path.abspath, sys.path)]
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._shared: list[bytes] = []
        self._processes: list[subprocess.Popen[bytes]] = []
        self._lock = threading.Lock()
        self._closed = False
        self._threads = [threading.Thread(target=self._mind, args=[self._spawn()], daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def share(self, data: bytes) -> int:
        self._shared.append(data)
        return len(self._shared) - 1

    def submit(self, task: bytes, *shared: object) -> Future[bytes]:
        future: Future[bytes] = Future()
        self._jobs.put((future, task, cast(tuple[int, ...], shared)))
        return future

    def spread(self, task: bytes, *shared: object) -> list[Future[bytes]]:
        return []

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes:
                process.kill()
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _spawn(self) -> subprocess.Popen[bytes]:
        # A worker does not hear Ctrl-C: the parent decides what happens then. That takes a session of its own,
        # or on Windows a process group.
        process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._processes.append(process)
        return process

    def _mind(self, process: subprocess.Popen[bytes]) -> None:
        sent: set[int] = set()
        while job := self._jobs.get():
            future, task, keys = job
            try:
                with self._lock:
                    if self._closed:
                        break
                    if process.poll() is not None:
                        _bury(process)
                        process = self._spawn()
                        sent = set()
                requests = cast(IO[bytes], process.stdin)
                answers = cast(IO[bytes], process.stdout)
                pickle.dump((task, keys, {key: self._shared[key] for key in keys if key not in sent}), requests)
                requests.flush()
                sent.update(keys)
                future.set_result(pickle.load(answers))
            except (OSError, EOFError, pickle.UnpicklingError):
                status = _bury(process)
                how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
                future.set_exception(WorkerDied(f"its worker {how}"))
        _bury(process)


def _bury(process: subprocess.Popen[bytes]) -> int:
    for stream in (process.stdin, process.stdout):
        with suppress(OSError):
            cast(IO[bytes], stream).close()
    return process.wait()


def serve(preload: str) -> None:
    """A worker's whole life."""
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    # A user's code may print or read, and must not find the pipes there.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    send_warnings_home()
    inbox: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    shared: dict[int, bytes] = {}
    try:
        import_module(preload)
        while True:
            task, keys, fresh = inbox.get()
            shared |= fresh
            pickle.dump(perform(task, *(shared[key] for key in keys)), answers)
            answers.flush()
    except BaseException as error:
        # An orderly exit would wait for the listening thread's lock on its stream.
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)
