"""Studies on local processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from study_games import VARIABLES, assert_same, command, finished, mixed_study, paced_study, summary_of, wait_until

import drmg


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    study = mixed_study(folder)
    return folder, study, drmg.experiments.sweep(study, folder / "out", workers=2)


def test_each_line_is_what_the_learner_gives_by_itself(swept):
    folder, _, results = swept
    assert results.ran == len(results.runs) == 36
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "out" / "runs.parquet"), results.runs)
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "out" / "history.parquet"), results.history)
    game = drmg.load_game(folder / "game.csv", horizon=3)
    ball = drmg.TV(0.1)
    told = {"horizon": 3, "reward_range": list(zip(game.reward.min(0), game.reward.max(0), strict=True))}
    told["actions"] = game.actions
    direct = {
        "certified": drmg.learn(game, ball, episodes=200, seed=1),
        "mornavi (bonus_scale=0.01)": drmg.learn(
            game, ball, episodes=200, seed=1, algorithm="mornavi", bonus_scale=0.01
        ),
        "dr-nvi": drmg.learn_generative(game, ball, samples=2000, seed=1, algorithm="dr-nvi"),
        "certified (access=offline)": drmg.learn_offline(drmg.play(game, episodes=200, seed=1), ball, **told),
        "logged": drmg.learn_offline(folder / "log.csv", ball, **told),
    }
    lines = results.runs.query("game == 'table' and radius == 0.1 and seed == 1").set_index("algorithm")
    for name, run in direct.items():
        line = lines.loc[name]
        check = drmg.evaluate(game, run.policy, ball)
        assert (line["gap"], line["value"]) == pytest.approx((check.gap, check.values.mean()))
        assert (line["samples"], line["version"]) == (run.samples, drmg.__version__)
        assert line["certificate"] == pytest.approx(
            run.certificate.gap if run.certificate else float("nan"), nan_ok=True
        )
        assert line["equilibrium_value"] == pytest.approx(drmg.solve(game, ball).values.mean())
        assert (results.history["run"] == line["run"]).sum() == len(run.history)


def test_order_and_workers_change_nothing_and_only_missing_runs_are_done(swept, tmp_path):
    _, study, results = swept
    turned = study | {"grid": study["grid"][::-1], "radii": [0.1, 0]}
    assert drmg.experiments.sweep(turned | {"seeds": [1]}, tmp_path, workers=1).ran == 18
    before = finished(tmp_path)
    damaged = min(before)
    (tmp_path / "runs" / damaged).write_text("{")
    del before[damaged]
    again = drmg.experiments.sweep(turned, tmp_path, workers=1)
    assert again.ran == 19
    assert before.items() <= finished(tmp_path).items()
    assert_same(again, results)
    assert drmg.experiments.sweep(study, tmp_path).ran == 0


def test_a_run_that_fails_or_kills_its_worker_stops_no_other(tmp_path):
    (tmp_path / "study.toml").write_text(
        'balls = "kl"\nepisodes = 20\nalgorithms = "mornavi"\n'
        '[[grid]]\ngames = "study_games:fatal"\nradii = 0.1\n[[grid]]\ngames = "cooperative"\nradii = [0, 0.1, 0.2]\n'
    )
    process = command("sweep", tmp_path / "study.toml", "--out", tmp_path / "out", "--workers", 1, "--json")
    summary = summary_of(process)
    assert (process.returncode, summary["ran"]) == (1, 2)
    killed, refused = (failure["error"] for failure in summary["failures"])
    assert "exited with status 9" in killed
    assert "cannot be 0" in refused


@pytest.mark.skipif(not os.path.isdir("/proc"), reason="watches processes through /proc")
def test_killing_the_command_ends_its_workers_and_loses_no_finished_run(tmp_path):
    def alive(process):
        try:
            return (process / "stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    study = paced_study(tmp_path, 30)
    out = tmp_path / "out"
    noted = tmp_path / "workers"
    noted.mkdir()
    process = command("sweep", study, "--out", out, "--workers", 2, PACED_FOLDER=str(noted))
    wait_until(lambda: len(finished(out)) >= 3)
    process.kill()
    process.communicate()
    workers = [Path("/proc", path.name) for path in noted.iterdir()]
    assert workers
    wait_until(lambda: not any(map(alive, workers)))
    kept = finished(out)
    assert (drmg.experiments.load_results(out).runs["status"] == "done").sum() == len(kept) < 30
    summary = summary_of(command("sweep", study, "--out", out, "--json"))
    assert (summary["kept"], summary["ran"]) == (len(kept), 30 - len(kept))
    assert kept.items() <= finished(out).items()
    assert sorted(pd.read_parquet(out / "runs.parquet")["seed"]) == list(range(30))


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize(("stop", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_leaves_tables_of_the_runs_so_far(tmp_path, stop, status):
    process = command("sweep", paced_study(tmp_path, 200), "--out", tmp_path, "--workers", 1)
    wait_until(lambda: len(finished(tmp_path)) >= 2)
    process.send_signal(signal.Signals[stop])
    process.communicate(timeout=600)
    counts = pd.read_parquet(tmp_path / "runs.parquet")["status"].value_counts().to_dict()
    assert (process.returncode, counts) == (status, {"done": len(finished(tmp_path)), "missing": 200 - counts["done"]})


def test_a_script_needs_no_main_guard_and_its_process_stays_light(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, drmg\nprint('started')\n"
        "results = drmg.experiments.sweep({'games': 'cooperative', 'radii': 0.1, 'episodes': 20}, 'out')\n"
        "print(results.ran, 'numba' in sys.modules)"
    )
    line = [sys.executable, "script.py"]
    done = subprocess.run(line, cwd=tmp_path, env=os.environ | VARIABLES, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("started\n1 False\n", "")


def test_a_mistake_that_only_a_worker_can_see_stops_everything_before_any_run(tmp_path):
    study = {"games": "cooperative", "radii": 0.1, "algorithms": ["certified", {"name": "mornavi", "scale": 1}]}
    with pytest.raises(drmg.DrmgError, match="no setting 'scale'"):
        drmg.experiments.sweep(study, tmp_path, workers=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["runs.parquet", "study.json"])
def test_other_peoples_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(drmg.DrmgError, match=name):
        drmg.experiments.sweep({"games": "cooperative", "radii": 0.1}, tmp_path)
    assert (tmp_path / name).read_text() == "mine"
