"""The runs behind data/format-1-checkpoint-*.drmg, which release 0.1.0 saved from `interrupted`."""

import numpy as np
import pandas as pd

import drmg
from drmg.model.environment import Observation

EPISODES = 400
BALL = drmg.TV(0.1)


def random_game():
    return drmg.load_game("random", states=3, actions=2, horizon=3, seed=4)


def table_game(states):
    high = states[1]
    lines = [
        (state, action, following, chance if following == high else 1 - chance, reward + (state == high))
        for state in states
        for action, chance, reward in (("rest", 0.25, 0.5), ("work", 0.75, 0.0))
        for following in states
    ]
    table = pd.DataFrame(lines, columns=["state", "action", "next_state", "probability", "reward"])
    return drmg.MarkovGame.from_table(table, horizon=3)


def seen(place, rewards):
    return Observation((place, "road"), rewards)


class Walk:
    agents = ("walker",)
    actions = (("left", "right"),)
    horizon = 3
    reward_range = (0, 1)

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.place = 0
        return seen(0, [])

    def step(self, joint_action):
        self.place = int(self.rng.random() < (0.8 if joint_action[0] == "right" else 0.3))
        return seen(self.place, [float(self.place)])


def past_play():
    lines = [(episode, 0, "low", "rest", 0.5, "high" if episode % 4 == 0 else "low") for episode in range(20)]
    return pd.DataFrame(lines, columns=["episode", "step", "state", "action", "reward", "next_state"])


RUNS = {
    "certified": lambda: (random_game(), {}),
    "regret": lambda: (random_game(), {"objective": "regret"}),
    "mornavi": lambda: (random_game(), {"algorithm": "mornavi", "bonus_scale": 1e-4}),
    "multi-nash-vi": lambda: (random_game(), {"algorithm": "multi-nash-vi", "bonus_scale": 1e-2}),
    "counts": lambda: (drmg.load_game("congestion", agents=3), {}),
    "tuples": lambda: (table_game([(0, 1), (2, 3)]), {}),
    "floats": lambda: (table_game([0.5, 1.5]), {}),
    "log": lambda: (table_game(["low", "high"]), {"log": past_play()}),
    "live": lambda: (Walk(), {}),
    "live-mornavi": lambda: (Walk(), {"algorithm": "mornavi", "bonus_scale": 1e-4}),
}


def interrupted(name):
    def stop(played, budget, line):
        if played >= 100:
            raise KeyboardInterrupt

    game, settings = RUNS[name]()
    try:
        drmg.learn(game, BALL, episodes=EPISODES, progress=stop, **settings)
    except KeyboardInterrupt as error:
        return error.run
    raise AssertionError("the run was not interrupted")
