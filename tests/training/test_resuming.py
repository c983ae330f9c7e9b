import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import awkward_game
from corridor import BALL, GAME, Corridor, assert_same_run

import drmg
from drmg.algorithms.certified import Certified
from drmg.model.errors import ContradictionError

SETTINGS = {
    "certificate": {},
    "regret": {"objective": "regret"},
    "mornavi": {"algorithm": "mornavi", "bonus_scale": 0.001},
}


def stopped_after(moment, *arguments, **settings):
    def stop(played, budget, line):
        if played >= moment:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        drmg.learn(*arguments, progress=stop, **settings)
    return caught.value.run


@pytest.mark.parametrize("kind", SETTINGS)
@pytest.mark.parametrize("seed", range(6))
def test_an_interrupted_run_resumes_exactly(kind, seed, tmp_path):
    game = awkward_game(seed).game
    path = tmp_path / "run.drmg"
    settings = {"episodes": 600, "seed": seed, "noisy_rewards": seed % 2 == 1, **SETTINGS[kind]}
    partial = stopped_after(40 + 70 * seed, game, BALL, checkpoint=path, **settings)
    assert partial.stopped == "interrupted"
    assert_same_run(drmg.load(path), partial)
    alone = drmg.learn(game, BALL, **settings)
    for resume in (partial, partial, path):
        assert_same_run(drmg.learn(game, BALL, resume=resume, **settings), alone)


@pytest.mark.parametrize("objective", ["certificate", "regret"])
@pytest.mark.parametrize("facts", [{}, {"stationary": False}, {"fixed_rewards": True, "noisy_rewards": True}])
def test_a_larger_budget_goes_on_as_if_it_had_been_given_at_first(objective, facts):
    base = drmg.load_game(GAME)
    # One reward differs in its last digits, so the learner has to observe them all.
    game = replace(base, reward=base.reward + 1e-9 * (np.arange(len(base.reward)) == 0)[:, None])
    run = None
    for episodes in (3, 8, 333, 334, 2000):
        run = drmg.learn(game, BALL, episodes=episodes, objective=objective, resume=run, **facts)
    assert_same_run(run, drmg.learn(game, BALL, episodes=2000, objective=objective, **facts))


