"""Studies' folders, filled without starting a worker."""

from drmg.experiments import running
from drmg.experiments.store import Store
from drmg.experiments.study import read_study


def filled(folder, study, count=None):
    """A study's folder with its first runs done, in this process."""
    plan, store = read_study(study), Store(folder)
    store.begin(plan)
    for run, job in list(plan.jobs.items())[:count]:
        store.save(run, {"status": "done", **running.run([job], plan.files.contents)})
    return plan, store
