"""`sweep`: run whatever a study still lacks. This process only hands out runs and files their results."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from importlib import import_module
from typing import Any

from drmg.experiments.store import Results, Store
from drmg.experiments.study import Job, Study, read_study
from drmg.model.errors import DrmgError
from drmg.training.delegating import ClusterError, WorkerDiedError, checked_workers, result, translating
from drmg.training.signals import stoppable
from drmg.workers.pool import WorkerDied, packed
from drmg.workers.starting import start_workers

Progress = Callable[[int, int, Mapping[str, float]], None]

_RUNNING = "drmg.experiments.running"
# Enough runs are handed out to keep a cluster busy as it grows, and few enough that waiting on them is cheap.
_LEAST_IN_FLIGHT = 256


@stoppable()
@translating()
def sweep(
    study: str | os.PathLike[str] | Mapping[str, Any],
    out: str | os.PathLike[str],
    *,
    workers: int | str | None = None,
    progress: Progress | None = None,
) -> Results:
    """Run a study, given as a TOML file or a mapping, and keep its results in the folder `out`.

    Runs that `out` already holds are not repeated. One that fails is listed in `failures` and stops no other.

    workers: a number of local processes, by default one for each core, or a Dask scheduler's address.
    progress: called with the runs settled, the runs in all, and an empty mapping.
    """
    plan, store, chosen = read_study(study), Store(out), checked_workers(workers)
    store.refuse_if_foreign()
    missing = [job for run, job in plan.jobs.items() if not store.is_done(run)]
    if not missing:
        store.begin(plan)
        return _tabulate(store, 0)
    with closing(_Dispatcher(plan, store, chosen if isinstance(chosen, str) else min(chosen, len(missing)))) as team:
        team.rehearse()
        store.begin(plan)
        try:
            team.run(missing, progress)
        finally:
            results = _tabulate(store, team.finished)
    return results


def _tabulate(store: Store, ran: int) -> Results:
    results = store.results(ran)
    store.write_tables(results)
    return results


class _Dispatcher:
    def __init__(self, study: Study, store: Store, workers: int | str) -> None:
        self._study, self._store, self._workers = study, store, start_workers(workers, _RUNNING)
        self._handles: dict[str, object] = {}
        self.finished = 0

    def close(self) -> None:
        self._workers.close()

    def rehearse(self) -> None:
        """Find mistakes before any run starts. One worker a machine does it, and so compiles for the others."""
        distinct = list({repr({**job.settings, "seed": 0}): job for job in self._study.jobs.values()}.values())
        task = self._task("rehearse", distinct)
        # Whatever kills a worker here will do so again in its own run, and be reported there.
        with suppress(WorkerDiedError):
            result(self._workers.submit(*task))
            for future in self._workers.spread(*task):
                result(future)

    def run(self, jobs: list[Job], progress: Progress | None) -> None:
        total, waiting, orphans = len(self._study.jobs), jobs[::-1], []
        settled, most = total - len(jobs), max(_LEAST_IN_FLIGHT, 2 * self._workers.count)
        running: dict[Future[bytes], Job] = {}
        while waiting or running:
            while waiting and len(running) < most:
                job = waiting.pop()
                running[self._workers.submit(*self._task("run", [job]))] = job
            if progress is not None:
                progress(settled, total, {})
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                if isinstance(future.exception(), WorkerDied):
                    orphans.append(job)
                else:
                    self._settle(job, future)
                    settled += 1
        # A worker may have died of something else, such as its neighbours' memory, so each gets a turn alone.
        for job in orphans:
            self._settle(job, self._workers.submit(*self._task("run", [job])))

    def _settle(self, job: Job, future: Future[bytes]) -> None:
        try:
            record = {"status": "done", **result(future)}
            self.finished += 1
        except ClusterError:
            raise
        except Exception as error:
            message = str(error) if isinstance(error, DrmgError) else f"{type(error).__name__}: {error}"
            record = {"status": "failed", "error": message, "traceback": "".join(getattr(error, "__notes__", ()))}
        self._store.save(job.id, {"settings": job.settings, **record})

    def _task(self, function: str, jobs: list[Job]) -> tuple[bytes, *tuple[object, ...]]:
        named = [(job.settings["game"].get("file"), job.settings["algorithm"].get("log")) for job in jobs]
        files = sorted({key for pair in named for key in pair if key})
        for key in files:
            if key not in self._handles:
                self._handles[key] = self._workers.share(self._study.files.contents[key])
        return packed(_in_worker, function, jobs, files), *(self._handles[key] for key in files)


def _in_worker(function: str, jobs: list[Job], files: list[str], *contents: bytes) -> Any:
    """Names the function, so that only workers import the learners."""
    return getattr(import_module(_RUNNING), function)(jobs, dict(zip(files, contents, strict=True)))
