"""Games for studies' workers to import, and ways to watch a study from outside."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

import drmg
from drmg.model.environment import Observation

# Workers and commands find this module, and the same drmg as the tests.
# A test's subprocess may load an environment from that test's own file.
_TEST_FOLDERS = sorted({str(path.parent) for path in Path(__file__).parent.rglob("test_*.py")})
VARIABLES = {"PYTHONPATH": os.pathsep.join([*_TEST_FOLDERS, str(Path(drmg.__file__).parents[1])])}


class Paced:
    """Each run takes a while, and notes which process played it. Past the rehearsal, it can kill that process."""

    agents, actions, horizon, reward_range = ("solo",), ((0, 1),), 1, (0.0, 1.0)

    def __init__(self, fatal=False):
        self.fatal, self.episodes = fatal, 0

    def reset(self, seed):
        self.episodes, self.seed = self.episodes + 1, seed
        if self.episodes == 15:
            if self.fatal:
                os._exit(9)
            print("noise from a user's code")
            if folder := os.environ.get("PACED_FOLDER"):
                Path(folder, str(os.getpid())).touch()
            time.sleep(0.1)
        return Observation("start")

    def step(self, joint_action):
        won = (self.seed // 7 + joint_action[0]) % 3 > 0
        return Observation(str(won), [float(won)], True)


def fatal():
    return Paced(fatal=True)


def paced_study(folder, seeds):
    path = folder / "paced.toml"
    path.write_text(f'games = "study_games:Paced"\nradii = 0.1\nseeds = {seeds}\nepisodes = 20\n')
    return path


def command(*arguments, **variables):
    line = [sys.executable, "-m", "drmg", *map(str, arguments)]
    # Tests that run in the background inherit a deaf ear to Ctrl-C.
    hear = None if os.name == "nt" else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    variables = os.environ | VARIABLES | variables
    return subprocess.Popen(line, env=variables, stdout=subprocess.PIPE, text=True, preexec_fn=hear)


def summary_of(process):
    return json.loads(process.communicate(timeout=600)[0])


def finished(out):
    """Each saved run's file, with the time that it was written."""
    return {path.name: path.stat().st_mtime_ns for path in out.glob("runs/[!.]*.json")}


def wait_until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def assert_same(one, other):
    for name in ("runs", "history"):
        left, right = (getattr(each, name).drop(columns="seconds", errors="ignore") for each in (one, other))
        left, right = (each.sort_values("run", kind="stable", ignore_index=True) for each in (left, right))
        pd.testing.assert_frame_equal(left, right, check_exact=True, check_like=True)


def mixed_study(folder):
    """A file, a built-in game and a log, with every kind of access."""
    game = drmg.load_game("random", states=4, actions=2, horizon=3)
    drmg.write_table(game.to_table(), folder / "game.csv")
    drmg.write_table(drmg.play(game, episodes=300, seed=9), folder / "log.csv")
    table = {"name": str(folder / "game.csv"), "horizon": 3, "label": "table"}
    algorithms = ["certified", {"name": "mornavi", "bonus_scale": 0.01}, "dr-nvi"]
    return {
        "radii": [0, 0.1],
        "seeds": 2,
        "episodes": 200,
        "samples": 2000,
        "grid": [
            {"games": [table, "cooperative"], "algorithms": [*algorithms, {"name": "certified", "access": "offline"}]},
            {"games": table, "algorithms": {"name": "certified", "log": str(folder / "log.csv"), "label": "logged"}},
        ],
    }
