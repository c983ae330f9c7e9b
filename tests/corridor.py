"""A live environment, and a comparison of runs, for the tests that stop and resume learning."""

import numpy as np
import pandas as pd

import drmg
from drmg.model.environment import Observation

BALL = drmg.TV(0.1)
GAME = "random:states=6,actions=2,horizon=4"


def assert_same_run(first, second):
    assert (first.episodes, first.samples, first.stopped) == (second.episodes, second.samples, second.stopped)
    pd.testing.assert_frame_equal(first.history, second.history, check_exact=True)
    pd.testing.assert_frame_equal(first.policy.to_table(), second.policy.to_table(), check_exact=True)
    np.testing.assert_equal(*(run.certificate and vars(run.certificate) for run in (first, second)))


class Corridor:
    """Walk right to a prize. It notes its seeds and steps, and raises `trouble` at step number `fails_at`."""

    agents, actions, horizon, reward_range = ("walker",), (("left", "right"),), 4, (0, 1)

    def __init__(self, fails_at=None, trouble=RuntimeError):
        self.seeds, self.steps, self.fails_at, self.trouble = [], 0, fails_at, trouble

    def reset(self, seed):
        self.seeds.append(seed)
        self.rng, self.place = np.random.default_rng(seed), 0
        return Observation((0, None), legal=[["right"]])

    def step(self, joint_action):
        if self.steps == self.fails_at:
            raise self.trouble("the robot fell over")
        self.steps += 1
        self.place += (1 if joint_action == ("right",) else -1) * int(self.rng.random() < 0.8)
        legal = None if self.place else [["right"]]
        return Observation((self.place, None), [float(self.place == 3)], self.place == 3, legal=legal)


def noisy_corridor():
    print("Welcome to the corridor")
    return Corridor()
