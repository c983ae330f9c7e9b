"""Starting workers of either kind."""

from drmg.workers.dask import DaskWorkers
from drmg.workers.local import LocalWorkers
from drmg.workers.pool import Workers


def start_workers(workers: int | str, preload: str) -> Workers:
    """A number of local processes, which import the module `preload` as they start, or a scheduler's address."""
    return DaskWorkers(workers) if isinstance(workers, str) else LocalWorkers(workers, preload)
