"""SIGTERM and SIGHUP keep what Ctrl-C keeps."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd
import pytest
from corridor import BALL, GAME, Corridor, assert_same_run
from study_games import VARIABLES

import drmg
from drmg.algorithms.certified import Certified
from drmg.training.signals import exit_status, stoppable

pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
STEPS = 207


class Signalling(Corridor):
    """Calls `act` once it has taken STEPS steps."""

    def __init__(self, act):
        super().__init__()
        self.act = act

    def step(self, joint_action):
        if self.steps == STEPS:
            self.act()
        return super().step(joint_action)


def terminate():
    signal.raise_signal(signal.SIGTERM)


def terminated():
    return Signalling(terminate)


def waiting():
    def wait():
        print("waiting")
        time.sleep(600)

    return Signalling(wait)


def ending_its_parent():
    return Signalling(lambda: (os.kill(os.getppid(), signal.SIGTERM), terminate()))


def python(*arguments, folder):
    line = [sys.executable, *arguments]
    return subprocess.run(line, cwd=folder, env=os.environ | VARIABLES, capture_output=True, text=True, timeout=600)


@pytest.fixture(autouse=True)
def _usual_handlers():
    outside = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in outside.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_python_saves_every_step_through_a_second_signal_and_then_ends_by_the_first(name, tmp_path):
    script = f"""
import os, signal, drmg, test_signals
def stop():
    os.fsync = lambda _: test_signals.terminate()
    signal.raise_signal(signal.{name})
drmg.learn(test_signals.Signalling(stop), drmg.TV(0.1), episodes=500, checkpoint="run.drmg")
"""
    ended = python("-c", script, folder=tmp_path)
    assert (ended.returncode, ended.stderr) == (-signal.Signals[name], "")
    assert len(drmg.load(tmp_path / "run.drmg").log) == STEPS


def test_the_command_saves_every_step_without_out(tmp_path):
    ended = python("-m", "drmg", "learn", "test_signals:terminated", "--tv", "0.1", folder=tmp_path)
    (folder,) = tmp_path.glob("drmg-run-*")
    assert ended.returncode == 143
    assert len(pd.read_csv(folder / "log.csv")) == drmg.load(folder / "run.drmg").samples == STEPS


def test_the_command_saves_every_step_when_its_terminal_is_gone(tmp_path):
    screen, terminal = os.openpty()
    line = [sys.executable, "-m", "drmg", "learn", "test_signals:waiting", "--tv", "0.1", "--out", tmp_path]
    variables = os.environ | VARIABLES | {"TERM": "xterm", "PYTHONUNBUFFERED": ""}
    with subprocess.Popen(line, env=variables, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"waiting" not in shown:
            shown += os.read(screen, 4096)
        os.close(screen)
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 129
    assert len(pd.read_csv(tmp_path / "log.csv")) == drmg.load(tmp_path / "run.drmg").samples == STEPS


def test_a_signal_to_the_command_and_its_worker_keeps_the_episodes_that_came_back(tmp_path):
    line = "-m drmg learn test_signals:ending_its_parent --tv 0.1 --workers 1 --out ."
    assert python(*line.split(), folder=tmp_path).returncode == 143
    # At most two batches of two episodes were under way.
    assert STEPS - 4 * Corridor.horizon <= drmg.load(tmp_path / "run.drmg").samples <= STEPS


def stopped(*arguments, **settings):
    with pytest.raises(SystemExit, match="143") as caught, stoppable(exit_status):
        drmg.learn(*arguments, **settings)
    return caught.value.__context__.run


def test_a_simulated_run_stops_where_resuming_is_exact(monkeypatch):
    game = drmg.load_game(GAME)
    plan = Certified._plan
    with monkeypatch.context() as patch:
        patch.setattr(Certified, "_plan", lambda own: (plan(own), own.episodes > 300 and terminate())[0])
        run = stopped(game, BALL, episodes=2000)
    assert_same_run(drmg.learn(game, BALL, episodes=2000, resume=run), drmg.learn(game, BALL, episodes=2000))


def test_an_environment_cannot_swallow_the_signal():
    def swallow():
        with suppress(BaseException):
            terminate()

    assert STEPS < stopped(Signalling(swallow), BALL, episodes=500).samples <= STEPS + Corridor.horizon


def test_a_run_that_starts_while_an_earlier_stop_is_handled_still_hears():
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        assert stopped(terminated(), BALL, episodes=500).samples == STEPS


@pytest.mark.parametrize("ignored", [True, False])
def test_the_users_own_choice_stands(ignored):
    heard = []
    handler = signal.SIG_IGN if ignored else lambda number, frame: heard.append(number)
    signal.signal(signal.SIGTERM, handler)
    assert drmg.learn(terminated(), BALL, episodes=100).episodes == 100
    assert len(heard) == (not ignored)
    assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGHUP)) == (handler, signal.SIG_DFL)


def test_a_handler_installed_during_the_run_stays():
    drmg.learn(Signalling(lambda: signal.signal(signal.SIGHUP, print)), BALL, episodes=100)
    assert signal.getsignal(signal.SIGHUP) is print


def test_a_forked_child_ends_as_usual():
    with stoppable():
        child = multiprocessing.get_context("fork").Process(target=terminate)
        child.start()
        child.join()
    assert child.exitcode == -signal.SIGTERM


def test_learning_works_off_the_main_thread():
    with ThreadPoolExecutor() as threads:
        assert threads.submit(drmg.learn, drmg.load_game(GAME), BALL, episodes=100).result().episodes == 100


@pytest.mark.parametrize(
    "call",
    [f"learn_generative(drmg.load_game({GAME!r}), samples=2000", "learn(drmg.load_game('random-linear'), episodes=50"],
)
def test_learners_that_cannot_resume_unwind_too(call, tmp_path):
    script = f"""
import drmg, test_signals
def progress(*_):
    try:
        test_signals.terminate()
    finally:
        print("tidied", flush=True)
drmg.{call}, ball=drmg.TV(0.1), progress=progress)
"""
    ended = python("-c", script, folder=tmp_path)
    assert (ended.returncode, ended.stdout) == (-signal.SIGTERM, "tidied\n"), ended.stderr