@pytest.mark.parametrize("settings", [{"target_gap": 1.0}, {"episodes": 16}, {"episodes": 21}])
def test_resuming_a_finished_run_changes_nothing(settings):
    game = drmg.load_game(GAME)
    run = drmg.learn(game, BALL, **settings)
    assert_same_run(drmg.learn(game, BALL, resume=run, **settings), run)


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize(
    ("kind", "episodes", "stop"),
    [
        ("certificate", 1_500_000, "SIGKILL"),
        ("regret", 600_000, "SIGKILL"),
        ("mornavi", 20_000, "SIGKILL"),
        ("certificate", 1_500_000, "SIGINT"),
        ("certificate", 1_500_000, "SIGTERM"),
    ],
)
def test_a_process_killed_at_a_random_moment_resumes_exactly(kind, episodes, stop, tmp_path):
    stop = signal.Signals[stop]
    game = drmg.load_game(GAME)
    path = tmp_path / "run.drmg"
    settings = {"episodes": episodes, **SETTINGS[kind]}
    alone = drmg.learn(game, BALL, **settings)
    moment = int(episodes * np.random.default_rng(episodes + stop).uniform(0.1, 0.4))
    script = f"""
import drmg, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
drmg.learn(drmg.load_game({GAME!r}), drmg.{BALL}, checkpoint={str(path)!r}, checkpoint_seconds=0, **{settings},
           progress=lambda played, *_: played >= {moment} and print(flush=True))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        child.stdout.readline()
        time.sleep(0.002)
        child.send_signal(stop)
        child.wait()
    assert child.returncode == -stop
    assert (0 if stop == signal.SIGKILL else moment) <= drmg.load(path).episodes < episodes
    assert_same_run(drmg.learn(game, BALL, resume=path, checkpoint=path, **settings), alone)
    assert_same_run(drmg.load(path), alone)


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_run_that_began_from_a_log_resumes_with_that_log_only(kind):
    game = drmg.load_game(GAME)
    settings = {"episodes": 300, "log": drmg.play(game, episodes=50), **SETTINGS[kind]}
    partial = stopped_after(100, game, BALL, **settings)
    assert_same_run(drmg.learn(game, BALL, resume=partial, **settings), drmg.learn(game, BALL, **settings))
    for other in (None, drmg.play(game, episodes=50, seed=1)):
        with pytest.raises(drmg.DrmgError, match="the log changed"):
            drmg.learn(game, BALL, resume=partial, **settings | {"log": other})


def test_ctrl_c_in_the_middle_of_a_review_waits_for_its_end(monkeypatch):
    game = drmg.load_game(GAME)
    plan = Certified._plan
    alone = drmg.learn(game, BALL, episodes=2000)

    def interrupted(learner):
        assessment = plan(learner)
        if learner.episodes > 300:
            signal.raise_signal(signal.SIGINT)
        return assessment

    outside = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch:
        patch.setattr(Certified, "_plan", interrupted)
        with pytest.raises(KeyboardInterrupt) as caught:
            drmg.learn(game, BALL, episodes=2000)
    assert signal.signal(signal.SIGINT, outside) is signal.default_int_handler
    assert_same_run(drmg.learn(game, BALL, episodes=2000, resume=caught.value.run), alone)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"ball": drmg.TV(0.2)}, r"ball was TV\(0.1\), and is now TV\(0.2\)"),
        ({"ball": drmg.TV(0.1, support="nominal")}, "ball was"),
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"equilibrium": "ce"}, "equilibrium"),
        ({"algorithm": "mornavi"}, "algorithm"),
        ({"confidence": 0.9}, "confidence was 0.95"),
        ({"episodes": 50}, "already played 100"),
        ({"game": f"{GAME},seed=1"}, "transitions"),
        ({"game": f"{GAME},initial=2"}, "start distribution"),
        ({"game": f"{GAME},discount=0.5"}, "discount was 1"),
    ],
)
def test_other_terms_are_refused_by_name(change, named):
    run = drmg.learn(drmg.load_game(GAME), BALL, episodes=100)
    given = {"game": GAME, "ball": BALL, "episodes": 200, "confidence": 0.95} | change
    with pytest.raises(drmg.DrmgError, match=f"cannot resume.*{named}"):
        drmg.learn(drmg.load_game(given.pop("game")), resume=run, **given)


def test_mornavi_keeps_the_budget_that_its_bonus_depends_on():
    game = drmg.load_game(GAME)
    run = drmg.learn(game, BALL, episodes=20, algorithm="mornavi")
    with pytest.raises(drmg.DrmgError, match="episodes was 20, and is now 40"):
        drmg.learn(game, BALL, episodes=40, algorithm="mornavi", resume=run)


def test_a_checkpoint_never_overwrites_another_run(tmp_path):
    game = drmg.load_game(GAME)
    path = tmp_path / "run.drmg"
    shorter = drmg.learn(game, BALL, episodes=10)
    run = drmg.learn(game, BALL, episodes=50, checkpoint=path)
    before = path.read_bytes()
    for resume in (None, shorter):
        with pytest.raises(drmg.DrmgError, match="exists already"):
            drmg.learn(game, BALL, episodes=60, checkpoint=path, resume=resume)
    assert path.read_bytes() == before
    drmg.learn(game, BALL, episodes=60, checkpoint=path, resume=run)
    assert drmg.load(path).episodes == 60


@pytest.mark.parametrize("trouble", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("kind", SETTINGS)
def test_a_failing_environment_loses_no_step(kind, trouble, tmp_path):
    broken = Corridor(301, trouble)
    path = tmp_path / "run.drmg"
    settings = {"episodes": 200, **SETTINGS[kind]}
    with pytest.raises(trouble, match="fell over") as caught:
        drmg.learn(broken, BALL, checkpoint=path, **settings)
    run = caught.value.run
    assert len(run.log) == run.samples == drmg.load(path).samples == 301
    mended = Corridor()
    resumed = drmg.learn(mended, BALL, resume=path, **settings)
    assert resumed.episodes == 200
    assert len(resumed.log) == resumed.samples == 301 + mended.steps
    pd.testing.assert_frame_equal(resumed.log.head(301), run.log)
    assert not set(broken.seeds) & set(mended.seeds)


def test_a_resumed_live_run_proves_what_it_proved_before():
    run = drmg.learn(Corridor(), drmg.KL(0.1), episodes=300)
    again = drmg.learn(Corridor(fails_at=0), drmg.KL(0.1), episodes=300, resume=run)
    np.testing.assert_equal(vars(again.certificate), vars(run.certificate))


def test_a_killed_live_run_replays_no_seed(tmp_path):
    """What is on disk in the middle of a run is what a kill would leave."""
    path = tmp_path / "run.drmg"
    left = None
    seeds = []
    for _ in range(3):
        environment = Corridor()
        seen = []
        drmg.learn(
            environment,
            BALL,
            episodes=30,
            checkpoint=path,
            checkpoint_seconds=1e6,
            resume=left,
            progress=lambda *_, seen=seen: path.exists() and seen.append(drmg.load(path)),
        )
        left = seen[-1]
        assert left.episodes < 5
        os.remove(path)
        seeds += environment.seeds
    assert len(set(seeds)) == len(seeds) > 80


def test_a_contradiction_keeps_the_data_and_proves_nothing(tmp_path):
    environment = Corridor()
    path = tmp_path / "run.drmg"
    environment.reward_range = (0, 0.5)
    with pytest.raises(ContradictionError, match="reward_range") as caught:
        drmg.learn(environment, BALL, checkpoint=path)
    for run in (caught.value.run, drmg.load(path)):
        assert (run.stopped, run.certificate, len(run.log)) == ("contradiction", None, environment.steps)
        assert run.log["reward_walker"].iloc[-1] == 1
        assert "certificate" not in run.history
    with pytest.raises(drmg.DrmgError, match="start anew with log="):
        drmg.learn(Corridor(), BALL, resume=path)


def test_a_simulated_run_goes_on_once_the_contradicted_fact_is_dropped():
    game = drmg.load_game(GAME)
    with pytest.raises(ContradictionError) as caught:
        drmg.learn(game, BALL, min_probability=0.3)
    run = caught.value.run
    with pytest.raises(drmg.DrmgError, match="change or drop"):
        drmg.learn(game, BALL, min_probability=0.3, resume=run)
    resumed = drmg.learn(game, BALL, episodes=run.episodes + 1, resume=run)
    assert resumed.samples == run.samples + game.horizon
    assert resumed.certificate.gap >= drmg.evaluate(game, resumed.policy, BALL).gap


def test_algorithms_that_cannot_resume_still_hand_over_their_latest_policy():
    game = drmg.load_game(GAME)
    ball = drmg.KL(0.1)
    run = stopped_after(600, game, ball, algorithm="v-learning", episodes=2000)
    assert run.stopped == "interrupted"
    assert drmg.evaluate(game, run.policy, ball).gap == run.history["gap"].iloc[-1]
    with pytest.raises(drmg.DrmgError, match="cannot resume"):
        drmg.learn(game, ball, resume=run)
    with pytest.raises(ContradictionError) as caught:
        drmg.learn_generative(game, ball, samples=100_000, min_probability=0.3)
    assert (caught.value.run.stopped, caught.value.run.certificate) == ("contradiction", None)
    assert "certificate" not in caught.value.run.history


def test_a_ball_of_your_own_must_be_given_again(tmp_path):
    class Tilt(drmg.Ball):
        depends_on_values_alone = True

        def __init__(self, radius, share):
            super().__init__(radius)
            self.share = share

        def worst_distribution(self, row, radius):
            moved = radius * self.share
            return (1 - moved) * row.probabilities + moved * (np.arange(len(row.values)) == row.values.argmin())

    game = drmg.load_game("random:states=2,actions=2,horizon=2,successors=2")
    path = tmp_path / "run.drmg"
    drmg.learn(game, Tilt(0.1, 0.5), episodes=10, checkpoint=path)
    named = drmg.load(path).ball
    assert repr(named) == "Tilt(0.1)"
    with pytest.raises(drmg.DrmgError, match="make that ball again"):
        drmg.solve(game, named)
    with pytest.raises(drmg.DrmgError, match="ball's attributes changed"):
        drmg.learn(game, Tilt(0.1, 0.9), episodes=20, resume=path)
    resumed = drmg.learn(game, Tilt(0.1, 0.5), episodes=20, resume=path)
    assert_same_run(resumed, drmg.learn(game, Tilt(0.1, 0.5), episodes=20))
