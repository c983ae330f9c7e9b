"""Studies and live learning on a real scheduler and two workers, all on this machine's loopback address."""

import json
import os
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pandas as pd
import pytest
from study_games import (
    VARIABLES,
    Paced,
    assert_same,
    command,
    finished,
    mixed_study,
    paced_study,
    summary_of,
    wait_until,
)

import drmg
from drmg.workers.pool import ClusterFailed
from drmg.workers.starting import start_workers

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The workers have a folder of their own, so a relative path means nothing to them."""
    folder = tmp_path_factory.mktemp("cluster")
    processes = []
    variables = os.environ | VARIABLES | {"PACED_FOLDER": str(folder), "DRMG_THREADS": "1"}
    variables["DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES"] = "1"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def dask(*arguments):
        line = [sys.executable, "-m", "dask", *arguments, *local]
        processes.append(subprocess.Popen(line, cwd=folder, env=variables, stderr=subprocess.DEVNULL))
        return processes[-1]

    def revive():
        while len(living := [each for each in processes[1:] if each.poll() is None]) < 2:
            dask("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", str(folder))
        return living

    def two_workers():
        wait_until(lambda: revive() and len(client.nthreads()) == 2)
        return revive()

    try:
        card = folder / "scheduler.json"
        dask("scheduler", "--port", "0", "--scheduler-file", str(card))
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        with distributed.Client(address, set_as_default=False) as client:
            yield SimpleNamespace(
                address=address, two_workers=two_workers, revive=revive, folder=folder, scheduler=processes[0]
            )
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_results_match_local_ones_with_no_disk_in_common(cluster, tmp_path):
    cluster.two_workers()
    study = mixed_study(tmp_path)
    local = drmg.experiments.sweep(study, tmp_path / "local", workers=1)

    def remove_inputs(*_):
        for path in tmp_path.glob("*.csv"):
            path.unlink()

    remote = drmg.experiments.sweep(study, tmp_path / "remote", workers=cluster.address, progress=remove_inputs)
    assert remote.ran == 36
    assert_same(remote, local)


def test_live_episodes_match_those_of_as_many_local_workers(cluster):
    cluster.two_workers()
    remote, local = (drmg.learn(Paced, drmg.TV(0.1), episodes=200, workers=each) for each in (cluster.address, 2))
    pd.testing.assert_frame_equal(remote.log, local.log)
    assert remote.certificate.gap == local.certificate.gap


def test_killing_the_command_and_then_a_worker_loses_and_repeats_nothing(cluster, tmp_path):
    victim = cluster.two_workers()[0]
    out = tmp_path / "out"
    line = "sweep", paced_study(tmp_path, 40), "--out", out, "--scheduler", cluster.address, "--json"
    process = command(*line)
    wait_until(lambda: len(finished(out)) >= 4)
    process.kill()
    process.communicate()
    kept = finished(out)

    process = command(*line)
    wait_until(lambda: len(finished(out)) >= len(kept) + 4)
    assert (cluster.folder / str(victim.pid)).exists()
    victim.kill()
    victim.wait()
    assert len(finished(out)) < 40
    summary = summary_of(process)
    assert (process.returncode, summary["kept"], summary["ran"]) == (0, len(kept), 40 - len(kept))
    assert kept.items() <= finished(out).items()
    runs = pd.read_parquet(out / "runs.parquet")
    assert (runs["seed"].tolist(), set(runs["status"])) == (list(range(40)), {"done"})


def test_a_run_that_kills_every_worker_it_meets_is_reported_alone(cluster, tmp_path):
    study = tmp_path / "study.toml"
    study.write_text('games = ["cooperative", "study_games:fatal", "general-sum"]\nradii = 0.1\nepisodes = 20')
    process = command("sweep", study, "--out", tmp_path, "--scheduler", cluster.address, "--json")
    wait_until(lambda: cluster.revive() and process.poll() is not None)
    summary = summary_of(process)
    assert summary["ran"] == 2
    assert [(each["game"], each["error"]) for each in summary["failures"]] == [
        ("study_games:fatal", "every worker that took it died")
    ]


def test_losing_the_scheduler_is_an_error_that_keeps_the_finished_runs(cluster, tmp_path):
    """Last of those that use the cluster, since it ends it."""
    cluster.two_workers()
    idle = start_workers(cluster.address, "drmg")

    def pull_the_plug(done, *_):
        if done:
            cluster.scheduler.kill()

    with pytest.raises(drmg.DrmgError, match="Dask cluster"):
        drmg.experiments.sweep(paced_study(tmp_path, 400), tmp_path, workers=cluster.address, progress=pull_the_plug)
    assert set(pd.read_parquet(tmp_path / "runs.parquet")["status"]) == {"done", "missing"}
    with closing(idle):
        for ask in (lambda: idle.count, lambda: idle.spread(b"")):
            with pytest.raises(ClusterFailed):
                ask()


def test_a_bad_address_is_named(tmp_path):
    with pytest.raises(drmg.DrmgError, match="not a scheduler's address"):
        drmg.experiments.sweep({"games": "cooperative", "radii": 0.1}, tmp_path, workers="four")
